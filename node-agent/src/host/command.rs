//! A command to run on the host, and how it ended.

use std::{fmt, time::Duration};

use futures::future::LocalBoxFuture;
use hostconfig_crds::reason::Reason;

use crate::model::Problem;

pub type Later<'a, T> = LocalBoxFuture<'a, T>;
pub type LaterResult<'a, T> = Later<'a, Result<T, Problem>>;

pub const SHORT_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Command<'a> {
    /// The script, which runs under `sh -e` unless it has a shebang.
    pub text: &'a str,
    pub args: &'a [&'a str],
    pub env: &'a [(String, String)],
    pub user: Option<User>,
    pub working_dir: &'a str,
    pub timeout: Option<Duration>,
    /// How many bytes to keep from the end of the output.
    pub keep: usize,
    /// A file, and a path. The file is mounted over that path for this command only.
    pub cover: Option<(&'a str, &'a str)>,
    /// The command's purpose, for its unit and the journal. Every user of the host can read it.
    pub label: &'a str,
}

impl<'a> Command<'a> {
    pub fn new(text: &'a str) -> Self {
        Self {
            text,
            args: &[],
            env: &[],
            user: None,
            working_dir: "/",
            timeout: Some(SHORT_TIMEOUT),
            keep: 4096,
            cover: None,
            label: "",
        }
    }
}

pub trait Runner {
    /// Runs a command that ends soon, and that need not outlive the agent.
    fn run<'a>(&'a self, command: Command<'a>) -> LaterResult<'a, Finished>;
}

pub struct User {
    pub name: String,
    pub uid: u32,
    pub gid: u32,
    pub home: String,
}

pub fn label(resource: impl fmt::Display, config: &str) -> String {
    format!("{resource} of config {config}")
}

pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Code(i32),
    TimedOut,
    /// The command was stopped from outside, or its result was lost.
    Interrupted,
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exited {code}"),
            Self::TimedOut => f.write_str("timed out"),
            Self::Interrupted => f.write_str("was stopped before it finished"),
        }
    }
}

pub struct Finished {
    pub exit: Exit,
    pub output: String,
}

impl Finished {
    pub fn succeeded(&self) -> bool {
        self.exit == Exit::Code(0)
    }

    /// Builds a problem such as "`subject` exited 3. `advice`", with the command's output.
    pub fn problem(&self, reason: Reason, subject: &str, advice: &str) -> Problem {
        Problem::new(reason, format!("{subject} {}", self.exit))
            .advise(advice)
            .with_output(&self.output)
    }

    pub fn or_problem(self, reason: Reason, subject: &str, advice: &str) -> Result<Self, Problem> {
        if self.succeeded() { Ok(self) } else { Err(self.problem(reason, subject, advice)) }
    }

    /// Reads the result of a yes-or-no command. A command that could not run is an error, and not a "no".
    pub fn answer(&self, field: &str) -> Result<bool, Problem> {
        let advice = match self.exit {
            Exit::Code(126 | 127) => "It names a command that is missing or can't run; correct it.",
            Exit::Code(code) => return Ok(code == 0),
            _ => "It must answer quickly; correct it.",
        };
        Err(self.problem(Reason::CheckError, field, advice))
    }
}

pub enum Progress {
    Running,
    /// The job has not run, and can no longer start.
    NeverStarted,
    Finished(Finished),
}
