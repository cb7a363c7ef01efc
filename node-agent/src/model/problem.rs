//! A failure or a wait, in words for the user.

use std::{
    fmt::{self, Display},
    io,
    path::PathBuf,
};

use hostconfig_crds::reason::Reason;
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

#[derive(Debug, thiserror::Error)]
#[error("{} is a symbolic link that belongs to user {owner}, not to root", link.display())]
pub struct UntrustedLink {
    pub link: PathBuf,
    pub owner: u32,
}

/// A problem is displayed as its cause, followed by its advice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "camelCase")]
pub struct Problem {
    pub reason: Reason,
    /// What is wrong. An audit shows only this part, as what it has found.
    pub cause: String,
    /// What the user can do about the problem, in whole sentences.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub advice: String,
    pub output: Option<String>,
    /// The exit code of a command that `kubectl hostconfig run` has started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// Trying again is useless until the user edits the config or asks for a retry.
    pub permanent: bool,
}

impl Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.advice.as_str() {
            "" => f.write_str(&self.cause),
            advice => write!(f, "{}. {advice}", self.cause.trim_end_matches('.')),
        }
    }
}

impl Problem {
    pub fn new(reason: Reason, cause: impl Into<String>) -> Self {
        let (cause, advice) = (cause.into(), String::new());
        Self { reason, cause, advice, output: None, exit_code: None, permanent: false }
    }

    /// Adds to the advice that the problem has already.
    pub fn advise(self, advice: impl Display) -> Self {
        Self { advice: format!("{} {advice}", self.advice).trim().to_owned(), ..self }
    }

    /// The cause as a phrase, for use inside another sentence.
    pub fn finding(&self) -> String {
        self.cause.trim_end_matches('.').to_owned()
    }

    pub fn with_output(self, output: &str) -> Self {
        let output = output.trim_end();
        Self { output: (!output.is_empty()).then(|| output.to_owned()), ..self }
    }

    pub fn permanent(self) -> Self {
        Self { permanent: true, ..self }
    }

    /// Describes a failed system call. `doing` completes the phrase "can't ...".
    pub fn io(doing: impl Display, error: impl Into<io::Error>) -> Self {
        let error = error.into();
        let (reason, advice) = match Errno::from_io_error(&error) {
            _ if error.get_ref().is_some_and(|cause| cause.is::<UntrustedLink>()) => (
                Reason::WrongType,
                "It is not followed. Declare the real path, or if you trust the link, give it to root with `chown -h`.",
            ),
            Some(Errno::NOSPC | Errno::DQUOT) => {
                (Reason::DiskFull, "The disk is full; free some space.")
            }
            Some(Errno::ROFS) => {
                (Reason::ReadOnlyFilesystem, "Remount it read-write, or choose another path.")
            }
            Some(Errno::NOTEMPTY) => {
                (Reason::DirectoryNotEmpty, "Nothing is deleted recursively; empty it first.")
            }
            Some(Errno::NOTDIR) => {
                (Reason::WrongType, "A parent is not a directory; check the path.")
            }
            _ => (Reason::HostError, "Check it on the host."),
        };
        Self::new(reason, format!("can't {doing}: {error}")).advise(advice)
    }
}

pub trait Doing<T> {
    /// Turns a failed system call into a [`Problem`]: "can't `verb` `object`".
    fn doing(self, verb: &str, object: impl AsRef<std::path::Path>) -> Result<T, Problem>;
}

impl<T, E: Into<io::Error>> Doing<T> for Result<T, E> {
    fn doing(self, verb: &str, object: impl AsRef<std::path::Path>) -> Result<T, Problem> {
        self.map_err(|error| {
            Problem::io(format_args!("{verb} {}", object.as_ref().display()), error)
        })
    }
}
