//! Renders the commands that test a node.

use hostconfig_crds::{host_config::HealthCheck, revision::Revision};

use crate::model::{Failure, Renderer};

pub fn health_checks(
    revision: &Revision,
    _: &mut Renderer<'_>,
) -> Result<Vec<HealthCheck>, Failure> {
    Ok(revision.health_checks.clone())
}
