//! What follows a walk: the end of a Revert, systemd's reload, and the health checks.

use std::time::Duration;

use super::{
    effect::{Effect, Log, Probe, Work},
    resource::{Role, Status},
    state::{DaemonReload, Step},
};
use crate::model::{critical::Unhealthy, problem::Problem, protocol::Question};

const RELOAD_RETRY: Duration = Duration::from_secs(30);

pub fn after_walk(step: &mut Step<'_>, at: usize) {
    end_undo(step, at);
    recheck_logins(step, at);
    let config = &mut step.state.configs[at];
    if let Some(revision) = &mut config.in_force {
        (revision.walk, revision.has_been_walked) = (None, true);
    }
    let is_applied = config.in_force.as_ref().is_some_and(|it| it.is_applied())
        && !config.needs_reboot(step.records);
    if !config.paused && (config.is_audit() || is_applied) {
        check_health(step, at);
    } else if let Some(revision) = config.checked_revision() {
        revision.health.invalidate();
    }
    let config = &step.state.configs[at];
    let is_disrupting = step.records.journal.of(config.name()).disrupting.is_some();
    if is_disrupting && !config.is_audit() && config.is_converged(step.records) {
        step.records.journal.edit().of_mut(config.name()).disrupting = None;
    }
}

/// Files come after users, and may let a user in or shut one out. Without watches, nothing else shows that.
fn recheck_logins(step: &mut Step<'_>, at: usize) {
    let has_written = step.state.configs[at].walk_mut().is_some_and(|walk| walk.has_written);
    if !has_written || step.state.settings.watch {
        return;
    }
    for config in &mut step.state.configs {
        let mut any = false;
        for resource in config.resources_mut() {
            let is_settled =
                matches!(resource.status, Status::Ready(_)) || resource.is_login_refused();
            if resource.traits().grants_access && is_settled {
                (resource.dirty, any) = (true, true);
            }
        }
        config.wants_walk |= any;
    }
}

fn end_undo(step: &mut Step<'_>, at: usize) {
    let Some(revision) = step.state.configs[at].in_force.as_mut().filter(|it| !it.undo.is_empty())
    else {
        return;
    };
    let count = revision
        .resources
        .iter()
        .take_while(|it| matches!(it.role, Role::Undo | Role::UndoTrigger))
        .count();
    let undoing = &mut revision.resources[..count];
    if undoing.iter().all(|it| it.is_ready()) {
        undoing.iter_mut().for_each(|it| it.status = Status::Retired);
        revision.undo.clear();
        step.records.ledger.edit().set_undo(&revision.assignment.config, Vec::new());
        step.state.stale.garbage = true;
    }
}

fn check_health(step: &mut Step<'_>, at: usize) {
    let (awaits_reload, now) = (is_reload_due(step), step.now.moment);
    let (node, config) = (&step.state.node, &mut step.state.configs[at]);
    let Some(revision) = config.checked_revision() else { return };
    let (has_passed, round) = (revision.health.passed, &mut revision.health.round);
    let check = revision.source.rendered.health_checks.get(round.current);
    if round.is_over || round.probe.is_some() {
        return;
    } else if round.not_before > now {
        let time = round.not_before;
        return step.wake_at(time);
    } else if (awaits_reload && !has_passed) || (check.is_none() && node.learning.is_some()) {
        config.has_put_off = true;
        return;
    }
    round.since.get_or_insert(now);
    let probe = match check {
        Some(check) => {
            Probe::Command { check: check.clone(), config: revision.assignment.config.clone() }
        }
        None if !step.state.settings.in_cluster => return take_health(step, at, Ok(())),
        None => Probe::Node {
            critical: node.critical.clone(),
            agent_start: node.agent_start,
            kubelet_renewed: node
                .kubelet_renewed
                .clone()
                .unwrap_or(Ok(jiff::Timestamp::UNIX_EPOCH)),
        },
    };
    let ticket = step.start(Work::Health(probe));
    step.state.configs[at]
        .checked_revision()
        .into_iter()
        .for_each(|it| it.health.round.probe = Some(ticket));
}

pub fn take_health(step: &mut Step<'_>, at: usize, result: Result<(), Unhealthy>) {
    if matches!(result, Err(Unhealthy::Unreported(_))) {
        step.effects.push(Effect::Ask(Question::KubeletLease));
    }
    let (name, retries) = (step.name(at), step.state.settings.watch);
    let config = &mut step.state.configs[at];
    config.wants_walk = true;
    let Some(revision) = config.checked_revision() else { return };
    let news =
        revision.health.take(result, &revision.source.rendered.health_checks, step.now, retries);
    if let Some((check, Problem { reason, cause: message, .. })) = news {
        step.effects.push(Effect::Log(Log::Unhealthy { config: name, check, reason, message }));
    }
}

fn is_reload_due(step: &Step<'_>) -> bool {
    step.records.journal.daemon_reload_pending
        && !step.state.settings.read_only
        && step.state.daemon_reload.retry_at <= step.now.moment
        && step.writer().is_none()
}

/// For unit files that no service or script has needed yet. It waits for the walks, which may write more.
pub fn reload_daemon_if_due(step: &mut Step<'_>) {
    if !is_reload_due(step) {
        step.state.daemon_reload.wanted_since = None;
        step.is_before(step.state.daemon_reload.retry_at);
        return;
    }
    let since = *step.state.daemon_reload.wanted_since.get_or_insert(step.now.moment);
    let is_walking = step.state.is_walking();
    if step.state.daemon_reload.asking.is_none() && !(is_walking && step.is_patient(since)) {
        step.state.daemon_reload.asking = Some(step.start(Work::DaemonReload));
    }
}

pub fn daemon_reloaded(step: &mut Step<'_>, result: Result<(), Problem>) {
    let retry_at = result.map_or(step.now.moment + RELOAD_RETRY, |()| step.now.moment);
    step.state.daemon_reload = DaemonReload { retry_at, ..DaemonReload::default() };
}
