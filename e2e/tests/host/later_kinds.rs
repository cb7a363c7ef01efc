//! What a later release has recorded of a kind that this one lacks is still there when it comes back.

use hostconfig_e2e::Host;
use serde_json::{Value, json};

use crate::agent::*;

const STATE: &str = "/var/lib/hostconfig";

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
fn change_and_revert(host: &Host, inspect: impl Fn()) {
    let digests = || ["ledger", "journal"].map(|name| envelope(host, name)["sha256"].take());
    for (manifest, content) in [(version(2), "v2"), (config("removalPolicy: Revert"), "original")] {
        let before = digests();
        let report = host.run(&[], &manifest, 0);
        assert_eq!(host.read("/srv/a"), content, "{report}");
        assert!(digests().iter().zip(&before).all(|(new, old)| new != old), "both are rewritten");
        inspect();
    }
    assert!(!host.exists("/srv/mark"));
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

#[test]
fn files_of_an_unknown_kind_are_left_alone() {
    let host = host_at_version_1();
    store(&host, "ext/volume/ledger", &json!({"entries": {"volume:/data": unknown_entry()}}));
    host.write(&format!("{STATE}/ext/volume/originals/x"), b"not text \xff");
    let files = || {
        ["ledger.json", "originals/x"]
            .map(|file| host.read_bytes(&format!("{STATE}/ext/volume/{file}")))
    };
    let left = files();

    change_and_revert(&host, || assert_eq!(files(), left));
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

    change_and_revert(&host, || {
        let [ledger, journal] = data();
        assert_eq!(ledger["entries"]["volume:/data"], unknown_entry(), "{ledger}");
        assert_eq!(journal["configs"]["test"]["debts"]["volume:/data"], debt, "{journal}");
    });
}
