//! A directory that is filled from a ConfigMap, a Secret or an archive.

mod archive;
mod desired;
mod kind;
mod observe;
mod plan;

pub use self::desired::Tree;
