//! Network sysctls, the only ones that a host without its own kernel may set. See also `kernel`.

use hostconfig_e2e::Host;

use crate::{agent::*, fixtures::*};

fn setting(name: &str, list: &str) -> String {
    named(name, &format!("removalPolicy: Revert\nsysctls: [{list}]"))
}

#[test]
fn a_sysctl_compares_by_value_holds_after_a_reboot_and_is_reverted() {
    let host = Host::debian();
    let live = || host.sh("sysctl -n net.ipv4.ip_local_port_range net.ipv4.ip_default_ttl | xargs");
    let original = live();
    host.sh("sysctl -w net.ipv4.ip_default_ttl=64");
    let spaced = |range: &str| {
        let range = format!("{{name: net.ipv4.ip_local_port_range, value: \"{range}\"}}");
        setting("test", &format!("{range}, {{name: net.ipv4.ip_default_ttl, value: '64'}}"))
    };
    let manifest = spaced("20000   30000");
    let changes =
        ["sysctl:net.ipv4.ip_local_port_range set", "sysctl:net.ipv4.ip_default_ttl persist"];
    assert_eq!(host.run(&["--audit"], &manifest, 2).plan(), changes);
    assert_eq!(live(), original);
    host.converge(&manifest).assert_changes(&changes);
    assert_eq!(live(), "20000 30000 64");
    host.unchanged(&spaced(" 20000\\t30000"));

    host.reboot();
    assert_eq!(live(), "20000 30000 64");
    host.unchanged(&manifest);

    host.converge(&setting("test", ""));
    assert_eq!(live(), original);
    assert_eq!(host.sh("find /etc/sysctl.d -name '*hostconfig*'"), "");
}

#[test]
fn the_value_at_boot_is_the_one_that_systemd_sysctl_sets() {
    let host = Host::debian();
    let (name, key) = ("net.ipv4.conf.lo.arp_ignore", "sysctl:net.ipv4.conf.lo.arp_ignore");
    let manifest = setting("test", &format!("{{name: {name}, value: '2'}}"));
    let at_boot = || {
        host.sh(&format!(
            "sysctl -qw {name}=0; /lib/systemd/systemd-sysctl --prefix={name}; sysctl -n {name}; sysctl -qw {name}=2"
        ))
    };
    for (vendor, local) in [
        ("", "net.ipv4.conf.lo.arp_ignore=2"),
        ("net.ipv4.conf.lo.arp_ignore = 1", " -net/ipv4/conf/lo/arp_ignore = 2 "),
        ("net.ipv4.conf.lo.arp_ignore = 2", "net/ipv4/conf/lo/arp_ignore = 1"),
        ("net.ipv4.conf.*.arp_ignore = 2", ";net.ipv4.conf.lo.arp_ignore = 1"),
        ("net.ipv4.conf.lo.arp_ignore = 2", "net.ipv4.conf.*.arp_ignore = 1"),
        ("net.ipv4.conf.*.arp_ignore = 2", "-net.ipv4.conf.lo.arp_ignore"),
        ("net.ipv4.conf.lo.arp_ignore = 2", "-net.ipv4.conf.lo.arp_ignore"),
        ("net.*.arp_ignore = 2", ""),
    ] {
        host.write("/usr/lib/sysctl.d/50-vendor.conf", vendor);
        host.write("/etc/sysctl.conf", local);
        let code = if at_boot() == "2" { 0 } else { 2 };
        assert_eq!(host.try_apply(&["--audit"], &manifest).code, Some(code), "{vendor}, {local}");
    }

    host.write("/etc/sysctl.conf", format!("{name} = 2\n"));
    let watch = host.watch(&manifest);
    watch.ready().assert_changes(&[]);
    host.write("/etc/sysctl.conf", "");
    watch.repaired(1);
    assert_eq!(at_boot(), "2");
    host.write("/etc/sysctl.d/zzz.conf", "net/ipv4/conf/lo/arp_ignore = 1\n");
    watch.reason(key, "Overridden").assert_reason(key, "Overridden", &["zzz.conf"]);
    drop(watch);
    assert_eq!(at_boot(), "1");
    host.sh("rm /etc/sysctl.d/zzz.conf; systemctl mask systemd-sysctl");
    host.fail(&manifest).assert_reason(key, "NotInEffect", &["masked"]);
}

