//! New kernels from Debian's own packages, as security updates, in a /boot that has room for three.

use hostconfig_e2e::{Cluster, Host, eventually_within, unique};

use crate::{
    agent::example,
    node::{PATIENCE, apply_until},
};

/// The lab's kernels need no initramfs. While /srv/broken exists, a new kernel gets one whose init can't start.
const HOOKS: &str = r#"
mkdir -p /etc/kernel/postinst.d /etc/kernel/postrm.d /etc/kernel/prerm.d; cd /etc/kernel
hook() { printf '#!/bin/sh\n%s\n' "$2" >"$1"; chmod +x "$1"; }
hook postinst.d/initramfs '[ -e /srv/broken ] || exit 0; cd /srv/broken; echo init | busybox cpio -o -H newc >/boot/initrd.img-$1'
hook postrm.d/initramfs 'rm -f /boot/initrd.img-$1'
hook prerm.d/record 'echo "$1 $(uname -r)" >>/srv/removed'
hook postinst.d/zz-update-grub update-grub
hook postrm.d/zz-update-grub update-grub
sed -i 's/ panic=-1//' /etc/default/grub
# The later kernels name their disks in any order. The last `root` counts.
echo "GRUB_CMDLINE_LINUX_DEFAULT=$(grep -o 'root=[^ ]*' /proc/cmdline)" >>/etc/default/grub
mkdir /srv/broken; cp /bin/false /srv/broken/init"#;

fn start_round(cluster: &Cluster) {
    let uid = cluster.object("hostconfig", "patching")["metadata"]["uid"].take();
    let request = format!("hostconfig.dev/patch={} {}", uid.as_str().unwrap(), unique("round"));
    cluster.kubectl(&["annotate", "--overwrite", "hc", "patching", &request]);
}

/// Replaces the security suite with one in which the kernel's metapackage needs this release.
fn publish(node: &Host, number: usize, release: &str) {
    node.sh(&format!("rm -f /srv/lab/security/pool/*; ln /opt/kernels/linux-image-{release}_* /srv/lab/security/pool/kernel-{number}.deb"));
    node.security_update(&[
        "lab-kernel",
        &number.to_string(),
        "--depends",
        &format!("linux-image-{release}"),
    ]);
}

#[test]
fn a_kernel_that_panics_falls_back_and_five_more_fit_into_a_small_boot() {
    let cluster = Cluster::get();
    let node = cluster.add_node("vm", &["--vm"]);
    let first = node.sh("uname -r");
    let releases = node.sh("ls /opt/kernels | sed 's/^linux-image-//; s/_.*//' | sort -V");
    let releases = Vec::from_iter(releases.lines());
    assert_eq!(releases.len(), 5, "the mirror has too few kernels");
    node.sh(HOOKS);
    node.security_update(&[]);
    node.package(&["lab-kernel", "0", "--no-refresh"]);
    node.package(&["lab-initramfs", "1", "--provides", "linux-initramfs-tool"]);
    node.sh("apt-get install lab-kernel lab-initramfs; update-grub");
    apply_until(&cluster, &example("patching"), "patching", "Converged");
    cluster.wait_ready("patching");

    let uid = cluster.object("node", "vm")["metadata"]["uid"].take();
    let drains = |reason: &str| {
        let of_node = format!(
            "--field-selector=involvedObject.uid={},reason={reason}",
            uid.as_str().unwrap()
        );
        cluster.list(&["events", &of_node]).len()
    };
    let wait_for_drain = |count: usize| {
        eventually_within(PATIENCE * 2, "the node is back in service", || {
            drains("DrainEnded") == count
        });
        assert_eq!(drains("DrainStarted"), count);
    };
    let kernels = || node.sh("ls /boot | sed -n 's/^vmlinuz-//p' | sort -V | xargs");
    let boots = || node.sh("journalctl --quiet --list-boots | wc -l").parse::<usize>().unwrap();
    let wait_for_default = || {
        eventually_within(PATIENCE, "the fallback is gone", || {
            !node.exists("/boot/grub/custom.cfg")
        });
    };

    publish(&node, 1, releases[0]);
    start_round(&cluster);
    wait_for_drain(1);
    let failure = cluster.object("hostconfig", "patching")["status"]["failures"][0].take();
    assert_eq!(failure["reason"], "RolledBack", "{failure:#}");
    assert!(failure["message"].to_string().contains("has failed its trial boot"), "{failure:#}");
    assert_eq!((node.sh("uname -r"), kernels()), (first.clone(), first.clone()));
    wait_for_default();

    node.sh("rm -r /srv/broken");
    let before = boots();
    for (done, release) in releases.iter().enumerate() {
        publish(&node, done + 2, release);
        start_round(&cluster);
        wait_for_drain(done + 2);
        cluster.wait_ready("patching");
        assert_eq!((&*node.sh("uname -r"), boots()), (*release, before + done + 1));
        let with_fallback = releases[done.saturating_sub(1)..=done].join(" ");
        assert_eq!(kernels(), format!("{first} {with_fallback}"));
        wait_for_default();
    }
    let removed = node.read("/srv/removed");
    assert_eq!(removed.lines().count(), 4, "{removed}");
    assert!(
        removed.lines().all(|it| it.split_once(' ').is_some_and(|(gone, running)| gone != running)),
        "{removed}"
    );

    // Another program asks for a reboot, which shows that the last kernel has become the default.
    node.sh("touch /run/reboot-required");
    wait_for_drain(7);
    assert_eq!(node.sh("uname -r"), releases[4]);
    cluster.remove_node(&node);
}
