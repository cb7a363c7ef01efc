//! One resource of one config, and how it is doing.

use std::rc::Rc;

use hostconfig_crds::{
    reason::Reason,
    reference::{Kind, ResourceId},
    resources::Disruption,
};

use super::retry::{Failure, RepairBackoff};
use crate::{
    kinds::{self, Desired, RenderedResource, Traits, Watch},
    model::{How, Moment, Now, Problem, Records, journal::Trigger},
    plan::{context::Context, effect::Log},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Declared,
    /// The resource puts back an earlier state, once.
    Undo(Origin),
    /// The resource is restarted, reloaded or run if an undo step triggers it.
    AnswerTriggers(Origin),
    /// The resource takes away the access that a dropped user had, and restores nothing.
    RevokeAccess,
    /// The resource restarts kubelet or the runtime, which the config doesn't declare.
    RestartDaemon,
}

/// The record that an undo step is made from: the ledger for a Revert, or a checkpoint for a rollback.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Ledger,
    Checkpoint,
}

#[derive(Clone, PartialEq)]
pub enum Status {
    /// The resource has not been checked yet, or is about to be changed.
    Pending,
    /// The resource is as declared. The problem, if any, is only a remark.
    Ready(Option<Problem>),
    Waiting(Problem),
    /// The resource needs the one at this position of the same set, which is not Ready.
    Blocked(usize),
    /// The details are in [`ResourceState::failure`].
    Failed,
    /// The resource is an undo step that is over, and is never checked again.
    Finished,
}

/// A change that has been decided on, and has not yet been seen to work.
pub struct InFlight {
    pub summary: String,
    pub repair: bool,
    /// The change needs no drain or reboot, whatever the resource's `disruption` is.
    pub is_quiet: bool,
    /// The change has been made, so the resource fails if the next check still finds a difference.
    pub is_made: bool,
}

pub struct Conflict {
    pub problem: Problem,
    /// Another config owns the resource, so this config leaves it alone.
    pub yields: bool,
}

pub struct ResourceState {
    pub rendered: Rc<RenderedResource>,
    pub role: Role,
    /// The declared disruption, unless a rollback has waived it.
    pub disruption: Option<Disruption>,
    /// For a step of a rollback, this and the resource's id identify its entry in the checkpoint.
    pub restore: Option<Box<How>>,
    pub digest: String,
    /// There is at least one claim. The first holds what the ledger knows of the resource as a whole.
    pub claims: Vec<ResourceId>,
    /// Claims that other resources have of the same things, under other names.
    pub aliases: Vec<ResourceId>,
    /// The positions of the resources in the same set that must be Ready first.
    pub needs: Vec<usize>,
    pub notifies: Vec<(ResourceId, Trigger)>,
    /// What checks have found worth watching, beyond the watches of the desired state.
    pub found_watches: Vec<Watch>,

    pub status: Status,
    /// The next walk is to check the resource.
    pub dirty: bool,
    /// The last failure, which is kept until a retry succeeds.
    pub failure: Option<Box<Failure>>,
    pub conflict: Option<Box<Conflict>>,
    pub in_flight: Option<InFlight>,
    pub repairs: RepairBackoff,
    /// When to poll the resource's work under way.
    pub poll_at: Moment,
    /// When the resource began to wait for another program's package lock.
    pub locked_out_since: Option<Moment>,
    /// When another program first got in the way of writing the resource's file.
    pub busy_since: Option<Moment>,
    /// When the resource's restart began to wait for another config's work.
    pub deferred_since: Option<Moment>,
    /// When a job first interrupted the resource's work. Success or failure resets this.
    pub interrupted_since: Option<Moment>,
    last_logged: Option<Box<(Reason, String)>>,
}

impl Role {
    /// Whether the resource is a step of a Revert.
    pub fn is_of_revert(self) -> bool {
        use Origin::Ledger;
        matches!(self, Self::Undo(Ledger) | Self::AnswerTriggers(Ledger) | Self::RevokeAccess)
    }

    pub fn is_undo(self) -> bool {
        matches!(self, Self::Undo(_))
    }
}

impl ResourceState {
    pub fn new(rendered: Rc<RenderedResource>, role: Role, digest: String) -> Self {
        Self {
            claims: rendered.desired.claims(),
            disruption: rendered.disruption,
            restore: None,
            rendered,
            role,
            digest,
            aliases: Vec::new(),
            needs: Vec::new(),
            notifies: Vec::new(),
            found_watches: Vec::new(),
            status: Status::Pending,
            dirty: true,
            failure: None,
            conflict: None,
            in_flight: None,
            repairs: RepairBackoff::default(),
            poll_at: Moment::default(),
            locked_out_since: None,
            busy_since: None,
            deferred_since: None,
            interrupted_since: None,
            last_logged: None,
        }
    }

