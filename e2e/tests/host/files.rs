//! Files, directories and links.

use hostconfig_e2e::{Host, eventually};

use crate::{agent::*, fixtures::*};

fn files(list: &str) -> String {
    config(&format!("files: [{list}]"))
}

#[test]
fn new_things_get_defaults_and_old_ones_keep_what_is_not_declared() {
    let host = Host::debian();
    host.sh("install -m 0604 -o daemon -g adm /dev/null /etc/old; touch /etc/gone; mkdir /etc/empty; ln -s a /etc/link");
    host.converge(&files(
        "{path: /srv/a/b/new, content: ''}, {path: /etc/old, content: new}, \
         {path: /srv/folder, type: Directory, mode: '2750', group: adm}, \
         {path: /etc/link, type: Symlink, linkTarget: b}, {path: /etc/gone, state: Absent}, \
         {path: /etc/empty, type: Directory, state: Absent}, {path: /no/such/thing, state: Absent}",
    ))
    .assert_changes(&[
        "file:/srv/a/b/new create",
        "file:/etc/old update content",
        "file:/srv/folder create",
        "file:/etc/link update target",
        "file:/etc/gone remove",
        "file:/etc/empty remove",
    ]);
    assert_eq!(host.stat("/srv/a/b", "%a %U:%G"), "755 root:root");
    assert_eq!(host.stat("/srv/a/b/new", "%a %U:%G %s"), "644 root:root 0");
    assert_eq!(host.stat("/etc/old", "%a %U:%G %s"), "604 daemon:adm 3");
    assert_eq!(host.stat("/srv/folder", "%a %U:%G %F"), "2750 root:adm directory");
    assert_eq!(host.sh("readlink /etc/link"), "b");
    assert!(!host.exists("/etc/gone") && !host.exists("/etc/empty") && !host.exists("/no"));
}

#[test]
fn a_bare_mode_or_a_misspelt_key_is_refused_before_anything_changes() {
    let host = Host::debian();
    for (field, fix) in
        [("mode: 644", "quotes"), ("mode: 0644", "quotes"), ("contnet: a", "Did you mean content?")]
    {
        let manifest =
            files(&format!("{{path: /srv/first, content: a}}, {{path: /srv/second, {field}}}"));
        let output = host.try_apply(&[], &manifest);
        assert_eq!(output.code, Some(1), "{output}");
        assert!(
            output.stderr.contains("manifest.yaml:8: spec.files[1]") && output.stderr.contains(fix),
            "{output}"
        );
    }
    assert!(!host.exists("/srv/first") && !host.exists("/srv/second"));
}

#[test]
fn all_twelve_mode_bits_survive_a_new_owner() {
    let host = Host::debian();
    host.sh("install -m 4755 /dev/null /srv/declared; install -m 6755 /dev/null /srv/kept");
    host.converge(&files(
        "{path: /srv/new, content: a, mode: '7755', owner: daemon, group: adm}, \
         {path: /srv/declared, mode: '4755', owner: daemon}, {path: /srv/kept, content: a, group: adm}",
    ));
    assert_eq!(host.stat("/srv/new", "%a %U:%G"), "7755 daemon:adm");
    assert_eq!(host.stat("/srv/declared", "%a %U"), "4755 daemon");
    assert_eq!(host.stat("/srv/kept", "%a %G"), "6755 adm");
}

#[test]
fn a_linked_parent_is_followed_and_a_linked_path_is_refused() {
    let host = Host::debian();
    host.sh("mkdir /srv/real; ln -s /srv/real /etc/parent; printf old >/srv/target; ln -s /srv/target /etc/link");
    host.converge(&files("{path: /etc/parent/a, content: new}"));
    assert_eq!(host.read("/srv/real/a"), "new");

    for fields in ["content: new", "mode: '0600'"] {
        host.fail(&files(&format!("{{path: /etc/link, {fields}}}"))).assert_reason(
            "file:/etc/link",
            "WrongType",
            &["/srv/target"],
        );
    }
    assert_eq!([host.read("/etc/link"), host.stat("/srv/target", "%a")], ["old", "644"]);
}

