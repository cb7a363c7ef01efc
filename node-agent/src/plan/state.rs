//! All that the planner knows beside the records, and one step's access to both.

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    rc::Rc,
    time::Duration,
};

use hostconfig_crds::{
    host_state::{HostStateSpec, Repair, pauses},
    reference::{Kind, ResourceId},
    updates::{Scan, UpdateReport},
};
use hostconfig_text::Redactor;
use jiff::Timestamp;

use super::{
    config::Config,
    effect::{Effect, Ticket, Work},
    resource::ResourceState,
};
use crate::{
    kinds::{Prepared, Staged, Watch},
    model::{
        checkpoint::How,
        critical::CriticalUnits,
        facts::Facts,
        names::Names,
        notes::Pins,
        problem::Problem,
        protocol::{Contact, Grant},
        raw::Raw,
        records::Records,
        time::{Moment, Now},
    },
};

/// How long work may hold up other configs before they go on without it.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Settings {
    /// Without a cluster there is nothing to drain, nobody to allow a reboot, and no spec to store.
    pub in_cluster: bool,
    /// Watch for drift and retry failures, as against converging once.
    pub watch: bool,
    /// The records are only read, so any job in them is another process's.
    pub read_only: bool,
    /// Without a cluster, the engine itself honours `dependsOn`.
    pub depends_on: BTreeMap<String, Vec<String>>,
    /// Set in the guard, which only rolls back: when it started.
    pub guard_start: Option<Moment>,
}

/// A config's position, and a position among its resources in force.
pub type ResourceIndex = (usize, usize);

#[derive(Default)]
pub struct State {
    pub(super) settings: Settings,
    /// Nothing is done before the first.
    pub(super) node_spec: Option<HostStateSpec>,
    pub(super) generation: Option<i64>,
    /// Sorted by name.
    pub(super) configs: Vec<Config>,
    pub(super) batches: Vec<Batch>,
    pub(super) node: Node,
    pub(super) stale: Stale,
    /// For each: resources in force, or without a position, the config's candidate.
    pub(super) watchers: HashMap<Watch, Vec<(usize, Option<usize>)>>,
    pub(super) survey: Option<Survey>,
    pub(super) grant: GrantReading,
    pub(super) drain_order: DrainOrder,
    pub(super) contact: ContactReading,
    pub(super) guard: Guard,
    pub(super) scans: Vec<ScanState>,
    pub(super) package_lock: LockReading,
    pub(super) reboot: Reboot,
    pub(super) daemon_reload: DaemonReload,
    pub(super) script_stopped_at: Option<Moment>,
    /// What keeps the whole engine from working.
    pub(super) problem: Option<Problem>,
    pub(super) repairs: VecDeque<Repair>,
    /// Each with when it began.
    pub(super) running: Vec<(Ticket, Moment)>,
    pub(super) unreported_since: Option<Moment>,
    pub(super) wake: Option<Moment>,
    pub(super) redactor: Rc<Redactor>,
    serial: u64,
}

/// What is known of the host as a whole.
#[derive(Default)]
pub(super) struct Node {
    pub facts: Facts,
    pub names: Names,
    pub paused_by_file: Vec<String>,
    pub is_being_read: bool,
    pub critical: CriticalUnits,
    pub learning: Option<Ticket>,
    pub agent_start: Moment,
    /// When kubelet last renewed its Lease, or why that is unknown. Nothing before it is asked.
    pub kubelet_renewed: Option<Result<Timestamp, String>>,
}

/// What has to be read or worked out again.
#[derive(Default)]
pub(super) struct Stale {
    pub survey: bool,
    pub node: bool,
    /// With the node: its facts, and all else that no event announces.
    pub facts: bool,
    pub configs: bool,
    pub conflicts: bool,
    pub watchers: bool,
    pub garbage: bool,
}

pub(super) struct Survey {
    pub ticket: Ticket,
    /// As it was at the start. The journal may show its end before the planner has been told.
    pub writer: Option<String>,
}

#[derive(Default)]
pub(super) struct GrantReading {
    pub latest: Option<Grant>,
    pub asked: Option<Moment>,
}

#[derive(Default)]
pub(super) struct DrainOrder {
    /// The work that a drain is to wait for.
    pub obstacle: Option<String>,
    /// Since when one has been wanted, with no obstacle.
    pub asked_at: Option<Moment>,
    pub begun_at: Option<Moment>,
}

#[derive(Default)]
pub(super) struct ContactReading {
    pub latest: Option<Contact>,
    /// While a question is open.
    pub asked: Option<Moment>,
}

#[derive(Default)]
pub(super) struct Guard {
    /// It is known not to be on the host.
    pub is_gone: bool,
    /// Where that is to arm it, with the serial of the revision that it is for.
    pub work: Option<(Ticket, Option<u64>)>,
    pub retry_at: Moment,
}

#[derive(Default)]
pub(super) struct ScanState {
    pub scan: Scan,
    pub report: Option<UpdateReport>,
    pub ticket: Option<Ticket>,
    pub is_stale: bool,
    /// As they were when it last ran.
    pub pins: Pins,
    pub refresh_failure: Option<String>,
    /// Set while its report has a problem.
    pub retry_at: Option<Moment>,
}

#[derive(Default)]
pub(super) struct LockReading {
    pub holder: Option<String>,
    pub read_at: Option<Moment>,
    pub is_asked: bool,
}

#[derive(Default)]
pub(super) struct Reboot {
    pub not_before: Option<Moment>,
    pub asking: Option<Ticket>,
    pub requested: Option<Moment>,
    pub problem: Option<Problem>,
    /// Someone else's package manager, which a reboot would cut off half way.
    pub waits_for: Option<String>,
}

