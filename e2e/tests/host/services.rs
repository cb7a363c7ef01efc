//! systemd units.

mod dependencies;
mod in_effect;
mod node;

use hostconfig_e2e::{Host, consistently};

use crate::{agent::*, fixtures::*};

fn services(list: &str) -> String {
    config(&format!("services: [{list}]"))
}

#[test]
fn a_unit_is_started_stopped_enabled_and_masked() {
    let host = Host::debian();
    // Each step builds on the fields that the step before it has set.
    let services = |list: &str| services(list) + "  removalPolicy: Retain\n";
    host.write("/usr/lib/systemd/system/app.service", unit_text(""));
    for (fields, action, state) in [
        ("state: Running, enabled: true", "enable, start", "active enabled"),
        ("enabled: false", "disable", "active disabled"),
        ("state: Stopped, masked: true", "stop, mask", "inactive masked"),
    ] {
        host.converge(&services(&format!("{{name: app, {fields}}}")))
            .assert_changes(&[&format!("service:app {action}")]);
        assert_eq!(host.sh("echo $(systemctl is-active app) $(systemctl is-enabled app)"), state);
    }
    host.fail(&services("{name: app, state: Running}")).assert_reason(
        "service:app",
        "UnitMasked",
        &["masked: false"],
    );
    host.converge(&services("{name: app, state: Running, masked: false}"));
    assert!(host.is_active("app"));
}

#[test]
fn a_missing_unit_matters_only_when_it_must_run() {
    let host = Host::debian();
    host.unit_file("haproxy.service", &unit_text(""));
    host.unchanged(&services("{name: haprxy, state: Stopped, enabled: false}, {name: other}"));
    host.fail(&services("{name: haprxy, state: Running}")).assert_reason(
        "service:haprxy",
        "UnitNotFound",
        &["haproxy"],
    );
    let refusal = host.try_apply(&[], &services("{name: getty@, state: Running}")).expect_failure();
    assert!(refusal.contains("name an instance"), "{refusal}");
}

#[test]
fn units_are_found_by_asking_systemd() {
    let host = Host::debian();
    host.package(&["packaged", "1.0", "--unit", &format!("packaged.service={}", unit_text(""))]);
    host.write("/opt/linked.service", unit_text(""));
    host.write("/usr/lib/systemd/system/real.service", unit_text(""));
    host.write("/etc/systemd/system/many@.service", unit_text(""));
    host.write("/etc/init.d/legacy", "#!/bin/sh\n### BEGIN INIT INFO\n# Provides: legacy\n# Default-Start: 2 3 4 5\n# Default-Stop: 0 1 6\n### END INIT INFO\n");
    host.sh("chmod +x /etc/init.d/legacy; ln -s real.service /usr/lib/systemd/system/alias.service; systemctl link /opt/linked.service");
    let names = ["packaged", "linked", "alias", "legacy", "many@one"];
    let list =
        names.map(|name| format!("{{name: {name}, state: Running, enabled: true}}")).join(", ");
    host.converge(&config(&format!("packages: [{{name: packaged}}]\nservices: [{list}]")));
    for name in ["packaged", "linked", "real", "legacy", "many@one"] {
        assert_eq!(
            host.sh(&format!("systemctl is-active {name}; systemctl is-enabled {name}")),
            "active\nenabled"
        );
    }
}

#[test]
fn stopped_goes_by_the_unit_and_spares_a_process_of_the_same_name() {
    let host = Host::debian();
    host.running("sleep", "");
    host.running("outsider", "");
    host.converge(&services("{name: sleep, state: Stopped}"))
        .assert_changes(&["service:sleep stop"]);
    assert!(!host.is_active("sleep") && host.is_active("outsider"));
}

