//! What `lint` says of configs that are valid, but can't have been meant.

use std::{fs, path::Path};

use hostconfig_manifest::{self as manifest, Diagnostic};

const MAP: &str = "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: map}, data: {motd: '{{ node.name }}', typo: '{{ vars.x }}', site: 'tools: jq'}}\n";

/// Each as `SEVERITY FIELD: MESSAGE`.
fn lint_file(path: &Path) -> Vec<String> {
    let manifests = manifest::read(&[path.to_owned()]).expect("the config is valid");
    let line = |it: Diagnostic| {
        assert!(it.line > 0, "{it}");
        let severity = format!("{:?}", it.severity).to_lowercase();
        format!("{severity} {}: {}", it.field, it.message)
    };
    manifests.configs.iter().flat_map(|config| manifests.lint(config)).map(line).collect()
}

fn lint(spec: &str) -> Vec<String> {
    let file = tempfile::NamedTempFile::new().expect("there is a temporary folder");
    let header = "apiVersion: hostconfig.dev/v1alpha1\nkind: HostConfig\nmetadata: {name: a}";
    fs::write(&file, format!("{header}\nspec: {{allNodes: true, {spec}}}\n{MAP}"))
        .expect("it is writable");
    lint_file(file.path())
}

#[test]
fn each_mistake_is_named_once_with_its_fix() {
    let secret = "valueFrom: {secretKeyRef: {name: db, key: k}}";
    let when = |when: &str| format!("packages: [{{name: a, when: '{when}'}}]");
    let cases: [(&str, &str); _] = [
        (
            "vars: [{name: zone, value: a}], files: [{path: /a, template: true, content: '{{ vars.zoen }}'}]",
            "error spec.files[0].content: vars.zoen is not declared; add it to spec.vars. Did you mean vars.zone?",
        ),
        (
            "packages: [{name: '{{ vars.x }}'}]",
            "error spec.packages[0].name: vars.x is not declared",
        ),
        (
            "packages: [{name: '{{ vars.x }}', when: host.cpus > 1}]",
            "warning spec.packages[0].name: vars.x is not",
        ),
        (
            "vars: [{name: a, value: '{{ vars.b }}'}, {name: b, value: b}]",
            "error spec.vars[0].value: vars.b has no value yet",
        ),
        (
            "vars: [{name: a, cases: [{when: host.cpus > 1, value: '{{ vars.b }}'}]}]",
            "warning spec.vars[0].cases[0].value",
        ),
        (
            "files: [{path: /a, template: true, contentFrom: {configMapKeyRef: {name: map, key: typo}}}]",
            "error spec.files[0].contentFrom: vars.x is not declared",
        ),
        (
            "assertions: [{name: a, run: 'true', when: os.famly == \"debian\"}]",
            "error spec.assertions[0].when: there is no os.famly",
        ),
        (
            "vars: [{name: zone, value: a}], packages: [{name: '{{ zone }}'}]",
            "Did you mean vars.zone?",
        ),
        (
            &when("node.labels.zone == \"a\""),
            "error spec.packages[0].when: there is no node.labels",
        ),
        (
            &when("os.family == \"Debian\""),
            "warning spec.packages[0].when: os.family is never \"Debian\"; write \"debian\"",
        ),
        (&when("\"RedHat\" != os.family"), "write \"rhel\""),
        (
            &when("os.family not in [\"rhel\", \"ubuntu\"]"),
            "os.family is never \"ubuntu\"; write \"debian\"",
        ),
        (&when("host.cpus > 1 and host.arch == \"x86_64\""), "write \"amd64\""),
        (&when("os.codename == 12"), "os.codename is a name, so it is never 12"),
        (&when("host.memoryBytes == \"4Gi\""), "write a plain number"),
        (&when("os.id | truthy"), "error spec.packages[0].when: there is no filter `truthy`"),
        (&when("false and os.id is like(\"a\")"), "error spec.packages[0].when: there is no test"),
        (
            r#"files: [{path: /a, template: true, content: "shout\n\n{{ os.id | shout }}"}]"#,
            "error spec.files[0].content: line 3: there is no filter `shout`",
        ),
        (
            r#"files: [{path: /a, template: true, content: "{{ os.id }}\n{{ host.vendr }}"}]"#,
            "error spec.files[0].content: line 2: there is no host.vendr",
        ),
        (
            r#"vars: [{name: a, value: [1]}], files: [{path: /a, template: true, content: "{{ os.id }}\n{{ vars.a | dict2items }}"}]"#,
            "error spec.files[0].content: line 2: invalid operation: `dict2items` takes a map, but got a list",
        ),
        (
            "vars: [{name: a, value: 3}], packages: [{name: '{{ item }}', forEach: vars.a}]",
            "error spec.packages[0].forEach: `vars.a` is a number",
        ),
        (
            "varsFrom: [{configMapKeyRef: {name: map, key: site}}], packages: [{name: '{{ item }}', forEach: vars.tools}]",
            "error spec.packages[0].forEach: `vars.tools` is text",
        ),
        ("packages: [{name: '{{ item }}', forEach: os.id}]", "this fact is a single value"),
        (
            "vars: [{name: a, value: [{name: a}, {name: b}]}], packages: [{name: '{{ item.nmae }}', forEach: vars.a}]",
            "error spec.packages[0].name: line 1: undefined value in `item.nmae`",
        ),
        (
            "vars: [{name: a, value: [a, A]}], packages: [{name: '{{ item | lower }}', forEach: vars.a}]",
            "error spec.packages[0].name: comes to \"a\", as spec.packages[0] (item 0, \"a\") does",
        ),
        (
            "vars: [{name: a, value: a}], packages: [{name: '{{ item }}', forEach: vars.a, when: host.cpus > 1}]",
            "warning spec.packages[0].forEach",
        ),
        (&when("lookup(\"a\")"), "error spec.packages[0].when: there is no function `lookup`"),
        (&when("os.id.beginswith(\"a\")"), "error spec.packages[0].when: there is no method"),
        (
            "files: [{path: /a, content: a, validate: nginx -t}]",
            "error spec.files[0].validate: never uses $1",
        ),
        ("fileEdits: [{name: a, path: /a, block: a, validate: 'visudo -cf %s'}]", "in place of %s"),
        (
            "files: [{path: /a, content: a, validate: \"awk '{print $1}' /a # not $1\"}]",
            "never uses $1",
        ),
        (
            "files: [{path: /a, content: 'I am {{node.name}}'}]",
            "warning spec.files[0].content: uses node.name, but reaches the host as it is written, braces and all; set `template: true`",
        ),
        ("files: [{path: /a, content: '{% if os.id %}a{% endif %}'}]", "uses os.id"),
        (
            "files: [{path: /a, contentFrom: {configMapKeyRef: {name: map, key: motd}}}]",
            "spec.files[0].contentFrom: uses node.name",
        ),
        ("scripts: [{name: a, run: 'echo {{ vars.a }}'}]", "spec.scripts[0].run: uses vars.a"),
        (
            "fileEdits: [{name: a, path: /a, block: '{{ host.arch }}'}]",
            "spec.fileEdits[0].block: uses host.arch",
        ),
        (
            "services: [{name: a, dropIns: [{name: a, content: \"[Unit]\\nDescription={{ os.id }}\"}]}]",
            "dropIns[0].content: uses os.id",
        ),
        (
            "healthChecks: [{name: a, run: 'ping {{ node.name }}'}]",
            "spec.healthChecks[0].run: uses node.name",
        ),
        (
            &format!("scripts: [{{name: a, run: a, check: a, env: [{{name: A, {secret}}}]}}]"),
            "warning spec.scripts[0].check: while this passes, a change to Secret db doesn't run the script",
        ),
        (
            "scripts: [{name: a, check: a, runFrom: {configMapKeyRef: {name: other, key: k}}}]",
            "ConfigMap other",
        ),
        (
            &format!(
                "vars: [{{name: a, {secret}}}, {{name: b, value: '{{{{ vars.a }}}}'}}], \
            scripts: [{{name: a, check: a, template: true, run: 'echo {{{{ vars.b }}}}'}}]"
            ),
            "Secret db",
        ),
    ];
    for (spec, expected) in cases {
        let found = lint(spec);
        assert!(found.len() == 1 && found[0].contains(expected), "{spec}: {found:?}");
    }
}

