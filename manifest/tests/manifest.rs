//! Manifests are read as kubectl and the API server read them, and each fault has its place.

use std::{fs, path::PathBuf};

use hostconfig_manifest::{self as manifest, Diagnostic, Manifests};
use serde_json::{Value, json};

/// Five lines, so that what follows starts at line 6.
const HEAD: &str = "apiVersion: hostconfig.dev/v1alpha1
kind: HostConfig
metadata: {name: web}
spec:
  allNodes: true
";
const BODY: &str = "  files:
    - path: /etc/motd
      mode: \"0644\"
      content: |
        héllo 😀
";

/// Reads the contents as the files `0`, `1` and so on.
fn read_all(contents: &[&[u8]]) -> Result<Manifests, Vec<String>> {
    let folder = tempfile::tempdir().expect("make a folder");
    let paths: Vec<PathBuf> =
        (0..contents.len()).map(|at| folder.path().join(at.to_string())).collect();
    paths.iter().zip(contents).for_each(|(path, bytes)| fs::write(path, bytes).expect("write"));
    manifest::read(&paths).map_err(|faults| shown_by(Diagnostic::labelled, &faults))
}

fn shown(diagnostics: &[Diagnostic]) -> Vec<String> {
    shown_by(Diagnostic::to_string, diagnostics)
}

fn shown_by(show: fn(&Diagnostic) -> String, diagnostics: &[Diagnostic]) -> Vec<String> {
    let short = |diagnostic: &Diagnostic| match diagnostic.file.rsplit_once('/') {
        Some((folder, _)) => show(diagnostic).replace(&format!("{folder}/"), ""),
        None => show(diagnostic),
    };
    diagnostics.iter().map(short).collect()
}

#[track_caller]
fn read(text: impl AsRef<[u8]>) -> Manifests {
    read_all(&[text.as_ref()]).expect("the manifest is valid")
}

#[track_caller]
fn faults(text: impl AsRef<[u8]>) -> String {
    read_all(&[text.as_ref()]).err().expect("the manifest is refused").join("\n")
}

#[track_caller]
fn assert_refused(text: impl AsRef<[u8]>, start: &str) {
    let faults = faults(text);
    assert!(faults.starts_with(start), "expected {start}\n   found {faults}");
}

fn spec(body: &str) -> Value {
    json!(read(format!("{HEAD}{body}")).configs[0].spec)
}

#[test]
fn every_way_to_write_a_config_gives_the_same_one() {
    let clean = format!("{HEAD}{BODY}");
    let expected = read(&clean).configs;
    assert_eq!(expected[0].spec.files[0].content.as_deref(), Some("héllo 😀\n"));

    let object = json!(expected[0]);
    let other = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "a"}});
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [other, object]});
    let marked = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let texts = [
        marked.clone(),
        clean.trim_end().to_owned(),
        format!("# one\n---\n--- # two\n{clean}# three\n---\n\n---\n"),
        format!("apiVersion: a/v1\nkind: B\nx: ! y\nx:\n---\n{clean}status: {{any: thing}}\n"),
        serde_yaml::to_string(&list).unwrap(),
        format!("{object}"),
        format!("{other}{object:#}\n{other}"),
        format!("\u{feff}{list:#}").replace("  ", "\t").replace('/', "\\/"),
        format!("{object}").replace('😀', "\\ud83d\\ude00"),
        format!("{other}\n---\n{object}"),
    ];
    let utf16 = [u16::to_le_bytes, u16::to_be_bytes]
        .map(|bytes| marked.encode_utf16().flat_map(bytes).collect::<Vec<u8>>());
    for bytes in texts.map(String::into_bytes).into_iter().chain(utf16) {
        let found = read(&bytes);
        assert_eq!(
            (&found.configs, found.warnings),
            (&expected, vec![]),
            "{}",
            String::from_utf8_lossy(&bytes)
        );
    }
}