#[test]
fn what_the_agent_needs_to_live_can_be_restarted_but_not_stopped() {
    let host = Host::debian();
    host.running("kubelet", "");
    host.sh("ln -s kubelet.service /etc/systemd/system/nickname.service; systemctl daemon-reload");
    for (name, fields) in [
        ("kubelet", "state: Stopped"),
        ("kubelet.service", "masked: true"),
        ("nickname", "state: Stopped"),
        ("dbus.socket", "state: Stopped"),
    ] {
        host.fail(&services(&format!("{{name: {name}, {fields}}}"))).assert_reason(
            &format!("service:{}", name.trim_end_matches(".service")),
            "Protected",
            &[],
        );
    }
    host.fail(&config("packages: [{name: containerd, state: Absent}]")).assert_reason(
        "package:containerd",
        "Protected",
        &[],
    );
    assert!(
        host.is_active("kubelet") && host.is_active("dbus") && host.exists("/usr/bin/containerd")
    );

    host.converge(&config(
        "
        files: [{path: /etc/kubelet.conf, content: a}]
        services: [{name: kubelet, restartOn: [{file: /etc/kubelet.conf}]}]",
    ));
    assert_eq!(host.starts("kubelet"), 2);
}

#[test]
fn a_change_reloads_what_can_reload_restarts_the_rest_and_starts_nothing() {
    let host = Host::debian();
    host.running("able", RELOADS);
    host.running("both", RELOADS);
    host.running("unable", "");
    host.unit_file("idle.service", &unit_text(""));
    let manifest = config(
        "
        files: [{path: /srv/a, content: a, mode: '0644'}]
        services:
          - {name: able, state: Running, enabled: true, reloadOn: [{file: /srv/a}]}
          - {name: both, reloadOn: [{file: /srv/a}], restartOn: [{file: /srv/a}]}
          - {name: unable, state: Running, reloadOn: [{file: /srv/a}]}
          - {name: idle, restartOn: [{file: /srv/a}]}",
    );
    host.converge(&manifest);
    assert_eq!(["able", "both", "unable", "idle"].map(|unit| host.starts(unit)), [1, 2, 2, 0]);
    assert_eq!([host.lines("/run/able.reloads"), host.lines("/run/both.reloads")], [1, 0]);

    host.converge(&manifest.replace("0644", "0600")).assert_changes(&["file:/srv/a update mode"]);
}

#[test]
fn a_reload_that_haproxy_refuses_is_not_ready_although_systemd_reports_success() {
    let host = Host::debian();
    let listen = "$s = IO::Socket::INET->new(LocalPort => 8100, Listen => 1); sleep";
    host.write("/srv/listen.pl", listen);
    host.running(
        "squatter",
        "ExecStart=\nExecStart=/usr/bin/perl -MIO::Socket::INET /srv/listen.pl",
    );
    let on = |port: u16| {
        config(&format!(
            r#"
            packages: [{{name: haproxy}}]
            files:
              - path: /etc/haproxy/haproxy.cfg
                content: "frontend web\n  bind :{port}\n  timeout client 5s\n"
                requires: [{{package: haproxy}}]
            services: [{{name: haproxy, state: Running, reloadOn: [{{file: /etc/haproxy/haproxy.cfg}}]}}]"#
        ))
    };
    host.converge(&on(8080));
    host.fail(&on(8100)).assert_reason("service:haproxy", "UnitFailed", &["refused the reload"]);
    host.converge(&on(8081));
}

const GUARDED: &str = "
    files: [{path: /srv/a, content: a}]
    scripts: [{name: between, check: test -e /var/tmp/open, run: 'RUN', requires: [{file: /srv/a}]}]
    services: [{name: app, state: Running, restartOn: [{file: /srv/a}], requires: [{script: between}]}]";

#[test]
fn a_restart_stays_owed_through_a_failure() {
    let host = Host::debian();
    host.running("app", "");
    let manifest = config(&GUARDED.replace("RUN", "false"));
    host.fail(&manifest).assert_reason("service:app", "Blocked", &["script:between"]);
    assert_eq!((host.read("/srv/a").as_str(), host.starts("app")), ("a", 1));

    host.open_gate();
    host.converge(&manifest).assert_changes(&["service:app restart"]);
    assert_eq!(host.starts("app"), 2);
}

