//! Edits of files that we don't own. The `file` kind writes the new text.

mod appearing;
mod desired;
mod kind;
mod render;
mod text;

pub use self::desired::Edit;
