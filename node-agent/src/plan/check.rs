//! Having resources looked at, and deciding whether each change that they need may go ahead.

use hostconfig_crds::{reason::Reason, resources::Disruption};

use super::{
    due::{self, LOCK_PATIENCE},
    effect::{Check, CheckItem, Triggers, Work},
    grant,
    input::{Checked, CheckedItem},
    outcome, package_lock,
    resource::{InFlight, ResourceState, Role, Status},
    revision::{Awaited, PendingCheck, Phase, Turn, check_item},
    state::{ResourceIndex, Step},
};
use crate::{
    kinds::{Action, Change, Verdict},
    model::{journal::RebootStage, problem::Problem},
};

/// Asks about the resource at the walk's position, and as many after it as can't depend on the answer.
pub fn start(step: &mut Step<'_>, at: usize, turn: Turn) {
    let (writer, config) = (step.writer(), step.name(at));
    let positions = row(step, at, turn, writer.is_some());
    let Some(revision) = &mut step.state.configs[at].in_force else { return };
    let reboot_for = &step.records.journal.of(&config).reboot_for;
    let item = |position: &usize| {
        let resource = &mut revision.resources[*position];
        (resource.dirty, resource.deferred_since) = (false, None);
        CheckItem {
            observes: writer.is_none() || !resource.desired().has_check(),
            asks_reboot: reboot_for.get(resource.id()) == Some(&false),
            ..check_item(resource, step.records, &config, Triggers::Recorded)
        }
    };
    let items = positions.iter().map(item).collect();
    let stops_at_change = turn.1 == Phase::OneByOne && writer.is_none();
    let revision_digest = revision.digest.clone();
    let check = Check {
        kind: turn.0,
        config,
        revision_digest,
        enforcing: true,
        stops_at_change,
        wants_diffs: false,
        validates: false,
        items,
    };
    let ticket = step.start(Work::Check(check));
    if let Some(walk) = step.state.configs[at].walk_mut() {
        let check = PendingCheck { positions, outdated: Default::default(), writer };
        walk.awaited = Some(Awaited { ticket, turn, check: Some(check) });
    }
}

/// Those that need no look are passed over, and the first that needs one of its own ends the row.
fn row(step: &mut Step<'_>, at: usize, turn: Turn, has_writer: bool) -> Vec<usize> {
    let Some(walk) = step.state.configs[at].walk_mut() else { return Vec::new() };
    let (first, limit) =
        (walk.position, if turn.1 == Phase::OneByOne { walk.stride } else { usize::MAX });
    let is_plain = |it: &ResourceState| {
        !it.desired().has_check() && it.aliases.is_empty() && it.role == Role::Declared
    };
    let mut positions = vec![first];
    for position in first + 1..step.state.configs[at].resources().len() {
        let all = step.state.configs[at].resources();
        let (head, next) = (&all[first], &all[position]);
        let is_alike = next.kind() == head.kind()
            && next.role == head.role
            && next.desired().batches() == head.desired().batches();
        let is_independent =
            next.needs.iter().all(|needed| *needed < first && all[*needed].is_ready());
        if positions.len() >= limit || !is_alike || !is_independent || next.yields() {
            break;
        }
        if matches!(next.status, Status::Ready(_)) && !next.dirty {
            continue;
        }
        let index = (at, position);
        if !is_plain(head)
            || !is_plain(next)
            || next.is_decided()
            || !due::is_due(step, index, has_writer)
            || due::is_in_use(step, index)
            || due::put_off(step, index, has_writer)
        {
            break;
        }
        positions.push(position);
    }
    positions
}

pub fn take(step: &mut Step<'_>, at: usize, Checked { items, package_lock_holder }: Checked) {
    let Some(walk) = step.state.configs[at].walk_mut() else { return };
    let Some(check) = walk.awaited.take().and_then(|awaited| awaited.check) else { return };
    let (answered, unanswered) = check.positions.split_at(items.len());
    // Unless it has been sent back meanwhile.
    if Some(&walk.position) == answered.first() {
        walk.position = answered.last().map_or(0, |last| last + 1);
    }
    walk.stride = walk.stride.saturating_mul(2);
    let writer = step.writer().or(check.writer);
    for (position, mut item) in answered.iter().copied().zip(items) {
        let watches = std::mem::take(&mut item.watches);
        // What has happened before they were in place is seen by one more look.
        let is_unwatched = item.was_observed
            && step.state.settings.watch
            && step.state.resource_mut((at, position)).note_watches(watches);
        step.state.stale.watchers |= is_unwatched;
        let is_outdated = check.outdated.contains(&position);
        // A follow-up tells of a failure only once, so that is never dropped.
        if is_outdated && item.was_observed {
            step.state.configs[at].return_to(position);
        } else {
            take_item(
                step,
                (at, position),
                item,
                writer.as_deref(),
                package_lock_holder.as_deref(),
            );
            step.state.resource_mut((at, position)).dirty |= is_outdated || is_unwatched;
            step.state.configs[at].wants_walk |= is_outdated || is_unwatched;
        }
    }
    unanswered.iter().for_each(|position| step.state.resource_mut((at, *position)).dirty = true);
}

