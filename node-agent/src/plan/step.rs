//! One step of the planner: take an input, then start whatever can be started.

use hostconfig_crds::host_state::{EVERY_CONFIG, HostStateSpec};

use super::{
    activate, assertions, batch, check, commit, committed, confirm, conflicts, deletion,
    drain_order,
    effect::{Effect, Ticket},
    events, finish, forecast, guard,
    input::{Done, Input},
    judge, load, node_spec, output, package_lock, reboot, rollback, scans,
    state::{ContactReading, State, Step},
    survey, walk, wind_up,
};
use crate::model::{records::Records, time::Now};

pub fn step(state: &mut State, records: &mut Records, input: Input, now: Now) -> Vec<Effect> {
    let step = &mut Step { state, records, now, effects: Vec::new(), deadline: None };
    let is_synced = matches!(input, Input::Synced(_));
    if !take(step, input) {
        return Vec::new();
    }
    if step.state.node_spec.is_some() && step.state.problem.is_none() {
        advance(step);
        survey::start_if_stale(step);
    }
    wind_up::end_step(step, is_synced);
    std::mem::take(&mut step.effects)
}

/// Says whether the input concerns us.
fn take(step: &mut Step<'_>, input: Input) -> bool {
    match input {
        Input::Spec { generation, spec } => node_spec::receive(step, Some(generation), spec),
        Input::Offline => node_spec::receive(step, step.state.generation, node_spec::latest(step)),
        Input::Freeze => {
            let paused = vec![EVERY_CONFIG.to_owned()];
            let frozen = HostStateSpec { paused, drain: None, ..node_spec::latest(step) };
            node_spec::receive(step, None, frozen);
        }
        Input::Grant(grant) => {
            step.state.grant.latest = Some(grant);
            step.state.walk_all();
        }
        Input::KubeletRenewed(renewed) => step.state.node.kubelet_renewed = Some(renewed),
        Input::Contact(contact) => {
            step.state.contact = ContactReading { latest: Some(contact), asked: None }
        }
        Input::HostChanged(changes) => {
            if !events::take(step, &changes) {
                return false;
            }
            survey::start(step);
        }
        Input::Timer => {
            step.state.wake = None;
            step.state.walk_all();
            survey::start(step);
        }
        Input::Node { paused, names, facts } => survey::node_read(step, paused, names, facts),
        Input::PackageLock(holder) => package_lock::read(step, holder),
        Input::Synced(result) => wind_up::synced(step, result),
        Input::Done(ticket, mut done) => {
            let Some(at) = step.state.running.iter().position(|(it, _)| *it == ticket) else {
                return false;
            };
            // A batch keeps its ticket from its staging to its commit.
            if !matches!(done, Done::Staged(_)) {
                step.state.running.remove(at);
            }
            output::redact_answer(step.state, &mut done);
            take_answer(step, ticket, done);
        }
    }
    true
}

fn take_answer(step: &mut Step<'_>, ticket: Ticket, done: Done) {
    let owner = step.state.configs.iter().position(|it| it.tickets().any(|it| it == ticket));
    match (done, owner) {
        (Done::Surveyed { any_job_ended, is_stopping }, _) => {
            survey::ended(step, any_job_ended, is_stopping)
        }
        (Done::LearnedCritical(critical), _) => {
            (step.state.node.critical, step.state.node.learning) = (critical, None);
            step.state.walk_all();
        }
        (Done::Rendered(result), Some(at)) => load::rendered(step, at, result),
        (Done::Checked(checked), Some(at)) if forecast::awaits(step, at, ticket) => {
            forecast::take(step, at, checked)
        }
        (Done::Checked(checked), Some(at)) => check::take(step, at, checked),
        (Done::Staged(results), _) => batch::staged(step, ticket, results),
        (Done::Committed(outcomes), _) => committed::take(step, ticket, outcomes),
        (Done::Health(result), Some(at)) => finish::take_health(step, at, result),
        (Done::Asserted(result), Some(at)) => assertions::take(step, at, result),
        (Done::DaemonReloaded(result), _) => finish::daemon_reloaded(step, result),
        (Done::Rebooted(result), _) => reboot::asked(step, result),
        (Done::Scanned(scanned), _) => scans::ended(step, scanned),
        (Done::Armed(result), _) => guard::armed(step, result),
        (Done::Disarmed(result), _) => guard::disarmed(step, result),
        (Done::Diagnosed(down), Some(at)) => judge::diagnosed(step, at, down),
        (
            Done::Rendered(_)
            | Done::Checked(_)
            | Done::Health(_)
            | Done::Asserted(_)
            | Done::Diagnosed(_),
            None,
        ) => {}
    }
}

fn advance(step: &mut Step<'_>) {
    if survey::is_awaited(step) || reboot::is_going_down(step) {
        return;
    }
    events::recheck_due(step);
    let is_loaded = load_configs(step);
    reindex(step);
    if !is_loaded {
        return;
    }
    deletion::end_script(step);
    judge::all(step);
    begin_candidates(step);
    // One config's end can be what another waits for, so go round until none is.
    loop {
        reindex(step);
        batch::drop_outdated(step);
        commit::ready_batches(step);
        walk::all(step);
        if !begin_candidates(step) {
            break;
        }
    }
    confirm::all(step);
    rollback::advance_all(step);
    reindex(step);
    guard::follow(step);
    finish::reload_daemon_if_due(step);
    reboot::start_if_due(step);
    scans::start_if_due(step);
    assertions::start_if_due(step);
    drain_order::follow(step);
}

/// Says whether any was put in force. A single run finishes its walks first, so that its audits see
/// their changes, and its result doesn't depend on timing.
fn begin_candidates(step: &mut Step<'_>) -> bool {
    if !step.state.settings.watch && step.state.is_walking() {
        return false;
    }
    if activate::ready_candidates(step) {
        return true;
    }
    forecast::audits(step);
    activate::ready_candidates(step)
}

/// Says whether the configs are as the spec has them, but for any that is slow to render.
fn load_configs(step: &mut Step<'_>) -> bool {
    load::retry_due(step);
    if (!step.state.stale.configs && load::is_awaited(step)) || !survey::has_read_node(step) {
        return false;
    }
    if std::mem::take(&mut step.state.stale.configs) {
        node_spec::follow(step);
    }
    if !load::is_awaited(step) {
        load::take_rendered(step);
    }
    !load::is_awaited(step)
}

fn reindex(step: &mut Step<'_>) {
    if std::mem::take(&mut step.state.stale.watchers) {
        events::track(step);
        step.state.stale.conflicts = true;
    }
    if !step.state.stale.node
        && !step.state.node.is_being_read
        && std::mem::take(&mut step.state.stale.conflicts)
    {
        conflicts::mark(step);
    }
}
