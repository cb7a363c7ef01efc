//! A rollback, from its cause to its end: the checkpoint is put back, the previous revision is applied,
//! and the host reboots if it has to.

use std::time::Duration;

use hostconfig_crds::{
    host_state::{Phase, ResourceReport},
    resources::Disruption,
};

use super::{
    checkpoint,
    effect::{Effect, Log},
    headline::phase_of,
    history, reboot,
    resource::{ResourceState, Role, Status},
    restore,
    revision::LoadedRevision,
    state::Step,
    trial,
};
use crate::model::{
    checkpoint::{Checkpoint, How},
    journal::{PendingTrigger, RebootStage},
    records::Records,
    trial::{NotUndone, RebootBack, Stage},
};

pub fn begin(step: &mut Step<'_>, at: usize, cause: ResourceReport) {
    let config = step.name(at);
    if !step.records.trials.is_unconfirmed(&config) {
        return;
    }
    let Records { trials, journal, .. } = &mut *step.records;
    let Some(trial) = trials.edit().configs.get_mut(&config) else { return };
    let why = format!("{}: {}", cause.resource, cause.message);
    trial.cause = Some(ResourceReport { attempts: 0, next_retry: None, blocked_by: None, ..cause });
    trial.stage = Stage::RollingBack;
    for restore in &trial.checkpoint.restores {
        let why = match &restore.how {
            How::Impossible(why) => why,
            _ if restore::desired_of(restore).is_some() => continue,
            _ => "this agent can't read its checkpoint",
        };
        trial.not_undone.insert(restore.id.to_string(), NotUndone::because(why));
    }
    let journal = journal.edit().of_mut(&config);
    journal.reboot_for.retain(|id, _| !trial.checkpoint.changed.contains(id));
    journal.reboot = RebootStage::Unused;
    // A failed start is no reason for another: the baseline says which units were up.
    journal.triggers.values_mut().for_each(|it| *it = PendingTrigger::new(it.trigger));
    history::note(step, at, String::new(), format!("rolling back: {why}"), false);
    step.effects.push(Effect::Log(Log::RollingBack { config, why }));
    reload(step, at);
}

fn reload(step: &mut Step<'_>, at: usize) {
    let config = &mut step.state.configs[at];
    (config.in_force, config.next, config.rendering) = (None, None, None);
    (step.state.stale.configs, step.state.stale.watchers) = (true, true);
    step.wake_in(Duration::ZERO);
}

/// Says whether the config is being put back, so that no revision is to be loaded yet.
pub fn load(step: &mut Step<'_>, at: usize) -> bool {
    let Some(stage @ (Stage::RollingBack | Stage::RolledBack)) =
        trial::of(step, at).map(|it| it.stage)
    else {
        return false;
    };
    let config = &step.state.configs[at];
    if config.in_force.is_none() && config.rendering.is_none() {
        checkpoint::restore_records(step.records, config.name());
        let steps = restore::putting_back(step, at);
        if stage == Stage::RollingBack && !steps.is_empty() {
            step.state.configs[at].in_force = Some(restore::detached(step, at, steps));
        }
    }
    step.state.configs[at].in_force.as_ref().is_some_and(is_putting_back)
}

/// Where the previous revision can't be loaded, the triggers must still be answered.
pub fn without_previous(step: &mut Step<'_>, at: usize) -> Option<LoadedRevision> {
    let (config, mut answers) = (step.name(at), Vec::new());
    restore::add_answers(step.records, &config, &mut answers);
    step.records.trials.is_rolling_back(&config).then(|| restore::detached(step, at, answers))
}

/// What the failed revision has disrupted, the previous one may disrupt again without asking.
pub fn waive_drains(records: &Records, config: &str, resources: &mut [ResourceState]) {
    let Some(trial) =
        records.trials.configs.get(config).filter(|it| it.stage == Stage::RollingBack)
    else {
        return;
    };
    for resource in resources {
        let is_changed = resource
            .claims
            .iter()
            .chain([resource.id()])
            .any(|id| trial.checkpoint.changed.contains(id));
        if is_changed || (trial.is_drained && resource.disruption == Some(Disruption::Drain)) {
            resource.disruption = None;
        }
    }
}

fn is_putting_back(revision: &LoadedRevision) -> bool {
    revision.resources.first().is_some_and(|it| it.role == Role::Restore)
}

pub fn advance_all(step: &mut Step<'_>) {
    for at in 0..step.state.configs.len() {
        let config = &step.state.configs[at];
        let is_ours = step.records.trials.is_rolling_back(config.name()) && !config.paused;
        match config
            .in_force
            .as_ref()
            .filter(|it| is_ours && it.has_been_walked && it.walk.is_none())
        {
            Some(revision) if is_putting_back(revision) && revision.is_applied() => {
                reload(step, at)
            }
            Some(revision) if !is_putting_back(revision) && is_settled(step, revision) => {
                reboot_or_end(step, at)
            }
            _ => {}
        }
    }
}

/// Whether each resource has had all its tries. The previous revision need not be Ready.
fn is_settled(step: &Step<'_>, revision: &LoadedRevision) -> bool {
    revision.resources.iter().all(|resource| match &resource.failure {
        _ if resource.yields() || matches!(resource.status, Status::Blocked(_)) => true,
        Some(failure) => phase_of(step, failure) == Phase::Failed,
        None => !resource.is_working() && resource.status != Status::Pending,
    })
}

fn reboot_or_end(step: &mut Step<'_>, at: usize) {
    let Some(trial) = trial::of(step, at) else { return };
    let is_needed = trial.awaits_reboot();
    let refusal =
        step.state.reboot.problem.as_ref().filter(|_| trial.reboot == RebootBack::Requested);
    let obstacle = match refusal {
        _ if !is_needed => None,
        Some(problem) => Some(problem.cause.as_str()),
        None if !trial.is_drained => Some("the node is not drained"),
        None => {
            if reboot::start_now(step) {
                trial::edit(step, at).into_iter().for_each(|it| it.reboot = RebootBack::Requested);
                history::note(step, at, String::new(), "roll back: reboot".to_owned(), false);
            }
            return;
        }
    };
    let unbooted = obstacle.map(|why| {
        (
            trial::NODE.to_owned(),
            NotUndone::because(format!(
                "it still runs as it booted, and needs a reboot by hand: {why}"
            )),
        )
    });
    let answers = step.state.configs[at].resources().iter().filter(|it| it.role == Role::Answer);
    let unanswered =
        answers.filter_map(|it| Some((it.id().to_string(), restore::not_undone(step, at, it)?)));
    let not_undone: Vec<_> = unanswered.chain(unbooted).collect();
    history::note(step, at, String::new(), "rolled back".to_owned(), false);
    if let Some(trial) = trial::edit(step, at) {
        trial.not_undone.extend(not_undone);
        (trial.stage, trial.checkpoint) = (Stage::RolledBack, Checkpoint::default());
    }
    step.state.configs[at].trial.is_ending = true;
    reload(step, at);
}
