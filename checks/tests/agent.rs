//! The agent's folders import only those below them, and its planner is pure.

use std::{
    fs,
    path::{Path, PathBuf},
};

/// As in docs/architecture.md. Whoever may touch the machine may read its `clock` too.
const LAYERS: [(&str, &[&str]); 9] = [
    ("model", &[]),
    ("host", &["model", "clock"]),
    ("store", &["model", "host"]),
    ("packages", &["model", "host"]),
    ("kinds", &["model", "host", "packages"]),
    ("render", &["model", "kinds"]),
    ("plan", &["model", "packages", "kinds"]),
    ("exec", &["model", "host", "store", "packages", "kinds", "render", "plan", "clock"]),
    ("cluster", &["model", "clock"]),
];

/// The ways to a clock, chance or the outside that need no import of ours.
const IMPURE: [&str; 14] = [
    "fs::",
    "io::std",
    "env::",
    "process::",
    "thread::",
    "Instant",
    "SystemTime",
    "Timestamp::now",
    "fastrand",
    "tokio",
    "rustix",
    "tracing",
    "println",
    ".exists()",
];

fn source() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("node-agent/src")
}

fn layer(file: &Path) -> String {
    let top =
        file.strip_prefix(source()).ok().and_then(|it| it.iter().next()).expect("a source file");
    top.to_string_lossy().trim_end_matches(".rs").to_owned()
}

#[test]
fn each_folder_imports_only_those_below_it() {
    let survey = hostconfig_checks::survey(&source().join("lib.rs")).unwrap();
    for (name, allowed) in LAYERS {
        let own: Vec<_> = survey.imports.iter().filter(|(file, _)| layer(file) == name).collect();
        assert!(!own.is_empty(), "there is no {name}");
        for (file, imports) in own {
            for (imported, path) in imports {
                let is_machine = imported.starts_with(source().join("host/local"));
                assert!(
                    (layer(imported) == name || allowed.contains(&&*layer(imported)))
                        && !(is_machine && ["kinds", "packages"].contains(&name)),
                    "{} may not import {path}",
                    file.display()
                );
            }
        }
    }
}

/// The kinds reach the host only through its traits, which the planner never has.
#[test]
fn the_planner_and_what_it_calls_do_no_io_and_read_no_clock() {
    let survey = hostconfig_checks::survey(&source().join("lib.rs")).unwrap();
    let pure =
        survey.files.iter().filter(|file| ["plan", "kinds", "model"].contains(&&*layer(file)));
    assert!(pure.clone().count() > 3);
    for file in pure {
        let text = fs::read_to_string(file).unwrap().replace("rustix::io::Errno", "");
        // A test may ask a real program for the right answer.
        let text = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        for word in
            IMPURE.iter().chain(["async ", "&dyn Host"].iter().filter(|_| layer(file) == "plan"))
        {
            assert!(!text.contains(word), "{} has {word}", file.display());
        }
    }
}

/// `Host::text` fails on one Latin-1 byte. A caller that drops the error would take the file for an empty one.
#[test]
fn no_error_of_a_strict_read_is_dropped() {
    for file in hostconfig_checks::survey(&source().join("lib.rs")).unwrap().files {
        let code = String::from_iter(fs::read_to_string(&file).unwrap().split_whitespace());
        for (at, _) in code.match_indices("host.text(") {
            let call = code[at..].split([';', '{']).next().unwrap();
            let is_matched = code[..at].trim_end_matches("cx.").ends_with("match");
            assert!(
                is_matched || call.contains(".doing("),
                "{}: report the error of `{call}`, or use `lossy_text`",
                file.display()
            );
        }
    }
}
