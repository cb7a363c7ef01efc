//! Scans and frozen sets, with real apt and dnf. The test does the controller's part.

mod failed_scripts;
mod kernels;
mod scans;
mod services;
mod versions;

use hostconfig_e2e::{GUARD_TRACES, Host};
use serde_json::{Map, Value, json};

use crate::{
    fixtures::{Fixtures, on_apt_and_dnf},
    rollback::node::{Node, not_undone, reason},
};

/// Installs each at 1-1.
fn with(host: &Host, names: &[&str]) {
    names.iter().for_each(|name| host.package(&[name, "1-1", "--no-refresh"]));
    refresh(host);
    host.install(&names.join(" "));
}

fn refresh(host: &Host) {
    host.sh(if host.is_rhel() { "dnf --refresh makecache" } else { "apt-get update" });
}

/// Without the epochs that rpm adds.
fn lines(report: &Value) -> Vec<String> {
    report["packages"]
        .as_str()
        .unwrap_or_default()
        .lines()
        .map(|it| it.replace(" 0:", " "))
        .collect()
}

/// A revision with what the report has pending, and these other fields of `updates`.
fn frozen(report: &Value, mut updates: Value) -> Value {
    let rows = report["packages"]
        .as_str()
        .unwrap_or_default()
        .lines()
        .map(|it| Vec::from_iter(it.split(' ')));
    let set: Map<_, _> =
        rows.filter(|row| row.len() == 3).map(|row| (row[0].into(), row[2].into())).collect();
    updates["sets"] = json!({report["platform"].as_str().unwrap_or_default(): set});
    updates["reboot"] = "Never".into();
    json!({"updates": updates})
}

