//! Files, directories and symbolic links. Other kinds write their files through this one.

mod attributes;
mod change;
mod desired;
mod kind;
mod observe;
mod original;
mod plan;
mod remote;

pub use self::{
    attributes::attributes_of,
    change::{StagedFile, checkpoint_existing},
    desired::{File, Shape},
    observe::{Observed, near_names},
    plan::{NEVER_CREATED, public_text},
};
