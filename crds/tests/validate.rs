//! Each kind of bad spec gives one issue, with the right field and the fix.

use hostconfig_crds::{
    host_config::HostConfigSpec,
    revision::Revision,
    validate::{self, Issue},
};

/// A spec for all nodes, unless it says otherwise.
fn spec(fields: &str) -> HostConfigSpec {
    let selects = fields.contains("nodeSelector") || fields.contains("allNodes");
    let all = if selects { "" } else { "allNodes: true, " };
    serde_yaml::from_str(&format!("{{{all}{fields}}}")).expect(fields)
}

/// Each line of the table is `FIELDS => START OF THE ISSUE`.
#[track_caller]
fn assert_issues(table: &str) {
    for row in table.trim().lines() {
        let (fields, start) = row.trim().split_once(" => ").expect(row);
        let issues: Vec<String> =
            validate::spec(&spec(fields)).iter().map(Issue::to_string).collect();
        assert!(issues.len() == 1 && issues[0].starts_with(start), "{row}\nfound {issues:?}");
    }
}

#[test]
fn a_spec_that_uses_everything_is_valid() {
    let fields = r#"nodeSelector: {matchLabels: {a.io/b: ""}, matchExpressions: [{key: c, operator: Exists}]},
        dependsOn: [{name: base.1}], interval: 1s, readyLabel: example.com/ready,
        rollout: {maxUnavailable: 100%}, maintenanceWindows: [{start: "22:00", end: "06:00", timeZone: Asia/Tokyo}],
        vars: [{name: s, valueFrom: {secretKeyRef: {name: a, key: b}}}, {name: p, cases: [{when: os.id == 'a', value: b}, {value: c}]}],
        packages: [{name: g++, version: "1:2.0~rc1-*", hold: true}, {name: "{{ vars.p }}"}],
        files: [{path: /..a/.b, content: "{{ vars.s }}", template: true}, {path: /c, content: "{{ not a template"},
          {path: /d, type: Symlink, linkTarget: ../c}, {path: /e, type: Symlink, state: Absent}],
        scripts: [{name: set up, run: a, runOn: [{package: "{{ vars.p }}"}], disruption: Reboot, rebootIf: b}],
        services: [{name: getty@tty1, restartOn: [{file: /c}]}], healthChecks: [{name: a, run: b}]"#;
    assert_eq!(validate::spec(&spec(fields)), []);
}

#[test]
fn bad_settings() {
    assert_issues(
        r#"
        allNodes: false => spec: set exactly one of nodeSelector and allNodes
        allNodes: true, nodeSelector: {matchLabels: {a: b}} => spec: set exactly one
        nodeSelector: {} => spec.nodeSelector: is empty
        nodeSelector: {matchLabels: {a b: c}} => spec.nodeSelector.matchLabels: "a b" is not a label key
        nodeSelector: {matchLabels: {a: b-}} => spec.nodeSelector.matchLabels: "b-" is not a label value
        nodeSelector: {matchExpressions: [{key: a, operator: In}]} => spec.nodeSelector.matchExpressions[0]: In and NotIn need values
        nodeSelector: {matchLabels: {a: b}}, readyLabel: a => spec.readyLabel: is also in nodeSelector
        readyLabel: node.kubernetes.io/a => spec.readyLabel: belongs to Kubernetes
        dependsOn: [{name: A}] => spec.dependsOn[0].name: "A" is not an object name
        dependsOn: [{name: a}, {name: a}] => spec.dependsOn[1].name: "a" duplicates spec.dependsOn[0]
        interval: 0s => spec.interval: must be at least 1s
        rollout: {maxUnavailable: 0} => spec.rollout.maxUnavailable: must be a number from 1
        rollout: {maxUnavailable: 101%} => spec.rollout.maxUnavailable: must be a number from 1
        rollout: {canary: {}} => spec.rollout.canary: is empty
        maintenanceWindows: [{start: "01:00", end: "02:00", timeZone: Mars}] => spec.maintenanceWindows[0].timeZone: is not an IANA
        freezes: [{from: 2027-12-20, until: 2027-01-03}] => spec.freezes[0].until: is before `from`
        freezes: [{from: 2027-12-20, until: 2027-12-20, timeZone: Mars}] => spec.freezes[0].timeZone: is not an IANA
        healthChecks: [{name: a, run: " "}] => spec.healthChecks[0].run: is empty
        "#,
    );
}

