//! Hosts that lack what the agent uses.

use hostconfig_e2e::Host;

use crate::agent::*;

const FOUR_KINDS: &str = "
    packages: [{name: curl}]
    files: [{path: /srv/a, content: a}]
    scripts: [{name: a, run: 'true'}]
    services: [{name: dbus, state: Running}]";

#[test]
fn with_another_package_manager_the_rest_still_converges() {
    let host = Host::debian();
    host.sh(
        "echo ID=alpine >/usr/lib/os-release; rm -r /usr/bin/apt-get /usr/bin/dpkg /var/lib/dpkg",
    );
    host.fail(&config(FOUR_KINDS))
        .assert_reason("package:curl", "Unsupported", &["alpine"])
        .assert_changes(&["file:/srv/a create", "script:a run"]);
}

#[test]
fn without_systemd_files_still_converge() {
    let host = Host::debian();
    let hidden =
        ["unshare", "--mount", "sh", "-ec", "mount -t tmpfs tmpfs /run; exec \"$@\"", "sh"];
    host.run_under(&hidden, &config(FOUR_KINDS), 1)
        .assert_reason("service:dbus", "Unsupported", &["systemd"])
        .assert_reason("script:a", "Unsupported", &["systemd"])
        .assert_changes(&["file:/srv/a create"]);
}
