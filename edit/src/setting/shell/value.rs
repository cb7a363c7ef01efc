//! Reads the text of one value as the shell does.

/// Returns the variable name that the text starts with, which may be empty.
pub fn leading_name(text: &[u8]) -> &[u8] {
    let is_letter = |it: &&u8| it.is_ascii_alphanumeric() || **it == b'_';
    let length = text.iter().take_while(is_letter).count();
    if text.first().is_some_and(u8::is_ascii_digit) { &[] } else { &text[..length] }
}

/// Returns the names of the variables that the text expands.
pub fn used_names(text: &[u8]) -> Vec<&[u8]> {
    let mut names = Vec::new();
    let (mut quote, mut is_arithmetic, mut at) = (None, false, 0);
    while at < text.len() {
        let mut name = &text[..0];
        match (quote, &text[at..]) {
            (Some(open), [byte, ..]) if open == *byte => quote = None,
            (Some(b'\''), _) => {}
            (_, [b'\\', ..]) => at += 1,
            (None, [open @ (b'"' | b'\''), ..]) => quote = Some(*open),
            (_, [b'$', b'(', b'(', ..]) => is_arithmetic = true,
            (_, [b'$', b'{', b'#', rest @ ..] | [b'$', b'{', rest @ ..] | [b'$', rest @ ..]) => {
                name = leading_name(rest);
            }
            (_, rest) if is_arithmetic => {
                name = leading_name(rest);
                at += name.len().saturating_sub(1);
            }
            _ => {}
        }
        if !name.is_empty() && names.last() != Some(&name) {
            names.push(name);
        }
        at += 1;
    }
    names
}

/// Returns the text without its quotes, or `None` if it needs expansion or has more than one word.
fn literal(text: &[u8]) -> Option<&[u8]> {
    let (inner, special): (_, &[u8]) = match text {
        [b'"', inner @ .., b'"'] => (inner, b"\"`$\\"),
        [b'\'', inner @ .., b'\''] => (inner, b"'"),
        bare => (bare, b" \t\n\"'`$\\;&|<>()~"),
    };
    (!inner.iter().any(|it| special.contains(it))).then_some(inner)
}

/// Removes the quotes, the escapes, and each character that starts an expansion.
pub fn unquoted(text: &[u8]) -> Vec<u8> {
    let (mut plain, mut quote, mut bytes) = (Vec::new(), None, text.iter().copied().peekable());
    while let Some(byte) = bytes.next() {
        match (quote, byte) {
            (Some(open), _) if open == byte => quote = None,
            (Some(b'\''), _) => plain.push(byte),
            (None, b'"' | b'\'') => quote = Some(byte),
            (_, b'\\') => {
                let escaped = bytes.next_if(|it| quote.is_none() || b"\"`$\\".contains(it));
                plain.push(escaped.unwrap_or(byte));
            }
            (_, b'$' | b'`') => {}
            _ => plain.push(byte),
        }
    }
    plain
}

pub fn is_same(one: &[u8], other: &[u8]) -> bool {
    one == other || literal(one).is_some_and(|one| literal(other) == Some(one))
}

/// Quotes several words so that the shell reads them as systemd does, or returns `None` if that is not
/// possible. Without quotes, systemd reads one value, but the shell runs the second word as a command.
pub fn in_quotes(words: &[u8]) -> Option<Vec<u8>> {
    let words = words.trim_ascii();
    if words.iter().any(|it| b"'`$\\".contains(it)) || words.starts_with(b"\"") {
        return None;
    }
    let quote: &[u8] = if words.contains(&b'"') { b"'" } else { b"\"" };
    Some([quote, words, quote].concat())
}
