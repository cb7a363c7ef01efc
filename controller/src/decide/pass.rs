//! What every step of one pass reads.

use std::{cell::RefCell, collections::BTreeSet};

use jiff::Timestamp;

use super::{
    clock::Clock,
    target::{self, Targets},
};
use crate::fleet::Fleet;

pub struct Pass<'a> {
    pub fleet: &'a Fleet,
    pub targets: Targets<'a>,
    pub clock: Clock,
    /// By config.
    pub wanted_gates: RefCell<BTreeSet<String>>,
}

impl<'a> Pass<'a> {
    pub fn new(fleet: &'a Fleet, now: Timestamp) -> Self {
        let (targets, wanted_gates) = (target::all(fleet), RefCell::default());
        Self { fleet, targets, clock: Clock::new(now), wanted_gates }
    }
}
