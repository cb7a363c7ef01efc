//! Scripts. A run is recorded before it starts, so that none happens twice unasked.

use std::time::Duration;

use hostconfig_crds::{
    reason::Reason,
    reference::{Kind, ResourceId},
    resources as spec, validate,
};
use serde::{Deserialize, Serialize};

use super::{Action, Change, Effects, Look, Verdict, World, service};
use crate::{
    host::{
        Host,
        jobs::{self, Command, Exit, Finished, Job, Progress},
    },
    problem::Problem,
    render::{Failure, Renderer},
    store::{
        Store,
        journal::{Outcome, ScriptRecord},
        notes::ScriptPlace,
    },
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Script {
    pub name: String,
    pub text: String,
    pub check: Option<String>,
    /// It has `runOn`.
    pub triggered: bool,
    pub every_boot: bool,
    pub revert: Option<String>,
    pub background: bool,
    pub timeout_seconds: Option<u64>,
    pub env: Vec<(String, String)>,
    pub user: Option<String>,
    pub working_dir: Option<String>,
    pub secret_fed: bool,
    /// It is another script's `revert`.
    pub undoing: bool,
}

impl Script {
    pub fn render(spec: &spec::Script, renderer: &mut Renderer<'_>) -> Result<Self, Failure> {
        let mut env = Vec::new();
        for (index, var) in spec.env.iter().enumerate() {
            let value = renderer.text(
                &format!("env[{index}].value"),
                var.value.as_deref(),
                var.value_from.as_ref(),
                var.value.is_some(),
            )?;
            env.push((var.name.clone(), value));
        }
        let default_timeout = (!spec.background).then_some(spec::Script::DEFAULT_TIMEOUT);
        Ok(Self {
            name: renderer.field("name", &spec.name, validate::label)?,
            text: renderer.text(
                "run",
                spec.run.as_deref(),
                spec.run_from.as_ref(),
                spec.template,
            )?,
            check: renderer.command("check", spec.check.as_deref(), spec.template)?,
            triggered: !spec.run_on.is_empty(),
            every_boot: spec.every_boot,
            revert: renderer.command("revert", spec.revert.as_deref(), spec.template)?,
            background: spec.background,
            timeout_seconds: spec.timeout.or(default_timeout).map(|timeout| timeout.0.as_secs()),
            env,
            user: spec.user.clone(),
            working_dir: spec.working_dir.clone(),
            secret_fed: renderer.is_secret_fed(),
            undoing: false,
        })
    }

    /// Its `revert`, as a script that runs once.
    pub fn undo(&self) -> Option<Self> {
        let timeout_seconds =
            self.timeout_seconds.or(Some(spec::Script::DEFAULT_TIMEOUT.0.as_secs()));
        Some(Self {
            text: self.revert.clone()?,
            triggered: false,
            background: false,
            timeout_seconds,
            undoing: true,
            ..self.only_when_triggered()
        })
    }

    pub fn only_when_triggered(&self) -> Self {
        Self { check: None, every_boot: false, triggered: true, revert: None, ..self.clone() }
    }

    fn runs_once(&self) -> bool {
        self.check.is_none() && !self.triggered && !self.every_boot
    }

    pub fn digest(&self, store: &Store) -> String {
        store.digest(&(&self.text, &self.env, self.undoing))
    }

    fn place(&self, digest: String) -> ScriptPlace {
        let or = |declared: &Option<String>, usual: &str| {
            declared.as_deref().unwrap_or(usual).to_owned()
        };
        ScriptPlace {
            digest,
            user: or(&self.user, "root"),
            working_dir: or(&self.working_dir, "/"),
        }
    }

    /// Whether the two have the same effect on the host once undone.
    pub fn is_undone_like(&self, other: &Self) -> bool {
        let undo = |it: &Self| {
            it.revert.clone().map(|text| (text, it.env.clone(), it.place(String::new())))
        };
        undo(self) == undo(other)
    }

    /// Whether the config's `record` is of this very script. One that doesn't say where it ran counts.
    fn made(&self, store: &Store, config: &str, record: &ScriptRecord) -> bool {
        let place = self.place(self.digest(store));
        record.digest == place.digest
            && self.noted_place(store, config).is_none_or(|noted| *noted == place)
    }

    fn noted_place<'a>(&self, store: &'a Store, config: &str) -> Option<&'a ScriptPlace> {
        let record = store.journal.of(config).scripts.get(&self.name)?;
        store
            .notes
            .script_places
            .get(config)?
            .get(&self.name)
            .filter(|it| it.digest == record.digest)
    }

    fn note_place(&self, store: &mut Store, config: &str) {
        let place = self.place(self.digest(store));
        store
            .notes
            .edit()
            .script_places
            .entry(config.to_owned())
            .or_default()
            .insert(self.name.clone(), place);
    }

    /// Takes a record that doesn't say where it ran to be of the script as it is declared now.
    pub fn complete_record(&self, store: &mut Store, config: &str) {
        let record = store.journal.of(config).scripts.get(&self.name);
        if record.is_some_and(|it| it.digest == self.digest(store))
            && self.noted_place(store, config).is_none()
        {
            self.note_place(store, config);
        }
    }

    /// With the config that has it. A renamed config, or one that the script has moved to, finds the
    /// run under the old name.
    fn record<'a>(&self, store: &'a Store, config: &'a str) -> Option<(&'a str, &'a ScriptRecord)> {
        let of =
            |config: &'a str| Some((config, store.journal.of(config).scripts.get(&self.name)?));
        of(config).or_else(|| {
            let mut others = store.journal.configs.keys().filter_map(|other| of(other));
            others.find(|(other, record)| {
                self.made(store, other, record)
                    && record.outcome != Outcome::Failed
                    && !self.undoing
            })
        })
    }

    pub(super) fn follow_up(
        &self,
        world: &mut World,
        config: &str,
    ) -> Result<Option<Problem>, Problem> {
        if let Some(problem) =
            world.activity.script_failures.remove(&(config.to_owned(), self.name.clone()))
        {
            return Err(problem);
        }
        let Some(record) = self.record(&world.store, config).map(|(_, it)| it.clone()) else {
            return Ok(None);
        };
        match &record.outcome {
            Outcome::Running { .. } if !record.background => {
                return Ok(Some(Problem::new(Reason::Applying, "the script is running")));
            }
            Outcome::Running { job } if self.undoing => {
                Job::named(job).stop(&world.host.systemd);
                return Ok(Some(Problem::new(Reason::Applying, "stopping the background script")));
            }
            Outcome::Running { .. } => {}
            _ if world.store.journal.of(config).scripts.contains_key(&self.name) => {}
            _ => {
                world.store.journal.edit().of_mut(config).scripts.insert(self.name.clone(), record);
                self.note_place(&mut world.store, config);
            }
        }
        Ok(None)
    }

    pub(super) fn assess(&self, look: &mut Look<'_>) -> Result<Verdict, Problem> {
        let record = self.record(look.store, look.config);
        let current =
            record.filter(|(config, it)| self.made(look.store, config, it)).map(|(_, it)| it);
        let outcome = current.map(|record| &record.outcome);
        let succeeded = matches!(outcome, Some(Outcome::Succeeded | Outcome::Stopped));
        let this_boot = current.is_some_and(|record| record.boot_id == look.host.boot_id);

        if let Some(Outcome::Running { .. }) = record.map(|(_, record)| &record.outcome) {
            let due_again = look.debt.as_ref().is_some_and(|debt| debt.paying_from.is_none())
                || (current.is_none() && self.runs_once());
            let running = |message: &str| Problem::new(Reason::BackgroundRunning, message);
            return Ok(match due_again {
                true => Verdict::Waiting(running(
                    "an earlier instance is still running, and there is one at most. End it on the host, or wait.",
                )),
                false => {
                    Verdict::Converged(Some(running("the script is running in the background")))
                }
            });
        }
        let reruns_safely =
            self.check.is_some() || (self.every_boot && (!self.background || !this_boot));
        if let Some(Outcome::Stuck(problem)) = outcome.filter(|_| !reruns_safely) {
            return Err(problem.clone());
        }

        let routine = look.debt.is_some() || (self.every_boot && !(succeeded && this_boot));
        // A check may only pass once the reboot that the script asked for has happened.
        let awaits_reboot =
            succeeded && look.store.journal.of(look.config).reboot_for.contains_key(look.id);
        let due = match &self.check {
            _ if routine => true,
            Some(check) if !awaits_reboot => {
                let limit = self
                    .timeout_seconds
                    .map_or(jobs::SHORT_TIMEOUT, Duration::from_secs)
                    .min(jobs::SHORT_TIMEOUT);
                let command = Command { timeout: Some(limit), ..self.command(check, look.host)? };
                !jobs::run(&look.host.systemd, &command)?.answer("check")?
            }
            _ => self.runs_once() && !succeeded,
        };
        if due {
            return Ok(Verdict::Change(Change {
                summary: "run".to_owned(),
                fires: true,
                routine,
                action: Action::Script(Box::new(self.clone())),
            }));
        }
        let ending = if outcome == Some(&Outcome::Stopped) {
            "was ended by a reboot, or stopped by hand"
        } else {
            "exited 0"
        };
        let remark =
            || Problem::new(Reason::BackgroundExited, format!("the background script {ending}"));
        Ok(Verdict::Converged((succeeded && self.background).then(remark)))
    }

    pub(super) fn start(
        &self,
        world: &mut World,
        effects: &Effects,
    ) -> Result<super::Outcome, Problem> {
        service::reload_daemon_if_owed(world)?;
        let command = self.command(&self.text, &mut world.host)?;
        let job = Job::prepare("script", &command)?;
        effects.announce(&mut world.store, None);
        let outcome = Outcome::Running { job: job.name.clone() };
        let record = ScriptRecord {
            digest: self.digest(&world.store),
            boot_id: world.host.boot_id.clone(),
            background: self.background,
            outcome,
        };
        let journal = world.store.journal.edit().of_mut(&effects.config);
        journal.scripts.insert(self.name.clone(), record);
        journal
            .debts
            .get_mut(&effects.id)
            .into_iter()
            .for_each(|debt| debt.paying_from = Some(job.name.clone()));
        self.note_place(&mut world.store, &effects.config);
        // If this fails, the next `reap` finds whether the job ran.
        world.store.sync().and_then(|()| job.start(&world.host.systemd, &command))?;
        Ok(super::Outcome::Started)
    }

    fn command<'a>(&'a self, text: &'a str, host: &mut Host) -> Result<Command<'a>, Problem> {
        Ok(Command {
            env: &self.env,
            user: self
                .user
                .as_ref()
                .map(|name| host.accounts.user(&host.systemd, name))
                .transpose()?,
            working_dir: self.working_dir.as_deref().unwrap_or("/"),
            timeout: self.timeout_seconds.map(Duration::from_secs),
            ..Command::new(text)
        })
    }
}

