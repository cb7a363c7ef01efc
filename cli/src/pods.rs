//! The operator's pods. An idle agent writes nothing, so only its pod shows that the agent is dead.

use std::collections::BTreeMap;

use hostconfig_text as text;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1 as core;
use kube::{Api, ResourceExt, api::ListParams};

use crate::{
    cluster::{Cluster, Error},
    node::Node,
};

pub const OURS: &str = "app.kubernetes.io/name=hostconfig";
pub const COMPONENT: &str = "app.kubernetes.io/component";

/// How long a pod may take to start and pass its readiness probe. The controller waits as long.
const TIME_TO_START: SignedDuration = SignedDuration::from_secs(60);

#[derive(Default)]
pub struct Pods {
    pub listed_at: Timestamp,
    pub namespace: String,
    /// Whether the user may not list the pods, in which case nothing is known about them.
    pub forbidden: bool,
    pub controllers: Vec<Pod>,
    /// The agents' pods, by node name.
    pub agents: BTreeMap<String, Pod>,
}

#[derive(Default)]
pub struct Pod {
    pub name: String,
    /// Why the pod is not Ready, or `None` if it is Ready.
    pub fault: Option<String>,
    /// The time since which the pod has been unready, if its container is running or about to start. A restart
    /// of kubelet makes every pod unready until its next probe.
    pub starting_since: Option<Timestamp>,
    pub arguments: Vec<String>,
}

impl From<&core::Pod> for Pod {
    fn from(pod: &core::Pod) -> Self {
        let container = pod.spec.as_ref().and_then(|spec| spec.containers.first());
        let arguments = container.and_then(|it| it.args.clone()).unwrap_or_default();
        let (name, fault) = (pod.name_any(), fault(pod));
        Self { name, fault, starting_since: starting_since(pod), arguments }
    }
}

impl Pod {
    /// If a node has two agent pods, the pod with the higher rank is used.
    fn rank(&self) -> (bool, Option<Timestamp>) {
        (self.fault.is_none(), self.starting_since)
    }
}

/// A reason why a node's reports may be out of date, and what the user can do about it.
pub struct Outage {
    pub reason: &'static str,
    pub message: String,
    pub next: String,
}

pub async fn list(cluster: &Cluster) -> Result<Pods, Error> {
    let (listed_at, namespace) = (Timestamp::now(), cluster.namespace.clone());
    let mut pods = Pods { listed_at, namespace, ..Pods::default() };
    let api = Api::namespaced(cluster.client.clone(), &cluster.namespace);
    let read = |pod: core::Pod| {
        let summary = Pod::from(&pod);
        (pod.labels().get(COMPONENT).cloned(), pod.spec.and_then(|it| it.node_name), summary)
    };
    let found = match cluster.list("pods", api, ListParams::default().labels(OURS), read).await {
        Err(error) if error.has_code(403) => return Ok(Pods { forbidden: true, ..pods }),
        found => found?,
    };
    for (component, node, pod) in found {
        match (component.as_deref(), node) {
            (Some("controller"), _) => pods.controllers.push(pod),
            (Some("agent"), Some(node))
                if pods.agents.get(&node).is_none_or(|other| pod.rank() > other.rank()) =>
            {
                pods.agents.insert(node, pod);
            }
            _ => {}
        }
    }
    Ok(pods)
}

fn fault(pod: &core::Pod) -> Option<String> {
    let status = pod.status.clone().unwrap_or_default();
    let mut conditions = status.conditions.iter().flatten();
    if pod.metadata.deletion_timestamp.is_some() {
        return Some("Terminating".to_owned());
    } else if conditions.any(|it| it.type_ == "Ready" && it.status == "True") {
        return None;
    }
    let container = status.container_statuses.into_iter().flatten().next().unwrap_or_default();
    let state = container.state.unwrap_or_default();
    let ended = state.terminated.or(container.last_state.and_then(|last| last.terminated));
    let waiting = state.waiting.unwrap_or_default();
    let mut words = (waiting.reason.or(status.reason)).unwrap_or_else(|| "not Ready".to_owned());
    if let Some(ended) = &ended {
        let why = ended.reason.as_deref().unwrap_or("no reason given");
        words += &format!("; it last exited with {} ({why})", ended.exit_code);
    }
    let message = ended.and_then(|ended| ended.message).or(waiting.message).or(status.message);
    if let Some(last) = message.as_deref().and_then(|all| all.trim_end().lines().next_back()) {
        words += &format!(": {}", text::last_lines(last, 300));
    }
    Some(words)
}