#[test]
fn anchors_and_merge_keys_expand_as_in_kubectl() {
    let body = "  files:
    - &base {path: /a, owner: &who www, mode: '0600'}
    - {<<: *base, path: /b, group: *who}
    - {<<: [{owner: first}, *base], path: /c}
    - {path: /d, owner: written, <<: {owner: merged}}
";
    let files = json!([
        {"path": "/a", "owner": "www", "mode": "0600"},
        {"path": "/b", "owner": "www", "mode": "0600", "group": "www"},
        {"path": "/c", "owner": "first", "mode": "0600"},
        {"path": "/d", "owner": "merged"},
    ]);
    assert_eq!(spec(body)["files"], files);
    assert_eq!(
        shown(&read(format!("{HEAD}{body}")).warnings),
        ["0:10: spec.files[3].owner: is also set at line 10, which is ignored; remove one"]
    );
}

#[test]
fn bare_scalars_are_yaml_1_1() {
    let found = spec(
        "  suspend: yes
  maintenanceWindows: [{start: 22:00, end: 06:00}]
  packages: [{name: a, version: 1.2.3, hold: off}, {name: b, version: !!str 1.10}]
  files: [{path: /a, content: 2020-01-01}, {path: /b, content: !!binary aGk=}]
",
    );
    assert_eq!(found["suspend"], true);
    assert_eq!(found["maintenanceWindows"], json!([{"start": "22:00", "end": "06:00"}]));
    assert_eq!(
        found["packages"],
        json!([{"name": "a", "version": "1.2.3", "hold": false}, {"name": "b", "version": "1.10"}])
    );
    assert_eq!(found["files"][0]["content"], "2020-01-01");
    assert_eq!(found["files"][1]["content"], "hi");
}

#[test]
fn a_wrong_field_is_named_with_its_line_and_the_fix() {
    for (body, fault) in [
        ("files:\n  - path: /a\n    mode: 0644", "8: spec.files[0].mode: must be in quotes"),
        ("files: [{path: /a, mode: 644}]", "6: spec.files[0].mode: must be in quotes"),
        (
            "packages: [{name: a, version: 1.10}]",
            "6: spec.packages[0].version: must be text, but YAML reads it as a number; put it in quotes",
        ),
        (
            "scripts: [{name: a, run: true}]",
            "6: spec.scripts[0].run: must be text, but YAML reads it as true or false; put it in quotes",
        ),
        ("scripts: [{name: n, run: a}]", "6: spec.scripts[0].name: must be text"),
        (
            "scripts:\n  - name: a\n    run: [ -f x ]",
            "8: spec.scripts[0].run: must be text, but YAML reads it as a list; put it in quotes",
        ),
        ("suspend: \"true\"", "6: spec.suspend: must be true or false, but YAML reads it as text"),
        ("interval: 10", "6: spec.interval: must be in quotes"),
        ("rollout: {maxFailures: -1}", "6: spec.rollout.maxFailures: must be from 0"),
        ("packages: {name: a}", "6: spec.packages: must be a list"),
        (
            "packages: [vim]",
            "6: spec.packages[0]: must be a map, but YAML reads it as text; write it as in {name: ...}",
        ),
        ("packages: [~]", "6: spec.packages[0]: must be a map, but YAML reads it as nothing"),
        ("packages: [{state: Absent}]", "6: spec.packages[0]: has no name"),
        (
            "packages: [{name: a, state: absent}]",
            "6: spec.packages[0].state: \"absent\" is not one of Present, Absent. Did you mean Absent?",
        ),
        (
            "files:\n  - path: /a\n    contnet: x",
            "8: spec.files[0].contnet: unknown field. Did you mean content?",
        ),
        ("files: [{path: /a, contnet: }]", "6: spec.files[0].contnet: unknown field."),
        ("health_checks: []", "6: spec.health_checks: unknown field. Did you mean healthChecks?"),
        (
            "dependsOn: [{name: a, zzz: 1}]",
            "6: spec.dependsOn[0].zzz: unknown field. The fields here are name.",
        ),
        (
            "files: [{path: /a, requires: [{pakage: a}]}]",
            "6: spec.files[0].requires[0].pakage: \"pakage\" is not one of",
        ),
        (
            "files: [{path: /a, requires: [{file: /b, script: c}]}]",
            "6: spec.files[0].requires[0]: a reference has exactly one key",
        ),
        (
            "files:\n  - path: /a\n  - mode: '0644'\n    path: b",
            "9: spec.files[1].path: \"b\" is relative",
        ),
        (
            "files:\n  - path: /a\n    requires:\n    - package: b",
            "9: spec.files[0].requires[0]: package:b is not declared",
        ),
        ("\"\\e[2J\\n\": 1", "6: spec.\\u{1b}[2J\\n: unknown field."),
    ] {
        assert_refused(format!("{HEAD}  {body}\n"), &format!("0:{fault}"));
    }
}

