//! Taking configs off nodes.

use hostconfig_e2e::{Cluster, Host, eventually};

use crate::{config::*, traces::*};

#[test]
fn revert_puts_the_host_back_for_a_dropped_entry_an_unselected_node_and_a_deleted_config() {
    const SPEC: &str = "
        removalPolicy: Revert
        packages: [{name: @}]
        services:
          - {name: @, enabled: true, restartOn: [{file: /srv/@/conf}]}
        scripts: [{name: mark, run: touch /srv/@/marked, revert: rm /srv/@/marked}]
        files:
          - {path: /srv/@/conf, content: ours, mode: '0600'}
          - {path: /srv/@/kept, content: ours, removalPolicy: Retain}";
    let cluster = Cluster::get();
    let nodes = [cluster.node(1), cluster.node(2)];
    let app = Config::labelled(&cluster, "revert", "role", "edge");
    for node in &nodes {
        node.package(&[&app.name, "1.0"]);
        node.run_service(&app);
        node.write(&app.path("conf"), "original");
    }
    let describe = |node: &Host| {
        let files = node.sh(&format!("cd /srv/{app}; stat -c %a conf; cat conf; echo; echo *"));
        let unit = node.unit_property(&app.name, "UnitFileState");
        let (package, starts) = (node.has_package(&app.name), node.starts(&app));
        format!("{}; package {package}; {unit}; {starts} starts", files.replace('\n', "; "))
    };
    let applied = "600; ours; conf kept marked; package true; enabled; 2 starts";
    let reverted = "644; original; conf kept; package false; disabled; 3 starts";
    cluster.kubectl(&["label", "nodes", "node-1", "node-2", "role=edge"]);
    app.converge(&format!("{SPEC}\n          - {{path: /srv/@/extra, content: ours}}"));
    assert!(nodes.iter().all(|node| node.exists(&app.path("extra"))));

    app.converge(SPEC);
    assert_eq!(nodes.each_ref().map(describe), [applied, applied]);

    cluster.kubectl(&["label", "node", "node-2", "role-"]);
    app.wait_ready_on(1);
    assert_eq!(nodes.each_ref().map(describe), [applied, reverted]);

    app.delete();
    assert_eq!(nodes.each_ref().map(describe), [reverted, reverted]);
    let kept = format!("file:{}", app.path("kept"));
    eventually("what Retain left is listed", || {
        let state = cluster.object("hs", "node-1");
        find(&state["status"]["retained"], "resource", &kept)["config"] == app.name
    });
}

#[test]
fn renaming_a_config_or_moving_a_resource_undoes_nothing() {
    let cluster = Cluster::get();
    let node = cluster.node(3);
    let [old, renamed, other] =
        ["old", "renamed", "other"].map(|prefix| Config::on(&cluster, prefix, &node));
    node.package(&[&old.name, "1.0"]);
    node.run_service(&old);
    node.write(&old.path("conf"), "original");
    let empty = "\n        removalPolicy: Revert";
    let spec = "
        removalPolicy: Revert
        packages: [{name: @}]
        files: [{path: /srv/@/conf, content: ours}]
        scripts: [{name: @, run: echo run >>/srv/@/log, revert: echo revert >>/srv/@/log}]
        services: [{name: @, state: Running, restartOn: [{file: /srv/@/conf}]}]"
        .replace('@', &old.name);
    old.converge(&spec);
    let before = node.fingerprint(&old);

    // Each time the old claim goes before the new one comes.
    old.start_deleting();
    renamed.converge(&spec);
    cluster.kubectl(&["wait", "--for=delete", &format!("hc/{old}"), "--timeout=90s"]);
    assert_eq!(node.fingerprint(&old), before);
    cluster.apply(&(renamed.manifest(empty) + &other.manifest(&spec)));
    other.wait_ready();
    renamed.wait_ready();
    assert_eq!(node.fingerprint(&old), before);

    other.delete();
    assert_eq!(node.read(&old.path("conf")), "original");
    assert_eq!(node.read(&old.path("log")), "run\nrevert\n");
    assert!(!node.has_package(&old.name));
}

#[test]
fn a_script_is_reverted_though_another_config_has_one_of_the_same_name() {
    let cluster = Cluster::get();
    let node = cluster.node(1);
    let spec = "
        removalPolicy: Revert
        scripts: [{name: setup, run: touch /run/@, revert: rm /run/@}]";
    let [going, staying] = ["going", "staying"].map(|prefix| Config::on(&cluster, prefix, &node));
    staying.apply(&spec.replace("Revert", "Retain"));
    going.converge(spec);
    staying.wait_ready();
    going.delete();
    let has_run = |config: &Config<'_>| node.exists(&format!("/run/{config}"));
    assert_eq!([has_run(&going), has_run(&staying)], [false, true]);
}
