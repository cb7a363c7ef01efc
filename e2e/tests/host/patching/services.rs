//! Services that run while their files are replaced.

use hostconfig_e2e::Host;
use serde_json::{Value, json};

use super::frozen;
use crate::{
    fixtures::{Fixtures, on_apt_and_dnf},
    rollback::node::{Node, not_undone, reason},
};

/// Each version puts a new copy of a real library in place, as a package manager does.
fn library(version: &str, source: &str) -> [String; 4] {
    let place =
        format!("cp {source} /usr/lib/liblab.new; mv /usr/lib/liblab.new /usr/lib/liblab.so");
    ["liblab", version, "--postinst", &place].map(str::to_owned)
}

/// Installs the library, and starts services that no config declares, and that fail if they can't load it.
fn with_services(host: &Host, units: &[&str], next: &str) {
    let real = "/usr/lib/*-linux-gnu/libz.so.1";
    host.package(&library("1-1", real).each_ref().map(String::as_str));
    host.install("liblab");
    for unit in units {
        let start = r#"/usr/bin/perl -MDynaLoader -e 'DynaLoader::dl_load_file("/usr/lib/liblab.so") or exit 1; sleep'"#;
        let text = format!("[Service]\nExecStart={start}\n[Install]\nWantedBy=multi-user.target\n");
        host.write(&format!("/etc/systemd/system/{unit}.service"), text);
        host.sh(&format!("systemctl enable --now {unit}"));
    }
    let source = if next == "good" { real } else { "/etc/hostname" };
    host.security_update(&library("2-1", source).each_ref().map(String::as_str));
}

fn maps_old_file(host: &Host, unit: &str) -> bool {
    host.read(&format!("/proc/{}/maps", host.unit_property(unit, "MainPID"))).contains("(deleted)")
}

fn a_service_is_restarted_in_the_drain_and_one_that_cannot_be_asks_for_a_reboot(host: &Host) {
    let mut node = Node::new(host, "5m");
    with_services(host, &["web", "network-lab"], "good");
    let revision = frozen(&node.scan(json!({})), json!({}));
    node.is_drained = true;
    let report = node.assign(&revision);
    assert_eq!(reason(&report), "Converged", "{report:#}");
    assert_eq!(["web", "network-lab"].map(|it| maps_old_file(host, it)), [false, true]);
    for change in ["upgrade liblab", "restart .*web.service"] {
        let script =
            format!("journalctl --sync; journalctl --identifier=hostconfig | grep -c '{change}'");
        assert_eq!(host.sh(&script), "1", "{change}");
    }
    let scan = node.scan(json!({}));
    assert_eq!(scan["stale"], json!(["network-lab.service"]));
    assert_eq!(scan["reboot"], "replaced files are still used by network-lab.service");
}

fn an_update_that_breaks_a_service_which_no_config_declares_goes_back(host: &Host) {
    let mut node = Node::new(host, "5m");
    with_services(host, &["web"], "bad");
    let revision = frozen(&node.scan(json!({})), json!({}));
    host.sh("rm -f /srv/lab/own/*.deb; rm -rf /srv/lab/rpms/noarch /var/cache/apt/archives/*.deb");
    (node.is_drained, node.is_default) = (true, true);
    let report = node.assign(&revision);
    assert_eq!((reason(&report), not_undone(&report)), ("RolledBack", Vec::new()), "{report:#}");
    assert!(report["conditions"][0]["message"].to_string().contains("web"), "{report:#}");
    assert_eq!(
        [host.version("liblab"), host.unit_property("web", "ActiveState")],
        ["1-1", "active"]
    );
}

/// Publishes an update whose unit runs `program`, for a service that runs while /srv/broken is missing.
fn with_unit(host: &Host, program: &str, script: &str) -> Value {
    let unit = |start: &str| {
        format!("app.service=[Service]\nExecStart={start}\n[Install]\nWantedBy=multi-user.target\n")
    };
    let good = "/bin/sh -c 'test ! -e /srv/broken && exec sleep infinity'";
    host.package(&["app", "1-1", "--unit", &unit(good)]);
    host.install("app");
    host.sh("systemctl enable --now app");
    let script = format!("{script}; systemctl daemon-reload; systemctl restart app || true");
    host.security_update(&["app", "2-1", "--unit", &unit(program), "--postinst", &script]);
    Node::new(host, "5m").scan(json!({}))
}

