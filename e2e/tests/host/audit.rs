//! Audit says what Enforce would do, and does none of it.

use hostconfig_e2e::Host;

use crate::{agent::*, fixtures::*};

on_apt_and_dnf!(audit_reports_exactly_what_enforce_then_does);

fn snapshot(host: &Host) -> String {
    host.sh("find /etc /srv /usr/lib/systemd /var/lib/dpkg /var/lib/apt -printf '%p %i %m %U %s %T@\\n' | sort | sha256sum
        if test -e /usr/bin/rpm; then rpm -qa; fi
        systemctl show -p InvocationID,ActiveState,UnitFileState app idle banned; cat /run/*.starts")
}

fn audit_reports_exactly_what_enforce_then_does(host: &Host) {
    host.package(&["old", "1.0-1", "--no-refresh"]);
    host.package(&["new", "1.0-1"]);
    host.install("old");
    host.running("app", RELOADS);
    host.running("banned", "");
    host.unit_file("idle.service", &unit_text(""));
    host.sh("cd /srv; printf a >right; printf b >wrong; touch gone");
    let manifest = config(
        "
        packages: [{name: new, version: 1.0-1, hold: true}, {name: old, state: Absent}]
        files:
          - {path: /srv/right, content: a}
          - {path: /srv/wrong, content: a, mode: '0600', owner: daemon}
          - {path: /srv/in/new, content: a}
          - {path: /srv/gone, state: Absent}
        scripts:
          - {name: once, run: touch /srv/once}
          - {name: passes, check: 'true', run: 'false'}
          - {name: notified, runOn: [{file: /srv/wrong}], run: touch /srv/notified}
          - {name: quiet, runOn: [{file: /srv/right}], run: 'false'}
        services:
          - {name: app, state: Running, reloadOn: [{file: /srv/wrong}]}
          - {name: idle, state: Running, enabled: true}
          - {name: banned, state: Stopped}",
    );
    let before = snapshot(host);
    let audit = host.run(&["--audit"], &manifest, 2);
    audit.assert_changes(&[]);
    assert_eq!(snapshot(host), before);
    assert_eq!(
        audit.plan(),
        [
            "package:new install 1.0-1, hold",
            "package:old remove",
            "file:/srv/wrong update content, mode, owner",
            "file:/srv/in/new create",
            "file:/srv/gone remove",
            "script:once run",
            "script:notified run",
            "service:app reload",
            "service:idle enable, start",
            "service:banned stop",
        ]
    );
    assert_eq!(
        audit.differences(),
        [
            "package:new: not installed, not held -> version 1.0-1, held",
            &format!(
                "package:old: version {}1.0-1 -> not installed",
                if host.is_rhel() { "0:" } else { "" }
            ),
            "file:/srv/wrong: other content, mode 0644, owner root -> the declared content, mode 0600, owner daemon",
            "file:/srv/in/new: nothing -> a file",
            "file:/srv/gone: a file -> nothing",
            "script:once: no successful run yet -> a successful run",
            "service:idle: not enabled, inactive -> enabled, running",
            "service:banned: active -> stopped",
        ]
    );
    assert_eq!(host.converge(&manifest).changes(), audit.plan());
    assert_eq!(host.run(&["--audit"], &manifest, 0).plan(), [""; 0]);
}

#[test]
fn audit_says_what_would_fail_and_what_cannot_be_known_yet() {
    let host = Host::debian();
    let report = host.run(
        &["--audit"],
        &config(
            "
        packages: [{name: haproxy}]
        files:
          - {path: /etc/haproxy/haproxy.cfg, mode: '0640', requires: [{package: haproxy}]}
        services: [{name: dbus, masked: true}]",
        ),
        2,
    );
    assert_eq!(
        report.plan(),
        ["package:haproxy install", "file:/etc/haproxy/haproxy.cfg unknown", "service:dbus fail"]
    );
    assert!(
        report.config("test")["plan"][1]["detail"].to_string().contains("package:haproxy"),
        "{report}"
    );
}

#[test]
fn a_config_in_audit_owns_nothing_and_conflicts_with_nothing() {
    let host = Host::debian();
    let manifest = named("audited", "mode: Audit\nfiles: [{path: /srv/a, content: audited}]")
        + &named("enforced", "files: [{path: /srv/a, content: enforced}]");
    let watch = host.watch(&manifest);
    watch.until("the drift shows", |report| {
        report.is_ready() && report.plan() == ["file:/srv/a update content"]
    });
    assert_eq!(host.read("/srv/a"), "enforced");
}

#[test]
fn audit_shows_what_revert_would_undo_and_forgets_nothing() {
    let host = Host::debian();
    host.converge(&config("removalPolicy: Revert\nfiles: [{path: /srv/a, content: a}]"));
    let emptied = config("removalPolicy: Revert");
    let plan = host.run(&["--audit"], &emptied, 2).plan();
    assert!(host.exists("/srv/a"));
    assert_eq!(plan, ["file:/srv/a revert: remove"]);
    assert_eq!(host.converge(&emptied).changes(), plan);
}

#[test]
fn what_was_found_is_quoted_only_where_anyone_may_read_it() {
    let host = Host::debian();
    host.sh("cd /srv; mkdir -m 700 closed; for file in open private closed/in fed; do echo 'Key hidden-'$file >$file; done
        chmod 600 private; echo 'Key shown' >open; useradd --shell /bin/sh user");
    let edit = |name: &str| {
        format!("{{name: {name}, path: /srv/{name}, line: {{match: ^Key, value: Key new}}}}")
    };
    let manifest =
        config(&format!(
            "
        vars: [{{name: secret, valueFrom: {{secretKeyRef: {{name: secret, key: key}}}}}}]
        users: [{{name: user, shell: /bin/bash, groups: [adm]}}]
        fileEdits: [{}, {}, {}, {}]
        scripts: [{{name: checked, check: echo 3 too many; exit 4, run: 'true'}}]",
            edit("open"),
            edit("private"),
            edit("closed/in"),
            edit("fed").replace("Key new", "'Key {{ vars.secret }}'"),
        )) + &source("Secret", "secret", "stringData", serde_json::json!({"key": "hidden"}));
    let report = host.run(&["--audit"], &manifest, 2);
    assert_eq!(
        report.differences(),
        [
            "user:user: shell /bin/sh, not in group adm -> shell /bin/bash, in group adm",
            "fileEdit:open: Key shown -> Key new",
            "fileEdit:private: something else, which is private -> Key new",
            "fileEdit:closed/in: something else, which is private -> Key new",
            "fileEdit:fed: something else, which is private -> the edit",
            "script:checked: a check that exited 4 -> a check that passes",
        ]
    );
    report.assert_planned("script:checked", "run", &["3 too many"]);
    assert!(!report.to_string().contains("hidden"), "{report}");
}
