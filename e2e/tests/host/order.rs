//! What comes before what, within a config and between configs.

use hostconfig_e2e::Host;

use crate::{agent::*, fixtures::*};

#[test]
fn without_edges_the_order_is_by_kind_and_then_as_listed() {
    let host = Host::debian();
    host.package(&["app", "1.0"]);
    host.unit_file("app.service", &unit_text(""));
    host.converge(&config(
        "
        services: [{name: app, state: Running}]
        scripts:
          - {name: z, run: 'test -e /srv/a; sleep 0.3; touch /srv/z-ran; test ! -e /run/app.starts'}
          - {name: a, run: test -e /srv/z-ran}
        files: [{path: /srv/z, content: a}, {path: /srv/a, content: a}]
        packages: [{name: app}]",
    ))
    .assert_changes(&[
        "package:app install",
        "file:/srv/z create",
        "file:/srv/a create",
        "script:z run",
        "script:a run",
        "service:app start",
    ]);
}

#[test]
fn written_edges_reverse_that_order() {
    let host = Host::debian();
    host.package(&["app", "1.0"]);
    host.unit_file("app.service", &unit_text(""));
    host.converge(&config(
        "
        packages: [{name: app, requires: [{file: /etc/apt/keyrings/a.asc}, {file: /srv/a}]}]
        files:
          - {path: /srv/a, content: a, requires: [{script: a}]}
          - {path: /etc/apt/keyrings/a.asc, content: '', requires: [{file: /srv/a}]}
        scripts: [{name: a, run: systemctl is-active app, requires: [{service: app}]}]
        services: [{name: app, state: Running}]",
    ))
    .assert_changes(&[
        "service:app start",
        "script:a run",
        "file:/srv/a create",
        "file:/etc/apt/keyrings/a.asc create",
        "package:app install",
    ]);
}

#[test]
fn a_file_follows_its_parent_and_a_service_its_unit_file() {
    let host = Host::debian();
    let manifest = config(
        r#"
        files:
          - {path: /srv/link/a, content: a}
          - {path: /srv/real, type: Directory, mode: '0700'}
          - {path: /srv/link, type: Symlink, linkTarget: real, requires: [{file: /srv/real}]}
          - path: /etc/systemd/system/app.service
            content: "[Service]\nExecStart=/bin/sleep infinity\n"
            requires: [{script: gate}]
        scripts: [{name: gate, run: test -e /var/tmp/open}]
        services: [{name: app, state: Running}]"#,
    );
    host.fail(&manifest)
        .assert_changes(&[
            "file:/srv/real create",
            "file:/srv/link create",
            "file:/srv/link/a create",
            "script:gate run",
        ])
        .assert_reason("service:app", "Blocked", &[]);
    assert_eq!(host.read("/srv/real/a"), "a");
    host.open_gate();
    host.converge(&manifest);
    assert!(host.is_active("app"));
}

#[test]
fn an_automatic_edge_yields_to_a_written_one() {
    let host = Host::debian();
    host.converge(&config(
        "
        files:
          - {path: /srv/in, type: Directory, mode: '0700', requires: [{file: /srv/in/a}]}
          - {path: /srv/in/a, content: a}",
    ))
    .assert_changes(&["file:/srv/in/a create", "file:/srv/in update mode"]);
}

#[test]
fn a_failure_blocks_only_its_dependents_and_recovers_without_help() {
    let host = Host::debian();
    let watch = host.watch(&config(
        "
        scripts: [{name: flaky, run: test -e /var/tmp/open}, {name: free, run: touch /srv/free}]
        files: [{path: /srv/blocked, content: a, requires: [{script: flaky}]}]",
    ));
    let report = watch.until("a second attempt", |report| {
        report.resource("script:flaky")["attempts"].as_u64() >= Some(2)
    });
    report.assert_config("test", "ScriptFailed", &["script:flaky"]);
    assert_eq!(report.resource("file:/srv/blocked")["blockedBy"], "script:flaky");
    assert!(host.exists("/srv/free") && !host.exists("/srv/blocked"));

    host.open_gate();
    watch.ready();
    assert!(host.exists("/srv/blocked"));
}

#[test]
fn a_config_waits_for_those_it_depends_on() {
    let host = Host::debian();
    let app = named("app", "dependsOn: [{name: base}]\nfiles: [{path: /srv/a, content: a}]");
    host.fail(&app).assert_config("app", "WaitingForDependency", &["base"]);
    let both = app + &named("base", "scripts: [{name: a, run: test -e /var/tmp/open}]");
    host.fail(&both).assert_config("app", "WaitingForDependency", &["base"]);
    assert!(!host.exists("/srv/a"));

    host.open_gate();
    host.converge(&both).assert_changes(&["script:a run", "file:/srv/a create"]);
}

#[test]
fn a_needed_reboot_is_reported_and_left_to_the_user() {
    let host = Host::debian();
    let manifest = config(
        "
        files:
          - {path: /srv/drain, content: a, disruption: Drain}
          - {path: /srv/reboot, content: a, disruption: Reboot}",
    );
    let boot = host.boot_id();
    for _ in 0..2 {
        host.fail(&manifest).assert_config("test", "RebootRequired", &[]);
    }
    assert!(host.exists("/srv/drain") && host.exists("/srv/reboot") && host.boot_id() == boot);
    host.reboot();
    host.unchanged(&manifest);
    host.converge(&config(
        "removalPolicy: Retain\nfiles: [{path: /srv/other, content: a, disruption: Reboot, rebootIf: 'false'}]",
    ));
}
