//! What is taken back whatever the policy, and what stays whatever is dropped.

use std::time::Duration;

use hostconfig_crds::resources::RemovalPolicy;
use serde_json::{Value, json};

use super::node::Node;
use crate::host::fake::Fake;

const WHILE: Duration = Duration::from_secs(20);

fn node(policy: RemovalPolicy) -> Node {
    let mut node = Node::new(Fake::new(0));
    node.host.machine().write("/srv/c.yaml", "a: 1\n");
    node.removal_policy = policy;
    node
}

fn apply(node: &mut Node, config: &str, revision: Value) {
    node.assign(config, revision);
    node.settle();
}

fn mode(node: &Node, path: &str) -> u32 {
    node.host.machine().find(path.as_ref()).unwrap().mode
}

fn merge(content: &str) -> Value {
    let merge = json!({"format": "YAML", "content": content});
    json!({"fileEdits": [{"name": "tuning", "path": "/srv/c.yaml", "merge": merge}]})
}

/// The revision also has a file that can never be applied.
fn stuck(mut revision: Value) -> Value {
    revision["files"] = json!([{"path": "/srv/missing", "mode": "0600"}]);
    revision
}

#[test]
fn under_retain_only_what_an_unfinished_revision_added_is_taken_back() {
    for confirm_within in [None, Some(Duration::from_secs(600))] {
        let mut node = node(RemovalPolicy::Retain);
        apply(&mut node, "a", merge("b: 2\nold: 3"));
        node.confirm_within = confirm_within;
        node.assign("a", stuck(merge("b: 2\nold: 3\nbad: 4")));
        node.edit_spec(|spec| spec.assignments[0].harm_only = true);
        node.run_for(WHILE);
        node.end_agent();
        apply(&mut node, "a", merge("b: 2"));
        assert_eq!(node.content("/srv/c.yaml").unwrap(), "a: 1\nb: 2\nold: 3\n");
    }
}

#[test]
fn an_unfinished_revision_has_not_added_what_was_retained_before_it() {
    let mut node = node(RemovalPolicy::Retain);
    apply(&mut node, "a", merge("old: 3"));
    apply(&mut node, "a", json!({}));
    node.assign("a", stuck(merge("old: 3")));
    node.run_for(WHILE);
    apply(&mut node, "a", json!({}));
    assert_eq!(node.content("/srv/c.yaml").unwrap(), "a: 1\nold: 3\n");
}

#[test]
fn under_retain_an_undo_takes_back_entries_and_fields() {
    let mut node = node(RemovalPolicy::Retain);
    let first = json!({"files": [{"path": "/srv/a", "content": "a"}]});
    apply(&mut node, "a", first.clone());
    let added = json!({"path": "/srv/b", "content": "b", "removalPolicy": "Retain"});
    let closed = json!({"path": "/srv/a", "content": "a", "mode": "0600"});
    apply(&mut node, "a", json!({"files": [closed, added]}));
    node.assign("a", first);
    node.edit_spec(|spec| spec.assignments[0].undoes = true);
    node.settle();
    assert_eq!((mode(&node, "/srv/a"), node.content("/srv/b")), (0o644, None));
}

#[test]
fn what_was_retained_stays_when_the_policy_changes() {
    let mut node = node(RemovalPolicy::Retain);
    let files = json!([{"path": "/srv/a", "content": "a", "mode": "0600"}, {"path": "/srv/b", "content": "b"}]);
    apply(&mut node, "a", json!({"files": files}));
    apply(&mut node, "a", json!({"files": [{"path": "/srv/a", "content": "a"}]}));
    node.removal_policy = RemovalPolicy::RevertDropped;
    node.end_agent();
    apply(&mut node, "a", json!({"files": [{"path": "/srv/a", "content": "new"}]}));
    assert_eq!((mode(&node, "/srv/a"), node.content("/srv/b")), (0o600, Some("b".into())));
}

#[test]
fn a_field_of_a_shared_file_goes_back_when_its_last_config_drops_it() {
    let mut node = node(RemovalPolicy::RevertDropped);
    apply(&mut node, "a", json!({"files": [{"path": "/srv/a", "content": "a"}]}));
    for config in ["b", "c"] {
        apply(&mut node, config, json!({"files": [{"path": "/srv/a", "mode": "0600"}]}));
    }
    for (config, wanted) in [("b", 0o600), ("c", 0o644)] {
        apply(&mut node, config, json!({}));
        node.run_for(WHILE);
        assert_eq!(mode(&node, "/srv/a"), wanted);
    }
}

#[test]
fn dropped_content_stays_and_is_listed_if_someone_has_changed_it() {
    let mut node = node(RemovalPolicy::RevertDropped);
    apply(&mut node, "a", json!({"files": [{"path": "/srv/c.yaml", "content": "ours"}]}));
    node.edit_spec(|spec| spec.paused = vec!["a".into()]);
    node.run_for(WHILE);
    node.host.machine().write("/srv/c.yaml", "theirs");
    node.assign("a", json!({"files": [{"path": "/srv/c.yaml", "mode": "0644"}]}));
    node.run_for(WHILE);
    node.edit_spec(|spec| spec.paused.clear());
    node.settle();
    assert_eq!(node.content("/srv/c.yaml").unwrap(), "theirs");
    assert!(node.status().contains("content: someone has changed it"), "{}", node.status());
}
