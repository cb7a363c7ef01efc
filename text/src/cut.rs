//! Shortens a text without splitting a character.

/// Returns at most the first `limit` bytes, followed by `...` if the text is longer.
pub fn head(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        text.to_owned()
    } else {
        format!("{}...", &text[..text.floor_char_boundary(limit)])
    }
}

/// Returns at most the last `limit` bytes.
pub fn tail(text: &str, limit: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(limit))..]
}
