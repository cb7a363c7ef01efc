//! What a plan finds out about packages and validators, with no change to the host.

use hostconfig_e2e::Host;

use crate::{agent::*, fixtures::*};

on_apt_and_dnf!(a_plan_names_what_cannot_be_had_and_so_does_apply_without_noise);

fn snapshot(host: &Host) -> String {
    host.sh("find /etc /srv /var/lib/dpkg /var/lib/apt /var/lib/hostconfig -printf '%p %i %m %s %T@\\n' 2>&1 | sort | sha256sum")
}

fn a_plan_names_what_cannot_be_had_and_so_does_apply_without_noise(host: &Host) {
    host.package(&["library", "1.0-1", "--no-refresh"]);
    host.package(&["pinned", "1.0-1", "--no-refresh"]);
    host.package(&["program", "1.0-1", "--depends", "library"]);
    host.package(&["webserver", "1.0-1"]);
    host.install("program");
    let before = snapshot(host);
    let manifest = config(
        "packages: [{name: websrever}, {name: pinned, version: 2.0-1}, {name: webserver}, {name: library, state: Absent}]",
    );
    host.run(&["--audit"], &manifest, 2)
        .assert_planned(
            "package:websrever",
            "fail",
            &["PackageNotFound", "Did you mean webserver?"],
        )
        .assert_planned("package:pinned", "fail", &["VersionNotFound", "1.0-1"])
        .assert_planned("package:webserver", "install", &[])
        .assert_planned("package:library", "remove", &[]);
    host.run(&["--audit", "--validate"], &manifest, 2).assert_planned(
        "package:library",
        "fail",
        &["would also remove program"],
    );
    let later = config(
        "scripts: [{name: repository, run: 'true'}]\npackages: [{name: new, requires: [{script: repository}]}]",
    );
    host.run(&["--audit"], &later, 2).assert_planned(
        "package:new",
        "install",
        &["unknown until script:repository"],
    );
    assert_eq!((snapshot(host), host.version("webserver")), (before, String::new()));

    let report = host.fail(&config("packages: [{name: websrever}]"));
    report.assert_reason("package:websrever", "PackageNotFound", &["Did you mean webserver?"]);
    assert!(report.resource("package:websrever")["output"].is_null(), "{report}");

    host.sh("rm -rf /var/lib/apt/lists/* /var/cache/dnf /var/cache/libdnf5");
    host.run(&["--audit"], &config("packages: [{name: webserver}]"), 2).assert_planned(
        "package:webserver",
        "install",
        &["no package index"],
    );
}

#[test]
fn validators_run_on_request_on_a_copy() {
    let host = Host::debian();
    host.sh("cd /srv; echo good >edited; echo good >beside");
    let manifest = config(
        r#"
        packages: [{name: haproxy}]
        files:
          - {path: /srv/new/bad, content: bad, validate: 'grep -H good "$1" || { echo "$1: not good"; exit 3; }'}
          - {path: /srv/good, content: good, mode: '0640', validate: 'grep good "$1" "${1%/*}/beside"; test $(stat -c %a "$1") = 640'}
          - {path: /srv/early, content: a, validate: 'haproxy -c -f "$1"'}
        fileEdits:
          - {name: edit, path: /srv/edited, line: {value: bad}, validate: '! grep bad "$1"'}"#,
    );
    let before = snapshot(&host);
    assert!(!host.run(&["--audit"], &manifest, 2).plan().concat().contains("fail"));
    host.run(&["--audit", "--validate"], &manifest, 2)
        .assert_planned(
            "file:/srv/new/bad",
            "fail",
            &["ValidationFailed", "exited 3", "\"/srv/new/bad: not good"],
        )
        .assert_planned("file:/srv/good", "create", &[])
        .assert_planned("file:/srv/early", "create", &["unknown until package:haproxy"])
        .assert_planned("fileEdit:edit", "fail", &["ValidationFailed"]);
    assert_eq!(snapshot(&host), before);
    host.assert_no_jobs();
}