#[test]
fn a_sysctl_that_someone_sets_is_repaired() {
    let host = Host::debian();
    let watch = host.watch(&setting("test", "{name: net.ipv4.ip_default_ttl, value: '99'}"));
    watch.ready();
    host.sh("sysctl -w net.ipv4.ip_default_ttl=5");
    watch.repaired(1);
    host.sh("rm /etc/sysctl.d/zz-hostconfig-net.ipv4.ip_default_ttl.conf");
    let repairs = ["sysctl:net.ipv4.ip_default_ttl set", "sysctl:net.ipv4.ip_default_ttl persist"];
    assert_eq!(watch.repaired(2).repairs(), repairs);
    assert_eq!(host.sh("sysctl -n net.ipv4.ip_default_ttl"), "99");
}

#[test]
fn an_unknown_key_or_a_refused_value_is_not_left_for_the_next_boot() {
    let host = Host::debian();
    let list = "{name: net.ipv4.ip_default_tll, value: '1'}, {name: net.ipv4.ip_default_ttl, value: '999'}";
    host.fail(&setting("test", list))
        .assert_reason("sysctl:net.ipv4.ip_default_tll", "NotFound", &["ip_default_ttl"])
        .assert_reason("sysctl:net.ipv4.ip_default_ttl", "ValueRefused", &["999"]);
    assert_eq!(host.sh("find /etc/sysctl.d -name '*hostconfig*'"), "");
}

#[test]
fn configs_share_a_key_that_they_agree_on_however_it_is_spelt() {
    let host = Host::debian();
    let ttl = || host.sh("sysctl -n net.ipv4.ip_default_ttl");
    let one = setting("one", "{name: net.ipv4.ip_default_ttl, value: '99'}");
    let other = |value: u8| {
        setting("other", &format!("{{name: net/ipv4/ip_default_ttl, value: '{value}'}}"))
    };
    host.converge(&one);
    host.fail(&(other(98) + &one)).assert_config("other", "Conflict", &["one"]);
    assert_eq!(ttl(), "99");
    host.converge(&(other(99) + &one));
    host.converge(&(other(99) + &setting("one", "")));
    assert_eq!(ttl(), "99");
    host.converge(&(setting("other", "") + &setting("one", "")));
    assert_eq!(ttl(), "64");
}

#[test]
fn a_value_that_the_kernel_shows_otherwise_converges() {
    let host = Host::debian();
    let manifest = config(
        "
        files: [{path: /proc/sys/net/ipv4/tcp_rmem, content: '0x2000'}]
        sysctls:
          - {name: net.ipv4.ip_local_reserved_ports, value: '30000-32767,9100,9101,30005'}
          - {name: net.ipv4.tcp_wmem, value: '8192 20000'}
          - {name: net.ipv4.ip_default_ttl, value: '0143'}",
    );
    host.converge(&manifest);
    assert_eq!(host.run(&["--audit"], &manifest, 0).plan(), [""; 0]);
    let live =
        "cd /proc/sys/net/ipv4; cat ip_local_reserved_ports ip_default_ttl; cut -f 1 tcp_?mem";
    assert_eq!(host.sh(live), "9100-9101,30000-32767\n99\n8192\n8192");
}

