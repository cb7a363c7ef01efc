//! Under the default policy, the old spec takes accounts, mounts, services and packages back.

use hostconfig_e2e::Host;

use crate::agent::*;

#[test]
fn an_account_that_was_absent_comes_back_as_it_was() {
    let host = Host::debian();
    host.sh("groupadd crew; gpasswd -a daemon crew; useradd -m -s /bin/bash -G adm,crew -c Eve eve
        echo eve:first | chpasswd; chage -M 90 eve");
    let picture =
        || host.sh("cd /etc; grep -E 'eve|crew' passwd shadow group gshadow subuid | sort");
    let present = config("users: [{name: eve}]\ngroups: [{name: crew}]");
    let absent =
        config("users: [{name: eve, state: Absent}]\ngroups: [{name: crew, state: Absent}]");
    host.converge(&present);
    for _ in 0..2 {
        let before = picture();
        host.converge(&absent);
        assert!(!host.read("/etc/passwd").contains("eve:"));
        host.converge(&present);
        assert_eq!(picture(), before);
        host.sh("echo eve:second | chpasswd; usermod -c Evelyn -G crew eve");
    }
    host.sh("usermod -L eve");
    let before = picture();
    host.converge(&config("users: []"));
    assert_eq!(picture(), before);
}

#[test]
fn a_dropped_mount_option_goes_or_is_reported() {
    let host = Host::debian();
    let with = |options: &str| {
        config(&format!(
            "mounts: [{{path: /srv/m, source: tmpfs, type: tmpfs, options: [{options}]}}]"
        ))
    };
    let shown = || host.sh("findmnt -n /srv/m");
    host.converge(&with("mode=700"));
    let before = shown();
    host.converge(&with("mode=700, size=1m, nr_inodes=100, sync, strictatime"));
    host.converge(&with("mode=700"));
    assert_eq!(shown(), before);
    for _ in 0..2 {
        host.fail(&with("")).assert_reason("mount:/srv/m", "NotInEffect", &["dropped", "mode"]);
    }
    host.sh("umount /srv/m");
    host.converge(&with(""));
}

#[test]
fn a_new_process_sees_that_a_service_keeps_crashing() {
    let host = Host::debian();
    host.write(
        "/etc/systemd/system/flaky.service",
        "[Service]\nExecStart=/bin/sh -c 'sleep 4; exit 1'\nRestart=always\n",
    );
    host.sh("systemctl daemon-reload; systemctl start flaky
        until systemctl show flaky -p NRestarts | grep -qv =0 && systemctl -q is-active flaky; do sleep 0.1; done");
    let running = config("services: [{name: flaky, state: Running}]");
    let audit = host.try_apply(&["--audit"], &running);
    assert!(audit.code != Some(0) && audit.to_string().contains("UnitFailed"), "{audit}");
    host.fail(&running).assert_reason("service:flaky", "UnitFailed", &[]);
}

#[test]
fn a_resource_is_reverted_once_separate_runs_have_all_dropped_it() {
    let host = Host::debian();
    for order in [["one", "two"], ["two", "one"]] {
        host.write("/srv/shared", "original");
        for name in ["one", "two"] {
            host.converge(&named(name, "files: [{path: /srv/shared, content: managed}]"));
        }
        assert_eq!(host.converge(&named(order[0], "files: []")).retained(), ["file:/srv/shared"]);
        assert_eq!(host.read("/srv/shared"), "managed");
        assert!(host.converge(&named(order[1], "files: []")).retained().is_empty());
        assert_eq!(host.read("/srv/shared"), "original");
    }
}

#[test]
fn a_package_goes_with_its_service_and_comes_back_enabled() {
    let host = Host::debian();
    host.converge(&config(
        r#"
        packages: [{name: haproxy}]
        services:
          - {name: haproxy, state: Running, enabled: true, dropIns: [{name: l, content: "[Service]\nNice=1\n"}]}"#,
    ));
    host.converge(&config("packages: []"));
    assert_eq!(host.sh("find /etc/systemd/system -name haproxy.service"), "");
    host.converge(&config("packages: [{name: haproxy}]"));
    assert_eq!(host.unit_property("haproxy", "UnitFileState"), "enabled");
}

#[test]
fn a_running_service_of_a_dependency_that_stays_is_listed() {
    let host = Host::debian();
    let (unit, start) =
        ("db.service=[Service]\nExecStart=/bin/sleep infinity\n", "systemctl start db");
    host.package(&["common", "1.0-1", "--unit", unit, "--postinst", start]);
    host.package(&["server", "1.0-1", "--depends", "common"]);
    host.converge(&config("packages: [{name: server}]\nservices: [{name: db, state: Running}]"));
    let report = host.converge(&config("packages: []")).to_string();
    assert!(report.contains("still running: db.service"), "{report}");
}

#[test]
fn a_dropped_unit_that_had_failed_leaves_no_failure_behind() {
    let host = Host::debian();
    host.sh("systemd-run --unit=theirs --wait false || true");
    host.fail(&config(
        r#"services: [{name: ours, state: Running, unit: "[Service]\nExecStart=/bin/false\n"}]"#,
    ));
    host.converge(&config("services: []"));
    assert_eq!(host.sh("systemctl --failed --plain --no-legend | cut -d' ' -f1"), "theirs.service");
}
