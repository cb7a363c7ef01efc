//! What the planner is told.

use std::path::PathBuf;

use hostconfig_crds::host_state::HostStateSpec;
use jiff::Timestamp;

use super::effect::Ticket;
use crate::{
    kinds::{Action, Outcome, Prepared, Rendered, Scanned, Staged, Verdict, Watch},
    model::{
        Attributes, CriticalUnits, Facts, Names, Problem, Raw, Reading, Restore, Unhealthy,
        protocol::{Contact, Grant},
    },
};

pub enum Input {
    Spec {
        generation: i64,
        spec: HostStateSpec,
    },
    /// The API server can't be reached, so the stored spec applies.
    Offline,
    /// The HostState is gone, so nothing may be changed.
    Freeze,
    Grant(Grant),
    KubeletRenewed(Result<Timestamp, String>),
    Contact(Contact),
    HostChanged(Vec<HostChange>),
    Timer,
    /// The answer to [`Effect::ReadNode`](super::effect::Effect).
    Node {
        paused: Vec<String>,
        names: Names,
        facts: Option<Facts>,
    },
    /// The program that holds the package manager's lock, if any does.
    PackageLock(Option<String>),
    Synced(Result<(), Problem>),
    Done(Ticket, Done),
}

/// An event on the host. An event only causes a check, and is never taken as proof of drift.
#[derive(Clone)]
pub enum HostChange {
    Path(PathBuf),
    /// Anything at or below this directory.
    Tree(PathBuf),
    Unit(String),
    AnyUnit,
    Packages,
    Swaps,
    Accounts,
    PauseFile,
    /// One of our own jobs, or the state directory, has changed.
    Ours,
}

/// The answer to a [`Work`](super::effect::Work).
pub enum Done {
    /// `is_stopping` is `None` if systemd wasn't asked about a shutdown, or didn't answer.
    JobsPolled {
        any_job_ended: bool,
        is_stopping: Option<bool>,
    },
    FoundCriticalUnits(Box<CriticalUnits>),
    Rendered(Result<RenderedRevision, Problem>),
    Checked(Checked),
    /// The result of each task, in order.
    Staged(Vec<Result<Prepared<Staged, Raw>, Problem>>),
    Committed(Vec<Result<Outcome, Problem>>),
    Health(Result<(), Unhealthy>),
    Asserted(Result<(), Problem>),
    DaemonReloaded(Result<(), Problem>),
    Rebooted(Result<(), Problem>),
    /// Whether the guard is armed, and the present state of the resources that answer triggers.
    Armed(Result<(), Problem>, Vec<Restore>),
    ComponentsRead(Reading),
    NetworkSaved,
    /// The parts of the network's state that have been put back.
    NetworkRestored(Result<Vec<String>, Problem>),
    Disarmed(Result<(), Problem>),
    HookRan(Result<(), Problem>),
    Scanned(Scanned),
    /// The name and the last output of each unit that is down.
    Diagnosed(Vec<(String, String)>),
}

/// A revision, made ready for this node.
pub struct RenderedRevision {
    pub rendered: Rendered,
    pub facts: Facts,
}

pub struct Checked {
    /// The results, in order. There are fewer results than items if the check stopped early.
    pub items: Vec<CheckedItem>,
    /// The lock is only read if there is something to change.
    pub package_lock_holder: Option<String>,
}

pub struct CheckedItem {
    /// This is `None` if the resource was not observed, and has no work under way.
    pub verdict: Option<Result<Verdict<Action>, Problem>>,
    /// If false, any verdict comes from following up the resource's work under way.
    pub was_observed: bool,
    pub attributes: Attributes,
    pub watches: Vec<Watch>,
    pub needs_reboot: Option<bool>,
    pub diff: Option<String>,
    /// In a dry run, the problem that staging the change would run into.
    pub objection: Option<Problem>,
}
