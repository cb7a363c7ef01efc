//! Runs `e2e/lab`.

use std::{
    fmt,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
};

/// Turns a hang into a failure, with exit code 124. The first command may build the lab.
const TIMEOUT: &str = "15m";

/// What a command did. `Display` shows all of it.
#[derive(Debug, Clone)]
pub struct Output {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub(crate) stdout_bytes: Vec<u8>,
    command: String,
}

impl Output {
    pub fn success(&self) -> bool {
        self.code == Some(0)
    }

    /// Stdout without its trailing newlines, or the whole story. Fits `eventually`.
    pub fn result(self) -> Result<String, String> {
        if self.success() {
            Ok(self.stdout.trim_end_matches('\n').to_owned())
        } else {
            Err(self.to_string())
        }
    }

    /// Stdout without its trailing newlines. Panics unless the command succeeded.
    #[track_caller]
    pub fn expect_success(self) -> String {
        match self.result() {
            Ok(stdout) => stdout,
            Err(story) => panic!("{story}"),
        }
    }

    /// Stdout, then stderr. Panics if the command succeeded.
    #[track_caller]
    pub fn expect_failure(self) -> String {
        assert!(!self.success(), "expected a failure, but {self}");
        self.stdout + &self.stderr
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.code {
            Some(code) => write!(f, "`{}` exited {code}", self.command)?,
            None => write!(f, "`{}` was killed", self.command)?,
        }
        write!(f, "\n--- stdout\n{}\n--- stderr\n{}", self.stdout, self.stderr)
    }
}

/// The absolute path of a file in the repository.
pub fn repo_path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(relative)
}

/// Runs `e2e/lab ARGS` in the repository's root.
#[track_caller]
pub fn lab(args: &[&str]) -> String {
    try_lab(args).expect_success()
}

pub fn try_lab(args: &[&str]) -> Output {
    run(args, &[], b"")
}

pub(crate) fn run(subcommand: &[&str], args: &[&str], input: &[u8]) -> Output {
    run_program("e2e/lab", &[subcommand, args].concat(), input)
}

pub(crate) fn run_program(program: &str, args: &[&str], input: &[u8]) -> Output {
    let mut child = Command::new("timeout")
        .args(["--foreground", "--kill-after=10s", TIMEOUT, program])
        .args(args)
        .current_dir(repo_path("."))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .expect("the lab needs Linux and coreutils");
    let mut stdin = child.stdin.take().expect("stdin is piped");
    let output = thread::scope(|scope| {
        // A command need not read its input; its exit code tells how it went.
        scope.spawn(move || stdin.write_all(input).ok());
        child.wait_with_output().expect("the lab's output is readable")
    });
    Output {
        code: output.status.code(),
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        stdout_bytes: output.stdout,
        command: format!("{program} {}", args.join(" ")),
    }
}

/// The names of the lab's machines of one kind: `node` or `host`.
pub(crate) fn machines(kind: &str) -> Vec<String> {
    let name_if_kind = |line: &str| {
        let (name, rest) = line.split_once(' ')?;
        rest.starts_with(kind).then(|| name.to_owned())
    };
    lab(&["status"]).lines().filter_map(name_if_kind).collect()
}
