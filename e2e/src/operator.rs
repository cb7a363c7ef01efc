//! The operator's objects and pods in the cluster.

use hostconfig_wait::eventually;
use serde_json::Value;

use crate::{
    cluster::{Cluster, condition},
    host::Host,
};

pub const IN_NAMESPACE: &str = "--namespace=hostconfig";

impl Cluster {
    /// Waits until a HostConfig has this condition for its current generation, and returns the
    /// condition.
    #[track_caller]
    pub fn wait_condition(&self, config: &str, kind: &str, status: &str) -> Value {
        eventually(&format!("hc/{config} has {kind}={status}"), || {
            let object = self.try_object("hostconfig", config)?;
            let generation = &object["metadata"]["generation"];
            match condition(&object, kind) {
                found
                    if found["status"] == status && found["observedGeneration"] == *generation =>
                {
                    Ok(found.clone())
                }
                _ => Err(format!("generation {generation}, status {:#}", object["status"])),
            }
        })
    }

    #[track_caller]
    pub fn wait_ready(&self, config: &str) {
        self.wait_condition(config, "Ready", "True");
    }

    /// The name of a node's agent pod, once it is Ready.
    #[track_caller]
    pub fn agent_pod(&self, node: &Host) -> String {
        eventually(&format!("an agent is Ready on {}", node.name()), || {
            let pods = self.ready_pods_of("DaemonSet");
            pods.iter().find(|pod| pod["spec"]["nodeName"] == node.name()).map(name)
        })
    }

    #[track_caller]
    pub fn agent_logs(&self, node: &Host) -> String {
        self.kubectl(&["logs", IN_NAMESPACE, &self.agent_pod(node)])
    }

    /// Returns once the pod is gone. The DaemonSet then makes another.
    #[track_caller]
    pub fn delete_agent_pod(&self, node: &Host) {
        self.kubectl(&["delete", "pod", IN_NAMESPACE, &self.agent_pod(node)]);
    }

    /// The pod that holds the controller's Lease; empty between two leaders.
    pub fn try_leader(&self) -> Result<String, String> {
        self.try_spec_field("lease/hostconfig-controller", "holderIdentity")
    }

    /// The node that one of the operator's pods is on.
    pub fn try_node_of(&self, pod: &str) -> Result<String, String> {
        self.try_spec_field(&format!("pod/{pod}"), "nodeName")
    }

    fn try_spec_field(&self, object: &str, field: &str) -> Result<String, String> {
        let output = format!("--output=jsonpath={{.spec.{field}}}");
        self.try_kubectl(&["get", IN_NAMESPACE, object, &output]).result()
    }

    /// The names of the Ready controller pods.
    pub fn controller_pods(&self) -> Vec<String> {
        self.ready_pods_of("ReplicaSet").iter().map(name).collect()
    }

    /// The logs of every Ready controller pod.
    pub fn controller_logs(&self) -> String {
        let logs = |pod: &String| self.kubectl(&["logs", IN_NAMESPACE, pod]);
        self.controller_pods().iter().map(logs).collect::<Vec<_>>().join("\n")
    }

    fn ready_pods_of(&self, owner_kind: &str) -> Vec<Value> {
        let mut pods = self.list(&["pods", IN_NAMESPACE]);
        pods.retain(|pod| pod["metadata"]["ownerReferences"][0]["kind"] == owner_kind);
        pods.retain(is_ready);
        pods
    }

    pub(crate) fn wait_for_operator(&self) {
        eventually("the controller and every agent are Ready", || {
            let workloads = self.list(&["deployments,daemonsets", IN_NAMESPACE]);
            let is_whole = |workload: &&Value| match workload["kind"].as_str() {
                Some("DaemonSet") => workload["status"]["numberReady"] == self.nodes().len(),
                _ => workload["status"]["readyReplicas"] == workload["spec"]["replicas"],
            };
            match workloads.iter().find(|workload| !is_whole(workload)) {
                Some(workload) => Err(format!("{}: {}", name(workload), workload["status"])),
                None => Ok(()),
            }
        });
    }

    /// Prints what explains a failed test. Must not panic.
    pub(crate) fn dump(&self) {
        let kubectl =
            |args: &[&str]| self.try_kubectl(&[&["--request-timeout=10s"], args].concat());
        eprintln!("{}", kubectl(&["get", "nodes,pods", "--all-namespaces", "--output=wide"]));
        eprintln!("{}", kubectl(&["get", "hostconfigs,hoststates", "--output=yaml"]));
        for pod in kubectl(&["get", "pods", IN_NAMESPACE, "--output=name"]).stdout.lines() {
            eprintln!("{}", kubectl(&["logs", IN_NAMESPACE, "--tail=40", pod]));
        }
    }
}

/// Ready, and not on its way out.
pub fn is_ready(pod: &Value) -> bool {
    condition(pod, "Ready")["status"] == "True" && pod["metadata"]["deletionTimestamp"].is_null()
}

pub(crate) fn name(object: &Value) -> String {
    object["metadata"]["name"].as_str().unwrap_or_default().to_owned()
}