#[test]
fn a_restart_stays_owed_through_a_kill() {
    let host = Host::debian();
    host.running("app", "");
    let manifest = config(&GUARDED.replace("RUN", GATE));
    let watch = host.watch(&manifest);
    host.wait_at_gate();
    drop(watch);
    assert_eq!((host.read("/srv/a").as_str(), host.starts("app")), ("a", 1));

    host.open_gate();
    host.converge(&manifest);
    assert_eq!(host.starts("app"), 2);
}

#[test]
fn a_unit_that_dies_a_second_after_starting_is_never_ready() {
    for policy in ["no", "always"] {
        let host = Host::debian();
        let unit = format!(
            "[Service]\nRestart={policy}\nExecStart=/bin/sh -c 'echo port in use; sleep 1; exit 1'\n"
        );
        host.unit_file("app.service", &unit);
        let watch = host.watch(&services("{name: app, state: Running}"));
        watch.reason("service:app", "UnitFailed").assert_reason(
            "service:app",
            "UnitFailed",
            &["port in use"],
        );
        consistently(QUIET, "no report says Ready", || {
            !watch.reports().iter().any(Report::is_ready)
        });
    }
}

#[test]
fn a_first_drop_in_costs_one_daemon_reload_and_then_the_restart() {
    let host = Host::debian();
    host.running("app", "");
    host.write("/etc/systemd/system-generators/count", "#!/bin/sh\necho >>/run/daemon-reloads\n");
    host.sh("chmod +x /etc/systemd/system-generators/count");
    let manifest = config(
        r#"
        files:
          - {path: /etc/systemd/system/app.service.d/a.conf, content: "[Service]\nEnvironment=DROP=in\n"}
          - {path: /srv/a, content: first}
        services:
          - name: app
            state: Running
            restartOn: [{file: /etc/systemd/system/app.service.d/a.conf}, {file: /srv/a}]"#,
    );
    host.converge(&manifest);
    assert_eq!((host.lines("/run/daemon-reloads"), host.starts("app")), (1, 2));
    assert!(
        host.read(&format!("/proc/{}/environ", host.unit_property("app", "MainPID")))
            .contains("DROP=in")
    );

    host.converge(&manifest.replace("first", "second"));
    assert_eq!((host.lines("/run/daemon-reloads"), host.starts("app")), (1, 3));
}

#[test]
fn enabling_a_static_or_indirect_unit_is_a_remark_and_no_change() {
    let host = Host::debian();
    let service = "[Service]\nExecStart=/bin/sleep infinity\n";
    host.unit_file("fixed.service", service);
    host.unit_file("other.service", &unit_text(""));
    host.unit_file("indirect.service", &format!("{service}[Install]\nAlso=other.service\n"));
    let report =
        host.converge(&services("{name: fixed, enabled: true}, {name: indirect, enabled: true}"));
    for name in ["service:fixed", "service:indirect"] {
        assert_eq!(report.assert_reason(name, "UnitStatic", &[]).resource(name)["ready"], true);
    }
}

#[test]
fn five_notifiers_restart_once_even_at_the_start_limit() {
    let host = Host::debian();
    host.running("app", "[Unit]\nStartLimitBurst=3\nStartLimitIntervalSec=1h");
    let each = |shape: &str| {
        (1..=5).map(|n| shape.replace('N', &n.to_string())).collect::<Vec<_>>().join(", ")
    };
    let (files, triggers) = (each("{path: /srv/N, content: first}"), each("{file: /srv/N}"));
    let manifest = config(&format!(
        "files: [{files}]\nservices: [{{name: app, state: Running, restartOn: [{triggers}]}}]"
    ));
    host.converge(&manifest);
    assert_eq!(host.starts("app"), 2);

    // Still running, but the next start would be refused.
    host.sh("systemctl reset-failed app; for n in 1 2 3; do systemctl restart app; done; rm /run/app.starts");
    host.converge(&manifest.replace("first", "second"));
    assert_eq!(host.starts("app"), 1);

    host.sh("while systemctl restart app; do :; done; rm /run/app.starts");
    host.converge(&manifest);
    assert!(host.is_active("app") && host.starts("app") == 1);
}

