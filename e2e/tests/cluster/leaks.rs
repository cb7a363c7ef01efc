//! A marker in every field that takes a Secret, and a search for it once everything has failed.

use std::{collections::BTreeSet, fs};

use base64::prelude::{BASE64_STANDARD, Engine};
use hostconfig_e2e::{Cluster, eventually, repo_path, unique};
use serde_json::{Value, json};

use crate::{config::*, traces::wait_event};

/// Each case has the field that takes the Secret, words of the failure, and a spec. In a spec, `KEY`
/// refers to the marker, and `SPILL` records all command lines, prints its input and fails.
const CASES: [(&str, &str, &str); 18] = [
    (
        "caCertificates.contentFrom.secretKeyRef",
        "InvalidSpec",
        "caCertificates: [{name: @, contentFrom: KEY}]",
    ),
    (
        "repositories.keyFrom.secretKeyRef",
        "InvalidSpec",
        "repositories: [{name: @, url: 'file:///srv/@', keyFrom: KEY}]",
    ),
    ("users.sshKeysFrom.secretKeyRef", "InvalidSpec", "users: [{name: leaky, sshKeysFrom: KEY}]"),
    (
        "files.contentFrom.secretKeyRef",
        "ValidationFailed",
        "files: [{path: /srv/@/a, contentFrom: KEY, validate: 'cat \"$1\" | SPILL'}]",
    ),
    (
        "files.contentFrom.secretRef",
        "ScriptFailed",
        "files: [{path: /srv/@, type: Directory, contentFrom: {secretRef: {name: SECRET}}}]
        scripts: [{name: unfed, run: 'cat /srv/@/key | SPILL'}]",
    ),
    (
        "scripts.env.valueFrom.secretKeyRef",
        "ScriptFailed",
        "scripts: [{name: a, env: [{name: A, valueFrom: KEY}], run: 'echo $A | SPILL'}]",
    ),
    ("scripts.runFrom.secretKeyRef", "ScriptFailed", "scripts: [{name: a, runFrom: KEY}]"),
    (
        VAR,
        "ScriptFailed",
        "scripts: [{name: a, template: true, run: 'echo {{ vars.key }} | SPILL'}]",
    ),
    (
        VAR,
        "withheld",
        "files: [{path: /srv/@/a, template: true, content: '{{ vars[vars.key] + 1 }}'}]",
    ),
    (VAR, "shows in status", "files: [{path: '/srv/@/{{ vars.key }}', content: a}]"),
    (
        VAR,
        "EnvironmentFile=",
        "services: [{name: @, template: true, unit: \"[Service]\\nEnvironment=A={{ vars.key }}\"}]",
    ),
    (
        VAR,
        "does not keep a Secret whole",
        "fileEdits: [{name: a, path: /srv/@/a, template: true, merge: {format: JSON, content: '{{ vars.key }}'}}]",
    ),
    (
        VAR,
        "ValidationFailed",
        "fileEdits: [{name: a, path: /srv/@/a, create: true, template: true, block: '{{ vars.key }}', validate: 'cat \"$1\" | SPILL'}]",
    ),
    (
        VAR,
        "a check that exited 1",
        "mode: Audit
        files: [{path: /etc/hostname, template: true, content: '{{ vars.key }}'}]
        scripts: [{name: a, template: true, run: 'true', check: 'echo {{ vars.key }} | SPILL'}]",
    ),
    ("varsFrom.secretKeyRef", "details are withheld", "varsFrom: [KEY]"),
    (
        "users.passwordHashFrom.secretKeyRef",
        "InvalidSpec",
        "users: [{name: leaky, passwordHashFrom: KEY}]",
    ),
    (
        "users.passwordHashFrom.secretRef",
        "passwordHashFrom",
        "users: [{name: key, passwordHashFrom: {secretRef: {name: SECRET}}}]",
    ),
    (
        "healthChecks.env.valueFrom.secretKeyRef",
        "HealthCheckFailed",
        "healthChecks: [{name: a, timeout: 1s, env: [{name: A, valueFrom: KEY}], run: 'echo $A | SPILL'}]",
    ),
];
const VAR: &str = "vars.valueFrom.secretKeyRef";

#[test]
fn a_marker_in_every_field_that_takes_a_secret_shows_nowhere() {
    let schema = fs::read_to_string(repo_path("deploy/hostconfig.schema.json")).unwrap();
    let schema: Value = serde_json::from_str(&schema).unwrap();
    let covered = BTreeSet::from_iter(CASES.map(|(field, ..)| field.to_owned()));
    assert_eq!(secret_fields(&schema["properties"]["spec"]), covered, "each field needs a case");

    let cluster = Cluster::get();
    let (node, marker) = (cluster.node(1), unique("marker"));
    let secret = Config::on(&cluster, "leaks", &node);
    secret.source("Secret", json!({"stringData": {"key": marker}}));
    let key = format!("{{secretKeyRef: {{name: {secret}, key: key}}}}");
    let commands = format!("/run/{secret}.commands");
    let spill = format!(
        "(cat /proc/[0-9]*/cmdline >>{commands} 2>&1 || true; tee /dev/stderr | base64; false)"
    );
    let configs = CASES.map(|(_, _, spec)| {
        let config = Config::on(&cluster, "leaky", &node);
        let spec = format!("\n        vars: [{{name: key, valueFrom: KEY}}]\n        {spec}");
        let spec =
            spec.replace("KEY", &key).replace("SECRET", &secret.name).replace("SPILL", &spill);
        (config.manifest(&spec), config)
    });
    cluster.apply(&String::from_iter(configs.iter().map(|(manifest, _)| manifest.as_str())));
    for ((_, config), (_, words, spec)) in configs.iter().zip(CASES) {
        eventually(&format!("{spec} fails with {words:?}"), || {
            let said = json!([config.status(), config.report(&node)]).to_string();
            if said.contains(words) { Ok(()) } else { Err(said) }
        });
    }
    wait_event(&cluster, &configs[3].1.name, "RolloutHalted", "file:");

    let kinds = "hostconfigs,hoststates,controllerrevisions,events,nodes,leases,configmaps,pods";
    let places = [
        (
            "the command lines",
            node.sh(&format!("grep -a -q /run/hostconfig/jobs {commands}; cat {commands}")),
        ),
        ("the units", node.sh("systemctl show '*'")),
        ("the API", cluster.kubectl(&["get", kinds, "--all-namespaces", "--output=json"])),
        ("the agent's log", cluster.agent_logs(&node)),
        ("the controller's log", cluster.controller_logs()),
        ("the journal", node.sh("journalctl --sync; journalctl --since=-5min --output=export")),
    ];
    let digest = node.sh(&format!("sha256sum {} | cut -c1-12", configs[4].1.path("key")));
    let encoded = BASE64_STANDARD.encode(&marker.as_bytes()[..marker.len() / 3 * 3]);
    for (place, content) in places {
        for form in [&marker, &encoded, &digest] {
            let line = content.lines().find(|line| line.contains(form));
            assert_eq!(line, None, "{form} is in {place}");
        }
    }
}

/// The paths of the fields below `schema` whose names begin with `secret`.
fn secret_fields(schema: &Value) -> BTreeSet<String> {
    let object = schema.get("items").unwrap_or(schema);
    let mut found = BTreeSet::new();
    for (name, field) in object["properties"].as_object().into_iter().flatten() {
        if name.starts_with("secret") {
            found.insert(name.clone());
        }
        found.extend(secret_fields(field).iter().map(|below| format!("{name}.{below}")));
    }
    found
}
