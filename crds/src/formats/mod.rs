//! Other programs' formats, read the same way by `lint` and on the node. No message quotes a key or a
//! certificate, which may come from a Secret.

pub mod certificates;
pub mod command_line;
pub mod openpgp;
pub mod ssh_keys;
#[cfg(test)]
mod tests;

/// As an editor may have saved it.
fn decoded(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}
