//! A config on this node: what is in force, and what is to follow it.

use std::rc::Rc;

use hostconfig_crds::{
    host_config::Mode,
    host_state::{Assignment, ConfigReport, PlannedChange, ResourceReport},
    reason::Reason,
    reference::ResourceId,
};

use super::{
    effect::Ticket,
    foresight::Forecast,
    health::Health,
    input::RenderedRevision,
    resource::ResourceState,
    retry::{self, Failure},
    revision::{LoadedRevision, Walk},
};
use crate::model::{
    facts::Facts,
    problem::Problem,
    records::Records,
    time::{Moment, Now},
    trial::Stage,
};

pub struct Config {
    /// The latest. A removal is one with no revision.
    pub assignment: Assignment,
    pub paused: bool,
    /// What is being enforced.
    pub in_force: Option<LoadedRevision>,
    /// Set while `assignment` is not what is being enforced.
    pub next: Option<Next>,
    pub rendering: Option<Rendering>,
    /// Why what was in force could not be loaded again.
    pub lapsed: Option<Problem>,
    /// Set while a revision can't be loaded, for a cause that may pass.
    pub obstructed: Option<Failure>,
    pub recheck_at: Moment,
    /// Something may have become due since its last walk began.
    pub wants_walk: bool,
    /// Its last walk has put something off until other work has ended.
    pub has_put_off: bool,
    /// This process has something to say of it.
    pub is_examined: bool,
    pub last_report: Option<ConfigReport>,
    pub trial: TrialState,
}

/// What is known of its trial beside the records.
#[derive(Default)]
pub struct TrialState {
    pub changed_at: Moment,
    /// Its deadline is being put off.
    pub is_held: bool,
    /// The spec has dropped the config, which stays only to be rolled back.
    pub is_withdrawn: bool,
    /// Between its failure, which this is the cause of, and the rollback.
    pub diagnosis: Option<(Ticket, ResourceReport)>,
    /// It is over, which is not reported until the guard has gone.
    pub is_ending: bool,
    /// It has relapsed in its soak, and is rolled back once the node is drained.
    pub needs_drain: bool,
}

pub enum Next {
    Rendering,
    Obstacle(Problem),
    Candidate(Box<Candidate>),
}

pub struct Rendering {
    pub ticket: Ticket,
    pub assignment: Assignment,
    pub facts: Facts,
    /// It is of what is in force, after a restart or a change of the host's facts.
    pub resumes: bool,
    pub result: Option<Result<Rc<RenderedRevision>, Problem>>,
}

/// A revision that is audited, or that waits for a drain or a dependency.
pub struct Candidate {
    pub revision: LoadedRevision,
    /// Nothing before the first is complete.
    pub plan: Option<Vec<PlannedChange>>,
    /// What the plan could not find out.
    pub remarks: Vec<(ResourceId, Problem)>,
    /// When the plan is to be made again.
    pub stale_at: Option<Moment>,
    pub forecast: Option<Forecast>,
    pub waiting: Option<Problem>,
    /// The ledger may have changed since it was assembled.
    pub is_outdated: bool,
}

impl Next {
    pub fn candidate(revision: LoadedRevision) -> Self {
        let (plan, remarks, forecast, waiting, is_outdated) = Default::default();
        let stale_at = Some(Moment::default());
        Self::Candidate(Box::new(Candidate {
            revision,
            plan,
            remarks,
            stale_at,
            forecast,
            waiting,
            is_outdated,
        }))
    }
}

impl Config {
    pub fn new(assignment: Assignment, now: Now) -> Self {
        Self {
            recheck_at: retry::next_recheck(&assignment, now),
            assignment,
            paused: false,
            in_force: None,
            next: None,
            rendering: None,
            lapsed: None,
            obstructed: None,
            wants_walk: true,
            has_put_off: false,
            is_examined: false,
            last_report: None,
            trial: TrialState::default(),
        }
    }

    pub fn name(&self) -> &str {
        &self.assignment.config
    }

    pub fn is_removal(&self) -> bool {
        self.assignment.revision.is_empty()
    }

    pub fn is_audit(&self) -> bool {
        self.assignment.mode == Mode::Audit
    }

    pub fn resources(&self) -> &[ResourceState] {
        self.in_force.as_ref().map_or(&[], |revision| &revision.resources)
    }

