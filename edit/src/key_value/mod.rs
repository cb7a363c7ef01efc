//! Edits files of `KEY value` lines, such as login.defs, chrony.conf and OpenSSH's.

mod apply;
mod directive;
mod rows;
mod tables;
mod undo;

pub use self::{
    apply::apply,
    directive::{Directive, directives, has_key_with_empty_value},
    tables::check_path,
    undo::{DirectiveUndo, revert},
};