fn security_updates_are_frozen_with_their_dependencies_and_the_rest_is_passed_over(host: &Host) {
    let mut node = Node::new(host, "5m");
    let names = ["app", "lib", "plain", "gpu-a", "held", "pinned", "kubelet", "needy"];
    with(host, &names);
    host.sh(if host.is_rhel() {
        "dnf versionlock add held"
    } else {
        "apt-mark hold held; apt-mark auto lib"
    });
    let pin = json!([{"name": "pinned", "version": "1-1"}]);
    let publish = |version: &str| {
        ["lib", "new", "plain"]
            .iter()
            .for_each(|name| host.package(&[name, version, "--no-refresh"]));
        host.security_update(&[
            "app",
            version,
            "--depends",
            &host.exactly("lib", version),
            "--depends",
            "new",
        ]);
    };
    publish("2-1");
    ["gpu-a", "held", "kubelet"].iter().for_each(|name| host.security_update(&[name, "2-1"]));
    host.security_update(&["needy", "2-1", "--depends", &host.exactly("kubelet", "2-1")]);
    host.security_update(&["pinned", "2-1"]);

    let report = node.scan(json!({"exclude": ["gpu-*"]}));
    let expected = [
        "app 1-1 2-1",
        "gpu-a 1-1 2-1 Excluded",
        "held 1-1 2-1 Held",
        "kubelet 1-1 2-1 Kubernetes",
        "lib 1-1 2-1",
        "needy 1-1 2-1 Blocked",
        "new - 2-1",
        "pinned 1-1 2-1",
    ];
    assert_eq!(
        (lines(&report), &report["problem"]),
        (expected.map(String::from).into(), &Value::Null)
    );
    let all = node.scan(json!({"scope": "All", "include": ["held", "kube*"]}));
    let taken = ["app", "gpu-a", "held", "kubelet", "lib", "needy", "new", "pinned", "plain"];
    assert_eq!(
        Vec::from_iter(
            lines(&all).iter().filter_map(|it| it.strip_suffix(" 2-1")?.split(' ').next())
        ),
        taken
    );

    // Another node's set: the repository has moved on, and this host has its own reasons to pass over.
    publish("3-1");
    refresh(host);
    let mut revision = frozen(&all, json!({"exclude": ["gpu-*", "plain"]}));
    revision["packages"] = pin;
    let waiting = node.assign_until(&revision, "WaitingForDrain");
    assert_eq!((&waiting["needs"], host.version("app")), (&json!("Drain"), "1-1".into()));
    if !host.is_rhel() {
        host.sh("cd /var/cache/apt/archives; ls app_2-1_all.deb new_2-1_all.deb");
    }

    node.is_drained = true;
    let done = node.assign(&revision);
    assert_eq!(reason(&done), "Converged", "{done:#}");
    let versions = || {
        [&names[..], &["new"]]
            .concat()
            .iter()
            .map(|it| host.version(it))
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(versions(), "2-1 2-1 1-1 1-1 1-1 1-1 1-1 1-1 2-1");
    let remark = done["resources"][0]["message"].as_str().unwrap_or_default();
    for listed in [
        "gpu-a (Excluded)",
        "held (Held)",
        "kubelet (Kubernetes)",
        "needy (it needs kubelet",
        "pinned (Pinned)",
    ] {
        assert!(remark.contains(listed), "{remark}");
    }
    if !host.is_rhel() {
        assert_eq!(
            host.sh("apt-mark showauto lib new"),
            "lib\nnew",
            "autoremove can still clear them"
        );
    }

    node.is_drained = false;
    assert_eq!(
        node.assign(&revision)["needs"],
        Value::Null,
        "with nothing to do there is no drain"
    );
    revision["updates"]["include"] = json!(["held"]);
    node.is_drained = true;
    assert_eq!(reason(&node.assign(&revision)), "Converged");
    assert_eq!(versions(), "2-1 2-1 1-1 1-1 2-1 1-1 1-1 1-1 2-1");
    host.sh(if host.is_rhel() {
        "dnf versionlock list | grep held"
    } else {
        "apt-mark showhold | grep held"
    });
}

fn a_version_that_has_gone_and_a_dead_repository_are_named_and_nothing_is_downgraded(host: &Host) {
    let node = Node::new(host, "5m");
    with(host, &["app", "ahead"]);
    ["app", "ahead"].iter().for_each(|name| host.security_update(&[name, "2-1"]));
    let revision = frozen(&node.scan(json!({})), json!({"disruption": "None"}));
    host.security_update(&[]);
    host.package(&["ahead", "3-1"]);
    host.install(if host.is_rhel() { "ahead-3-1" } else { "ahead" });

    let report = node.assign_until(&revision, r#""phase":"Retrying""#);
    let failure = &report["resources"][0];
    assert_eq!(
        [&failure["resource"], &failure["reason"]],
        ["updates:packages", "VersionNotFound"],
        "{report:#}"
    );
    assert!(
        failure["message"].to_string().replace("0:", "").contains("no longer have app 2-1. "),
        "{failure}"
    );

    host.security_update(&["app", "2-1"]);
    assert_eq!(reason(&node.assign(&revision)), "Converged");
    assert_eq!(["app", "ahead"].map(|it| host.version(it)), ["2-1", "3-1"]);

    host.sh("rm -r /srv/lab/security; touch /run/reboot-required");
    let report = node.scan(json!({}));
    assert!(report["problem"].to_string().contains("security"), "{report:#}");
    assert_eq!(report["reboot"], "/run/reboot-required exists");
}

fn an_update_that_fails_its_health_check_goes_back_at_once_or_in_the_soak(host: &Host) {
    let mut node = Node::new(host, "5m");
    with(host, &["app"]);
    host.package(&["new", "1-1", "--no-refresh"]);
    host.security_update(&["app", "2-1", "--depends", "new", "--file", "/srv/bad="]);
    let pending = node.scan(json!({}));
    let checked = |run: &str| {
        let mut revision = frozen(&pending, json!({}));
        revision["healthChecks"] = json!([{"name": "app", "run": run, "timeout": "1s"}]);
        revision
    };
    let versions = || ["app", "new"].map(|it| host.version(it));

    node.is_drained = true;
    let report = node.assign(&checked("test ! -e /srv/bad"));
    assert_eq!((reason(&report), not_undone(&report)), ("RolledBack", Vec::new()), "{report:#}");
    assert_eq!(versions(), ["1-1", ""]);

    node.is_soaking = true;
    let slow = checked("! test -e /srv/bad -a -e /srv/later");
    assert_eq!(reason(&node.assign(&slow)), "Converged");
    assert_eq!(
        (versions(), host.sh(GUARD_TRACES)),
        (["2-1", "1-1"].map(String::from), String::new())
    );
    host.write("/srv/later", "");
    node.is_drained = false;
    node.assign_until(&slow, r#""phase":"Failed".*"needs":"Drain""#);
    assert_eq!(versions(), ["2-1", "1-1"], "it is serving");
    node.is_drained = true;
    assert_eq!(reason(&node.assign(&slow)), "RolledBack");
    assert_eq!(versions(), ["1-1", ""]);
}

on_apt_and_dnf!(
    security_updates_are_frozen_with_their_dependencies_and_the_rest_is_passed_over,
    a_version_that_has_gone_and_a_dead_repository_are_named_and_nothing_is_downgraded,
    an_update_that_fails_its_health_check_goes_back_at_once_or_in_the_soak,
);

#[test]
fn a_trial_outlasts_its_deadline_while_it_waits_for_a_drain_unless_it_is_cut_off() {
    let host = &Host::debian();
    let node = Node::new(host, "2s");
    with(host, &["app"]);
    host.security_update(&["app", "2-1"]);
    let mut revision = frozen(&node.scan(json!({})), json!({}));
    revision["files"] = json!([{"path": "/srv/changed", "content": "a"}]);

    node.start(&revision);
    hostconfig_e2e::eventually("the update is downloaded", || {
        host.exists("/var/cache/apt/archives/app_2-1_all.deb")
    });
    hostconfig_e2e::consistently(std::time::Duration::from_secs(6), "the file stays", || {
        host.exists("/srv/changed")
    });
    host.sh("systemctl stop engine; touch /srv/cut");
    assert_eq!(reason(&node.assign(&revision)), "RolledBack");
    assert!(!host.exists("/srv/changed"));
}

#[test]
fn dnf_is_asked_whether_its_updates_need_a_reboot() {
    let host = &Host::rhel();
    let node = Node::new(host, "5m");
    assert_eq!(node.scan(json!({}))["reboot"], Value::Null);
    with(host, &["linux-firmware"]);
    assert_eq!(
        node.scan(json!({}))["reboot"],
        "dnf needs-restarting asks for one (linux-firmware)"
    );
}
