//! `kubectl hostconfig`, run as kubectl runs it.

mod audit;
mod full_status;
mod install;
mod lint;
mod manual;
mod one_off;
mod plan;
mod status;

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
    sync::Once,
};

use hostconfig_e2e::{Output, eventually, repo_path, try_lab};
use serde_json::Value;

fn target_directory() -> PathBuf {
    let test = env::current_exe().expect("the test knows its own path");
    test.ancestors().nth(3).expect("tests run from debug/deps").to_owned()
}

/// The directory that holds the plugin, built from the working tree.
fn built() -> PathBuf {
    static BUILD: Once = Once::new();
    let output = target_directory().join("tmp/plugin");
    BUILD.call_once(|| {
        let mut make = building_into(&output, "make");
        let made = make.arg("plugin").current_dir(repo_path(".")).output().unwrap();
        assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
    });
    output.join("debug")
}

/// A command whose Cargo reuses the compiled dependencies but puts programs under `output`. Other
/// tests run the plugin in `target/debug` meanwhile, so it must not be replaced or moved.
fn building_into(output: &Path, program: &str) -> Command {
    let mut command = Command::new(program);
    command.env("CARGO_TARGET_DIR", output).env("CARGO_BUILD_BUILD_DIR", target_directory());
    // Some build scripts would run again on seeing the variables that Cargo gives a test.
    for name in env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
            command.env_remove(name);
        }
    }
    command
}

/// Arguments for `e2e/lab`, which put the plugin in `directory` on kubectl's PATH.
fn through_kubectl<'a>(directory: &'a Path, arguments: &[&'a str]) -> Vec<&'a str> {
    let script = r#"PATH=$0:$PATH exec kubectl hostconfig "$@""#;
    [&["run", "--", "sh", "-c", script, utf8(directory)], arguments].concat()
}

pub fn plugin(arguments: &[&str]) -> Output {
    let output = try_lab(&through_kubectl(&built(), arguments));
    // Shown if the test fails.
    println!("$ kubectl hostconfig {}\n{}{}", arguments.join(" "), output.stderr, output.stdout);
    output
}

/// The first page that has all these words.
#[track_caller]
pub fn page_with(arguments: &[&str], words: &[&str]) -> String {
    eventually(&format!("{arguments:?} says {words:?}"), || {
        let page = plugin(arguments).result()?;
        if words.iter().all(|word| page.contains(word)) { Ok(page) } else { Err(page) }
    })
}

/// The exit code, and what it printed with `--output json`.
#[track_caller]
pub fn plugin_json(arguments: &[&str]) -> (i32, Value) {
    let output = plugin(&[arguments, &["--output=json"]].concat());
    match (output.code, serde_json::from_str(&output.stdout)) {
        (Some(code), Ok(json)) => (code, json),
        _ => panic!("{output}"),
    }
}

/// Returns the file's path.
fn save(folder: &Path, name: &str, content: &str) -> String {
    let path = folder.join(name);
    std::fs::write(&path, content).expect("the temporary folder is writable");
    utf8(&path).to_owned()
}

fn utf8(path: &Path) -> &str {
    path.to_str().expect("the path is UTF-8")
}
