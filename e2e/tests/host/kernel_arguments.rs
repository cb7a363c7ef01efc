//! Kernel arguments under boot entries. Debian's GRUB is tested on the emulated node, in `tests/vm`.

use hostconfig_e2e::Host;

use crate::{agent::*, supplies::Supplies};

/// Stands in for Red Hat's GRUB, which the lab lacks: at each boot it picks the entry, and shows its
/// options as /proc/cmdline. With `lab.panic` the kernel fails, and the default is booted.
const LOADER: &str = r#"#!/bin/sh -e
line=$(sed -n 's/^options //p' /boot/loader/entries/new.conf)
if grep -qx next_entry=hostconfig-trial /boot/grub2/grubenv; then
  grub2-editenv /boot/grub2/grubenv unset next_entry
  trial=$(sed -n 's|^\tlinux /vmlinuz-new ||p' /boot/grub2/custom.cfg)
  case $trial in *lab.panic*panic=10*) ;; *) line=$trial ;; esac
fi
echo "$line" >/run/cmdline
mount --bind /run/cmdline /proc/cmdline
"#;
const BASE: &str = "root=/dev/sda1 ro quiet hugepages=2 console=tty0";

pub fn boot_from_entries(host: &Host) {
    host.borrow_programs("grub-common libdevmapper1.02.1 libfuse2");
    host.write("/boot/grub2/grub.cfg", "set default=\"${next_entry}\"\nexport menuentry_id_option\nblscfg\nsource $prefix/custom.cfg\n");
    for (name, version) in [("new", "5.14.0-100"), ("old", "5.14.0-99"), ("0-rescue", "0-rescue")] {
        let entry = format!(
            "title {name}\nversion {version}\nlinux /vmlinuz-{name}\ninitrd /initrd-{name} $tuned_initrd\noptions {BASE}\ngrub_users $grub_users\n"
        );
        host.write(&format!("/boot/loader/entries/{name}.conf"), entry);
    }
    host.write("/etc/kernel/cmdline", format!("{BASE}\n"));
    host.write(
        "/etc/default/grub",
        "GRUB_TIMEOUT=1\nGRUB_CMDLINE_LINUX=\"console=tty0 quiet hugepages=2\"\n",
    );
    host.write("/usr/local/bin/lab-loader", LOADER);
    host.write(
        "/usr/local/bin/grub2-probe",
        "#!/bin/sh\ncat /boot/grub2/on 2>/dev/null || echo xfs\n",
    );
    host.write("/etc/systemd/system/lab-loader.service", "[Unit]\nDefaultDependencies=no\nAfter=local-fs.target\nBefore=basic.target\n[Service]\nType=oneshot\nExecStart=/usr/local/bin/lab-loader\n[Install]\nWantedBy=multi-user.target\n");
    host.sh("cd /usr/local/bin; chmod +x lab-loader grub2-probe; ln -s /usr/bin/grub-editenv grub2-editenv
        grub2-editenv /boot/grub2/grubenv create; systemctl enable --now lab-loader");
}

fn arguments(entries: &str) -> String {
    config(&format!("removalPolicy: Revert\nkernelArguments: [{entries}]"))
}

#[test]
fn two_sets_share_one_trial_and_keep_their_order_and_a_bad_one_falls_back() {
    let host = Host::rhel();
    boot_from_entries(&host);
    let default = || host.sh("sed -n 's/^options //p' /boot/loader/entries/new.conf");
    // Sorting these would pair each count with the wrong size.
    let pages = "hugepagesz=1G hugepages=2 hugepagesz=2M hugepages=2";
    let good = format!(
        "{{name: pages, present: [{}]}}, {{name: serial, present: [console=ttyS0], absent: [quiet]}}",
        pages.replace(' ', ", ")
    );
    let manifest = arguments(&good);
    host.fail(&manifest).assert_config("test", "RebootRequired", &[]);
    host.fail(&manifest).assert_changes(&[]);
    assert_eq!(default(), BASE, "nothing is the default before it has booted");
    assert!(host.read("/boot/grub2/custom.cfg").contains("\tinitrd /initrd-new $tuned_initrd\n"));

    host.reboot();
    host.converge(&manifest).assert_changes(&[
        "kernelArgument:pages make the default",
        "kernelArgument:serial make the default",
    ]);
    let settled = format!("root=/dev/sda1 ro console=tty0 {pages} console=ttyS0");
    assert_eq!(default(), settled);
    assert_eq!(host.read("/etc/kernel/cmdline"), format!("{settled}\n"));
    assert!(host.read("/boot/loader/entries/0-rescue.conf").contains(BASE));
    assert!(!host.exists("/boot/grub2/custom.cfg"));

    let bad = arguments(&format!("{good}, {{name: bad, present: [lab.panic]}}"));
    host.fail(&bad).assert_config("test", "RebootRequired", &[]);
    host.reboot();
    host.fail(&bad).assert_changes(&[]).assert_reason(
        "kernelArgument:bad",
        "BootFailed",
        &["old ones", "retry"],
    );
    assert_eq!((default(), host.sh("cat /proc/cmdline")), (settled.clone(), settled));
    host.fail(&retried(&bad, "1")).assert_changes(&["kernelArgument:bad boot once with them"]);
}

#[test]
fn a_new_kernel_gets_the_declared_arguments_and_none_of_the_trial() {
    let host = Host::rhel();
    boot_from_entries(&host);
    // As on Amazon Linux.
    host.sh("rm /etc/kernel/cmdline; echo \"GRUB_CMDLINE_LINUX_DEFAULT='console=tty0 quiet'\" >/etc/default/grub");
    let manifest = arguments("{name: a, present: [nosmt], absent: [quiet]}");
    host.fail(&manifest).assert_config("test", "RebootRequired", &[]);
    host.reboot();
    assert_eq!(host.sh("cat /etc/kernel/cmdline"), BASE, "kernel-install would copy /proc/cmdline");
    host.converge(&manifest);
    assert_eq!(host.sh("cat /etc/kernel/cmdline"), BASE.replace(" quiet", "") + " nosmt");
    let for_mkconfig = ". /etc/default/grub; echo $GRUB_CMDLINE_LINUX $GRUB_CMDLINE_LINUX_DEFAULT";
    assert_eq!(host.sh(for_mkconfig), "console=tty0 nosmt");
}

#[test]
fn an_entry_that_boots_without_an_initrd_gets_one_trial_and_keeps_its_panic_argument() {
    let host = Host::debian();
    boot_from_entries(&host);
    // The shape of the menu on Ubuntu's cloud images.
    let menu = "set default=\"${next_entry}\"
menuentry 'Ubuntu' {
\tif [ \"${initrdfail}\" = 1 ]; then
\t\tlinux /vmlinuz root=/dev/sda1 ro
\t\tinitrd /initrd.img
\telse
\t\tlinux /vmlinuz root=/dev/sda1 ro panic=-1
\tfi
\tinitrdfail
}
source $prefix/custom.cfg
";
    host.write("/boot/grub2/grub.cfg", menu);
    host.sh("touch /usr/sbin/update-grub; echo root=/dev/sda1 ro panic=-1 >/run/cmdline");
    for entry in ["present: [panic=30]", "absent: [panic]"] {
        host.fail(&arguments(&format!("{{name: a, {entry}}}"))).assert_changes(&[]).assert_reason(
            "kernelArgument:a",
            "Overridden",
            &["GRUB_FORCE_PARTUUID"],
        );
    }
    host.fail(&arguments("{name: a, present: [nosmt]}")).assert_config(
        "test",
        "RebootRequired",
        &[],
    );
    host.sh("grub-script-check /boot/grub2/custom.cfg; ! grep initrdfail /boot/grub2/custom.cfg");
}

#[test]
fn what_could_leave_a_node_unbootable_is_refused() {
    let host = Host::rhel();
    host.fail(&arguments("{name: a, present: [x]}")).assert_reason(
        "kernelArgument:a",
        "Unsupported",
        &["no menu"],
    );
    boot_from_entries(&host);
    for (entry, cause) in [
        ("absent: [root]", "never dropped"),
        ("absent: [root=/dev/sda1]", "never dropped"),
        ("present: ['a b']", "its own list item"),
        ("present: ['a=$(reboot)']", "is not one argument"),
        ("present: [a=1], absent: [a]", "both present and absent"),
    ] {
        host.refuse(&arguments(&format!("{{name: a, {entry}}}")), &[cause]);
    }
    host.write("/boot/grub2/on", "diskfilter mdraid1x");
    host.fail(&arguments("{name: a, present: [x]}")).assert_reason(
        "kernelArgument:a",
        "Unsupported",
        &["mdraid1x", "fall back"],
    );
    assert!(!host.exists("/boot/grub2/custom.cfg"));

    let rival = |name: &str, entry: &str| {
        named(name, &format!("kernelArguments: [{{name: {name}, {entry}}}]"))
    };
    let report = host.fail(
        &(rival("one", "present: [hugepages=2]")
            + &rival("two", "present: [hugepagesz=1G, hugepages=4]")),
    );
    report.assert_reason("kernelArgument:two", "Conflict", &["one keeps it"]);
}

#[test]
fn systemd_boot_tries_arguments_once_and_falls_back_in_a_virtual_machine() {
    let host = Host::with_systemd_boot();
    host.carry_program("systemd-boot");
    let reboot = || {
        host.reboot();
        host.sh("mount /dev/nvme0n3p1 /efi");
    };
    // Or the lab's own setting would stand in for our timeout.
    host.sh("mkdir /efi; mount /dev/nvme0n3p1 /efi; sed -i 's/ panic=-1//' /efi/loader/entries/debian.conf");
    let manifest = arguments("{name: pages, present: [hugepages=4]}");
    host.fail(&manifest).assert_config("test", "RebootRequired", &[]);
    reboot();
    assert_eq!(host.sh("cat /proc/sys/vm/nr_hugepages"), "4");
    host.converge(&manifest);
    assert_eq!(
        host.sh("cd /efi/loader/entries; ls; grep -c hugepages=4 debian.conf"),
        "debian.conf\n1"
    );

    let bad = arguments("{name: pages, present: [hugepages=4, init=/missing]}");
    host.fail(&bad).assert_config("test", "RebootRequired", &[]);
    reboot();
    host.fail(&bad).assert_reason("kernelArgument:pages", "BootFailed", &[]);
    assert_eq!(
        host.sh("cat /proc/sys/vm/nr_hugepages; grep -c init= /proc/cmdline || true"),
        "4\n0"
    );
}
