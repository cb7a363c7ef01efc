//! A node whose status reaches its size limit.

use std::time::Duration;

use hostconfig_e2e::{Cluster, eventually, eventually_within};
use serde_json::json;

use super::{plugin, plugin_json};
use crate::config::{Config, condition, items};

#[test]
fn a_long_retained_list_leaves_an_audit_whole_and_goes_with_its_files() {
    let cluster = Cluster::get();
    let node = cluster.node(1);
    let status = || cluster.object("hs", node.name())["status"].take();
    let (big, rules) = (Config::on(&cluster, "big", &node), Config::on(&cluster, "rules", &node));
    let file = |number| json!({"path": big.path(&format!("{number:0200}")), "content": "a"});
    big.converge(&format!("\n  files: {}", json!(Vec::from_iter((0..300).map(file)))));
    big.delete();
    eventually("the list is cut", || status()["omitted"].as_u64() > Some(0));

    rules.converge("\n  mode: Audit\n  assertions: [{name: finding, run: 'false'}]");
    assert_eq!(plugin(&["audit", &rules.name]).code, Some(2));

    node.sh(&format!("rm -r /srv/{big}"));
    eventually("the files leave the list", || {
        items(&status()["retained"]).iter().all(|it| it["config"] != big.name)
    });
}

#[test]
fn three_hundred_configs_become_ready_within_the_limit() {
    let cluster = Cluster::get();
    let node = cluster.node(1);
    let configs = Vec::from_iter((0..300).map(|_| Config::on(&cluster, "many", &node)));
    let manifest = |config: &Config<'_>| config.manifest("\n  files: [{path: /srv/@, content: a}]");
    cluster.apply(&String::from_iter(configs.iter().map(manifest)));
    eventually_within(Duration::from_secs(600), "every config is Ready", || {
        cluster.list(&["hostconfigs"]).iter().all(|it| condition(it, "Ready")["status"] == "True")
    });

    let status = cluster.object("hs", node.name())["status"].take();
    assert_eq!(status["summary"], "300/300");
    assert!(status.to_string().len() <= 64 << 10, "{}", status.to_string().len());
    let last = configs.iter().map(|it| &it.name).max().unwrap();
    let (code, view) = plugin_json(&["status", last]);
    assert!(code == 0 && !view.to_string().contains("Pending"), "{view}");
    // kubectl would delete them one by one.
    cluster.kubectl(&["delete", "--raw=/apis/hostconfig.dev/v1alpha1/hostconfigs"]);
    node.sh("rm /srv/many-*");
}
