//! Swap. It belongs to the kernel, so only a virtual machine may change it.

use hostconfig_e2e::Host;

use crate::{agent::*, supplies::Supplies};

const NONE_IS_LISTED: &str = "! grep '^[^#]*swap' /etc/fstab";

fn swap(entries: &str) -> String {
    config(&format!("swap: [{entries}]"))
}

#[test]
fn all_other_swap_stays_off_over_a_boot_and_no_data_becomes_swap_in_a_virtual_machine() {
    let host = Host::vm();
    host.sh("echo data >/precious; head -c 1M /dev/urandom >>/precious; cksum /precious >/run/sum");
    host.fail(&swap("{path: /precious, size: 4Mi}, {path: /dev/nvme0n3}, {path: /huge, size: 1Ti}, {path: /missing}"))
        .assert_reason("swap:/precious", "WrongType", &["no swap signature"])
        .assert_reason("swap:/dev/nvme0n3", "WrongType", &["mkswap /dev/nvme0n3"])
        .assert_reason("swap:/huge", "CommandFailed", &["MiB free"])
        .assert_reason("swap:/missing", "NotFound", &["`size`"]);
    host.sh("cksum /precious | cmp - /run/sum; ! ls /huge*");
    host.sh(NONE_IS_LISTED);

    // Revert deletes only the very file that we made.
    let reverting = |entries: &str| reverting("other", &format!("swap: [{entries}]"));
    host.converge(&reverting("{path: /ours, size: 1Mi}, {path: /theirs, size: 1Mi}"));
    host.fail(&reverting("{path: /ours, size: 1Ti}, {path: /theirs, size: 1Mi}"));
    host.sh("grep /ours /proc/swaps; swapoff /theirs; mkswap /theirs; systemctl mask ours.swap");
    host.fail(&reverting("{path: /ours, size: 1Mi}")).assert_reason(
        "swap:/ours",
        "NotInEffect",
        &["masked"],
    );
    host.converge(&reverting(""));
    host.sh("test ! -e /ours; rm /theirs");

    // From fstab by its UUID, from a unit of its own, and from the zram generator.
    host.carry_program("systemd-zram-generator");
    host.write("/etc/systemd/zram-generator.conf", "[zram0]\nzram-size = 8\n");
    host.write(
        "/etc/systemd/system/unlisted.swap",
        "[Swap]\nWhat=/unlisted\n[Install]\nWantedBy=swap.target\n",
    );
    host.sh("fallocate -l 4M /unlisted; chmod 600 /unlisted; mkswap /unlisted; systemctl enable unlisted.swap
        mkswap /dev/nvme0n3; echo \"UUID=$(blkid -p -o value -s UUID /dev/nvme0n3) none swap sw 0 0\" >>/etc/fstab
        systemctl unmask systemd-udevd.service systemd-udev-trigger.service systemd-udevd-control.socket systemd-udevd-kernel.socket");
    let booted = || {
        host.reboot();
        host.sh("systemctl is-system-running --wait >/dev/null || true; swapon --show=NAME --noheadings | sort | xargs")
    };
    assert_eq!(booted(), "/dev/nvme0n3 /dev/zram0 /unlisted");

    host.fail(&swap("{path: /unlisted, state: Absent}")).assert_reason(
        "swap:/unlisted",
        "Overridden",
        &["unlisted.swap"],
    );
    let manifest = swap("{path: '*', state: Absent}, {path: /var/ours, size: 4Mi}");
    host.converge(&manifest);
    assert_eq!(booted(), "/var/ours");
    host.unchanged(&manifest);

    host.converge(&swap("{path: '*', state: Absent}, {path: /var/ours, state: Absent}"));
    host.sh("test ! -e /var/ours; test -e /unlisted; test $(wc -l </proc/swaps) = 1");
    host.sh(NONE_IS_LISTED);
}

#[test]
fn kubelet_starts_without_swap_once_its_file_has_lost_the_setting_in_a_virtual_machine() {
    let host = Host::vm();
    let kubelet = "#!/bin/sh\ngrep -q false /opt/k.json || ! grep ours /proc/swaps || exit 1\nsleep infinity\n";
    host.write("/opt/kubelet", kubelet);
    host.write(
        "/etc/systemd/system/node.service",
        "[Service]\nExecStart=/opt/kubelet --config=/opt/k.json\n[Install]\nWantedBy=multi-user.target\n",
    );
    host.sh("echo {} >/opt/k.json; chmod +x /opt/kubelet; systemctl enable --now node");
    let entry = "swap: [{path: /ours, size: 1Mi}]";
    host.fail(&config(entry)).assert_reason("swap:/ours", "KubeletRefusesSwap", &["/opt/k.json"]);
    let merge = r#"{format: JSON, content: '{"failSwapOn": false}'}"#;
    let manifest =
        config(&format!("{entry}\nfileEdits: [{{name: a, path: /opt/k.json, merge: {merge}}}]"));
    host.converge(&manifest);
    host.sh("grep ours /proc/swaps; echo {} >/opt/k.json; sync");

    host.reboot();
    host.sh("systemctl is-system-running --wait || true; systemctl is-active node; test $(wc -l </proc/swaps) = 1");
    host.converge(&manifest);
    host.sh("grep ours /proc/swaps; systemctl is-active node");
}
