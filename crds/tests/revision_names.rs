//! A revision's name is pinned: if it changed, upgrading the operator would roll every config.

use hostconfig_crds::{
    revision::{Revision, SourceKind},
    seal::Key,
};

/// Made for this test. It guards nothing.
const KEY: &str = "AGE-SECRET-KEY-PQ-1JV9A5FESQDNZNDK8H4YUZKJGNMCQR09KHSDVU5VP8XC5A3Q37PTSZVHMPY";

const SPEC: &str = "
allNodes: true
vars: [{name: zone, valueFrom: {nodeLabel: zone, default: none}}]
packages: [{name: haproxy}]
files:
  - {path: /a, mode: '0644', content: one, requires: [{package: haproxy}]}
  - {path: /b, contentFrom: {configMapKeyRef: {name: map, key: b}}}
scripts: [{name: warm, run: 'true'}]
services: [{name: haproxy, state: Running, reloadOn: [{file: /a}]}]
healthChecks: [{name: up, run: 'false'}]
";
const NAME: &str = "web-8d3dedf61e5e";

fn name_with(spec: &str, config_map: &[u8], secret: &[u8], key: &Key) -> String {
    let revision = Revision::of(&serde_yaml::from_str(spec).expect("a spec"));
    let resolved = revision.resolve(|kind, _| match kind {
        SourceKind::ConfigMap => Ok(config_map.to_vec()),
        SourceKind::Secret => Ok(secret.to_vec()),
    });
    resolved.expect("every source is there").name("web", key)
}

fn name(spec: &str) -> String {
    name_with(spec, b"text", b"secret", &KEY.parse().expect("a key"))
}

#[track_caller]
fn edited(from: &str, to: &str) -> String {
    assert!(SPEC.contains(from), "{from}");
    SPEC.replacen(from, to, 1)
}

#[test]
fn names_are_pinned() {
    assert_eq!(
        [
            name("allNodes: true"),
            name(SPEC),
            name_with(SPEC, b"\x00\xff", b"", &Key::generate()),
            name(&edited("configMapKeyRef", "secretKeyRef")),
        ],
        ["web-82e3deac9c3a", NAME, "web-0b9d60315289", "web-635ea4c627db"]
    );
}

#[test]
fn the_format_that_is_hashed_into_a_name_is_pinned() {
    let format = |spec: &str| Revision::of(&serde_yaml::from_str(spec).expect(spec)).format;
    for spec in [
        SPEC,
        "kernelModules: [{name: a}]",
        "sysctls: [{name: a.b, value: c}]",
        "files: [{path: /a, type: Directory}]",
        "fileEdits: [{name: a, path: /a, line: {value: a}}]",
        "fileEdits: [{name: a, path: /a, merge: {format: TOML, content: ''}}]",
        "scripts: [{name: a, run: a, rerunOnChange: false}]",
        "rollout: {onFailure: RollBack}",
    ] {
        assert_eq!(format(spec), 1, "{spec}");
    }
    for spec in [
        "updates: {}",
        "nodeSelector: {matchLabels: {hostconfig.dev/one-off: 'true'}}",
        "assertions: [{name: a, run: a}]",
        "caCertificates: [{name: a}]",
        "repositories: [{name: a}]",
        "mounts: [{path: /a}]",
        "groups: [{name: a}]",
        "users: [{name: a}]",
        "swap: [{path: /a}]",
        "kernelArguments: [{name: a}]",
        "packages: [{name: a, source: {url: a, sha256: a}}]",
        "files: [{path: /a, type: Directory, contentFrom: {configMapRef: {name: a}}}]",
        "files: [{path: /a, ifExists: true}]",
        "files: [{path: /a, maxMode: '0644'}]",
        "fileEdits: [{name: a, path: /a, line: {value: a, before: a}}]",
        "fileEdits: [{name: a, path: /a, line: {value: a, after: a}}]",
        "fileEdits: [{name: a, path: /a, merge: {format: INI, content: ''}}]",
        "fileEdits: [{name: a, path: /a, merge: {format: Env, content: ''}}]",
        "fileEdits: [{name: a, path: /a, merge: {format: YAML, content: '', listKeys: [a]}}]",
        "scripts: [{name: a, run: a, rerunOnChange: true}]",
        "services: [{name: a, unit: a}]",
        "services: [{name: a, dropIns: [{name: a, content: a}]}]",
        "services: [{name: a, template: true}]",
    ] {
        assert_eq!(format(spec), 2, "{spec}");
    }
}

#[test]
fn spelling_and_defaults_change_no_name() {
    for (from, to) in [
        ("'0644'", "'644'"),
        ("{name: haproxy}", "{state: Present, name: haproxy, requires: []}"),
        ("path: /a,", "path: /a, state: Present, type: File, template: false,"),
        ("name: warm,", "name: warm, timeout: 600s, background: false, everyBoot: false, env: [],"),
        ("name: up,", "name: up, timeout: 2m,"),
        ("state: Running,", "state: Running, restartOn: [],"),
    ] {
        assert_eq!(name(&edited(from, to)), NAME, "{to}");
    }
}

#[test]
fn what_steers_only_the_rollout_changes_no_name() {
    let settings = "nodeSelector: {matchLabels: {role: edge}}
dependsOn: [{name: base}]
mode: Audit
suspend: true
interval: 1m
removalPolicy: Revert
rollout: {maxUnavailable: 3, maxFailures: 1, minReady: 1m, progressDeadline: 1h}
maintenanceWindows: [{start: '22:00', end: '06:00'}]
readyLabel: ready";
    assert_eq!(name(&edited("allNodes: true", settings)), NAME);
}

#[test]
fn what_reaches_a_host_changes_the_name() {
    for (from, to) in [
        ("content: one", "content: two"),
        ("'0644'", "'0640'"),
        ("default: none", "default: any"),
        ("{name: haproxy}", "{name: haproxy, hold: false}"),
        ("name: warm,", "name: warm, timeout: 601s,"),
        ("reloadOn", "restartOn"),
        ("'false'", "'true'"),
    ] {
        assert_ne!(name(&edited(from, to)), NAME, "{to}");
    }
    assert_ne!(name_with(SPEC, b"other", b"", &Key::generate()), NAME);
}

#[test]
fn a_secret_changes_the_name_in_a_way_that_only_the_key_predicts() {
    let (spec, key) = (edited("configMapKeyRef", "secretKeyRef"), Key::generate());
    let first = name_with(&spec, b"", b"one", &key);
    assert_eq!(name_with(&spec, b"", b"one", &key), first);
    assert_ne!(name_with(&spec, b"", b"two", &key), first);
    assert_ne!(name_with(&spec, b"", b"one", &Key::generate()), first);
}
