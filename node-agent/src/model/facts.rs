//! What templates may know about the host.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Facts {
    pub os: Os,
    pub host: Machine,
    /// Counts the changes of kubelet and the runtime that templates have to follow.
    #[serde(skip)]
    pub software_changes: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Os {
    pub id: String,
    /// The family is `debian` or `rhel`. For any other OS it equals `id`.
    pub family: String,
    pub version: String,
    pub codename: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Machine {
    /// The architecture as Kubernetes names it, such as `amd64` or `arm64`.
    pub arch: String,
    pub kernel: String,
    pub cpus: usize,
    pub memory_bytes: u64,
}

impl Facts {
    /// Names the OS release and the architecture. Hosts with the same platform share a set of updates.
    pub fn platform(&self) -> String {
        let release = if self.os.version.is_empty() { &self.os.codename } else { &self.os.version };
        format!("{} {release} {}", self.os.id, self.host.arch)
    }
}
