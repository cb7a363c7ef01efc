//! Simulated nodes: Node objects with the agent's real cluster code over a stand-in host, against
//! the real API server and controller. Each has a pod, and a token that is bound to it.

use std::{
    env, fs,
    net::Ipv4Addr,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Duration,
};

use futures::{StreamExt, stream};
use hostconfig_crds::host_state::HostState;
use hostconfig_e2e::{lab, objects, render_chart, repo_path};
use k8s_openapi::api::core::v1::{Node, Pod, ServiceAccount};
use kube::{
    Api, Client, Config, ResourceExt,
    api::{Patch, PatchParams, PostParams},
    config::{AuthInfo, Kubeconfig},
};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{api::NAMESPACE, measure::Running};

/// As many requests at once as the controller makes.
pub const CONCURRENCY: usize = 32;
/// Longer than any agent's watch, so that each is renewed.
pub const QUIET: Duration = Duration::from_secs(125);
/// This label is `true` on one node in 20, and on each node that joins later.
pub const LISTED_LABEL: &str = "listed";
const AGENT_LABEL: (&str, &str) = ("app.kubernetes.io/component", "agent");

pub struct Simulation {
    pub controller: Option<Running>,
    pub agents: Option<Running>,
    pub controller_token: String,
    /// By node.
    pub agent_tokens: Vec<String>,
    folder: tempfile::TempDir,
}

/// With the chart's accounts, roles and admission policy. Without the controller manager, which
/// would take nodes with no kubelet for dead.
pub fn start_control_plane() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    lab(&["down", "cluster"]);
    lab(&["up", "0"]);
    lab(&["stop", "manager"]);
    lab(&["stop", "scheduler"]);
    lab(&["kubectl", "create", "namespace", NAMESPACE]);
    let mut items = objects(&render_chart(&["--no-hooks"]).expect_success());
    items.retain(|it| {
        !["DaemonSet", "Deployment", "ResourceQuota"].iter().any(|k| it["kind"] == *k)
    });
    let list = tempfile::NamedTempFile::new().unwrap();
    fs::write(&list, json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string())
        .unwrap();
    lab(&["kubectl", "create", "--filename", list.path().to_str().unwrap()]);
    lab(&["kubectl", "wait", "--for=condition=Established", "--all", "crd"]);
}

impl Simulation {
    pub async fn start(client: &Client, nodes: usize) -> Self {
        let mut it = Self {
            controller: None,
            agents: None,
            controller_token: token(client, "hostconfig-controller", Value::Null).await,
            agent_tokens: Vec::new(),
            folder: tempfile::tempdir().unwrap(),
        };
        it.start_controller();
        // A config that is older than a Node reaches it without a rollout.
        sleep(Duration::from_secs(2)).await;
        let adding = stream::iter(0..nodes)
            .map(|number| add_node(client, number, number.is_multiple_of(20)));
        it.agent_tokens = adding.buffered(CONCURRENCY).collect().await;
        expect_the_policy_to_hold(&it.agent_tokens[1]).await;
        let tokens = it.keep("tokens", it.agent_tokens.join("\n"));
        let mut agents = ending_with_us(&env::current_exe().unwrap());
        it.agents = Some(Running::start(agents.args(["in-lab", "agents"]).arg(tokens)));
        it
    }

    pub fn start_controller(&mut self) {
        let mut config = json!(Kubeconfig::read().unwrap());
        config["users"][0]["user"] = json!({"token": self.controller_token});
        let mut command = ending_with_us(&repo_path("dist/bin/hostconfig-controller"));
        command.env("KUBECONFIG", self.keep("kubeconfig", config.to_string()));
        command.env("HOSTCONFIG_AGENT_PODS", format!("{}={}", AGENT_LABEL.0, AGENT_LABEL.1));
        self.controller = Some(Running::start(command.args(["--namespace", NAMESPACE])));
    }

    /// The controller's, in MiB.
    pub fn peak_memory(&self) -> f64 {
        let controller = self.controller.as_ref().unwrap();
        controller.memory("status", "VmHWM").expect("the controller has ended")
    }

