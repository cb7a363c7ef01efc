//! Repositories beside what others have defined.

use hostconfig_e2e::Host;
use serde_json::{Value, json};

use crate::{
    agent::*,
    fixtures::*,
    supplies::{Supplies, WEB},
};

fn repositories(all: Value) -> String {
    reverting("test", &format!("repositories: {all}"))
}

#[test]
fn dnf_goes_by_the_id_and_revert_keeps_what_others_have_added() {
    let host = Host::rhel();
    let section = |id: &str| format!("[{id}]\nname={id}\nbaseurl=file:///srv/lab/rpms\n\n");
    let files = [
        ("vendor", "vendor security"),
        ("tool", "stable nightly"),
        ("a", "moved"),
        ("shared", "guest"),
    ];
    for (file, ids) in files {
        host.write(
            &format!("/etc/yum.repos.d/{file}.repo"),
            String::from_iter(ids.split(' ').map(section)),
        );
    }
    let all_files = || host.sh("grep -r . /etc/yum.repos.d | sort");
    let enabled = || host.sh("dnf -q repolist | sed '1d; s/ .*//' | xargs");
    let at_first = all_files();
    host.package(&["app", "1.0-1"]);
    host.sh("cp -r /srv/lab/rpms /srv/ours");
    host.converge(&repositories(json!([
        {"name": "vendor", "state": "Absent"},
        {"name": "nightly", "state": "Absent"},
        {"name": "stable", "state": "Absent"},
        {"name": "moved", "url": "file:///srv/ours"},
        {"name": "shared", "url": "file:///srv/ours"},
    ])));
    assert_eq!(enabled(), "guest lab moved security shared");
    assert!(host.sh("dnf -q repoinfo moved").contains("file:///srv/ours"));

    host.sh("printf '[later]\nbaseurl=file:///srv/ours\n' >>/etc/yum.repos.d/moved.repo");
    host.converge(&repositories(json!([])));
    assert_eq!(enabled(), "guest lab later moved nightly security stable vendor");
    host.sh("rm /etc/yum.repos.d/moved.repo");
    assert_eq!(all_files(), at_first);

    host.sh("echo computed >/etc/dnf/vars/id");
    host.write("/etc/yum.repos.d/a.repo", section("$id"));
    host.fail(&repositories(json!([{"name": "computed", "state": "Absent"}]))).assert_reason(
        "repository:computed",
        "Overridden",
        &["a.repo"],
    );
    host.sh("echo reposdir=/etc/elsewhere >>/etc/dnf/dnf.conf");
    host.fail(&repositories(json!([{"name": "unread", "url": "file:///srv/ours"}]))).assert_reason(
        "repository:unread",
        "NotInEffect",
        &["reposdir"],
    );
}

#[test]
fn apt_is_asked_about_other_sources_and_pins() {
    let host = Host::debian();
    let key = host.signing_key("vendor");
    host.serve();
    let (url, theirs) = (format!("{WEB}/vendor"), "/etc/apt/sources.list.d/editor.list");
    let adds_source = format!("echo 'deb [signed-by=/etc/own.asc] {url} /' >{theirs}");
    host.signed_repository(
        "vendor",
        &["editor", "1.0-1", "--postinst", &adds_source],
        "vendor",
        false,
    );
    let vendor = json!({"name": "vendor", "url": url, "key": key, "priority": 600});

    // The host has no index of the repository yet.
    let pin = "/etc/apt/preferences.d/a-theirs";
    host.write(pin, "Package: *\nPin: origin 127.0.0.1\nPin-Priority: 100\n");
    let watch = host.watch(&super::vendor(vendor.clone(), "editor"));
    watch.reason("repository:vendor", "Overridden").assert_reason(
        "repository:vendor",
        "Overridden",
        &[pin],
    );
    host.sh(&format!("rm {pin}"));
    watch.until("the clash is reported", |it| it.to_string().contains(theirs));
    assert_eq!(host.version("editor"), "1.0-1");
    host.sh(&format!("rm {theirs}"));
    watch.ready();
    drop(watch);

    let keyring = "/etc/apt/keyrings/hostconfig-vendor.asc";
    host.write(theirs, format!("deb [signed-by={keyring}] {url} /\n"));
    host.converge(&repositories(json!([vendor])));
    host.fail(&repositories(json!([{"name": "vendor", "state": "Absent", "url": url}])))
        .assert_reason("repository:vendor", "NotInEffect", &[theirs]);
    host.sh("apt-get update -o APT::Update::Error-Mode=any");
}

#[test]
fn a_declared_repository_keeps_the_packages_out_that_the_host_had_excluded() {
    let host = Host::rhel();
    host.package(&["app", "1.0-1"]);
    host.package(&["kept-out", "1.0-1"]);
    host.write(
        "/etc/yum.repos.d/a.repo",
        "[ours]\nbaseurl=file:///srv/old\nexclude=a\n  kept-out\ncost=1\n",
    );
    host.converge(&repositories(json!([{"name": "ours", "url": "file:///srv/lab/rpms"}])));
    let offered = host.sh("dnf -q --repo=ours repoquery --qf '%{name}' app kept-out");
    assert_eq!(offered, "app");
}