#[derive(Default)]
pub(super) struct DaemonReload {
    pub wanted_since: Option<Moment>,
    pub asking: Option<Ticket>,
    pub retry_at: Moment,
}

/// Changes of one kind that are staged and committed together.
pub(super) struct Batch {
    pub ticket: Ticket,
    pub kind: Kind,
    pub members: Vec<Member>,
    pub progress: Progress,
}

pub(super) enum Progress {
    Staging,
    /// With a change for each member, and since when.
    Staged(Vec<Prepared<Staged, Raw>>, Moment),
    /// With a record for each member, and every resource that the batch changes or triggers.
    Committing(Vec<ChangeRecord>, HashSet<ResourceId>),
}

#[derive(Clone, Copy)]
pub(super) struct Member {
    /// The serial of its revision, which may be gone by the time that the batch is answered.
    pub revision: u64,
    pub position: usize,
    pub fires: bool,
}

/// What was recorded ahead of one change, to be taken back if the change doesn't happen.
#[derive(Default)]
pub(super) struct ChangeRecord {
    /// Each with its config, and whether it is new.
    pub triggers: Vec<(String, ResourceId, bool)>,
    pub earlier_originals: Vec<(ResourceId, Option<Raw>)>,
    pub checkpointed: Option<Checkpointed>,
}

/// What one change has added to a checkpoint.
pub(super) struct Checkpointed {
    pub config: String,
    pub changed: Vec<ResourceId>,
    pub restores: Vec<(ResourceId, How)>,
}

impl State {
    pub fn new(settings: Settings, facts: Facts, now: Now) -> Self {
        Self {
            settings,
            node: Node { facts, agent_start: now.moment, ..Node::default() },
            ..Self::default()
        }
    }

    pub(super) fn resource(&self, (config, position): ResourceIndex) -> &ResourceState {
        &self.configs[config].resources()[position]
    }

    pub(super) fn resource_mut(&mut self, (config, position): ResourceIndex) -> &mut ResourceState {
        &mut self.configs[config].resources_mut()[position]
    }

    pub(super) fn locate(&self, member: Member) -> Option<ResourceIndex> {
        let has_it = |config: &Config| {
            config.in_force.as_ref().is_some_and(|it| it.serial == member.revision)
        };
        Some((self.configs.iter().position(has_it)?, member.position))
    }

    pub(super) fn is_granted(&self, config: &Config) -> bool {
        self.node_spec.as_ref().is_some_and(|spec| spec.is_granted(&config.assignment.id))
    }

    /// By the Node's annotation, or by the host's file.
    pub(super) fn is_paused(&self, config: &str) -> bool {
        self.node_spec.as_ref().is_some_and(|spec| pauses(&spec.paused, config))
            || pauses(&self.node.paused_by_file, config)
    }

    pub(super) fn committing(&self) -> impl Iterator<Item = &Batch> {
        self.batches.iter().filter(|batch| matches!(batch.progress, Progress::Committing(..)))
    }

    pub(super) fn is_walking(&self) -> bool {
        self.configs.iter().any(Config::is_walking)
    }

    pub(super) fn walk_all(&mut self) {
        self.configs.iter_mut().for_each(|config| config.wants_walk = true);
    }

    pub(super) fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }
}

/// One call of the planner.
pub(super) struct Step<'a> {
    pub state: &'a mut State,
    pub records: &'a mut Records,
    pub now: Now,
    pub effects: Vec<Effect>,
    /// Like [`Self::wake_at`], but only until the next step, which works it out again.
    pub deadline: Option<Moment>,
}

impl Step<'_> {
    /// The work is cancelled as soon as nothing in the state has its ticket.
    pub fn start(&mut self, work: Work) -> Ticket {
        let ticket = Ticket(self.state.next_serial());
        self.state.running.push((ticket, self.now.moment));
        self.effects.push(Effect::Start(ticket, work));
        ticket
    }

    /// Has every config walked by then.
    pub fn wake_at(&mut self, time: Moment) {
        self.state.wake = Some(self.state.wake.map_or(time, |wake| wake.min(time)));
    }

    pub fn wake_in(&mut self, delay: Duration) {
        self.wake_at(self.now.moment + delay);
    }

    /// For work whose end a signal usually announces, where signals are listened to at all.
    pub fn next_poll(&self) -> Moment {
        self.now.moment + Duration::from_millis(if self.state.settings.watch { 100 } else { 10 })
    }

    /// Whether `time` is yet to come. If so, there will be a step then.
    pub fn is_before(&mut self, time: Moment) -> bool {
        let is_before = self.now.moment < time;
        if is_before {
            self.deadline = Some(self.deadline.map_or(time, |deadline| deadline.min(time)));
        }
        is_before
    }

    /// Whether to go on waiting for what began at `since`. A single run has no repair to hurry, and
    /// no second try, so it keeps its order whatever that takes.
    pub fn is_patient(&mut self, since: Moment) -> bool {
        !self.state.settings.watch || self.is_before(since + PATIENCE)
    }

    pub fn is_patient_with(&mut self, ticket: Ticket) -> bool {
        let began =
            self.state.running.iter().find(|(it, _)| *it == ticket).map(|(_, began)| *began);
        began.is_some_and(|began| self.is_patient(began))
    }

    /// The job that all other changes wait for.
    pub fn writer(&self) -> Option<String> {
        self.records.journal.writer().or_else(|| self.state.survey.as_ref()?.writer.clone())
    }

    pub fn name(&self, config: usize) -> String {
        self.state.configs[config].name().to_owned()
    }
}