fn starting_since(pod: &core::Pod) -> Option<Timestamp> {
    let status = pod.status.as_ref()?;
    if pod.metadata.deletion_timestamp.is_some()
        || status.phase.as_deref().is_some_and(|it| matches!(it, "Failed" | "Succeeded"))
    {
        return None;
    }
    let state = status.container_statuses.iter().flatten().next()?.state.as_ref()?;
    let is_starting = match (&state.waiting, &state.terminated) {
        (Some(waiting), _) => waiting.reason.as_deref() == Some("ContainerCreating"),
        // The runtime gives the reason `Unknown` for a container that a reboot has ended.
        (_, Some(ended)) => matches!(ended.reason.as_deref(), Some("Unknown" | "Completed")),
        (None, None) => state.running.is_some(),
    };
    if !is_starting {
        return None;
    }
    let ready = status.conditions.iter().flatten().find(|it| it.type_ == "Ready")?;
    ready.last_transition_time.as_ref().map(|time| time.0)
}

impl Pods {
    /// Whether the pod is not Ready and has had time to start. That time restarts when its node comes back.
    fn is_down(&self, pod: &Pod, node: Option<&Node>) -> bool {
        let node_is_back = node.map(|node| node.ready_changed).unwrap_or_default();
        let is_recent = |since: Timestamp| {
            self.listed_at.duration_since(since.max(node_is_back)) < TIME_TO_START
        };
        pod.fault.is_some() && !pod.starting_since.is_some_and(is_recent)
    }

    fn are_unknown(&self) -> bool {
        self.controllers.is_empty() && self.agents.is_empty()
    }

    pub fn warning(&self) -> Option<String> {
        let namespace = &self.namespace;
        if self.forbidden {
            Some(format!("you may not list pods in {namespace}, so a dead agent would go unseen"))
        } else if self.are_unknown() {
            Some(format!(
                "the operator has no pod in {namespace}; if it runs elsewhere, give --namespace"
            ))
        } else if self.controllers.iter().all(|pod| self.is_down(pod, None)) {
            Some(format!(
                "no controller is Ready, so nothing rolls out and status may be stale; see: kubectl -n {namespace} describe pods -l {COMPONENT}=controller"
            ))
        } else {
            None
        }
    }

    pub fn outage(&self, node: &Node) -> Option<Outage> {
        let kubectl = format!("kubectl -n {}", self.namespace);
        let (reason, message, next) = match self.agents.get(&node.name) {
            _ if node.unreadable => (
                "HostStateUnreadable",
                "its HostState has fields that this plugin does not know".to_owned(),
                "upgrade the plugin to the operator's version".to_owned(),
            ),
            pod if node.view().is_rebooting() && (!node.ready || pod.is_none_or(|it| it.fault.is_some())) => (
                if node.ready { "Rebooting" } else { "NodeUnreachable" },
                "the node is in a planned reboot".to_owned(),
                "wait; if it does not come back, look at its console".to_owned(),
            ),
            _ if !node.ready => (
                "NodeUnreachable",
                "the Node is not Ready".to_owned(),
                "if a change came just before, correct it; otherwise repair the node, or delete the Node".to_owned(),
            ),
            Some(pod @ Pod { name, fault: Some(fault), .. }) if self.is_down(pod, Some(node)) => (
                "AgentDown",
                format!("nothing is applied or repaired: the agent's pod {name} is {fault}"),
                format!("{kubectl} describe pod {name}; {kubectl} logs {name}"),
            ),
            None if !self.are_unknown() => (
                "AgentDown",
                "nothing is applied or repaired: the node has no agent pod".to_owned(),
                format!(
                    "check the selector and tolerations: {kubectl} describe daemonset -l {OURS}"
                ),
            ),
            _ => return None,
        };
        Some(Outage { reason, message, next })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_crashing_pod_is_described_with_its_last_words() {
        let pod = serde_json::from_value(json!({"status": {"containerStatuses": [{
            "state": {"waiting": {"reason": "CrashLoopBackOff", "message": "back-off 10s"}},
            "lastState": {"terminated": {"exitCode": 1, "reason": "Error", "message": "a\nb\n"}},
        }]}}));
        let words = fault(&pod.unwrap()).unwrap();
        assert_eq!(words, "CrashLoopBackOff; it last exited with 1 (Error): b");
    }
}
