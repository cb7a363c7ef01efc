//! A config on this node: what is in force, and what is to follow it.

use std::rc::Rc;

use hostconfig_crds::{
    host_config::Mode,
    host_state::{Assignment, PlannedChange},
    reason::Reason,
    reference::{Kind, ResourceId},
};

use super::{
    dry_run::DryRun,
    preconditions::Preconditions,
    resource::ResourceState,
    resource_set::{ResourceSet, Walk},
    retry::{self, Failure},
};
use crate::{
    model::{Facts, Moment, Now, Problem, Records, Stage, UndoStep, places::unit_name},
    plan::{context::WorkHandle, input::RenderedRevision},
};

pub type Name = Rc<str>;

pub struct Config {
    pub name: Name,
    /// The latest assignment. A removal is an assignment with no revision.
    pub assignment: Assignment,
    pub paused: bool,
    /// The spec has dropped the config, which stays only until it is rolled back.
    pub is_withdrawn: bool,
    /// The resources that are being enforced.
    pub in_force: Option<ResourceSet>,
    /// The revision that `in_force` comes from. The steps of a rollback come from no revision.
    pub revision: Option<Revision>,
    /// Set while the latest assignment is not what is being enforced.
    pub next: Option<Next>,
    pub rendering: Option<Rendering>,
    /// The config has been unloaded, and the loader is to load it again.
    pub needs_load: bool,
    /// Why the revision that was in force before a restart or a rollback could not be loaded again.
    pub resume_problem: Option<Problem>,
    /// Set while a revision can't be loaded, for a cause that a retry may get past.
    pub load_failure: Option<Failure>,
    pub recheck_at: Moment,
    /// Something may have become due since the last walk began.
    pub wants_walk: bool,
    /// The last walk has postponed something until other work has ended.
    pub has_postponed: bool,
    /// When this process last changed the host for the config's unconfirmed revision.
    pub last_change_at: Moment,
    /// Like `last_change_at`, but a retry counts only once it has succeeded.
    pub last_progress_at: Moment,
    pub last_repair_at: Moment,
}

/// A revision that has been rendered for this node.
pub struct Revision {
    pub assignment: Assignment,
    pub source: Rc<RenderedRevision>,
    /// What earlier revisions had, and this one has yet to revert.
    pub undo: Vec<UndoStep>,
}

pub enum Next {
    Rendering,
    Unloadable(Problem),
    Candidate(Box<Candidate>),
}

pub struct Rendering {
    pub work: WorkHandle,
    pub assignment: Assignment,
    pub facts: Facts,
    /// The revision was in force before, and is rendered again after a restart or a change of facts.
    pub resumes: bool,
    pub result: Option<Result<Rc<RenderedRevision>, Problem>>,
}

/// A revision that is loaded but not in force, because it is audited or waits for something.
pub struct Candidate {
    pub revision: Revision,
    pub set: ResourceSet,
    pub preconditions: Preconditions,
    /// The result of the last complete dry run.
    pub plan: Option<Vec<PlannedChange>>,
    /// What that dry run could not find out.
    pub remarks: Vec<(ResourceId, Problem)>,
    pub dry_run: Option<DryRun>,
    pub next_dry_run_at: Option<Moment>,
    pub waiting: Option<Problem>,
    /// The ledger may have changed since the candidate's undo steps were worked out.
    pub is_outdated: bool,
}

impl Next {
    pub fn candidate((revision, set): (Revision, ResourceSet)) -> Self {
        Self::Candidate(Box::new(Candidate {
            preconditions: Preconditions::new(
                revision.source.rendered.checks.preconditions.clone(),
            ),
            revision,
            set,
            plan: None,
            remarks: Vec::new(),
            dry_run: None,
            next_dry_run_at: Some(Moment::default()),
            waiting: None,
            is_outdated: false,
        }))
    }
}

impl Revision {
    /// The config whose records apply. For a preview, this is the config that it stands in for.
    pub fn subject(&self) -> &str {
        self.assignment.preview.as_ref().map_or(&self.assignment.config, |preview| &preview.of)
    }

    /// The units that the revision declares with `restartOn: []`.
    pub fn unrestarted_units(&self) -> Vec<String> {
        let services =
            self.source.rendered.resources.iter().filter(|it| it.id.kind == Kind::Service);
        let declining = services.filter(|it| self.assignment.unrestarted.contains(&it.written.key));
        declining.map(|it| unit_name(&it.id.key)).collect()
    }

    /// Whether loading `assignment` would give the same resources and undo steps.
    pub fn answers(&self, assignment: &Assignment) -> bool {
        let loaded = &self.assignment;
        let same_undo = self.undo.is_empty()
            || (loaded.removal_policy, &loaded.handover)
                == (assignment.removal_policy, &assignment.handover);
        same_content(loaded, assignment)
            && loaded.unrestarted == assignment.unrestarted
            && same_undo
    }
}

pub fn same_content(one: &Assignment, other: &Assignment) -> bool {
    (&one.revision, one.mode, &one.node_values, &one.preview)
        == (&other.revision, other.mode, &other.node_values, &other.preview)
}

