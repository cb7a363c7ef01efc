//! `forEach`, vars that are lists and maps, and `varsFrom`.

use hostconfig_e2e::Host;
use serde_json::json;

use crate::{agent::*, fixtures::*};

/// A config with the ConfigMap `site`, whose key `vars.yaml` has `vars`.
fn with_site(spec: &str, vars: &str) -> String {
    let from = "varsFrom: [{configMapKeyRef: {name: site, key: vars.yaml}}]";
    config(&format!("{from}\n{spec}"))
        + &source("ConfigMap", "site", "data", json!({"vars.yaml": vars}))
}

const FILES: &str = r#"files: [{path: "/srv/out/{{ item }}", forEach: vars.names, template: true, content: "{{ item }}"}]"#;

fn listing(host: &Host) -> String {
    host.sh("cd /srv/out && echo *")
}

#[test]
fn each_element_is_applied_triggers_what_names_the_loop_and_is_reverted_when_it_leaves() {
    let host = Host::debian();
    host.sh("mkdir /srv/out; echo theirs >/srv/out/b");
    let spec = format!(
        "{FILES}\nscripts: [{{name: told, run: echo >>/srv/runs, runOn: [{{file: '/srv/out/{{{{ item }}}}'}}]}}]"
    );
    let with = |names: &str| with_site(&spec, &format!("names: {names}"));
    let plan = host.run(&["--audit"], &with("[a, b]"), 2);
    assert_eq!(plan.config("test")["plan"][1]["rule"], "file:/srv/out/{{ item }}");
    host.converge(&with("[a, b]"));
    assert_eq!((host.sh("cat /srv/out/*"), host.lines("/srv/runs")), ("ab".into(), 1));
    host.unchanged(&with("[b, a]"));
    host.converge(&with("[c]"));
    assert_eq!((host.sh("cat /srv/out/*"), host.lines("/srv/runs")), ("theirs\nc".into(), 2));

    let watch = host.watch(&with("[c]"));
    watch.ready();
    host.sh("rm /srv/out/c");
    watch.repaired(1);
    assert_eq!(host.read("/srv/out/c"), "c");
}

#[test]
fn an_empty_list_or_a_failed_lookup_removes_nothing() {
    let host = Host::debian();
    host.converge(&with_site(FILES, "names: []"));
    host.converge(&with_site(FILES, "names: [a, b]"));
    for (vars, words) in [
        ("names: []", &["spec.files[0].forEach", "the list is empty", "file:/srv/out/a"][..]),
        ("names: {}", &["the list is empty"]),
        ("name: [a]", &["spec.files[0].forEach", "vars.names"]),
        ("names: a b", &["`vars.names` is text"]),
        ("names: [a, ~]", &["forEach (item 1, null)", "has no value"]),
        ("names: [a, b, a]", &["file:/srv/out/a", "(item 0, \"a\")", "(item 2, \"a\")"]),
        ("names: [a, {name: b}]", &["spec.files[0].path (item 1", "a whole list or map"]),
        ("names: [a, '{{ b }}']", &["spec.files[0].path (item 1", "not rendered"]),
        ("names: [a, ../b]", &["spec.files[0].path (item 1, \"../b\")"]),
    ] {
        let refusal =
            host.fail(&with_site(FILES, vars)).config("test").to_string().replace("\\\"", "\"");
        assert!(words.iter().all(|it| refusal.contains(it)), "{vars}: {refusal}");
        assert_eq!(listing(&host), "a b", "{vars}");
    }
    host.refuse(&with_site(FILES, ""), &["spec.varsFrom[0]", "is empty"]);
    let filtered = FILES.replace("forEach", "when: item is startingwith('x'), forEach");
    host.fail(&with_site(&filtered, "names: [a, b]")).assert_config(
        "test",
        "TemplateError",
        &["leaves no element"],
    );
    let unrendered = FILES.replace("template: true, ", "");
    host.refuse(
        &with_site(&unrendered, "names: [a]"),
        &["spec.files[0].content", "template: true"],
    );
    let pattern =
        r#"files: [{path: "/srv/{{ item }}*", forEach: vars.names, glob: true, owner: daemon}]"#;
    host.fail(&with_site(pattern, "names: ['']")).assert_config(
        "test",
        "TemplateError",
        &["match too much"],
    );
    let many = FILES.replace("vars.names", "range(1001)");
    host.fail(&with_site(&many, "{}")).assert_config(
        "test",
        "TemplateError",
        &["the limit is 1000"],
    );

    let guarded = FILES.replace("forEach", "when: vars.names | length > 0, forEach");
    host.converge(&with_site(&guarded, "names: []"));
    assert!(!host.exists("/srv/out"));
}

