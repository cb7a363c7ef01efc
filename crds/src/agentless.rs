//! Nodes that can't run the agent. No config selects them, since they could never become Ready.
//!
//! The chart's default `nodeSelector` and `affinity` keep the agent's pods off the same nodes.

use std::collections::BTreeMap;

/// Returns why a Node with these labels can't run the agent, if it can't.
pub fn why_no_agent(labels: &BTreeMap<String, String>) -> Option<&'static str> {
    let label = |key: &str| labels.get(key).map(String::as_str);
    if label("kubernetes.io/os").is_some_and(|os| os != "linux") {
        Some("the agent runs only on Linux")
    } else if label("eks.amazonaws.com/compute-type") == Some("fargate") {
        Some("Fargate runs no DaemonSet")
    } else if label("type") == Some("virtual-kubelet") {
        Some("a virtual kubelet has no host")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use crate::host_config::HostConfigSpec;

    #[test]
    fn all_nodes_means_those_that_can_run_the_agent() {
        let spec = HostConfigSpec { all_nodes: true, ..HostConfigSpec::default() };
        for (key, value, is_selected) in [
            ("kubernetes.io/os", "linux", true),
            ("kubernetes.io/os", "windows", false),
            ("eks.amazonaws.com/compute-type", "ec2", true),
            ("eks.amazonaws.com/compute-type", "fargate", false),
            ("type", "virtual-kubelet", false),
        ] {
            assert_eq!(spec.selects(&[(key.into(), value.into())].into()), is_selected, "{value}");
        }
    }
}
