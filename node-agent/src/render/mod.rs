//! Turns a revision into this node's resources: fills in sources, renders templates, and evaluates `when`.

mod fold;
mod resources;
pub mod sandbox;
mod unit_secrets;

#[cfg(test)]
pub use self::resources::render as render_in_process;
