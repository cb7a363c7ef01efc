//! Jinja templates: strict about undefined names, unescaped, and bounded.

mod ansible;
mod attributes;
mod builtins;
mod calls;
mod compare;
mod constants;
mod data;
mod error;
mod escaping;
mod limits;
mod lookups;
mod operators;
mod printing;
mod reads;
mod rewrite;
mod scalars;
mod shape;
mod syntax;
mod templates;
mod text;

pub use self::{
    calls::UnknownCall,
    constants::{Constant, Constants, Known},
    data::Shared,
    error::Error,
    lookups::Lookup,
    reads::{Literal, Need, Read},
    scalars::PRINTS_COLLECTION,
    templates::{Templates, VarUse, has_markup, lone_expression},
};
