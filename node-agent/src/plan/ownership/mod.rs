//! Which config owns each thing on the host. Configs may share a thing as far as they agree on it.

pub mod aliases;
pub mod claims;
mod conflicts;
mod declarations;
pub mod handover;
pub mod removal;

pub use self::{
    conflicts::{Conflicts, preview_conflicts, sharers},
    declarations::declarations,
};
