//! Snapshots for tests, written as the API server's JSON.

use std::path::Path;

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use kube::api::DynamicObject;
use serde_json::{Value, from_value, json};

use crate::{
    node::Node,
    pods::{Pod, Pods},
    released,
    snapshot::{Config, Snapshot},
};

/// Ready nodes `n1`, `n2` and so on, each labelled with its name, and a healthy operator.
pub fn fleet(nodes: usize) -> Snapshot {
    let names = || (1..=nodes).map(|number| format!("n{number}"));
    let pod = |name: &str| Pod { name: format!("pod-{name}"), ..Pod::default() };
    let node = |name: String| {
        let labels = [("name".to_owned(), name.clone())].into();
        (name.clone(), Node { name, ready: true, labels, ..Node::default() })
    };
    let pods = Pods {
        listed_at: Timestamp::UNIX_EPOCH,
        namespace: "ops".into(),
        forbidden: false,
        controllers: vec![pod("controller")],
        agents: names().map(|name| (name.clone(), pod(&name))).collect(),
    };
    let nodes = names().map(node).collect();
    Snapshot { now: Timestamp::UNIX_EPOCH, nodes, pods, ..Snapshot::default() }
}

pub fn condition(kind: &str, reason: &str, message: &str) -> Value {
    json!({"type": kind, "status": "True", "reason": reason, "message": message,
           "lastTransitionTime": Timestamp::UNIX_EPOCH})
}

/// A history of revisions `r1`, `r2` and so on. `proven` says which of them are proven.
pub fn history(proven: &[bool]) -> Value {
    let entry = |(number, proven): (u64, &bool)| json!({"number": number, "revision": format!("r{number}"), "time": Timestamp::UNIX_EPOCH, "unproven": !proven});
    (1..).zip(proven).map(entry).collect()
}

impl Snapshot {
    /// The cluster as a release left it.
    pub fn recorded(release: &Path) -> Self {
        let (mut snapshot, all) = (fleet(0), |kind| released::objects(release, kind));
        for (name, object) in all("HostConfig") {
            let config = Config::from(from_value::<DynamicObject>(object).unwrap());
            snapshot.configs.insert(name, config);
        }
        for ((name, node), (_, mut state)) in all("Node").into_iter().zip(all("HostState")) {
            let spec = from_value(state["spec"].take()).unwrap();
            let status = from_value(state["status"].take()).unwrap();
            let node = Node::from(from_value::<core::Node>(node).unwrap());
            snapshot.nodes.insert(name, Node { spec, status, ..node });
        }
        for (name, pod) in all("Pod").into_iter().filter(|(name, _)| name.contains("agent")) {
            let node = pod["spec"]["nodeName"].as_str().unwrap().to_owned();
            snapshot.pods.agents.insert(node, Pod { name, ..Pod::default() });
        }
        snapshot
    }

    /// Adds a config whose latest revision is `r2`.
    pub fn add_config(&mut self, name: &str, spec: Value, mut status: Value) {
        status["updateRevision"] = "r2".into();
        let object = json!({"metadata": {}, "spec": spec, "status": status});
        self.configs
            .insert(name.into(), Config::from(from_value::<DynamicObject>(object).unwrap()));
    }

    /// Assigns the latest revision to a node, and adds the agent's report unless `report` is null.
    pub fn assign(&mut self, config: &str, node: &str, mut report: Value) {
        let (mode, node) = (self.configs[config].spec.mode, self.nodes.get_mut(node).unwrap());
        let assignment = json!({"config": config, "id": "1", "revision": "r2", "mode": mode});
        node.spec.assignments.push(from_value(assignment).unwrap());
        if !report.is_null() {
            (report["name"], report["id"], report["revision"]) =
                (config.into(), "1".into(), "r2".into());
            node.status.configs.push(from_value(report).unwrap());
        }
    }
}
