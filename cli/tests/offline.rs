//! What the plugin does with no cluster.

use std::{fs, path::Path, process::Command};

use serde_json::{Value, json};

const PLUGIN: &str = env!("CARGO_BIN_EXE_kubectl-hostconfig");
/// Five lines, so that what follows starts at line 6.
const HEAD: &str = "apiVersion: hostconfig.dev/v1alpha1
kind: HostConfig
metadata: {name: web}
spec:
  allNodes: true
";

/// Runs it beside a file `a.yaml`, and returns its exit code and all that it printed.
fn run(manifest: &str, arguments: &[&str]) -> (i32, String) {
    let folder = tempfile::tempdir().expect("make a folder");
    fs::write(folder.path().join("a.yaml"), manifest).expect("write the manifest");
    run_program(Path::new(PLUGIN), folder.path(), arguments)
}

fn run_program(program: &Path, folder: &Path, arguments: &[&str]) -> (i32, String) {
    let mut command = Command::new(program);
    command.args(arguments).current_dir(folder).env_clear().env("KUBECONFIG", folder.join("none"));
    let output = command.output().expect("run the plugin");
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    (output.status.code().expect("it exits by itself"), printed)
}

#[test]
fn lint_names_the_file_the_line_and_the_field() {
    let manifest = format!("{HEAD}  files:\n    - path: /a\n      mode: 0644\n");
    let (code, printed) = run(&manifest, &["lint", "."]);
    assert!(
        printed.starts_with("./a.yaml:8: error: spec.files[0].mode: must be in quotes"),
        "{printed}"
    );
    assert_eq!(code, 1);

    let (code, printed) = run(&manifest, &["lint", "-f", "a.yaml", "-o", "json"]);
    let found: Value = serde_json::from_str(&printed).unwrap();
    assert_eq!((code, &found["errors"][0]["line"]), (1, &json!(8)));
}

#[test]
fn yaml_traps_are_warnings_that_fail_only_when_strict() {
    for (body, warning) in [
        (
            "scripts:\n    - name: a\n      run: b\n      check: ! grep a b",
            "9: warning: spec.scripts[0].check: YAML takes",
        ),
        (
            "files:\n    - path: /a\n      content:",
            "8: warning: spec.files[0].content: has no value",
        ),
        ("mode: Audit\n  mode: Enforce", "7: warning: spec.mode: is also set at line 6"),
    ] {
        let manifest = format!("{HEAD}  {body}\n");
        let (code, printed) = run(&manifest, &["lint", "a.yaml"]);
        assert!(code == 0 && printed.starts_with(&format!("a.yaml:{warning}")), "{printed}");
        assert_eq!(run(&manifest, &["lint", "--strict", "a.yaml"]).0, 1);
    }
}

#[test]
fn lint_checks_the_sources_that_it_is_given_and_trusts_the_cluster_for_the_rest() {
    let config =
        format!("{HEAD}  scripts: [{{name: a, runFrom: {{secretKeyRef: {{name: s, key: k}}}}}}]\n");
    let with = |data: &str| {
        let secret =
            format!("{{apiVersion: v1, kind: Secret, metadata: {{name: s}}, stringData: {data}}}");
        run(&format!("{config}---\n{secret}\n"), &["lint", "a.yaml"])
    };
    assert_eq!(run(&config, &["lint", "a.yaml"]), (0, "✔ 1 config valid, 0 warnings\n".into()));
    assert_eq!(with("{k: date}").0, 0);
    assert!(with("{other: date}").1.contains("has no key \"k\""));
    assert!(with(r#"{k: "date\r\n"}"#).1.contains("CRLF"));
}

#[test]
fn oversize_deep_and_exploding_input_is_refused_before_any_cluster_is_asked() {
    let aliases = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1));
    for manifest in [
        format!("{HEAD}# {}\n", "x".repeat(17 << 20)),
        format!("{HEAD}  files: [{{path: /a, content: {}}}]\n", "x".repeat(1 << 20)),
        format!("{HEAD}  vars: {}", "[".repeat(100_000)),
        format!("{HEAD}  files: [{{path: /a, content: a, when: {}a}}]\n", "1 + ".repeat(100_000)),
        format!(
            "{HEAD}  fileEdits: [{{name: a, path: /a, merge: {{format: YAML, content: '{}'}}}}]\n",
            "[".repeat(100_000)
        ),
        format!("a0: &a0 x\n{}", String::from_iter(aliases)),
    ] {
        for command in ["lint", "plan"] {
            let (code, printed) = run(&manifest, &[command, "-f", "a.yaml"]);
            assert!(code == 1 && printed.contains("the limit"), "{printed}");
        }
    }
}

#[test]
fn bad_usage_is_never_mistaken_for_a_plan_with_changes() {
    for line in ["plan", "pause", "status ../nodes", "plan -f a.yaml --timeout 0", "status"] {
        let (code, printed) = run(HEAD, &Vec::from_iter(line.split(' ')));
        assert!(code == 1 && printed.starts_with("error: "), "{line}: {printed}");
    }
}

#[test]
fn bash_completes_from_the_script() {
    let script = run("", &["completion", "bash"]).1;
    let ask = r#"COMP_WORDS=(kubectl-hostconfig sta) COMP_CWORD=1
        "$(complete -p kubectl-hostconfig | sed -E 's/.*-F (\S+).*/\1/')" kubectl-hostconfig sta kubectl-hostconfig
        echo "${COMPREPLY[@]}""#;
    let output = Command::new("bash").args(["-c", &format!("{script}\n{ask}")]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "status\n");
}

#[test]
fn under_its_other_name_it_completes_for_kubectl() {
    let folder = tempfile::tempdir().unwrap();
    let helper = folder.path().join("kubectl_complete-hostconfig");
    std::os::unix::fs::symlink(PLUGIN, &helper).unwrap();
    let complete = |words: &[&str]| run_program(&helper, folder.path(), words).1;
    assert_eq!(complete(&["re"]), "reboot\nretry\nresume\n:4\n");
    assert_eq!(complete(&["plan", "--d"]), "--diff\n:4\n");
}

#[test]
fn colour_is_for_a_terminal_that_wants_it() {
    let on_terminal = |no_colour: &str| {
        let mut script = Command::new("script");
        script.args(["--quiet", "--command", r#""$PLUGIN" lint /dev/null"#, "/dev/null"]);
        script.envs([
            ("PLUGIN", PLUGIN),
            ("SHELL", "/bin/sh"),
            ("TERM", "xterm"),
            ("NO_COLOR", no_colour),
        ]);
        String::from_utf8(script.output().unwrap().stdout).unwrap()
    };
    assert!(on_terminal("").contains("\x1b[31merror: "));
    assert!(on_terminal("1").starts_with("/dev/null: error: "));
    assert!(run("", &["lint", "/dev/null"]).1.starts_with("/dev/null: error: "));
}

#[test]
fn lint_accepts_a_restart_of_kubelet_with_default_settings() {
    let manifest = format!(
        "{HEAD}  files: [{{path: /a, content: a}}]\n  services:\n    - {{name: kubelet, restartOn: [{{file: /a}}]}}\n"
    );
    let (code, printed) = run(&manifest, &["lint", "--strict", "a.yaml"]);
    assert_eq!(code, 0, "{printed}");
}