#[test]
fn a_wrong_object_is_refused() {
    for (from, to, fault) in [
        (
            "v1alpha1",
            "v1",
            "1: apiVersion: is \"hostconfig.dev/v1\"; write hostconfig.dev/v1alpha1",
        ),
        ("HostConfig", "Hostconfig", "2: kind: hostconfig.dev has no kind \"Hostconfig\""),
        ("kind: HostConfig\n", "", "1: kind: is missing"),
        ("{name: web}", "{}", "3: metadata.name: is missing"),
        ("web", "Web_1", "3: metadata.name: \"Web_1\" is not an object name"),
        ("web", "web, lables: {}", "3: metadata.lables: unknown field. Did you mean labels?"),
        ("web", "web, labels: {a: b c}", "3: metadata.labels: \"b c\" is not a label value"),
        ("spec:", "sepc:", "4: sepc: unknown field. Did you mean spec?"),
    ] {
        assert_refused(HEAD.replace(from, to), &format!("0:{fault}"));
    }
    assert_refused("# nothing\n", "0: no HostConfig found");
    let missing = manifest::read(&["/no/such.yaml".into()]).err().unwrap();
    assert!(missing[0].to_string().starts_with("/no/such.yaml: can't be read: No such file"));
    assert_eq!(json!(missing[0])["file"], "/no/such.yaml");
}

#[test]
fn what_kubectl_cannot_parse_or_would_drop_is_refused() {
    for (body, fault) in [
        ("  a: b: c", "6: is not valid YAML"),
        ("  a: {{ b }}", "6: has a map as a key; put text that starts with {{ in quotes"),
        ("  a: [b?c]", "6: kubectl refuses a bare ?"),
        ("  a: \"\\/\"", "6: kubectl refuses the escape"),
        ("  a: !!bool b", "6: the value doesn't fit its tag"),
        ("  a: some text\u{1}", "6: has the character U+0001"),
        ("  a: some text\u{7f}and more", "6: has the character U+007F"),
        ("  a: b\u{2028}c", "6: has the character U+2028"),
        ("  a: &a [*a]", "6: an alias needs a finished anchor"),
        ("  suspend: &a true\n---\nb: *a", "8: is not valid YAML"),
        ("  <<: 1", "6: << takes a map"),
        ("--- {kind: A}", "6: start each document with ---"),
        ("...\nkind: A", "7: start each document with ---"),
    ] {
        assert_refused(format!("{HEAD}{body}\n"), &format!("0:{fault}"));
    }
    assert_refused([HEAD.as_bytes(), b"# \xe9\n"].concat(), "0:6: is not UTF-8");
}

#[test]
fn utf16_may_have_two_marks_but_must_be_whole() {
    let utf16 = |text: String| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    let marked = utf16(format!("\u{feff}{HEAD}"));
    assert_refused([&marked[..], b"a"].concat(), "0: is broken UTF-16");
    assert_refused([&marked[..], b"\x00\xd8"].concat(), "0: is broken UTF-16");
    assert_refused(utf16(format!("\u{feff}\u{feff}{HEAD}  a: b\n")), "0:6: spec.a: unknown field");
}

