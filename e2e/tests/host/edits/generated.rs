//! Generated files are edited, and then read by the programs that they are for. Only the declared
//! settings may differ, and a file that is refused stays as it is. `SEED` and `FILES` give other runs.

use std::collections::BTreeMap;

use fastrand::Rng;
use hostconfig_e2e::{Host, setting};
use serde_json::{Value, json};

use crate::agent::*;

/// What a program has read, by the setting's name.
type Reading = BTreeMap<String, String>;

struct Case {
    file: String,
    content: String,
    /// What the content means to the reader.
    wanted: Reading,
}

fn pick<T: Copy>(rng: &mut Rng, of: &[T]) -> T {
    of[rng.usize(..of.len())]
}

fn cases(one: fn(&mut Rng) -> Case) -> Vec<Case> {
    let mut rng = Rng::with_seed(setting("SEED", 1));
    (0..setting("FILES", 120)).map(|_| one(&mut rng)).collect()
}

const DIRECTORY: &str = "/run/systemd/system";
const SEPARATOR: &str = "@@@\n";

/// The files are named as units, so that systemd can read them too.
fn each_file(host: &Host, count: usize, script: &str) -> Vec<String> {
    let last = count - 1;
    let all = format!(
        "for n in $(seq 0 {last}); do f={DIRECTORY}/case$n.service; {script}; echo @@@; done"
    );
    host.sh(&format!("{all}; echo end")).split(SEPARATOR).take(count).map(str::to_owned).collect()
}

/// The output has a `name=value` line for each setting.
fn readings(outputs: impl IntoIterator<Item = String>) -> Vec<Reading> {
    let pair = |line: &str| line.split_once('=').map(|(name, value)| (name.into(), value.into()));
    let set = |output: String| output.lines().filter_map(pair).collect();
    outputs.into_iter().map(set).collect()
}

fn check(host: &Host, format: &str, cases: &[Case], read: impl Fn() -> Vec<Reading>) {
    let (mut script, mut manifest, mut emptied) = (String::new(), String::new(), String::new());
    for (n, Case { file, content, .. }) in cases.iter().enumerate() {
        let (name, path) = (format!("c{n}"), format!("{DIRECTORY}/case{n}.service"));
        script += &format!("cat >{path} <<'FILE'\n{file}FILE\n");
        let edit =
            json!({"name": "e", "path": path, "merge": {"format": format, "content": content}});
        manifest += &from_json(&name, &json!({"removalPolicy": "Revert", "fileEdits": [edit]}));
        emptied += &from_json(&name, &json!({"removalPolicy": Value::from("Revert")}));
    }
    host.try_exec(&["sh"], script.as_bytes()).expect_success();
    let before = read();
    let apply = || Report::of(&host.try_apply(&["--output", "json"], &manifest));
    let report = apply();
    apply().assert_changes(&[]);
    let (after, texts, mut edited) = (read(), each_file(host, cases.len(), "cat $f"), 0);
    for (n, (case, text)) in cases.iter().zip(&texts).enumerate() {
        let config = report.config(&format!("c{n}"));
        let story = format!("{}--- with\n{}--- became\n{text}{config}", case.file, case.content);
        if config["phase"] != "Ready" {
            assert!(*text == case.file && config.to_string().contains("ParseError"), "{story}");
            continue;
        }
        edited += 1;
        let comments = |text: &str| text.matches("note").count();
        assert_eq!(comments(text), comments(&case.file), "{story}");
        // A file that the reader rejects has no meaning to keep.
        if !before[n].contains_key("rejected") {
            let mut expected = before[n].clone();
            expected.extend(case.wanted.clone());
            assert_eq!(after[n], expected, "{story}");
        }
    }
    assert!(edited * 2 > cases.len(), "only {edited} files were accepted");
    host.run(&[], &emptied, 0);
    for (case, text) in cases.iter().zip(each_file(host, cases.len(), "cat $f")) {
        assert_eq!(text, case.file, "after reverting {}", case.content);
    }
}

/// `X` and `Y` stand for names.
const SHELL_LINES: &[&str] = &[
    "X=1",
    "X='two words' # note",
    "X=\"it's\"",
    "export X=1 Y=2",
    "X=1 Y=2",
    "X=1; Y=2 # note",
    "X=3; export X",
    "X=1 \\\n  Y=2",
    "X='one\nY=inside'",
    "X=\"$(echo \"a )\" 'b')\"",
    "X=`echo a b`",
    "X=a\\ b#c",
    "X=\"$Y more\"",
    "X=${Y:-\"a b\"}",
    "X=$((1 + 2))",
    "X=4 true",
    "X=5 | true",
    "X=6 && Y=7",
    "false && X=8",
    "true ||\n  X=8",
    ": ${X:=default}",
    "unset X",
    "eval X=9",
    "read X <<END\nY=text\nEND",
    "cat >/dev/null <<-'END'\n\tX=text\n\tEND",
    "if false; then\n  X=1\nfi",
    "if true; then X=2; else Y=3; fi",
    "if [ \"$X\" = 1 ]; then Y=one; fi",
    "case a in\n  b) X=1 ;;\n  (a | c) Y=2 ;;\nesac",
    "for X in a b; do Y=loop; done",
    "unused() {\n  X=1\n  return\n}",
    "used() { X=f; }; used",
    "(X=1)",
    "{ X=1; }",
    "[ -e /none ] && return",
    "# note: don't set X=1",
    "#X=note",
    "",
];

