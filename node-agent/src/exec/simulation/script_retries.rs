//! A script stops after its `retries`, and a renamed script leaves nothing behind.

use std::time::Duration;

use hostconfig_crds::host_state::Phase;
use serde_json::{Value, json};

use super::node::Node;
use crate::host::fake::{Action, Fake};

const LONG: Duration = Duration::from_secs(1000);
const RUN: &str = "test /srv/ok\ntouch /srv/done";

/// Lets a long time pass, and returns how often a script has run meanwhile.
fn runs(node: &mut Node) -> usize {
    node.actions.clear();
    node.run_for(LONG);
    node.actions.iter().filter(|it| matches!(it, Action::Ran(_))).count()
}

fn scripts(script: Value) -> Value {
    json!({"scripts": [script]})
}

#[test]
fn a_script_waits_after_its_retries_until_a_retry_or_a_new_revision() {
    let failing = json!({"name": "s", "run": RUN, "retries": 2});
    let unchecked = json!({"name": "s", "run": "true x", "check": "test /srv/no", "retries": 2});
    for (script, reason) in [(failing, "ScriptFailed"), (unchecked, "CheckStillFails")] {
        let mut node = Node::new(Fake::new(0));
        node.assign("a", scripts(script.clone()));
        assert_eq!(runs(&mut node), 2, "{}", node.status());
        node.end_agent();
        assert_eq!(runs(&mut node), 0);
        let report = node.config("a").unwrap();
        assert_eq!((report.phase, &*report.resources[0].reason), (Phase::Failed, reason));
        assert!(report.resources[0].message.contains("After 2 failed runs"), "{}", node.status());
        assert_eq!(report.resources[0].next_retry, None);

        node.edit_spec(|spec| spec.assignments[0].retry = Some("1".into()));
        assert_eq!(runs(&mut node), 2);
        node.assign("a", scripts(script));
        assert_eq!(runs(&mut node), 2);
    }
}

#[test]
fn a_success_starts_the_count_again() {
    let mut node = Node::new(Fake::new(0));
    node.host.machine().write("/srv/ok", "");
    let script = json!({"name": "s", "run": RUN, "check": "test /srv/done", "retries": 1});
    node.assign("a", scripts(script));
    for _ in 0..3 {
        assert_eq!(runs(&mut node), 1);
        assert_eq!(node.config("a").unwrap().phase, Phase::Ready);
        node.host.machine().set_file("/srv/done", None);
    }
}

#[test]
fn the_former_name_of_a_script_is_not_retained() {
    let named = |name: &str| {
        let (run, check, revert) = ("touch /srv/done", "test /srv/done", "rm /srv/done");
        scripts(json!({"name": name, "run": run, "check": check, "revert": revert}))
    };
    let mut node = Node::new(Fake::new(0));
    for (name, undoes) in [("first", false), ("second", false), ("first", true)] {
        node.assign("a", named(name));
        node.edit_spec(|spec| spec.assignments[0].undoes = undoes);
        node.settle();
        assert!(node.report.as_ref().unwrap().retained.is_empty(), "{}", node.status());
    }
    node.revert("a");
    node.settle();
    assert!(node.report.as_ref().unwrap().retained.is_empty(), "{}", node.status());
    assert_eq!(node.content("/srv/done"), None);
}
