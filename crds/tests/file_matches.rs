//! The validation of `files[].glob` and `files[].recursive`.

use hostconfig_crds::{host_config::HostConfigSpec, validate};

fn issues(entry: &str) -> Vec<String> {
    let text = format!("{{allNodes: true, vars: [{{name: a, value: b}}], files: [{{{entry}}}]}}");
    let spec: HostConfigSpec = serde_yaml::from_str(&text).expect(entry);
    validate::spec(&spec).iter().map(ToString::to_string).collect()
}

#[test]
fn patterns_and_recursive_entries_are_valid() {
    for entry in [
        "path: /usr/bin, recursive: true, maxMode: '6755'",
        "path: '/home/*', glob: true, type: Directory, mode: '0700'",
        "path: '/home/*/.{{ vars.a }}', glob: true, state: Absent",
        "path: '/srv/[a]*', glob: false, state: Absent",
    ] {
        assert_eq!(issues(entry), [""; 0], "{entry}");
    }
}

#[test]
fn each_mistake_names_its_fix() {
    for (entry, words) in [
        ("path: '/a/*', mode: '0600'", "`glob: true`"),
        ("path: '/a/*', recursive: true, mode: '0600'", "`glob: true`"),
        ("path: '/a/*', glob: true", "need mode"),
        ("path: '/a/*', glob: true, content: a", "take no content"),
        ("path: '/a/**/b', glob: true, owner: a", "`recursive: true`"),
        ("path: '/a/[bc]', glob: true, owner: a", "`forEach`"),
        ("path: '/*/a', glob: true, state: Absent", "first name"),
        ("path: /a, recursive: true, state: Absent", "nothing is deleted recursively"),
        ("path: '/a/*', glob: true, state: Absent, owner: a", "takes no mode"),
        (r#"path: '/a/{{ vars.a ~ "*" }}', glob: true, state: Absent"#, "outside {{ }}"),
        ("path: /a, recursive: true, type: Directory, mode: '0640'", "write \"0750\""),
    ] {
        let found = issues(entry);
        assert!(found.len() == 1 && found[0].contains(words), "{entry}: {found:?}");
    }
}