#[test]
fn bad_resources() {
    assert_issues(
        r#"
        packages: [{name: --purge}] => spec.packages[0].name: "--purge" is not a package name
        packages: [{name: lib*}] => spec.packages[0].name: "lib*" is not a package name
        packages: [{name: a, version: ">= 1"}] => spec.packages[0].version: ">= 1" is not a version
        packages: [{name: a, state: Absent, hold: true}] => spec.packages[0]: an Absent package takes no version or hold
        packages: [{name: a, rebootIf: b}] => spec.packages[0]: rebootIf needs disruption: Reboot
        files: [{path: etc/a}] => spec.files[0].path: "etc/a" is relative
        files: [{path: /a/../b}] => spec.files[0].path: "/a/../b" has a `.`, `..` or empty part
        files: [{path: /a/}] => spec.files[0].path: "/a/" has a `.`, `..` or empty part
        files: [{path: "a/{{ os.id }}"}] => spec.files[0].path: "a/{{ os.id }}" is relative
        files: [{path: "/a\nb"}] => spec.files[0].path: "/a\nb" has a control character
        files: [{path: /a}, {path: /a}] => spec.files[1].path: "/a" duplicates spec.files[0]
        files: [{path: /a, owner: "a:b"}] => spec.files[0].owner: "a:b" is not a user or group name
        files: [{path: /a, content: b, contentFrom: {secretKeyRef: {name: a, key: b}}}] => spec.files[0]: set content or contentFrom, not both
        files: [{path: /a, contentFrom: {}}] => spec.files[0].contentFrom: set exactly one
        files: [{path: /a, contentFrom: {secretKeyRef: {name: a, key: ""}}}] => spec.files[0].contentFrom.secretKeyRef: needs a name and a key
        files: [{path: /a, content: b, state: Absent}] => spec.files[0]: content, contentFrom and validate are for a Present File
        files: [{path: /a, type: Symlink}] => spec.files[0]: a Present Symlink needs linkTarget
        files: [{path: /a, type: Symlink, linkTarget: b, mode: "0644"}] => spec.files[0]: a Symlink has no mode
        services: [{name: getty@}] => spec.services[0].name: "getty@" is a template
        services: [{name: getty@.service}] => spec.services[0].name: "getty@.service" is a template
        services: [{name: a b}] => spec.services[0].name: "a b" is not a unit name
        services: [{name: a, masked: true, state: Running}] => spec.services[0]: a masked unit can't be Running
        scripts: [{name: a}] => spec.scripts[0]: set exactly one of run and runFrom
        scripts: [{name: a, run: "b\r\n"}] => spec.scripts[0].run: has CRLF
        scripts: [{name: a, run: b, check: "\0"}] => spec.scripts[0].check: has a NUL byte
        scripts: [{name: a, run: b, timeout: 0s}] => spec.scripts[0].timeout: must be at least 1s
        scripts: [{name: a, run: b, workingDir: c}] => spec.scripts[0].workingDir: must be an absolute path
        scripts: [{name: a, run: b, env: [{name: 1A, value: c}]}] => spec.scripts[0].env[0].name: "1A" must be letters
        scripts: [{name: a, run: b, env: [{name: A}]}] => spec.scripts[0].env[0]: set exactly one of value and valueFrom
        "#,
    );
}

#[test]
fn bad_references() {
    assert_issues(
        r#"
        packages: [{name: nginx}], services: [{name: a, restartOn: [{package: ngnix}]}] => spec.services[0].restartOn[0]: package:ngnix is not declared in this config; add it to spec.packages. Did you mean nginx?
        files: [{path: /a, requires: [{file: /a}]}] => spec.files[0]: dependency cycle: file:/a -> file:/a;
        files: [{path: /a, requires: [{service: b}]}], services: [{name: b, reloadOn: [{script: c}]}], scripts: [{name: c, run: d, runOn: [{file: /a}]}] => spec.files[0]: dependency cycle: file:/a -> service:b -> script:c -> file:/a;
        "#,
    );
}

#[test]
fn bad_vars_and_templates() {
    assert_issues(
        r#"
        vars: [{name: a-b, value: c}] => spec.vars[0].name: "a-b" must be letters
        vars: [{name: a}] => spec.vars[0]: set exactly one of value, valueFrom and cases
        vars: [{name: a, valueFrom: {default: b}}] => spec.vars[0].valueFrom: set exactly one of configMapKeyRef
        vars: [{name: a, valueFrom: {nodeLabel: b c}}] => spec.vars[0].valueFrom: "b c" is not a label key
        vars: [{name: a, cases: [{when: "a ==", value: b}]}] => spec.vars[0].cases[0].when: template error at line 1
        files: [{path: /a, when: "{{ a }}"}] => spec.files[0].when: is an expression; leave out the {{ }}
        files: [{path: /a, template: true, content: "a\n{% nope %}"}] => spec.files[0].content: template error at line 2
        vars: [{name: s, valueFrom: {secretKeyRef: {name: a, key: b}}}, {name: t, value: "{{ vars.s }}"}], files: [{path: "/{{ vars.t }}"}] => spec.files[0].path: uses a Secret
        "#,
    );
}

#[test]
fn limits_are_stated() {
    let files: Vec<String> = (0..1001).map(|n| format!("{{path: /{n}}}")).collect();
    let (files, long, huge) = (files.join(", "), "a".repeat(256), "a".repeat(1 << 20));
    assert_issues(&format!(
        "files: [{files}] => spec.files: has 1001 items, and the limit is 1000
         files: [{{path: /{long}}}] => spec.files[0].path: is too long: the limits are 4095 bytes, and 255
         files: [{{path: /a, content: {huge}}}] => spec: is 10486"
    ));
}

#[test]
fn sourced_text_is_checked_and_a_secret_is_never_quoted() {
    let script = "scripts: [{name: a, template: true, runFrom: {secretKeyRef: {name: a, key: b}}}]";
    for (value, start) in [
        (&b"marker\r\n"[..], "spec.scripts[0].runFrom: has CRLF"),
        (b"marker\xff", "spec.scripts[0].runFrom: is not UTF-8"),
        (b"{% marker %}", "spec.scripts[0].runFrom: template error at line 1"),
        (&vec![b'a'; 1 << 20], "spec: is "),
    ] {
        let resolved = Revision::of(&spec(script)).resolve(|_, _| Ok(value.to_vec())).unwrap();
        let issues = validate::resolved(&resolved);
        let shown = issues[0].to_string();
        assert!(
            issues.len() == 1 && shown.starts_with(start) && !shown.contains("marker"),
            "{issues:?}"
        );
    }
}
