//! A repository's section in a file of dnf's, which may define others too.

use std::ops::Range;

use crate::host::repositories::MARKER;

fn header(line: &str) -> Option<&str> {
    Some(line.trim_start_matches('\u{feff}').trim_start().strip_prefix('[')?.split_once(']')?.0)
}

fn is_setting(line: &str) -> bool {
    !line.trim().is_empty() && !line.trim_start().starts_with(['#', ';'])
}

/// Returns each section's name and byte range. A section includes our marker above it. It ends with its last
/// setting, because the comments after that introduce the next section.
pub fn all(text: &str) -> Vec<(&str, Range<usize>)> {
    let (mut all, mut at, mut marker) = (Vec::<(&str, Range<usize>)>::new(), 0, None);
    for line in text.split_inclusive('\n') {
        let end = at + line.len();
        if let Some(name) = header(line) {
            all.push((name, marker.unwrap_or(at)..end));
        } else if is_setting(line)
            && let Some((_, span)) = all.last_mut()
        {
            span.end = end;
        }
        (marker, at) = ((line.trim_end() == MARKER).then_some(at), end);
    }
    all
}

/// Returns the text of the sections of this name, which is empty if there are none.
pub fn get(text: &str, id: &str) -> String {
    all(text).into_iter().filter(|(name, _)| *name == id).map(|(_, span)| &text[span]).collect()
}

pub fn values<'a>(section: &'a str, key: &'a str) -> impl DoubleEndedIterator<Item = &'a str> {
    let pairs = section.lines().filter_map(|line| line.split_once('='));
    pairs.filter(move |(name, _)| name.trim() == key).map(|(_, value)| value.trim())
}

/// Returns the settings of a section that say which of its packages dnf may use. A config can't declare
/// these, and without them an upgrade would install what the host has kept out.
pub fn filters(section: &str) -> String {
    const KEYS: [&str; 4] = ["exclude", "excludepkgs", "includepkgs", "module_hotfixes"];
    let (mut kept, mut is_kept) = (String::new(), false);
    for line in section.lines().filter(|line| is_setting(line)) {
        if !line.starts_with([' ', '\t']) {
            is_kept = line.split_once('=').is_some_and(|(key, _)| KEYS.contains(&key.trim()));
        }
        if is_kept {
            kept += &format!("{line}\n");
        }
    }
    kept
}

/// Puts `section` in place of the sections named `id`, or at the end if there are none.
pub fn set(text: &str, id: &str, section: &str) -> String {
    let mut spans = all(text).into_iter().filter(|(name, _)| *name == id).map(|it| it.1);
    let first = spans.next().unwrap_or(text.len()..text.len());
    let mut result = text.to_owned();
    spans.rev().for_each(|span| result.replace_range(span, ""));
    let (before, after) = (&result[..first.start], &result[first.end..]);
    let parts = [before, section, after].into_iter().filter(|it| !it.is_empty());
    parts.fold(String::new(), |all, part| match all.is_empty() || all.ends_with('\n') {
        true => all + part,
        false => all + "\n" + part,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_named_section_changes() {
        let text = "# top\n[a]\nx=1\n# in\n y\n\n# about b\n[b]\nx=2\n[a]\nz=3\n[c]";
        assert_eq!(get(text, "a"), "[a]\nx=1\n# in\n y\n[a]\nz=3\n");
        assert_eq!(set(text, "a", ""), "# top\n\n# about b\n[b]\nx=2\n[c]");
        let ours = format!("{MARKER}\n[d]\n");
        assert_eq!(set(text, "d", &ours), format!("{text}\n{ours}"));
        assert_eq!(set(&set(text, "d", &ours), "d", ""), format!("{text}\n"));
    }
}
