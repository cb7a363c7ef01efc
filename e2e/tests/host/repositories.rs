//! Package repositories that can't be reached.

use hostconfig_e2e::Host;

use crate::{agent::*, fixtures::*};

on_apt_and_dnf!(nothing_is_installed_until_a_new_repository_has_been_read);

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
