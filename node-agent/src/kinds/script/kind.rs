//! Scripts as a kind of resource.

use hostconfig_crds::{
    one_off,
    reason::Reason,
    reference::{Kind, ResourceId},
    resources as spec, validate,
};

use super::{
    desired::Script,
    ending::{self, Failures},
};
use crate::{
    host::{
        Host,
        command::{Command, Finished, label},
    },
    kinds::contract::{
        self, AfterJob, Clash, Cx, CxBatch, CxMut, Describe, Edge, FollowUp, Peers, Prepared,
        Resource, StageResult, Task, Traits, Verdict, Written, each,
    },
    model::{
        Claim, Failure, Problem, Raw, Records, Renderer, UndoStep,
        journal::{Outcome, ScriptRecord},
    },
};

impl Describe for Script {
    fn key(&self) -> &str {
        &self.name
    }

    fn clash(&self, _: &dyn Describe) -> Option<Clash> {
        None
    }

    /// The list is empty because there is no way to know what a script writes.
    fn writes(&self, _: &dyn Host) -> Vec<Written> {
        Vec::new()
    }

    fn edges(&self, peers: &Peers<'_>) -> Vec<Edge> {
        peers.accounts(self.user.as_deref(), None).collect()
    }

    fn has_check(&self) -> bool {
        self.check.is_some()
    }

    fn after_job(&self) -> AfterJob {
        if self.background { AfterJob::Look } else { AfterJob::Leave }
    }

    fn still_differs(&self, _: &str) -> Problem {
        let cause = "the script exited 0, but its `check` still fails";
        Problem::new(Reason::CheckStillFails, cause).advise("Make the two agree.")
    }

    fn awaited_job(&self, records: &Records, config: &str) -> Option<String> {
        let Outcome::Running { job } = &self.last_run(records, config)?.1.outcome else {
            return None;
        };
        Some(job.clone())
    }

    fn activated(&self, records: &mut Records, config: &str) {
        self.complete_record(records, config);
        self.note_baseline(records, config);
        self.accept_secrets(records, config);
    }

    fn kept(&self) -> Option<Raw> {
        (self.revert.is_some() || self.triggered).then(|| Raw::of(&self.stored()))
    }

    /// A script without a `check` never continues another, because renaming it is how a user asks for
    /// a new run.
    fn continues(&self, claim: &Claim) -> bool {
        let Some(old) = claim.kept.as_ref().and_then(Raw::parse::<Self>) else { return false };
        self.check.is_some() && Self { name: self.name.clone(), ..old } == self.stored()
    }

    /// Forgets the script's runs. The ledger must be saved before the journal: an undo that is still
    /// in the ledger would run again without its record.
    fn undone(&self, records: &mut Records, config: &str, claimant: &str) {
        for config in [claimant, config] {
            records.journal.edit().of_mut(config).scripts.remove(&self.name);
            self.forget_secrets(records, config);
        }
        let id = ResourceId::new(Kind::Script, &self.name);
        records.journal.edit().of_mut(config).triggers.remove(&id);
    }
}

impl Script {
    /// Moves the record of a renamed script to its new name, because `revert` runs only if there is a record.
    fn take_record_of_former_name(&self, records: &mut Records, config: &str) {
        let scripts = &records.journal.of(config).scripts;
        if self.check.is_none() || self.revert.is_none() || scripts.contains_key(&self.name) {
            return;
        }
        let (digest, ledger) = (self.run_digest(records), &records.ledger);
        let is_former = |(name, record): &(&String, &ScriptRecord)| {
            let id = ResourceId::new(Kind::Script, *name);
            record.digest == digest
                && record.outcome == Outcome::Succeeded
                && ledger.claim(config, &id).is_none()
                && ledger.undo.values().flatten().all(|step| step.id != id)
        };
        let Some(name) = scripts.iter().find(is_former).map(|it| it.0.clone()) else { return };
        let scripts = &mut records.journal.edit().of_mut(config).scripts;
        let record = scripts.remove(&name);
        scripts.extend(record.map(|it| (self.name.clone(), it)));
        self.note_place(records, config);
    }
}

/// Renders the field `env` of a script or a health check.
pub fn render_env(
    vars: &[spec::EnvVar],
    renderer: &mut Renderer<'_>,
) -> Result<Vec<(String, String)>, Failure> {
    let mut env = Vec::new();
    for (index, var) in vars.iter().enumerate() {
        if renderer.is_one_off() && one_off::is_caller_entry(var) {
            continue;
        }
        let value = renderer.text(
            &format!("env[{index}].value"),
            var.value.as_deref(),
            var.value_from.as_ref(),
            var.value.is_some(),
        )?;
        env.push((var.name.clone(), value));
    }
    Ok(env)
}

impl Resource for Script {
    type Spec = spec::Script;
    type Action = Self;
    /// The task, and the name of its job.
    type Staged = (Task<Self>, String);
    /// A script has no original. Its claim stores the script itself.
    type Original = ();

    const TRAITS: Traits =
        Traits { per_config: true, starts_job: true, answers_triggers: true, ..Traits::USUAL };

