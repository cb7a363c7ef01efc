//! The three-node cluster.

use std::{
    env,
    fs::{self, File},
    path::PathBuf,
    thread,
};

use hostconfig_wait::eventually;
use serde_json::Value;

use crate::{
    command::{self, Output, lab},
    host::Host,
};

pub(crate) const NODES: [&str; 3] = ["node-1", "node-2", "node-3"];

/// Exclusive use of the cluster, among threads and processes. Take one per test.
#[derive(Debug)]
pub struct Cluster {
    _turn: File,
}

impl Cluster {
    /// Three Ready nodes with the chart freshly deployed or reused, and no HostConfigs.
    ///
    /// Nodes keep their disks between tests: use [`crate::unique`] names, or
    /// [`Cluster::fresh_node`].
    pub fn get() -> Self {
        let cluster = Self::kubernetes_only();
        lab(&["deploy", "--if-changed"]);
        cluster.wait_for_operator();
        cluster.wait_for_idle_nodes();
        cluster
    }

    /// Like [`Cluster::get`], but leaves the chart as it is, installed or not.
    pub fn kubernetes_only() -> Self {
        let cluster = Self { _turn: wait_for_turn() };
        lab(&["up", "3"]);
        cluster.clean_slate();
        cluster
    }

    /// Returns stdout without trailing newlines. Paths are relative to the repository's root.
    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> String {
        self.try_kubectl(args).expect_success()
    }

    pub fn try_kubectl(&self, args: &[&str]) -> Output {
        self.try_kubectl_with_input(args, "")
    }

    pub fn try_kubectl_with_input(&self, args: &[&str], stdin: &str) -> Output {
        command::run(&["kubectl"], args, stdin.as_bytes())
    }

    /// Client-side `kubectl apply`.
    #[track_caller]
    pub fn apply(&self, manifest: &str) -> String {
        self.try_apply(manifest).expect_success()
    }

    pub fn try_apply(&self, manifest: &str) -> Output {
        self.try_kubectl_with_input(&["apply", "--filename=-"], manifest)
    }

    /// One object, cluster-scoped or in the `default` namespace.
    #[track_caller]
    pub fn object(&self, kind: &str, name: &str) -> Value {
        self.try_object(kind, name).expect("the object exists")
    }

    /// Fits `eventually`.
    pub fn try_object(&self, kind: &str, name: &str) -> Result<Value, String> {
        let json = self.try_kubectl(&["get", kind, name, "--output=json"]).result()?;
        serde_json::from_str(&json).map_err(|error| error.to_string())
    }

    /// The items of `kubectl get ARGS`.
    #[track_caller]
    pub fn list(&self, args: &[&str]) -> Vec<Value> {
        let json = self.kubectl(&[&["get", "--output=json"], args].concat());
        let list: Value = serde_json::from_str(&json).expect("kubectl prints JSON");
        list["items"].as_array().expect("kubectl prints a list").clone()
    }

    #[track_caller]
    pub fn helm(&self, args: &[&str]) -> String {
        self.try_helm(args).expect_success()
    }

    pub fn try_helm(&self, args: &[&str]) -> Output {
        command::run(&["helm"], args, b"")
    }

    /// Deploys the chart with more Helm arguments. The next test gets the defaults back.
    #[track_caller]
    pub fn deploy(&self, helm_args: &[&str]) {
        command::run(&["deploy"], helm_args, b"").expect_success();
    }

    /// Deploys the chart and the image of another tree, such as `e2e/lab release` gives.
    #[track_caller]
    pub fn deploy_from(&self, tree: &str) {
        let chart = format!("LAB_CHART={tree}/charts/hostconfig");
        let image = format!("LAB_IMAGE={tree}/dist/hostconfig.tar");
        command::run_program("env", &[&chart, &image, "e2e/lab", "deploy"], b"").expect_success();
    }

    /// `node-NUMBER`, counted from 1.
    pub fn node(&self, number: usize) -> Host {
        Host::node(&format!("node-{number}"))
    }

    pub fn nodes(&self) -> [Host; 3] {
        NODES.map(Host::node)
    }

    /// Adds a node and waits until it is Ready. Options are those of `e2e/lab node add`.
    #[track_caller]
    pub fn add_node(&self, name: &str, options: &[&str]) -> Host {
        command::run(&["node", "add", name], options, b"").expect_success();
        Host::node(name)
    }

    #[track_caller]
    pub fn remove_node(&self, node: &Host) {
        lab(&["node", "remove", node.name()]);
    }

    /// Replaces `node-NUMBER` with a new Node that has a pristine disk.
    #[track_caller]
    pub fn fresh_node(&self, number: usize) -> Host {
        let old = self.node(number);
        self.remove_node(&old);
        self.add_node(old.name(), &[])
    }

    /// Waits until a Node's `Ready` condition is `True`, `False` or `Unknown`.
    #[track_caller]
    pub fn wait_node_ready(&self, node: &Host, status: &str) {
        eventually(&format!("{} has Ready={status}", node.name()), || {
            let object = self.try_object("node", node.name())?;
            match condition(&object, "Ready") {
                ready if ready["status"] == status => Ok(()),
                ready => Err(ready.to_string()),
            }
        });
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if thread::panicking() {
            self.dump();
        }
    }
}

/// An entry of `status.conditions`, or null.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}

fn wait_for_turn() -> File {
    let cache = env::var_os("XDG_CACHE_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache"))).expect("HOME is set");
    let dir = cache.join("hostconfig-lab");
    fs::create_dir_all(&dir).expect("the lab's cache is writable");
    let file = File::create(dir.join("tests.lock")).expect("the lab's cache is writable");
    file.lock().expect("the lab's cache supports locks");
    file
}
