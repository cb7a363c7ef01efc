//! Builds the patches for HostStates and Nodes.

use hostconfig_crds::host_state::{Assignment, HostStateSpec};
use kube::api::Patch;
use serde_json::{Map, Value, json};

use crate::fleet::{Node, NodePatch, State};

pub fn json_patch(operations: Vec<Value>) -> Patch<()> {
    Patch::Json(serde_json::from_value(operations.into()).expect("the operations are well formed"))
}

/// A JSON patch that tests the generation, which the agent's status writes don't change. Assignments are
/// patched field by field, because the snapshot does not hold their sealed keys.
pub fn state(old: &State, new: &HostStateSpec) -> Vec<Value> {
    let mut operations = vec![
        json!({"op": "test", "path": "/metadata/uid", "value": old.meta.uid}),
        json!({"op": "test", "path": "/metadata/generation", "value": old.generation}),
    ];
    let (before, after) = (&old.spec.assignments, &new.assignments);
    let by_entry = !before.is_empty() && !after.is_empty();
    let outline = |spec: &HostStateSpec| {
        let assignments = if by_entry { Vec::new() } else { spec.assignments.clone() };
        json!(HostStateSpec { assignments, ..spec.clone() })
    };
    fields("/spec", &outline(&old.spec), &outline(new), &mut operations);
    if by_entry {
        assignments(before, after, &mut operations);
    }
    operations
}

/// Relies on the fact that a pass never reorders the assignments that it keeps.
fn assignments(before: &[Assignment], after: &[Assignment], operations: &mut Vec<Value>) {
    let path = |index: usize| format!("/spec/assignments/{index}");
    let mut old = before.iter().peekable();
    for (index, new) in after.iter().enumerate() {
        let is_gone = |it: &&Assignment| !after[index..].iter().any(|kept| kept.id == it.id);
        while old.next_if(is_gone).is_some() {
            operations.push(json!({"op": "remove", "path": path(index)}));
        }
        match old.next_if(|it| it.id == new.id) {
            Some(same) if same == new => {}
            Some(same) => fields(&path(index), &json!(same), &json!(new), operations),
            None => operations.push(json!({"op": "add", "path": path(index), "value": new})),
        }
    }
    operations.extend(old.map(|_| json!({"op": "remove", "path": path(after.len())})));
}

fn fields(path: &str, before: &Value, after: &Value, operations: &mut Vec<Value>) {
    for key in before.as_object().into_iter().flat_map(Map::keys) {
        if after.get(key).is_none() {
            operations.push(json!({"op": "remove", "path": format!("{path}/{key}")}));
        }
    }
    for (key, value) in after.as_object().into_iter().flatten() {
        if before.get(key) != Some(value) {
            operations.push(json!({"op": "add", "path": format!("{path}/{key}"), "value": value}));
        }
    }
}

/// A merge patch that requires the Node's version, so that we never take over a cordon that we haven't seen.
pub fn node(old: &Node, patch: &NodePatch) -> Value {
    let mut merge = json!({"metadata": {
        "resourceVersion": old.meta.version.to_string(),
        "labels": patch.labels,
        "annotations": patch.annotations,
    }});
    if let Some(cordon) = patch.cordon {
        merge["spec"]["unschedulable"] = json!(cordon.then_some(true));
    }
    if patch.lift_taint {
        let others: Vec<_> = old.taints.iter().filter(|it| !old.is_startup_taint(it)).collect();
        merge["spec"]["taints"] = json!(others);
    }
    merge
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spec(ids: &str) -> HostStateSpec {
        let assignment = |id: char| Assignment { id: id.into(), ..Assignment::default() };
        HostStateSpec { assignments: ids.chars().map(assignment).collect(), ..Default::default() }
    }

    /// The operations after the two guards, as `op path`.
    fn changes(old: HostStateSpec, new: &HostStateSpec) -> Vec<String> {
        let operations = state(&State { spec: old, generation: 7, ..State::default() }, new);
        assert_eq!(
            operations[1],
            json!({"op": "test", "path": "/metadata/generation", "value": 7})
        );
        let word = |value: &Value| value.as_str().unwrap().replace("/spec/assignments/", "");
        operations[2..]
            .iter()
            .map(|it| format!("{} {}", word(&it["op"]), word(&it["path"])))
            .collect()
    }

    #[test]
    fn assignments_that_stay_are_never_sent_again() {
        assert_eq!(changes(spec("abc"), &spec("axc")), ["remove 1", "add 1"]);
        assert_eq!(changes(spec("abcd"), &spec("xbc")), ["remove 0", "add 0", "remove 3"]);
        assert_eq!(changes(spec("b"), &spec("abc")), ["add 0", "add 2"]);
        assert_eq!(changes(spec("abc"), &spec("a")), ["remove 1", "remove 1"]);
        assert_eq!(changes(spec(""), &spec("a")), ["add /spec/assignments"]);
        assert_eq!(changes(spec("a"), &spec("")), ["remove /spec/assignments"]);
    }

    #[test]
    fn a_setting_is_changed_without_touching_the_sealed_key() {
        let (mut old, mut new) = (spec("a"), spec("a"));
        old.assignments[0].retry = Some("1".into());
        new.assignments[0].suspend = true;
        new.paused = vec!["*".into()];
        assert_eq!(changes(old, &new), ["add /spec/paused", "remove 0/retry", "add 0/suspend"]);
    }
}
