//! The examples that replace whole playbooks. Each is applied to a used host, checked there, and reverted.

use hostconfig_e2e::{Host, eventually_eq};
use serde_json::json;

use crate::{
    accounts::{login, with_sshd},
    agent::*,
    fixtures::*,
    supplies::Supplies,
};

/// What `git revert` of the whole example leaves.
fn emptied(name: &str) -> String {
    named(name, "vars: []")
}

/// The content, mode and owner of each file below the paths. Account tools keep backups and locks,
/// and swap leaves an empty directory for its drop-in.
fn picture(host: &Host, paths: &str) -> String {
    let skipped = "! -name '*-' ! -name .pwd.lock ! -name multi-user.target.d";
    host.sh(&format!(
        "find {paths} {skipped} -printf '%p %m %u\\n' | sort; find {paths} {skipped} -type f -exec cksum {{}} + | sort -k3"
    ))
}

#[track_caller]
fn assert_same(before: &str, after: &str) {
    let only = |one: &str, other: &str| {
        Vec::from_iter(one.lines().filter(|it| !other.contains(it)).map(str::to_owned))
    };
    assert_eq!([only(before, after), only(after, before)], [[""; 0]; 2]);
}

#[test]
fn a_team_logs_in_and_a_leaver_does_not() {
    let host = Host::debian();
    with_sshd(&host);
    host.sh("useradd -m -G sudo ed; useradd -m flo");
    let [ann, ed] = ["ann", "ed"].map(|name| host.ssh_key(name));
    let hash = host.sh("perl -e 'print crypt(q(console), q($6$salt$))'");
    let team = json!({
        "team": [{"name": "ann", "uid": 2001, "key": ann}, {"name": "ed", "uid": 1000, "key": ed}],
        "leavers": ["flo"],
    });
    let accounts = || host.sh("cd /etc; sort passwd shadow group");
    let before = accounts();
    host.converge(
        &[
            example("team"),
            source("ConfigMap", "team", "data", json!({"team.yaml": team.to_string()})),
            source("Secret", "root-password", "stringData", json!({"hash": hash})),
        ]
        .concat(),
    );
    assert_eq!(login(&host, "ann", "ann", "id -u").unwrap(), "2001");
    assert_eq!(login(&host, "ed", "ed", "id -Gn").unwrap(), "ed ops");
    assert_eq!(host.sh("getent shadow root | cut -d: -f2; getent passwd flo || :"), hash);
    assert!(host.is_active("etcd-snapshot.timer"));

    host.converge(&emptied("team"));
    // Dropping a user gives no access back.
    assert_same(&before.replace("sudo:x:27:ed", "sudo:x:27:"), &accounts());
    assert!(login(&host, "ed", "ed", "true").is_err() && !host.is_active("etcd-snapshot.timer"));
}

#[test]
fn a_firewall_admits_its_peers_and_leaves_the_hosts_own_rules() {
    let host = Host::debian();
    host.sh("lab-extras");
    host.install("nftables");
    host.sh("nft add table inet theirs");
    let with = |peers: &str| {
        example("firewall").replace("{nodes: {}}", &format!("{{nodes: {{}}, default: [{peers}]}}"))
    };
    let rules = || host.sh("nft list ruleset");
    let before = rules();
    host.converge(&with("{internalIP: 10.0.0.1}"));
    host.converge(&with("{internalIP: 10.0.0.1}, {internalIP: 10.0.0.7}"));
    for rule in ["policy drop", "{ 10.0.0.1, 10.0.0.7 }", "{ 22, 9100, 30000-32767 }", "theirs"] {
        assert!(rules().contains(rule), "{rule}: {}", rules());
    }
    assert!(!rules().contains("6443"));
    host.converge(&emptied("firewall"));
    assert_eq!(rules(), before);
}

