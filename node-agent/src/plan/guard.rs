//! The guard is on the host from just before a trial's first change until no trial needs it.

use std::time::Duration;

use super::{
    checkpoint,
    effect::{Arming, Effect, Log, Work},
    outcome,
    revision::LoadedRevision,
    state::Step,
};
use crate::model::{checkpoint::Restore, problem::Problem, trial::Stage};

const TRY_AGAIN: Duration = Duration::from_secs(30);

/// Whether the changes that the config's walk has gathered must wait for the guard.
pub fn is_awaited(step: &Step<'_>, at: usize) -> bool {
    let is_new = |it: &LoadedRevision| {
        let mut gathered = it.walk.iter().flat_map(|walk| &walk.changes);
        gathered.any(|(position, _)| !it.resources[*position].is_repair())
    };
    unguarded(step, at).is_some_and(is_new)
}

fn unguarded<'a>(step: &'a Step<'_>, at: usize) -> Option<&'a LoadedRevision> {
    let config = &step.state.configs[at];
    let is_on_trial = step.records.trials.is_unconfirmed(config.name()) && !config.paused;
    config.in_force.as_ref().filter(|it| is_on_trial && !it.is_guarded)
}

pub fn follow(step: &mut Step<'_>) {
    if !step.state.settings.in_cluster || step.state.guard.work.is_some() {
        return;
    }
    let (state, trials) = (&*step.state, &*step.records.trials);
    let is_wanted = trials.guarded().next().is_some()
        || state.configs.iter().any(|config| {
            trials.is_unconfirmed(config.name())
                && config.in_force.as_ref().is_some_and(|it| it.is_guarded)
        });
    // A new agent makes sure of the guard that an earlier one has left, and gives it its own program.
    let is_inherited = |at: &usize| {
        unguarded(step, *at).is_some()
            && trials.stage(state.configs[*at].name()) == Some(Stage::Changed)
    };
    let awaited = (0..state.configs.len()).find(|at| is_awaited(step, *at));
    let inherited = (0..state.configs.len()).find(is_inherited);
    let may_try = !step.is_before(step.state.guard.retry_at);
    if let Some(at) = awaited.or(inherited.filter(|_| may_try)) {
        return arm(step, at);
    }
    if !is_wanted && !step.state.guard.is_gone && may_try {
        step.state.guard.work = Some((step.start(Work::Disarm), None));
        return;
    }
    step.state.configs.iter_mut().for_each(|config| config.trial.is_ending = false);
    let is_at_work = step.state.configs.iter().any(|it| !it.paused || it.trial.diagnosis.is_some());
    if step.state.settings.guard_start.is_some() && !is_at_work && !step.state.stale.configs {
        step.effects.push(Effect::StandDown);
    }
}

fn arm(step: &mut Step<'_>, at: usize) {
    let (config, Some(revision)) = (step.state.configs[at].name(), unguarded(step, at)) else {
        return;
    };
    let new = revision.resources.iter().filter(|it| !it.has_been_reached(step.records, config));
    let answering = revision.resources.iter().filter(|it| it.traits().answers_triggers);
    let arming = Arming {
        paths: new.filter_map(|it| Some(it.desired().path()?.to_owned())).collect(),
        answering: answering.map(|it| it.rendered.clone()).collect(),
    };
    let serial = revision.serial;
    step.state.guard.is_gone = false;
    step.state.guard.work = Some((step.start(Work::Arm(arming)), Some(serial)));
}

pub fn armed(step: &mut Step<'_>, result: Result<Vec<Restore>, Problem>) {
    let serial = step.state.guard.work.take().and_then(|(_, serial)| serial);
    let is_it = |at: &usize| unguarded(step, *at).is_some_and(|it| Some(it.serial) == serial);
    let Some(at) = (0..step.state.configs.len()).find(is_it) else { return };
    let config = &mut step.state.configs[at];
    let (name, Some(revision)) = (&config.assignment.config, &mut config.in_force) else { return };
    match (result, step.records.trials.edit().configs.get_mut(name)) {
        (Ok(baselines), Some(trial)) => {
            revision.is_guarded = true;
            step.state.guard.retry_at = step.now.moment;
            for baseline in baselines {
                if let Some(resource) = revision.resources.iter().find(|it| *it.id() == baseline.id)
                {
                    checkpoint::add(trial, baseline, resource);
                }
            }
        }
        (Ok(_), None) => {}
        (Err(problem), _) => {
            let gathered = revision.walk.as_mut().map(|walk| std::mem::take(&mut walk.changes));
            for (position, _) in gathered.unwrap_or_default() {
                outcome::failed(step, (at, position), problem.clone());
            }
            failed(step, problem);
        }
    }
}

pub fn disarmed(step: &mut Step<'_>, result: Result<(), Problem>) {
    step.state.guard.work = None;
    match result {
        Ok(()) => step.state.guard.is_gone = true,
        Err(problem) => failed(step, problem),
    }
}

fn failed(step: &mut Step<'_>, Problem { reason, cause: message, .. }: Problem) {
    step.state.guard.retry_at = step.now.moment + TRY_AGAIN;
    step.effects.push(Effect::Log(Log::Guard { reason, message }));
}