fn take_item(
    step: &mut Step<'_>,
    index: ResourceIndex,
    item: CheckedItem,
    writer: Option<&str>,
    lock_holder: Option<&str>,
) {
    let resource = step.state.resource(index);
    let verdict = match (item.verdict, writer) {
        (Some(verdict), _) if !item.was_observed || resource.is_made() => verdict,
        (Some(Ok(verdict @ (Verdict::Converged(_) | Verdict::Waiting(_)))), _) => Ok(verdict),
        (Some(verdict), None) => verdict,
        // While a job runs the host is in flux, and a fault may be passing.
        _ => Ok(Verdict::Waiting(Problem::new(Reason::Queued, "waiting for a job to finish"))),
    };
    if resource.role == Role::Declared && item.was_observed && verdict.is_ok() {
        step.records.note_attributes(&resource.claims[0], item.attributes);
    }
    if let Some(is_needed) = item.needs_reboot {
        let id = resource.id().clone();
        let reboot_for =
            &mut step.records.journal.edit().of_mut(step.state.configs[index.0].name()).reboot_for;
        if !is_needed {
            // With no reboot to wait for, a script's check has to pass now.
            reboot_for.remove(&id);
            return step.state.configs[index.0].return_to(index.1);
        }
        reboot_for.insert(id, true);
    }
    match verdict {
        Ok(Verdict::Converged(remark)) => outcome::converged(step, index, remark),
        Ok(Verdict::Waiting(wait)) => outcome::waiting(step, index, wait),
        Ok(Verdict::Change(change)) => admit(step, index, change, lock_holder),
        Err(problem) => outcome::failed(step, index, problem),
    }
}

/// Adds the change to the walk's batch, unless it must wait, or its last failure still stands.
fn admit(
    step: &mut Step<'_>,
    index: ResourceIndex,
    change: Change<Action>,
    lock_holder: Option<&str>,
) {
    let (resource, config) = (step.state.resource(index), step.state.configs[index.0].name());
    let was_tried =
        resource.failure.as_ref().is_some_and(|it| it.tried.as_ref() == Some(&change.summary));
    if was_tried && resource.is_backing_off(step.now) && resource.in_flight.is_none() {
        return outcome::still_failed(step, index);
    }
    let repair = resource.role == Role::Declared
        && !change.routine
        && resource.has_been_reached(step.records, config);
    match hindrance(step, index, &change, repair, lock_holder) {
        Err(problem) => outcome::failed(step, index, problem),
        Ok(Some(wait)) => {
            // A quiet change before this one is over, and must not hide the need for a drain.
            step.state.resource_mut(index).in_flight.take_if(|it| it.is_quiet);
            outcome::waiting(step, index, wait)
        }
        Ok(None) => {
            let resource = step.state.resource_mut(index);
            resource.in_flight = Some(InFlight {
                summary: change.summary.clone(),
                repair,
                is_quiet: change.is_quiet,
                is_made: false,
            });
            (resource.status, resource.locked_out_since) = (Status::Pending, None);
            if let Some(walk) = step.state.configs[index.0].walk_mut() {
                walk.changes.push((index.1, change));
                walk.stride = 1;
            }
        }
    }
}

/// What the change must wait for, or why it fails untried.
fn hindrance(
    step: &mut Step<'_>,
    index: ResourceIndex,
    Change { summary, difference, is_quiet, .. }: &Change<Action>,
    repair: bool,
    lock_holder: Option<&str>,
) -> Result<Option<Problem>, Problem> {
    let (resource, config) = (step.state.resource(index), step.state.configs[index.0].name());
    let (disruption, transacts) =
        (resource.disruption.filter(|_| !is_quiet), resource.traits().transacts);
    if resource.is_made() {
        let values = format!(
            " (found {}; wanted {})",
            difference.found.join(", "),
            difference.wanted.join(", ")
        );
        let values = if difference.found.is_empty() { "" } else { &values };
        return Err(resource.desired().still_differs(&format!("{summary}{values}")));
    }
    if disruption == Some(Disruption::Reboot)
        && !resource.traits().limits_own_reboots
        && step.records.journal.of(config).reboot == RebootStage::Spent
    {
        let message = format!(
            "it wants to {summary} and reboot, but the node has already rebooted for this revision. If the boot undid it, as where /etc is in memory, drop `disruption: Reboot`. Otherwise correct the config, or set its hostconfig.dev/retry annotation to allow one more."
        );
        return Err(Problem::new(Reason::RebootLimit, message).permanent());
    }
    if repair && resource.in_flight.is_none() && resource.repairs.holds_until(step.now).is_some() {
        return Ok(Some(outcome::contested()));
    }
    if disruption.is_some() && !grant::was_confirmed(step, index.0) {
        let message = format!("the node must be drained before the change ({summary})");
        return Ok(Some(Problem::new(Reason::WaitingForDrain, message)));
    }
    let Some(holder) = lock_holder.filter(|_| repair || transacts) else { return Ok(None) };
    package_lock::read(step, Some(holder.to_owned()));
    let resource = step.state.resource_mut(index);
    resource.locked_out_since.get_or_insert(step.now.moment);
    if due::is_locked_out_too_long(resource, step.now.moment) {
        let message = format!(
            "{holder}, and has for over {} minutes. If it is stuck, end it; its lock is never broken.",
            LOCK_PATIENCE.as_secs() / 60
        );
        return Err(Problem::new(Reason::PackageLockTimeout, message));
    }
    Ok(Some(Problem::new(Reason::WaitingForPackageLock, format!("waiting while {holder}"))))
}
