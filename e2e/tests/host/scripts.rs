//! Scripts and health checks.

use hostconfig_e2e::{Host, consistently, eventually_eq};

use crate::{agent::*, fixtures::*};

/// One script, named `a`.
fn script(fields: &str) -> String {
    config(&format!("scripts: [{{name: a, {fields}}}]"))
}

#[test]
fn a_plain_script_runs_once_and_again_when_its_text_or_env_changes() {
    let host = Host::debian();
    let manifest = script("run: 'echo first $A >>/srv/log', env: [{name: A, value: one}]");
    host.converge(&manifest).assert_changes(&["script:a run"]);
    host.reboot();
    host.unchanged(&manifest);
    host.unchanged(&manifest.replace("name: a,", "name: a, timeout: 1m,"));
    host.converge(&manifest.replace("first", "second"));
    host.converge(&manifest.replace("first", "second").replace("value: one", "value: two"));
    assert_eq!(host.read("/srv/log"), "first one\nsecond one\nsecond two\n");
    host.assert_no_jobs();
}

#[test]
fn check_run_on_and_every_boot_each_say_when() {
    let host = Host::debian();
    let manifest = config(
        "
        files: [{path: /srv/a, content: first}]
        scripts:
          - {name: checked, check: test -e /srv/done, run: touch /srv/done}
          - {name: notified, runOn: [{file: /srv/a}], run: cat /srv/a >>/srv/seen}
          - {name: booted, everyBoot: true, run: echo >>/srv/boots}",
    );
    host.converge(&manifest);
    host.sh("rm /srv/done");
    host.converge(&manifest).assert_changes(&["script:checked run"]);
    host.reboot();
    host.converge(&manifest).assert_changes(&["script:booted run"]);
    host.converge(&manifest.replace("first", "second"))
        .assert_changes(&["file:/srv/a update content", "script:notified run"]);
    assert_eq!((host.read("/srv/seen").as_str(), host.lines("/srv/boots")), ("firstsecond", 2));
}

#[test]
fn a_broken_check_is_no_reason_to_run() {
    let host = Host::debian();
    for check in ["no-such-command", "/etc/passwd", "sleep 60"] {
        host.fail(&script(&format!("check: {check}, timeout: 1s, run: touch /srv/ran")))
            .assert_reason("script:a", "CheckError", &[]);
    }
    assert!(!host.exists("/srv/ran"));
    host.fail(&script("check: 'false', run: echo >>/srv/ran")).assert_reason(
        "script:a",
        "CheckStillFails",
        &[],
    );
    assert_eq!(host.lines("/srv/ran"), 1);
}

#[test]
fn a_failure_stops_the_script_and_shows_its_status_and_output() {
    let host = Host::debian();
    let manifest = script(
        "run: 'echo out; echo err >&2; test -e /srv/fixed || sh -c \"exit 42\"; touch /srv/end'",
    );
    host.fail(&manifest).assert_reason("script:a", "ScriptFailed", &["42", "out\nerr"]);
    assert!(!host.exists("/srv/end"));
    host.write("/srv/fixed", "");
    host.converge(&manifest).assert_changes(&["script:a run"]);
}

#[test]
fn a_child_that_holds_stdout_neither_delays_the_script_nor_outlives_it() {
    let host = Host::debian();
    host.converge(&script("run: 'sleep 4711 & setsid sleep 4711 &'"));
    eventually_eq("the children end", "0\n", || host.try_sh("pgrep -cxf 'sleep 4711'").stdout);
    host.assert_no_jobs();
}

#[test]
fn a_timeout_ends_every_child() {
    let host = Host::debian();
    host.fail(&script(
        "timeout: 1s, run: 'trap \"\" TERM; setsid sleep 4711 & echo waiting; sleep 4711'",
    ))
    .assert_reason("script:a", "TimedOut", &["timeout", "waiting"]);
    assert_eq!(host.try_sh("pgrep -cxf 'sleep 4711'").stdout, "0\n");
}

