//! A HostConfig under test, and what the cluster says about it.

use std::{fmt, time::Duration};

use hostconfig_e2e::{Cluster, Host, eventually, unique};
pub use hostconfig_e2e::{IN_NAMESPACE, condition};
use serde_json::{Value, json};

/// How long to look for something that must not happen.
pub const QUIET: Duration = Duration::from_secs(2);

/// In a spec, `@` stands for the config's unique name, which `Display` also gives.
pub struct Config<'a> {
    cluster: &'a Cluster,
    pub name: String,
    /// A file of its own.
    pub file: String,
    selection: String,
}

impl<'a> Config<'a> {
    pub fn everywhere(cluster: &'a Cluster, prefix: &str) -> Self {
        let name = unique(prefix);
        let (file, selection) = (format!("/etc/{name}.conf"), "allNodes: true".to_owned());
        Self { cluster, name, file, selection }
    }

    pub fn on(cluster: &'a Cluster, prefix: &str, node: &Host) -> Self {
        Self::labelled(cluster, prefix, "kubernetes.io/hostname", node.name())
    }

    pub fn labelled(cluster: &'a Cluster, prefix: &str, key: &str, value: &str) -> Self {
        let selection = format!("nodeSelector: {{matchLabels: {{{key}: {value}}}}}");
        Self { selection, ..Self::everywhere(cluster, prefix) }
    }

    /// `spec` starts with a line break, and is indented. All nodes may change at once, and `Halt` spares the
    /// watch on the first node.
    pub fn manifest(&self, spec: &str) -> String {
        let indent = &spec[..spec.len() - spec.trim_start().len()];
        format!(
            "---\napiVersion: hostconfig.dev/v1alpha1\nkind: HostConfig\nmetadata: {{name: {self}}}\n\
             spec:{indent}{}{indent}rollout: {{maxUnavailable: 100%, onFailure: Halt}}{}\n",
            self.selection,
            spec.replace('@', &self.name),
        )
    }

    #[track_caller]
    pub fn apply(&self, spec: &str) {
        self.cluster.apply(&self.manifest(spec));
    }

    /// With the default rollout, and for every node unless `spec` has a selector.
    pub fn object(&self, mut spec: Value) -> Value {
        if spec["nodeSelector"].is_null() {
            spec["allNodes"] = json!(true);
        }
        json!({
            "apiVersion": "hostconfig.dev/v1alpha1",
            "kind": "HostConfig",
            "metadata": {"name": self.name},
            "spec": spec,
        })
    }

    #[track_caller]
    pub fn roll_out(&self, spec: Value) {
        self.cluster.apply(&self.object(spec).to_string());
    }

    #[track_caller]
    pub fn converge(&self, spec: &str) {
        self.apply(spec);
        self.wait_ready();
    }

    #[track_caller]
    pub fn patch(&self, spec: Value) {
        let patch = json!({"spec": spec}).to_string();
        self.cluster.kubectl(&["patch", "hc", &self.name, "--type=merge", "--patch", &patch]);
    }

    /// Returns once the config is gone.
    #[track_caller]
    pub fn delete(&self) {
        self.cluster.kubectl(&["delete", "hc", &self.name, "--timeout=90s"]);
    }

    #[track_caller]
    pub fn start_deleting(&self) {
        self.cluster.kubectl(&["delete", "hc", &self.name, "--wait=false"]);
    }

    /// Makes or replaces the `ConfigMap` or `Secret` that has the config's name.
    #[track_caller]
    pub fn source(&self, kind: &str, mut fields: Value) {
        fields["apiVersion"] = "v1".into();
        fields["kind"] = kind.into();
        fields["metadata"] = json!({"name": self.name, "namespace": "hostconfig"});
        self.cluster.apply(&fields.to_string());
    }

    /// `/srv/@/FILE`.
    pub fn path(&self, file: &str) -> String {
        format!("/srv/{self}/{file}")
    }

    pub fn status(&self) -> Value {
        self.cluster.object("hc", &self.name)["status"].take()
    }

