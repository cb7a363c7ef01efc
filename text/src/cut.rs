//! Shortens a text without splitting a character.

/// Returns at most the first `limit` bytes, followed by `...` if the text is longer.
pub fn head(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        text.to_owned()
    } else {
        format!("{}...", &text[..text.floor_char_boundary(limit)])
    }
}

/// Returns at most the last `limit` bytes, starting at a line. If the last line alone is too long, starts at a word.
pub fn last_lines(text: &str, limit: usize) -> &str {
    let end = tail(text, limit);
    let dropped = &text[..text.len() - end.len()];
    if dropped.is_empty() || dropped.ends_with('\n') {
        return end;
    }
    let after = |separator: char| {
        end.split_once(separator).map(|(_, rest)| rest).filter(|rest| !rest.trim().is_empty())
    };
    after('\n').or_else(|| after(' ')).unwrap_or(end)
}

/// Returns at most the last `limit` bytes.
pub fn tail(text: &str, limit: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(limit))..]
}