#[test]
fn a_write_only_key_is_set_once_for_each_revision_and_boot() {
    let host = Host::debian();
    let (key, flush) = ("sysctl:net.ipv4.route.flush", "{name: net.ipv4.route.flush, value: '1'}");
    let (manifest, set) = (setting("test", flush), format!("{key} set"));
    let audit = host.run(&["--audit"], &manifest, 2);
    assert!(
        audit.config("test")["plan"][0]["detail"].to_string().contains("can't be read"),
        "{audit}"
    );

    host.write("/run/first.yaml", &manifest);
    host.sh("strace -y -e trace=write -o /run/trace hostconfig-agent apply /run/first.yaml");
    assert_eq!(host.read("/run/trace").matches(r#"route/flush>, "1\n", 2) = 2"#).count(), 1);
    host.unchanged(&manifest);
    host.run(&["--audit"], &manifest, 0).assert_reason(key, "WriteOnly", &["can't be read"]);
    host.reboot();
    host.converge(&manifest).assert_changes(&[&set]);
    let revised = manifest + "  files: [{path: /srv/a, content: a}]";
    host.converge(&revised).assert_changes(&["file:/srv/a create", &set]);

    assert_eq!(host.converge(&setting("test", "")).retained(), [""; 0]);
    assert_eq!(host.sh("find /etc/sysctl.d -name '*hostconfig*'"), "");
    host.fail(&config("files: [{path: /proc/sys/net/ipv4/route/flush, content: '1'}]"))
        .assert_config("test", "WriteOnly", &["sysctls"]);
}

#[test]
fn a_change_that_fails_half_way_still_owes_its_restart_and_a_refused_one_does_not() {
    let host = Host::debian();
    host.running("app", "");
    let manifest = |ttl: u16| {
        setting("test", &format!("{{name: net.ipv4.ip_default_ttl, value: '{ttl}'}}"))
            + "  services: [{name: app, restartOn: [{sysctl: net.ipv4.ip_default_ttl}]}]"
    };
    host.sh("mount --bind -o ro /etc/sysctl.d /etc/sysctl.d");
    host.fail(&manifest(99)).assert_config("test", "ReadOnlyFilesystem", &[]);
    host.sh("umount /etc/sysctl.d");
    host.converge(&manifest(99));
    assert_eq!(
        (host.sh("sysctl -n net.ipv4.ip_default_ttl").as_str(), host.starts("app")),
        ("99", 2)
    );

    host.fail(&manifest(999)).assert_config("test", "ValueRefused", &[]);
    host.unchanged(&manifest(99));
}

#[test]
fn an_interface_keeps_its_declared_forwarding_beside_ip_forward_now_and_at_boot() {
    let host = Host::debian();
    let live = || host.sh("sysctl -n net.ipv4.ip_forward net.ipv4.conf.lo.forwarding | xargs");
    let both =
        "{name: net.ipv4.conf.lo.forwarding, value: '0'}, {name: net.ipv4.ip_forward, value: '1'}";
    for others in ["", "net.ipv4.conf.lo.forwarding = 0"] {
        host.write("/etc/sysctl.conf", others);
        host.sh("sysctl -w net.ipv4.ip_forward=0");
        host.converge(&setting("test", both));
        assert_eq!(live(), "1 0", "{others}");
        host.sh("sysctl -w net.ipv4.ip_forward=0; /lib/systemd/systemd-sysctl --prefix=net.ipv4.ip_forward --prefix=net.ipv4.conf.lo.forwarding");
        assert_eq!(live(), "1 0", "at boot; {others}");
        host.converge(&setting("test", ""));
        assert_eq!(host.sh("find /etc/sysctl.d -name '*hostconfig*'"), "");
    }
}

#[test]
fn revert_puts_back_the_keys_that_the_kernel_changes_with_forwarding() {
    let host = Host::debian();
    let live = || host.sh("cd /proc/sys/net/ipv4/conf; grep . */forwarding */accept_redirects");
    for setting in ["ip_forward=0", "conf.all.accept_redirects=0", "conf.lo.forwarding=1"] {
        host.sh(&format!("sysctl -w net.ipv4.{setting}"));
    }
    let hardened = live();
    host.converge(&setting("test", "{name: net.ipv4.ip_forward, value: '1'}"));
    assert_ne!(live(), hardened);
    host.converge(&setting("test", ""));
    assert_eq!(live(), hardened);
}
