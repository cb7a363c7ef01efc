//! Whether the node is drained. A watch can lag, so the grant is read live just before it is used.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use super::{Engine, Event};
use crate::{
    host::systemd::monotonic,
    protocol::{Grant, Question, ToEngine},
};

/// How long a reading is trusted.
const LIFE: Duration = Duration::from_secs(10);
const ASK_AGAIN: Duration = Duration::from_secs(2);
/// How long the engine stands still for a new reading.
const RENEWAL_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Confirmation {
    pub latest: Option<Grant>,
    asked: Option<Instant>,
    /// Events that came during a renewal.
    pub put_off: VecDeque<Event>,
}

impl Engine {
    /// Whether the node is drained for this config, on the API server's word of moments ago.
    pub(super) fn may_disrupt(&mut self, config: usize) -> bool {
        if !self.settings.in_cluster {
            return true;
        }
        let id = self.configs[config].order.id.clone();
        if !self.is_granted(&id) {
            return false;
        }
        let names = |grant: &Grant| grant.ids.contains(&id);
        // A slow command has outlasted the reading. To start over would be to run that again, for ever.
        if self.confirmation.latest.take_if(|grant| names(grant) && !is_fresh(grant)).is_some() {
            self.renew_grant();
        }
        let confirmed = self.confirmation.latest.as_ref().is_some_and(names);
        if !confirmed {
            if self.confirmation.asked.is_none_or(|asked| asked.elapsed() >= ASK_AGAIN) {
                self.confirmation.asked = Some(Instant::now());
                (self.settings.ask)(Question::Grant);
            }
            self.wake_in(ASK_AGAIN);
        }
        confirmed
    }

    pub(super) fn is_granted(&self, id: &str) -> bool {
        self.orders.as_ref().is_some_and(|orders| orders.is_granted(id))
    }

    fn renew_grant(&mut self) {
        (self.settings.ask)(Question::Grant);
        let deadline = Instant::now() + RENEWAL_PATIENCE;
        while let Some(left) = deadline.checked_duration_since(Instant::now()) {
            match self.inbox.recv_timeout(left) {
                Ok(Event::Driver(ToEngine::Grant(grant))) if is_fresh(&grant) => {
                    return self.confirmation.latest = Some(grant);
                }
                Ok(Event::Driver(ToEngine::Grant(_))) => {}
                Ok(event) => self.confirmation.put_off.push_back(event),
                Err(_) => return,
            }
        }
    }
}

fn is_fresh(grant: &Grant) -> bool {
    monotonic().saturating_sub(grant.read_at) < LIFE
}
