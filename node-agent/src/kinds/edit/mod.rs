//! Edits of files that we don't own. The new text is written as any file is.

mod desired;
mod kind;
mod render;
mod text;

pub use self::desired::Edit;
