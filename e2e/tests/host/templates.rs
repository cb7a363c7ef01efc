//! Templates, `when` and `cases`.

use hostconfig_e2e::{Host, eventually_eq};
use serde_json::json;

use crate::{agent::*, fixtures::*};

on_apt_and_dnf!(one_config_serves_both_families);

fn one_config_serves_both_families(host: &Host) {
    let (web, family, os) = if host.is_rhel() {
        ("httpd", "rhel", "rocky 9.4")
    } else {
        ("apache", "debian", "debian 12")
    };
    host.package(&[web, "1.0-1"]);
    let manifest = config(
        r#"
        vars:
          - {name: web, cases: [{when: os.family == "debian", value: apache}, {value: httpd}]}
          - {name: conf, value: "/etc/{{ vars.web }}/conf"}
          - {name: port, valueFrom: {configMapKeyRef: {name: m, key: port}}}
          - {name: zone, valueFrom: {nodeLabel: zone, default: none}}
        packages: [{name: "{{ vars.web }}"}]
        files:
          - path: "{{ vars.conf }}"
            template: true
            content: |
              {{ os.id }} {{ os.version }} <{{ vars.port }}> {{ vars.zone }} {{ host.kernel }}
            requires: [{package: "{{ vars.web }}"}, {file: /srv/debian}, {file: /srv/rhel}]
          - {path: /srv/debian, content: "{{ raw }}", when: os.family == "debian"}
          - {path: /srv/rhel, content: "{{ raw }}", when: os.family != "debian"}
        scripts: [{name: a, template: true, run: "echo {{ vars.web }} >/srv/ran"}]"#,
    ) + "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: m}, data: {port: '80'}}";
    host.converge(&manifest);
    assert_eq!(host.version(web), "1.0-1");
    assert_eq!(
        host.read(&format!("/etc/{web}/conf")),
        format!("{os} <80> none {}\n", host.sh("uname -r"))
    );
    assert_eq!(host.sh("cd /srv; grep -ls '{{ raw }}' debian rhel || true"), family);
    assert_eq!(host.read("/srv/ran"), format!("{web}\n"));
}

#[test]
fn flags_and_versions_in_conditions_mean_what_they_spell() {
    let host = Host::debian();
    let manifest = config(
        r#"
        vars: [{name: wipe, value: "false"}]
        files:
          - {path: /srv/out/wiped, content: a, when: vars.wipe | bool}
          - {path: /srv/out/newer, content: a, when: os.version >= "9"}
          - {path: /srv/out/text, template: true, content: "{{ 'on' if vars.wipe else 'off' }}"}"#,
    );
    host.converge(&manifest);
    assert_eq!(host.sh("cd /srv/out; echo *; cat text"), "newer text\noff");
    host.fail(&manifest.replace("false", "disabled")).assert_config(
        "test",
        "TemplateError",
        &["spec.files[0].when", "use true, false"],
    );
}

