use strum::{EnumString, IntoStaticStr, VariantArray};

/// The reasons that the controller reports for a config or a node. `docs/reference/config-reasons.md` explains each.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumString, IntoStaticStr, VariantArray,
)]
pub enum FleetReason {
    // Reasons for the conditions Ready and Drifted.
    Converged,
    Audited,
    NoNodesSelected,
    InSync,
    DriftFound,
    // Reasons for the condition Stalled.
    InvalidSpec,
    MissingSource,
    DependencyCycle,
    SelectsNoNodes,
    RolloutHalted,
    Conflict,
    // Reasons for the condition Reconciling. If nodes differ, the config shows the one of lowest rank.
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
    // Another reason for Stalled.
    Undone,
    // More reasons for Reconciling. `rank` sorts most of them in among the reasons above.
    CollectingUpdates,
    WaitingForGate,
    WaitingForZone,
    WaitingForPods,
    CanarySoaking,
    WaitingForControlPlane,
    WaitingForConfig,
    HookFailed,
    RunningHook,
    UpdatesUnknown,
}

impl FleetReason {
    /// Returns a sort key. The order is that of the variants, except that some follow a related reason.
    pub fn rank(self) -> (Self, bool) {
        match self {
            Self::HookFailed => (Self::NodeDown, true),
            Self::RunningHook => (Self::Draining, true),
            Self::WaitingForPods => (Self::DrainBlocked, true),
            Self::WaitingForGate => (Self::WaitingForMinReady, true),
            Self::WaitingForControlPlane => (Self::DrainQueued, true),
            Self::WaitingForConfig => (Self::WaitingForDependency, true),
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
