//! Edits of files that someone else owns.

mod awkward;
mod generated;
mod if_exists;
mod key_value;
mod large;
mod meaning;
mod replace;
pub mod sshd;

use hostconfig_e2e::{Host, consistently};

use crate::{agent::*, fixtures::*};

const TOML: &str = "# Theirs.\nversion = 2 # why\n\n[server]\nport   = 80\nold = true\n";

/// A config under Revert that merges into `/srv/app.toml`.
fn merging(name: &str, content: &str) -> String {
    let merge = format!("{{format: TOML, content: {content:?}}}");
    let edit = format!("{{name: {name}, path: /srv/app.toml, merge: {merge}}}");
    reverting(name, &format!("fileEdits: [{edit}]"))
}

#[test]
fn each_kind_of_edit_keeps_the_rest_of_the_file_and_is_reverted_to_the_byte() {
    let host = Host::debian();
    let files = [
        (
            "toml",
            r#"merge: {format: TOML, content: "[server]\nport = 443\ntls = true"}"#,
            TOML,
            "# Theirs.\nversion = 2 # why\n\n[server]\nport   = 443\nold = true\ntls = true\n",
        ),
        (
            "yaml",
            r#"merge: {format: YAML, content: "log:\n  level: debug\nold: null"}"#,
            "# Theirs.\nmode: 0644 # octal\nlog:\n  level: info\n  file: 'no'\nold: 1\n",
            "# Theirs.\nmode: 0644 # octal\nlog:\n  level: debug\n  file: 'no'\n",
        ),
        (
            "json",
            r#"merge: {format: JSON, content: '{"a": {"b": 2}}'}"#,
            "{\n    \"z\": 1.50,\n    \"a\": {\n        \"b\": 1\n    }\n}\n",
            "{\n    \"z\": 1.50,\n    \"a\": {\n        \"b\": 2\n    }\n}\n",
        ),
        (
            "block",
            r#"block: "one\ntwo\n""#,
            "theirs\r\nunended",
            "theirs\r\nunended\r\n# BEGIN hostconfig block\r\none\r\ntwo\r\n# END hostconfig block\r\n",
        ),
        (
            "replaced",
            r#"line: {match: '^Port ', value: Port $1}"#,
            "Port 1\n#Port 2\nPort 3\n",
            "Port $1\n#Port 2\n",
        ),
        ("added", "line: {value: 'node {{ os.id }}'}", "theirs\n", "theirs\nnode debian\n"),
        ("removed", "line: {match: swap, state: Absent}", "a\nswap 1\nb\nswap 2\n", "a\nb\n"),
    ];
    let mut list = String::new();
    for (name, edit, before, _) in files {
        host.write(&format!("/srv/edit/{name}"), before);
        list += &format!("{{name: {name}, path: /srv/edit/{name}, {edit}}},");
    }
    host.sh("chown daemon:bin /srv/edit/*; chmod 640 /srv/edit/*");
    let metadata = || host.sh("stat -c '%a %U:%G' /srv/edit/* | sort -u");

    let report = host.converge(&config(&format!("removalPolicy: Revert\nfileEdits: [{list}]")));
    assert_eq!(report.changes(), files.map(|(name, ..)| format!("fileEdit:{name} edit")));
    for (name, _, _, after) in files {
        assert_eq!(host.read(&format!("/srv/edit/{name}")), after);
    }
    assert_eq!(metadata(), "640 daemon:bin");

    host.converge(&reverting("test", ""));
    for (name, _, before, _) in files {
        assert_eq!(host.read(&format!("/srv/edit/{name}")), before);
    }
    assert_eq!(metadata(), "640 daemon:bin");
}

#[test]
fn a_file_that_does_not_parse_is_missing_or_fails_validation_is_left_alone() {
    let host = Host::debian();
    host.running("app", "");
    host.write("/srv/edit/toml", "a = 1\nb = = hunter2\n");
    host.write("/srv/edit/yaml", "a: 1\nb: 2\nc: d: hunter2\n");
    host.write("/srv/edit/json", "{\n\n\n\"a\": hunter2}\n");
    host.write("/srv/edit/block", "a\n# BEGIN hostconfig block\nb\n");
    host.write("/srv/edit/binary", b"a\n\xff\n");
    host.write("/srv/edit/checked", "a\n");
    let snapshot = || host.sh("cd /srv/edit; ls -Ai; cksum *");
    let before = snapshot();
    let report = host.fail(&config(
        r#"
        fileEdits:
          - {name: toml, path: /srv/edit/toml, merge: {format: TOML, content: a = 2}}
          - {name: yaml, path: /srv/edit/yaml, merge: {format: YAML, content: 'a: 2'}}
          - {name: json, path: /srv/edit/json, merge: {format: JSON, content: '{"a": 2}'}}
          - {name: block, path: /srv/edit/block, block: ours}
          - {name: binary, path: /srv/edit/binary, merge: {format: TOML, content: a = 2}}
          - {name: checked, path: /srv/edit/checked, line: {value: ours}, validate: '! grep ours "$1"'}
          - {name: mistyped, path: /srv/edit/cheked, line: {value: ours}}
        services: [{name: app, restartOn: [{fileEdit: toml}, {fileEdit: checked}]}]"#,
    ));
    report
        .assert_changes(&[])
        .assert_reason("fileEdit:toml", "ParseError", &["/srv/edit/toml", "line 2, column 5"])
        .assert_reason("fileEdit:yaml", "ParseError", &["line 3, column 5"])
        .assert_reason("fileEdit:json", "ParseError", &["line 4, column 6"])
        .assert_reason("fileEdit:block", "ParseError", &["line 2", "markers"])
        .assert_reason("fileEdit:binary", "ParseError", &["UTF-8"])
        .assert_reason("fileEdit:checked", "ValidationFailed", &[])
        .assert_reason("fileEdit:mistyped", "NotFound", &["checked", "create: true"]);
    assert!(!report.to_string().contains("hunter2"), "{report}");
    assert_eq!(snapshot(), before);
    assert_eq!(host.starts("app"), 1);
}

