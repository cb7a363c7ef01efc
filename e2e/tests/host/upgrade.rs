//! Migrating a state directory that the last release of format 1 has made, and going back to that release.

use std::fs;

use hostconfig_e2e::{GUARD_TRACES, Host, eventually, eventually_eq, lab, repo_path};
use serde_json::json;

use crate::{
    agent::*,
    fixtures::{Fixtures, GATE},
    rollback::node::{GUARD, Node, reason},
};

const LAST_OF_FORMAT_1: &str = "98cca96";
/// Runs the following `hostconfig-agent` as that release.
const OLD: [&str; 2] = ["env", "PATH=/var/tmp/old:/usr/sbin:/usr/bin:/sbin:/bin"];

fn host_with_the_old_agent() -> Host {
    let built = lab(&["release", LAST_OF_FORMAT_1]);
    let host = Host::debian();
    let program = fs::read(format!("{built}/dist/bin/hostconfig-agent")).unwrap();
    host.write("/var/tmp/old/hostconfig-agent", program);
    host.sh("chmod +x /var/tmp/old/hostconfig-agent");
    host.write("/srv/file", "old");
    host.write("/srv/a.ini", "[a]\nb = old\n");
    host
}

/// Format 1 kept the records of the group and the edit in `ext/`.
fn manifest(content: &str) -> String {
    config(&format!(
        r#"
        removalPolicy: Revert
        groups: [{{name: ops}}]
        files: [{{path: /srv/file, content: {content}}}]
        fileEdits: [{{name: ini, path: /srv/a.ini, merge: {{format: INI, content: "[a]\nb = {content}"}}}}]
        scripts: [{{name: once, run: echo >>/srv/runs}}]"#
    ))
}

fn state(host: &Host) -> String {
    host.sh("find /var/lib/hostconfig -type f -exec sha256sum {} + | sort")
}

fn managed(host: &Host) -> String {
    host.sh("cat /srv/file /srv/a.ini; grep -c ^ops: /etc/group || true")
}

fn changelogs_way_back() -> String {
    let changelog = fs::read_to_string(repo_path("CHANGELOG.md")).unwrap();
    let mut blocks = changelog.split("```").skip(1).step_by(2);
    let block = blocks.find(|it| it.contains("format-1/identity.json")).unwrap();
    block.strip_prefix("sh\n").unwrap().to_owned()
}

#[test]
fn the_old_agent_refuses_a_migrated_directory_and_works_again_after_the_changelogs_steps() {
    let host = host_with_the_old_agent();
    let untouched = managed(&host);
    host.run_under(&OLD, &manifest("one"), 0);
    let (applied, of_format_1) = (managed(&host), state(&host));
    host.run(&["--audit"], &manifest("one"), 0);
    assert_eq!(state(&host), of_format_1, "an audit migrates nothing");
    host.unchanged(&manifest("one"));

    let migrated = state(&host);
    let refusal = host.run_under(&OLD, &manifest("two"), 1);
    assert_eq!(refusal.json["error"]["reason"], "StateTooNew", "{refusal}");
    assert_eq!((state(&host), managed(&host)), (migrated, applied));

    host.sh(&changelogs_way_back());
    host.run_under(&OLD, &manifest("one"), 0).assert_changes(&[]);
    let restored = state(&host);
    host.try_sh(&changelogs_way_back());
    assert_eq!(state(&host), restored, "the steps do nothing a second time");

    // A second upgrade takes over what the old agent has done meanwhile.
    host.run_under(&OLD, &manifest("two"), 0);
    host.unchanged(&manifest("two"));
    host.converge(&config("removalPolicy: Revert"));
    assert_eq!((managed(&host), host.lines("/srv/runs")), (untouched, 1));
}

#[test]
fn a_full_disk_stops_the_migration_and_loses_nothing() {
    let host = host_with_the_old_agent();
    host.sh(
        "mkdir /var/lib/hostconfig; mount -t tmpfs -o size=1m,mode=700 tmpfs /var/lib/hostconfig",
    );
    host.run_under(&OLD, &manifest("one"), 0);
    host.try_sh("cat /dev/zero >/var/lib/hostconfig/filler").expect_failure();
    let before = (state(&host), managed(&host));
    host.refuse(&manifest("two"), &["DiskFull", "/var/lib/hostconfig", "nothing is lost"]);
    assert_eq!((state(&host), managed(&host)), before);

    host.sh("rm /var/lib/hostconfig/filler");
    host.run_under(&OLD, &manifest("one"), 0).assert_changes(&[]);
    host.unchanged(&manifest("one"));
}

#[test]
fn an_upgrade_during_a_trial_hands_the_guard_over_and_the_new_guard_rolls_back() {
    let host = host_with_the_old_agent();
    let node = Node::new(&host, "20s");
    let revision = json!({
        "files": [{"path": "/srv/file", "content": "new"}],
        "scripts": [{"name": "gate", "run": GATE, "revert": "true"}],
    });
    let guard_runs = |program: &str| {
        let pid = host.unit_property(GUARD, "MainPID");
        host.try_sh(&format!("cmp /proc/{pid}/exe {program}")).success()
    };
    node.start_under(&revision, &OLD.join(" "));
    host.wait_at_gate();
    eventually("the old guard runs", || guard_runs("/var/tmp/old/hostconfig-agent"));

    host.sh("systemctl stop engine");
    node.start(&revision);
    eventually("this build's guard runs", || guard_runs("$(command -v hostconfig-agent)"));
    assert!(host.is_active("engine"), "the old guard has left the new agent alone");
    assert_eq!(host.read("/srv/file"), "new");

    host.sh("systemctl stop engine");
    host.open_gate();
    eventually_eq("the file is back", "old", || host.read("/srv/file"));
    eventually_eq("the guard is gone", "", || host.sh(GUARD_TRACES));
    assert_eq!(reason(&node.assign(&revision)), "RolledBack");
    assert_eq!(host.lines("/var/tmp/entered"), 1);
    assert!(!host.exists("/var/lib/hostconfig/ext"));
}