#[test]
fn json_faults_have_their_lines() {
    let first = "{\"apiVersion\": \"v1\",\n\"kind\": \"Pod\"}\n";
    let second = "{\"kind\": \"HostConfig\",\n\"apiVersion\": \"v1\"}";
    assert_refused(format!("{first}{second}"), "0:4: apiVersion:");
}

#[test]
fn traps_are_read_as_in_a_cluster_and_warned_of() {
    let body = "  scripts:
    - name: a
      check: ! grep -q x /a
      run: one
      run: two
  files:
    - path: /a
      content:
  rollout: {canary: {matchLabels: {zone: a, role: }}}
";
    let found = spec(body);
    assert_eq!(found["scripts"], json!([{"name": "a", "check": "grep -q x /a", "run": "two"}]));
    assert_eq!(found["files"], json!([{"path": "/a"}]));
    let warnings = shown(&read(format!("{HEAD}{body}")).warnings);
    let expected = [
        "0:8: spec.scripts[0].check: YAML takes the leading !",
        "0:10: spec.scripts[0].run: is also set at line 9",
        "0:13: spec.files[0].content: has no value",
        "0:14: spec.rollout.canary.matchLabels.role: has no value",
    ];
    assert_eq!(warnings.len(), expected.len(), "{warnings:?}");
    assert!(
        warnings.iter().zip(expected).all(|(all, start)| all.starts_with(start)),
        "{warnings:?}"
    );
}

#[test]
fn a_null_label_never_selects_every_node() {
    let faults = faults(HEAD.replace("allNodes: true", "nodeSelector: {matchLabels: {role: }}"));
    assert!(faults.starts_with("0:5: spec.nodeSelector: is empty"), "{faults}");
    assert!(faults.contains("matchLabels.role: warning: has no value"), "{faults}");
}

#[test]
fn names_are_unique_and_dependencies_acyclic_across_files() {
    let config = |name: &str, on: &str| {
        format!("{}  dependsOn:\n  - name: elsewhere\n  - name: {on}\n", HEAD.replace("web", name))
    };
    let [a, b, c] = [config("a", "b"), config("b", "c"), config("c", "a")];
    assert_eq!(read_all(&[a.as_bytes(), b.as_bytes()]).ok().unwrap().configs.len(), 2);
    assert_eq!(
        read_all(&[a.as_bytes(), b.as_bytes(), c.as_bytes()]).err().unwrap(),
        [
            "0:8: spec.dependsOn[1]: dependency cycle: a -> b -> c -> a; remove one of these dependencies"
        ]
    );
    assert_refused(config("a", "a"), "0:8: spec.dependsOn[1]: dependency cycle: a -> a");
    let ordered = config("c", "none") + "  rollout: {after: [{name: b}]}\n";
    let mixed = read_all(&[ordered.as_bytes(), b.as_bytes()]).err().unwrap();
    assert!(mixed[0].contains("spec.rollout.after[0]: dependency cycle: c -> b -> c"), "{mixed:?}");
    let twice = read_all(&[a.as_bytes(), a.as_bytes()]).err().unwrap();
    assert_eq!(twice, ["1:3: metadata.name: \"a\" is also the name at 0:3; rename one"]);
}

#[test]
fn hostile_input_is_refused_with_the_limit() {
    let doubling = |seed: &str| -> String {
        let levels = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1));
        format!("a0: &a0 {seed}\n{}", levels.collect::<String>())
    };
    let deepening: String = (1..99).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1)).collect();
    for (text, limit) in [
        ("#".repeat((16 << 20) + 1), "limit of 16 MiB"),
        ("[".repeat(100_000), "limit of 64 levels"),
        ("{\"a\":".repeat(100_000) + "1" + &"}".repeat(100_000), "limit of 64 levels"),
        ("- ".repeat(100_000), "limit of 64 levels"),
        (format!("a0: &a0 x\n{deepening}"), "limit of 64 levels"),
        (doubling("x"), "limit of 500000 values"),
        (doubling(&"x".repeat(100_000)), "32 MiB"),
        (format!("{HEAD}  files: [{{path: /a, content: {}}}]", "x".repeat(1 << 20)), "(1 MiB)"),
    ] {
        let faults = faults(&text);
        assert!(faults.contains(limit), "{}: {faults}", &text[..20]);
    }
}

