//! What the planner asks for. Each is answered by the input of the like name, if by any.

use std::{path::PathBuf, rc::Rc};

use hostconfig_crds::{
    host_config::{Assertion, HealthCheck},
    host_state::{Assignment, HostChange},
    reason::Reason,
    reference::{Kind, ResourceId},
    updates::Scan,
};
use jiff::Timestamp;
use serde::Serialize;

use crate::{
    kinds::{Action, RenderedResource, Staged, Task, Watch, paths::Declarations},
    model::{
        critical::CriticalUnits,
        facts::Facts,
        journal::PendingTrigger,
        names::NameQuery,
        notes::Attributes,
        protocol::{Question, Report},
        time::Moment,
    },
};

/// Ties an answer to the slow work that it is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ticket(pub u64);

pub enum Effect {
    /// Work that may take long, and runs beside all else.
    Start(Ticket, Work),
    /// Ends such work, and removes what it has staged. Never given for a commit.
    Cancel(Ticket),
    /// The pause file, and what names stand for. With `recheck`, also all that is cached.
    ReadNode {
        names: NameQuery,
        recheck: bool,
    },
    ReadPackageLock,
    /// Watch these and nothing else, and end the downloads that nothing in force needs.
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
    /// `is_working` says that waiting alone would get further.
    Report {
        report: Box<Report>,
        is_working: bool,
    },
    Log(Log),
    Journal(HostChange),
    /// What status withholds.
    KeepOutput {
        path: String,
        output: String,
    },
    /// The guard has nothing more to do for now: sync, and let go of the store.
    StandDown,
    /// In place of any earlier time.
    WakeAt(Option<Moment>),
}

pub enum Work {
    /// Collect those of the jobs that have ended. One that is not of this boot has.
    Survey {
        jobs: Vec<(String, bool)>,
        ask_shutdown: bool,
    },
    LearnCritical(CriticalUnits),
    Render(Box<Assignment>, Facts),
    Check(Check),
    Stage(Kind, Vec<Task<Action>>),
    /// Sync the records, then make the changes that were staged under the same ticket.
    Commit(Kind, Vec<Staged>),
    Health(Probe),
    Assert {
        assertion: Assertion,
        config: String,
    },
    DaemonReload,
    /// Sync the records, then reboot.
    Reboot,
    /// Sync the records, then put the guard on the host.
    Arm(Arming),
    /// Sync the records, then take it off.
    Disarm,
    /// List the pending updates, perhaps after a refresh of the index.
    Scan(Scan, bool),
    /// Find out which of the node's own units are down, and why.
    Diagnose,
}

pub struct Arming {
    /// The files that the checkpoint must have room for.
    pub paths: Vec<PathBuf>,
    /// The resources to take a baseline of.
    pub answering: Vec<Rc<RenderedResource>>,
}

/// Looks at resources of one kind and one config, in order.
pub struct Check {
    pub kind: Kind,
    /// Whose records count.
    pub config: String,
    pub revision_digest: String,
    /// Otherwise it is for a plan, and follows no work up.
    pub enforcing: bool,
    /// What comes after a change may be out of date once that is made.
    pub stops_at_change: bool,
    /// These two are for a plan.
    pub wants_diffs: bool,
    pub validates: bool,
    pub items: Vec<CheckItem>,
}

pub struct CheckItem {
    pub resource: Rc<RenderedResource>,
    pub triggers: Triggers,
    /// The resource comes from a revision, and is no step of a Revert or a rollback.
    pub is_declared: bool,
    pub is_revert: bool,
    pub is_new: bool,
    pub attributes: Attributes,
    /// Otherwise it is only followed up.
    pub observes: bool,
    /// If it is converged, ask its `rebootIf`, and stop there.
    pub asks_reboot: bool,
    /// See [`Cx::may_quote`](crate::kinds::Cx).
    pub may_quote: bool,
}

pub enum Triggers {
    /// As the journal has them once the resource has been followed up.
    Recorded,
    Assumed(Option<PendingTrigger>),
}

pub enum Probe {
    Command {
        check: HealthCheck,
        config: String,
    },
    Node {
        critical: CriticalUnits,
        agent_start: Moment,
        kubelet_renewed: Result<Timestamp, String>,
    },
}

pub enum Log {
    /// `is_news` is false for another try after a failure.
    Changed {
        change: Changed,
        repair: bool,
        is_news: bool,
    },
    Ready {
        config: String,
        resource: ResourceId,
    },
    Resource {
        config: String,
        resource: ResourceId,
        reason: Reason,
        message: String,
        is_failure: bool,
    },
    LeftAsItIs {
        config: String,
        resource: ResourceId,
        why: String,
    },
    Unhealthy {
        config: String,
        check: String,
        reason: Reason,
        message: String,
    },
    Obstacle {
        config: String,
        reason: Reason,
        message: String,
    },
    EndingScript {
        config: String,
        script: String,
    },
    Stopped {
        reason: Reason,
        message: String,
    },
    Rebooting,
    RollingBack {
        config: String,
        why: String,
    },
    Guard {
        reason: Reason,
        message: String,
    },
}

#[derive(Clone, PartialEq, Serialize)]
pub struct Changed {
    pub config: String,
    pub resource: String,
    pub action: String,
}
