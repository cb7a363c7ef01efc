//! Where one node stands in one config's rollout, before any slot is handed out.

use std::time::Duration;

use hostconfig_crds::{
    host_config::Mode,
    host_state::{Admission, Phase},
    revision::{ANSWERS_FORMAT, ROLLBACK_FORMAT},
};

use super::{
    blame, dependencies,
    host::{Host, Presence},
    orders,
    pass::Pass,
    place::{Change, Place, Step, Wait},
    presence,
    progress::{self, Progress},
    removal,
    target::{Revision, Target},
};
use crate::fleet::Node;

/// How long a new HostState may be without its agent's word before the node is passed over.
const AGENT_START: Duration = Duration::from_secs(60);
/// Lets a spec and the sources that are applied with it become one revision.
const SOURCES_SETTLE: Duration = Duration::from_millis(500);

pub fn host<'a>(pass: &Pass<'a>, name: &'a str, node: &'a Node) -> Host<'a> {
    let mut host = Host::new(pass.fleet, name, node);
    host.presence = presence::of(pass, &host);
    orders::prepare(pass, &mut host);
    host
}

/// Also makes the changes that touch no host: new settings, entering Audit, and dropping an entry.
pub fn place<'a>(
    pass: &Pass<'a>,
    target: &Target<'a>,
    index: usize,
    host: &mut Host<'a>,
) -> Option<Place<'a>> {
    let selected = target.selects(host);
    let silent = host.presence == Presence::Gone;
    let mut place =
        Place { host: index, stands_for: host.stands_for, selected, silent, ..Place::default() };
    if host.is_unreadable() {
        return selected.then_some(Place { step: Step::Wait(Wait::Unreadable), ..place });
    }
    if !selected && removal::is_retained(pass, target, host) {
        orders::drop_entry(host, target.name);
    }
    orders::refresh(pass, target, host);
    orders::refresh_scan(target, host, selected);
    if !target.enforces() {
        enter_audit(pass, target, host, selected);
    }

    let entry = host.entry(target.name);
    let assignment = entry.and_then(|entry| entry.assignment);
    if let Some(entry) = entry {
        let progress = progress::of(target, host, entry, &pass.clock);
        let budgeted = entry.admission != Admission::Joined || progress.is_failure();
        let audit = assignment.is_some_and(|assignment| assignment.mode == Mode::Audit);
        // A deletion waits for a node that is down only while our own work may be the cause.
        let ours = assignment.is_none() || host.is_granted(entry.id);
        let dead = target.config.deleting && !host.node.ready && (!ours || progress.is_failure());
        // One that has failed is first sent the revert, which may bring it back.
        let curable = assignment.is_some() && progress.is_failure();
        let progress = if dead && !curable { Progress::Skipped } else { progress };
        let unheard = silent
            && entry.admission == Admission::Unreachable
            && host.report(target.name).is_none()
            && pass.clock.has_passed(entry.assigned_at, blame::TIME_TO_ANSWER);
        let progress = if unheard { Progress::Skipped } else { progress };
        let unfinished = if silent && matches!(progress, Progress::Done | Progress::Soaking) {
            // The revision that is rolling out may be what ended the agent.
            assignment.is_some_and(|it| selected && target.is_met_by(it, host.node))
                && !blame::is_proven(target, host)
        } else {
            progress.is_unfinished()
        };
        // Every host may ask for a reboot at once, and wait for a window. Each takes a slot with its drain.
        let is_in_line = progress == Progress::NeedsDrain
            && target.spec.updates.is_some()
            && blame::is_proven(target, host)
            && !host.is_out(pass.fleet);
        place.holds_slot = unfinished && budgeted && !audit && !is_in_line;
        place.progress = Some(progress);
    }
    // A slot is not free until the write that frees it is known to stand.
    let releasing = !target.config.deleting && host.may_still_work_on_replaced(target.name);
    place.holds_slot |= releasing;
    place.step = match assignment {
        Some(assignment) if selected && target.is_met_by(assignment, host.node) => Step::Stay,
        _ if selected => match target.update {
            _ if target.problem.is_some() => Step::Wait(Wait::Stalled),
            Some(update) => step(pass, target, host, &place, Change::Assign(update)),
            None => Step::Wait(Wait::Preparing),
        },
        Some(_) if target.problem.is_some() && !target.config.deleting => Step::Wait(Wait::Stalled),
        Some(_) => step(pass, target, host, &place, Change::Remove),
        None if entry.is_none() && releasing => Step::Wait(Wait::Preparing),
        None if place.progress? == Progress::Done => {
            orders::drop_entry(host, target.name);
            return None;
        }
        None => Step::Stay,
    };
    Some(place)
}

