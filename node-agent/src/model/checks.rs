//! The commands that test a node before and after a change, as they apply to this node.

use hostconfig_crds::{host_config::Precondition, values::Duration};
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub struct Checks {
    pub preconditions: Vec<Precondition>,
    pub health: Vec<HealthCheck>,
    /// The IDs of the preconditions and health checks whose `when` is false.
    pub skipped: Vec<String>,
}

/// The command and its environment may hold secrets, so this has no `Debug`, and is never stored.
#[derive(Clone, Serialize, Deserialize)]
pub struct HealthCheck {
    pub name: String,
    /// The name of the check in status, such as `healthCheck:http`.
    pub id: String,
    pub run: String,
    pub timeout: Duration,
    pub env: Vec<(String, String)>,
    pub secret_fed: bool,
}
