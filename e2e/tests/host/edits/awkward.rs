//! Files in other encodings, in YAML's rarer forms, and of hostile size.

use hostconfig_e2e::Host;

use crate::agent::*;

/// Each case is an edit, and its file before and after.
#[track_caller]
fn edits_and_reverts(host: &Host, cases: &[(&str, &[u8], &[u8])]) {
    let mut list = String::new();
    for (n, (edit, before, _)) in cases.iter().enumerate() {
        host.write(&format!("/srv/edit/{n}"), before);
        list += &format!("{{name: e{n}, path: /srv/edit/{n}, {edit}}},");
    }
    let read = |n| host.read_bytes(&format!("/srv/edit/{n}")).escape_ascii().to_string();
    host.converge(&config(&format!("removalPolicy: Revert\nfileEdits: [{list}]")));
    for (n, (_, _, after)) in cases.iter().enumerate() {
        assert_eq!(read(n), after.escape_ascii().to_string());
    }
    host.converge(&reverting("test", ""));
    for (n, (_, before, _)) in cases.iter().enumerate() {
        assert_eq!(read(n), before.escape_ascii().to_string());
    }
}

fn merging_yaml(content: &str) -> String {
    let merge = format!("{{format: YAML, content: {content:?}}}");
    config(&format!("fileEdits: [{{name: a, path: /srv/a, merge: {merge}}}]"))
}

#[test]
fn lines_and_blocks_keep_bytes_that_are_not_utf8() {
    let host = Host::debian();
    let before = b"# ge\xe4ndert\r\nkey = \xfc\r\n\xff";
    edits_and_reverts(
        &host,
        &[
            (
                "line: {match: '^key.*$', value: key = 8}",
                before,
                b"# ge\xe4ndert\r\nkey = 8\r\n\xff",
            ),
            ("line: {match: ^key, state: Absent}", before, b"# ge\xe4ndert\r\n\xff"),
            ("block: b", b"\xe4", b"\xe4\n# BEGIN hostconfig e2\nb\n# END hostconfig e2\n"),
        ],
    );

    let edit = "fileEdits: [{name: a, path: /srv/a, line: {value: ours}}]";
    let file = "files: [{path: /srv/a, contentFrom: {configMapKeyRef: {name: m, key: a}}}]";
    let map = "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: m}, binaryData: {a: 5Ao=}}";
    host.converge(&(config(&format!("{file}\n{edit}")) + map));
    assert_eq!(host.read_bytes("/srv/a"), b"\xe4\nours\n");

    for wide in [&b"\xff\xfea\0\n\0"[..], b"a\0\n\0"] {
        host.write("/srv/a", wide);
        host.fail(&config(edit)).assert_reason("fileEdit:a", "ParseError", &["UTF-16"]);
        assert_eq!(host.read_bytes("/srv/a"), wide);
    }
}

#[test]
fn a_yaml_merge_keeps_inherited_keys_and_the_spelling_of_others() {
    let host = Host::debian();
    let before = "base: &base\n  tls:\n    verify: true\n    min: 2\nup:\n  <<: *base\n";
    let after = format!("{before}  tls: {{verify: true, min: 3}}\n");
    edits_and_reverts(
        &host,
        &[
            (
                "merge: {format: YAML, content: 'up: {tls: {min: 3}}'}",
                before.as_bytes(),
                after.as_bytes(),
            ),
            (
                "merge: {format: YAML, content: 'a: {k: 1}'}",
                b"a: {m: 0644}\n",
                b"a: {m: 0644, k: 1}\n",
            ),
        ],
    );
    host.write("/srv/a", before);
    host.fail(&merging_yaml("up: {tls: null}")).assert_reason(
        "fileEdit:a",
        "ParseError",
        &["`<<`"],
    );
    assert_eq!(host.read("/srv/a"), before);
}

#[test]
fn yaml_with_explicit_keys_is_merged() {
    let edit = r#"merge: {format: YAML, content: "colour: red\nadded: 1"}"#;
    let after = b"? colour\n: red\nsize: 3\nadded: 1\n";
    edits_and_reverts(&Host::debian(), &[(edit, b"? colour\n: green\nsize: 3\n", after)]);
}

/// The caps protect the machine that runs the test; reaching one ends the agent.
#[track_caller]
fn assert_refused(host: &Host, file: &str, manifest: &str, limit: &str) {
    host.write("/srv/a", file);
    host.run_under(&["prlimit", "--data=500000000", "--cpu=30"], manifest, 1).assert_reason(
        "fileEdit:a",
        "ParseError",
        &["/srv/a", limit],
    );
    assert!(host.read("/srv/a") == file);
}

#[test]
fn a_file_whose_aliases_explode_is_refused_with_the_limit() {
    let file = format!("long: &a {}\nlist:\n{}", "x".repeat(900_000), "- *a\n".repeat(5000));
    assert_refused(&Host::debian(), &file, &merging_yaml("added: 1"), "16 MiB");
}

#[test]
fn a_file_that_is_all_nesting_is_refused_with_the_limit() {
    let host = Host::debian();
    let deep = "[".repeat(100_000) + &"]".repeat(100_000);
    for (format, file, content) in [
        ("JSON", format!("{{\"a\": {deep}}}"), "{\"b\": 1}"),
        ("TOML", format!("a = {deep}"), "b = 1"),
        ("YAML", format!("a: {deep}"), "b: 1"),
    ] {
        let manifest = merging_yaml(content).replace("YAML", format);
        assert_refused(&host, &file, &manifest, "64 levels");
    }
}
