//! A state directory that is damaged, too new, locked, cloned or moved.

use hostconfig_e2e::{Host, eventually};

use crate::{agent::*, fixtures::*};

const ONCE: &str = "
    files: [{path: /srv/a, content: a}]
    scripts: [{name: once, run: echo >>/srv/runs}]";

#[track_caller]
fn assert_turned_away(host: &Host, manifest: &str, reason: &str) {
    host.refuse(manifest, &[reason, "/var/lib/hostconfig"]);
}

fn assert_refused_and_left_intact(damage: &str, reason: &str) {
    let host = Host::debian();
    host.converge(&config(ONCE));
    assert_eq!(host.stat("/var/lib/hostconfig", "%a %U"), "700 root");
    host.sh(&format!("cp -a /var/lib/hostconfig /srv/good; cd /var/lib/hostconfig; {damage}"));
    let state = || host.sh("find /var/lib/hostconfig -type f -exec sha256sum {} + | sort");
    let before = state();
    for _ in 0..2 {
        assert_turned_away(&host, &config(ONCE), reason);
        assert_eq!((state(), host.lines("/srv/runs")), (before.clone(), 1), "{damage}");
    }
    host.sh("cp -a /srv/good/. /var/lib/hostconfig");
    host.unchanged(&config(ONCE));
}

#[test]
fn damaged_state_is_reported_left_intact_and_reruns_nothing() {
    for damage in [
        "truncate -s 20 journal.json",
        "truncate -s 0 journal.json",
        "sed -i s/once/onca/ journal.json",
        "rm journal.json",
        "echo junk >ledger.json",
        "echo junk >identity.json",
        "rm identity.json",
    ] {
        assert_refused_and_left_intact(damage, "StateDamaged");
    }
}

#[test]
fn state_from_a_newer_agent_is_reported_and_left_intact() {
    for file in ["identity.json", "journal.json"] {
        assert_refused_and_left_intact(
            &format!(r#"sed -i -E 's/"format": ?[0-9]+/"format":999/' {file}"#),
            "StateTooNew",
        );
    }
}

#[test]
fn a_second_agent_is_turned_away() {
    let host = Host::debian();
    let watch = host.watch(&config(ONCE));
    watch.ready();
    assert_turned_away(&host, &config(&ONCE.replace("content: a", "content: b")), "StateLocked");
    assert_eq!(host.read("/srv/a"), "a");
}

#[test]
fn a_cloned_machine_inherits_no_key_and_no_record_of_having_run() {
    let host = Host::debian();
    host.converge(&config(ONCE));
    let identity = host.read("/var/lib/hostconfig/identity.json");
    host.write("/etc/machine-id", "0123456789abcdef0123456789abcdef\n");
    host.reboot();

    host.converge(&config(ONCE)).assert_changes(&["script:once run"]);
    assert_eq!(host.lines("/srv/runs"), 2);
    let cloned = host.read("/var/lib/hostconfig/identity.json");
    assert_ne!(cloned, identity);
    for key in identity.split('"').filter(|word| word.starts_with("AGE-SECRET-KEY")) {
        assert!(!cloned.contains(key));
    }
}

#[test]
fn state_that_is_moved_from_under_the_agent_is_named_and_no_second_agent_takes_over() {
    let host = Host::debian();
    let watch = host.watch(&config(ONCE));
    watch.ready();
    for (away, back) in [
        ("mv hostconfig moved", "mv moved hostconfig"),
        // The folders go first, as the agent makes its own once the last document is back.
        ("mkdir moved; mv hostconfig/* moved", "mv moved/*/ moved/*.json hostconfig"),
    ] {
        host.sh(&format!("cd /var/lib; {away}; echo drift >/srv/a"));
        watch
            .until("it says so", |report| report.json["error"]["reason"] == "StateDamaged")
            .assert_config(
                "test",
                "StateDamaged",
                &["/var/lib/hostconfig has been", "Put it back"],
            );
        assert_turned_away(&host, &config(ONCE), "StateLocked");
        assert_eq!(host.read("/srv/a"), "drift\n");

        host.sh(&format!("cd /var/lib; {back}"));
        watch.ready();
        assert_eq!((host.read("/srv/a").as_str(), host.lines("/srv/runs")), ("a", 1));
    }
    host.sh("rmdir /var/lib/hostconfig/staging; rm /srv/a");
    eventually("a folder that held nothing is not missed", || host.exists("/srv/a"));
}

#[test]
fn whatever_stops_an_apply_is_in_its_json() {
    let host = Host::debian();
    let assert_stopped = |options: &[&str], reason: &str| {
        let report = host.run(options, &config(ONCE), 1);
        assert_eq!(report.json["error"]["reason"], reason, "{report}");
        report.assert_config("test", reason, &["/var/lib/hostconfig"]).assert_changes(&[]);
    };
    let watch = host.watch(&config(ONCE));
    watch.ready();
    assert_stopped(&[], "StateLocked");
    drop(watch);
    for (text, reason) in [("junk", "StateDamaged"), (r#"{"format": 999}"#, "StateTooNew")] {
        host.write("/var/lib/hostconfig/journal.json", text);
        assert_stopped(&[], reason);
        assert_stopped(&["--audit"], reason);
    }
    let error = host.fail(&config("files: [{path: relative}]")).json["error"].take();
    assert!(
        error["reason"] == "InvalidSpec" && error.to_string().contains("files[0].path"),
        "{error}"
    );
}
