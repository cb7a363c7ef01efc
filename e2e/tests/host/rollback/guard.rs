//! The guard, with no agent to help it.

use hostconfig_e2e::{GUARD_TRACES, Host, consistently, eventually_eq};
use serde_json::{Value, json};

use super::node::{GUARD, Node, failing, not_undone, reason};
use crate::fixtures::{Fixtures, GATE, QUIET};

/// Stays at the gate, after its file is written.
fn gated(content: &str) -> Value {
    json!({
        "files": [{"path": "/srv/file", "content": content}],
        "scripts": [{"name": "gate", "run": GATE, "revert": "true"}],
    })
}

fn assert_guard_restores_and_goes(host: &Host, node: &Node<'_>) {
    eventually_eq("the file is back", "old", || host.read("/srv/file"));
    eventually_eq("the guard is gone", "", || host.sh(GUARD_TRACES));
    let report = node.assign(&gated("new"));
    assert_eq!((reason(&report), &*host.read("/srv/file")), ("RolledBack", "old"));
    assert_eq!(host.sh("ls -A /var/lib/hostconfig/originals"), "");
}

#[test]
fn it_waits_for_a_script_and_rolls_back_after_a_boot_even_where_var_is_noexec() {
    let host = Host::without_dbus();
    host.write("/srv/file", "old");
    host.sh("mkdir -m 700 /var/lib/hostconfig; mount --bind -o noexec /var/lib/hostconfig /var/lib/hostconfig");
    let node = Node::new(&host, "1s");
    node.start(&gated("new"));
    host.wait_at_gate();
    assert_eq!(host.sh("stat -c %a /etc/hostconfig-guard /var/lib/hostconfig/trials.json /var/lib/hostconfig/originals/*"), "700\n600\n600");
    host.sh("systemctl stop engine");
    consistently(2 * QUIET, "the change stays", || host.read("/srv/file") == "new");
    host.power_off();
    host.power_on();
    assert_guard_restores_and_goes(&host, &node);
}

#[test]
fn it_rolls_back_after_a_boot_under_selinux_in_a_virtual_machine() {
    let host = Host::with_selinux();
    host.write("/srv/file", "old");
    let node = Node::new(&host, "10s");
    node.start(&gated("new"));
    host.wait_at_gate();
    host.power_off();
    host.power_on();
    assert_eq!(host.sh("getenforce"), "Enforcing");
    assert_guard_restores_and_goes(&host, &node);
}

#[test]
fn it_ends_an_agent_that_has_hung() {
    let host = Host::debian();
    host.write("/srv/file", "old");
    let node = Node::new(&host, "2s");
    node.start(&gated("new"));
    host.wait_at_gate();
    assert!(host.is_active(GUARD));
    host.sh("systemctl kill --signal=STOP engine");
    host.open_gate();
    assert_guard_restores_and_goes(&host, &node);
}

#[test]
fn with_no_room_for_a_checkpoint_nothing_is_changed() {
    let host = Host::debian();
    host.sh("mkdir /var/lib/hostconfig; truncate --size=1G /srv/large
        mount -t tmpfs -o size=512M,mode=700 none /var/lib/hostconfig");
    let files =
        json!([{"path": "/srv/small", "content": "new"}, {"path": "/srv/large", "content": "new"}]);
    let report = Node::new(&host, "5m").assign(&json!({"files": files}));
    assert_eq!(reason(&report), "DiskFull");
    let message = report["resources"][0]["message"].to_string();
    assert!(
        message.contains("no room for a checkpoint") && message.contains("has 511 MiB"),
        "{message}"
    );
    assert_eq!(
        host.sh("ls /srv/small 2>/dev/null || stat -c %s /srv/large"),
        (1 << 30).to_string()
    );
    assert_eq!(host.sh(GUARD_TRACES), "");
}

#[test]
fn a_revision_that_fills_the_disk_is_rolled_back() {
    let host = Host::debian();
    host.sh(
        "mkdir /var/lib/hostconfig; mount -t tmpfs -o size=200M,mode=700 none /var/lib/hostconfig
        mkdir /var/lib/hostconfig/data; mount --bind /var/lib/hostconfig/data /srv
        seq 50000 >/srv/file",
    );
    let old = host.read("/srv/file");
    let unit = "[Service]\nStandardError=null\nExecStart=/bin/sh -c 'while :; do cat /dev/zero >>/srv/log; sleep 0.01; done'";
    let report = Node::new(&host, "5m").assign(&failing(json!({
        "format": 2,
        "files": [{"path": "/srv/file", "content": "bad"}],
        "services": [{"name": "filler", "state": "Running", "unit": unit}],
    })));
    assert_eq!((reason(&report), not_undone(&report)), ("RolledBack", vec![]), "{report}");
    assert!(host.read("/srv/file") == old && !host.is_active("filler"));
    assert_eq!(host.sh("find /srv/log -size +100M"), "/srv/log");
    assert_eq!(host.sh(GUARD_TRACES), "");
}

#[test]
fn another_program_of_the_same_size_is_replaced() {
    let host = Host::debian();
    let copy = "/var/lib/hostconfig/hostconfig-guard";
    let agent = host.sh("command -v hostconfig-agent");
    host.sh(&format!("mkdir -m 700 /var/lib/hostconfig; truncate --reference={agent} {copy}"));
    Node::new(&host, "5m").start(&gated("new"));
    host.wait_at_gate();
    host.sh(&format!("cmp {agent} {copy}"));
}