    fn render(spec: &spec::Script, renderer: &mut Renderer<'_>) -> Result<Self, Failure> {
        let env = render_env(&spec.env, renderer)?;
        let default_timeout = (!spec.background).then_some(spec::Script::DEFAULT_TIMEOUT);
        let name = renderer.field("name", &spec.name, validate::label)?;
        let text =
            renderer.text("run", spec.run.as_deref(), spec.run_from.as_ref(), spec.template)?;
        // Taken before `check` and `revert` are rendered, since a Secret in those leaves nothing on the host.
        let secrets_digest = renderer.secrets_digest();
        Ok(Self {
            name,
            text,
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
            one_off: renderer.is_one_off(),
            reruns_on_change: spec.rerun_on_change == Some(true),
            ignores_changes: spec.rerun_on_change == Some(false),
            secrets_digest,
            retries: spec.retries,
            revision: String::new(),
        })
    }

    fn is_template(spec: &spec::Script) -> bool {
        spec.template
    }

    async fn follow_up(&self, cx: &mut Cx<'_>, work: &CxMut<'_>) -> FollowUp {
        let (config, wait) =
            (cx.config, |message: &str| Ok(Some(Problem::new(Reason::Applying, message))));
        let key = (config.to_owned(), self.name.clone());
        work.in_progress.get::<Failures>().0.remove(&key).map_or(Ok(()), Err)?;
        self.take_record_of_former_name(&mut work.records.borrow_mut(), config);
        let Some(record) = self.last_run(&cx.records(), config).map(|(_, it)| it.clone()) else {
            return Ok(None);
        };
        match &record.outcome {
            Outcome::Running { .. } if !record.background => return wait("the script is running"),
            Outcome::Running { job } if self.undoing => {
                work.host.stop_job(job).await;
                return wait("stopping the background script");
            }
            Outcome::Running { .. } => {}
            _ if cx.records().journal.of(config).scripts.contains_key(&self.name) => {}
            _ => {
                let records = &mut work.records.borrow_mut();
                records.journal.edit().of_mut(config).scripts.insert(self.name.clone(), record);
                self.note_place(records, config);
            }
        }
        Ok(None)
    }

    async fn assess(&self, cx: &mut Cx<'_>) -> Result<Verdict<Self>, Problem> {
        // A script that has never succeeded may have failed on someone's data, which its `revert`
        // would delete.
        let has_only_failed =
            |it: &ScriptRecord| it.never_succeeded && it.outcome == Outcome::Failed;
        let record = cx.records().journal.of(cx.config).scripts.get(&self.name).cloned();
        if cx.is_revert && self.undoing && record.is_some_and(|it| has_only_failed(&it)) {
            let message = "every run of it has failed, so its `revert` is not run";
            return Err(Problem::new(Reason::Conflict, message));
        }
        self.decide(cx, &self.read_state(cx).await?)
    }

    async fn stage(tasks: Vec<Task<Self>>, cx: &mut CxBatch<'_>) -> Vec<StageResult<Self>> {
        let (cx, staging) = (cx.work, &mut *cx.staging);
        each(tasks, async |task| {
            let Task { action: script, config, id, checkpoints, .. } = &task;
            cx.reload_daemon_if_pending().await?;
            let label = &label(id, config);
            let command = Command { label, ..script.command(&script.text, cx.host).await? };
            let job = staging.stage_job(&format!("script-{config}-{}", script.name), &command)?;
            let restore = checkpoints.then(|| script.restore(id.clone())).flatten();
            Ok(Prepared::new((task, job), None, Vec::from_iter(restore)))
        })
        .await
    }

    fn record((task, job): &Self::Staged, records: &mut Records) {
        let Task { action: script, config, id, .. } = task;
        let earlier = records.journal.of(config).scripts.get(&script.name);
        let record = ScriptRecord {
            never_succeeded: earlier.is_none_or(|it| it.never_succeeded),
            attempts: script.next_attempts(earlier),
            digest: script.run_digest(records),
            boot_id: records.journal.boot_id.clone(),
            background: script.background,
            outcome: Outcome::Running { job: job.clone() },
        };
        let journal = records.journal.edit().of_mut(config);
        journal.scripts.insert(script.name.clone(), record);
        if let Some(trigger) = journal.triggers.get_mut(id) {
            trigger.running_from = Some(job.clone());
        }
        script.note_place(records, config);
        // A script that was read from the records, as in a rollback, has no digest of its Secrets.
        if script.secrets_digest.is_some() || !script.secret_fed {
            script.note_secrets(records, config);
        }
    }

    /// If starting the job fails, the next poll finds out whether it ran.
    async fn commit(
        (_, job): Self::Staged,
        cx: &mut CxBatch<'_>,
    ) -> Result<contract::Outcome, Problem> {
        cx.staging.start_job(&job).await.map(|()| contract::Outcome::Started)
    }

    fn merge((): (), (): ()) {}

    fn undo(step: &UndoStep, records: &Records) -> Option<Self> {
        let script: Self = step.claim.kept.as_ref()?.parse()?;
        if !step.restores {
            return Some(script.only_when_triggered());
        }
        let has_run = records.journal.of(&step.claim.config).scripts.contains_key(&script.name);
        if has_run { script.as_revert() } else { None }
    }

    fn why_not_undone(step: &UndoStep, records: &Records) -> Option<&'static str> {
        let has_run = records.journal.of(&step.claim.config).scripts.contains_key(&step.id.key);
        has_run.then_some("it has run, and has no `revert`")
    }

    fn is_undone_alike(one: &Claim, other: &Claim) -> bool {
        let script = |claim: &Claim| -> Self {
            claim.kept.as_ref().and_then(Raw::parse).unwrap_or_default()
        };
        script(one).is_undone_like(&script(other))
    }

    async fn job_ended(job: &str, finished: Option<&Finished>, cx: &CxMut<'_>) {
        ending::record(job, finished, cx);
    }
}
