//! The latest spec of the node's HostState.

use hostconfig_crds::host_state::HostStateSpec;

use crate::{model::Records, plan::configs::Config};

#[derive(Default)]
pub struct Spec {
    current: Option<HostStateSpec>,
    generation: Option<i64>,
    version: u64,
}

impl Spec {
    /// `generation` is `None` for a spec that doesn't come from the API server.
    pub fn replace(&mut self, generation: Option<i64>, spec: HostStateSpec) {
        *self = Self { current: Some(spec), generation, version: self.version + 1 };
    }

    /// Returns `None` until this process has been given a spec. The planner changes nothing before that.
    pub fn get(&self) -> Option<&HostStateSpec> {
        self.current.as_ref()
    }

    pub fn current_or_stored(&self, records: &Records) -> HostStateSpec {
        self.get().unwrap_or(&records.assignments.node_spec).clone()
    }

    pub fn generation(&self) -> Option<i64> {
        self.generation
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    /// Whether the spec says that the node is drained for the config's assignment.
    pub fn grants(&self, config: &Config) -> bool {
        self.get().is_some_and(|spec| spec.is_granted(&config.assignment.id))
    }
}
