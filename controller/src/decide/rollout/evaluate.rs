//! Works out one node's progress and next step in one config's rollout, before any slot is handed out.

use std::time::Duration;

use hostconfig_crds::{host_config::Mode, host_state::Admission};

use super::{
    attribution,
    dependencies::{self, Unmet},
    entries,
    member::{Change, Member, NextStep, Wait},
    moves, presence,
    progress::{self, Progress},
    removal,
};
use crate::decide::{
    host::{Host, Presence},
    pass::Pass,
    target::{Revision, Target},
};
use crate::fleet::Node;

/// How long the rollout waits for an agent's first report before it skips the node.
const AGENT_START: Duration = Duration::from_secs(60);
/// A short delay, so that a spec and the sources that are applied with it are rolled out as one revision.
const SOURCES_SETTLE: Duration = Duration::from_millis(500);

pub fn load_host<'a>(pass: &Pass<'a>, name: &'a str, node: &'a Node) -> Host<'a> {
    let mut host = Host::new(pass.fleet, name, node);
    host.presence = presence::of(pass, &host);
    entries::sync_with_node(pass, &mut host);
    host
}

/// Returns `None` if the node has no part in the rollout. Also makes the edits that need no slot: updating
/// settings, switching to Audit, and dropping an entry.
pub fn evaluate<'a>(
    pass: &Pass<'a>,
    target: &Target<'a>,
    index: usize,
    host: &mut Host<'a>,
) -> Option<Member<'a>> {
    let selected = target.selects(host);

    let mut member = Member { host: index, weight: host.weight, selected, ..Member::default() };
    member.agent_is_gone = host.presence == Presence::Gone;
    if host.is_unreadable() {
        return selected
            .then_some(Member { next_step: NextStep::Wait(Wait::Unreadable), ..member });
    }
    if !selected && removal::is_retained(pass, target, host) {
        entries::drop_entry(host, target.name);
    }
    entries::refresh_settings(pass, target, host);
    entries::refresh_scan(target, host, selected);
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
        let ours = assignment.is_none() || host.is_drained_for(target.name);
        let dead = target.config.deleting && !host.node.ready && (!ours || progress.is_failure());
        // A node that has failed is not skipped until it has been sent the revert, which may bring it back.
        let needs_revert = assignment.is_some() && progress.is_failure();
        let progress = if dead && !needs_revert { Progress::Skipped } else { progress };
        let never_answered = member.agent_is_gone
            && entry.admission == Admission::Unreachable
            && host.report(target.name).is_none()
            && pass.clock.has_passed(entry.assigned_at, attribution::TIME_TO_ANSWER);
        let progress = if never_answered { Progress::Skipped } else { progress };
        let unfinished = if member.agent_is_gone
            && matches!(progress, Progress::Done | Progress::AwaitingMinReady)
        {
            // The node keeps its slot, because the revision that is rolling out may have killed the agent.
            assignment.is_some_and(|it| selected && target.is_met_by(it, host.node))
                && !target.is_proven_on(host)
        } else {
            progress.is_unfinished()
        };
        // All hosts may be waiting for a reboot at once, so each takes a slot only when its drain starts.
        let is_in_line = progress == Progress::NeedsDrain
            && target.spec.updates.is_some()
            && target.is_proven_on(host)
            && !host.is_out_of_service(pass.fleet);
        member.holds_slot = unfinished && budgeted && !audit && !is_in_line;
        member.progress = Some(progress);
    }
    // A slot is not free until the API server has confirmed the write that frees it.
    let releasing = !target.config.deleting && host.may_still_work_on_replaced(target.name);
    member.holds_slot |= releasing;
    member.next_step = match assignment {
        Some(assignment) if selected && target.is_met_by(assignment, host.node) => NextStep::Stay,
        _ if selected => match target.update {
            _ if target.problem.is_some() => NextStep::Wait(Wait::Stalled),
            Some(update) => next_step(pass, target, host, &member, Change::Assign(update)),
            None => NextStep::Wait(Wait::Preparing),
        },
        Some(_) if target.problem.is_some() && !target.config.deleting => {
            NextStep::Wait(Wait::Stalled)
        }
        Some(_) => next_step(pass, target, host, &member, Change::Remove),
        None if entry.is_none() && releasing => NextStep::Wait(Wait::Preparing),
        None if member.progress? == Progress::Done => {
            entries::drop_entry(host, target.name);
            return None;
        }
        None => NextStep::Stay,
    };
    Some(member)
}

