//! What must not roll a change back.

use std::time::Duration;

use hostconfig_e2e::{Cluster, GUARD_TRACES, consistently, eventually};
use serde_json::json;

use crate::{
    config::{Config, IN_NAMESPACE, items},
    plugin::plugin_json,
    rollouts::scenario::only,
};

#[test]
fn a_slow_script_a_new_agent_and_a_new_controller_do_not() {
    let cluster = Cluster::get();
    let (config, node) = (Config::everywhere(&cluster, "slow"), cluster.node(1));
    let (entered, open) = (format!("/run/{config}.in"), format!("/run/{config}.open"));
    let run = format!("echo in >>{entered}; until test -e {open}; do sleep 0.1; done");
    config.roll_out(json!({
        "nodeSelector": only(&node),
        "rollout": {"onFailure": "RollBack", "confirmWithin": "8s"},
        "files": [{"path": config.file, "content": "new"}],
        "scripts": [{"name": "slow", "run": run, "revert": "true"}],
    }));
    eventually("the script runs", || node.exists(&entered));
    assert_eq!(node.unit_property("hostconfig-guard", "ActiveState"), "active");
    let stays = || node.try_read(&config.file);

    // For longer than confirmWithin the node has no agent at all.
    let selector = |value: &str| {
        let patch = format!(
            r#"{{"spec":{{"template":{{"spec":{{"nodeSelector":{{"none":{value}}}}}}}}}}}"#
        );
        cluster.kubectl(&["patch", IN_NAMESPACE, "daemonset/hostconfig-agent", "--patch", &patch]);
    };
    selector(r#""such""#);
    cluster.kubectl(&["rollout", "restart", IN_NAMESPACE, "deployment/hostconfig-controller"]);
    let held = std::panic::catch_unwind(|| {
        consistently(Duration::from_secs(14), "the change stays", stays)
    });
    selector("null");
    held.unwrap();
    cluster.agent_pod(&node);
    node.write(&open, "");
    config.wait_ready_on(1);
    assert_eq!((node.read(&config.file), node.read(&entered)), ("new".into(), "in\n".into()));
    assert_eq!(node.sh(GUARD_TRACES), "");
    let (_, history) = plugin_json(&["history", "--node", node.name(), &config.name]);
    let actions = items(&history["changes"]).iter().map(|it| &it["action"]);
    assert_eq!(Vec::from_iter(actions), ["create", "run", "confirmed"]);
}