/// Enforcing stops at once, even where the latest revision can't be given.
fn enter_audit<'a>(pass: &Pass<'a>, target: &Target<'a>, host: &mut Host<'a>, selected: bool) {
    if host.assignment(target.name).is_none_or(|assignment| assignment.mode == Mode::Audit) {
        return;
    }
    let latest = target.update.filter(|update| {
        selected
            && target.problem.is_none()
            && !is_too_old(target, host, *update)
            && !target.spec.suspend
    });
    match latest {
        Some(update) => orders::give(pass, target, host, Change::Assign(update), Admission::Slot),
        None => orders::switch_to_audit(pass, target, host),
    }
}

fn step<'a>(
    pass: &Pass<'a>,
    target: &Target<'a>,
    host: &Host<'a>,
    place: &Place<'a>,
    change: Change<'a>,
) -> Step<'a> {
    let reports_pause = host.last_report(target.name).is_some_and(|it| it.phase == Phase::Paused);
    let agent_is_late = || {
        host.agent().is_none()
            && host.state.is_some_and(|it| pass.clock.has_passed(it.meta.created, AGENT_START))
    };
    // A failure may be what took the node down, and its agent may live to take the fix.
    let wait = if !host.node.ready && !place.has_failed() {
        Some(Wait::Unreachable)
    } else if target.spec.suspend || host.is_paused(target.name) || reports_pause {
        Some(Wait::Paused)
    } else if agent_is_late() {
        Some(Wait::NoAgent)
    } else if host.presence != Presence::Here && target.enforces() && !place.has_failed() {
        Some(Wait::AgentAway)
    } else if let Change::Assign(revision) = change {
        obstacle(pass, target, host, revision, false)
    } else {
        None
    };
    let preparing = || {
        let resolution = target.resolution;
        (!resolution.sources.is_empty() && !pass.clock.has_passed(resolution.since, SOURCES_SETTLE))
            || removal::must_wait(pass, target, host, change)
    };
    wait.or_else(|| preparing().then_some(Wait::Preparing)).map_or(Step::Take(change), Step::Wait)
}

/// What keeps a node from this revision, slot or no slot.
pub fn obstacle<'a>(
    pass: &Pass<'a>,
    target: &Target<'a>,
    host: &Host<'a>,
    revision: Revision<'a>,
    joining: bool,
) -> Option<Wait<'a>> {
    if is_too_old(target, host, revision) {
        return Some(Wait::AgentTooOld);
    }
    dependencies::unmet(pass, target, host, joining).map(|(name, why)| Wait::Dependency(name, why))
}

fn is_too_old(target: &Target<'_>, host: &Host<'_>, revision: Revision<'_>) -> bool {
    let for_rollback = target.rolls_back_after().map_or(0, |_| ROLLBACK_FORMAT);
    let validates = target.config.plan_copy.as_ref().is_some_and(|copy| copy.validate);
    let needed =
        revision.stored.format.max(for_rollback).max(if validates { ANSWERS_FORMAT } else { 0 });
    host.agent().is_some_and(|agent| agent.format < needed)
}