/// Switches an enforced assignment to Audit at once, even if the node can't be given the latest revision.
fn enter_audit<'a>(pass: &Pass<'a>, target: &Target<'a>, host: &mut Host<'a>, selected: bool) {
    if host.assignment(target.name).is_none_or(|assignment| assignment.mode == Mode::Audit) {
        return;
    }
    let may_update = selected && target.problem.is_none() && !target.spec.suspend;
    match target.update {
        Some(update) if may_update && !is_too_old(target, host, update) => {
            entries::set_entry(pass, target, host, Change::Assign(update), Admission::Slot);
        }
        _ => entries::switch_to_audit(pass, target, host),
    }
}

fn next_step<'a>(
    pass: &Pass<'a>,
    target: &Target<'a>,
    host: &Host<'a>,
    member: &Member<'a>,
    change: Change<'a>,
) -> NextStep<'a> {
    let agent_is_late = || {
        host.agent().is_none()
            && host.state.is_some_and(|it| pass.clock.has_passed(it.meta.created, AGENT_START))
    };
    // A failed node is not skipped when it is down, because its agent may still be able to apply the fix.
    let wait = if !host.node.ready && !member.has_failed() {
        Some(Wait::Unreachable)
    } else if target.spec.suspend || host.is_paused(target.name) || host.reports_pause(target.name)
    {
        Some(Wait::Paused)
    } else if agent_is_late() {
        Some(Wait::NoAgent)
    } else if host.presence != Presence::Here && target.enforces() && !member.has_failed() {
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
    // The way back from a failure waits for no other config.
    let may_wait = !member.has_failed() && target.undone_to.is_none();
    let heir = || if may_wait { moves::awaited_heir(pass, target, host, change) } else { None };
    match wait.or_else(|| heir().map(|name| Wait::Dependency(name, Unmet::Heir))) {
        Some(wait) => NextStep::Wait(wait),
        None if preparing() => NextStep::Wait(Wait::Preparing),
        None => NextStep::Take(change),
    }
}

/// What prevents the node from getting this revision, even if a slot is free.
pub fn obstacle<'a>(
    pass: &Pass<'a>,
    target: &Target<'a>,
    host: &Host<'a>,
    revision: Revision<'a>,
    joining: bool,
) -> Option<Wait<'a>> {
    // A node that needs a slot is checked when its turn comes, so that an upgrade skips no canary or zone.
    if (joining || !target.enforces()) && is_too_old(target, host, revision) {
        return Some(Wait::AgentTooOld);
    }
    dependencies::unmet(pass, target, host, joining).map(|(name, why)| Wait::Dependency(name, why))
}

pub fn is_too_old(target: &Target<'_>, host: &Host<'_>, revision: Revision<'_>) -> bool {
    let validates = target.config.plan_copy.as_ref().is_some_and(|copy| copy.validate);
    // An audit reverts nothing, and a one-off has only one revision, so neither needs its removal policy.
    let policy = target.spec.removal_policy();
    let needs_policy = target.enforces() && target.config.one_off.is_none();
    let has_new_settings = validates
        || target.rolls_back_after().is_some()
        || (needs_policy && host.readable_policy(policy) != policy);
    host.agent().is_some_and(|agent| agent.format < revision.stored.format)
        || (has_new_settings && host.agent_is_outdated())
}