    #[track_caller]
    pub fn wait_ready(&self) {
        self.cluster.wait_ready(&self.name);
    }

    /// Waits until this condition is true for this reason, and returns its message.
    #[track_caller]
    pub fn wait_reason(&self, kind: &str, reason: &str) -> String {
        eventually(&format!("hc/{self} is {kind} for {reason}"), || {
            match self.cluster.wait_condition(&self.name, kind, "True") {
                found if found["reason"] == reason => Ok(text(&found["message"])),
                found => Err(found),
            }
        })
    }

    /// Waits until this is the config's reason for its current generation, and returns the message.
    #[track_caller]
    pub fn wait_ready_reason(&self, reason: &str) -> String {
        eventually(&format!("hc/{} is {reason}", self.name), || {
            let object = self.cluster.try_object("hostconfig", &self.name)?;
            let ready = condition(&object, "Ready");
            let current = ready["observedGeneration"] == object["metadata"]["generation"];
            if current && ready["reason"] == reason {
                Ok(text(&ready["message"]))
            } else {
                Err(object["status"].to_string())
            }
        })
    }

    /// Waits for the rollout to halt, and checks the one failure that it names.
    #[track_caller]
    pub fn wait_halted(&self, node: &Host, resource: &str, reason: &str) {
        let stalled = self.cluster.wait_condition(&self.name, "Stalled", "True");
        assert_eq!(stalled["reason"], "RolloutHalted");
        assert_mentions(text(&stalled["message"]), &[node.name(), resource]);
        let status = self.status();
        let failure = &status["failures"][0];
        let named = [&failure["node"], &failure["resource"], &failure["reason"]];
        assert_eq!(named, [node.name(), resource, reason], "{status:#}");
        assert_eq!(status["nodes"]["failed"], 1, "{status:#}");
    }

    /// What its file holds on each of the three nodes; empty where there is none.
    pub fn contents(&self) -> [String; 3] {
        self.cluster.nodes().map(|node| node.try_read(&self.file).unwrap_or_default())
    }

    /// Waits until the config is Ready on exactly this many nodes.
    #[track_caller]
    pub fn wait_ready_on(&self, count: usize) {
        self.wait_status(&format!("Ready on {count} nodes"), |status| {
            status["summary"] == format!("{count}/{count}")
                && find(&status["conditions"], "type", "Ready")["status"] == "True"
        });
    }

    #[track_caller]
    pub fn wait_status(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("hc/{self}: {what}"), || match self.status() {
            status if holds(&status) => Ok(status),
            status => Err(status),
        })
    }

    /// The config's entry in a node's HostState, or null.
    pub fn report(&self, node: &Host) -> Value {
        let state = self.cluster.try_object("hs", node.name()).unwrap_or_default();
        find(&state["status"]["configs"], "name", &self.name).clone()
    }

    #[track_caller]
    pub fn wait_report(&self, node: &Host, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("{self} on {}: {what}", node.name()), || match self.report(node) {
            report if holds(&report) => Ok(report),
            report => Err(report),
        })
    }

    /// Waits until a node reports a resource with this reason, and returns that entry.
    #[track_caller]
    pub fn wait_resource(&self, node: &Host, resource: &str, reason: &str) -> Value {
        let resource = resource.replace('@', &self.name);
        let entry = |report: &Value| find(&report["resources"], "resource", &resource).clone();
        let what = format!("{resource} is {reason}");
        entry(&self.wait_report(node, &what, |report| entry(report)["reason"] == reason))
    }
}

impl fmt::Display for Config<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The item whose `key` is `value`, or null.
pub fn find<'a>(list: &'a Value, key: &str, value: &str) -> &'a Value {
    items(list).iter().find(|item| item[key] == value).unwrap_or(&Value::Null)
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

#[track_caller]
pub fn assert_mentions(subject: impl fmt::Display, words: &[&str]) {
    let subject = subject.to_string();
    for word in words {
        assert!(subject.contains(word), "no {word:?} in: {subject}");
    }
}
