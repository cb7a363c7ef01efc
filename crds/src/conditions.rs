use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

pub const READY: &str = "Ready";
pub const RECONCILING: &str = "Reconciling";
pub const STALLED: &str = "Stalled";
pub const DRIFTED: &str = "Drifted";
/// True after a rollback if the previous revision is applied on the node and passes its health checks.
pub const HEALTHY: &str = "Healthy";

/// Builds the conditions of one status. A condition keeps its transition time until its status changes.
pub struct Conditions<'a> {
    pub previous: &'a [Condition],
    pub generation: i64,
    pub now: Timestamp,
}

impl Conditions<'_> {
    pub fn make(
        &self,
        kind: &str,
        holds: bool,
        reason: &str,
        message: impl Into<String>,
    ) -> Condition {
        let status = if holds { "True" } else { "False" };
        let unchanged = self.previous.iter().find(|old| old.type_ == kind && old.status == status);
        Condition {
            type_: kind.to_owned(),
            status: status.to_owned(),
            reason: reason.to_owned(),
            message: message.into(),
            observed_generation: Some(self.generation),
            last_transition_time: unchanged
                .map_or_else(|| api_time(self.now), |old| old.last_transition_time.clone()),
        }
    }
}

pub fn is_true(conditions: &[Condition], kind: &str) -> bool {
    conditions.iter().any(|condition| condition.type_ == kind && condition.status == "True")
}

/// Rounds down to whole seconds, as the API does. A finer time would look changed when it is read back.
pub fn api_time(time: Timestamp) -> Time {
    Time(Timestamp::from_second(time.as_second()).unwrap_or(time))
}
