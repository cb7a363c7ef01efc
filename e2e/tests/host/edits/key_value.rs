//! The programs that own `KEY value` files follow a merge.

use hostconfig_e2e::Host;

use super::sshd::offered_logins;
use crate::{agent::*, fixtures::*};

const DEFS: &str = "/etc/login.defs";
const SSHD: &str = "/etc/ssh/sshd_config";
const CHRONY: &str = "/srv/chrony.conf";

fn merging(name: &str, path: &str, content: &str) -> String {
    let merge = format!("{{format: KeyValue, content: {content:?}}}");
    reverting(name, &format!("fileEdits: [{{name: {name}, path: {path}, merge: {merge}}}]"))
}

#[test]
fn useradd_follows_keys_that_configs_share() {
    let host = Host::debian();
    let before = host.read(DEFS);
    let ages =
        |user: &str| host.sh(&format!("useradd {user}; getent shadow {user} | cut -d: -f4,5"));
    let other = merging("other", DEFS, "PASS_MAX_DAYS   60");
    let one = merging("one", DEFS, "PASS_MAX_DAYS 60\nPASS_MIN_DAYS 7");
    host.converge(&(one.clone() + &other));
    assert_eq!(ages("first"), "7:60");
    assert!(host.read(DEFS).contains("\nPASS_MAX_DAYS\t60\n"));

    let report = host.fail(&(one + &other + &merging("late", DEFS, "PASS_MIN_DAYS 1")));
    report.assert_config("late", "Conflict", &["one", "PASS_MIN_DAYS"]);
    host.converge(&(reverting("late", "") + &reverting("one", "") + &other));
    assert_eq!(ages("second"), "0:60");
    host.converge(&reverting("other", ""));
    assert_eq!(host.read(DEFS), before);
}

#[test]
fn sshd_and_chronyd_follow_a_merge_and_its_revert() {
    let host = Host::debian();
    host.sh("lab-extras");
    host.install("openssh-server");
    host.sh(r#"cd /srv; apt-get download -q chrony; dpkg -x chrony_*.deb chrony
        printf 'Match User a\n\tX11Forwarding yes\n' >>/etc/ssh/sshd_config"#);
    host.write(CHRONY, "server a iburst\n! Theirs.\nserver b\nmakestep 1 3\nserver c\n#rtcsync\n");
    let before = [SSHD, CHRONY].map(|path| host.read(path));
    let sshd = merging(
        "sshd",
        SSHD,
        "passwordauthentication=no\nX11Forwarding no\nHostKey /etc/ssh/ssh_host_ed25519_key\n\
         HostKey /etc/ssh/ssh_host_rsa_key\nMatch User b\n  MaxSessions 3",
    );
    let chrony = merging("chrony", CHRONY, "server x iburst\nserver y\nrtcsync");
    host.converge(&(sshd.clone() + &chrony));
    assert_eq!(offered_logins(&host), "denied (publickey)");
    let settings = |user: &str| {
        host.sh(&format!("sshd -T -C user={user} | grep -E '^(x11forw|maxsess)' | sort | xargs"))
    };
    assert_eq!(settings("a"), "maxsessions 10 x11forwarding yes");
    assert_eq!(settings("b"), "maxsessions 3 x11forwarding no");
    assert_eq!(host.sh("sshd -T | grep -c '^hostkey '"), "2");
    assert_eq!(
        host.sh(&format!("/srv/chrony/usr/sbin/chronyd -p -f {CHRONY}")),
        "server x iburst\nserver y\nmakestep 1 3\nrtcsync"
    );

    let cloud = "/etc/ssh/sshd_config.d/50-cloud.conf";
    host.write(cloud, "PasswordAuthentication yes\n");
    host.fail(&(sshd + &chrony)).assert_reason("fileEdit:sshd", "Overridden", &[cloud]);
    host.sh(&format!("rm {cloud}"));
    host.converge(&(reverting("sshd", "") + &reverting("chrony", "")));
    assert_eq!([SSHD, CHRONY].map(|path| host.read(path)), before);
    assert_eq!(offered_logins(&host), "denied (publickey,password)");
}