#[test]
fn a_finished_oneshot_counts_as_running() {
    let host = Host::debian();
    let oneshot = "[Service]\nType=oneshot\nExecStart=/bin/sh -c 'echo >>/run/%N.starts'\n";
    host.unit_file("plain.service", oneshot);
    host.unit_file("remains.service", &format!("{oneshot}RemainAfterExit=yes\n"));
    host.converge(&services("{name: plain, state: Running}, {name: remains, state: Running}"));
    assert_eq!([host.starts("plain"), host.starts("remains")], [1, 1]);
}

#[test]
fn stopping_a_socket_activated_unit_names_the_socket_and_does_not_loop() {
    let host = Host::debian();
    host.unit_file("app.socket", "[Socket]\nListenStream=127.0.0.1:7000\n");
    host.unit_file("app.service", &unit_text(""));
    // Nothing accepts the connection, so it starts the service again after every stop.
    host.sh(
        "systemctl start app.socket; bash -c 'echo >/dev/tcp/127.0.0.1/7000'; systemctl start app",
    );
    let watch = host.watch(&services("{name: app, state: Stopped}"));
    watch.reason("service:app", "SocketActivated").assert_reason(
        "service:app",
        "SocketActivated",
        &["app.socket"],
    );
    consistently(QUIET * 2, "no stop loop", || host.starts("app") <= 2);
    drop(watch);

    host.converge(&services("{name: app, state: Stopped}, {name: app.socket, state: Stopped}"));
    assert!(!host.is_active("app") && !host.is_active("app.socket"));
}

#[test]
fn disabling_keeps_the_link_that_a_unit_is_known_by() {
    let host = Host::debian();
    let aliased = |alias: &str| format!("{}[Install]\nAlias={alias}.service\n", unit_text(""));
    host.write("/srv/linked.service", aliased("extra"));
    host.write("/srv/each@.service", unit_text(""));
    host.write("/srv/reverted.service", unit_text(""));
    host.unit_file("plain.service", &aliased("nickname"));
    host.sh("systemctl link /srv/*.service; systemctl enable --now linked each@a plain");
    let names = ["linked", "each@a", "nickname"];
    let disabled =
        names.map(|name| format!("{{name: {name}, state: Running, enabled: false}}")).join(", ");

    host.converge(&services(&format!(
        "{disabled}, {{name: reverted, enabled: true, removalPolicy: Revert}}"
    )));
    host.converge(&services(&disabled)).assert_changes(&["service:reverted revert: disable"]);
    host.reboot();
    for name in names.into_iter().chain(["reverted"]) {
        let state = ["LoadState", "ActiveState"].map(|property| host.unit_property(name, property));
        assert_eq!(state, ["loaded", "inactive"], "{name}");
    }

    host.converge(&services(&disabled.replace("false", "true")));
    host.reboot();
    assert!(names.iter().all(|name| host.is_active(name)));
}

#[test]
fn a_unit_that_keeps_crashing_has_failed_and_is_not_contested() {
    let host = Host::debian();
    let unit =
        "[Service]\nExecStart=/bin/sh -c 'sleep 3; echo no backend; exit 1'\nRestart=always\n";
    host.write("/etc/systemd/system/app.service", unit);
    let watch = host.watch(&services("{name: app, state: Running}"));
    let report = watch.until("it has failed", |it| it.config("test")["phase"] == "Failed");
    report.assert_reason("service:app", "UnitFailed", &["no backend"]);
    assert!(watch.reports().iter().all(|it| !it.has("service:app", "Contested")));
}
