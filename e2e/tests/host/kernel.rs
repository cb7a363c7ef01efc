//! Modules and sysctls on a real kernel. Emulation is slow, so one machine goes through it all.

use hostconfig_e2e::Host;

use crate::{agent::*, supplies::Supplies};

const KEPT: &str = "
    removalPolicy: Revert
    kernelModules:
      - {name: nbd, options: nbds_max=3 max_part=1}
      - {name: br-netfilter}
      - {name: dummy, state: Blocked}
      - {name: tcp_cubic}
      - {name: tcp_vegas, options: alpha=3}
      - {name: udp_tunnel}
    sysctls:
      - {name: vm.swappiness, value: '7'}
      - {name: net.netfilter.nf_conntrack_max, value: '54321'}
      - {name: kernel.sem, value: 250  32000 100 128}
      - {name: net.bridge.bridge-nf-call-arptables, value: '0'}";

/// The modules of interest that are loaded, the devices that nbd made, an option, and the sysctls.
fn live(host: &Host) -> String {
    host.sh("cd /sys/module; for name in nbd br_netfilter dummy loop udp_tunnel; do
          if test -e $name/initstate; then printf '%s ' $name; fi
        done
        cd /sys/block; for name in nbd*; do if test -e $name; then printf '%s ' $name; fi; done
        printf 'alpha=%s ' $(cat /sys/module/tcp_vegas/parameters/alpha)
        cd /proc/sys; for key in vm/swappiness kernel/sem net/bridge/bridge-nf-call-arptables; do
          if test -e $key; then printf '| '; printf '%s ' $(cat $key); fi
        done")
}

#[test]
fn modules_and_sysctls_are_set_told_apart_kept_over_a_reboot_and_reverted() {
    let host = Host::vm();
    host.sh("modprobe -a nbd dummy loop tcp_vegas tcp_bic nf_conntrack; truncate -s 1M /run/disk; losetup /dev/loop0 /run/disk
        echo vm.swappiness=90 >>/etc/sysctl.conf");
    let kept = named("kept", KEPT);
    let hard = |more: &str| {
        let modules = format!("kernelModules: [{{name: loop, state: Blocked}}, {more}]");
        named("hard", &format!("removalPolicy: Revert\n{modules}"))
    };

    // modprobe.d(5): files are read in name order.
    host.write("/etc/modprobe.d/vendor.conf", "options zram num_devices=4\n");
    let faulty =
        "{name: ext4, state: Blocked}, {name: vxlam}, {name: zram, options: num_devices=2},
        {name: tcp_bic, options: betta=1}";
    let report = host.fail(&(hard(faulty) + &kept));
    report
        .assert_config("kept", "Converged", &[])
        .assert_reason("kernelModule:tcp_cubic", "ModuleBuiltIn", &["nothing to load"])
        .assert_reason("kernelModule:ext4", "ModuleBuiltIn", &["can't be blocked"])
        .assert_reason("kernelModule:vxlam", "ModuleNotFound", &["vxlan"])
        .assert_reason("kernelModule:zram", "Overridden", &["vendor.conf", "num_devices=4"])
        .assert_reason("kernelModule:tcp_bic", "NotInEffect", &["betta", "beta"])
        .assert_reason("kernelModule:loop", "ModuleInUse", &["reboot"]);
    let settings = "udp_tunnel nbd0 nbd1 nbd2 alpha=3 | 7 | 250 32000 100 128 | 0 ";
    assert_eq!(live(&host), format!("nbd br_netfilter loop {settings}"));
    host.unchanged(&kept);

    // No agent runs at boot: what holds now comes from the files alone.
    host.reboot();
    host.sh("if modprobe dummy || modprobe loop; then exit 1; fi");
    assert_eq!(
        host.sh("sysctl -n net.netfilter.nf_conntrack_max"),
        "54321",
        "its module is loaded"
    );
    assert_eq!(live(&host), format!("nbd br_netfilter {settings}"));
    host.unchanged(&(hard("") + &kept));

    // It takes hold of udp_tunnel, which must not keep the Revert from ending.
    host.sh("modprobe vxlan");
    let emptied = ["kept", "hard"].map(|name| named(name, "removalPolicy: Revert")).concat();
    host.converge(&emptied);
    let devices: String = host.sh("cd /sys/block; printf '%s ' nbd*");
    assert_eq!(devices.split_whitespace().count(), 16, "nbd is back to its default options");
    assert_eq!(
        live(&host),
        format!("nbd dummy loop udp_tunnel {devices}alpha=2 | 60 | 32000 1024000000 500 32000 ")
    );
    let left = "find /etc/sysctl.d /etc/modprobe.d /etc/modules-load.d -name '*hostconfig*'";
    assert_eq!(host.sh(left), "");
}

#[test]
fn a_module_that_a_boot_would_not_load_as_declared_is_not_ready() {
    let host = Host::debian();
    host.borrow_programs("kmod");
    // The module is only a name in the indexes, and looks loaded. This host can't load any.
    host.sh("systemctl unmask systemd-modules-load; test $(findmnt -no FSTYPE /sys) = tmpfs; mount -o remount,bind,rw /sys
        mkdir -p /sys/module/lab_net/parameters /etc/modprobe.d; cd /sys/module/lab_net
        echo live >initstate; echo 2 >parameters/queues
        directory=/lib/modules/$(uname -r); mkdir -p $directory; cd $directory
        touch modules.order modules.builtin modules.builtin.modinfo; cp /bin/true lab_net.ko; depmod");
    let (manifest, id) =
        (config("kernelModules: [{name: lab-net, options: queues=2}]"), "kernelModule:lab_net");
    host.converge(&manifest);
    for line in ["blacklist lab-net", "install lab_net /bin/true"] {
        host.write("/etc/modprobe.d/hardening.conf", format!("{line}\n"));
        host.fail(&manifest).assert_reason(id, "Overridden", &["hardening.conf", line]);
    }
    host.sh("rm /etc/modprobe.d/hardening.conf; touch /run/cmdline; mount --bind /run/cmdline /proc/cmdline");
    for argument in ["modprobe.blacklist=other,lab_net", "lab_net.queues=4"] {
        host.sh(&format!("echo ro {argument} >/run/cmdline"));
        host.fail(&manifest).assert_reason(id, "Overridden", &["command line"]);
    }
    host.sh("echo ro >/run/cmdline; systemctl mask systemd-modules-load");
    host.fail(&manifest).assert_reason(id, "NotInEffect", &["masked"]);
}
