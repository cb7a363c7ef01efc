//! Updates whose own scripts fail.

use hostconfig_e2e::Host;
use serde_json::{Value, json};

use super::{frozen, lines, with};
use crate::{
    fixtures::Fixtures,
    rollback::node::{Node, reason},
};

const FAILS: &str = "echo no database; exit 1";

#[test]
fn an_upgrade_that_is_left_half_done_is_not_ready_and_is_finished_later() {
    let host = &Host::debian();
    let node = Node::new(host, "5m");
    with(host, &["app", "kept"]);
    host.security_update(&["app", "2-1", "--postinst", "echo not yet; test -e /srv/mended"]);
    host.security_update(&["kept", "2-1"]);
    let revision = frozen(&node.scan(json!({})), json!({"disruption": "None"}));
    host.write(
        "/etc/apt/preferences.d/kept",
        "Package: kept\nPin: version 1-1\nPin-Priority: 1001\n",
    );

    let report = node.assign_until(&revision, r#""phase":"Retrying""#);
    assert!(report["resources"][0]["output"].to_string().contains("not yet"), "{report:#}");
    host.write("/srv/mended", "");
    let report = node.assign(&revision);
    assert_eq!(
        (reason(&report), ["app", "kept"].map(|it| host.version(it))),
        ("Converged", ["2-1", "1-1"].map(String::from))
    );
    assert!(
        report["resources"][0]["message"].to_string().contains("kept (the settings"),
        "{report:#}"
    );
}

/// Leaves `app` half configured. It needs its own version of `lib`, as the parts of one source package do.
fn half_done(host: &Host) -> (Node<'_>, Value) {
    let mut node = Node::new(host, "5m");
    with(host, &["lib", "other"]);
    host.package(&["app", "1-1", "--depends", "lib (= 1-1)"]);
    host.install("app");
    host.sh("apt-mark auto app");
    ["lib", "other"].iter().for_each(|name| host.security_update(&[name, "2-1"]));
    host.security_update(&["app", "2-1", "--depends", "lib (= 2-1)", "--postinst", FAILS]);
    let pending = node.scan(json!({}));
    host.sh("rm /srv/lab/own/*.deb /var/cache/apt/archives/*.deb");
    (node.is_drained, node.is_default) = (true, true);
    let report = node.assign_until(&frozen(&pending, json!({})), r#""attempts":3"#);
    assert!(report["resources"][0]["output"].to_string().contains("no database"), "{report:#}");
    (node, pending)
}

#[test]
fn excluding_a_half_done_upgrade_takes_it_back_and_keeps_the_other_updates() {
    let host = &Host::debian();
    let (node, pending) = half_done(host);
    let excluded = frozen(&pending, json!({"exclude": ["app"]}));
    let report = node.assign_until(&excluded, r#""reason":"(Converged|PackageFailed)""#);
    assert_eq!(reason(&report), "Converged", "{report:#}");
    assert_eq!(["app", "lib", "other"].map(|it| host.version(it)), ["1-1", "1-1", "2-1"]);
    assert_eq!(host.sh("dpkg --audit; apt-mark showauto app"), "app");
}

#[test]
fn a_half_done_upgrade_stays_pending_until_a_round_brings_its_fix() {
    let host = &Host::debian();
    let (node, _) = half_done(host);
    assert_eq!(lines(&node.scan(json!({}))), ["app 1-1 2-1"]);
    host.security_update(&["app", "2-2", "--depends", "lib (= 2-1)"]);
    let pending = node.scan(json!({}));
    assert_eq!(lines(&pending), ["app 1-1 2-2"]);
    assert_eq!(reason(&node.assign(&frozen(&pending, json!({})))), "Converged");
    assert_eq!([host.version("app"), host.sh("dpkg --audit")], ["2-2", ""]);
}

#[test]
fn a_failed_scriptlet_that_dnf_passes_over_is_named() {
    let host = &Host::rhel();
    let node = Node::new(host, "5m");
    with(host, &["app"]);
    host.security_update(&["app", "2-1", "--postinst", FAILS]);
    let report = node.assign(&frozen(&node.scan(json!({})), json!({"disruption": "None"})));
    let remark = report["resources"][0]["message"].to_string();
    assert!(remark.contains("failed script: %post(app-2-1"), "{report:#}");
}