const SOURCES: &str = "---
apiVersion: v1
kind: ConfigMap
metadata: {name: map, namespace: any, creationTimestamp: null}
data: {text: hello, script: \"a\\r\\n\"}
binaryData: {bytes: AP8=}
---
apiVersion: v1
kind: Secret
type: Opaque
metadata: {name: secret}
data: {encoded: \"aGVs\\nbG8=\", both: bG9zZXM=}
stringData: {both: wins}
";

fn resolve(body: &str, sources: &str) -> Result<Vec<Vec<u8>>, String> {
    let manifests = read(format!("{HEAD}{body}\n{sources}"));
    assert_eq!(manifests.warnings, []);
    let resolved =
        manifests.resolve(&manifests.configs[0]).map_err(|faults| shown(&faults).join("\n"))?;
    let values = resolved.revision.config_maps.values().chain(resolved.secrets.values());
    Ok(values.map(|blob| blob.bytes().to_vec()).collect())
}

#[test]
fn sources_come_from_the_same_files() {
    let from = |source: &str| format!("  files:\n  - path: /a\n    contentFrom: {{{source}}}");
    for (source, value) in [
        ("configMapKeyRef: {name: map, key: text}", &b"hello"[..]),
        ("configMapKeyRef: {name: map, key: bytes}", b"\x00\xff"),
        ("secretKeyRef: {name: secret, key: encoded}", b"hello"),
        ("secretKeyRef: {name: secret, key: both}", b"wins"),
    ] {
        assert_eq!(resolve(&from(source), SOURCES).unwrap(), [value]);
    }
    let conflicting = format!("{SOURCES}{}", SOURCES.replace("hello", "other"));
    for (source, sources, fault) in [
        (
            "configMapKeyRef: {name: mab, key: text}",
            SOURCES,
            "none of the files given; add it. Did you mean map?",
        ),
        (
            "configMapKeyRef: {name: map, key: test}",
            SOURCES,
            "at 0:12 has no key \"test\"; add it. Did you mean text?",
        ),
        (
            "configMapKeyRef: {name: map, key: text}",
            &conflicting,
            "is at 0:12 and at 0:25; keep one",
        ),
    ] {
        let found = resolve(&from(source), sources).unwrap_err();
        assert!(found.starts_with("0:8: spec.files[0].contentFrom.configMapKeyRef: "), "{found}");
        assert!(found.ends_with(fault), "{found}");
    }
    let script = "  scripts: [{name: a, runFrom: {configMapKeyRef: {name: map, key: script}}}]";
    let found = resolve(script, SOURCES).unwrap_err();
    assert!(found.starts_with("0:6: spec.scripts[0].runFrom: has CRLF"), "{found}");
}

#[test]
fn a_fault_in_a_secret_never_quotes_it() {
    for data in [
        "data: {a: m@rker4711}",
        "stringData: {a: 4711}",
        "stringData: {a: *m4711}",
        "stringData: {a: !m!4711 x}",
        "data: m4711",
    ] {
        let secret =
            format!("{HEAD}---\napiVersion: v1\nkind: Secret\nmetadata: {{name: a}}\n{data}");
        let faults = faults(secret);
        assert!(faults.starts_with("0:10: ") && !faults.contains("4711"), "{faults}");
    }
}

#[test]
fn a_warning_does_not_quote_a_secret_that_has_slipped_into_its_key() {
    let secret =
        "---\napiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData: {p:hunter2}\n";
    let warnings = shown(&read(format!("{HEAD}{secret}")).warnings).concat();
    assert!(warnings.contains("stringData: a key has no value"), "{warnings}");
    assert!(!warnings.contains("hunter2"), "{warnings}");
}
