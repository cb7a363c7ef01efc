//! A directory that is filled from a ConfigMap, a Secret or an archive.

mod archive;
mod desired;
mod kind;
mod plan;
mod survey;

pub use self::desired::Tree;
