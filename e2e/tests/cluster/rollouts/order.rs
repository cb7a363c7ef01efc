//! `rollout.after`.

use hostconfig_e2e::{Cluster, eventually};
use serde_json::json;

use super::scenario::{apply_all, only};
use crate::{
    config::{Config, assert_mentions},
    plugin::plugin,
};

#[test]
fn a_config_follows_the_config_that_is_applied_just_after_it() {
    let cluster = Cluster::get();
    let [first, second, _] = cluster.nodes();
    let (staging, prod) =
        (Config::everywhere(&cluster, "staging"), Config::everywhere(&cluster, "prod"));
    let apply = |content: &str| {
        let later = prod.object(json!({
            "nodeSelector": only(&second),
            "rollout": {"after": [{"name": staging.name}], "onFailure": "Halt"},
            "files": [{"path": prod.file, "content": content}],
        }));
        let earlier = staging.object(json!({
            "nodeSelector": only(&first),
            "rollout": {"onFailure": "Halt"},
            "files": [{"path": staging.file, "content": content}],
            "healthChecks": [{"name": "open", "run": format!("test ! -e /run/{staging}")}],
        }));
        apply_all(&cluster, &[later, earlier]);
    };
    apply("old");
    prod.wait_ready();

    first.write(&format!("/run/{staging}"), "");
    apply("new");
    prod.wait_ready_reason("WaitingForConfig");
    assert_mentions(plugin(&["status", &prod.name]).stdout, &[&staging.name, "rollout.after"]);
    eventually("the earlier config is at work", || {
        (first.read(&staging.file) == "new").then_some(())
    });
    assert_eq!(second.read(&prod.file), "old");

    first.sh(&format!("rm /run/{staging}"));
    prod.wait_ready();
    assert_eq!(second.read(&prod.file), "new");
}
