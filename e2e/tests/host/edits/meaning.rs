//! Edits that could mean something else to the file's reader than to their author.

use hostconfig_e2e::Host;
use serde_json::json;

use crate::agent::*;

fn editing(edit: &str) -> String {
    config(&format!("fileEdits: [{{name: a, path: /srv/a, {edit}}}]"))
}

fn with_secret(value: &str, spec: &str) -> String {
    let var = "vars: [{name: s, valueFrom: {secretKeyRef: {name: s, key: k}}}]";
    config(&format!("{var}\n{spec}")) + &source("Secret", "s", "stringData", json!({"k": value}))
}

#[test]
fn a_repeated_ini_section_is_not_harmed() {
    let host = Host::debian();
    let before = "[Peer]\nPublicKey = first\n\n[Peer]\nPublicKey = second\n";
    host.write("/srv/a", before);
    let report =
        host.fail(&editing(r#"merge: {format: INI, content: "[Peer]\nPublicKey = third"}"#));
    report.assert_reason("fileEdit:a", "ParseError", &["line 4", "more than once", "`block`"]);
    assert_eq!(host.read("/srv/a"), before);
}

#[test]
fn an_edit_that_would_destroy_what_it_is_not_about_is_refused() {
    let host = Host::debian();
    host.write("/srv/a", "key: value\n");
    for (edit, words) in [
        (r"line: {match: '^key: (.*)', value: 'key: \1 more'}", ["line.value", "group"]),
        (r"line: {match: '^key: (.*)', value: 'key: ${1} more'}", ["line.value", "group"]),
        ("line: {match: '^foo |', value: foo 1}", ["line.match", "every line"]),
        ("line: {match: '.', state: Absent}", ["line.match", "every line"]),
    ] {
        host.refuse(&editing(edit), &words);
    }
    host.refuse(&editing("line: {value: a}").replace("/srv/a", "'/srv/*'"), &["path", "*"]);
    for edit in [
        r#"template: true, merge: {format: YAML, content: "key: {{ '' }}"}"#,
        r#"template: true, merge: {format: YAML, content: "{key: {{ '' }}, other: null}"}"#,
        r#"line: {match: ^key, value: "{{ '' }}"}"#,
    ] {
        let report = host.fail(&editing(edit));
        assert!(report.to_string().contains("once rendered"), "{report}");
    }
    assert_eq!(host.read("/srv/a"), "key: value\n");
}

#[test]
fn a_line_edit_leaves_one_line() {
    let host = Host::debian();
    host.write("/srv/a", "#port 0\nport 1\nother\nport 2\nport 3\n");
    host.converge(&editing("line: {match: '^#?port ', value: port 4}"));
    assert_eq!(host.read("/srv/a"), "#port 0\nport 4\nother\n");

    for pattern in ["", "match: ^never, "] {
        host.write("/srv/a", "theirs\n");
        for value in ["first", "second"] {
            host.converge(&editing(&format!("line: {{{pattern}value: {value}}}")));
            assert_eq!(host.read("/srv/a"), format!("theirs\n{value}\n"));
        }
        host.converge(&config(""));
    }

    host.write("/srv/b", "theirs\n");
    for value in ["one", "two"] {
        let edit = "fileEdits: [{name: b, path: /srv/b, line: {value: 'key {{ vars.s }}'}}]";
        host.converge(&with_secret(value, edit));
        assert_eq!(host.read("/srv/b"), format!("theirs\nkey {value}\n"));
    }
}

#[test]
fn a_file_that_complies_in_other_spacing_has_no_finding() {
    let host = Host::debian();
    host.write("/srv/a", "#LOGIN_RETRIES 3\nLOGIN_RETRIES \t 5 \n");
    let audit = |line: &str, code| host.run(&["--audit"], &editing(&format!("line: {line}")), code);
    audit(r"{match: '^#?LOGIN_RETRIES\s', value: LOGIN_RETRIES 5}", 0);
    audit("{value: LOGIN_RETRIES 5}", 0);
    audit("{value: LOGIN_RETRIES 5, state: Absent}", 2);
    audit("{value: LOGIN_RETRIES 6}", 2);
}

#[test]
fn revert_leaves_what_others_have_added_next_to_an_edit() {
    let host = Host::debian();
    host.sh("cd /srv; echo theirs >line; echo 'export A=1 B=2' >env; echo 'a = 1' >toml");
    host.converge(&config(
        "
        removalPolicy: Revert
        fileEdits:
          - {name: line, path: /srv/line, line: {value: ours}}
          - {name: env, path: /srv/env, merge: {format: Env, content: A=new}}
          - {name: toml, path: /srv/toml, merge: {format: TOML, content: b = 2}}",
    ));
    host.sh("cd /srv; printf 'more\nours\n' >>line; sed -i 's/B=2/B=3 # why/' env
        sed -i 's/^b/# why\\nb/' toml");
    host.converge(&reverting("test", ""));
    assert_eq!(host.read("/srv/line"), "theirs\nmore\nours\n");
    assert_eq!(host.read("/srv/env"), "export A=1 B=3 # why\n");
    assert_eq!(host.read("/srv/toml"), "a = 1\n# why\n");
}

#[test]
fn a_secret_is_refused_as_a_key() {
    let host = Host::debian();
    host.write("/srv/a", "tokens: {}\n");
    let merging = |content: &str| {
        let merge = format!("template: true, merge: {{format: YAML, content: {content:?}}}");
        with_secret("hunter2", &format!("fileEdits: [{{name: a, path: /srv/a, {merge}}}]"))
    };
    for key in ["{{ vars.s }}", "user-{{ vars.s | upper }}"] {
        let report = host.fail(&merging(&format!("tokens:\n  {key}: admin"))).to_string();
        assert!(report.contains("comes from a Secret"), "{report}");
        assert!(!report.to_lowercase().contains("hunter2"), "{report}");
    }
    host.converge(&merging("tokens:\n  {{ os.id }}: {{ vars.s }}"));
    assert_eq!(host.read("/srv/a"), "tokens:\n  debian: hunter2\n");
}

#[test]
fn revert_opens_a_file_again_only_once_its_secret_has_gone() {
    let host = Host::debian();
    let (block, line) =
        (r#"block: "user=app\npw={{ vars.s }}""#, "line: {value: 'pw={{ vars.s }}'}");
    let cases = [
        ("untouched", block, "644"),
        ("block", block, "600"),
        ("line", line, "600"),
        ("kept", "removalPolicy: Retain, line: {value: '{{ vars.s }}'}", "600"),
    ];
    let (mut files, mut edits) = (String::new(), String::new());
    for (name, edit, _) in cases {
        host.write(&format!("/srv/{name}"), "theirs\n");
        files += &format!("{{path: /srv/{name}, mode: '0600'}},");
        edits += &format!("{{name: {name}, path: /srv/{name}, template: true, {edit}}},");
    }
    let spec = format!("removalPolicy: Revert\nfiles: [{files}]\nfileEdits: [{edits}]");
    host.converge(&with_secret("hunter2", &spec));
    host.sh("sed -i s/app/other/ /srv/block; sed -i s/pw/password/ /srv/line");
    host.converge(&reverting("test", ""));
    for (name, _, mode) in cases {
        assert_eq!(host.stat(&format!("/srv/{name}"), "%a"), mode, "{name}");
    }
}

#[test]
fn a_secret_reaches_the_files_reader_as_it_is_or_is_refused() {
    let host = Host::debian();
    let manifest = |value: &str, secret: &str| {
        let merge = json!({"format": "Env", "content": format!("A={value}")});
        from_json(
            "test",
            &json!({
                "vars": [{"name": "a", "valueFrom": {"secretKeyRef": {"name": "s", "key": "a"}}}],
                "fileEdits": [{"name": "a", "path": "/srv/env", "create": true, "template": true, "merge": merge}],
            }),
        ) + &source("Secret", "s", "stringData", json!({"a": secret}))
    };
    for secret in ["pa$word", "a`id`b", r"pass\\word", "it's \"x\""] {
        host.fail(&manifest("\"{{ vars.a }}\"", secret)).assert_config(
            "test",
            "TemplateError",
            &["quote"],
        );
        host.converge(&manifest("{{ vars.a | quote }}", secret));
        assert_eq!(host.sh(". /srv/env; printf %s \"$A\""), secret);
    }
    host.sh("rm /srv/env");
    let in_yaml = |value: &str| manifest(value, "a #b").replace("Env", "YAML").replace("A=", "A: ");
    host.fail(&in_yaml("{{ vars.a }}")).assert_config("test", "TemplateError", &["tojson"]);
    host.converge(&in_yaml("{{ vars.a | tojson }}"));
    assert_eq!(host.read("/srv/env"), "A: \"a #b\"\n");
}