fn a_rollback_starts_a_service_from_its_old_unit_file(host: &Host) {
    let pending = with_unit(host, "/bin/false", "true");
    let node = Node { is_drained: true, is_default: true, ..Node::new(host, "5m") };
    let report = node.assign(&frozen(&pending, json!({})));
    assert_eq!((reason(&report), not_undone(&report)), ("RolledBack", Vec::new()), "{report:#}");
    assert_eq!(host.unit_property("app", "ActiveState"), "active");
}

#[test]
fn a_service_that_a_rollback_has_left_down_keeps_later_sets_from_being_ready() {
    let host = &Host::debian();
    let pending = with_unit(host, "/bin/false", "touch /srv/broken");
    let node = Node { is_drained: true, is_default: true, ..Node::new(host, "5m") };
    assert_eq!(reason(&node.assign(&frozen(&pending, json!({})))), "RolledBack");

    let excluded = frozen(&pending, json!({"exclude": ["app"]}));
    let report = node.assign_until(&excluded, r#""reason":"(UnitFailed|Converged)""#);
    assert!(report.to_string().contains("an update has broken app.service"), "{report:#}");
    host.sh("rm /srv/broken");
    assert_eq!(reason(&node.assign(&frozen(&pending, json!({"exclude": ["app*"]})))), "Converged");
    assert_eq!(host.unit_property("app", "ActiveState"), "active");
}

on_apt_and_dnf!(
    a_rollback_starts_a_service_from_its_old_unit_file,
    a_service_is_restarted_in_the_drain_and_one_that_cannot_be_asks_for_a_reboot,
    an_update_that_breaks_a_service_which_no_config_declares_goes_back,
);

#[test]
fn a_rollback_restarts_the_services_again_and_without_a_drain_they_are_only_reported() {
    let host = &Host::debian();
    let mut node = Node::new(host, "5m");
    with_services(host, &["web"], "good");
    let pending = node.scan(json!({}));
    node.is_drained = true;
    let report = node.assign(&crate::rollback::node::failing(frozen(&pending, json!({}))));
    assert_eq!((reason(&report), not_undone(&report)), ("RolledBack", Vec::new()), "{report:#}");
    assert!(!maps_old_file(host, "web"));

    node.is_drained = false;
    assert_eq!(reason(&node.assign(&frozen(&pending, json!({"disruption": "None"})))), "Converged");
    let scan = node.scan(json!({}));
    assert_eq!((&scan["stale"], &scan["reboot"]), (&json!(["web.service"]), &Value::Null));
}

#[test]
fn an_undeclared_job_may_finish_during_an_upgrade_but_a_daemon_may_not_be_left_stopped() {
    let host = &Host::debian();
    let mut node = Node::new(host, "10s");
    (node.is_drained, node.is_default) = (true, true);
    super::with(host, &["app"]);
    let job = "sh -c 'until [ -e /srv/done ]; do sleep 0.1; done; echo ran >>/srv/runs'";
    for (unit, start) in [("job", job), ("daemon", "sleep infinity")] {
        let text = format!("[Service]\nExecStart={start}\n[Install]\nWantedBy=multi-user.target\n");
        host.write(&format!("/etc/systemd/system/{unit}.service"), text);
        host.sh(&format!("systemctl enable --now {unit}"));
    }
    for (version, script, expected) in
        [("2-1", "touch /srv/done", "Converged"), ("3-1", "systemctl stop daemon", "RolledBack")]
    {
        host.security_update(&["app", version, "--postinst", script]);
        let report = node.assign(&frozen(&node.scan(json!({})), json!({})));
        assert_eq!(reason(&report), expected, "{report:#}");
    }
    assert_eq!(host.sh("cat /srv/runs; systemctl is-active daemon"), "ran\nactive");
}
