//! What a scan says of hosts as real distributions set them up.

use hostconfig_e2e::Host;
use serde_json::{Value, json};

use super::{lines, with};
use crate::{
    fixtures::{Fixtures, on_apt_and_dnf},
    rollback::node::Node,
};

fn a_host_with_no_security_feed_is_unknown_and_an_update_that_cannot_be_installed_is_listed(
    host: &Host,
) {
    let node = Node::new(host, "5m");
    with(host, &["app"]);
    let problem = node.scan(json!({}))["problem"].to_string();
    assert!(problem.contains("so no security update can be found"), "{problem}");
    assert_eq!(node.scan(json!({"scope": "All"}))["problem"], Value::Null);

    host.security_update(&["app", "2-1", "--depends", "nowhere"]);
    let report = node.scan(json!({}));
    assert_eq!(lines(&report), ["app 1-1 2-1 Blocked"]);
    assert!(report["problem"].to_string().contains("nowhere"), "{report:#}");
}

on_apt_and_dnf!(
    a_host_with_no_security_feed_is_unknown_and_an_update_that_cannot_be_installed_is_listed,
);

#[test]
fn a_locked_release_of_amazon_linux_is_unknown() {
    let host = &Host::rhel();
    host.sh("sed -i --follow-symlinks 's/^ID=.*/ID=amzn/' /etc/os-release");
    let node = Node::new(host, "5m");
    let problem = || node.scan(json!({"scope": "All"}))["problem"].take();
    assert!(problem().to_string().contains("/etc/dnf/vars/releasever"));
    host.sh("mkdir -p /etc/dnf/vars; echo latest >/etc/dnf/vars/releasever");
    assert_eq!(problem(), Value::Null);
}

#[test]
fn a_build_of_higher_priority_is_not_replaced_by_the_distributions_fix() {
    let host = &Host::debian();
    host.package(&["ssl", "17+Fips1"]);
    host.install("ssl");
    host.package(&["ssl", "18+Fips1"]);
    host.security_update(&["ssl", "18"]);
    host.write(
        "/etc/apt/preferences.d/fips",
        "Package: ssl\nPin: version /Fips/\nPin-Priority: 1001\n",
    );
    host.sh("apt-cache policy ssl | grep 'Fips1 1001'");
    assert_eq!(lines(&Node::new(host, "5m").scan(json!({}))), ["ssl 17+Fips1 18+Fips1"]);
}

/// Makes dpkg say that the host has the versions of Debian's last point release, and gives apt the real indexes.
const AS_AT_RELEASE: &str = r#"
index=/opt/lab/extras/debian
perl -00 -e 'open $status, "<", "/var/lib/dpkg/status"; /^Package: (.*)/m and $has{$1} = 1 while <$status>;
  while (<>) { /^Package: (.*)/m and delete $has{$1} or next; s/^(Filename|Size|MD5sum|SHA256): .*\n//mg; print "Status: install ok installed\n$_" }' \
  $index/Packages >/tmp/status
mv /tmp/status /var/lib/dpkg/status
rm -f /etc/apt/sources.list.d/*
printf '%s\n' "deb [trusted=yes] copy:$index ./" "deb [check-valid-until=no lang=none] copy:$index bookworm-security main" >/etc/apt/sources.list"#;

#[test]
fn debians_real_security_suite_gives_the_list_of_apts_own_simulation() {
    let host = &Host::debian();
    host.sh(AS_AT_RELEASE);
    let report = Node::new(host, "5m").scan(json!({"include": ["*"]}));
    let mut found = Vec::from_iter(lines(&report).iter().map(|line| {
        let words = Vec::from_iter(line.split(' '));
        format!("{} {}", words[0], words[2..].join(" "))
    }));
    found.sort();
    let simulated = host.sh(r"apt-get --simulate dist-upgrade | sed -nE 's/^Inst ([^ ]+) [^(]*\(([^ ]+) .*/\1 \2/p' | LC_ALL=C sort");
    assert!(!found.is_empty() && report["problem"].is_null(), "{report:#}");
    assert_eq!(found.join("\n"), simulated);
}
