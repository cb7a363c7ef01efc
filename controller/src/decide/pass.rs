//! What every step of one pass reads.

use std::{cell::RefCell, collections::BTreeSet};

use super::{clock::Clock, target::Targets};
use crate::fleet::Fleet;

pub struct Pass<'a> {
    pub fleet: &'a Fleet,
    pub targets: Targets<'a>,
    pub clock: Clock,
    /// By config.
    pub wanted_gates: RefCell<BTreeSet<String>>,
}
