//! A directory that is filled from a ConfigMap, a Secret, or archives and images.

mod archive;
mod desired;
mod kind;
mod listings;
mod observe;
mod plan;

pub use self::desired::Tree;
