//! Why a config has no revision.

use hostconfig_crds::config_status::FleetReason;

#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub reason: FleetReason,
    pub message: String,
}