#[test]
fn a_gigabyte_of_output_leaves_a_short_tail_and_fills_nothing() {
    let host = Host::debian();
    let flood = format!("yes {} | head -c 1G", "x".repeat(200));
    let watch = host
        .watch(&script(&format!(r#"run: '{flood}; {GATE}; printf "\377\033[2Jthe end"; exit 1'"#)));
    host.wait_at_gate();
    let stored: u64 = host
        .sh("du -cm /run /var/log /var/lib/hostconfig /tmp | tail -n 1 | cut -f 1")
        .parse()
        .unwrap();
    assert!(stored < 64, "{stored} MiB are stored");
    host.open_gate();

    let report = watch.reason("script:a", "ScriptFailed");
    report.assert_reason("script:a", "ScriptFailed", &["\u{fffd}", "the end"]);
    assert!(report.json.to_string().len() < 16 << 10 && !report.log.contains('\x1b'), "{report}");
    let peak: u64 =
        host.sh(&format!("grep VmHWM /proc/{}/status | tr -dc 0-9", watch.pid)).parse().unwrap();
    assert!(peak < 128 << 10, "the agent grew to {peak} KiB");
}

#[test]
fn a_restarted_agent_collects_a_running_script() {
    let host = Host::debian();
    let manifest = script(&format!("run: '{GATE}'"));
    let _watch = converge_across_a_kill(&host, &manifest);
    assert_eq!(host.lines("/var/tmp/entered"), 1);
    host.assert_no_jobs();
}

#[test]
fn a_script_cut_short_by_a_reboot_waits_for_a_retry_unless_it_has_a_check() {
    let host = Host::debian();
    let manifest = script(&format!("run: '{GATE}'"));
    let checked = script(&format!("run: '{GATE}; touch /srv/done', check: test -e /srv/done"));
    let interrupt = |manifest: &str| {
        host.sh("rm -f /var/tmp/entered /var/tmp/open");
        let watch = host.watch(manifest);
        host.wait_at_gate();
        host.reboot();
        drop(watch);
        host.open_gate();
    };
    interrupt(&manifest);
    for _ in 0..2 {
        host.fail(&manifest).assert_reason("script:a", "Interrupted", &["retry"]);
    }
    assert_eq!(host.lines("/var/tmp/entered"), 1);
    host.converge(&retried(&manifest, "1")).assert_changes(&["script:a run"]);

    interrupt(&checked);
    host.converge(&checked).assert_changes(&["script:a run"]);
}

#[test]
fn scripts_run_where_nothing_writable_is_executable() {
    let host = Host::debian();
    host.sh("mount --bind /var /var; for path in /var /tmp /run; do mount -o remount,bind,noexec $path; done");
    host.converge(&config(
        r##"
        scripts:
          - {name: plain, run: touch /srv/plain}
          - {name: bash, run: "#!/usr/bin/env bash\n[[ -n $BASH ]] && touch /srv/bash"}
          - {name: perl, run: "#!/usr/bin/perl -w\nopen(my $f, '>', '/srv/perl') if $^W;"}"##,
    ));
    assert!(["plain", "bash", "perl"].iter().all(|name| host.exists(&format!("/srv/{name}"))));
}

#[test]
fn crlf_line_ends_are_named() {
    let host = Host::debian();
    let sourced = script("runFrom: {configMapKeyRef: {name: m, key: a}}")
        + "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: m}, data: {a: \"true\\r\\n\"}}";
    for manifest in [script(r#"run: "true\r\n""#), sourced] {
        let refusal = host.try_apply(&[], &manifest).expect_failure();
        assert!(refusal.contains("spec.scripts[0].run") && refusal.contains("CRLF"), "{refusal}");
    }
}

#[test]
fn text_and_env_arrive_as_typed_in_a_clean_environment() {
    let host = Host::debian();
    let typed = " $HOME ${X} $$ %n %% \"a\" 'b' `c` \\ \\n é #;\n\nlast\\\n ";
    let quoted = |text: &str| serde_json::json!(text).to_string();
    let run = format!(
        "printf %s \"$A\" >env; cat >text <<'END'\n{typed}\nEND\necho $(id -un) $HOME ${{LEAK-clean}} >who"
    );
    host.sh("install -d -o daemon '/srv/a %n $b'");
    let fields = format!(
        "user: daemon, workingDir: '/srv/a %n $b', run: {}, env: [{{name: A, value: {}}}]",
        quoted(&run),
        quoted(typed)
    );
    let manifest = script(&fields).replace("name: a,", "name: 'a/b %n $c',");
    host.try_exec(&["env", "LEAK=1", "hostconfig-agent", "apply", "-"], manifest.as_bytes())
        .expect_success();
    assert_eq!(host.read("/srv/a %n $b/env"), typed);
    assert_eq!(host.read("/srv/a %n $b/text"), format!("{typed}\n"));
    assert_eq!(host.read("/srv/a %n $b/who"), "daemon /usr/sbin clean\n");
    host.unchanged(&manifest);
}

#[test]
fn a_hundred_background_scripts_all_run_once() {
    let host = Host::debian();
    let source = |n| {
        if n % 2 == 0 {
            "run: echo $N >>/srv/log"
        } else {
            "runFrom: {configMapKeyRef: {name: m, key: a}}"
        }
    };
    let list = (0..100).map(|n| {
        format!(
            "{{name: s{n}, background: true, env: [{{name: 'N', value: '{n}'}}], {}}}",
            source(n)
        )
    });
    let manifest = config(&format!("scripts: [{}]", list.collect::<Vec<_>>().join(", ")))
        + "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: m}, data: {a: echo $N >>/srv/log}}";
    host.converge(&manifest);
    eventually_eq("all have run", "100", || host.sh("sort -u /srv/log | wc -l"));
    host.unchanged(&manifest);
    assert_eq!(host.lines("/srv/log"), 100);
}

#[test]
fn a_background_script_outlives_the_agent_keeps_its_file_and_has_its_exit_reported() {
    let host = Host::debian();
    let manifest =
        script(&format!("background: true, run: '{GATE}; test -s \"$0\"; echo bye; exit 7'"));
    host.converge(&manifest).assert_reason("script:a", "BackgroundRunning", &[]);
    host.wait_at_gate();

    let watch = host.watch(&manifest);
    watch.ready();
    host.open_gate();
    watch.reason("script:a", "ScriptFailed").assert_reason(
        "script:a",
        "ScriptFailed",
        &["7", "bye"],
    );
    consistently(QUIET, "it ran once", || host.lines("/var/tmp/entered") == 1);
    host.assert_no_jobs();
}

#[test]
fn a_health_check_runs_last_and_gates_ready() {
    let host = Host::debian();
    let manifest = config(
        "
        files: [{path: /srv/a, content: CONTENT}]
        healthChecks: [{name: up, timeout: 1s, run: 'cat /srv/a; grep -q good /srv/a'}]",
    );
    host.fail(&manifest).assert_reason("healthCheck:up", "HealthCheckFailed", &["CONTENT"]);
    host.converge(&manifest.replace("CONTENT", "good"));
}

#[test]
fn a_health_check_takes_when_env_and_template_and_withholds_a_secret() {
    let host = Host::debian();
    let manifest = config(
        "
        vars: [{name: path, value: /srv/seen}]
        healthChecks:
          - {name: elsewhere, run: exit 1, when: 'os.family == \"none\"'}
          - name: up
            timeout: 1s
            template: true
            env:
              - {name: A, valueFrom: {secretKeyRef: {name: s, key: a}}}
              - {name: B, value: '{{ os.family }}'}
            run: echo $A $B | tee {{ vars.path }} | tr a-z A-Z; test -e /srv/up",
    ) + &source("Secret", "s", "stringData", serde_json::json!({"a": "marker4711"}));
    let report = host.fail(&manifest);
    report.assert_reason("healthCheck:up", "HealthCheckFailed", &["withheld"]);
    assert!(!report.to_string().to_lowercase().contains("marker4711"), "{report}");
    assert_eq!(host.read("/srv/seen"), "marker4711 debian\n");
    host.sh("touch /srv/up");
    host.converge(&manifest);
    let audit = host.try_apply(&["--audit"], &manifest);
    assert!(audit.stdout.contains("healthCheck:elsewhere: skipped"), "{audit}");
}

#[test]
fn a_precondition_holds_a_revision_back_until_it_has_begun() {
    let host = Host::debian();
    let manifest = config(
        "
        preconditions:
          - {name: elsewhere, run: exit 1, when: 'os.family == \"none\"'}
          - {name: room, description: 10 GiB free, run: 'echo only 3 GiB; test -e /srv/room'}
        files: [{path: /srv/a, content: first}]",
    );
    let words = ["10 GiB free", "only 3 GiB"];
    host.fail(&manifest).assert_reason("precondition:room", "PreconditionFailed", &words);
    host.run(&["--audit"], &manifest, 2).assert_planned("precondition:room", "fail", &words);
    assert!(!host.exists("/srv/a"));

    host.sh("touch /srv/room");
    host.converge(&manifest);
    host.sh("rm /srv/room /srv/a");
    host.converge(&manifest).assert_changes(&["file:/srv/a create"]);
    host.run(&["--audit"], &manifest, 0);
    host.fail(&manifest.replace("/srv/a", "/srv/b")).assert_changes(&[]);
    assert!(host.exists("/srv/a"));
    host.refuse(&manifest.replace("run: exit 1", "run: ' '"), &["preconditions[0].run"]);
}

#[test]
fn a_precondition_shows_no_secret() {
    let host = Host::debian();
    host.write("/srv/key", "marker4711");
    let manifest = config(
        "
        preconditions:
          - {name: named, run: 'tr a-z A-Z </srv/key; exit 1'}
          - {name: hidden, run: 'cat /srv/k*y; exit 1'}
        files: [{path: /srv/key, contentFrom: {secretKeyRef: {name: s, key: a}}}]",
    ) + &source("Secret", "s", "stringData", serde_json::json!({"a": "marker4711"}));
    for report in [host.fail(&manifest), host.run(&["--audit"], &manifest, 2)] {
        let text = report.to_string();
        assert!(text.contains("precondition:hidden") && text.contains("withheld"), "{report}");
        assert!(!text.to_lowercase().contains("marker4711"), "{report}");
    }
}

#[test]
fn retries_are_counted_across_runs_of_apply() {
    let host = Host::debian();
    let manifest = script("retries: 2, run: 'echo >>/srv/runs; echo broken; exit 3'");
    host.fail(&manifest);
    for _ in 0..2 {
        let words = ["exited 3", "broken", "After 2 failed runs", "hostconfig.dev/retry"];
        host.fail(&manifest).assert_reason("script:a", "ScriptFailed", &words);
    }
    assert_eq!(host.lines("/srv/runs"), 2);
    host.fail(&retried(&manifest, "1"));
    assert_eq!(host.lines("/srv/runs"), 3);
}

#[test]
fn a_plan_says_that_the_revert_of_a_dropped_script_will_run() {
    let host = Host::debian();
    host.converge(&script("run: touch /srv/a, revert: rm /srv/a"));
    let plan = host.run(&["--audit"], &config("scripts: []"), 2);
    plan.assert_planned("script:a", "revert: run", &["`revert` command will run"]);
    assert!(!plan.to_string().contains("no run since"), "{plan}");
}

#[test]
fn a_secret_shows_in_no_report_log_unit_command_line_or_state() {
    let host = Host::debian();
    let manifest = config(&format!(
        "
        files: [{{path: /srv/key, contentFrom: {{secretKeyRef: {{name: s, key: a}}}}}}]
        scripts:
          - name: a
            env: [{{name: A, valueFrom: {{secretKeyRef: {{name: s, key: a}}}}}}]
            run: printf %s $A | tee /srv/seen; {GATE}; exit 1"
    )) + "---\n{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {a: bWFya2VyNDcxMQ==}}";
    let watch = host.watch(&manifest);
    host.wait_at_gate();
    let visible = host.sh("systemctl show 'hostconfig-*'; ps -eww -o args
        setpriv --reuid nobody grep -rsh 'marker471[1]' /run /tmp /var/lib/hostconfig /srv/key -D skip || true");
    assert!(visible.contains("Id=hostconfig-") && !visible.contains("marker4711"), "{visible}");
    host.open_gate();

    let report = watch.reason("script:a", "ScriptFailed");
    let kept = host
        .sh("journalctl --all; grep -rah --exclude-dir=output marker /var/lib/hostconfig || true");
    assert!(!format!("{report}{kept}").contains("marker4711"), "{report}{kept}");
    assert_eq!([host.read("/srv/seen"), host.read("/srv/key")], ["marker4711"; 2]);
}

#[test]
fn one_script_runs_and_is_reverted_for_each_directory_and_user() {
    let host = Host::debian();
    host.sh("cd /srv; install -d -m 777 a b moved");
    let of = |name: &str, place: &str| {
        let script = format!("{{name: init, run: id -un >>$USER, revert: rm $USER, {place}}}");
        named(name, &format!("removalPolicy: Revert\nscripts: [{script}]"))
    };
    let others = of("b", "workingDir: /srv/b") + &of("c", "workingDir: /srv/b, user: daemon");
    let runs = || host.sh("cd /srv; grep -r . a b moved | sort | xargs");
    host.converge(&(of("a", "workingDir: /srv/a") + &others));
    assert_eq!(runs(), "a/root:root b/daemon:daemon b/root:root");

    host.unchanged(&(of("renamed", "workingDir: /srv/a, user: root") + &others));
    host.converge(&(named("renamed", "removalPolicy: Revert") + &others));
    host.converge(&others.replacen("/srv/b", "/srv/moved", 1));
    assert_eq!(runs(), "b/daemon:daemon b/root:root moved/root:root");
}

#[test]
fn a_run_whose_record_does_not_say_where_it_was_still_counts() {
    let host = Host::debian();
    host.sh("mkdir /srv/a /srv/b");
    let of = |name: &str, folder: &str| {
        named(
            name,
            &format!("scripts: [{{name: init, run: echo >>ran, workingDir: /srv/{folder}}}]"),
        )
    };
    let forget_places = || host.sh("rm /var/lib/hostconfig/notes.json");
    host.converge(&of("old", "a"));
    forget_places();
    host.converge(&(of("new", "b") + &of("old", "a")));
    forget_places();
    host.unchanged(&of("renamed", "a"));
    assert_eq!([host.lines("/srv/a/ran"), host.lines("/srv/b/ran")], [1, 1]);
}

#[test]
fn no_signal_of_a_script_reaches_what_records_its_result() {
    let host = Host::debian();
    for signal in [
        "kill 0",
        "kill -s HUP 0; kill -s INT 0",
        "kill $PPID",
        "kill -s USR1 $PPID; kill -s ALRM $PPID",
        "kill -s KILL 0",
    ] {
        let text = format!("sleep 100 & trap '' TERM HUP INT; {signal}; echo said; exit $STATUS");
        let manifest = |status: u8| {
            script(&format!("run: {text:?}, env: [{{name: STATUS, value: '{status}'}}]"))
        };
        if signal.contains("KILL") {
            host.fail(&manifest(0)).assert_reason("script:a", "ScriptFailed", &["137"]);
        } else {
            host.converge(&manifest(0)).assert_changes(&["script:a run"]);
            host.fail(&manifest(3)).assert_reason(
                "script:a",
                "ScriptFailed",
                &["exited 3", "said"],
            );
        }
    }
    let tidy = "\"trap '' TERM; kill 0\"";
    host.converge(&config(&format!(
        "
        files: [{{path: /srv/a, content: a, validate: {tidy}}}]
        scripts: [{{name: a, check: {tidy}, run: 'false'}}]
        healthChecks: [{{name: a, run: {tidy}, timeout: 10s}}]"
    )));
    host.assert_no_jobs();
}

#[test]
fn a_script_that_is_stopped_from_outside_is_no_success_though_it_exits_0() {
    let host = Host::debian();
    let watch = host.watch(&script(&format!("run: \"trap 'exit 0' TERM; {GATE}\"")));
    host.wait_at_gate();
    host.sh("systemctl stop 'hostconfig-script-*'");
    watch.reason("script:a", "Interrupted");
}

#[test]
fn a_host_that_refuses_to_execute_the_agent_again_says_so() {
    let host = Host::debian();
    host.sh("mkdir /srv/bin; mount -t tmpfs tmpfs /srv/bin; cp /opt/hostconfig/hostconfig-agent /srv/bin
        ln -sf /srv/bin/hostconfig-agent /usr/local/bin/");
    host.fail(&config(
        "
        scripts:
          - {name: harden, run: 'mount -o remount,noexec /srv/bin'}
          - {name: next, run: echo >>/srv/ran}",
    ))
    .assert_reason("script:next", "ScriptFailed", &["126", "refuses to execute"]);
    assert_eq!(host.lines("/srv/ran"), 0);
    host.assert_no_jobs();
}

#[test]
fn a_job_needs_no_program_but_the_shell() {
    let host = Host::debian();
    host.sh("cd /usr/bin; rm tail setsid mkfifo");
    host.fail(&config("scripts: [{name: a, user: nobody, run: 'echo said >/dev/stdout; exit 3'}]"))
        .assert_reason("script:a", "ScriptFailed", &["exited 3", "said"]);
}
