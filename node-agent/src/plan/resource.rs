//! One resource of one config, and how it is doing.

use std::rc::Rc;

use hostconfig_crds::{
    reason::Reason,
    reference::{Kind, ResourceId},
    resources::Disruption,
};

use super::{
    effect::{Effect, Log},
    retry::{Failure, RepairBackoff},
};
use crate::{
    kinds::{self, Desired, RenderedResource, Traits, Watch},
    model::{
        journal::Trigger,
        problem::Problem,
        records::Records,
        time::{Moment, Now},
    },
};

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Declared,
    /// Puts an original back, once.
    Undo,
    /// Answers the triggers of the undo steps, though the config itself has let it go.
    UndoTrigger,
    /// Puts back what a checkpoint has, once.
    Restore,
    /// Answers the triggers of those steps.
    Answer,
}

#[derive(Clone, PartialEq)]
pub enum Status {
    /// Not looked at yet, or about to be changed.
    Pending,
    /// Perhaps with a remark.
    Ready(Option<Problem>),
    Waiting(Problem),
    /// By the resource at this position.
    Blocked(usize),
    /// See [`ResourceState::failure`].
    Failed,
    /// An undo step that is over.
    Retired,
}

/// A change that has been decided on, and not yet seen to have worked.
pub struct InFlight {
    pub summary: String,
    pub repair: bool,
    pub is_quiet: bool,
    /// It has been made, so to differ still is a failure.
    pub is_made: bool,
}

pub struct Conflict {
    pub problem: Problem,
    /// Another config owns the resource, so this one leaves it alone.
    pub yields: bool,
}

pub struct ResourceState {
    pub rendered: Rc<RenderedResource>,
    pub role: Role,
    /// As rendered, unless a rollback waives it.
    pub disruption: Option<Disruption>,
    /// Of a [`Role::Restore`]: its position in the checkpoint.
    pub restore: Option<usize>,
    pub digest: String,
    /// Never empty. The first holds what the ledger knows of the resource as a whole.
    pub claims: Vec<ResourceId>,
    /// Claims of the same things, under other names.
    pub aliases: Vec<ResourceId>,
    /// Earlier positions.
    pub needs: Vec<usize>,
    pub notifies: Vec<(ResourceId, Trigger)>,
    /// Beside those of its desired state.
    pub found_watches: Vec<Watch>,

    pub status: Status,
    /// To be looked at in the next walk.
    pub dirty: bool,
    /// Kept through the retries, until one succeeds.
    pub failure: Option<Box<Failure>>,
    pub conflict: Option<Box<Conflict>>,
    pub in_flight: Option<InFlight>,
    pub repairs: RepairBackoff,
    /// When to ask again after work that is under way.
    pub poll_at: Moment,
    /// Since when it has waited for another program's package lock.
    pub locked_out_since: Option<Moment>,
    /// Since when another program has been in the way of writing its file.
    pub busy_since: Option<Moment>,
    /// Since when its restart has waited for another config's work.
    pub deferred_since: Option<Moment>,
    /// When a job first cut its work short, since it last succeeded or failed.
    pub overtaken_since: Option<Moment>,
    logged: Option<(Reason, String)>,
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
            overtaken_since: None,
            logged: None,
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

    /// Whether this very desired state has held here before.
    pub fn has_been_reached(&self, records: &Records, config: &str) -> bool {
        let claim = records.ledger.claim(config, &self.claims[0]);
        claim.is_some_and(|claim| claim.reached.as_ref() == Some(&self.digest))
    }

    pub fn is_ready(&self) -> bool {
        matches!(self.status, Status::Ready(_) | Status::Retired) && !self.yields()
    }

    /// The account is as declared, and only sshd objects. A later resource may be what corrects that.
    pub fn is_login_refused(&self) -> bool {
        let is_refusal = |it: &Failure| it.problem.reason == Reason::LoginRefused;
        self.status == Status::Failed && self.failure.as_deref().is_some_and(is_refusal)
    }

    /// Nothing that happens in a walk can call for a look at it, except by making it dirty.
    pub fn is_at_rest(&self) -> bool {
        !self.dirty && self.needs.is_empty() && matches!(self.status, Status::Ready(_))
    }

    pub fn yields(&self) -> bool {
        self.conflict.as_ref().is_some_and(|conflict| conflict.yields)
    }

    pub fn waits_for(&self, reason: Reason) -> bool {
        matches!(&self.status, Status::Waiting(wait) if wait.reason == reason)
    }

    pub fn is_working(&self) -> bool {
        matches!(&self.status, Status::Waiting(wait) if is_under_way(wait))
            || self.waits_for(Reason::WaitingForPackageLock)
    }

    /// Its change is in a batch.
    pub fn is_decided(&self) -> bool {
        self.status == Status::Pending && self.in_flight.is_some()
    }

    /// Of the change in flight, or else of any.
    pub fn disrupts(&self) -> Option<Disruption> {
        self.disruption.filter(|_| !self.in_flight.as_ref().is_some_and(|it| it.is_quiet))
    }

    /// Says whether they are new.
    pub fn note_watches(&mut self, watches: Vec<Watch>) -> bool {
        std::mem::replace(&mut self.found_watches, watches) != self.found_watches
    }

    pub fn is_made(&self) -> bool {
        self.in_flight.as_ref().is_some_and(|flight| flight.is_made)
    }

    pub fn is_repair(&self) -> bool {
        self.in_flight.as_ref().is_some_and(|flight| flight.repair)
    }

    pub fn is_backing_off(&self, now: Now) -> bool {
        self.failure.as_ref().is_some_and(|failure| failure.retry_at > now.moment)
    }

    pub fn retry_now(&mut self, now: Now) {
        self.dirty = true;
        if let Some(failure) = &mut self.failure {
            (failure.retry_at, failure.retry_time) = (now.moment, now.wall);
        }
    }

    /// Forgets a change that was decided on and not made.
    pub fn withdraw(&mut self) {
        (self.in_flight, self.dirty) = (None, true);
    }

    pub fn succeed(&mut self, config: &str, remark: Option<Problem>, effects: &mut Vec<Effect>) {
        match &remark {
            Some(remark) => self.log(config, remark, false, effects),
            None if self.logged.take().is_some() => {
                let (config, resource) = (config.to_owned(), self.id().clone());
                effects.push(Effect::Log(Log::Ready { config, resource }));
            }
            None => {}
        }
        (self.status, self.failure, self.in_flight) = (Status::Ready(remark), None, None);
        (self.locked_out_since, self.busy_since, self.overtaken_since) = (None, None, None);
    }

    /// One line for each change of status, however often it is met again.
    pub fn log(
        &mut self,
        config: &str,
        problem: &Problem,
        is_failure: bool,
        effects: &mut Vec<Effect>,
    ) {
        let (reason, message) = (problem.reason, problem.to_string());
        if self.logged.replace((reason, message.clone())) != self.logged {
            let (config, resource) = (config.to_owned(), self.id().clone());
            effects.push(Effect::Log(Log::Resource {
                config,
                resource,
                reason,
                message,
                is_failure,
            }));
        }
    }
}

/// A wait for our own work, as against something that stands in its way.
pub fn is_under_way(wait: &Problem) -> bool {
    matches!(wait.reason, Reason::Applying | Reason::Settling | Reason::Queued | Reason::FileBusy)
}
