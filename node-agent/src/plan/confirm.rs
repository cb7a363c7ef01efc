//! Confirming a revision on trial: it is Ready, a new connection to the API server has worked, and
//! kubelet has renewed its Lease, all after its last change.

use std::time::Duration;

use hostconfig_crds::{host_state::ResourceReport, reason::Reason};

use super::{
    effect::Effect,
    findings, history,
    resource::{Role, Status},
    state::Step,
    trial,
};
use crate::model::{
    protocol::{Contact, Question},
    time::Moment,
    trial::Stage,
};

const UNDER_WAY: [Reason; 3] = [Reason::Applying, Reason::Settling, Reason::HealthChecking];
const NEAR_RENEWAL: Duration = Duration::from_millis(100);
const ASK_AGAIN: Duration = Duration::from_secs(1);
/// Longer than a request may take.
const ANSWER_PATIENCE: Duration = Duration::from_secs(30);

pub fn all(step: &mut Step<'_>) {
    for at in 0..step.state.configs.len() {
        let config = &step.state.configs[at];
        let is_open = step.records.trials.is_unconfirmed(config.name())
            && !config.paused
            && !config.trial.is_withdrawn
            && config.trial.diagnosis.is_none()
            && !config.needs_reboot(step.records);
        let is_unchanged = step.records.trials.stage(config.name()) == Some(Stage::Unchanged);
        // The deadline waits for the drain only on a node that is known not to be cut off.
        if is_open && !is_unchanged && config.awaits_drain_in_force() && lack(step, at).is_some() {
            ask(step, at);
            continue;
        }
        let Some(revision) = config.in_force.as_ref().filter(|it| is_open && it.is_applied())
        else {
            continue;
        };
        let is_healthy = revision.health.passed;
        if !is_unchanged && lack(step, at).is_some() {
            ask(step, at);
        } else if is_healthy {
            confirm(step, at, is_unchanged);
        }
    }
}

fn confirm(step: &mut Step<'_>, at: usize, is_unchanged: bool) {
    if !is_unchanged {
        history::note(step, at, String::new(), "confirmed".to_owned(), false);
    }
    let config = &mut step.state.configs[at];
    let trials = &mut step.records.trials.edit().configs;
    match trials.get_mut(config.name()).filter(|_| config.assignment.soaking && !is_unchanged) {
        Some(trial) => trial.stage = Stage::Soaking,
        None => drop(trials.remove(config.name())),
    }
    config.trial.is_ending = true;
    for resource in config
        .resources_mut()
        .iter_mut()
        .filter(|it| it.role == Role::Declared && it.traits().awaits_confirmation)
    {
        (resource.status, resource.dirty) = (Status::Pending, true);
    }
    config.wants_walk = true;
    step.state.stale.garbage = true;
    step.wake_in(Duration::ZERO);
}

/// A restart of the agent counts, since a boot may have come with it.
fn changed_at(step: &Step<'_>, at: usize) -> Moment {
    step.state.configs[at].trial.changed_at.max(step.state.node.agent_start)
}

fn contact<'a>(step: &'a Step<'_>, at: usize) -> Option<&'a Contact> {
    step.state.contact.latest.as_ref().filter(|it| it.opened_at >= changed_at(step, at))
}

/// What has yet to be seen since the last change.
pub fn lack(step: &Step<'_>, at: usize) -> Option<String> {
    let outage = "If the API server was down, the change may be good, and can be retried";
    match contact(step, at).map(|contact| &contact.lease) {
        None => Some(format!("a new connection to the API server got no answer. {outage}")),
        Some(Err(error)) => {
            Some(format!("a new connection to the API server failed: {error}. {outage}"))
        }
        Some(Ok(lease)) => {
            // Its time is by this host's clock. One that is yet to come is from before a step of that.
            let age = Duration::try_from(step.now.wall.duration_since(lease.renewed)).ok();
            let is_fresh = age.is_some_and(|age| age < step.now.moment.since(changed_at(step, at)));
            (!is_fresh).then(|| {
                format!("kubelet has not renewed its Lease since the last change. {outage}")
            })
        }
    }
}

/// Each question costs a connection, so there is none while no renewal is due.
fn ask(step: &mut Step<'_>, at: usize) {
    let (now, reading) = (step.now, &step.state.contact);
    let pause = |contact: &Contact| {
        let Ok(lease) = &contact.lease else { return ASK_AGAIN };
        let age = now.wall.duration_since(lease.renewed).unsigned_abs();
        let age_then = age.saturating_sub(now.moment.since(contact.opened_at));
        match lease.period.checked_sub(age_then) {
            Some(left) => left.max(NEAR_RENEWAL),
            None if age_then < lease.period + ASK_AGAIN => NEAR_RENEWAL,
            None => ASK_AGAIN,
        }
    };
    let due = match reading.asked {
        Some(asked) => Some(asked + ANSWER_PATIENCE),
        None => contact(step, at).map(|contact| contact.opened_at + pause(contact)),
    };
    if due.is_none_or(|time| !step.is_before(time)) {
        step.state.contact.asked = Some(now.moment);
        step.effects.push(Effect::Ask(Question::Contact));
        step.is_before(now.moment + ANSWER_PATIENCE);
    }
}

/// The cause of a rollback at the deadline.
pub fn why_not(step: &Step<'_>, at: usize) -> ResourceReport {
    let within = trial::of(step, at).map(|it| it.confirm_within().to_string()).unwrap_or_default();
    let late = |why: &str| format!("not confirmed within {within}: {why}");
    let of_node = |why: &str| trial::of_node(Reason::Unconfirmed, late(why));
    if step.state.settings.guard_start.is_some() {
        return of_node(
            "no agent was running to confirm it, so the guard on the host rolled it back",
        );
    }
    let revision = step.state.configs[at].in_force.as_ref();
    let is_unreachable = contact(step, at).is_some_and(|contact| contact.lease.is_err());
    match revision
        .and_then(|it| findings::first_unready(step, it))
        .filter(|it| it.resource != trial::NODE || !is_unreachable)
    {
        Some(found) => {
            let is_no_fault = UNDER_WAY.iter().any(|reason| found.reason == reason.as_str());
            let reason =
                if is_no_fault { Reason::Unconfirmed.as_str().to_owned() } else { found.reason };
            ResourceReport { reason, message: late(&found.message), ..found }
        }
        None if step.state.configs[at].needs_reboot(step.records) => {
            of_node("the node has yet to reboot")
        }
        None => of_node(
            &lack(step, at).unwrap_or_else(|| "its health checks have not passed".to_owned()),
        ),
    }
}
