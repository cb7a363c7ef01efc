//! The inputs that every stage of one pass reads.

use std::{cell::RefCell, collections::BTreeSet};

use jiff::Timestamp;

use super::{
    clock::Clock,
    target::{self, Target, Targets},
};
use crate::fleet::Fleet;

pub struct Pass<'a> {
    pub fleet: &'a Fleet,
    pub targets: Targets<'a>,
    pub clock: Clock,
    /// The configs whose gates must be read after this pass.
    pub wanted_gates: RefCell<BTreeSet<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gates<'a> {
    Open,
    Unread,
    /// Holds a message that names the closed gate and the cause.
    Closed(&'a str),
}

impl<'a> Pass<'a> {
    pub fn new(fleet: &'a Fleet, now: Timestamp) -> Self {
        let (targets, wanted_gates) = (target::all(fleet), RefCell::default());
        Self { fleet, targets, clock: Clock::new(now), wanted_gates }
    }

    /// Returns the state of the config's gates, and requests a new reading unless they are open. Call this only
    /// when a node is about to be changed or drained, so that an idle fleet reads no gates.
    pub fn check_gates(&self, target: &Target<'_>) -> Gates<'a> {
        let reading = self.fleet.gates.get(target.name);
        let gates = match reading.filter(|it| it.generation == target.config.generation) {
            _ if target.spec.rollout.gates.is_empty() => Gates::Open,
            Some(reading) => reading.closed.as_deref().map_or(Gates::Open, Gates::Closed),
            None => Gates::Unread,
        };
        if gates != Gates::Open {
            self.wanted_gates.borrow_mut().insert(target.name.to_owned());
        }
        gates
    }
}
