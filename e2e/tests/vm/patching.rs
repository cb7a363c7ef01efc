//! A new kernel, as a security update.

use hostconfig_e2e::{Cluster, eventually_within};

use crate::{
    agent::example,
    node::{PATIENCE, apply_until},
};

#[test]
fn a_new_kernel_takes_one_drain_and_one_reboot_and_so_does_a_request_of_another_program() {
    let cluster = Cluster::get();
    let node = cluster.add_node("vm", &["--vm"]);
    let next = node.sh("ls /opt/next-kernel/lib/modules");
    assert_ne!(node.sh("uname -r"), next);
    node.package(&["lab-kernel", "1"]);
    node.sh("apt-get install lab-kernel");
    // The later kernel names its disks in any order. The last `root` counts.
    node.sh(r#"echo "GRUB_CMDLINE_LINUX_DEFAULT=$(grep -o 'root=[^ ]*' /proc/cmdline)" >>/etc/default/grub"#);
    // It leaves no /run/reboot-required, as Debian's kernels don't.
    let place = "mv /opt/next-kernel/boot/* /boot/; mv /opt/next-kernel/lib/modules/* /lib/modules/; update-grub";
    node.security_update(&["lab-image", "2", "--postinst", place]);
    node.security_update(&["lab-kernel", "2", "--depends", "lab-image"]);

    apply_until(&cluster, &example("patching"), "patching", "Converged");
    cluster.wait_ready("patching");
    let uid = cluster.object("hostconfig", "patching")["metadata"]["uid"].take();
    cluster.kubectl(&[
        "annotate",
        "hc",
        "patching",
        &format!("hostconfig.dev/patch={} now", uid.as_str().unwrap()),
    ]);

    let drains = |reason: &str| {
        let of_node = format!(
            "--field-selector=involvedObject.uid={},reason={reason}",
            cluster.object("node", "vm")["metadata"]["uid"].as_str().unwrap()
        );
        cluster.list(&["events", &of_node]).len()
    };
    let has_ended = |count: usize| {
        eventually_within(PATIENCE * 2, "the node is back in service", || {
            drains("DrainEnded") == count
        });
        cluster.wait_ready("patching");
        assert_eq!(drains("DrainStarted"), count);
        assert_eq!(node.sh("journalctl --quiet --list-boots | wc -l"), (count + 1).to_string());
        assert_eq!(node.sh("uname -r"), next);
    };
    has_ended(1);
    node.sh("touch /run/reboot-required");
    has_ended(2);
    cluster.remove_node(&node);
}
