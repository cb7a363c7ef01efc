//! Package repositories: signed ones, and those that can't be reached.

mod neighbours;

use hostconfig_e2e::Host;
use serde_json::{Value, json};

use crate::{
    agent::{self, *},
    fixtures::*,
    supplies::{Supplies, WEB},
};

on_apt_and_dnf!(
    nothing_is_installed_until_a_new_repository_has_been_read,
    a_signed_repository_is_installed_from_and_a_wrong_key_breaks_nothing
);

/// The path and text of a file that defines the repository in `/srv/NAME`.
fn source(host: &Host, name: &str) -> (String, String) {
    if host.is_rhel() {
        let text =
            format!("[{name}]\nbaseurl=file:///srv/{name}\ngpgcheck=0\nskip_if_unavailable=1\n");
        (format!("/etc/yum.repos.d/{name}.repo"), text)
    } else {
        let text = format!("deb [trusted=yes] copy:/srv/{name} ./\n");
        (format!("/etc/apt/sources.list.d/{name}.list"), text)
    }
}

fn nothing_is_installed_until_a_new_repository_has_been_read(host: &Host) {
    let own = if host.is_rhel() { "/srv/lab/rpms" } else { "/srv/lab/own" };
    host.package(&["app", "2.0-1", "--no-refresh"]);
    host.sh(&format!("cp -r {own} /srv/away; find {own} -name 'app*' -delete"));
    host.package(&["app", "1.0-1"]);
    // This one is none of ours, and never comes back.
    let (path, text) = source(host, "defunct");
    host.write(&path, text);

    let (path, text) = source(host, "vendor");
    let manifest =
        config(&format!("packages: [{{name: app}}]\nfiles: [{{path: {path}, content: {text:?}}}]"));
    for _ in 0..2 {
        let report = host.fail(&manifest);
        let message = report
            .assert_reason("package:app", "RefreshFailed", &[])
            .resource("package:app")["message"]
            .to_string();
        assert!(message.contains("vendor") && !message.contains("defunct"), "{report}");
        assert_eq!(host.version("app"), "");
    }

    let watch = host.watch(&manifest);
    watch.reason("package:app", "RefreshFailed");
    host.sh("mv /srv/away /srv/vendor");
    watch.ready();
    assert_eq!(host.version("app"), "2.0-1");
    drop(watch);
    host.unchanged(&manifest);
}

fn vendor(repository: Value, package: &str) -> String {
    let packages = json!([{"name": package}]);
    from_json(
        "test",
        &json!({"removalPolicy": "Retain", "repositories": [repository], "packages": packages}),
    )
}

fn a_signed_repository_is_installed_from_and_a_wrong_key_breaks_nothing(host: &Host) {
    let (right, wrong) = (host.signing_key("right"), host.signing_key("wrong"));
    host.serve();
    let settings = || {
        host.sh("grep -r . /etc/apt /etc/yum.repos.d /etc/pki/rpm-gpg 2>/dev/null | sort; ls /var/tmp | grep hostconfig || true")
    };
    let at_first = settings();
    let refresh = if host.is_rhel() {
        "dnf -y --refresh makecache"
    } else {
        "apt-get update -o APT::Update::Error-Mode=any"
    };
    for (name, signs_packages) in [("packages", true), ("index", false)] {
        host.signed_repository(name, &[name, "1.0-1"], "right", signs_packages);
        let at =
            |url: &str, key: &str| json!({"name": name, "url": format!("{WEB}/{url}"), "key": key});
        let before = settings();
        for bad in [at(name, &wrong), at("missing", &right)] {
            host.fail(&vendor(bad, name))
                .assert_reason(
                    &format!("repository:{name}"),
                    "RefreshFailed",
                    &[&format!("refresh of {name}")],
                )
                .assert_reason(&format!("package:{name}"), "Blocked", &[]);
            assert_eq!(settings(), before);
        }
        host.sh(refresh);

        host.converge(&vendor(at(name, &format!("\u{feff}{}", right.replace('\n', "\r\n"))), name));
        assert_eq!(host.version(name), "1.0-1");
        let binary = source_of_key(host.sh("gpg --export =right | base64 -w0"));
        let from = json!({"name": name, "url": format!("{WEB}/{name}"), "keyFrom": {"configMapKeyRef": {"name": "keys", "key": "k"}}});
        host.unchanged(&(vendor(from, name) + &binary));

        let working = settings();
        host.fail(&vendor(at(name, &wrong), name));
        assert_eq!(settings(), working, "a new key that is wrong leaves the old one");
    }
    let private = host.sh("gpg --export-secret-keys --armor =right");
    let leaking = vendor(json!({"name": "a", "url": WEB, "key": private}), "a");
    host.refuse(&leaking, &["spec.repositories[0].key: has a private key"]);

    host.converge(&config(
        "removalPolicy: Retain\nrepositories: [{name: packages, state: Absent}, {name: index, state: Absent}]",
    ));
    assert_eq!(settings(), at_first);
}

fn source_of_key(base64: String) -> String {
    agent::source("ConfigMap", "keys", "binaryData", json!({"k": base64}))
}

#[test]
fn suites_and_a_pin_work_and_a_second_key_for_one_url_is_refused() {
    let host = Host::debian();
    let key = host.signing_key("vendor");
    host.serve();
    host.package(&["app", "2.0-1"]);
    host.loose_package("debian", &["app", "1.0-1"]);
    host.sh("cd /srv/www/debian; arch=$(dpkg --print-architecture); index=dists/stable/main/binary-$arch
        mkdir -p $index; mv Packages $index; rm Release; cd dists/stable
        apt-ftparchive release -o APT::FTPArchive::Release::Suite=stable -o APT::FTPArchive::Release::Components=main . >/tmp/Release
        gpg --clearsign --output InRelease /tmp/Release");
    let with = |component: &str| {
        let suite = "{{ 'stable' if os.family == 'debian' }}";
        vendor(
            json!({"name": "v.1", "url": format!("{WEB}/debian"), "suites": [suite], "components": [component], "key": key, "priority": 600}),
            "app",
        )
    };
    host.fail(&with("mian")).assert_reason("repository:v.1", "RefreshFailed", &["mian"]);
    // With both, every apt command would fail.
    host.write(
        "/etc/apt/sources.list.d/theirs.list",
        format!("deb [signed-by=/etc/theirs.asc] {WEB}/debian stable main\n"),
    );
    host.fail(&with("main")).assert_reason(
        "repository:v.1",
        "RefreshFailed",
        &["Conflicting values"],
    );
    host.sh("apt-cache policy; rm /etc/apt/sources.list.d/theirs.list");
    host.converge(&with("main"));
    assert_eq!(host.version("app"), "1.0-1");
}
