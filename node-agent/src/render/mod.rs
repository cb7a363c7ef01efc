//! From a revision to this node's resources: sources filled in, templates rendered, `when` decided.

mod fold;
mod resources;
pub mod sandbox;
mod unit_secrets;

#[cfg(test)]
pub use self::resources::render as render_in_process;
