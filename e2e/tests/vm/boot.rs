//! What must hold over the boots of a real node: kernel arguments, disks and swap. A boot takes
//! minutes, so each one serves all three.

use hostconfig_e2e::{Cluster, Host, condition, eventually_within};

use crate::{
    agent::{example, named},
    node::{PATIENCE, apply_until},
};

const DISK: &str = "/dev/nvme0n4";

#[test]
fn kernel_arguments_disks_and_swap_hold_over_boots() {
    let cluster = Cluster::get();
    let node = cluster.add_node("vm", &["--vm"]);
    // As on a real host: a generated menu, udev to announce disks, and no reboot after a panic.
    // The link keeps udev from renaming the lab's network card.
    node.sh("sed -i 's/ panic=-1//' /etc/default/grub; update-grub 2>&1
        ln -s /dev/null /etc/systemd/network/99-default.link
        systemctl unmask systemd-udevd.service systemd-udev-trigger.service systemd-udevd-control.socket systemd-udevd-kernel.socket");

    only_a_blank_disk_is_formatted(&cluster, &node);
    swap_goes_on_only_once_kubelet_would_bear_it(&cluster, &node);
    cluster.kubectl(&["delete", "hc", "swap", "data-disk"]);

    let all_day = example("hugepages")
        .replace("  maintenanceWindows:\n    - {start: \"01:00\", end: \"05:00\"}\n", "");
    apply_until(&cluster, &all_day, "hugepages", "Converged");
    assert_eq!(huge_pages(&node), "64");
    assert_eq!(swap_areas(&node), "/var/swap", "by the boot alone");
    assert_eq!(node.read("/var/lib/longhorn/kept"), "kept", "by the boot alone");
    cluster.wait_ready("hugepages");

    apply_until(&cluster, &example("swap-off"), "swap-off", "Converged");
    assert_eq!(swap_areas(&node), "");
    cluster.kubectl(&["delete", "hc", "swap-off", "hugepages"]);

    a_new_kernel_boots_with_the_arguments_and_without_the_disk(&cluster, &node);
    an_argument_that_panics_falls_back_and_halts_the_rollout(&cluster, &node);
    cluster.remove_node(&node);
}

fn huge_pages(node: &Host) -> String {
    node.sh("cat /proc/sys/vm/nr_hugepages")
}

fn swap_areas(node: &Host) -> String {
    node.sh("swapon --show=NAME --noheadings")
}

fn only_a_blank_disk_is_formatted(cluster: &Cluster, node: &Host) {
    let manifest =
        example("data-disk").replace("/dev/disk/by-id/scsi-0QEMU_QEMU_HARDDISK_data", DISK);
    let digest = || node.sh(&format!("cksum <{DISK}"));
    node.sh(&format!("echo 'label: gpt' | sfdisk --quiet {DISK}"));
    let before = digest();
    let message = apply_until(cluster, &manifest, "data-disk", "DeviceNotBlank");
    assert!(message.contains("gpt"), "{message}");
    assert_eq!(digest(), before);

    cluster.kubectl(&["delete", "hc", "data-disk"]);
    node.sh(&format!("wipefs --all {DISK}"));
    apply_until(cluster, &manifest, "data-disk", "Converged");
    assert_eq!(node.sh("findmnt -no SOURCE,FSTYPE /var/lib/longhorn"), format!("{DISK} ext4"));
    node.write("/var/lib/longhorn/kept", "kept");
}

fn swap_goes_on_only_once_kubelet_would_bear_it(cluster: &Cluster, node: &Host) {
    let swap = "swap: [{path: /var/swap, size: 16Mi}]";
    apply_until(cluster, &named("swap", swap), "swap", "KubeletRefusesSwap");
    assert!(!node.exists("/var/swap"));
    let edit = "{name: swap, path: /etc/kubernetes/kubelet.yaml, merge: {format: YAML, content: 'failSwapOn: false'}}";
    let both = named("swap", &format!("fileEdits: [{edit}]\n{swap}"));
    apply_until(cluster, &both, "swap", "Converged");
}

/// No config is left, so all is the host's own doing.
fn a_new_kernel_boots_with_the_arguments_and_without_the_disk(cluster: &Cluster, node: &Host) {
    // What a kernel package does. The running one is copied under a higher version.
    node.sh("cp /boot/vmlinuz-$(uname -r) /boot/vmlinuz-99.0; update-grub 2>&1; sync");
    node.unplug_disk();
    node.power_off();
    node.power_on();
    eventually_within(PATIENCE, "kubelet runs", || {
        node.try_sh("systemctl is-active kubelet").result()
    });
    assert!(node.read("/proc/cmdline").starts_with("BOOT_IMAGE=/vmlinuz-99.0 "));
    assert_eq!(huge_pages(node), "64");
    assert_eq!(swap_areas(node), "");
    assert!(!node.exists(DISK) && !node.exists("/var/lib/longhorn/kept"));
    wait_ready(cluster);
}

fn an_argument_that_panics_falls_back_and_halts_the_rollout(cluster: &Cluster, node: &Host) {
    let (line, boot) = (node.read("/proc/cmdline"), node.boot_id());
    cluster.apply(&named(
        "bad",
        "rollout: {maxUnavailable: 4, canary: {matchLabels: {kubernetes.io/hostname: vm}}}\n\
         kernelArguments: [{name: bad, present: [init=/missing]}]",
    ));
    eventually_within(PATIENCE, "the rollout has halted", || {
        let config = cluster.try_object("hostconfig", "bad")?;
        let is_halted = condition(&config, "Stalled")["reason"] == "RolloutHalted";
        let names_the_cause = config["status"].to_string().contains("BootFailed");
        (is_halted && names_the_cause).then_some(()).ok_or(config["status"].to_string())
    });
    assert_ne!(node.boot_id(), boot);
    assert_eq!(node.read("/proc/cmdline"), line);
    node.sh("! grep -r init=/missing /etc/default /boot/grub/grub.cfg");
    wait_ready(cluster);
    for other in cluster.nodes() {
        let state = cluster.object("hoststate", other.name());
        assert!(!state["spec"].to_string().contains("\"bad\""), "{state}");
    }
}

fn wait_ready(cluster: &Cluster) {
    eventually_within(PATIENCE, "the Node is Ready", || {
        let ready = condition(&cluster.try_object("node", "vm")?, "Ready").clone();
        (ready["status"] == "True").then_some(()).ok_or(ready.to_string())
    });
}
