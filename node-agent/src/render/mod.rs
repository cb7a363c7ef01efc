//! Turns a revision into this node's resources: fills in sources, renders templates, and evaluates `when`.

mod assertions;
mod checks;
mod fold;
mod keys;
mod resources;
pub mod sandbox;
mod unit_secrets;

#[cfg(test)]
pub use self::resources::render as render_in_process;
