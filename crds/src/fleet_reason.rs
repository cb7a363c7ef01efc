//! Why a config, or one of its nodes, is as it is.

use strum::{EnumString, IntoStaticStr, VariantArray};

/// The fixed words that the controller reports. `docs/reasons-fleet.md` explains each.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumString, IntoStaticStr, VariantArray,
)]
pub enum FleetReason {
    // Ready, and Drifted.
    Converged,
    Audited,
    NoNodesSelected,
    InSync,
    DriftFound,
    // Stalled.
    InvalidSpec,
    MissingSource,
    DependencyCycle,
    RolloutHalted,
    Conflict,
    // Reconciling. Where nodes differ, the earliest of these speaks for the config.
    Suspended,
    WriteRefused,
    ProgressDeadlineExceeded,
    NodeLost,
    NodeFailing,
    AgentDown,
    NodeDown,
    DrainTimedOut,
    DrainBlocked,
    Draining,
    Progressing,
    Removing,
    WaitingForUncordon,
    WaitingForMinReady,
    DrainQueued,
    WaitingForWindow,
    WaitingForDependency,
    HostStateUnreadable,
    AgentTooOld,
    WaitingForAgent,
    WaitingForCanary,
    WaitingForBudget,
    NodePaused,
    NodeUnreachable,
    // Stalled again: the order is public.
    Undone,
    // Reconciling again.
    CollectingUpdates,
    WaitingForGate,
    WaitingForZone,
    WaitingForPods,
    CanarySoaking,
}

impl FleetReason {
    /// The earliest speaks for a config. Those that were added at the end rank with their like.
    pub fn rank(self) -> (Self, bool) {
        match self {
            Self::WaitingForPods => (Self::DrainBlocked, true),
            Self::WaitingForGate => (Self::WaitingForMinReady, true),
            Self::CanarySoaking => (Self::WaitingForCanary, true),
            Self::WaitingForZone => (Self::WaitingForBudget, true),
            other => (other, false),
        }
    }

    pub const ALL: &[Self] = Self::VARIANTS;

    pub fn named(name: &str) -> Option<Self> {
        name.parse().ok()
    }

    pub fn as_str(self) -> &'static str {
        self.into()
    }
}
