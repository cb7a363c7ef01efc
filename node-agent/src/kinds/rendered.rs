//! A revision's resources, as they apply to this node.

use std::rc::Rc;

use hostconfig_crds::{
    host_config::{Assertion, HealthCheck},
    reference::ResourceId,
    resources::{Disruption, RemovalPolicy},
};
use serde::{Deserialize, Serialize};

use super::{contract::Describe, paths::Declaration, table::Desired};
use crate::model::journal::Trigger;

#[derive(Default, Serialize, Deserialize)]
pub struct Rendered {
    /// In the order that applies where no edge decides.
    pub resources: Vec<Rc<RenderedResource>>,
    pub health_checks: Vec<HealthCheck>,
    /// Those whose `when` is false, as written.
    pub skipped: Vec<ResourceId>,
    pub assertions: Vec<Assertion>,
    pub skipped_assertions: Vec<String>,
    /// Lines that templates have computed from Secrets, which the redactor must know too.
    pub derived_secrets: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RenderedResource {
    pub id: ResourceId,
    /// The key before rendering.
    pub written: ResourceId,
    pub desired: Desired,
    /// What must succeed first, and what its change makes due here.
    pub needs: Vec<(ResourceId, Option<Trigger>)>,
    pub disruption: Option<Disruption>,
    pub reboot_if: Option<String>,
    pub policy: Option<RemovalPolicy>,
    pub secret_fed: bool,
}

impl RenderedResource {
    /// One that is made from the records, and not from a revision.
    pub fn undoing(id: ResourceId, desired: Desired) -> Self {
        let (needs, disruption, reboot_if, policy) = Default::default();
        let (written, secret_fed) = (id.clone(), desired.is_secret_fed());
        Self { id, written, desired, needs, disruption, reboot_if, policy, secret_fed }
    }

    /// Its name for the thing on the host that it is about.
    pub fn spelling(&self) -> &str {
        self.desired.path().and_then(|path| path.to_str()).unwrap_or(&self.id.key)
    }
}

impl Declaration for RenderedResource {
    fn id(&self) -> &ResourceId {
        &self.id
    }

    fn desired(&self) -> &dyn Describe {
        &*self.desired
    }

    fn needs(&self, other: &ResourceId) -> bool {
        self.needs.iter().any(|(needed, _)| needed == other)
    }
}
