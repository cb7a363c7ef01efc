//! Having resources looked at, and taking in what was found.

use hostconfig_crds::reason::Reason;

use super::{
    admit::admit,
    due::{self},
    effect::{Check, CheckItem, Triggers, Work},
    input::{Checked, CheckedItem},
    outcome,
    resource::{ResourceState, Role, Status},
    revision::{Awaited, PendingCheck, Phase, Turn, check_item},
    state::{ResourceIndex, Step},
};
use crate::{kinds::Verdict, model::problem::Problem};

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
