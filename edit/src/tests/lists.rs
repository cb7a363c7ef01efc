//! Lists that merge by a key.

use super::settings::edited;
use crate::{
    MergeFormat::{self, Json, Toml, Yaml},
    Part, apply, contradictions, merge_parts_by,
};

fn parts(format: MergeFormat, content: &str) -> Vec<Part> {
    merge_parts_by(format, content, &["name".into(), "mountPath".into()]).unwrap()
}

#[track_caller]
fn check(format: MergeFormat, content: &str, before: &str, after: &str) {
    for end in ["\n", "\r\n"] {
        let found = edited(&parts(format, content), before.replace('\n', end).as_bytes());
        assert_eq!(String::from_utf8_lossy(&found), after.replace('\n', end));
    }
}

const POD: &str = "\
spec:
  containers:
  # The first.
  - command:
    - kube-apiserver
    - --audit-log-maxage=1
    - --v=2 # loud
    image: old
    name: api

  - name: other
    image: old
  hostNetwork: true
";

#[test]
fn one_flag_of_one_container_changes() {
    let content = "spec: {containers: [{name: api, image: new, command: [--audit-log-maxage=30, --profiling=false]}]}";
    let after = POD
        .replace("maxage=1", "maxage=30")
        .replace("loud\n    image: old", "loud\n    - --profiling=false\n    image: \"new\"");
    check(Yaml, content, POD, &after);
}

#[test]
fn a_missing_item_or_list_is_added_and_goes_again() {
    let content = "\
spec:
  containers:
    - name: third
      image: x
      env: [{name: A, value: '1'}]
  volumes:
    - {name: logs, hostPath: {path: /var/log}}
";
    let added = "  - name: third\n    image: x\n    env: [{name: \"A\", value: \"1\"}]\n  hostNetwork: true\n  volumes: [{name: \"logs\", hostPath: {path: \"/var/log\"}}]\n";
    check(Yaml, content, POD, &POD.replace("  hostNetwork: true\n", added));
}

#[test]
fn lists_in_brackets_and_in_the_other_formats_merge_too() {
    check(
        Yaml,
        "a: [{name: y, v: 3}]",
        "a: [{name: x}, {name: y, v: 2}]\n",
        "a: [{name: x}, {name: y, v: 3}]\n",
    );
    check(Yaml, "a: [{name: y, v: 3}]", "a:\n  - {name: y, v: 2}\n", "a:\n  - {name: y, v: 3}\n");
    let json = "{\n  \"a\": [\n    {\n      \"v\": 1,\n      \"name\": \"x\"\n    }\n  ],\n  \"f\": [\"--a=1\"]\n}\n";
    let after = json.replace("\"v\": 1", "\"v\": 2").replace("1\"]", "1\", \"--b\"]");
    check(Json, r#"{"a": [{"name": "x", "v": 2}], "f": ["--b"]}"#, json, &after);
    let toml = "f = [\"--a=1\", \"--b\"]\n\n# x\n[[a]]\nname = \"x\"\nv = 1 # why\n\n[z]\nk = 1\n";
    let after = toml
        .replace("v = 1", "v = 2")
        .replace("a=1", "a=2")
        .replace("[z]", "[[a]]\nname = \"y\"\n\n[z]");
    check(
        Toml,
        "f = ['--a=2']\na = [{name = 'x', v = 2}, {name = \"y\"}]".replace('\'', "\"").as_str(),
        toml,
        &after,
    );
}

#[test]
fn any_other_list_is_replaced() {
    check(Yaml, "a: [x]\nb: [{id: 1}]", "a: [y]\nb: [{id: 2}]\n", "a: [x]\nb: [{id: 1}]\n");
}

#[test]
fn an_item_that_is_not_one_thing_is_refused() {
    for (content, file, cause) in [
        ("a: [--v=1]", "a: [--v=2, --v=3]\n", "has a[--v] twice"),
        ("a: [--v=1]", "a: [--v, '2']\n", "its value in the next item"),
        ("a: [{name: x}]", "a: text\n", "a is not a list"),
    ] {
        let error = apply(&parts(Yaml, content), file).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert!(merge_parts_by(Yaml, "a: [-v=1, -v=2]", &["name".into()]).is_err());
}

#[test]
fn edits_of_one_list_contradict_only_on_one_value_or_the_whole() {
    let all = ["a: [--x=1]", "a: [--y=1]", "a: [--x=2]", "a: [plain]"].map(|it| parts(Yaml, it));
    let expected = [(0, 2), (0, 3), (1, 3), (2, 3)];
    assert_eq!(contradictions(&all.each_ref().map(|it| &it[..])), expected);
}
