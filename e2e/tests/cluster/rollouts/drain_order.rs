//! A drained node never waits behind another config's install.

use hostconfig_e2e::{Cluster, Host, consistently};
use serde_json::json;

use super::{
    scenario::{apply_all, deployment, disruption_budget, is_cordoned, only, wait_pods},
    timeline::Timeline,
};
use crate::{
    config::{Config, QUIET, assert_mentions},
    held::Gate,
    traces::Traces,
};

/// Its install stays inside until the gate is opened.
fn installing<'a>(cluster: &'a Cluster, node: &'a Host) -> (Config<'a>, Gate<'a>) {
    let config = Config::on(cluster, "install", node);
    let gate = Gate::new(node, &config, "postinst");
    node.package(&[&config.name, "1.0", "--postinst", &gate.command()]);
    (config, gate)
}

#[test]
fn a_drain_waits_for_an_install_that_comes_with_it() {
    let cluster = Cluster::get();
    let node = cluster.node(1);
    let (install, gate) = installing(&cluster, &node);
    let change = Config::on(&cluster, "change", &node);
    let timeline = Timeline::record(&cluster);
    let disruptive =
        change.manifest("\n  files: [{path: /srv/@/a, content: a, disruption: Drain}]");
    cluster.apply(&(install.manifest("\n  packages: [{name: @}]") + &disruptive));
    gate.wait_entered();
    assert_mentions(
        change.wait_ready_reason("DrainQueued"),
        &[&format!("until package:{install} of config {install} has finished")],
    );
    consistently(QUIET, "the node serves", || !is_cordoned(&cluster.object("node", node.name())));
    gate.open();
    change.wait_ready();
    install.wait_ready();
    assert_eq!(timeline.cordons(), ["node-1"]);
}

#[test]
fn an_install_waits_for_a_drain_that_has_begun_and_a_file_does_not() {
    let cluster = Cluster::get();
    let node = cluster.node(2);
    let [change, plain] = ["change", "plain"].map(|name| Config::on(&cluster, name, &node));
    let (install, gate) = installing(&cluster, &node);
    apply_all(
        &cluster,
        &[
            deployment("held", 1, json!({"nodeSelector": only(&node)["matchLabels"]})),
            disruption_budget("held", "held", 1),
        ],
    );
    wait_pods(&cluster, "held", 1);
    change.apply("\n  files: [{path: /srv/@/a, content: a, disruption: Drain}]");
    change.wait_ready_reason("DrainBlocked");
    install.apply("\n  packages: [{name: @}]");
    install
        .wait_report(&node, "it gives way", |report| report["conditions"][0]["reason"] == "Queued");
    plain.converge("\n  files: [{path: /srv/@/a, content: a}]");
    assert_eq!(gate.passages(), [0, 0]);
    cluster.kubectl(&["delete", "poddisruptionbudget", "held"]);
    change.wait_ready();
    assert!(!is_cordoned(&cluster.object("node", node.name())) && !node.has_package(&install.name));
    gate.open();
    install.wait_ready();
}
