//! Recognizes equivalent lines, comments, and the boundaries of sections.

use std::borrow::Cow;

fn is_blank(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

/// Returns the line with one space between its words. The indent is kept. So is the spacing after a quote or a
/// backslash, and in the value of `key=value` or `key: value`.
pub fn canonical(line: &[u8]) -> Cow<'_, [u8]> {
    let indent = line.iter().take_while(|it| is_blank(it)).count();
    let (mut words, mut rest) = (line[..indent].to_vec(), &line[indent..]);
    let (mut count, mut is_value) = (0, false);
    while !rest.is_empty() {
        let word = rest.split(is_blank).next().unwrap_or_default();
        // Look at the second word too, for `key = value` and `export KEY=value`.
        let assigns = count < 2 && (word.contains(&b'=') || word.ends_with(b":"));
        let ends_key = matches!(word, [.., b':'] | [b'=']);
        if is_value || (assigns && !ends_key) || word.iter().any(|it| b"\"'\\".contains(it)) {
            words.extend(rest);
            break;
        }
        words.extend(word);
        rest = &rest[word.len()..];
        rest = &rest[rest.iter().take_while(|it| is_blank(it)).count()..];
        if !rest.is_empty() {
            words.push(b' ');
        }
        (count, is_value) = (count + 1, assigns);
    }
    if words == line { Cow::Borrowed(line) } else { Cow::Owned(words) }
}

pub fn is_comment(line: &[u8]) -> bool {
    matches!(line.trim_ascii_start(), [b'#' | b';', ..] | [b'/', b'/', ..])
}

/// Returns true if the line opens or closes a section in a common config format.
pub fn is_section_boundary(line: &[u8]) -> bool {
    let is_bound = matches!(
        line.trim_ascii(),
        [b'[' | b'<' | b'}', ..] | [.., b'{' | b':'] | [b'-', b' ', ..]
    );
    is_bound && !is_comment(line)
}
