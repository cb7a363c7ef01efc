//! Versions that leave the repositories before they are needed.

use hostconfig_e2e::Host;
use serde_json::json;

use super::{frozen, refresh, with};
use crate::{
    fixtures::{Fixtures, on_apt_and_dnf},
    rollback::node::{Node, not_undone, reason},
};

const FILES: &str = "cd /; find opt/app etc/app usr/lib/app -printf '%p %y %m %u %l\\n' -type f -exec cksum {} \\; | sort";

fn empty_own_repository(host: &Host) {
    host.sh("rm -f /srv/lab/own/*.deb; rm -rf /srv/lab/rpms/noarch /var/cache/apt/archives/*.deb");
    host.package(&["other", "1-1"]);
}

fn a_version_that_no_mirror_has_comes_back_with_its_files_and_keeps_an_edit_for_good(host: &Host) {
    let mut node = Node::new(host, "5m");
    let contents = |version: &str| {
        [
            ("--conffile", format!("/etc/app/edited={version}")),
            ("--conffile", format!("/etc/app/plain={version}")),
            ("--executable", format!("/usr/lib/app/run={version}")),
            ("--file", format!("/opt/app/only in {version}=")),
            ("--file", format!("/opt/app/{}={version}", "long".repeat(40))),
            ("--file", "/opt/app/deleted=".to_owned()),
            ("--postinst", format!("echo {version} >>/srv/configured")),
        ]
    };
    let publish = |version: &str, to: fn(&Host, &[&str])| {
        let contents = contents(version);
        let options = contents.iter().flat_map(|(option, value)| [*option, value.as_str()]);
        to(host, &[vec!["app", &format!("1:{version}-1")], options.collect()].concat());
    };
    publish("1", Host::package);
    host.install("app");
    host.sh("echo mine >/etc/app/edited; chmod 600 /etc/app/edited");
    if !host.is_rhel() {
        host.sh(
            "dpkg-divert --local --rename --add /usr/lib/app/run; echo local >/usr/lib/app/run",
        );
    }
    host.sh("rm /opt/app/deleted");
    let before = host.sh(FILES);
    publish("2", Host::security_update);
    empty_own_repository(host);

    let mut revision = frozen(&node.scan(json!({})), json!({}));
    revision["healthChecks"] =
        json!([{"name": "app", "run": "! grep 2 /etc/app/plain", "timeout": "1s"}]);
    node.is_drained = true;
    let report = node.assign(&revision);
    assert_eq!((reason(&report), not_undone(&report)), ("RolledBack", Vec::new()), "{report:#}");
    assert!(host.version("app").ends_with("1-1"));
    assert_eq!(host.sh("cat /srv/configured | xargs; rm -f /opt/app/deleted"), "1 2 1");
    assert_eq!(host.sh(FILES), before);

    revision["healthChecks"] = json!([]);
    assert_eq!(reason(&node.assign(&revision)), "Converged");
    assert_eq!(host.sh("cat /etc/app/edited /etc/app/plain"), "mine\n2");
}

fn a_frozen_version_and_its_new_dependency_outlast_their_repository(host: &Host) {
    let mut node = Node::new(host, "5m");
    with(host, &["app"]);
    host.package(&["new", "1-1", "--no-refresh"]);
    host.security_update(&["app", "1:2-1", "--depends", "new"]);
    let revision = frozen(&node.scan(json!({"purpose": "Round"})), json!({}));
    host.security_update(&[]);
    host.security_update(&["app", "1:3-1"]);
    empty_own_repository(host);
    refresh(host);

    node.is_drained = true;
    let report = node.assign(&revision);
    assert_eq!(reason(&report), "Converged", "{report:#}");
    assert!(host.version("app").ends_with("2-1") && host.version("new") == "1-1");
    if !host.is_rhel() {
        assert_eq!(host.sh("apt-mark showauto app new"), "new");
    }
}

fn a_new_node_takes_the_next_later_version_and_says_so(host: &Host) {
    let mut node = Node::new(host, "5m");
    with(host, &["app", "withdrawn"]);
    ["app", "withdrawn"].iter().for_each(|name| host.security_update(&[name, "2-1"]));
    let revision = frozen(&node.scan(json!({})), json!({"disruption": "None"}));
    host.security_update(&[]);
    host.package(&["new", "1-1", "--no-refresh"]);
    host.security_update(&["app", "3-1", "--depends", "new"]);
    host.security_update(&["app", "4-1"]);

    node.is_new = true;
    let report = node.assign(&revision);
    assert_eq!(reason(&report), "Converged", "{report:#}");
    assert_eq!(["app", "withdrawn", "new"].map(|it| host.version(it)), ["3-1", "1-1", "1-1"]);
    let remark = report["resources"][0]["message"].to_string().replace("0:", "");
    assert!(
        remark.contains("later ones: app 3-1") && remark.contains("withdrawn (the repo"),
        "{remark}"
    );
}

fn an_update_that_needs_a_package_which_is_declared_absent_is_passed_over(host: &Host) {
    let node = Node::new(host, "5m");
    with(host, &["app"]);
    host.package(&["telnetd", "1-1", "--no-refresh"]);
    host.security_update(&["app", "2-1", "--depends", "telnetd"]);
    let mut revision = frozen(&node.scan(json!({})), json!({"disruption": "None"}));
    revision["packages"] = json!([{"name": "telnetd", "state": "Absent"}]);

    let report = node.assign(&revision);
    assert_eq!(reason(&report), "Converged", "{report:#}");
    assert_eq!(["app", "telnetd"].map(|it| host.version(it)), ["1-1", ""]);
    assert!(
        report["resources"][0]["message"].to_string().contains("declares Absent"),
        "{report:#}"
    );
}

on_apt_and_dnf!(
    a_version_that_no_mirror_has_comes_back_with_its_files_and_keeps_an_edit_for_good,
    a_frozen_version_and_its_new_dependency_outlast_their_repository,
    a_new_node_takes_the_next_later_version_and_says_so,
    an_update_that_needs_a_package_which_is_declared_absent_is_passed_over,
);

#[test]
fn debians_own_packages_come_back_as_dpkg_has_verified_them() {
    let host = &Host::debian();
    let mut node = Node::new(host, "5m");
    host.install("haproxy");
    host.security_update(&[]);
    // Each next version is the real package with another number, and without halog.
    host.sh(r#"cd /tmp; apt-get download haproxy; dpkg-deb -R haproxy_*.deb next
        sed -i 's/^Version: .*/&+bad/' next/DEBIAN/control; rm next/usr/*bin/halog
        dpkg-deb -Znone -b next /srv/lab/security/pool/haproxy.deb"#);
    host.security_update(&["other", "1-1"]);
    let state = "dpkg --status haproxy; dpkg --listfiles haproxy | sort; dpkg --verify haproxy; cat /var/lib/dpkg/info/haproxy.p*";
    let before = host.sh(state);

    let mut revision = frozen(&node.scan(json!({})), json!({}));
    revision["healthChecks"] =
        json!([{"name": "halog", "run": "command -v halog", "timeout": "1s"}]);
    host.sh("rm /etc/apt/sources.list; apt-get clean; apt-get update");
    node.is_drained = true;
    let report = node.assign(&revision);
    assert_eq!((reason(&report), not_undone(&report)), ("RolledBack", Vec::new()), "{report:#}");
    assert_eq!(host.sh(state), before);
}
