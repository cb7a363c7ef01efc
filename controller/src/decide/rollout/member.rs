//! One node's part in one config's rollout: its progress, its slot and its next step.

use super::{dependencies::Unmet, progress::Progress};
use crate::decide::{peer::Peer, target::Revision, zone::Zone};

#[derive(Default)]
pub struct Member<'a> {
    /// The index of the node in the pass's list of hosts.
    pub host: usize,
    /// A copy of the host's `weight`.
    pub weight: u32,
    pub selected: bool,
    pub progress: Option<Progress>,
    pub holds_slot: bool,
    /// Whether the agent is gone, in which case `progress` may be out of date.
    pub agent_is_gone: bool,
    /// Whether the node's drain can't end until the node has this config's change.
    pub urgent: bool,
    pub next_step: NextStep<'a>,
}

#[derive(Clone, Copy, Default)]
pub enum NextStep<'a> {
    /// The node has the entry that it should have.
    #[default]
    Stay,
    /// The node takes this change as soon as it gets a slot.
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
    /// The config has a problem, such as an invalid spec.
    Stalled,
    /// The revision is not stored yet, or objects that were applied with the config may still arrive.
    Preparing,
    Dependency(&'a str, Unmet),
    /// This config in `rollout.after` must finish first.
    After(&'a str, Unfinished),
    Paused,
    Unreachable,
    Unreadable,
    NoAgent,
    /// The agent has no Ready pod, so the node could not use a slot.
    AgentAway,
    AgentTooOld,
    Canary,
    Soak,
    /// This other zone must finish first.
    Zone(Zone<'a>),
    /// Holds a message that names the closed gate and the cause.
    Gate(&'a str),
    /// No maintenance window is open, or a freeze is in force.
    Window,
    /// This other control-plane node must be in order first.
    ControlPlane(Peer<'a>),
    Budget,
    Halted,
}

/// Why a config in `rollout.after` does not count as finished.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unfinished {
    Missing,
    Stalled,
    Suspended,
    InAudit,
    WithoutNodes,
    Failed,
    Rolling,
}

impl Wait<'_> {
    /// Whether the node only waits for its turn.
    pub fn is_for_turn(self) -> bool {
        use Wait::{Budget, Canary, ControlPlane, Gate, Soak, Zone};
        matches!(self, Canary | Soak | Zone(_) | Gate(_) | ControlPlane(_) | Budget)
    }
}

impl Member<'_> {
    /// Whether the node holds a slot but can't use it until it is drained or a conflict ends.
    pub fn is_stuck(&self) -> bool {
        self.holds_slot && matches!(self.progress, Some(Progress::NeedsDrain | Progress::Conflict))
    }

    /// Whether the config is changing the node, or has broken it.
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

    /// Whether the rollout continues, and can finish, without this node.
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