#[test]
fn values_keep_their_types_and_a_sources_text_is_never_rendered() {
    let host = Host::debian();
    let spec = r#"
vars:
  - {name: port, value: 80}
  - {name: open, value: true}
  - {name: own, value: [{name: "{{ os.family }}"}, {name: skipped}]}
  - {name: all, value: "{{ vars.own + vars.shared }}"}
files:
  - path: /srv/out/{{ user.name }}
    forEach: user in vars.all
    when: user.name != "skipped"
    template: true
    content: "{{ vars.port + 1 }} {{ vars.open | tojson }} {{ user.note | default('-') }};"
  - {path: "/srv/out/{{ item.key }}", forEach: vars.versions, template: true, content: "{{ item.value }};"}
assertions:
  - {name: "has-{{ item }}", forEach: "['v', 'w']", template: true, run: "test -e /srv/out/{{ item }}"}"#;
    let vars = "port: 1\nshared: [{name: raw, note: '{{ os.id }}'}]\nversions: {v: 1.30}";
    let report = host.converge(&with_site(spec, vars));
    assert_eq!(listing(&host), "debian raw v");
    assert_eq!(host.sh("cat /srv/out/*"), "81 true -;81 true {{ os.id }};1.30;");
    let findings = &report.config("test")["plan"];
    assert_eq!(
        [&findings[0]["resource"], &findings[0]["rule"]],
        ["assertion:has-w", "assertion:has-{{ item }}"]
    );
    assert!(findings[1].is_null());
    host.refuse(
        &with_site(&spec.replace("80", "0644"), vars),
        &["spec.vars[0].value", "0644 as 420"],
    );
}

#[test]
fn the_vars_of_a_secret_stay_secret() {
    let host = Host::debian();
    let with = |spec: &str| {
        let vars = "tokens:\n  ann: \"hunter\\x32hunter\"\n";
        config(&format!("varsFrom: [{{secretKeyRef: {{name: s, key: v}}}}]\n{spec}"))
            + &source("Secret", "s", "stringData", json!({"v": vars}))
    };
    let files = r#"files: [{path: "/srv/{{ item }}", forEach: "['ann']", template: true, content: "{{ vars.tokens[item] }}"}]"#;
    let report =
        host.fail(&with(&format!("{files}\nscripts: [{{name: a, run: cat /srv/ann; false}}]")));
    assert_eq!([host.read("/srv/ann"), host.stat("/srv/ann", "%a")], ["hunter2hunter", "600"]);
    assert_eq!(report.resource("script:a")["output"], "[secret]");
    let edit = r#"fileEdits: [{name: a, path: /srv/ann, line: {match: x, replace: "{{ vars.tokens.ann }}"}}]"#;
    host.fail(&with(edit)).assert_config(
        "test",
        "TemplateError",
        &["line.replace", "uses a Secret"],
    );
    for leak in ["forEach: vars.tokens", "forEach: \"['ann']\", owner: '{{ vars.tokens.ann }}'"] {
        let report = host.fail(&with(&files.replace("forEach: \"['ann']\"", leak)));
        report.assert_config("test", "TemplateError", &["uses a Secret"]);
        assert!(!report.to_string().contains("hunter"), "{report}");
    }
}

