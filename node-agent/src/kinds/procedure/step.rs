//! One step of a procedure.

use std::time::Duration;

use hostconfig_crds::reason::Reason;

use crate::{
    host::{
        Host,
        command::{Command, Exit, Finished, SHORT_TIMEOUT},
        files::FileChange,
    },
    kinds::{
        contract::{CxBatch, CxMut, Outcome},
        file::StagedFile,
    },
    model::{Problem, Records},
};

/// Making a large file system, or emptying swap, takes minutes.
const TIMEOUT: Duration = Duration::from_secs(1800);
/// A new agent stops the previous agent's commands. Ignoring SIGTERM gives them a few seconds to finish.
const PREAMBLE: &str = "trap '' TERM\nexport LC_ALL=C\n";

pub enum Step<F = FileChange> {
    File(F),
    Run(Run),
    Call(Call),
    /// Makes systemd reload later, after a change to a file that its generators read.
    QueueDaemonReload,
}

pub type StagedStep = Step<StagedFile>;

/// A quick change that the agent makes itself, without a command.
type Call = Box<dyn FnOnce(&CxMut<'_>) -> Result<(), Problem>>;
type Diagnosis = Box<dyn Fn(&dyn Host, &Finished) -> Option<Problem>>;

/// A shell command that the agent has built. Text from users must go in `args`, or be quoted.
pub struct Run {
    script: String,
    args: Vec<String>,
    /// The name of the command in error messages.
    subject: String,
    user: Option<String>,
    timeout: Duration,
    /// If the command fails, it has changed nothing.
    is_atomic: bool,
    reason: Reason,
    advice: String,
    diagnosis: Option<Diagnosis>,
}

impl Run {
    pub fn script(subject: &str, script: &str, args: &[&str]) -> Self {
        Self {
            script: format!("{PREAMBLE}{script}"),
            args: args.iter().map(|it| (*it).to_owned()).collect(),
            subject: subject.to_owned(),
            user: None,
            timeout: TIMEOUT,
            is_atomic: false,
            reason: Reason::CommandFailed,
            advice: "Its output says why.".to_owned(),
            diagnosis: None,
        }
    }

    /// Runs one program that either succeeds or changes nothing.
    pub fn program(words: &[&str]) -> Self {
        Self { is_atomic: true, ..Self::script(words[0], "exec \"$@\"", words) }
    }

    /// Runs the command as this user. The user could block it, so it gets a short timeout.
    pub fn by_user(self, name: &str) -> Self {
        Self { user: Some(name.to_owned()), timeout: SHORT_TIMEOUT, ..self }
    }

    pub fn within(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    pub fn failing_as(self, reason: Reason, advice: impl Into<String>) -> Self {
        Self { reason, advice: advice.into(), ..self }
    }

    /// If the command fails and `by` returns a problem, that problem is reported instead of the default one.
    pub fn diagnosed(self, by: impl Fn(&dyn Host, &Finished) -> Option<Problem> + 'static) -> Self {
        Self { diagnosis: Some(Box::new(by)), ..self }
    }

    pub async fn run(&self, host: &dyn Host, label: &str) -> Result<Finished, Problem> {
        let user = match &self.user {
            Some(name) => Some(host.user(name).await?),
            None => None,
        };
        let (args, timeout) =
            (Vec::from_iter(self.args.iter().map(String::as_str)), Some(self.timeout));
        let finished = host
            .run(Command { args: &args, user, timeout, label, ..Command::new(&self.script) })
            .await;
        host.forget_accounts(true);
        finished
    }

    pub fn expect_success(&self, finished: &Finished, host: &dyn Host) -> Result<(), Problem> {
        if finished.succeeded() {
            return Ok(());
        }
        let found = self.diagnosis.as_ref().and_then(|diagnose| diagnose(host, finished));
        let problem = || finished.problem(self.reason, &self.subject, &self.advice);
        Err(found.unwrap_or_else(problem))
    }
}

impl From<Run> for Step {
    fn from(run: Run) -> Self {
        Self::Run(run)
    }
}

impl Step {
    pub fn call(call: impl FnOnce(&CxMut<'_>) -> Result<(), Problem> + 'static) -> Self {
        Self::Call(Box::new(call))
    }

    pub fn file_change(&self) -> Option<&FileChange> {
        if let Self::File(change) = self { Some(change) } else { None }
    }

    pub async fn stage(self, cx: &mut CxBatch<'_>) -> Result<StagedStep, Problem> {
        Ok(match self {
            Self::File(change) => StagedStep::File(StagedFile::new(change, cx).await?),
            Self::Run(run) => StagedStep::Run(run),
            Self::Call(call) => StagedStep::Call(call),
            Self::QueueDaemonReload => StagedStep::QueueDaemonReload,
        })
    }
}

impl StagedStep {
    pub fn record(&self, records: &mut Records) {
        match self {
            Self::File(file) => file.record(records),
            Self::QueueDaemonReload => records.queue_daemon_reload(),
            Self::Run(_) | Self::Call(_) => {}
        }
    }

    pub async fn commit(self, label: &str, cx: &mut CxBatch<'_>) -> Result<Outcome, Problem> {
        match self {
            Self::File(file) => file.commit(cx).await,
            Self::Call(call) => call(cx).map(|()| Outcome::Done),
            Self::QueueDaemonReload => {
                cx.records.borrow_mut().queue_daemon_reload();
                Ok(Outcome::Done)
            }
            Self::Run(run) => {
                let finished = run.run(cx.host, label).await?;
                match run.expect_success(&finished, cx.host) {
                    Err(problem) if run.is_atomic && matches!(finished.exit, Exit::Code(_)) => {
                        Ok(Outcome::Untouched(problem))
                    }
                    result => result.map(|()| Outcome::Done),
                }
            }
        }
    }
}