#[test]
fn a_directory_with_something_in_it_is_never_deleted() {
    let host = Host::debian();
    host.write("/srv/full/precious", "kept");
    for (fields, reasons) in [
        ("content: a", ["WrongType", "DirectoryNotEmpty"]),
        ("type: Symlink, linkTarget: a", ["WrongType", "DirectoryNotEmpty"]),
        ("state: Absent", ["WrongType", "DirectoryNotEmpty"]),
        ("type: Directory, state: Absent", ["DirectoryNotEmpty"; 2]),
    ] {
        let report = host.fail(&files(&format!("{{path: /srv/full, {fields}}}")));
        assert!(reasons.iter().any(|reason| report.has("file:/srv/full", reason)), "{report}");
        assert_eq!(host.read("/srv/full/precious"), "kept");
    }
}

#[test]
fn a_pipe_in_a_files_place_is_refused_without_hanging() {
    let host = Host::debian();
    host.sh("mkfifo /srv/pipe");
    host.fail(&files("{path: /srv/pipe, content: a}")).assert_reason(
        "file:/srv/pipe",
        "WrongType",
        &[],
    );
    assert_eq!(host.stat("/srv/pipe", "%F"), "fifo");
}

#[test]
fn a_bind_mount_and_a_proc_file_are_written_in_place() {
    let host = Host::debian();
    host.sh("mkdir /srv/in; echo longer and older >/srv/source; touch /srv/in/bound; mount --bind /srv/source /srv/in/bound");
    host.converge(&files("{path: /srv/in/bound, content: new}"));
    assert_eq!([host.read("/srv/source"), host.sh("ls -A /srv/in")], ["new", "bound"]);

    for (content, value) in [(r#""77\n""#, "77"), ("'78'", "78")] {
        host.converge(&files(&format!(
            "{{path: /proc/sys/net/ipv4/ip_default_ttl, content: {content}}}"
        )));
        assert_eq!(host.sh("sysctl -n net.ipv4.ip_default_ttl"), value);
    }
}

const SECRET: &str = "---
{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {key: marker}}
";

#[test]
fn a_reader_of_the_directory_sees_no_staged_partial_or_open_file() {
    let host = Host::debian();
    host.write("/srv/conf.d/old", "old");
    host.sh("systemd-run -p StandardOutput=file:/run/events -p StandardError=file:/run/watching \
        inotifywait --monitor --event create,modify,attrib,moved_to --format '%e %f' /srv/conf.d");
    eventually("the watch is set", || host.try_sh("grep established /run/watching").result());
    let manifest = config(
        r#"
        files:
          - {path: /srv/conf.d/old, content: new, owner: daemon, validate: ls -A /srv/conf.d >/run/listed}
          - path: /srv/conf.d/secret
            contentFrom: {secretKeyRef: {name: keys, key: key}}
            validate: stat -L -c %a "$1" >/run/staged-mode"#,
    );
    host.converge(&(manifest + SECRET));
    assert_eq!([host.read("/run/listed"), host.read("/run/staged-mode")], ["old\n", "600\n"]);
    assert_eq!(
        [host.read("/srv/conf.d/secret"), host.stat("/srv/conf.d/secret", "%a")],
        ["marker", "600"]
    );

    host.write("/srv/conf.d/end", "");
    let events = eventually("the last event", || {
        Some(host.read("/run/events")).filter(|all| all.contains(" end"))
    });
    // `#N` is a file that has no name yet, which no reader can open.
    let named = events.lines().filter(|event| !event.contains(" #") && !event.ends_with(" end"));
    let named: Vec<String> = named.map(|event| event.replace("MOVED_TO", "CREATE")).collect();
    assert_eq!(named, ["CREATE old", "CREATE secret"]);
}

#[test]
fn a_write_that_cannot_be_made_names_the_cause_and_leaves_the_old_content() {
    let host = Host::debian();
    let manifest = files(&format!(
        "{{path: /mnt/small/a, content: {}}}, {{path: /srv/other, content: a}}",
        "x".repeat(20_000)
    ));
    for (obstacle, reason) in [
        ("cat /dev/zero >filler || true", "DiskFull"),
        ("mount -o remount,ro /mnt/small", "ReadOnlyFilesystem"),
        ("chattr +i a", "Immutable"),
    ] {
        host.sh(&format!(
            "mkdir -p /mnt/small; mount -t tmpfs -o size=64k tmpfs /mnt/small; cd /mnt/small
             printf old >a; touch filler; rm -f /srv/other; {obstacle}"
        ));
        host.fail(&manifest)
            .assert_reason("file:/mnt/small/a", reason, &[])
            .assert_changes(&["file:/srv/other create"]);
        assert_eq!([host.read("/mnt/small/a"), host.sh("ls -A /mnt/small")], ["old", "a\nfiller"]);
        host.sh("umount /mnt/small");
    }
    host.converge(&manifest);
}

#[test]
fn a_full_state_disk_is_reported_and_nothing_changes_unrecorded() {
    let host = Host::debian();
    host.sh("mkdir -m 700 /var/lib/hostconfig; mount -t tmpfs -o size=256k,mode=700 tmpfs /var/lib/hostconfig; printf old >/srv/a");
    host.converge(&files(""));
    host.try_sh("cat /dev/zero >/var/lib/hostconfig/filler").expect_failure();
    let manifest = files("{path: /srv/a, content: new}");
    host.fail(&manifest).assert_config("test", "DiskFull", &["/var/lib/hostconfig"]);
    assert_eq!(host.read("/srv/a"), "old");

    host.sh("rm /var/lib/hostconfig/filler");
    host.converge(&manifest).assert_changes(&["file:/srv/a update content"]);
}

#[test]
fn a_job_that_a_full_state_disk_held_up_leaves_no_files_once_there_is_room() {
    let host = Host::debian();
    host.sh(
        "mkdir /var/lib/hostconfig; mount -t tmpfs -o size=256k,mode=700 tmpfs /var/lib/hostconfig",
    );
    host.converge(&files(""));
    host.try_sh("cat /dev/zero >/var/lib/hostconfig/filler").expect_failure();
    let watch = host.watch(&config("scripts: [{name: once, run: echo ran >>/srv/runs}]"));
    watch.reason("script:once", "DiskFull");

    host.sh("rm /var/lib/hostconfig/filler");
    watch.ready();
    assert_eq!(host.read("/srv/runs"), "ran\n");
    host.assert_no_jobs();
}

#[test]
fn extended_attributes_an_acl_and_a_label_are_kept() {
    let host = Host::debian();
    host.sh("echo old >/srv/a; setfattr -n user.note -v kept /srv/a; setfacl -m u:daemon:rw /srv/a
        setfattr -n security.selinux -v system_u:object_r:etc_t:s0 /srv/a");
    let attributes = || host.sh("getfattr --dump --match - /srv/a; stat -c %a /srv/a");
    let before = attributes();
    assert!(["user.note", "posix_acl_access", "etc_t"].iter().all(|name| before.contains(name)));
    host.converge(&files("{path: /srv/a, content: new}"));
    assert_eq!([host.read("/srv/a"), attributes()], ["new", &before]);
}

#[test]
fn content_is_written_byte_for_byte() {
    let host = Host::debian();
    let manifest = files(
        r#"{path: /srv/crlf, content: "a\r\nb\r\n"}, {path: /srv/none, content: a}, {path: /srv/three, content: "a\n\n\n"}, {path: /srv/markup, content: "{{ $a }} %n"}, {path: /srv/binary, contentFrom: {configMapKeyRef: {name: blobs, key: a}}}"#,
    );
    host.write("/srv/none", "a\n");
    host.converge(&(manifest + "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: blobs}, binaryData: {a: AP8NCg==}}"));
    for (name, bytes) in [
        ("crlf", &b"a\r\nb\r\n"[..]),
        ("none", b"a"),
        ("three", b"a\n\n\n"),
        ("markup", b"{{ $a }} %n"),
        ("binary", b"\x00\xff\r\n"),
    ] {
        assert_eq!(host.read_bytes(&format!("/srv/{name}")), bytes, "{name}");
    }
}

#[test]
fn owners_are_resolved_on_the_host_when_they_are_needed() {
    let host = Host::debian();
    host.write("/var/lib/extrausers/passwd", "remote:x:4001:4002::/:/bin/sh\n");
    host.write("/var/lib/extrausers/group", "remotes:x:4002:\n");
    host.converge(&config(
        "
        scripts: [{name: add, run: useradd --uid 4003 fresh}]
        files:
          - {path: /srv/nss, content: a, owner: remote, group: remotes}
          - {path: /srv/fresh, content: a, owner: fresh, requires: [{script: add}]}
          - {path: /srv/number, content: a, owner: '4004', group: '4005'}",
    ));
    assert_eq!(host.sh("cd /srv; stat -c %u:%g nss fresh number"), "4001:4002\n4003:0\n4004:4005");

    host.fail(&files("{path: /srv/orphan, content: a, owner: nosuch}")).assert_reason(
        "file:/srv/orphan",
        "UnknownUser",
        &["nosuch"],
    );
    assert!(!host.exists("/srv/orphan"));
}

#[test]
fn content_that_fails_validation_is_not_installed_and_restarts_nothing() {
    let host = Host::debian();
    host.running("app", "");
    host.write("/srv/app/conf", "old");
    let manifest = config(
        r#"
        files:
          - path: /srv/app/conf
            content: CONTENT
            validate: grep -q good "$1" || { echo bad syntax; exit 1; }
        services: [{name: app, state: Running, restartOn: [{file: /srv/app/conf}]}]"#,
    );
    host.fail(&manifest)
        .assert_reason("file:/srv/app/conf", "ValidationFailed", &["bad syntax"])
        .assert_changes(&[]);
    assert_eq!([host.read("/srv/app/conf"), host.sh("ls -A /srv/app")], ["old", "conf"]);
    assert_eq!(host.starts("app"), 1);

    host.converge(&manifest.replace("CONTENT", "good"));
    assert_eq!((host.read("/srv/app/conf").as_str(), host.starts("app")), ("good", 2));
    host.assert_no_jobs();
}

#[test]
fn a_mode_on_a_mistyped_path_suggests_the_right_one_and_creates_nothing() {
    let host = Host::debian();
    let file = "file:/etc/haproxy/haproxy.conf";
    let watch = host.watch(&config(
        "
        packages: [{name: haproxy}]
        files: [{path: /etc/haproxy/haproxy.conf, mode: '0640', requires: [{package: haproxy}]}]
        services: [{name: haproxy, enabled: true, requires: [{file: /etc/haproxy/haproxy.conf}]}]",
    ));
    let report = watch
        .until("the third attempt", |report| report.resource(file)["attempts"].as_u64() >= Some(3));
    report.assert_reason(file, "NotFound", &["haproxy.cfg"]).assert_reason(
        "service:haproxy",
        "Blocked",
        &[file],
    );
    assert_eq!(report.config("test")["phase"], "Failed");
    assert_eq!(
        report.log.lines().filter(|line| line.contains(file) && line.contains("NotFound")).count(),
        1,
        "{report}"
    );
    assert!(!host.exists("/etc/haproxy/haproxy.conf"));

    host.write("/etc/haproxy/haproxy.conf", "");
    watch.ready();
    assert_eq!(host.stat("/etc/haproxy/haproxy.conf", "%a"), "640");
}
