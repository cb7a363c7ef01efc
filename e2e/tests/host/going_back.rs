//! Under the default policy, the old spec takes back every field that a newer spec has added.

use hostconfig_e2e::Host;
use serde_json::json;

use crate::agent::*;

#[test]
fn the_old_spec_takes_back_fields_keys_and_lines() {
    let host = Host::debian();
    host.package(&["tool", "1.0-1"]);
    host.write(
        "/etc/systemd/system/idle.service",
        "[Service]\nExecStart=/bin/sleep infinity\n[Install]\nWantedBy=multi-user.target\n",
    );
    host.sh("echo theirs >/srv/theirs; echo 'a: 1' >/srv/c.yaml; systemctl daemon-reload");
    let first = config(
        "
        packages: [{name: tool}]
        groups: [{name: crew}]
        users: [{name: ann}]
        files:
          - {path: /srv/ours, content: a}
          - {path: /srv/theirs, mode: '0640'}
        fileEdits: [{name: tuning, path: /srv/c.yaml, merge: {format: YAML, content: '{b: 2, c: 3}'}}]
        services: [{name: idle}]",
    );
    let second = config(
        "
        packages: [{name: tool, hold: true}]
        groups: [{name: crew, gid: 4000}]
        users: [{name: ann, uid: 4001, shell: /bin/dash, locked: true, groups: [crew]}, {name: bob}]
        files:
          - {path: /srv/ours, content: a, mode: '0600', owner: nobody}
          - {path: /srv/theirs, content: b, group: nogroup}
        fileEdits: [{name: tuning, path: /srv/c.yaml, merge: {format: YAML, content: '{c: 3, d: 4}'}}]
        services: [{name: idle, state: Running, enabled: true}]",
    );
    let picture = || {
        host.sh("cd /srv; stat -c '%n %a %u %g' ours theirs /home/ann; cat ours theirs c.yaml /etc/passwd /etc/group /etc/shadow
            apt-mark showhold; systemctl show idle -p ActiveState -p UnitFileState")
    };
    host.converge(&first);
    let before = picture();
    host.converge(&second);
    let plan = host.run(&["--audit"], &first, 2).plan().join("\n");
    assert!(plan.contains("update mode, owner") && plan.contains("unhold"), "{plan}");
    let report = host.converge(&first);
    assert_eq!(picture(), before);
    assert_eq!(report.retained(), ["file:/home/bob"]);
}

#[test]
fn a_config_never_opens_the_secret_of_another() {
    let host = Host::debian();
    let secret = named(
        "app",
        "files: [{path: /srv/key, contentFrom: {secretKeyRef: {name: app, key: token}}}]",
    ) + &source("Secret", "app", "stringData", json!({"token": "hunter2"}));
    let other = |field: &str| named("other", &format!("files: [{{path: /srv/key, {field}}}]"));
    let refuse = |field: &str| {
        let report = host.run(&[], &(secret.clone() + &other(field)), 1);
        assert!(report.to_string().contains("the config app keeps a secret in it"), "{report}");
        assert_eq!(host.stat("/srv/key", "%a %u %g"), "600 0 0");
    };
    // The other config comes first, and has opened the file before the secret goes in.
    host.write("/srv/key", "");
    host.converge(&other("owner: nobody, mode: '0644'"));
    ["owner: nobody, mode: '0644'", "mode: '0644'", "owner: nobody", "group: nogroup"]
        .into_iter()
        .for_each(refuse);
    host.converge(&(secret.clone() + &other("mode: '0400', owner: root")));

    // The secret stays closed after its config has gone, for as long as it is in the file.
    let opening = other("mode: '0644'");
    assert!(host.run(&[], &opening, 1).to_string().contains("has left a secret in it"));
    assert_eq!(host.stat("/srv/key", "%a"), "400");
    host.write("/srv/key", "public");
    host.converge(&opening);
}

#[test]
fn what_a_dropped_package_leaves_behind_is_listed() {
    let host = Host::debian();
    host.package(&["library", "1.0-1"]);
    host.package(&[
        "tool",
        "1.0-1",
        "--depends",
        "library",
        "--conffile",
        "/etc/tool.conf=default",
    ]);
    host.converge(&config("packages: [{name: tool}]"));
    let report = host.converge(&config("packages: []"));
    assert_eq!(report.retained(), ["package:tool"]);
    let listed = report.to_string();
    assert!(
        listed.contains("configuration files stay") && listed.contains("stay: library"),
        "{listed}"
    );
}
