//! What the API server would make of the controller's writes.

use std::{collections::BTreeMap, time::Duration};

use hostconfig_controller::fleet::{
    AgentInfo, Cause, Config, FINALIZER, Fleet, GateReading, Node, NodePatch, Resolution,
    STARTUP_TAINT,
};
use hostconfig_crds::{host_state::HostStateSpec, revision::FORMAT};
use jiff::Timestamp;

/// A Monday, at midnight.
pub const START: Timestamp = Timestamp::constant(1_767_571_200, 0);
pub const LONG_AGO: Timestamp = Timestamp::constant(1_700_000_000, 0);
pub const ZONE: &str = "zone";
pub const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";

pub fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub fn agent() -> Option<AgentInfo> {
    Some(AgentInfo { format: FORMAT, ..AgentInfo::default() })
}

/// The resource at fault is a service, unless the reason is about a package.
pub fn cause(reason: &str) -> Box<Cause> {
    let resource = if reason.contains("Package") { "package:app" } else { "service:app" };
    let (resource, message) = (Some(resource.to_owned()), "it exited".to_owned());
    Box::new(Cause { resource, reason: reason.to_owned(), message, names_resource: false })
}

pub fn resolution(revision: String, since: Timestamp) -> Resolution {
    Resolution {
        revision: Ok(revision),
        since,
        sources: Vec::new(),
        valid_selector: true,
        valid_ready_label: true,
        resources: Default::default(),
        source_author: None,
    }
}

/// Each assignment's and removal's config and id, and each assignment's revision.
pub fn entries(spec: &HostStateSpec) -> impl Iterator<Item = (&String, &String, Option<&String>)> {
    let assignments = spec.assignments.iter().map(|it| (&it.config, &it.id, Some(&it.revision)));
    assignments.chain(spec.removals.iter().map(|it| (&it.config, &it.id, None)))
}

pub fn patch_node(node: &mut Node, patch: &NodePatch) {
    fn merge(map: &mut BTreeMap<String, String>, patch: &BTreeMap<String, Option<String>>) {
        for (key, value) in patch {
            match value {
                Some(value) => map.insert(key.clone(), value.clone()),
                None => map.remove(key),
            };
        }
    }
    merge(&mut node.labels, &patch.labels);
    merge(&mut node.annotations, &patch.annotations);
    node.cordoned = patch.cordon.unwrap_or(node.cordoned);
    node.taints.retain(|taint| !patch.lift_taint || taint.key != STARTUP_TAINT);
}

pub fn set_finalizer(config: &mut Config, present: bool) {
    config.finalizers = present.then(|| FINALIZER.to_owned()).into_iter().collect();
}

/// As the writer does after a pass. Says whether the next pass will know more than this one did.
pub fn read_gates(fleet: &mut Fleet, configs: &[String], closed: &Option<String>) -> bool {
    fleet.expire_gates(configs);
    let mut has_news = false;
    for name in configs {
        let generation = fleet.configs.get(name).map_or(0, |config| config.generation);
        let earlier =
            fleet.gates.insert(name.clone(), GateReading { generation, closed: closed.clone() });
        has_news |= earlier.is_none_or(|it| (it.generation, &it.closed) != (generation, closed));
    }
    has_news
}
