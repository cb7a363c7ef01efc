//! The resource kinds: a module for each, and one table of them all.

mod accounts;
mod ca_certificate;
mod context;
mod describe;
mod edit;
mod erased;
pub mod file;
mod kernel_arguments;
mod kernel_module;
mod package;
pub mod paths;
mod procedure;
mod rendered;
mod repository;
mod resource;
pub mod script;
mod service;
mod sshd;
mod storage;
mod sysctl;
mod systemd_files;
mod table;
mod tree;
mod updates;
mod verdict;

pub use self::{
    context::{Cx, CxMut, InProgress},
    describe::{AfterJob, Describe, Edge, Extent, Peers, UndoOrder, Watch},
    erased::{Action, Staged},
    rendered::{Rendered, RenderedResource},
    resource::{Prepared, Task, Traits},
    table::{Desired, clashes, implementing, of},
    updates::{REBOOT_FILE, Scanned, scan},
    verdict::{Change, Clash, Difference, Outcome, Verdict},
};
