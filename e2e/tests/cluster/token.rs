//! kubectl with the rights of one node's agent.

use hostconfig_e2e::{Cluster, Host, Output};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::config::{IN_NAMESPACE, text};

pub struct AgentToken<'a> {
    cluster: &'a Cluster,
    kubeconfig: NamedTempFile,
    server: String,
    token: String,
}

impl<'a> AgentToken<'a> {
    /// The token is bound to the agent's pod, as the one that kubelet mounts is.
    pub fn of(cluster: &'a Cluster, node: &Host) -> Self {
        let pod = format!("--bound-object-name={}", cluster.agent_pod(node));
        let account = ["create", "token", "hostconfig-agent", IN_NAMESPACE];
        let token = cluster.kubectl(&[&account[..], &["--bound-object-kind=Pod", &pod]].concat());
        let settings = cluster.kubectl(&["config", "view", "--raw", "--output=json"]);
        let mut settings: Value = serde_json::from_str(&settings).expect("kubectl prints JSON");
        settings["users"][0]["user"] = json!({"token": token});
        let kubeconfig = NamedTempFile::new().expect("there is a temporary directory");
        serde_json::to_writer(&kubeconfig, &settings).expect("the file is writable");
        let server = text(&settings["clusters"][0]["cluster"]["server"]);
        Self { cluster, kubeconfig, server, token }
    }

    pub fn kubectl(&self, args: &[&str]) -> Output {
        let kubeconfig = format!("--kubeconfig={}", self.kubeconfig.path().display());
        self.cluster.try_kubectl(&[&[kubeconfig.as_str()], args].concat())
    }

    /// A dry run of a merge patch to `hoststates/PATH`. kubectl would first need a right to read it.
    pub fn patch(&self, path: &str, patch: &Value) -> Output {
        let url =
            format!("{}/apis/hostconfig.dev/v1alpha1/hoststates/{path}?dryRun=All", self.server);
        let script = r#"curl --silent --show-error --fail-with-body --cacert /etc/kubernetes/ca.crt \
            --header @- --request PATCH --data "$1" "$2""#;
        let headers = format!(
            "Authorization: Bearer {}\nContent-Type: application/merge-patch+json\n",
            self.token
        );
        let command = ["sh", "-c", script, "sh", &patch.to_string(), &url];
        self.cluster.node(1).try_exec(&command, headers.as_bytes())
    }
}
