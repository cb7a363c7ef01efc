//! Other programs and users that work on the same files.

use hostconfig_e2e::{Host, consistently, eventually, eventually_eq};

use crate::{agent::*, fixtures::*};

const AS_NOBODY: &str = "setpriv --reuid=nobody --regid=nogroup --clear-groups";

#[test]
fn an_edit_waits_for_a_program_that_is_rewriting_the_file() {
    let host = Host::debian();
    host.sh(r#"cd /srv; echo theirs 0 >lines; echo '{"theirs": 0}' >json"#);
    let watch = host.watch(&config(
        r#"
        fileEdits:
          - {name: line, path: /srv/lines, line: {value: ours}}
          - {name: key, path: /srv/json, merge: {format: JSON, content: '{"ours": 1}'}}"#,
    ));
    watch.ready();

    // One is left empty meanwhile, and one half written.
    let generate = format!(r#"printf '{{"theirs"' >&3; {GATE}; echo theirs 1; echo ': 1}}' >&3"#);
    host.write("/srv/generate", format!("{{ {generate}; }} >/srv/lines 3>/srv/json"));
    host.sh("systemd-run sh /srv/generate");
    host.wait_at_gate();
    watch.reason("fileEdit:line", "FileBusy");
    watch.reason("fileEdit:key", "FileBusy");
    host.open_gate();

    let report = watch.repaired(2);
    assert_eq!(host.read("/srv/lines"), "theirs 1\nours\n");
    let merged: serde_json::Value = serde_json::from_str(&host.read("/srv/json")).unwrap();
    assert_eq!(merged, serde_json::json!({"theirs": 1, "ours": 1}));
    assert!(!report.log.contains("ParseError"), "{report}");
}

#[test]
fn what_is_written_while_an_edit_is_validated_stands_and_is_what_revert_restores() {
    let host = Host::debian();
    let edit = |path: &str, theirs: &str| {
        format!(
            "{{name: {path}, path: /srv/{path}, create: true, line: {{match: ^a, value: a=ours}}, \
             validate: 'cd /srv; if mkdir {path}.once; then {theirs}; fi'}}"
        )
    };
    host.sh("cd /srv; echo a=0 | tee rewritten renamed");
    let edits = [
        edit("rewritten", "echo a=1 >rewritten"),
        edit("renamed", "echo a=1 >new; mv new renamed"),
        edit("created", "echo a=1 >created"),
    ];
    host.converge(&config(&format!("removalPolicy: Revert\nfileEdits: [{}]", edits.join(", "))));
    let contents = || host.sh("cd /srv; cat rewritten renamed created | xargs");
    assert_eq!(contents(), "a=ours a=ours a=ours");

    host.converge(&config("removalPolicy: Revert"));
    assert_eq!(contents(), "a=1 a=1 a=1");
}

#[test]
fn a_users_link_among_the_parents_is_named_and_never_followed() {
    let host = Host::debian();
    host.sh(&format!(
        "cd /srv; install -d -o nobody home; install -d -m 700 private; echo secret >private/conf
        {AS_NOBODY} ln -s /srv/private home/app; ln -s /srv/home/app roots"
    ));
    let listing = || host.sh("cd /srv/private; find . -printf '%p %m %u %s\\n'; cat conf");
    let before = listing();
    for (kind, key, entry) in [
        ("files", "file:/srv/home/app/conf", "path: /srv/home/app/conf, content: a"),
        ("files", "file:/srv/home/app/conf", "path: /srv/home/app/conf, owner: nobody"),
        ("files", "file:/srv/home/app/conf", "path: /srv/home/app/conf, state: Absent"),
        ("files", "file:/srv/home/app/a/b", "path: /srv/home/app/a/b, type: Directory"),
        ("files", "file:/srv/home/app/a", "path: /srv/home/app/a, type: Symlink, linkTarget: b"),
        ("files", "file:/srv/roots/conf", "path: /srv/roots/conf, content: a"),
        ("fileEdits", "fileEdit:a", "name: a, path: /srv/home/app/conf, line: {value: a}"),
    ] {
        host.fail(&config(&format!("{kind}: [{{{entry}}}]"))).assert_reason(
            key,
            "WrongType",
            &["/srv/home/app is a symbolic link"],
        );
        assert_eq!(listing(), before, "{entry}");
    }

    // Nor is one that comes between the look and the write, or before a Revert.
    let swap = format!("{AS_NOBODY} sh -c \"cd /srv/home; mv in was; ln -s /srv/private in\"");
    let file = |more: &str| {
        config(&format!(
            "removalPolicy: Revert\nfiles: [{{path: /srv/home/in/conf, content: \"secret\\n\", {more}}}]"
        ))
    };
    host.sh("install -d -o nobody /srv/home/in");
    host.fail(&file(&format!("validate: '{swap}'"))).assert_reason(
        "file:/srv/home/in/conf",
        "WrongType",
        &[],
    );
    host.sh("cd /srv/home; rm in; mv was in");
    host.converge(&file(""));
    host.sh(&swap);
    assert_eq!(
        host.converge(&config("removalPolicy: Revert")).retained()[0],
        "file:/srv/home/in/conf"
    );
    assert_eq!(listing(), before);
}

#[test]
fn a_hard_link_in_a_users_directory_gives_no_file_away() {
    let host = Host::debian();
    host.sh("cd /srv; install -d -o nobody home; install -m 600 /dev/null roots; ln roots home/a");
    host.fail(&config("files: [{path: /srv/home/a, owner: nobody}]")).assert_reason(
        "file:/srv/home/a",
        "WrongType",
        &["hard link"],
    );
    assert_eq!(host.stat("/srv/roots", "%a %U"), "600 root");
}

#[test]
fn a_file_is_put_right_when_a_mount_covers_or_uncovers_it() {
    let host = Host::debian();
    host.sh("cd /srv; mkdir -p 'a disk/in' real other; ln -s real linked; echo theirs >other/file");
    let watch = host.watch(&config(
        "files: [{path: /srv/a disk/in/conf, content: ours}, {path: /srv/linked/conf, content: ours}]",
    ));
    watch.ready();
    for (change, path) in [
        ("mount -t tmpfs none 'a disk/in'", "a disk/in/conf"),
        ("umount 'a disk/in'; mount -t tmpfs none 'a disk'", "a disk/in/conf"),
        ("rm 'a disk/in/conf'", "a disk/in/conf"),
        ("mount --bind other real", "real/conf"),
        ("mount --bind other/file real/conf", "other/file"),
    ] {
        host.sh(&format!("cd /srv; {change}"));
        eventually_eq(change, Ok("ours".to_owned()), || host.try_read(&format!("/srv/{path}")));
    }
    host.sh("cd /srv; mkdir under; mount --bind . under; rm under/real/conf; umount -l real");
    eventually("what is uncovered is put right", || host.exists("/srv/under/real/conf"));
    let reports = (watch.ready(), watch.reports().len()).1;
    host.sh("mount -t tmpfs none /mnt");
    consistently(QUIET, "another mount is nothing to it", || watch.reports().len() == reports);
}