    pub fn resources_mut(&mut self) -> &mut [ResourceState] {
        self.in_force.as_mut().map_or(&mut [], |revision| &mut revision.resources)
    }

    pub fn candidate(&self) -> Option<&Candidate> {
        if let Some(Next::Candidate(candidate)) = &self.next { Some(candidate) } else { None }
    }

    pub fn candidate_mut(&mut self) -> Option<&mut Candidate> {
        if let Some(Next::Candidate(candidate)) = &mut self.next { Some(candidate) } else { None }
    }

    pub fn is_walking(&self) -> bool {
        self.in_force.as_ref().is_some_and(|revision| revision.walk.is_some())
    }

    pub fn walk_mut(&mut self) -> Option<&mut Walk> {
        self.in_force.as_mut()?.walk.as_mut()
    }

    /// Has the resource at this position looked at again, in the walk that is under way.
    pub fn return_to(&mut self, position: usize) {
        self.resources_mut()[position].dirty = true;
        if let Some(walk) = self.walk_mut() {
            walk.position = walk.position.min(position);
        }
    }

    /// That in force, then the candidate.
    pub fn revisions(&self) -> impl Iterator<Item = &LoadedRevision> {
        self.in_force.iter().chain(self.candidate().map(|candidate| &candidate.revision))
    }

    /// The one whose health checks run.
    pub fn checked_revision(&mut self) -> Option<&mut LoadedRevision> {
        match self.is_audit() {
            true => self.candidate_mut().map(|candidate| &mut candidate.revision),
            false => self.in_force.as_mut(),
        }
    }

    /// The slow work that it still wants an answer to.
    pub fn tickets(&self) -> impl Iterator<Item = Ticket> {
        let of_revision = |it: &LoadedRevision| {
            [it.awaited().map(|it| it.ticket), it.health.round.probe, it.assertions.probe]
        };
        let forecast = self.candidate().and_then(|it| it.forecast.as_ref()?.check);
        let rendering = self.rendering.as_ref().map(|it| it.ticket);
        let diagnosis = self.trial.diagnosis.as_ref().map(|(ticket, _)| *ticket);
        self.revisions().flat_map(of_revision).chain([forecast, rendering, diagnosis]).flatten()
    }

    /// Has everything looked at again.
    pub fn recheck(&mut self) {
        self.wants_walk = true;
        self.resources_mut().iter_mut().for_each(|resource| resource.dirty = true);
        // A round that is under way goes on, or one that is longer than the interval would never end.
        let health = self.checked_revision().map(|revision| &mut revision.health);
        let is_idle = |it: &&mut Health| it.round.probe.is_none() && !it.is_working();
        health.filter(is_idle).into_iter().for_each(Health::recheck);
        self.checked_revision().into_iter().for_each(|it| it.assertions.is_current = false);
        if let Some(candidate) = self.candidate_mut() {
            candidate.stale_at = Some(Moment::default());
        }
    }

    pub fn retry_now(&mut self, now: Now, concerned: impl Fn(&ResourceState) -> bool) {
        self.wants_walk = true;
        self.resources_mut().iter_mut().filter(|it| concerned(it)).for_each(|it| it.retry_now(now));
    }

    /// A change of the revision in force waits for a drain, which may be days away.
    pub fn awaits_drain_in_force(&self) -> bool {
        self.resources()
            .iter()
            .any(|it| it.traits().asks_for_drain_in_force && it.waits_for(Reason::WaitingForDrain))
    }

    pub fn needs_reboot(&self, records: &Records) -> bool {
        !records.journal.of(self.name()).reboot_for.is_empty()
    }

    /// Whether what the config was last asked for holds, in full. After a rollback that is the previous revision.
    pub fn is_converged(&self, records: &Records) -> bool {
        matches!(records.trials.stage(self.name()), None | Some(Stage::Soaking | Stage::RolledBack))
            && self.holds(records)
    }

    /// The same, confirmed or not.
    pub fn holds(&self, records: &Records) -> bool {
        match (&self.in_force, &self.next) {
            (_, Some(Next::Candidate(candidate))) => {
                let health = &candidate.revision.health;
                self.is_audit()
                    && candidate.plan.is_some()
                    && candidate.revision.has_asserted()
                    && (health.passed || health.failure.is_some())
            }
            (Some(revision), None) => {
                revision.health.passed && revision.is_applied() && !self.needs_reboot(records)
            }
            _ => false,
        }
    }
}
