//! What a later release has recorded of a kind that this one lacks is still there when it comes back.

use std::fs;

use hostconfig_e2e::{Host, lab};
use serde_json::{Value, json};

use crate::{
    agent::*,
    rollback::node::{Node, failing, reason},
};

const STATE: &str = "/var/lib/hostconfig";
/// It refuses whatever it doesn't know in the ledger or the journal.
const STRICT_RELEASE: &str = "0b53192";

/// Each version changes the ledger and the journal.
fn version(number: u32) -> String {
    config(&format!(
        "
        removalPolicy: Revert
        files: [{{path: /srv/a, content: v{number}}}]
        scripts: [{{name: mark, run: echo {number} >/srv/mark, revert: rm /srv/mark}}]"
    ))
}

fn host_at_version_1() -> Host {
    let host = Host::debian();
    host.write("/srv/a", "original");
    host.apply(&version(1));
    host
}

/// Applies a new version and then reverts it, and calls `inspect` after each.
#[track_caller]
fn change_and_revert(host: &Host, agent: &str, inspect: impl Fn()) {
    let digests = || ["ledger", "journal"].map(|name| envelope(host, name)["sha256"].take());
    for (manifest, content) in [(version(2), "v2"), (config("removalPolicy: Revert"), "original")] {
        let before = digests();
        let report = apply_with(host, agent, &manifest);
        assert_eq!(host.read("/srv/a"), content, "{report}");
        assert!(digests().iter().zip(&before).all(|(new, old)| new != old), "both are rewritten");
        inspect();
    }
    assert!(!host.exists("/srv/mark"));
}

#[track_caller]
fn apply_with(host: &Host, agent: &str, manifest: &str) -> Report {
    let output = host.try_exec(&[agent, "apply", "--output", "json", "-"], manifest.as_bytes());
    assert!(output.success() && !output.to_string().contains("StateDamaged"), "{output}");
    Report::of(&output)
}

fn envelope(host: &Host, name: &str) -> Value {
    serde_json::from_str(&host.read(&format!("{STATE}/{name}.json"))).unwrap()
}

fn store(host: &Host, name: &str, data: &Value) {
    let sum = host.try_exec(&["sha256sum"], data.to_string().as_bytes()).expect_success();
    let envelope = json!({"format": 1, "sha256": sum[..64], "data": data});
    host.write(&format!("{STATE}/{name}.json"), envelope.to_string());
}

fn unknown_entry() -> Value {
    json!({
        "claims": [{"config": "test", "since": 0, "position": 2, "policy": "Revert"}],
        "original": {"Volume": {"source": "/dev/sdb", "options": ["ro"], "content": "x"}},
    })
}

fn install_release(host: &Host) {
    let built = lab(&["release", STRICT_RELEASE]);
    host.write("/srv/released", fs::read(format!("{built}/dist/bin/hostconfig-agent")).unwrap());
    host.sh("chmod +x /srv/released");
}

#[test]
fn files_of_an_unknown_kind_are_left_alone_by_this_release_and_an_earlier_one() {
    let host = host_at_version_1();
    install_release(&host);
    store(&host, "ext/volume/ledger", &json!({"entries": {"volume:/data": unknown_entry()}}));
    host.write(&format!("{STATE}/ext/volume/originals/x"), b"not text \xff");
    let files = || {
        ["ledger.json", "originals/x"]
            .map(|file| host.read_bytes(&format!("{STATE}/ext/volume/{file}")))
    };
    let left = files();

    change_and_revert(&host, "hostconfig-agent", || assert_eq!(files(), left));
    host.apply(&version(3));
    apply_with(&host, "/srv/released", &version(3)).assert_changes(&[]);
    change_and_revert(&host, "/srv/released", || assert_eq!(files(), left));
}

#[test]
fn an_unknown_kind_in_the_ledger_and_the_journal_is_kept() {
    let host = host_at_version_1();
    let debt = json!({"trigger": "Remount", "payingFrom": null, "attempted": false});
    let data = || ["ledger", "journal"].map(|name| envelope(&host, name)["data"].take());
    let [mut ledger, mut journal] = data();
    // So that a refusal below is of the records, and not of how they were stored.
    store(&host, "ledger", &ledger);
    host.unchanged(&version(1));
    ledger["entries"]["volume:/data"] = unknown_entry();
    journal["configs"]["test"]["debts"]["volume:/data"] = debt.clone();
    store(&host, "ledger", &ledger);
    store(&host, "journal", &journal);

    change_and_revert(&host, "hostconfig-agent", || {
        let [ledger, journal] = data();
        assert_eq!(ledger["entries"]["volume:/data"], unknown_entry(), "{ledger}");
        assert_eq!(journal["configs"]["test"]["debts"]["volume:/data"], debt, "{journal}");
    });
}

#[test]
fn the_first_release_opens_what_a_rollback_has_stored() {
    let host = Host::debian();
    let node = Node::new(&host, "5m");
    let file = |content: &str| json!({"files": [{"path": "/srv/a", "content": content}]});
    node.assign(&file("v1"));
    assert_eq!(reason(&node.assign(&failing(file("v2")))), "RolledBack");
    install_release(&host);
    apply_with(&host, "/srv/released", &version(3));
    assert_eq!(host.read("/srv/a"), "v3");
}
