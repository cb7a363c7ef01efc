//! What templates may know about the host.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Facts {
    pub os: Os,
    pub host: Machine,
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

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    #[test]
    fn lint_knows_the_same_facts() {
        let facts = serde_json::json!(super::Facts::default());
        let mut names = BTreeSet::from(["node.name".to_owned()]);
        for (root, fields) in facts.as_object().unwrap() {
            names.extend(fields.as_object().unwrap().keys().map(|field| format!("{root}.{field}")));
        }
        assert_eq!(names, hostconfig_manifest::FACTS.map(str::to_owned).into());
    }
}