pub fn reap(world: &mut World) -> bool {
    let mut ended = Vec::new();
    for (config, name, record, job) in world.store.journal.running_scripts() {
        let job = Job::named(job);
        let finished = match record.boot_id == world.host.boot_id {
            true => match job.poll(&world.host.systemd) {
                Progress::Running => continue,
                Progress::NeverStarted => None,
                Progress::Finished(finished) => Some(finished),
            },
            false => Some(Finished { exit: Exit::Interrupted, output: String::new() }),
        };
        ended.push((config.clone(), name.clone(), job, finished));
    }
    for (config, name, job, finished) in &ended {
        let journal = world.store.journal.edit().of_mut(config);
        let Some(record) = journal.scripts.get_mut(name) else { continue };
        let (outcome, failure) = conclude(finished.as_ref(), record.background);
        let id = ResourceId::new(Kind::Script, name);
        if matches!(outcome, Outcome::Succeeded | Outcome::Stopped)
            && journal
                .debts
                .get(&id)
                .is_some_and(|debt| debt.paying_from.as_ref() == Some(&job.name))
        {
            journal.debts.remove(&id);
        }
        record.outcome = outcome;
        world
            .activity
            .script_failures
            .extend(failure.map(|problem| ((config.clone(), name.clone()), problem)));
    }
    let any = !ended.is_empty();
    world.activity.ended_jobs.extend(ended.into_iter().map(|(_, _, job, _)| job));
    any
}

/// What to record, and the failure to count if the script will run again by itself.
fn conclude(finished: Option<&Finished>, background: bool) -> (Outcome, Option<Problem>) {
    const RETRY: &str =
        "To run it again, set the config's hostconfig.dev/retry annotation to a new value.";
    let Some(finished) = finished else { return (Outcome::Failed, None) };
    let (reason, advice) = match finished.exit {
        Exit::Code(0) => return (Outcome::Succeeded, None),
        Exit::Interrupted if background => return (Outcome::Stopped, None),
        Exit::Code(_) => (Reason::ScriptFailed, "Correct it, or what its output complains of."),
        Exit::TimedOut => (
            Reason::TimedOut,
            "It was ended with all its children; raise `timeout`, or correct it.",
        ),
        Exit::Interrupted => (Reason::Interrupted, "It may be half done, so check the host."),
    };
    if background || reason == Reason::Interrupted {
        let stuck = finished.problem(reason, "the script", &format!("{advice} {RETRY}")).hopeless();
        return (Outcome::Stuck(stuck), None);
    }
    (Outcome::Failed, Some(finished.problem(reason, "the script", advice)))
}
