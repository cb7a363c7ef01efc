//! Whether a revision on trial has failed, or has run out of time.

use std::time::Duration;

use hostconfig_crds::{host_state::ResourceReport, reason::Reason};

use super::{
    config::Config,
    confirm,
    effect::Work,
    findings,
    output::unit_output,
    resource::{ResourceState, Status},
    rollback, soak,
    state::{Member, Step},
    trial::{NODE, edit, of, of_node},
};
use crate::model::trial::{Stage, Trial};

/// However late an agent starts, it gets this long to look at everything and confirm it.
const AFTER_START: Duration = Duration::from_secs(30);

pub fn all(step: &mut Step<'_>) {
    for at in 0..step.state.configs.len() {
        let Some(stage) = step.records.trials.stage(step.state.configs[at].name()) else {
            continue;
        };
        if stage != Stage::RolledBack {
            follow_node(step, at);
        }
        match stage {
            Stage::RolledBack => {}
            Stage::Soaking => soak::judge(step, at),
            _ => judge(step, at, stage),
        }
    }
}

fn follow_node(step: &mut Step<'_>, at: usize) {
    let (state, boot_id) = (&*step.state, step.records.journal.boot_id.clone());
    let booted = state.settings.guard_start.unwrap_or(state.node.agent_start);
    // A stored spec says nothing of the drain.
    let live = state.node_spec.as_ref().filter(|_| state.generation.is_some());
    let is_drained = live.map(|spec| {
        spec.entries().any(|(id, config)| config == state.configs[at].name() && spec.is_granted(id))
    });
    let is_news =
        |it: &Trial| it.boot_id != boot_id || is_drained.is_some_and(|is| is != it.is_drained);
    if of(step, at).is_some_and(is_news)
        && let Some(trial) = edit(step, at)
    {
        trial.is_drained = is_drained.unwrap_or(trial.is_drained);
        if trial.boot_id != boot_id {
            trial.booted(&boot_id, booted);
        }
    }
}

fn judge(step: &mut Step<'_>, at: usize, stage: Stage) {
    let config = &step.state.configs[at];
    let is_paused = config.assignment.suspend || step.state.is_paused(config.name());
    let is_decided = stage == Stage::RollingBack || config.trial.diagnosis.is_some();
    let may_begin = !is_paused && !is_decided && !is_in_mid_change(step, config);
    if let Some(cause) = failure(step, at, stage).filter(|_| may_begin) {
        return fail(step, at, cause);
    }
    if stage == Stage::Unchanged {
        return;
    }
    let is_in_line = config.awaits_drain_in_force() && confirm::lack(step, at).is_none();
    let is_held = !may_begin || is_in_line || is_waiting_for_work(step, config);
    let was_held = std::mem::replace(&mut step.state.configs[at].trial.is_held, is_held);
    let (now, Some(trial)) = (step.now.moment, of(step, at)) else { return };
    let (beat, within) = (trial.waiting_since + trial.heartbeat(), trial.confirm_within().0);
    let mut deadline = trial.waiting_since + within;
    if step.state.settings.guard_start.is_none() {
        deadline = deadline.max(step.state.node.agent_start + within.min(AFTER_START));
    }
    if is_held || was_held {
        if !is_held || !step.is_before(beat) {
            edit(step, at).into_iter().for_each(|trial| trial.waiting_since = now);
            step.wake_in(Duration::ZERO);
        }
    } else if !step.is_before(deadline) {
        let cause = confirm::why_not(step, at);
        fail(step, at, cause);
    }
}

fn failure(step: &Step<'_>, at: usize, stage: Stage) -> Option<ResourceReport> {
    let config = &step.state.configs[at];
    if config.trial.is_withdrawn {
        let message = "the config was taken off the node before this revision was confirmed";
        return Some(of_node(Reason::Unconfirmed, message.to_owned()));
    }
    let rebooting =
        step.state.reboot.problem.as_ref().filter(|_| config.needs_reboot(step.records));
    let cause = findings::first_failure(step, config.in_force.as_ref()?)
        .or_else(|| rebooting.map(|it| of_node(it.reason, it.to_string())))?;
    // With nothing to take back, it may as well go on trying until there is room.
    (stage != Stage::Unchanged || cause.reason != Reason::DiskFull.as_str()).then_some(cause)
}

/// What has begun is not taken back until it has ended.
fn is_in_mid_change(step: &Step<'_>, config: &Config) -> bool {
    let journal = &step.records.journal;
    let serial = config.in_force.as_ref().map(|it| it.serial);
    let is_ours = |member: &Member| Some(member.revision) == serial;
    journal
        .running_scripts()
        .any(|(name, _, record, _)| name == config.name() && !record.background)
        || journal.packages.running.is_some()
        || step.state.committing().any(|batch| batch.members.iter().any(is_ours))
}

/// For another config's script, or for a check, a validator or a download of its own. Each has its timeout.
fn is_waiting_for_work(step: &Step<'_>, config: &Config) -> bool {
    let is_through = config.in_force.as_ref().is_some_and(|it| it.is_applied())
        && !config.needs_reboot(step.records);
    // A new agent looks at everything again, and one that keeps crashing must not put the rollback off.
    let has_made_changes = config.trial.changed_at >= step.state.node.agent_start;
    let is_awaited = |it: &ResourceState| {
        let is_ahead = it.status == Status::Pending
            && it.failure.is_none()
            && !it.yields()
            && config.is_walking();
        it.waits_for(Reason::Applying)
            || it.waits_for(Reason::WaitingForPackageLock)
            || (is_ahead && (has_made_changes || !it.has_been_reached(step.records, config.name())))
    };
    (step.writer().is_some() && !is_through)
        || config.resources().iter().any(|it| !it.is_repair() && is_awaited(it))
}

/// What the node's own units say is read first, since the rollback restarts them.
fn fail(step: &mut Step<'_>, at: usize, cause: ResourceReport) {
    if cause.resource == NODE {
        let ticket = step.start(Work::Diagnose);
        step.state.configs[at].trial.diagnosis = Some((ticket, cause));
    } else {
        rollback::begin(step, at, cause);
    }
}

/// `down` has each unit with its last output.
pub fn diagnosed(step: &mut Step<'_>, at: usize, down: Vec<(String, String)>) {
    let Some((_, mut cause)) = step.state.configs[at].trial.diagnosis.take() else { return };
    for (unit, _) in
        down.iter().filter(|(unit, _)| !cause.message.contains(unit)).collect::<Vec<_>>()
    {
        cause.message =
            format!("{}. {unit} was not staying up.", cause.message.trim_end_matches('.'));
    }
    // The runtime comes last, and kubelet fails for want of it.
    cause.output = down.last().map(|(unit, output)| unit_output(step.state, unit, output));
    rollback::begin(step, at, cause);
}
