//! Helpers for putting untrusted text into messages.

mod cut;
mod decoded;
mod redact;

pub use self::{
    cut::{head, last_lines, tail},
    redact::{CUT, Redactor},
};

/// Escapes control characters other than newlines and tabs, so that the text can't control a terminal.
pub fn printable(text: &str) -> String {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.to_owned();
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if (c.is_control() && c != '\n' && c != '\t') || reorders {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Joins the first `shown` items, and says how many more there are.
pub fn first_of(all: &[impl AsRef<str>], shown: usize) -> String {
    let named = Vec::from_iter(all.iter().take(shown).map(AsRef::as_ref)).join(", ");
    if all.len() > shown { format!("{named} and {} more", all.len() - shown) } else { named }
}

/// Formats a count with its noun, as in `1 node` or `2 nodes`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

const MAX_SUGGESTED_BYTES: usize = 255;

/// Returns ` Did you mean a or b?` with the candidates nearest to `wanted`, or an empty string if none is near.
pub fn did_you_mean<S: AsRef<str>>(
    wanted: &str,
    candidates: impl IntoIterator<Item = S>,
) -> String {
    // Computing an edit distance takes quadratic time, so skip long names.
    if wanted.len() > MAX_SUGGESTED_BYTES {
        return String::new();
    }
    let mut near: Vec<(usize, String)> = candidates
        .into_iter()
        .filter(|candidate| {
            candidate.as_ref().len().abs_diff(wanted.len()) <= 4 && candidate.as_ref() != wanted
        })
        .map(|candidate| {
            (strsim::damerau_levenshtein(wanted, candidate.as_ref()), candidate.as_ref().to_owned())
        })
        .filter(|(distance, _)| *distance <= (wanted.len() / 3).clamp(1, 4))
        .collect();
    near.sort();
    near.dedup();
    let names: Vec<String> = near.into_iter().take(3).map(|(_, name)| name).collect();
    if names.is_empty() { String::new() } else { format!(" Did you mean {}?", names.join(" or ")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_shown_not_obeyed() {
        assert_eq!(printable("a\x1b[2J\r\n\tb\u{9b}é"), "a\\u{1b}[2J\\r\n\tb\\u{9b}é");
    }

    #[test]
    fn only_near_names_are_suggested() {
        assert_eq!(
            did_you_mean("haproxy.conf", ["errors", "haproxy.cfg"]),
            " Did you mean haproxy.cfg?"
        );
        assert_eq!(did_you_mean("haproxy.conf", ["errors"]), "");
    }

    #[test]
    fn an_excerpt_starts_at_a_line_or_else_at_a_word() {
        let log = "first line\nsecond line\n";
        let excerpts = [99, 15, 12, 9, 3].map(|limit| last_lines(log, limit));
        assert_eq!(excerpts, [log, "second line\n", "second line\n", "line\n", "ne\n"]);
    }

    #[test]
    fn cuts_fall_between_characters() {
        assert_eq!((head("aéé", 2).as_str(), tail("aéé", 3)), ("a...", "é"));
    }
}