#[test]
fn a_retained_element_of_a_loop_of_services_keeps_its_unit_file() {
    let host = Host::debian();
    let spec = r#"removalPolicy: Retain
services: [{name: "{{ item }}", forEach: vars.names, state: Running, unit: "[Service]\nExecStart=/bin/sleep 999\n"}]"#;
    host.converge(&with_site(spec, "names: [one, two]"));
    host.converge(&with_site(spec, "names: [one]"));
    host.sh("systemctl is-active two && test -e /etc/systemd/system/two.service");
}

#[test]
fn each_element_can_have_its_own_mode_and_id() {
    let host = Host::debian();
    let spec = r#"
vars: [{name: all, value: [{name: one, mode: "0640", gid: 3001}, {name: two, mode: "0755", gid: 3002}]}]
groups: [{name: "{{ item.name }}", forEach: vars.all, gid: "{{ item.gid }}"}]
files: [{path: "/srv/{{ item.name }}", forEach: vars.all, content: a, mode: "{{ item.mode }}", group: "{{ item.name }}"}]"#;
    host.converge(&config(spec));
    assert_eq!(host.sh("stat -c '%a %g' /srv/one /srv/two"), "640 3001\n755 3002");
    let report = host.fail(&config(&spec.replace("\"0640\"", "416")));
    report.assert_config("test", "TemplateError", &["spec.files[0].mode (item 0", "four digits"]);
}

#[test]
fn each_user_can_have_a_list_of_groups() {
    let host = Host::debian();
    let spec = r#"
vars: [{name: team, value: [{name: ann, groups: [adm, audio]}, {name: bo, groups: []}]}]
users: [{name: "{{ item.name }}", forEach: vars.team, groups: [video, "{{ item.groups }}"]}]"#;
    host.converge(&config(spec));
    assert_eq!(host.sh("id -Gn ann; id -Gn bo"), "ann adm audio video\nbo video");
    host.converge(&config(&spec.replace("adm, ", "")));
    assert_eq!(host.sh("id -Gn ann"), "ann audio video");
    let report = host.fail(&config(&spec.replace("adm, ", "4, ")));
    report.assert_config("test", "TemplateError", &["spec.users[0].groups[1] (item 0", "quotes"]);
}

#[test]
fn a_user_who_moves_to_another_configs_list_keeps_the_account() {
    let host = Host::debian();
    let team = |name: &str, members: &str| {
        let user = format!(r#"{{name: "{{{{ item }}}}", forEach: "{members}", groups: [{name}]}}"#);
        named(name, &format!("groups: [{{name: {name}}}]\nusers: [{user}]"))
    };
    host.converge(&(team("devs", "['ann', 'bo']") + &team("ops", "['cy']")));
    host.sh("echo bo:secret | chpasswd; gpasswd -a bo adm");
    let password = host.sh("getent shadow bo");
    host.converge(&(team("devs", "['ann']") + &team("ops", "['cy', 'bo']")));
    assert_eq!(
        [host.sh("getent shadow bo"), host.sh("id -Gn bo")],
        [password, "bo adm ops".into()]
    );
    host.converge(&(team("devs", "['ann']") + &team("ops", "['cy']")));
    assert_eq!(host.sh("getent passwd bo || :"), "");
}

#[test]
fn a_precondition_that_reads_a_var_is_rendered_or_refused() {
    let host = Host::debian();
    let spec = r#"
vars: [{name: data, value: /etc}]
preconditions: [{name: fresh, run: 'test ! -e "{{ vars.data }}"', template: true}]
files: [{path: /srv/made, content: a}]"#;
    host.fail(&config(spec)).assert_config("test", "PreconditionFailed", &["fresh"]);
    host.refuse(&config(&spec.replace(", template: true", "")), &["template: true"]);
    host.converge(&config(&spec.replace("/etc", "/none")));
}