#[test]
fn node_prep_works_in_a_virtual_machine() {
    let host = Host::vm();
    let lacking = "conntrack apparmor socat ebtables ipset ipvsadm rsync unzip xfsprogs";
    host.sh(&format!("for name in {lacking}; do lab-package $name 9.0-1 --no-refresh; done"));
    let manifest =
        example("node-prep").replace("default: []", "default: [{name: vm, internalIP: 10.0.0.9}]");
    let kernel =
        || host.sh("sysctl -n net.ipv4.ip_forward kernel.panic; ls -d /sys/module/ip_vs_sh || :");
    let before = [picture(&host, "/etc"), kernel()];

    let small = manifest.replace("1500000", "1500000000");
    host.fail(&small).assert_config("node-prep", "PreconditionFailed", &["1.5 GB"]);
    assert_same(&before[0], &picture(&host, "/etc"));

    host.converge(&manifest.replace("1500000", "1500"));
    assert_eq!(kernel(), "1\n10\n/sys/module/ip_vs_sh");
    assert_eq!(
        host.sh("getent hosts vm | tr -s ' '; stat -c %U /opt/cni/bin"),
        "10.0.0.9 vm\nkube"
    );
    assert_eq!(host.version("socat"), "9.0-1");
    assert!(!host.exists("/etc/NetworkManager") && !host.exists("/etc/selinux/config"));

    host.converge(&emptied("node-prep"));
    assert_same(&before[0], &picture(&host, "/etc"));
    assert_eq!([kernel(), host.version("socat")], [before[1].clone(), String::new()]);
}

#[test]
fn hardening_works_in_a_virtual_machine() {
    let host = Host::vm();
    host.sh("systemctl unmask systemd-remount-fs
        lab-package libpam-passwdqc 1.0-1 --no-refresh
        lab-package auditd 1.0-1 --no-refresh --file /etc/audit/auditd.conf='max_log_file_action = ROTATE\n'
        useradd -m ann; useradd --system --shell /bin/sh legacy; chmod 755 /home/ann; echo + >/home/ann/.rhosts
        mkdir -p /etc/cron.d; install -m 777 /dev/null /usr/local/bin/open");
    let effects = || {
        host.sh("stat -c %a /home/ann /usr/local/bin/open /usr/bin/passwd /etc/cron.d; ls -A /home/ann | grep -c rhosts || :
            getent passwd legacy | cut -d: -f7; sysctl -n kernel.kptr_restrict net.ipv4.conf.default.log_martians
            findmnt -no OPTIONS /dev/shm | grep -c noexec || :; findmnt -no OPTIONS /proc | grep -c hidepid || :")
    };
    let files = || {
        picture(
            &host,
            "/etc/login.defs /etc/fstab /etc/pam.d /etc/modprobe.d /etc/sysctl.d /home /usr/bin/su",
        )
    };
    let before = [effects(), files()];

    host.converge(&example("hardening"));
    assert_eq!(effects(), "700\n755\n4755\n700\n0\n/usr/sbin/nologin\n2\n1\n1\n1");
    assert_eq!(host.sh("useradd new; getent shadow new | cut -d: -f4,5; userdel new"), "7:60");
    assert!(!host.try_sh("modprobe sctp && test -d /sys/module/sctp").success());
    assert!(host.read("/etc/pam.d/common-password").contains("passwdqc"));

    host.converge(&emptied("hardening"));
    assert_eq!(effects(), before[0]);
    assert_same(&before[1], &files());
}

#[test]
fn a_storage_vlan_works_in_a_virtual_machine() {
    let host = Host::vm();
    // This machine has no udev, which networkd does without if /sys is read-only.
    host.write(
        "/etc/systemd/system/systemd-networkd.service.d/lab.conf",
        "[Service]\nReadOnlyPaths=/sys\n",
    );
    host.sh("ip link add eno2 type dummy; systemctl daemon-reload");
    let manifest = example("storage-vlan");
    host.fail(&manifest).assert_config("storage-vlan", "TemplateError", &["spec.vars[1].value"]);
    let manifest = manifest.replace("node-1", "vm");
    host.fail(&manifest).assert_config("storage-vlan", "PreconditionFailed", &["networkd"]);

    host.sh("systemctl start systemd-networkd");
    host.converge(&manifest);
    let link = host.sh("ip -details address show storage");
    assert!(
        ["mtu 9000", "802.1Q id 20", "10.20.0.11/24"].iter().all(|it| link.contains(it)),
        "{link}"
    );
    host.converge(&emptied("storage-vlan"));
    eventually_eq("the address has gone", "", || {
        host.sh("ip -4 -brief address show storage; ls /etc/systemd/network")
    });
}