#[test]
fn what_only_looks_like_a_mistake_is_accepted() {
    let fed = "check: a, runFrom: {secretKeyRef: {name: db, key: k}}";
    for spec in [
        "packages: [{name: \"{{ vars.x | default('a') }}\"}]",
        "files: [{path: /a, template: true, content: '{% if vars.x is defined %}{{ vars.x }}{% endif %}'}]",
        "varsFrom: [{configMapKeyRef: {name: map, key: site}}, {configMapKeyRef: {name: absent, key: k}}], \
         packages: [{name: '{{ item }}', forEach: vars.tools}]",
        "vars: [{name: a, value: a}], packages: [{name: '{{ item }}', forEach: vars.a, when: vars.a is not string}]",
        "vars: [{name: a, value: [{b: b}, {}]}], packages: [{name: '{{ item.b }}', forEach: vars.a, when: item.b is defined and host.cpus > 1}]",
        "vars: [{name: a, value: [a]}], packages: [{name: a, when: host.cpus > 1}, {name: '{{ item }}', forEach: vars.a, when: host.cpus == 1}]",
        "vars: [{name: a, cases: [{when: host.cpus > 0, value: [a]}, {value: a}]}], packages: [{name: '{{ item }}', forEach: vars.a}]",
        "vars: [{name: a, value: 1}], files: [{path: /a, template: true, content: '{% if host.cpus < 1 %}{{ vars.a | flatten }}{% endif %}'}]",
        "files: [{path: /a, template: true, content: '{% for a in range(50000) %}a{% endfor %}'}]",
        "files: [{path: /a, content: '{{ $labels.node }} {{ .Node.Name }} {{ host.name }} ${#a} {{ node.named }}'}]",
        "files: [{path: /a, template: true, contentFrom: {configMapKeyRef: {name: map, key: motd}}}]",
        "files: [{path: '/{{ os.id }}', content: a}], scripts: [{name: a, run: a, runOn: [{file: '/{{ os.id }}'}]}]",
        "packages: [{name: a, when: 'os.id in [\"ubuntu\", \"openEuler\"] and os.family | title == \"Debian\"'}]",
        "packages: [{name: a, when: 'os.version | int == 12 and host.cpus == 4 and os.family == \"Debian\" | lower'}]",
        &format!(
            "scripts: [{{name: a, {fed}, rerunOnChange: true}}, {{name: b, {fed}, rerunOnChange: false}}]"
        ),
        "scripts: [{name: a, runFrom: {secretKeyRef: {name: db, key: k}}}]",
        "packages: [{name: a, when: 'os.version == 12 and host.cpus == \"4\"'}]",
        r#"files: [{path: /a, content: a, validate: 'echo "it''s #"; cd "${1%/*}"'}]"#,
        r#"files: [{path: /a, content: a, validate: 'nginx -t -c "$@"'}]"#,
        r##"files: [{path: /a, content: a, validate: "#!/usr/bin/perl\nopen F, shift or die"}]"##,
        "vars: [{name: check, value: 'test -s $1'}], files: [{path: /a, content: a, template: true, validate: '{{ vars.check }}'}]",
    ] {
        assert_eq!(lint(spec), [""; 0], "{spec}");
    }
}

#[test]
fn the_examples_have_none() {
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("examples");
    let files = fs::read_dir(&examples).unwrap().map(|entry| entry.unwrap().path());
    let files =
        Vec::from_iter(files.filter(|path| path.extension().is_some_and(|it| it == "yaml")));
    assert!(files.len() > 10);
    for file in files.iter().chain([&examples.join("gitops/kustomize/motd.yaml")]) {
        assert_eq!(lint_file(file), [""; 0], "{file:?}");
    }
}
