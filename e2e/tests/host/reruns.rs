//! `rerunOnChange`.

use hostconfig_e2e::Host;
use serde_json::json;

use crate::agent::*;

fn manifest(reruns: bool, secret: &str) -> String {
    config(&format!(
        "
        scripts:
          - name: set
            rerunOnChange: {reruns}
            check: test -e /srv/set
            env: [{{name: VALUE, valueFrom: {{secretKeyRef: {{name: secret, key: key}}}}}}]
            run: test ! -e /srv/broken; echo $VALUE >>/srv/set
            revert: rm /srv/set"
    )) + &source("Secret", "secret", "stringData", json!({"key": secret}))
}

#[test]
fn a_new_secret_runs_the_script_until_it_succeeds_and_only_where_asked() {
    let host = Host::debian();
    host.converge(&manifest(false, "first"));
    host.unchanged(&manifest(false, "second"));
    let audit = host.run(&["--audit"], &manifest(true, "second"), 2);
    audit.assert_planned("script:set", "run", &["since its text or inputs changed"]);
    host.converge(&manifest(true, "second")).assert_changes(&["script:set run"]);
    host.write("/srv/broken", "");
    for _ in 0..2 {
        host.fail(&manifest(true, "third")).assert_reason("script:set", "ScriptFailed", &[]);
    }
    host.sh("rm /srv/broken");
    host.converge(&manifest(true, "third"));
    assert_eq!(host.read("/srv/set"), "first\nsecond\nthird\n");
}

#[test]
fn one_whose_check_has_always_passed_runs_at_its_first_change() {
    let host = Host::debian();
    host.write("/srv/set", "");
    host.unchanged(&manifest(true, "first"));
    host.unchanged(&manifest(true, "first"));
    host.converge(&manifest(true, "second"));
    host.converge(&manifest(true, "first"));
    assert_eq!(host.read("/srv/set"), "second\nfirst\n");
}

fn undecided(secret: &str) -> String {
    manifest(true, secret).replace("rerunOnChange: true", "timeout: 1m")
}

#[test]
fn a_new_secret_is_not_ready_until_the_user_has_decided() {
    let host = Host::debian();
    let assert_undecided = |manifest: &str| {
        let choices = ["rerunOnChange: true", "rerunOnChange: false"];
        host.fail(manifest).assert_reason("script:set", "RerunUndecided", &choices);
    };
    let log = host.converge(&undecided("first")).log;
    assert!(log.contains("warning: ") && log.contains("rerunOnChange"), "{log}");
    // A new text is for the check to judge.
    host.unchanged(&undecided("first").replace("run: ", "run: true; "));
    assert_undecided(&undecided("second"));
    assert_undecided(&undecided("second"));
    host.unchanged(&undecided("first"));
    host.unchanged(&manifest(false, "second"));
    assert_undecided(&undecided("third"));
    host.converge(&manifest(true, "third"));
    assert_eq!(host.read("/srv/set"), "first\nthird\n");

    // This script has never run, and gets its Secret through two vars.
    let by_var = |secret: &str| {
        named(
            "other",
            "
            vars:
              - {name: a, valueFrom: {secretKeyRef: {name: secret, key: key}}}
              - {name: b, value: '{{ vars.a }}'}
            scripts: [{name: set, template: true, check: 'true', run: 'echo {{ vars.b }}'}]",
        ) + &source("Secret", "secret", "stringData", json!({"key": secret}))
    };
    host.unchanged(&by_var("first"));
    assert_undecided(&by_var("second"));

    // A script that the rotation triggers leaves nothing to decide.
    for secret in ["first", "second"] {
        let spec = "
            files: [{path: /srv/key, contentFrom: {secretKeyRef: {name: secret, key: key}}}]
            scripts:
              - name: load
                runOn: [{file: /srv/key}]
                env: [{name: VALUE, valueFrom: {secretKeyRef: {name: secret, key: key}}}]
                run: echo $VALUE >/srv/loaded";
        let secret = source("Secret", "secret", "stringData", json!({"key": secret}));
        host.converge(&(named("triggered", spec) + &secret));
    }
    assert_eq!(host.read("/srv/loaded"), "second\n");

    // Records that don't say which Secrets a script ran with prove no change.
    host.sh("rm /var/lib/hostconfig/notes.json");
    host.unchanged(&undecided("third").replace("run: ", "run: true; "));
    assert_undecided(&undecided("fourth"));
}
