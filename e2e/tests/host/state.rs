//! The state directory, and hosts that lack what the agent uses.

use hostconfig_e2e::Host;

use crate::{agent::*, fixtures::*};

const ONCE: &str = "
    files: [{path: /srv/a, content: a}]
    scripts: [{name: once, run: echo >>/srv/runs}]";

#[track_caller]
fn assert_turned_away(host: &Host, manifest: &str, reason: &str) {
    let output = host.try_apply(&[], manifest);
    let named = output.stderr.contains(reason) && output.stderr.contains("/var/lib/hostconfig");
    assert!(output.code == Some(1) && named, "{output}");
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

const ALL_KINDS: &str = "
    packages: [{name: curl}]
    files: [{path: /srv/a, content: a}]
    scripts: [{name: a, run: 'true'}]
    services: [{name: dbus, state: Running}]";

#[test]
fn with_another_package_manager_the_rest_still_converges() {
    let host = Host::debian();
    host.sh(
        "echo ID=alpine >/usr/lib/os-release; rm -r /usr/bin/apt-get /usr/bin/dpkg /var/lib/dpkg",
    );
    host.fail(&config(ALL_KINDS))
        .assert_reason("package:curl", "Unsupported", &["alpine"])
        .assert_changes(&["file:/srv/a create", "script:a run"]);
}

#[test]
fn without_systemd_files_still_converge() {
    let host = Host::debian();
    let hidden = "mount -t tmpfs tmpfs /run; exec hostconfig-agent apply --output json -";
    let output =
        host.try_exec(&["unshare", "--mount", "sh", "-ec", hidden], config(ALL_KINDS).as_bytes());
    assert_eq!(output.code, Some(1), "{output}");
    Report::of(&output)
        .assert_reason("service:dbus", "Unsupported", &["systemd"])
        .assert_reason("script:a", "Unsupported", &["systemd"])
        .assert_changes(&["file:/srv/a create"]);
}
