//! Cuts a text to a length, between its characters.

/// At most `limit` bytes from the start, and a mark if there was more.
pub fn head(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        text.to_owned()
    } else {
        format!("{}...", &text[..text.floor_char_boundary(limit)])
    }
}

/// At most `limit` bytes from the end.
pub fn tail(text: &str, limit: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(limit))..]
}
