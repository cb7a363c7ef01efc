//! One resource of one config, and how it is doing.

use std::{rc::Rc, time::Instant};

use hostconfig_crds::{
    reason::Reason,
    reference::{Kind, ResourceId},
};

use super::retry::{self, Contest};
use crate::{
    problem::Problem,
    render::Item,
    store::{Store, journal::Trigger},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Declared,
    /// Puts an original back, once.
    Undo,
    /// Answers the triggers of the undo steps, though the config itself has let it go.
    UndoTrigger,
}

#[derive(Clone, PartialEq)]
pub enum State {
    Pending,
    /// Perhaps with a remark.
    Ready(Option<Problem>),
    Waiting(Problem),
    /// By the slot at this position.
    Blocked(usize),
    /// See [`Slot::failure`].
    Failed,
    /// An undo step that is over.
    Retired,
}

pub struct Failure {
    pub problem: Problem,
    pub attempts: u32,
    pub retry_at: Instant,
    /// The change that was tried. An event that leads to another is worth trying at once.
    pub tried: Option<String>,
}

/// A change that has been started, and not yet seen to have worked.
pub struct InFlight {
    pub summary: String,
    pub repair: bool,
    /// Still differing once it has ended is a failure.
    pub conclusive: bool,
}

pub struct Conflict {
    pub problem: Problem,
    /// Another config owns the resource, so this one leaves it alone.
    pub yields: bool,
}

pub struct Slot {
    pub item: Rc<Item>,
    /// The item's, at hand for a pass over thousands.
    pub kind: Kind,
    pub role: Role,
    pub digest: String,
    /// Never empty. The first holds what the ledger knows of the slot as a whole.
    pub claims: Vec<ResourceId>,
    /// Claims of the same things, under other names.
    pub twins: Vec<ResourceId>,
    /// Earlier positions.
    pub needs: Vec<usize>,
    pub notifies: Vec<(ResourceId, Trigger)>,

    pub state: State,
    /// To be looked at in the next pass.
    pub dirty: bool,
    /// Kept through the retries, until one succeeds.
    pub failure: Option<Failure>,
    pub conflict: Option<Conflict>,
    pub in_flight: Option<InFlight>,
    pub contest: Contest,
    pub locked_out_since: Option<Instant>,
    /// Since when another program has been in the way of writing its file.
    pub busy_since: Option<Instant>,
    logged: Option<(Reason, String)>,
}

impl Slot {
    pub fn new(item: Rc<Item>, role: Role, digest: String) -> Self {
        Self {
            claims: item.body.claims(),
            kind: item.id.kind,
            item,
            role,
            digest,
            twins: Vec::new(),
            needs: Vec::new(),
            notifies: Vec::new(),
            state: State::Pending,
            dirty: true,
            failure: None,
            conflict: None,
            in_flight: None,
            contest: Contest::default(),
            locked_out_since: None,
            busy_since: None,
            logged: None,
        }
    }

    /// Whether this very desired state has held here before.
    pub fn has_been_reached(&self, store: &Store, config: &str) -> bool {
        let claim = store.ledger.claim(config, &self.claims[0]);
        claim.is_some_and(|claim| claim.reached.as_ref() == Some(&self.digest))
    }

    pub fn is_ready(&self) -> bool {
        matches!(self.state, State::Ready(_) | State::Retired) && !self.yields()
    }

    /// Nothing that happens in a pass can call for a look at it, except by making it dirty.
    pub fn is_at_rest(&self) -> bool {
        !self.dirty && self.needs.is_empty() && matches!(self.state, State::Ready(_))
    }

    pub fn yields(&self) -> bool {
        self.conflict.as_ref().is_some_and(|conflict| conflict.yields)
    }

    pub fn waits_for(&self, reason: Reason) -> bool {
        matches!(&self.state, State::Waiting(wait) if wait.reason == reason)
    }

    pub fn is_working(&self) -> bool {
        matches!(&self.state, State::Waiting(wait) if is_under_way(wait))
            || self.waits_for(Reason::WaitingForPackageLock)
    }

    pub fn is_backing_off(&self) -> bool {
        self.failure.as_ref().is_some_and(|failure| failure.retry_at > Instant::now())
    }

    pub fn retry_now(&mut self) {
        self.dirty = true;
        self.failure.iter_mut().for_each(|failure| failure.retry_at = Instant::now());
    }

    pub fn succeed(&mut self, config: &str, remark: Option<Problem>) {
        match &remark {
            Some(remark) => self.log(config, remark, false),
            None if self.logged.take().is_some() => {
                tracing::info!(config, resource = %self.item.id, "ready")
            }
            None => {}
        }
        self.busy_since = None;
        (self.state, self.failure, self.in_flight, self.locked_out_since) =
            (State::Ready(remark), None, None, None);
    }

    pub fn wait(&mut self, config: &str, wait: Problem) {
        if !is_under_way(&wait) {
            self.log(config, &wait, false);
        }
        self.state = State::Waiting(wait);
    }

    /// Only a try that was due counts: looking again after an event must not lengthen the backoff.
    pub fn fail(&mut self, config: &str, problem: Problem, retries: bool) {
        self.log(config, &problem, true);
        let tried = self.in_flight.take().map(|flight| flight.summary);
        let early = self.is_backing_off();
        self.failure = Some(match self.failure.take() {
            Some(failure) if early => {
                Failure { problem, tried: tried.or(failure.tried), ..failure }
            }
            earlier => {
                let attempts = earlier.map_or(1, |failure| failure.attempts.saturating_add(1));
                Failure { retry_at: retry::retry_at(attempts, retries), problem, attempts, tried }
            }
        });
        (self.state, self.locked_out_since) = (State::Failed, None);
    }

    /// One line for each change of state, however often it is met again.
    pub fn log(&mut self, config: &str, problem: &Problem, is_failure: bool) {
        let now = Some((problem.reason, problem.message.clone()));
        if std::mem::replace(&mut self.logged, now.clone()) == now {
            return;
        }
        let (resource, reason, message) = (
            &self.item.id,
            problem.reason.as_str(),
            hostconfig_crds::text::printable(&problem.message),
        );
        if is_failure {
            tracing::warn!(config, %resource, reason, "{message}");
        } else {
            tracing::info!(config, %resource, reason, "{message}");
        }
    }
}

/// A wait for our own work, as against something that stands in its way.
pub fn is_under_way(wait: &Problem) -> bool {
    matches!(wait.reason, Reason::Applying | Reason::Settling | Reason::Queued | Reason::FileBusy)
}
