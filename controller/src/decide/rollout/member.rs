//! A node's place in one config's rollout, and its next step.

use super::{dependencies::Unmet, progress::Progress};
use crate::decide::{target::Revision, zone::Zone};

#[derive(Default)]
pub struct Member<'a> {
    /// Indexes the pass's hosts.
    pub host: usize,
    /// As its host's.
    pub weight: u32,
    pub selected: bool,
    pub progress: Option<Progress>,
    pub holds_slot: bool,
    /// Its agent is gone, so `progress` is only the last that was heard.
    pub agent_is_gone: bool,
    /// The node is drained and can't get out of that until it has this config's change.
    pub urgent: bool,
    pub next_step: NextStep<'a>,
}

#[derive(Clone, Copy, Default)]
pub enum NextStep<'a> {
    /// The node has the entry that it should have.
    #[default]
    Stay,
    /// It is free to take this change, given a slot.
    Take(Change<'a>),
    Wait(Wait<'a>),
}

#[derive(Clone, Copy)]
pub enum Change<'a> {
    Assign(Revision<'a>),
    Remove,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wait<'a> {
    /// The config has a problem.
    Stalled,
    /// For the revision to be stored, or for objects that were applied together to arrive.
    Preparing,
    Dependency(&'a str, Unmet),
    Paused,
    Unreachable,
    Unreadable,
    NoAgent,
    /// Its agent has no Ready pod, and a slot would be wasted on it.
    AgentAway,
    AgentTooOld,
    Canary,
    Soak,
    /// For these nodes to finish.
    Zone(Zone<'a>),
    /// With which is closed, and why.
    Gate(&'a str),
    Budget,
    Halted,
}

impl Wait<'_> {
    /// Nothing is wrong with the node: it only has to wait its turn.
    pub fn is_for_turn(self) -> bool {
        matches!(self, Self::Canary | Self::Soak | Self::Zone(_) | Self::Gate(_) | Self::Budget)
    }
}

impl Member<'_> {
    /// It has a slot, but does nothing with it until something else moves.
    pub fn is_stuck(&self) -> bool {
        self.holds_slot && matches!(self.progress, Some(Progress::NeedsDrain | Progress::Conflict))
    }

    /// The config is changing it, or has broken it.
    pub fn is_disturbed(&self) -> bool {
        self.holds_slot && !self.is_stuck()
    }

    pub fn is_current(&self) -> bool {
        matches!(self.next_step, NextStep::Stay)
    }

    pub fn has_failed(&self) -> bool {
        self.progress.is_some_and(Progress::is_failure)
    }

    pub fn is_done(&self) -> bool {
        self.is_current() && !self.agent_is_gone && self.progress == Some(Progress::Done)
    }

    /// The rollout goes on, and ends, without it.
    pub fn is_skipped(&self) -> bool {
        use Wait::{AgentTooOld, NoAgent, Paused, Unreachable, Unreadable};
        match self.next_step {
            _ if self.holds_slot => false,
            _ if self.agent_is_gone => true,
            NextStep::Stay => matches!(self.progress, Some(Progress::Paused | Progress::Skipped)),
            NextStep::Wait(Paused | Unreachable | Unreadable | NoAgent | AgentTooOld) => true,
            _ => false,
        }
    }
}