    fn keep(&self, name: &str, content: String) -> PathBuf {
        let path = self.folder.path().join(name);
        fs::write(&path, content).unwrap();
        path
    }
}

/// Each has connections of its own.
pub async fn agents(tokens: &str) {
    let config = Config::infer().await.unwrap();
    for (number, token) in fs::read_to_string(tokens).unwrap().lines().enumerate() {
        let config = with_token(config.clone(), Some(token));
        tokio::spawn(crate::stand_in::simulate_node(config, node_name(number), NAMESPACE));
        sleep(Duration::from_millis(10)).await;
    }
    std::future::pending().await
}

/// Adds a node to a running simulation. Its agent runs in this process.
pub async fn join(client: &Client, number: usize) {
    let token = add_node(client, number, true).await;
    let config = with_token(Config::infer().await.unwrap(), Some(&token));
    tokio::spawn(crate::stand_in::simulate_node(config, node_name(number), NAMESPACE));
}

/// In place of the admin's certificate.
pub fn with_token(mut config: Config, token: Option<&str>) -> Config {
    config.auth_info = AuthInfo::default();
    config.auth_info.token = token.map(Into::into);
    config
}

pub fn node_name(number: usize) -> String {
    format!("simulated-{number:04}")
}

/// Even after a panic.
fn ending_with_us(program: &Path) -> Command {
    let mut command = Command::new("setpriv");
    command.arg("--pdeathsig=KILL").arg(program).stderr(Stdio::null());
    command
}

/// Gives its agent's token.
async fn add_node(client: &Client, number: usize, is_listed: bool) -> String {
    let name = node_name(number);
    let (params, ready) =
        (PostParams::default(), json!({"conditions": [{"type": "Ready", "status": "True"}]}));
    let labels = json!({"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", LISTED_LABEL: is_listed.to_string()});
    let mut node = json!({"metadata": {"name": name, "labels": labels}, "status": ready});
    let address = Ipv4Addr::from(0x7f01_0000 + number as u32).to_string();
    node["status"]["addresses"] = json!([{"type": "InternalIP", "address": address}]);
    let pod = json!({
        "metadata": {"name": name, "labels": {AGENT_LABEL.0: AGENT_LABEL.1}},
        "spec": {
            "nodeName": name,
            "serviceAccountName": "hostconfig-agent",
            "automountServiceAccountToken": false,
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [{
                "name": "agent",
                "image": "none",
                "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            }],
        },
    });
    let (nodes, pods) =
        (Api::<Node>::all(client.clone()), Api::<Pod>::namespaced(client.clone(), NAMESPACE));
    nodes.create(&params, &serde_json::from_value(node).unwrap()).await.unwrap();
    let pod = pods.create(&params, &serde_json::from_value(pod).unwrap()).await.unwrap();
    let status = Patch::Merge(json!({"status": ready}));
    pods.patch_status(&name, &PatchParams::default(), &status).await.unwrap();
    let bound_to = json!({"apiVersion": "v1", "kind": "Pod", "name": name, "uid": pod.uid()});
    token(client, "hostconfig-agent", bound_to).await
}

async fn token(client: &Client, account: &str, bound_to: Value) -> String {
    let accounts = Api::<ServiceAccount>::namespaced(client.clone(), NAMESPACE);
    let request = json!({"spec": {"expirationSeconds": 7200, "boundObjectRef": bound_to}});
    let answer: Value = accounts
        .create_subresource("token", account, &PostParams::default(), &request)
        .await
        .unwrap();
    answer["status"]["token"].as_str().unwrap().to_owned()
}

async fn expect_the_policy_to_hold(anothers_token: &str) {
    let config = with_token(Config::infer().await.unwrap(), Some(anothers_token));
    let states = Api::<HostState>::all(Client::try_from(config).unwrap());
    let status = Patch::Merge(json!({"status": {"summary": "forged"}}));
    let refusal = states.patch_status(&node_name(0), &PatchParams::default(), &status).await;
    assert!(refusal.unwrap_err().to_string().contains("only the status of its own node"));
}
