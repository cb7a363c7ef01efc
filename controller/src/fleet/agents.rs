//! The agents' pods. An idle agent writes nothing, so only its pod shows that the agent is gone.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use hostconfig_crds::config_status::FleetReason;
use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;

use super::{
    config::Config,
    meta::Meta,
    node::Node,
    store::{Cached, Store},
};

/// How long a restarted container must stay Ready. A container in a crash loop may be Ready for a moment.
pub const STABLE_AFTER: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AgentPod {
    pub meta: Meta,
    pub node: String,
    /// Whether the pod is Ready and is not being deleted.
    pub ready: bool,
    /// When `ready` last changed, according to the pod.
    pub since: Timestamp,
    pub restarted: bool,
    /// Whether the pod has ended for good, for example because kubelet rejected it during a shutdown.
    pub failed: bool,
}

/// A period in which a node has no stable agent. The period can span several pods.
#[derive(Clone, Debug)]
pub struct Absence {
    pub since: Timestamp,
    /// The time since which a restarted container has been Ready.
    pub back: Option<Timestamp>,
    pub pod: Option<String>,
}

#[derive(Default)]
pub struct Agents {
    pub namespace: String,
    pub pods: Store<AgentPod>,
    /// The UIDs of failed pods that are older than their Node's return to Ready, by pod name. The
    /// DaemonSet's backoff grows with each reboot, and can keep such a pod for 15 minutes.
    pub stranded: BTreeMap<String, String>,
    /// The absences by node. `None` before the first review, and always if the pods are not watched.
    absences: Option<BTreeMap<String, Absence>>,
}

impl Agents {
    pub fn absence(&self, node: &str) -> Option<&Absence> {
        self.absences.as_ref()?.get(node)
    }

    pub(crate) fn absent_from(&self) -> impl Iterator<Item = &String> {
        self.absences.iter().flat_map(BTreeMap::keys)
    }

    /// Whether a restarted container is Ready, so that its absence may end without any change to the pod.
    pub(crate) fn any_is_returning(&self) -> bool {
        self.absences.iter().flat_map(BTreeMap::values).any(|absence| absence.back.is_some())
    }

    /// Updates the absences and the stranded pods from the current pods.
    pub fn review(&mut self, nodes: &Store<Node>, configs: &Store<Config>, now: Timestamp) {
        let is_stranded = |pod: &AgentPod| {
            let is_back = |node: &Node| node.ready && node.ready_changed > pod.meta.created;
            pod.failed && nodes.get(&pod.node).is_some_and(is_back)
        };
        let stranded = self.pods.items().iter().filter(|(_, pod)| is_stranded(pod));
        self.stranded = stranded.map(|(name, pod)| (name.clone(), pod.meta.uid.clone())).collect();

        let mut pods = HashMap::<&str, (&String, &AgentPod)>::new();
        for (name, pod) in self.pods.items() {
            if pod.ready || !pods.contains_key(pod.node.as_str()) {
                pods.insert(&pod.node, (name, pod));
            }
        }
        let absence = |name: &String, node: &Node| {
            let (pod_name, pod) = pods.get(name.as_str()).copied().unzip();
            if pod.is_some_and(|pod| pod.ready && !pod.restarted) {
                return None;
            }
            let unready = pod.filter(|pod| !pod.ready);
            let earlier = self.absence(name);
            let since = match &self.absences {
                Some(_) => earlier.map(|earlier| earlier.since),
                None if was_reported(configs, name, node) => Some(Timestamp::UNIX_EPOCH),
                None => unready.map(|pod| pod.since.min(now)),
            };
            let pod_name = pod_name.cloned();
            if pod.is_none() || unready.is_some() {
                return Some(Absence { since: since.unwrap_or(now), back: None, pod: pod_name });
            }
            let back = earlier.and_then(|earlier| earlier.back).unwrap_or(now);
            let steady = back.checked_add(STABLE_AFTER).is_ok_and(|time| time <= now);
            (!steady).then_some(Absence { since: since?, back: Some(back), pod: pod_name })
        };
        let nodes = nodes.items().iter();
        let absences = nodes.filter_map(|(name, node)| Some((name.clone(), absence(name, node)?)));
        self.absences = Some(absences.collect());
    }
}

/// Whether a config's status shows that an earlier leader found the node's agent gone.
fn was_reported(configs: &Store<Config>, name: &str, node: &Node) -> bool {
    configs.items().values().any(|config| {
        let status = &config.status;
        let named =
            || status.waits.iter().filter(|it| it.reason == FleetReason::AgentDown.as_str());
        let counted = status.nodes.as_ref().map_or(0, |counts| counts.unknown as usize);
        named().any(|note| note.node == name)
            || (counted > named().count() && config.spec.selects(&node.labels))
    })
}

impl From<core::Pod> for AgentPod {
    fn from(pod: core::Pod) -> Self {
        let (meta, status) = (Meta::of(&pod.metadata), pod.status.unwrap_or_default());
        let ready = status.conditions.iter().flatten().find(|found| found.type_ == "Ready");
        let leaving = pod.metadata.deletion_timestamp.as_ref();
        let changed = leaving.or(ready.and_then(|ready| ready.last_transition_time.as_ref()));
        Self {
            node: pod.spec.and_then(|spec| spec.node_name).unwrap_or_default(),
            ready: leaving.is_none() && ready.is_some_and(|ready| ready.status == "True"),
            since: changed.map_or(meta.created, |time| time.0.max(meta.created)),
            restarted: status.container_statuses.iter().flatten().any(|it| it.restart_count > 0),
            failed: status.phase.as_deref() == Some("Failed"),
            meta,
        }
    }
}

impl Cached for AgentPod {
    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn inherit(&mut self, previous: &Self, _: Timestamp) -> bool {
        (&self.node, self.ready, self.failed) != (&previous.node, previous.ready, previous.failed)
    }
}
