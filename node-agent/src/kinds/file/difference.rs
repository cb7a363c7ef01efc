//! How an entry differs from what is declared, in words.

use std::{path::Path, time::Duration};

use similar::{ChangeTag, TextDiff};

use super::{
    desired::{File, Shape},
    observe::Observed,
    wanted::Wanted,
};
use crate::{
    host::{
        Host,
        files::{Content, Entry, Work, is_kernel_file},
    },
    kinds::contract::Difference,
};

const MAX_QUOTED_FILE_BYTES: u64 = 1 << 20;

impl File {
    pub(super) fn difference(&self, observed: &Observed, work: &Work) -> Difference {
        let Some(found) = self.found_of_same_type(observed) else {
            let found = entry(observed.found.as_ref().map(|it| &it.entry));
            return Difference::of(found, self.shape.name());
        };
        let (Wanted { mode, uid, gid }, mut difference) =
            (self.wanted(observed), Difference::default());
        match (work, &observed.kernel_value) {
            (Work::Write(Content::Inline(blob)), Some(value)) => {
                difference.add(value.trim(), String::from_utf8_lossy(blob.bytes()).trim())
            }
            (Work::Write(_), _) => difference.add("other content", "the declared content"),
            (Work::Link(_), _) => difference.add(entry(Some(&found.entry)), self.shape.name()),
            _ => {}
        }
        if mode != found.mode {
            let limit = self.limits.max_mode.map(|most| format!("mode {most:04o} or stricter"));
            difference.add(
                format!("mode {:04o}", found.mode),
                limit.unwrap_or(format!("mode {mode:04o}")),
            );
        }
        let accounts = [
            ("owner", (found.uid, uid), &observed.found_owner, &self.owner),
            ("group", (found.gid, gid), &observed.found_group, &self.group),
        ];
        for (field, (has, wants), found, declared) in
            accounts.into_iter().filter(|it| it.1.0 != it.1.1)
        {
            let name = |name: &Option<String>, id: u32| name.clone().unwrap_or(id.to_string());
            difference.compare(field, name(found, has), name(declared, wants));
        }
        difference
    }

    /// Adds the details that only [`Self::difference`] needs.
    pub(super) fn add_details(&self, host: &dyn Host, observed: &mut Observed) {
        let (path, Some(found)) = (Path::new(&self.path), &observed.found) else { return };
        let name = |table: &str, id: u32, wanted: Option<u32>| {
            if wanted? == id {
                return None;
            }
            let text = host.lossy_text(table.as_ref()).ok()?;
            let line = text.lines().find(|line| line.split(':').nth(2) == Some(&id.to_string()))?;
            line.split(':').next().map(str::to_owned)
        };
        observed.found_owner = name("/etc/passwd", found.uid, observed.uid);
        observed.found_group = name("/etc/group", found.gid, observed.gid);
        if is_kernel_file(path) && !self.private {
            observed.kernel_value = public_content(host, path);
        }
    }
}

impl Shape {
    fn name(&self) -> String {
        match self {
            Self::Absent => entry(None),
            Self::File(_) => entry(Some(&Entry::File)),
            Self::Directory => "a directory".to_owned(),
            Self::Symlink(target) => format!("a link to {target}"),
        }
    }
}

fn entry(entry: Option<&Entry>) -> String {
    match entry {
        None => "nothing".to_owned(),
        Some(Entry::File) => "a file".to_owned(),
        Some(Entry::Directory { .. }) => Shape::Directory.name(),
        Some(Entry::Symlink(target)) => Shape::Symlink(target.clone()).name(),
        Some(Entry::Special) => "a device, socket or pipe".to_owned(),
    }
}

/// Returns the file's text if every user of the host may read it. A missing file counts as empty.
pub fn public_content(host: &dyn Host, path: &Path) -> Option<String> {
    let Some(found) = host.find(path).ok()? else { return Some(String::new()) };
    let is_open = |directory: &Path| host.stat(directory).is_some_and(|it| it.mode & 0o001 != 0);
    let is_public = found.mode & 0o004 != 0 && host.resolve(path)?.ancestors().skip(1).all(is_open);
    let may_show = is_public && found.entry == Entry::File && found.size <= MAX_QUOTED_FILE_BYTES;
    String::from_utf8(may_show.then(|| host.read(path, MAX_QUOTED_FILE_BYTES))?.ok()?).ok()
}

pub fn line_diff<'a>(before: &'a str, after: &'a str) -> TextDiff<'a, 'a, str> {
    TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(before, after)
}

/// Describes a change by the lines that it removes and the lines that it adds.
pub fn changed_lines(before: &str, after: &str) -> Difference {
    let diff = line_diff(before, after);
    let lines = |tag: ChangeTag| {
        let changed = diff.iter_all_changes().filter(|it| it.tag() == tag);
        Vec::from_iter(
            changed.map(|it| it.value().trim().replace('\t', " ")).filter(|it| !it.is_empty()),
        )
    };
    let (gone, come) = (lines(ChangeTag::Delete), lines(ChangeTag::Insert));
    let only = |lines: &[String], others: &[String]| {
        Vec::from_iter(lines.iter().take(100).filter(|it| !others.contains(it)).cloned())
    };
    match (&only(&gone, &come)[..], &only(&come, &gone)[..]) {
        ([], []) => Difference::of("the lines in another order or form", list_lines(&come)),
        ([], wanted) => Difference::of("nothing", list_lines(wanted)),
        (found, []) => Difference::of(list_lines(found), "nothing"),
        (found, wanted) => Difference::of(list_lines(found), list_lines(wanted)),
    }
}

/// Shows one line as it is, and several lines each in backquotes.
fn list_lines(lines: &[String]) -> String {
    match lines {
        [] => "no line".to_owned(),
        [line] => line.clone(),
        _ => format!("the lines `{}`", lines.join("`, `")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changed_lines_read_as_a_sentence() {
        for (before, after, found, wanted) in [
            ("a: 1\n", "a: 2\n", "a: 1", "a: 2"),
            (
                "",
                "anonymous:\n  enabled: false\n",
                "nothing",
                "the lines `anonymous:`, `enabled: false`",
            ),
            ("a\nb\n", "a\n", "b", "nothing"),
        ] {
            let difference = changed_lines(before, after);
            assert_eq!([difference.found, difference.wanted], [[found], [wanted]]);
        }
    }
}
