//! The rules about paths that hold for every kind.

use hostconfig_e2e::Host;
use serde_json::{Value, json};

use crate::{agent::*, supplies::Supplies};

fn node_like() -> Host {
    let host = Host::debian();
    host.sh("mkdir -p /srv/disk/etcd/member /var/lib/etcd /etc/kubernetes/pki /srv/disk/kubelet/pods
        touch /srv/disk/etcd/member/db; echo key >/etc/kubernetes/pki/ca.key; ln -s / /srv/host
        mount --bind /srv/disk/etcd /var/lib/etcd; rm -rf /var/lib/kubelet; ln -s /srv/disk/kubelet /var/lib/kubelet");
    host
}

const PICTURE: &str = "stat -c '%n %F %a %U %s' /lib /usr/bin /etc /tmp /etc/passwd /bin/sh /var/lib/kubelet
    find /srv/disk /etc/kubernetes /var/lib/dpkg/status -type f -printf '%p %s\\n' | sort; cat /etc/fstab";

#[test]
fn no_kind_harms_the_systems_paths_under_any_name() {
    let host = node_like();
    let purged = |path: &str| json!({"path": path, "type": "Directory", "purge": true, "contentFrom": {"configMapRef": {"name": "map"}}});
    let mut files = vec![
        json!({"path": "{{ vars.prefix }}/lib", "state": "Absent"}),
        json!({"path": "/srv/host/sbin", "type": "Symlink", "linkTarget": "/opt"}),
        json!({"path": "/var/lib/kubelet", "state": "Absent"}),
        json!({"path": "/srv/disk/kubelet/pods", "content": "x"}),
        json!({"path": "/bin/sh", "state": "Absent"}),
        json!({"path": "/etc/passwd", "content": ""}),
        json!({"path": "/etc/kubernetes/pki/ca.key", "state": "Absent"}),
        json!({"path": "/srv/disk/etcd/member/db", "content": "x"}),
        json!({"path": "/var/lib/dpkg/status", "content": "x"}),
        json!({"path": "/srv/host/tmp", "type": "Directory", "mode": "0755"}),
        json!({"path": "/srv/host/usr/share", "type": "Directory", "mode": "0700"}),
        json!({"path": "/usr/bin", "type": "Directory", "owner": "daemon", "contentFrom": {"configMapRef": {"name": "map"}}}),
    ];
    files.extend(
        ["/srv/host/etc", "/srv/host/var/lib/dpkg", "/srv/disk/etcd", "/srv/disk"].map(purged),
    );
    // Each has a config of its own, so that none waits for another.
    let config = |(at, file): (usize, &Value)| {
        from_json(
            &format!("c{at}"),
            &json!({"vars": [{"name": "prefix", "value": ""}], "files": [file]}),
        )
    };
    let manifest = String::from_iter(files.iter().enumerate().map(config))
        + &source("ConfigMap", "map", "data", json!({"a": "1"}));
    let before = host.sh(PICTURE);
    let (audit, report) =
        (host.try_apply(&["--audit", "--output", "json"], &manifest), host.fail(&manifest));
    for at in 0..files.len() {
        report.assert_config(
            &format!("c{at}"),
            "Protected",
            &["is refused, because the system needs"],
        );
    }
    assert_eq!(
        Report::of(&audit).plan().iter().filter(|it| it.ends_with(" fail")).count(),
        files.len(),
        "{audit}"
    );

    let mounts = json!({"mounts": [
        {"path": "/srv/host/usr/share", "source": "tmpfs", "type": "tmpfs", "overExisting": true},
        {"path": "/var/lib/etcd", "state": "Absent"},
    ], "fileEdits": [{"name": "all", "path": "/etc/passwd", "line": {"match": ":", "state": "Absent"}}]});
    host.fail(&from_json("mounts", &mounts))
        .assert_reason("mount:/srv/host/usr/share", "Protected", &["mounting over"])
        .assert_reason("mount:/var/lib/etcd", "Protected", &["unmounting"])
        .assert_reason("fileEdit:all", "Protected", &["emptying"]);
    assert_eq!(host.sh(PICTURE), before);
}

#[test]
fn hardening_and_our_own_files_among_the_systems_are_allowed() {
    let host = node_like();
    let ours = json!({"path": "/etc/kubernetes/pki/audit.crt", "content": "x"});
    let mut files = json!([
        ours,
        {"path": "/var/lib/etcd", "type": "Directory", "mode": "0700", "owner": "daemon"},
        {"path": "/etc/kubernetes/pki/ca.key", "mode": "0600"},
        {"path": "/etc/kubernetes", "type": "Directory", "mode": "0700"},
        {"path": "/bin/sh", "type": "Symlink", "linkTarget": "bash"},
    ]);
    host.converge(&from_json("test", &json!({"files": files})));
    files[0] = json!({"path": ours["path"], "state": "Absent"});
    host.converge(&from_json("test", &json!({"files": files})));
    assert_eq!(
        host.sh("stat -c '%a %U' /var/lib/etcd; ls /etc/kubernetes/pki"),
        "700 daemon\nca.key"
    );

    for path in ["/etc/cron.d/*", "/etc/cron.d/job?", "/etc/cron.{daily,weekly}", "/etc/rc[0-6].d"]
    {
        let rule = json!({"files": [{"path": path, "ifExists": true, "maxMode": "0600"}]});
        host.refuse(&from_json("test", &rule), &["files[0].path", "is a pattern"]);
    }
    let edit = json!({"name": "e", "path": "/etc/sudoers.d/*", "line": {"match": "NOPASSWD", "state": "Absent"}});
    host.refuse(&from_json("test", &json!({"fileEdits": [edit]})), &["is a pattern"]);
}

#[test]
fn a_whole_file_and_another_kinds_lines_in_it_conflict_and_nothing_is_erased() {
    let host = Host::debian();
    let key = host.ssh_key("one");
    host.sh("ln -s /root /srv/alias");
    let lines = json!({
        "mounts": [{"path": "/srv/volume", "source": "tmpfs", "type": "tmpfs"}],
        "users": [{"name": "root", "sshKeys": [key]}],
    });
    let whole = json!([{"path": "/etc/fstab", "content": "# ours\n"}, {"path": "/srv/alias/.ssh/authorized_keys", "content": "# ours\n"}]);
    let mut both = lines.clone();
    both["files"] = whole.clone();
    let report = host.fail(&from_json("both", &both));
    report.assert_changes(&[]).assert_reason("mount:/srv/volume", "Conflict", &["file:/etc/fstab"]);

    let lines = from_json("lines", &lines);
    host.converge(&lines);
    host.fail(&(lines + &from_json("whole", &json!({"files": whole}))))
        .assert_changes(&[])
        .assert_config("lines", "Converged", &[])
        .assert_reason("file:/etc/fstab", "Conflict", &["mount:/srv/volume of the config lines"])
        .assert_reason("file:/srv/alias/.ssh/authorized_keys", "Conflict", &["user:root"]);
    host.sh("findmnt --fstab /srv/volume; grep one /root/.ssh/authorized_keys");
}

#[test]
fn a_file_waits_for_another_configs_mount_above_it() {
    let host = Host::debian();
    host.sh("mkdir /srv/data; ln -s data /srv/alias");
    let mount = named(
        "disk",
        "mounts: [{path: /srv/data, source: /srv/source, type: none, options: [bind]}]",
    );
    let manifest = mount + &named("app", "files: [{path: /srv/alias/conf, content: x}]");
    let watch = host.watch(&manifest);
    watch.reason("file:/srv/alias/conf", "WaitingForDependency");
    assert!(!host.exists("/srv/data/conf"));
    host.sh("mkdir /srv/source");
    watch.ready();
    assert_eq!(host.read("/srv/source/conf"), "x");
}

#[test]
fn a_write_through_another_hard_link_is_repaired_on_the_event() {
    let host = Host::debian();
    let manifest = config(
        "
        files:
          - {path: /srv/a/conf, content: good}
          - {path: /srv/tree, type: Directory, contentFrom: {configMapRef: {name: map}}}",
    ) + &source("ConfigMap", "map", "data", json!({"conf": "good"}));
    let watch = host.watch(&manifest);
    watch.ready();
    for (count, path) in (1..).zip(["/srv/a/conf", "/srv/tree/conf", "/srv/a/conf"]) {
        host.sh(&format!("ln -f {path} /var/tmp/other; echo drift >>/var/tmp/other"));
        watch.repaired(count);
        assert_eq!(host.read(path), "good");
    }
}
