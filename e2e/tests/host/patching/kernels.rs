//! Kernel packages on a host that shares the machine's kernel. The boots are in `e2e/tests/vm`.

use hostconfig_e2e::Host;
use serde_json::json;

use super::frozen;
use crate::{
    fixtures::Fixtures,
    rollback::node::{Node, failing, not_undone, reason},
};

#[test]
fn a_kernel_that_does_not_fit_fails_before_the_drain_and_one_that_was_chosen_stays() {
    let host = &Host::debian();
    let (node, running) = (Node::new(host, "5m"), host.sh("uname -r"));
    host.sh("mount -t tmpfs -o size=4500k boot /boot");
    for release in [&running, "1.1-lab", "1.2-lab"] {
        let grow = format!("head -c 1M /dev/zero >/boot/vmlinuz-{release}");
        host.package(&[
            &format!("linux-image-{release}"),
            "1",
            "--file",
            &format!("/boot/vmlinuz-{release}="),
            "--postinst",
            &grow,
        ]);
    }
    host.package(&["meta", "1"]);
    host.install("meta $(apt-cache pkgnames linux-image-)");
    host.security_update(&["linux-image-99.1-lab", "1", "--file", "/boot/vmlinuz-99.1-lab="]);
    host.security_update(&["meta", "2", "--depends", "linux-image-99.1-lab"]);
    let revision = frozen(&node.scan(json!({})), json!({}));

    let report = node.assign_until(&revision, "DiskFull");
    assert!(
        report["needs"].is_null() && report.to_string().contains("/boot has 1 MiB free"),
        "{report:#}"
    );

    host.sh(&format!("apt-mark auto linux-image-1.1-lab linux-image-{running}"));
    let mut revision = revision;
    revision["updates"]["exclude"] = json!(["other"]);
    let report = node.assign_until(&revision, "WaitingForDrain|PackageFailed");
    assert_eq!(reason(&report), "WaitingForDrain", "{report:#}");
    assert_eq!(host.sh("ls /boot | xargs"), format!("vmlinuz-1.2-lab vmlinuz-{running}"));
}

#[test]
fn a_rollback_on_dnf_removes_only_the_new_version_of_any_kernel_package() {
    let host = &Host::rhel();
    let mut node = Node::new(host, "5m");
    let kernel =
        |version: &'static str| ["kernel6.12", version, "--provides", "installonlypkg(kernel)"];
    for version in ["1-1", "2-1"] {
        host.package(&kernel(version));
        host.install(&format!("kernel6.12-{version}"));
    }
    host.security_update(&kernel("3-1"));
    let revision = failing(frozen(&node.scan(json!({})), json!({})));
    node.is_drained = true;
    let report = node.assign(&revision);
    assert_eq!((reason(&report), not_undone(&report)), ("RolledBack", Vec::new()), "{report:#}");
    assert_eq!(host.sh("rpm -q --qf '%{VERSION} ' kernel6.12; dnf history info last-1 | grep -c 'Install.*kernel6.12-3'"), "1 2 1");
}
