//! Parsers for other programs' formats, shared by `lint` and the agent. No error quotes a key or a certificate,
//! which may come from a Secret.

pub mod certificates;
pub mod command_line;
pub mod openpgp;
pub mod password_hash;
pub mod ssh_keys;
#[cfg(test)]
mod tests;

/// Decodes UTF-8, or UTF-16 that starts with a byte order mark, and drops the mark.
fn decode(bytes: &[u8]) -> Result<String, String> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (_, _, true) => Err("is not UTF-8 text; save it as UTF-8".to_owned()),
    }
}
