//! The machine that the engine runs on. This is plain local code: it runs in the host's namespaces.

mod accounts;
mod apt;
mod apt_policy;
pub mod atomic;
mod cri;
mod dnf;
mod download;
mod dpkg;
pub mod drift;
pub mod facts;
mod guard;
pub mod heap;
pub mod jobs;
mod journald;
mod labels;
mod launcher;
mod lease;
mod logind;
mod machine;
mod mirror;
pub mod mounts;
mod names;
pub mod namespaces;
mod package_tools;
mod paths;
mod place;
pub mod platform;
mod private_socket;
mod read;
pub mod runner;
mod scratch;
pub mod signals;
mod staging;
pub mod systemd;
mod withheld;

pub use self::machine::Local;
