//! What each kind of resource goes back to.

use hostconfig_e2e::{GUARD_TRACES, Host, unit_text};
use serde_json::json;

use super::node::{Node, failing, not_undone, reason};
use crate::fixtures::{Fixtures, on_apt_and_dnf};

#[test]
fn files_edits_sysctls_units_and_scripts_are_as_under_the_revision_before() {
    let host = Host::debian();
    let node = Node::new(&host, "5m");
    host.running("app", "ExecStartPre=/bin/sh -c 'cat /srv/app/conf >/run/app.seen || true'");
    // Only a unit from outside /etc can be masked.
    host.write("/lib/systemd/system/stopped.service", unit_text(""));
    host.sh("systemctl start stopped");
    host.unit_file("started.service", &unit_text(""));
    host.sh(
        "mkdir /srv/app; cd /srv/app; echo '{\"theirs\": 1}' >json; echo x >removed; echo y >mode
        chown daemon removed; ln -s removed link",
    );
    let edit = |content: &str| json!([{"name": "e", "path": "/srv/app/json", "merge": {"format": "JSON", "content": content}}]);
    let app = json!({"name": "app", "restartOn": [{"file": "/srv/app/conf"}]});
    let once = json!({"name": "once", "run": "echo ran >>/srv/app/once"});
    let old = json!({
        "files": [{"path": "/srv/app/conf", "content": "old"}, {"path": "/srv/app/dropped", "content": "d"}],
        "fileEdits": edit(r#"{"a": 1}"#),
        "sysctls": [{"name": "net.ipv4.tcp_fin_timeout", "value": "41"}],
        "scripts": [once],
        "services": [app],
    });
    assert_eq!(reason(&node.assign(&old)), "Converged");
    let picture = || {
        host.sh("find /srv /etc/sysctl.d /etc/systemd/system -printf '%p %y %m %u %l\\n' | sort
            grep -r . /srv /etc/sysctl.d /run/app.seen | sort
            cat /proc/sys/net/ipv4/tcp_fin_timeout /proc/sys/net/ipv4/tcp_keepalive_time
            systemctl show --property=ActiveState,UnitFileState app stopped started")
    };
    let before = picture();

    let new = failing(json!({
        "files": [
            {"path": "/srv/app/conf", "content": "new", "mode": "0600", "owner": "daemon"},
            {"path": "/srv/new/deep/file", "content": "n"},
            {"path": "/srv/app/removed", "state": "Absent"},
            {"path": "/srv/app/mode", "mode": "0755"},
            {"path": "/srv/app/link", "type": "Symlink", "linkTarget": "conf"},
        ],
        "fileEdits": edit(r#"{"a": 2, "b": {"c": 3}, "theirs": 4}"#),
        "sysctls": [
            {"name": "net.ipv4.tcp_fin_timeout", "value": "42"},
            {"name": "net.ipv4.tcp_keepalive_time", "value": "43"},
        ],
        "scripts": [
            once,
            {"name": "undone", "run": "touch /srv/made", "revert": "rm /srv/made"},
            {"name": "lasting", "run": "touch /run/lasting"},
            {"name": "stuck", "run": "true", "revert": "echo cannot; false"},
        ],
        "services": [
            app,
            {"name": "stopped", "state": "Stopped", "masked": true},
            {"name": "started", "state": "Running", "enabled": true},
        ],
    }));
    let report = node.assign(&new);
    assert_eq!(reason(&report), "RolledBack", "{report:#}");
    assert_eq!(
        (&report["resources"][0]["resource"], &report["resources"][0]["output"]),
        (&json!("healthCheck:never"), &json!("no"))
    );
    assert_eq!(
        not_undone(&report),
        [
            r#"script:lasting "not undone: it has no `revert`""#,
            r#"script:stuck "not undone: the script exited 1. Correct the script, or the cause that its output gives.""#
        ]
    );
    assert_eq!(report["resources"][2]["output"], "cannot");
    assert_eq!(picture(), before);
    assert_eq!((host.starts("app"), host.starts("started")), (4, 1));
    assert_eq!(host.sh(GUARD_TRACES), "");

    let logged = "journalctl --sync; journalctl -q -o cat HOSTCONFIG_CONFIG=a HOSTCONFIG_RESOURCE=file:/srv/app/conf";
    let expected =
        ["create", "update content, mode, owner", "roll back: update content, mode, owner"];
    assert_eq!(
        host.sh(logged),
        expected.map(|it| format!("a: file:/srv/app/conf: {it}")).join("\n")
    );
    assert_eq!(reason(&node.assign(&new)), "RolledBack");
    assert_eq!((picture(), host.starts("app")), (before, 4), "it is not tried again");
}

fn a_package_goes_back_with_what_it_brought_even_if_no_mirror_has_its_old_version(host: &Host) {
    let node = Node::new(host, "5m");
    let publish = |version: &str, more: &[&str]| {
        host.package(&["lib", version]);
        host.package(
            &[&["app", version, "--depends", &host.exactly("lib", version)], more].concat(),
        );
    };
    publish("1.0-1", &[]);
    host.package(&["gone", "1.0-1"]);
    host.install("app gone");
    host.sh("find /srv /var/lib /opt -name 'gone[-_]1.0-1*' \\( -name '*.deb' -o -name '*.rpm' \\) -delete");
    host.package(&["gone", "2.0-1"]);
    host.package(&["extra", "1.0-1"]);
    publish("2.0-1", &["--depends", "extra"]);

    let packages =
        json!([{"name": "app", "version": "2.0-1"}, {"name": "gone", "version": "2.0-1"}]);
    let report = node.assign(&failing(json!({"packages": packages})));
    assert_eq!(report["resources"][0]["resource"], "healthCheck:never", "{report:#}");
    assert_eq!(
        ["app", "lib", "extra", "gone"].map(|it| host.version(it)),
        ["1.0-1", "1.0-1", "", "1.0-1"],
        "{report:#}"
    );
    assert_eq!(not_undone(&report), Vec::<String>::new());
}

on_apt_and_dnf!(a_package_goes_back_with_what_it_brought_even_if_no_mirror_has_its_old_version);

#[test]
fn modules_go_back_or_are_listed_in_a_virtual_machine() {
    let host = Host::vm();
    let node = Node::new(&host, "10m");
    let nbd = |count: u32| json!({"name": "nbd", "options": format!("nbds_max={count}")});
    assert_eq!(reason(&node.assign(&json!({"kernelModules": [nbd(1)]}))), "Converged");
    let picture = || {
        host.sh("grep -r . /etc/modprobe.d /etc/modules-load.d | sort; cut -d' ' -f1 /proc/modules | sort; ls /sys/block")
    };
    let before = picture();
    let report = node.assign(&failing(json!({"kernelModules": [nbd(2), {"name": "veth"}]})));
    assert_eq!(report["resources"][0]["resource"], "healthCheck:never", "{report:#}");
    assert_eq!(picture(), before, "{report:#}");

    let holder = json!({"name": "holder", "run": "modprobe vxlan", "revert": "true", "requires": [{"kernelModule": "udp_tunnel"}]});
    let modules = json!([nbd(1), {"name": "udp_tunnel"}]);
    let report = node.assign(&failing(json!({"kernelModules": modules, "scripts": [holder]})));
    let left = not_undone(&report);
    assert!(
        left.len() == 1 && left[0].contains("udp_tunnel is in use by the module vxlan"),
        "{report:#}"
    );
    assert_eq!(host.sh("find /etc/modules-load.d -name '*udp_tunnel*'"), "");
}