    pub fn id(&self) -> &ResourceId {
        &self.rendered.id
    }

    pub fn kind(&self) -> Kind {
        self.rendered.desired.kind()
    }

    pub fn traits(&self) -> Traits {
        kinds::of(self.kind()).traits()
    }

    pub fn desired(&self) -> &Desired {
        &self.rendered.desired
    }

    pub fn is_declared(&self) -> bool {
        self.role == Role::Declared
    }

    /// Whether this exact desired state has held on this host before.
    pub fn has_been_reached(&self, records: &Records, config: &str) -> bool {
        let claim = records.ledger.claim(config, &self.claims[0]);
        claim.is_some_and(|claim| claim.reached.as_ref() == Some(&self.digest))
    }

    pub fn has_dropped_fields(&self, records: &Records) -> bool {
        let entry = records.ledger.entries.get(&self.claims[0]);
        self.is_declared() && entry.is_some_and(|it| !it.dropped_fields.is_empty())
    }

    pub fn is_ready(&self) -> bool {
        matches!(self.status, Status::Ready(_) | Status::Finished) && !self.yields()
    }

    /// Whether a user's account is as declared, but sshd refuses the login. A later resource may fix that.
    pub fn is_login_refused(&self) -> bool {
        self.status == Status::Failed && self.has_failed_with(Reason::LoginRefused)
    }

    pub fn has_failed_with(&self, reason: Reason) -> bool {
        self.failure.as_ref().is_some_and(|failure| failure.problem.reason == reason)
    }

    /// Whether a walk can skip the resource without looking at any other.
    pub fn is_at_rest(&self) -> bool {
        !self.dirty && self.needs.is_empty() && matches!(self.status, Status::Ready(_))
    }

    /// Whether the resource has lost a conflict with another config.
    pub fn yields(&self) -> bool {
        self.conflict.as_ref().is_some_and(|conflict| conflict.yields)
    }

    pub fn waits_for(&self, reason: Reason) -> bool {
        matches!(&self.status, Status::Waiting(wait) if wait.reason == reason)
    }

    pub fn is_working(&self) -> bool {
        matches!(&self.status, Status::Waiting(wait) if is_own_work(wait))
            || self.waits_for(Reason::WaitingForPackageLock)
    }

    /// Whether a change has been decided on, and has not been committed yet.
    pub fn is_decided(&self) -> bool {
        self.status == Status::Pending && self.in_flight.is_some()
    }

    /// The disruption that the change in flight needs, or that any change would need if there is none.
    pub fn disrupts(&self) -> Option<Disruption> {
        let is_quiet = self.in_flight.as_ref().is_some_and(|change| change.is_quiet);
        if is_quiet { None } else { self.disruption }
    }

    pub fn is_made(&self) -> bool {
        self.in_flight.as_ref().is_some_and(|change| change.is_made)
    }

    pub fn is_repair(&self) -> bool {
        self.in_flight.as_ref().is_some_and(|change| change.repair)
    }

    pub fn retry_now(&mut self, now: Now) {
        self.dirty = true;
        if let Some(failure) = &mut self.failure {
            (failure.retry_at, failure.retry_time) = (now.moment, now.wall);
        }
    }

    /// Forgets a change that was decided on and not made.
    pub fn cancel_change(&mut self) {
        (self.in_flight, self.dirty) = (None, true);
    }

    pub fn succeed(&mut self, cx: &mut Context, config: &str, remark: Option<Problem>) {
        if let Some(remark) = &remark {
            self.log(cx, config, remark, false);
        } else if self.last_logged.take().is_some() {
            cx.log(Log::Ready { config: config.to_owned(), resource: self.id().clone() });
        }
        (self.status, self.failure, self.in_flight) = (Status::Ready(remark), None, None);
        (self.locked_out_since, self.busy_since, self.interrupted_since) = (None, None, None);
    }

    /// Logs the problem, unless it is the same as the last one that was logged for the resource.
    pub fn log(&mut self, cx: &mut Context, config: &str, problem: &Problem, is_failure: bool) {
        let logged = Box::new((problem.reason, problem.to_string()));
        if self.last_logged.replace(logged) != self.last_logged {
            let (config, resource) = (config.to_owned(), self.id().clone());
            cx.log(Log::Resource { config, resource, problem: problem.clone(), is_failure });
        }
    }
}

/// Whether the wait is for the agent's own work under way, and not for something outside it.
pub fn is_own_work(wait: &Problem) -> bool {
    matches!(wait.reason, Reason::Applying | Reason::Settling | Reason::Queued | Reason::FileBusy)
}
