//! What the planner asks the executor to do.

use std::{path::PathBuf, rc::Rc};

use hostconfig_crds::{
    host_config::{Assertion, Precondition},
    host_state::{Assignment, HostChange, QueuedHook},
    reference::{Kind, ResourceId},
    updates::Scan,
};
use jiff::Timestamp;
use serde::Serialize;

use crate::{
    kinds::{Action, RenderedResource, Staged, Task, Watch, paths::Declarations},
    model::{
        Attributes, Components, CriticalUnits, Facts, HealthCheck, Moment, NameQuery, Problem,
        journal::PendingTrigger,
        protocol::{Question, Report},
    },
};

/// Ties an answer to the slow work that it is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ticket(pub u64);

pub enum Effect {
    /// Start work that may take long. All other work goes on beside it.
    Start(Ticket, Work),
    /// End running work, and remove what it has staged. A commit is never cancelled.
    Cancel(Ticket),
    /// Read the pause file, and resolve names. With `recheck`, read the facts and drop all caches too.
    ReadNode {
        names: NameQuery,
        recheck: bool,
    },
    ReadPackageLock,
    /// Replace the watches, and end the downloads that no resource in force needs.
    Track {
        watches: Vec<Watch>,
        declarations: Declarations,
        in_force: Vec<Rc<RenderedResource>>,
    },
    StopJob(String),
    Ask(Question),
    Sync {
        collect_garbage: bool,
    },
    /// `is_working` is true while the engine would get further if it were only given time.
    Report {
        report: Box<Report>,
        is_working: bool,
    },
    Log(Log),
    /// Write a change to the host's journal.
    Journal(HostChange),
    /// Save output on the host, because the status withholds it.
    KeepOutput {
        path: String,
        output: String,
    },
    /// Free the disk space that was reserved for a rollback when the guard was armed.
    ReleaseReserve,
    /// Sync the records and end the guard's engine, which has nothing more to do.
    StandDown,
    /// Set the timer, replacing any earlier time.
    WakeAt(Option<Moment>),
}

pub enum Work {
    /// Collect the results of the jobs that have ended. Each job comes with whether it was started
    /// in this boot, since a job of an earlier boot has certainly ended.
    PollJobs {
        jobs: Vec<(String, bool)>,
        ask_shutdown: bool,
    },
    /// Add to these the node's own units and runtimes that are working now.
    FindCriticalUnits {
        known: Box<CriticalUnits>,
        is_node: bool,
    },
    Render(Box<Assignment>, Facts),
    Check(Check),
    Stage(Kind, Vec<Task<Action>>),
    /// Sync the records, then make the changes that were staged under the same ticket.
    /// With `may_go_unrecorded`, the changes are made even if the disk is too full for the sync.
    Commit {
        kind: Kind,
        changes: Vec<Staged>,
        may_go_unrecorded: bool,
    },
    Health(Probe),
    Assert {
        assertion: Assertion,
        config: String,
    },
    /// The answer is that of an assertion.
    Precondition {
        precondition: Precondition,
        config: String,
    },
    DaemonReload,
    /// Sync the records, then reboot.
    Reboot,
    /// Sync the records, then install the guard on the host.
    Arm(Arming),
    /// Sync the records, then remove the guard from the host.
    Disarm,
    /// Run the script of a hook.
    Hook(Box<QueuedHook>),
    /// List the pending updates.
    Scan {
        scan: Scan,
        refreshes_index: bool,
    },
    /// Find out which of the node's own units are down, and why.
    Diagnose,
    /// Read the last lines of a unit's journal.
    ReadJournal(String),
    /// Read how the components are doing, and perhaps save the network's state meanwhile.
    ReadComponents {
        components: Box<Components>,
        saves_network: Option<SaveNetwork>,
    },
    SaveNetwork,
    RestoreNetwork,
}

#[derive(Clone, Copy, PartialEq)]
pub enum SaveNetwork {
    Always,
    IfMissing,
}

pub struct Arming {
    /// The files that the checkpoint must have room for.
    pub paths: Vec<PathBuf>,
    /// The resources that answer triggers. Their present state is added to the checkpoint.
    pub answering: Vec<Rc<RenderedResource>>,
}

/// A request to compare some resources with the host, in order. All are of one kind and one config.
pub struct Check {
    pub kind: Kind,
    /// The config whose records apply. For a preview, this is the config that it stands in for.
    pub config: String,
    pub revision_digest: String,
    /// False for a dry run, which doesn't follow up work under way.
    pub enforcing: bool,
    /// Stop at the first change, because making it may change the result for later resources.
    pub stops_at_change: bool,
    /// The dry run is to include diffs of files.
    pub wants_diffs: bool,
    /// The dry run is to run validators.
    pub validates: bool,
    pub items: Vec<CheckItem>,
}

pub struct CheckItem {
    pub resource: Rc<RenderedResource>,
    pub triggers: Triggers,
    /// The resource comes from a revision, and is no step of a Revert or a rollback.
    pub is_declared: bool,
    pub is_revert: bool,
    /// This desired state has not been reached on this host before.
    pub is_new: bool,
    pub attributes: Attributes,
    /// If false, only the resource's work under way is followed up.
    pub observes: bool,
    /// If the resource is converged, run its `rebootIf`, and check no further resource.
    pub asks_reboot: bool,
    /// See [`Cx::may_quote`](crate::kinds::Cx).
    pub may_quote: bool,
    /// The fields that the resource no longer declares, and that are to be reverted.
    pub dropped_fields: Vec<String>,
}

/// Where a check learns whether a resource has a pending restart, reload or run.
pub enum Triggers {
    /// The check reads the journal, after it has followed up the resource's work under way.
    Recorded,
    Assumed(Option<PendingTrigger>),
}

pub enum Probe {
    Command {
        check: HealthCheck,
        config: String,
    },
    Node {
        critical: Box<CriticalUnits>,
        agent_start: Moment,
        kubelet_renewed: Result<Timestamp, String>,
    },
}

pub enum Log {
    Changed { change: Changed, repair: bool, is_retry: bool },
    Ready { config: String, resource: ResourceId },
    Resource { config: String, resource: ResourceId, problem: Problem, is_failure: bool },
    NotReverted { config: String, resource: ResourceId, problem: Problem },
    Unhealthy { config: String, check: String, problem: Problem },
    NotLoaded { config: String, problem: Problem },
    EndingScript { config: String, script: String },
    Stopped(Problem),
    Rebooting,
    RollingBack { config: String, why: String },
    GuardFailed(Problem),
}

#[derive(Clone, PartialEq, Serialize)]
pub struct Changed {
    pub config: String,
    pub resource: String,
    pub action: String,
}
