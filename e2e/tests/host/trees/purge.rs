//! A purge removes only what belongs to nobody.

use hostconfig_e2e::Host;
use serde_json::{Value, json};

use super::{files, serving, tree};
use crate::agent::*;

fn purged(path: &str) -> Value {
    json!({"path": path, "type": "Directory", "purge": true, "contentFrom": {"configMapRef": {"name": "map"}}})
}

fn map() -> String {
    source("ConfigMap", "map", "data", json!({"10-ours.conf": "# ours"}))
}

fn listed(host: &Host, directory: &str) -> String {
    host.sh(&format!("find {directory} ! -type d -printf '%P\\n' | LC_ALL=C sort | xargs"))
}

#[test]
fn a_purge_enters_no_mount_and_nothing_that_a_config_declares() {
    let host = serving();
    host.sh("mkdir -p /tmp/in/data/db /tmp/in/state/db /opt/trees/a/data /opt/trees/a/state/db /srv/real
        tar -cf /srv/www/a -C /tmp/in .; cd /opt/trees/a; mount -t tmpfs volume data; mkdir data/db
        touch data/db/table state/db/table stray; ln -s /opt/trees/a /srv/alias; ln -s /srv/real current");
    let entries = [
        tree(&host, "a", 0).replace("type:", "purge: true, type:"),
        "{path: /srv/alias/state, type: Directory}".to_owned(),
        "{path: /opt/trees/a/current/conf, content: ''}".to_owned(),
    ];
    host.converge(&files(&entries));
    assert_eq!(listed(&host, "/opt/trees/a"), "current data/db/table state/db/table");
}

#[test]
fn a_purge_spares_what_other_kinds_write_and_what_packages_own() {
    for host in [Host::debian(), Host::rhel()] {
        host.sh("mkdir -p /etc/sysctl.d /srv/real; ln -s real /srv/linked; touch /etc/sysctl.d/stray /srv/real/stray");
        host.package(&["app", "1.0-1", "--file", "/srv/linked/deep/packaged=1"]);
        let others = json!({"packages": [{"name": "app"}], "sysctls": [{"name": "net.core.somaxconn", "value": "4321"}]});
        let others = from_json("others", &others);
        host.converge(&others);
        let trees =
            from_json("trees", &json!({"files": [purged("/etc/sysctl.d"), purged("/srv/real")]}));
        let manifest = trees + &others + &map();
        host.converge(&manifest);
        host.run(&["--audit"], &manifest, 0);
        assert_eq!(listed(&host, "/srv/real"), "10-ours.conf deep/packaged");
        host.sh("cd /etc/sysctl.d; test ! -e stray; grep -q 4321 *");
    }
}

#[test]
fn originals_have_a_limit_and_large_ones_go_with_their_entry() {
    let host = Host::debian();
    host.sh("mkdir /srv/images; cd /srv/images; truncate -s 257M huge; truncate -s 3M large; echo x >small");
    let manifest = |entries: Value, policy: &str| {
        from_json("test", &json!({"files": entries, "removalPolicy": policy})) + &map()
    };
    let kept =
        || host.sh("du -sm --apparent-size /var/lib/hostconfig | cut -f1").parse::<u32>().unwrap();
    host.converge(&manifest(json!([purged("/srv/images")]), "Revert"));
    assert_eq!(kept(), 4);
    let report = host.run(&[], &manifest(json!([]), "Revert"), 0);
    assert!(report.json["retained"].to_string().contains("huge can't be put back"), "{report}");
    assert_eq!(listed(&host, "/srv/images"), "large small");

    host.converge(&manifest(json!([purged("/srv/images")]), "Retain"));
    assert_eq!(kept(), 4);
    host.converge(&manifest(json!([]), "Retain"));
    assert_eq!(kept(), 1);
}