const SHELL_VALUES: &[(&str, &str)] = &[
    ("1", "1"),
    ("new", "new"),
    ("", ""),
    ("\"a b\"", "a b"),
    ("'$C \"q\"'", "$C \"q\""),
    ("two words", "two words"),
    ("--a=1 --b", "--a=1 --b"),
];

fn shell_case(rng: &mut Rng) -> Case {
    let mut names = ["A", "B", "C", "AB"];
    let mut case = Case { file: String::new(), content: String::new(), wanted: Reading::new() };
    for _ in 0..rng.usize(1..6) {
        rng.shuffle(&mut names);
        case.file += &(pick(rng, SHELL_LINES).replace('X', names[0]).replace('Y', names[1]) + "\n");
    }
    for name in &names[..rng.usize(1..3)] {
        let (written, meant) = pick(rng, SHELL_VALUES);
        case.content += &format!("{name}={written}\n");
        case.wanted.insert((*name).into(), meant.into());
    }
    case
}

#[test]
fn the_shell_sees_only_the_declared_variables_change() {
    let (host, cases) = (Host::debian(), cases(shell_case));
    let print =
        r#"for v in A B C AB; do eval "printf %s $v=\"\${$v-unset}\"" | tr '\n' '|'; echo; done"#;
    let script = format!("(set +eu; . $f; {print}) 2>/dev/null");
    check(&host, "Env", &cases, || readings(each_file(&host, cases.len(), &script)));
}

const INI_LINES: &[&str] = &[
    "X=old",
    "X=old",
    "X = old value",
    "X =",
    "X: old",
    "X=a=b",
    "X=first\n  second",
    "X=first\n# note\n\n  second",
    "X=first \\\n  second",
    "X=first \\",
    "X=first\\\\",
    "  X=deep",
    "# note",
    "; note \\",
    "#X=note",
    "  # note",
    "",
];

/// Each section has keys that systemd shows as it has read them.
const SECTIONS: [(&str, [&str; 2]); 2] = [
    ("Unit", ["Description", "RebootArgument"]),
    ("Service", ["SyslogIdentifier", "UtmpIdentifier"]),
];

fn ini_case(rng: &mut Rng) -> Case {
    let mut case = Case { file: String::new(), content: String::new(), wanted: Reading::new() };
    let mut sections = SECTIONS.to_vec();
    if rng.usize(..8) == 0 {
        sections.push(SECTIONS[0]);
    }
    rng.shuffle(&mut sections);
    for (section, keys) in &sections[rng.usize(..2)..] {
        let margin = pick(rng, &["", "", "\t"]);
        case.file += &format!("[{section}]\n");
        for key in keys.iter().chain(&["X-One", "X-Two"]).skip(rng.usize(..3)) {
            let key = if rng.usize(..20) == 0 { key.to_lowercase() } else { (*key).to_owned() };
            let lines = pick(rng, INI_LINES).replace('X', &key);
            case.file.extend(lines.split('\n').map(|line| format!("{margin}{line}\n")));
        }
    }
    for (section, keys) in &SECTIONS[rng.usize(..2)..] {
        let (key, value) = (pick(rng, keys), pick(rng, &["new", "a = b", "old", "x: y"]));
        case.content += &format!("[{section}]\n{key}={value}\n");
        case.wanted.insert(key.to_lowercase(), value.into());
    }
    case
}

const CONFIGPARSER: &str = r#"
import configparser, sys
for n in range(int(sys.argv[2])):
    parser = configparser.RawConfigParser()
    try:
        parser.read(f"{sys.argv[1]}/case{n}.service")
        for section in parser.sections():
            for key, value in parser.items(section):
                print(key + (section if key.startswith("x-") else "") + "=" + value.replace("\n", "|"))
    except configparser.Error:
        print("rejected=")
    print("@@@")
"#;

#[test]
fn configparser_sees_only_the_declared_keys_change() {
    let (host, cases) = (Host::rhel(), cases(ini_case));
    check(&host, "INI", &cases, || {
        let command = ["python3", "-", DIRECTORY, &cases.len().to_string()];
        let output = host.try_exec(&command, CONFIGPARSER.as_bytes()).expect_success();
        readings(output.split(SEPARATOR).map(str::to_owned))
    });
}

#[test]
fn systemd_sees_only_the_declared_keys_change() {
    let (host, cases) = (Host::debian(), cases(ini_case));
    let keys = SECTIONS.map(|(_, keys)| keys.join(",")).join(",");
    let units = Vec::from_iter((0..cases.len()).map(|n| format!("case{n}.service"))).join(" ");
    check(&host, "INI", &cases, || {
        let output = host.sh(&format!("systemctl daemon-reload; systemctl show -p {keys} {units}"));
        readings(output.split("\n\n").map(str::to_lowercase))
    });
}
