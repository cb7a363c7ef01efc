//! A revision's resources, as they apply to this node.

use std::{path::Path, rc::Rc};

use hostconfig_crds::{
    host_config::Assertion,
    reference::ResourceId,
    resources::{Disruption, RemovalPolicy},
};
use serde::{Deserialize, Serialize};

use super::{contract::Describe, paths::Declaration, table::Desired};
use crate::model::{Checks, journal::Trigger};

#[derive(Default, Serialize, Deserialize)]
pub struct Rendered {
    /// The resources, in their default order.
    pub resources: Vec<Rc<RenderedResource>>,
    pub checks: Checks,
    /// The resources whose `when` is false, with their keys as written.
    pub skipped: Vec<ResourceId>,
    /// The entries whose `forEach` has no element, each with its field and its key as written.
    pub empty_loops: Vec<(String, ResourceId)>,
    pub assertions: Vec<RenderedAssertion>,
    pub skipped_assertions: Vec<String>,
    /// Lines that templates have computed from Secrets, which the redactor must know too.
    pub derived_secrets: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct RenderedAssertion {
    /// The assertion's ID with its name as written, before rendering.
    pub written: String,
    pub assertion: Assertion,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RenderedResource {
    pub id: ResourceId,
    /// The ID with its key as written, before rendering.
    pub written: ResourceId,
    pub desired: Desired,
    /// The resources that must succeed first, each with the trigger that its change fires on this resource.
    pub needs: Vec<(ResourceId, Option<Trigger>)>,
    pub disruption: Option<Disruption>,
    pub reboot_if: Option<String>,
    pub policy: Option<RemovalPolicy>,
    pub secret_fed: bool,
}

impl RenderedResource {
    /// Builds a resource with no references or options, as for an undo step.
    pub fn undoing(id: ResourceId, desired: Desired) -> Self {
        let (needs, disruption, reboot_if, policy) = Default::default();
        let secret_fed = matches!(&desired, Desired::Script(script) if script.secret_fed);
        let written = id.clone();
        Self { id, written, desired, needs, disruption, reboot_if, policy, secret_fed }
    }

    /// Returns the path or name that this resource uses for its thing on the host.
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

    fn mount_source(&self) -> Option<&Path> {
        if let Desired::Mount(mount) = &self.desired { mount.source_path() } else { None }
    }
}
