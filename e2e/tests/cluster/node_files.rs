//! The files that a node itself runs on.

use hostconfig_e2e::Cluster;

pub const CONTAINERD: &str = "/etc/containerd/config.toml";
pub const KUBELET: &str = "/etc/kubernetes/kubelet.yaml";
/// Valid for containerd, but it leaves the default runtime undefined.
pub const ONLY_RUNSC: &str = r#"plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runsc.runtime_type = "io.containerd.runsc.v1""#;

/// Puts a file and its service right, so that a failure here doesn't fail the tests that follow.
pub struct Kept<'a> {
    cluster: &'a Cluster,
    path: &'static str,
    unit: &'static str,
    pub content: String,
}

impl<'a> Kept<'a> {
    pub fn new(cluster: &'a Cluster, path: &'static str, unit: &'static str) -> Self {
        Self { cluster, path, unit, content: cluster.node(1).read(path) }
    }

    pub fn changed(&self) -> [bool; 3] {
        self.cluster.nodes().map(|node| node.read(self.path) != self.content)
    }
}

impl Drop for Kept<'_> {
    fn drop(&mut self) {
        let Self { path, unit, content, .. } = self;
        // The pause keeps the agent from making the edit again, and the next test lifts it.
        let script = format!(
            "mkdir -p /etc/hostconfig; touch /etc/hostconfig/paused; cat >{path}; systemctl restart {unit}"
        );
        for node in self.cluster.nodes() {
            if node.try_read(path).as_ref() != Ok(content) {
                node.try_exec(&["sh", "-c", &script], content.as_bytes());
            }
        }
    }
}