#[test]
fn an_edit_can_create_its_file_or_join_the_content_that_its_config_declares() {
    let host = Host::debian();
    host.converge(&config(
        r#"
        removalPolicy: Revert
        files: [{path: /srv/declared, content: "base\n"}]
        fileEdits:
          - {name: new, path: /srv/new.toml, create: true, merge: {format: TOML, content: a = 1}}
          - {name: joined, path: /srv/declared, line: {value: more}}"#,
    ));
    assert_eq!(host.read("/srv/new.toml"), "a = 1\n");
    assert_eq!(host.read("/srv/declared"), "base\nmore\n");
    host.converge(&reverting("test", ""));
    assert!(!host.exists("/srv/new.toml") && !host.exists("/srv/declared"));
}

#[test]
fn configs_share_a_file_and_revert_takes_back_only_the_keys_that_lost_their_last_claim() {
    let host = Host::debian();
    host.write("/srv/app.toml", TOML);
    let keys = || host.sh("sed -n '/server/,$p' /srv/app.toml | tr -d ' ' | sort | xargs");
    let other = merging("other", "server.shared = 1\nserver.other = 1");
    let one = merging("one", "server.port = 443\nserver.shared = 1\nserver.one = 1");
    host.converge(&(one + &other));
    assert_eq!(keys(), "[server] old=true one=1 other=1 port=443 shared=1");

    host.sh("echo 'theirs = 1' >>/srv/app.toml");
    host.converge(&(merging("one", "server.shared = 1\nserver.one = 1") + &other));
    assert_eq!(keys(), "[server] old=true one=1 other=1 port=80 shared=1 theirs=1");

    host.converge(&(reverting("one", "") + &other));
    assert_eq!(keys(), "[server] old=true other=1 port=80 shared=1 theirs=1");

    host.converge(&(reverting("one", "") + &reverting("other", "")));
    assert_eq!(host.read("/srv/app.toml"), format!("{TOML}theirs = 1\n"));
}

#[test]
fn revert_leaves_a_key_that_someone_has_changed_since() {
    let host = Host::debian();
    host.write("/srv/app.toml", TOML);
    host.converge(&merging("one", "server.port = 443\nversion = 3"));
    host.sh("sed -i s/443/8443/ /srv/app.toml");
    host.converge(&reverting("one", ""));
    assert_eq!(host.read("/srv/app.toml"), TOML.replace("80", "8443"));
}

#[test]
fn configs_conflict_over_one_key_or_line_and_the_owner_keeps_it() {
    let host = Host::debian();
    host.write("/srv/app.toml", TOML);
    let owner = merging("owner", "server.port = 443");
    host.converge(&owner);
    let report = host.fail(&(merging("late", "server.port = 8443") + &owner));
    report.assert_config("late", "Conflict", &["owner", "server.port"]);
    report.assert_config("owner", "Converged", &[]);
    assert_eq!(host.read("/srv/app.toml"), TOML.replace("80", "443"));
    host.converge(&(merging("late", "server.tls = true") + &owner));

    host.write("/srv/lines", "Port 1\n");
    let line = |name: &str, line: &str| {
        named(name, &format!("fileEdits: [{{name: port, path: /srv/lines, line: {line}}}]"))
    };
    let first = line("first", "{match: '^Port ', value: Port 2}");
    host.converge(&first);
    let report = host.fail(&(line("second", "{match: ^Por, value: Port 3}") + &first));
    report.assert_config("second", "Conflict", &["first"]);
    let whole = named("second", "files: [{path: /srv/lines, content: whole}]");
    host.fail(&(whole + &first)).assert_config("second", "Conflict", &["first"]);
    assert_eq!(host.read("/srv/lines"), "Port 2\n");
}

#[test]
fn an_edit_is_audited_and_repaired_without_touching_what_others_change() {
    let host = Host::debian();
    host.running("app", RELOADS);
    host.write("/srv/app.toml", TOML);
    let manifest = config(
        "
        fileEdits: [{name: port, path: /srv/app.toml, merge: {format: TOML, content: server.port = 443}}]
        services: [{name: app, reloadOn: [{fileEdit: port}]}]",
    );
    let audit = host.run(&["--audit"], &manifest, 2);
    assert_eq!(audit.plan(), ["fileEdit:port edit", "service:app reload"]);
    assert_eq!(host.read("/srv/app.toml"), TOML);

    let watch = host.watch(&manifest);
    watch.ready();
    host.sh("sed -i s/why/because/ /srv/app.toml");
    consistently(QUIET, "their change is no drift", || watch.ready().repair_count() == 0);
    host.sh("sed -i s/443/1/ /srv/app.toml");
    assert_eq!(watch.repaired(1).repairs()[0], "fileEdit:port edit");
    assert_eq!(host.read("/srv/app.toml"), TOML.replace("80", "443").replace("why", "because"));
    hostconfig_e2e::eventually_eq("a second reload", 2, || host.lines("/run/app.reloads"));
    drop(watch);
    host.run(&["--audit"], &manifest, 0);
}
