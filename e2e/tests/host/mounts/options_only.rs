//! Entries with no `source`.

use hostconfig_e2e::Host;
use serde_json::json;

use super::mounts;
use crate::{
    agent::*,
    rollback::node::{Node, failing, reason},
};

fn options(host: &Host, path: &str) -> String {
    host.sh(&format!("findmnt --noheadings --output OPTIONS --mountpoint {path} | tail -n 1"))
}

#[test]
fn only_the_declared_options_change_and_each_goes_back() {
    let host = Host::debian();
    let before = "# ours\ndata\t/srv/a/  tmpfs exec,nosuid,size=1m,mode=700 0 0 # why\n";
    host.write("/etc/fstab", before);
    host.sh("mkdir /srv/a; mount /srv/a; touch /srv/a/kept");
    let state = || (options(&host, "/srv/a"), host.read("/etc/fstab"));
    let first = state();
    let all = "{path: /srv/a, options: [noexec, nodev, noatime, size=2m]}";
    host.run(&["--audit"], &mounts(all), 2).assert_planned(
        "mount:/srv/a",
        "remount, edit fstab",
        &["noexec"],
    );
    host.converge(&mounts(all)).assert_changes(&["mount:/srv/a remount, edit fstab"]);
    let changed = state();
    assert!(
        changed.0.starts_with("rw,nosuid,nodev,noexec,noatime,size=2048k,mode=700"),
        "{changed:?}"
    );
    let line = "noexec,nosuid,size=2m,mode=700,noatime,nodev";
    assert_eq!(changed.1, before.replace("exec,nosuid,size=1m,mode=700", line));

    let watch = host.watch(&mounts(all));
    watch.ready();
    host.sh("mount -o remount,exec /srv/a");
    watch.repaired(1);
    drop(watch);
    assert_eq!(state(), changed);

    let other =
        |option: &str| named("theirs", &format!("mounts: [{{path: /srv/a, options: [{option}]}}]"));
    host.fail(&(mounts(all) + &other("exec"))).assert_config("theirs", "Conflict", &["options"]);
    host.converge(&(mounts(all) + &other("ro")));
    host.converge(&(mounts("{path: /srv/a, options: [nodev]}") + &other("ro")));
    assert!(state().0.starts_with("ro,nosuid,nodev,relatime,size=1024k"), "{:?}", state());
    host.converge(&(mounts("") + &other("ro")));
    assert!(state().0.starts_with("ro,nosuid,relatime"), "{:?}", state());
    host.converge(&(mounts("") + &named("theirs", "mounts: []")));
    assert_eq!(state(), first);

    host.sh("test -e /srv/a/kept; rm -r /var/lib/hostconfig");
    let revision = json!({"mounts": [{"path": "/srv/a", "options": ["noexec", "size=50%"]}]});
    assert_eq!(reason(&Node::new(&host, "5m").assign(&failing(revision))), "RolledBack");
    assert_eq!(state(), first);
}

/// The lab masks systemd-remount-fs.service, so it is unmasked only with a kernel of its own.
#[test]
fn mounts_that_fstab_does_not_list_keep_their_options_after_a_boot_in_a_virtual_machine() {
    let host = Host::vm();
    host.sh("systemctl unmask systemd-remount-fs.service");
    let fstab = host.read("/etc/fstab");
    let unit = "[Mount]\nWhat=tmpfs\nWhere=/srv/unit\nType=tmpfs\nOptions=size=1m\n[Install]\nWantedBy=local-fs.target\n";
    host.write("/usr/lib/systemd/system/srv-unit.mount", unit);
    host.sh("systemctl enable --now srv-unit.mount");
    let state = || ["/dev/shm", "/proc", "/srv/unit", "/"].map(|path| options(&host, path));
    let before = state();
    let manifest = mounts(
        "{path: /dev/shm, options: [noexec]}, {path: /proc, options: [hidepid=2]}, \
         {path: /srv/unit, options: [nodev]}, {path: /, options: [noatime]}",
    );
    host.converge(&manifest);
    let changed = state();
    assert!(changed[0].contains("nosuid,nodev,noexec"), "{changed:?}");
    assert!(changed[3].contains("noatime"), "{changed:?}");
    host.sh("! runuser -u nobody -- test -e /proc/1");
    host.reboot();
    assert_eq!(state(), changed);
    host.unchanged(&manifest);
    host.converge(&mounts(""));
    assert_eq!((state(), host.read("/etc/fstab")), (before, fstab));
}

#[test]
fn options_that_would_harm_the_node_or_not_last_are_refused() {
    let host = Host::debian();
    let fstab = "tmpfs /opt/cni tmpfs defaults\ntmpfs /srv/a tmpfs defaults\n";
    host.write("/etc/fstab", fstab);
    host.sh("mkdir -p /opt/cni /srv/a /srv/manual; mount -a; mkdir /opt/cni/bin; mount -t tmpfs tmpfs /srv/manual");
    host.fail(&mounts(
        "{path: /opt/cni, options: [noexec]}, {path: /srv/manual, options: [nodev]}, \
         {path: /srv/none, options: [nodev]}, {path: /srv/a, options: [hidepid=2]}, {path: /, options: [nodiratime]}",
    ))
    .assert_reason("mount:/opt/cni", "Protected", &["/opt/cni/bin"])
    .assert_reason("mount:/srv/manual", "NotInEffect", &["doesn't list"])
    .assert_reason("mount:/", "NotInEffect", &["is masked"])
    .assert_reason("mount:/srv/none", "NotFound", &["ifExists"])
    .assert_reason("mount:/srv/a", "Unsupported", &["proc"]);
    host.unchanged(&mounts("{path: /srv/none, options: [nodev], ifExists: true}"));
    host.refuse(&mounts("{path: /, options: [ro]}"), &["would harm the node"]);
    host.refuse(&mounts("{path: /srv/a, options: [discard]}"), &["without `source`"]);
    assert_eq!(host.read("/etc/fstab"), fstab);
    host.sh("test ! -e /srv/none");
}

#[test]
fn an_option_goes_after_one_that_implies_its_opposite() {
    let host = Host::debian();
    host.sh("mkdir /srv/u; echo 'tmpfs /srv/u tmpfs noexec,users 0 0' >>/etc/fstab
        systemctl daemon-reload; mount /srv/u");
    host.converge(&config("mounts: [{path: /srv/u, options: [exec]}]"));
    host.sh("umount /srv/u; mount /srv/u");
    assert!(!options(&host, "/srv/u").contains("noexec"));
}
