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

    // The secret stays closed after its config has gone, until someone opens the file by hand.
    let opening = other("mode: '0644'");
    assert!(host.run(&[], &opening, 1).to_string().contains("has left a secret in it"));
    assert_eq!(host.stat("/srv/key", "%a"), "400");
    host.sh("echo more >>/srv/key");
    host.run(&[], &opening, 1).assert_reason("file:/srv/key", "Conflict", &["by hand"]);
    host.sh("echo public >/srv/key; chmod 644 /srv/key");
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

/// A config in which `vars.p` is a Secret's value.
fn with_secret(name: &str, spec: &str) -> String {
    let vars = "vars: [{name: p, valueFrom: {secretKeyRef: {name: s, key: p}}}]";
    named(name, &format!("{vars}\n{spec}"))
        + &source("Secret", "s", "stringData", json!({"p": "hunter2"}))
}

const SECRET_EDIT: &str =
    r#"fileEdits: [{name: e, path: /srv/d/f, template: true, block: "P={{ vars.p }}\nQ=1"}]"#;

#[test]
fn the_old_mode_never_opens_a_secret_that_stays() {
    let host = Host::debian();
    host.sh("mkdir /srv/d; echo o >/srv/d/f; echo o >/srv/key");
    let files = |key: &str, edited: &str| {
        format!("files: [{{path: /srv/key, {key}}}, {{path: /srv/d/f, mode: '{edited}'}}]")
    };
    let first = named("app", &files("mode: '0644'", "0644"));
    let closed = files("mode: '0600', template: true, content: '{{ vars.p }}'", "0600");
    let second = with_secret("app", &format!("{closed}\n{SECRET_EDIT}"));
    for manifest in [&first, &second, &first] {
        host.converge(manifest);
    }
    assert_eq!(
        host.sh("stat -c %a /srv/key /srv/d/f; cat /srv/key /srv/d/f").trim(),
        "644\n644\no\no"
    );

    host.converge(&second);
    host.sh("echo hand >>/srv/key; sed -i s/Q=1/Q=2/ /srv/d/f");
    for _ in 0..2 {
        let report = host.run(&[], &first, 1);
        for path in ["/srv/key", "/srv/d/f"] {
            report.assert_reason(&format!("file:{path}"), "Conflict", &["secret", "by hand"]);
            assert_eq!(host.stat(path, "%a"), "600");
        }
    }
}

#[test]
fn no_config_opens_the_secret_that_the_edit_of_a_deleted_config_has_left() {
    let host = Host::debian();
    host.sh("mkdir /srv/d; echo o >/srv/d/f; chmod 600 /srv/d/f");
    host.converge(&with_secret("app", SECRET_EDIT));
    let other = named("other", "files: [{path: /srv/d/f, mode: '0644'}]");
    host.run(&[], &other, 1).assert_reason("file:/srv/d/f", "Conflict", &["left a secret"]);
    assert_eq!(host.stat("/srv/d/f", "%a"), "600");
}

#[test]
fn a_closed_original_never_comes_back_open() {
    let host = Host::debian();
    host.sh("cd /srv; for f in a b; do echo private >$f; chmod 600 $f; done");
    host.converge(&config(
        "files: [{path: /srv/a, mode: '0644', content: x}, {path: /srv/b, content: x}]",
    ));
    host.sh("chmod 644 /srv/b");
    let report = host.converge(&config("files: [{path: /srv/a, mode: '0644'}]"));
    assert_eq!(report.retained(), ["file:/srv/a", "file:/srv/b"]);
    assert_eq!(host.sh("cat /srv/a /srv/b").trim(), "xx");
    host.converge(&config("files: []"));
    assert_eq!(host.sh("stat -c %a /srv/a; cat /srv/a").trim(), "600\nprivate");
}

#[test]
fn a_directory_stays_closed_while_a_secret_stays_in_it() {
    let host = Host::debian();
    host.sh("mkdir /srv/d; echo o >/srv/d/f");
    let closed = "files: [{path: /srv/d, type: Directory, mode: '0700'}]";
    let second = with_secret("app", &format!("{closed}\n{SECRET_EDIT}"));
    host.converge(&second);
    host.converge(&named("app", "files: []"));
    assert_eq!(host.stat("/srv/d", "%a"), "755");

    host.converge(&second);
    host.sh("sed -i s/Q=1/Q=2/ /srv/d/f");
    for files in ["files: [{path: /srv/d, type: Directory}]", "files: []"] {
        assert!(host.converge(&named("app", files)).retained().contains(&"file:/srv/d"));
        assert_eq!(host.stat("/srv/d", "%a"), "700");
    }
    let open = named("app", &closed.replace("0700", "0755"));
    host.run(&[], &open, 1).assert_reason("file:/srv/d", "Conflict", &["/srv/d/f"]);
}

#[test]
fn our_own_entry_gives_way_to_another_type() {
    let host = Host::debian();
    host.sh("echo theirs >/srv/old; chmod 640 /srv/old");
    let both =
        |it: &str| config(&format!("files: [{{path: /srv/new, {it}}}, {{path: /srv/old, {it}}}]"));
    let file = (both("content: a"), "-rw-r--r--\n-rw-r-----");
    let link = (both("type: Symlink, linkTarget: /etc/hostname"), "lrwxrwxrwx\nlrwxrwxrwx");
    let directory = (both("type: Directory"), "drwxr-xr-x\ndrwxr-xr-x");
    for (manifest, modes) in [&file, &link, &file, &directory, &link, &directory, &file] {
        host.converge(manifest);
        assert_eq!(host.sh("stat -c %A /srv/new /srv/old").trim(), *modes);
    }
    host.sh("echo hand >>/srv/new");
    host.run(&[], &directory.0, 1).assert_reason("file:/srv/new", "WrongType", &[]);
    host.converge(&config("files: []"));
    assert_eq!(host.sh("stat -c %a /srv/old; cat /srv/old").trim(), "640\ntheirs");
}

#[test]
fn a_changed_entry_that_a_tree_drops_is_listed() {
    let host = Host::debian();
    let tree = |data| {
        config("files: [{path: /srv/t, type: Directory, contentFrom: {configMapRef: {name: r}}}]")
            + &source("ConfigMap", "r", "data", data)
    };
    host.converge(&tree(json!({"a": "x", "c": "z"})));
    host.sh("echo hand >>/srv/t/c");
    let smaller = tree(json!({"a": "y"}));
    let report = host.converge(&smaller);
    assert_eq!(report.retained(), ["tree:/srv/t"]);
    assert!(report.to_string().contains("/srv/t/c"), "{report}");
    host.sh("rm /srv/t/c");
    assert!(host.converge(&smaller).retained().is_empty());
}
