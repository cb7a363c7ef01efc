//! The package manager's marks and locks.

use hostconfig_e2e::Host;

use super::packages;
use crate::{agent::*, fixtures::*};

on_apt_and_dnf!(autoremove_spares_a_declared_package_until_it_is_reverted);

fn autoremove_spares_a_declared_package_until_it_is_reverted(host: &Host) {
    host.package(&["library", "1.0-1", "--no-refresh"]);
    host.package(&["provider", "1.0-1", "--provides", "virtual", "--no-refresh"]);
    host.package(&["app", "1.0-1", "--depends", "library", "--depends", "provider"]);
    host.install("app");
    let (remove, simulate) = match host.is_rhel() {
        true => ("rpm --erase app", "dnf --assumeno autoremove"),
        false => ("dpkg --remove app", "apt-get --simulate autoremove"),
    };
    host.sh(remove);
    let doomed =
        || host.sh(&format!("{simulate} | grep -owE 'library|provider' | sort -u | xargs"));
    assert_eq!(doomed(), "library provider");

    host.converge(&reverting("test", "packages: [{name: library}, {name: virtual}]"))
        .assert_changes(&["package:library mark manual", "package:virtual mark manual"]);
    assert_eq!(doomed(), "");
    host.converge(&reverting("test", "packages: []"));
    assert_eq!(doomed(), "library provider");

    host.converge(&reverting("test", "packages: [{name: library}]"));
    host.sh(&remove.replace("app", "library"));
    host.converge(&reverting("test", "packages: []"));
    assert_eq!(host.version("library"), "", "someone else has removed it");
}

#[test]
fn a_versionlock_counts_in_any_form_and_only_where_dnf_follows_it() {
    let host = Host::rhel();
    host.package(&["app", "1.0-1"]);
    host.install("app");
    let list = "/etc/dnf/plugins/versionlock.list";
    let locks = || host.sh(&format!("grep '^[^#]' {list} | sort | xargs"));
    let hold =
        |value: bool| reverting("test", &format!("packages: [{{name: app, hold: {value}}}]"));

    host.write(list, "app-0:1.*\n!app-0:3.0-1.*\n");
    host.converge(&hold(false));
    assert_eq!(locks(), "!app-0:3.0-1.*");
    host.converge(&reverting("test", "packages: []"));
    assert_eq!(locks(), "!app-0:3.0-1.* app-0:1.*");

    host.write(list, "");
    host.converge(&hold(true));
    host.write(list, "app-1.*\n");
    host.converge(&reverting("test", "packages: []"));
    assert_eq!(locks(), "app-1.*", "someone else has replaced our lock");

    // This lock would let 1.1 in.
    host.converge(&packages("{name: app, hold: true}"));
    assert_eq!(locks(), "app-0:1.0-1.*");

    host.sh("sed -i 's/enabled = 1/enabled = 0/' /etc/dnf/plugins/versionlock.conf");
    host.fail(&hold(true)).assert_reason("package:app", "PackageFailed", &["versionlock"]);
    host.sh("sed -i 's/enabled = 0/enabled = 1/' /etc/dnf/plugins/versionlock.conf");

    host.write(list, "ap*-0:1.0-1.*\n");
    host.fail(&hold(false)).assert_reason("package:app", "PackageHeld", &["ap*-0:1.0-1.*"]);
}
