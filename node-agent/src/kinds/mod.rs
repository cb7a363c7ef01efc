//! The resource kinds: a module for each, and one table of them all.

mod accounts;
mod ca_certificate;
mod contract;
mod edit;
mod erased;
pub mod file;
mod glob;
mod kernel_arguments;
mod kernel_module;
mod package;
pub mod paths;
mod procedure;
mod rendered;
mod repository;
pub mod script;
mod service;
mod sshd;
mod storage;
mod sysctl;
mod systemd_files;
mod table;
mod tree;
mod updates;

pub use self::{
    contract::{
        AfterJob, Change, Clash, Cx, CxMut, Describe, Difference, DroppedFields, Edge, Extent,
        InProgress, Outcome, Peers, Prepared, Task, Traits, UndoOrder, Verdict, Watch,
    },
    erased::{Action, Staged},
    rendered::{Rendered, RenderedAssertion, RenderedResource},
    service::Service,
    table::{Desired, clashes, implementing, of},
    updates::{REBOOT_FILE, Scanned, Upgrade, scan},
};