impl Config {
    pub fn new(assignment: Assignment, now: Now) -> Self {
        Self {
            name: assignment.config.as_str().into(),
            recheck_at: retry::next_recheck(&assignment, now),
            assignment,
            paused: false,
            is_withdrawn: false,
            in_force: None,
            revision: None,
            next: None,
            rendering: None,
            needs_load: false,
            resume_problem: None,
            load_failure: None,
            wants_walk: true,
            has_postponed: false,
            last_change_at: Moment::default(),
            last_progress_at: Moment::default(),
            last_repair_at: Moment::default(),
        }
    }

    /// Drops everything that is loaded, so that the config is loaded again from the records.
    pub fn unload(&mut self) {
        (self.in_force, self.revision, self.next, self.rendering) = (None, None, None, None);
        (self.load_failure, self.needs_load) = (None, true);
    }

    pub fn is_removal(&self) -> bool {
        self.assignment.revision.is_empty()
    }

    pub fn is_audit(&self) -> bool {
        self.assignment.mode == Mode::Audit
    }

    /// The resources in force.
    pub fn resources(&self) -> &[ResourceState] {
        self.in_force.as_ref().map_or(&[], |set| &set.resources)
    }

    pub fn resources_mut(&mut self) -> &mut [ResourceState] {
        self.in_force.as_mut().map_or(&mut [], |set| &mut set.resources)
    }

    /// The resources in force, and then those of the candidate.
    pub fn loaded_resources(&self) -> impl Iterator<Item = &ResourceState> {
        self.resources().iter().chain(self.candidate().into_iter().flat_map(|it| &it.set.resources))
    }

    pub fn candidate(&self) -> Option<&Candidate> {
        if let Some(Next::Candidate(candidate)) = &self.next { Some(candidate) } else { None }
    }

    pub fn candidate_mut(&mut self) -> Option<&mut Candidate> {
        if let Some(Next::Candidate(candidate)) = &mut self.next { Some(candidate) } else { None }
    }

    /// Whether a failed precondition keeps the candidate from going in force. No other work waits for that.
    pub fn fails_precondition(&self) -> bool {
        !self.is_audit() && self.candidate().is_some_and(|it| it.preconditions.failure().is_some())
    }

    pub fn walk(&self) -> Option<&Walk> {
        self.in_force.as_ref()?.walk.as_ref()
    }

    pub fn walk_mut(&mut self) -> Option<&mut Walk> {
        self.in_force.as_mut()?.walk.as_mut()
    }

    pub fn is_walking(&self) -> bool {
        self.walk().is_some()
    }

    /// Has the resource at this position checked again, by the walk that is under way.
    pub fn return_to(&mut self, position: usize) {
        self.resources_mut()[position].dirty = true;
        if let Some(walk) = self.walk_mut() {
            walk.position = walk.position.min(position);
        }
    }

    /// The set whose health checks and assertions run. In Audit, that is the candidate's.
    pub fn probed_set(&mut self) -> Option<&mut ResourceSet> {
        match self.is_audit() {
            true => self.candidate_mut().map(|candidate| &mut candidate.set),
            false => self.in_force.as_mut(),
        }
    }

    /// Has every resource, precondition, health check and assertion checked again.
    pub fn recheck(&mut self) {
        self.wants_walk = true;
        self.resources_mut().iter_mut().for_each(|resource| resource.dirty = true);
        if let Some(set) = self.probed_set() {
            set.health.recheck_if_idle();
            set.assertions.invalidate();
        }
        if let Some(candidate) = self.candidate_mut() {
            candidate.next_dry_run_at = Some(Moment::default());
            candidate.preconditions.recheck_if_idle();
        }
    }

    pub fn retry_now(&mut self, now: Now, is_concerned: impl Fn(&ResourceState) -> bool) {
        self.wants_walk = true;
        for resource in self.resources_mut().iter_mut().filter(|it| is_concerned(it)) {
            resource.retry_now(now);
        }
    }

    pub fn is_working(&self) -> bool {
        !self.paused
            && (self.rendering.is_some()
                || self.in_force.as_ref().is_some_and(ResourceSet::is_working)
                || self.candidate().is_some_and(|it| it.set.health.is_working()))
    }

    pub fn waits_for(&self, reason: Reason) -> bool {
        self.resources().iter().any(|resource| resource.waits_for(reason))
    }

    pub fn needs_reboot(&self, records: &Records) -> bool {
        !records.journal.of(&self.name).reboot_for.is_empty()
    }

    /// Whether every resource in force is Ready. Health checks and reboots are not considered.
    pub fn is_applied(&self) -> bool {
        self.in_force.as_ref().is_some_and(ResourceSet::is_applied)
    }

    /// Whether the config holds and needs no confirmation. After a rollback, this is about the previous revision.
    pub fn is_converged(&self, records: &Records) -> bool {
        matches!(records.trials.stage(&self.name), None | Some(Stage::Soaking | Stage::RolledBack))
            && self.holds(records)
    }

    /// Whether the latest assignment is applied and healthy, or its audit is complete.
    pub fn holds(&self, records: &Records) -> bool {
        match (&self.in_force, &self.next) {
            (_, Some(Next::Candidate(candidate))) => {
                let ResourceSet { health, assertions, .. } = &candidate.set;
                self.is_audit()
                    && candidate.plan.is_some()
                    && candidate.preconditions.have_run()
                    && assertions.have_run()
                    && (health.has_passed() || health.failure().is_some())
            }
            (Some(set), None) => {
                set.health.has_passed() && set.is_applied() && !self.needs_reboot(records)
            }
            _ => false,
        }
    }
}
