//! Warnings about selectors that match no node.

use std::collections::BTreeSet;

use hostconfig_crds::host_config::{HostConfigSpec, Selector};
use hostconfig_text::did_you_mean;

use crate::{node::Node, page::some_of, snapshot::Snapshot};

/// A warning if the config's node selector or canary selector matches no node. `snapshot` must have every node.
pub fn unmatched(spec: &HostConfigSpec, snapshot: &Snapshot) -> Option<String> {
    let all = Vec::from_iter(snapshot.nodes.values());
    let selected = Vec::from_iter(all.iter().copied().filter(|node| spec.selects(&node.labels)));
    if selected.is_empty() {
        let why = why_not(spec.node_selector.as_ref()?, &all);
        return Some(format!("nodeSelector matches no node, so it does nothing: {why}"));
    }
    let canary = spec.rollout.canary.as_ref()?;
    if selected.iter().any(|node| canary.matches(&node.labels)) {
        return None;
    }
    let why = why_not(canary, &selected);
    Some(format!("rollout.canary matches no node that it selects, so there is no canary: {why}"))
}

fn why_not(selector: &Selector, nodes: &[&Node]) -> String {
    for (key, wanted) in &selector.match_labels {
        let values = BTreeSet::from_iter(nodes.iter().filter_map(|node| node.labels.get(key)));
        if values.is_empty() {
            let keys = BTreeSet::from_iter(nodes.iter().flat_map(|node| node.labels.keys()));
            return format!("none has the label {key}.{}", did_you_mean(key, keys));
        } else if !values.contains(wanted) {
            let (near, values) = (did_you_mean(wanted, &values), some_of(&Vec::from_iter(values)));
            return format!("the label {key} is {values} there, and never {wanted}.{near}");
        }
    }
    "compare it with `kubectl get nodes --show-labels`".to_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use crate::fixture::fleet;

    #[test]
    fn the_label_at_fault_is_named_with_what_the_nodes_have() {
        let warning = |spec: Value| {
            super::unmatched(&from_value(spec).unwrap(), &fleet(2)).unwrap_or_default()
        };
        let labels = |labels: Value| json!({"matchLabels": labels});
        assert!(
            warning(json!({"nodeSelector": labels(json!({"nmae": "n1"}))}))
                .ends_with("label nmae. Did you mean name?")
        );
        assert!(
            warning(json!({"nodeSelector": labels(json!({"name": "x"}))}))
                .contains("name is n1, n2 there, and never x")
        );
        let canary = json!({"canary": labels(json!({"name": "n2"}))});
        assert!(
            warning(json!({"nodeSelector": labels(json!({"name": "n1"})), "rollout": canary}))
                .starts_with("rollout.canary")
        );
        assert_eq!(warning(json!({"allNodes": true, "rollout": canary})), "");
    }
}