#[test]
fn a_template_error_names_the_field_and_line_and_writes_nothing() {
    let host = Host::debian();
    host.write("/srv/a", "old");
    for (fields, words) in [
        (
            r#"template: true, content: "a\n{{ vars.typo }}""#,
            &["spec.files[0].content", "line 2", "vars.typo"][..],
        ),
        ("content: a, when: os.id", &["spec.files[0].when", "true or false"]),
        ("content: a, owner: \"{{ '-x' }}\"", &["spec.files[0].owner"]),
    ] {
        host.fail(&config(&format!("files: [{{path: /srv/a, {fields}}}]"))).assert_config(
            "test",
            "TemplateError",
            words,
        );
    }
    host.fail(&config(r#"files: [{path: "/srv/lab/{{ '..' }}/a", content: a}]"#)).assert_config(
        "test",
        "TemplateError",
        &["spec.files[0].path"],
    );
    assert_eq!(host.read("/srv/a"), "old");
}

#[test]
fn a_template_bomb_fails_its_own_config_within_bounded_memory() {
    let host = Host::debian();
    for bomb in [
        "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}",
        "{% for a in range(9999) %}{{ 'x' * 9999 }}{% endfor %}",
        "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
        "{% set s = namespace(a='x') %}{% for a in range(64) %}{% set s.a = s.a ~ s.a %}{% endfor %}",
    ] {
        let manifest = named(
            "bomb",
            &format!("files: [{{path: /srv/bomb, template: true, content: \"{bomb}\"}}]"),
        ) + &named("other", "files: [{path: /srv/other, content: a}]");
        // The cap protects the machine that runs the test; reaching it aborts the agent.
        host.run_under(&["prlimit", "--data=1000000000"], &manifest, 1).assert_config(
            "bomb",
            "TemplateError",
            &["spec.files[0].content"],
        );
        host.sh("test ! -e /srv/bomb; rm /srv/other");
    }
}

#[test]
fn an_expression_works_up_to_its_limit_and_is_refused_beyond_it() {
    let host = Host::debian();
    let manifest = |terms: usize| {
        let when = "os.id == 'other' or ".repeat(terms) + "true";
        config(&format!("files: [{{path: /srv/a, content: a, when: \"{when}\"}}]"))
    };
    host.refuse(&manifest(40_000), &["spec.files[0].when", "limit of 500"]);
    host.converge(&manifest(490));
    assert_eq!(host.read("/srv/a"), "a");
}

#[test]
fn a_changed_source_updates_the_file_and_restarts_once() {
    let host = Host::debian();
    host.running("app", "");
    let manifest = config(
        r#"
        vars: [{name: key, valueFrom: {secretKeyRef: {name: s, key: a}}}]
        files: [{path: /srv/a, template: true, content: "key={{ vars.key }}"}]
        services: [{name: app, restartOn: [{file: /srv/a}]}]"#,
    ) + "---\n{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {a: first}}";
    host.converge(&manifest);
    host.converge(&manifest.replace("first", "second"));
    assert_eq!([host.read("/srv/a"), host.stat("/srv/a", "%a")], ["key=second", "600"]);
    assert_eq!(host.starts("app"), 3);
}

#[test]
fn a_template_renderer_that_cannot_start_at_first_is_tried_again() {
    let host = Host::debian();
    let manifest = config("files: [{path: /srv/a, template: true, content: '{{ 6 * 7 }}'}]");
    host.write("/run/manifest.yaml", &manifest);
    host.sh("systemd-run --unit traced -p StandardError=append:/run/traced.log \
        strace -o /run/trace -e trace=pipe2 -e inject=pipe2:error=EMFILE:when=1..2 \
        $(command -v hostconfig-agent) apply --watch /run/manifest.yaml");
    eventually_eq("it is rendered", Ok("42".to_owned()), || host.try_read("/srv/a"));
    assert!(host.read("/run/traced.log").contains("can't run the template renderer"));
    host.sh("systemctl stop traced");
    host.unchanged(&manifest);
}

/// A config that writes `content` to /srv/out.
fn printing(content: &str) -> String {
    from_json(
        "test",
        &json!({"files": [{"path": "/srv/out", "template": true, "content": content}]}),
    )
}

#[test]
fn a_revision_keeps_its_answers_and_the_next_one_sees_only_what_others_have_changed() {
    let host = Host::debian();
    host.package(&["tool", "1.0-1"]);
    host.running("app", "");
    let revision = |number: u32| {
        config(&format!(
            r#"
            packages: [{{name: tool, when: not installed("tool")}}]
            services: [{{name: app, state: Stopped, when: active("app")}}]
            scripts: [{{name: once, run: touch /srv/marker, revert: rm /srv/marker, when: not exists("/srv/marker")}}]
            files:
              - {{path: "/srv/own/{{{{ item }}}}", forEach: "['a', 'b']", content: a, when: not exists("/srv/own/" ~ item)}}
              - {{path: /srv/out, template: true, content: "{number} {{{{ exists('/srv/theirs') }}}}"}}"#
        ))
    };
    // An audit pins nothing.
    host.write("/srv/theirs", "");
    host.run(&["--audit"], &revision(1), 2);
    host.sh("rm /srv/theirs");
    host.converge(&revision(1));
    host.write("/srv/theirs", "");
    host.unchanged(&revision(1));
    host.run(&["--audit"], &revision(1), 0);
    assert_eq!(host.read("/srv/out"), "1 False");
    for (number, expected) in [(2, "2 True"), (1, "1 False")] {
        host.converge(&revision(number));
        assert_eq!(host.read("/srv/out"), expected);
        assert_eq!(host.version("tool"), "1.0-1");
        host.sh("ls /srv/own/a /srv/own/b /srv/marker; test $(systemctl is-active app) = inactive");
    }
}

#[test]
fn a_lookup_that_fails_is_an_error() {
    let host = Host::debian();
    host.sh("ln -s circle /srv/circle; ln -s ../srv/gone /srv/dangling");
    host.converge(&printing(
        "{{ exists('/srv/dangling') }} {{ active('gone') }} {{ installed('gone') }}",
    ));
    for (call, cause) in
        [("exists('/srv/circle')", "circle"), ("exists('srv')", "an absolute path")]
    {
        let words = ["spec.files[0].content", cause];
        host.fail(&printing(&format!("{{{{ {call} }}}}"))).assert_config(
            "test",
            "TemplateError",
            &words,
        );
    }
    assert_eq!(host.read("/srv/out"), "False False False");
}

#[test]
fn the_interfaces_leave_out_those_of_pods_and_stay_as_the_revision_first_saw_them() {
    let host = Host::debian();
    host.sh("ip link add data0 mtu 1400 type veth peer name peer0; ip address add 192.0.2.1/24 dev data0
        ip link add cali1 type veth peer name veth1; ip address add 192.0.2.2/32 dev veth1");
    let manifest = printing(
        "{{ os.major }} {{ host.virtualization }} {{ host.vendor is string }} {% for it in host.interfaces %}\
         {% if it.name is not match('eth') %}{{ it.name }} {{ it.mtu }} {{ it.cidrs | join }}{% endif %}{% endfor %}",
    );
    host.converge(&manifest);
    let virtualization = host.sh("systemd-detect-virt || true");
    assert_eq!(host.read("/srv/out"), format!("12 {virtualization} True data0 1400 192.0.2.1/24"));
    host.sh("ip link set data0 mtu 1300");
    host.unchanged(&manifest);
}

#[test]
fn the_version_of_kubernetes_follows_kubelet_and_outlasts_its_stop() {
    let host = Host::debian();
    let manifest = printing("{{ kubernetes.version | default('none') }}");
    host.converge(&manifest);
    assert_eq!(host.read("/srv/out"), "none");
    host.fail(&printing("{{ runtime.name }}")).assert_config(
        "test",
        "TemplateError",
        &["no kubelet has run"],
    );

    // This stands in for kubelet: it runs under that name, and prints a version with three parts.
    host.sh("cp /bin/bash /usr/local/bin/kubelet");
    let unit = "[Service]\nExecStart=/usr/local/bin/kubelet -c 'sleep infinity; true'\n";
    host.write("/etc/systemd/system/kubelet.service", unit);
    host.sh("systemctl daemon-reload; systemctl start kubelet");
    host.converge(&manifest);
    assert_eq!(host.read("/srv/out"), host.sh("bash -c 'echo ${BASH_VERSION%%(*}'"));
    host.sh("systemctl stop kubelet; rm /usr/local/bin/kubelet");
    host.unchanged(&manifest);
}
