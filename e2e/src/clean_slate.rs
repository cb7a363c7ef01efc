//! Undoes what the last test did to the cluster, however it ended.

use hostconfig_wait::eventually;
use serde_json::{Map, Value, json};

use crate::{
    cluster::{Cluster, NODES},
    command::{self, lab},
    operator::{IN_NAMESPACE, name},
};

const KUBELET_LABELS: [&str; 5] = [
    "kubernetes.io/arch",
    "kubernetes.io/hostname",
    "kubernetes.io/os",
    "beta.kubernetes.io/arch",
    "beta.kubernetes.io/os",
];
const KUBELET_ANNOTATIONS: [&str; 1] = ["volumes.kubernetes.io/controller-managed-attach-detach"];
const WORKLOADS: &str =
    "deployments,replicasets,daemonsets,statefulsets,jobs,pods,poddisruptionbudgets";

impl Cluster {
    pub(crate) fn clean_slate(&self) {
        for node in command::machines("node") {
            if !NODES.contains(&node.as_str()) {
                lab(&["node", "remove", &node]);
            }
        }
        self.delete_configs();
        self.kubectl(&["delete", WORKLOADS, "--all", "--force", "--wait=false"]);
        self.delete_sources();
        for node in self.list(&["nodes"]) {
            self.reset_node(&node);
        }
        for node in self.nodes() {
            // A script that a failed test left waiting would hold up every later config.
            node.sh("rm -f /etc/hostconfig/paused; systemctl stop 'hostconfig-script-*'");
        }
    }

    pub(crate) fn wait_for_idle_nodes(&self) {
        eventually("no node has an assignment left", || {
            let states = self.list(&["hoststates"]);
            match states.iter().find(|state| !state["spec"]["assignments"][0].is_null()) {
                Some(state) => Err(format!("{}: {}", name(state), state["spec"])),
                None => Ok(()),
            }
        });
    }

    fn delete_configs(&self) {
        let crd = "crd/hostconfigs.hostconfig.dev";
        if self.kubectl(&["get", crd, "--ignore-not-found", "--output=name"]).is_empty() {
            return;
        }
        // Let a revert finish, but don't hang on one that the last test broke on purpose.
        if !self.try_kubectl(&["delete", "hostconfigs", "--all", "--timeout=15s"]).success() {
            let patch = r#"--patch={"metadata":{"finalizers":null}}"#;
            for config in self.list(&["hostconfigs"]) {
                self.try_kubectl(&["patch", "hostconfig", &name(&config), "--type=merge", patch]);
            }
            self.kubectl(&["delete", "hostconfigs", "--all", "--timeout=60s"]);
        }
    }

    /// Deletes the ConfigMaps and Secrets that only kubectl has written.
    fn delete_sources(&self) {
        let is_kubectl =
            |entry: &Value| entry["manager"].as_str().is_some_and(|by| by.starts_with("kubectl"));
        for source in self.list(&["configmaps,secrets", IN_NAMESPACE, "--show-managed-fields"]) {
            // An empty object has no managers.
            let managers = source["metadata"]["managedFields"].as_array();
            if managers.into_iter().flatten().all(is_kubectl) {
                let kind = source["kind"].as_str().unwrap_or_default();
                self.kubectl(&["delete", IN_NAMESPACE, "--ignore-not-found", kind, &name(&source)]);
            }
        }
    }

    fn reset_node(&self, node: &Value) {
        let name = name(node);
        if !NODES.contains(&name.as_str()) {
            self.kubectl(&["delete", "node", &name, "--ignore-not-found"]);
            return;
        }
        let labels = removals(&node["metadata"]["labels"], &KUBELET_LABELS);
        let annotations = removals(&node["metadata"]["annotations"], &KUBELET_ANNOTATIONS);
        let spec = &node["spec"];
        let schedulable = spec["taints"].is_null() && spec["unschedulable"].is_null();
        if labels.is_empty() && annotations.is_empty() && schedulable {
            return;
        }
        let patch = json!({
            "metadata": {"labels": labels, "annotations": annotations},
            "spec": {"taints": null, "unschedulable": null},
        });
        self.kubectl(&["patch", "node", &name, "--type=merge", "--patch", &patch.to_string()]);
    }
}

/// A merge patch that removes every key of `map` but those kept.
fn removals(map: &Value, keep: &[&str]) -> Map<String, Value> {
    let keys = map.as_object().into_iter().flat_map(Map::keys);
    keys.filter(|key| !keep.contains(&key.as_str())).map(|key| (key.clone(), Value::Null)).collect()
}
