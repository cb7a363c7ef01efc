//! What the planner is told.

use std::path::PathBuf;

use hostconfig_crds::host_state::HostStateSpec;
use jiff::Timestamp;

use super::effect::Ticket;
use crate::{
    kinds::{Action, Outcome, Prepared, Rendered, Scanned, Staged, Verdict, Watch},
    model::{
        checkpoint::Restore,
        critical::{CriticalUnits, Unhealthy},
        facts::Facts,
        names::Names,
        notes::Attributes,
        problem::Problem,
        protocol::{Contact, Grant},
        raw::Raw,
    },
};

pub enum Input {
    Spec {
        generation: i64,
        spec: HostStateSpec,
    },
    /// The API server can't be reached: go by the stored spec.
    Offline,
    /// The HostState is gone: change nothing.
    Freeze,
    Grant(Grant),
    KubeletRenewed(Result<Timestamp, String>),
    Contact(Contact),
    HostChanged(Vec<HostChange>),
    Timer,
    Node {
        paused: Vec<String>,
        names: Names,
        facts: Option<Facts>,
    },
    /// Who holds it.
    PackageLock(Option<String>),
    Synced(Result<(), Problem>),
    Done(Ticket, Done),
}

/// Each means only "look again".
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
    /// One of our jobs, or the state directory.
    Ours,
}

/// The answer to a [`Work`](super::effect::Work).
pub enum Done {
    /// `is_stopping` is nothing where systemd wasn't asked, or didn't answer.
    Surveyed {
        any_job_ended: bool,
        is_stopping: Option<bool>,
    },
    LearnedCritical(CriticalUnits),
    Rendered(Result<RenderedRevision, Problem>),
    Checked(Checked),
    /// For each task, in order.
    Staged(Vec<Result<Prepared<Staged, Raw>, Problem>>),
    Committed(Vec<Result<Outcome, Problem>>),
    Health(Result<(), Unhealthy>),
    Asserted(Result<(), Problem>),
    DaemonReloaded(Result<(), Problem>),
    Rebooted(Result<(), Problem>),
    /// With the baselines.
    Armed(Result<Vec<Restore>, Problem>),
    Disarmed(Result<(), Problem>),
    Scanned(Scanned),
    /// Each unit, with its last output.
    Diagnosed(Vec<(String, String)>),
}

/// A revision, made ready for this node.
pub struct RenderedRevision {
    pub rendered: Rendered,
    pub facts: Facts,
}

pub struct Checked {
    /// For as many of the items as were looked at.
    pub items: Vec<CheckedItem>,
    /// Read only if there is something to change.
    pub package_lock_holder: Option<String>,
}

pub struct CheckedItem {
    /// Nothing where it was only followed up, and no work is under way.
    pub verdict: Option<Result<Verdict<Action>, Problem>>,
    /// Otherwise the verdict is the follow-up's.
    pub was_observed: bool,
    pub attributes: Attributes,
    pub watches: Vec<Watch>,
    pub needs_reboot: Option<bool>,
    pub diff: Option<String>,
    /// What a rehearsal of its change has run into.
    pub objection: Option<Problem>,
}
