//! From a revision to this node's resources: sources filled in, templates rendered, `when` decided.

mod fold;
mod resources;
pub mod sandbox;
mod unit_secrets;
