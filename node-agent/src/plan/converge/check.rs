//! Has resources compared with the host, and takes the results.

use hostconfig_crds::reason::Reason;

use super::{admit::admit, due, outcome, pass::Pass};
use crate::{
    kinds::Verdict,
    model::{Problem, Records},
    plan::{
        configs::{At, Awaited, Origin, PendingCheck, Phase, ResourceState, Role, Status, Turn},
        effect::{Check, CheckItem, Ticket, Triggers, Work},
        input::{Checked, CheckedItem},
    },
};

/// The plain request to check a resource, by the records of `config`.
pub fn item(
    resource: &ResourceState,
    records: &Records,
    config: &str,
    triggers: Triggers,
) -> CheckItem {
    CheckItem {
        resource: resource.rendered.clone(),
        // An undo step never answers a trigger.
        triggers: if resource.role.is_undo() { Triggers::Assumed(None) } else { triggers },
        is_declared: resource.is_declared(),
        is_revert: resource.role == Role::Undo(Origin::Ledger),
        is_new: !resource.has_been_reached(records, config),
        attributes: records.notes.attributes.get(&resource.claims[0]).copied().unwrap_or_default(),
        observes: true,
        asks_reboot: false,
        may_quote: false,
        dropped_fields: match records.ledger.entries.get(&resource.claims[0]) {
            Some(entry) if resource.is_declared() => entry.dropped_fields.iter().cloned().collect(),
            _ => Vec::new(),
        },
    }
}

/// Checks the resource at the walk's position, and as many after it as can't depend on the result.
pub fn start(pass: &mut Pass, config: &str, turn: Turn) {
    let has_job = pass.has_exclusive_job();
    let positions = positions(pass, config, turn, has_job);
    let Some(set) = &mut pass.configs[config].in_force else { return };
    let reboot_for = &pass.cx.records.journal.of(config).reboot_for;
    let items = positions.iter().map(|position| {
        let resource = &mut set.resources[*position];
        (resource.dirty, resource.deferred_since) = (false, None);
        CheckItem {
            observes: !has_job || !resource.desired().has_check(),
            asks_reboot: reboot_for.get(resource.id()) == Some(&false),
            ..item(resource, pass.cx.records, config, Triggers::Recorded)
        }
    });
    let check = Check {
        items: items.collect(),
        kind: turn.0,
        config: config.to_owned(),
        revision_digest: set.digest.clone(),
        enforcing: true,
        stops_at_change: turn.1 == Phase::OneByOne && !has_job,
        wants_diffs: false,
        validates: false,
    };
    if let Some(walk) = &mut set.walk {
        let work = pass.cx.start(Work::Check(check));
        let check =
            PendingCheck { positions, outdated: Default::default(), began_during_job: has_job };
        walk.awaited = Some(Awaited { work, turn, check: Some(check) });
    }
}

/// Picks the resources for one check. It skips those that are Ready, and ends before the first resource
/// that needs a check of its own.
fn positions(pass: &mut Pass, config: &str, turn: Turn, has_job: bool) -> Vec<usize> {
    let Some(walk) = pass.configs[config].walk() else { return Vec::new() };
    let limit = if turn.1 == Phase::OneByOne { walk.check_limit } else { None };
    let first = walk.position;
    let is_plain =
        |it: &ResourceState| !it.desired().has_check() && it.aliases.is_empty() && it.is_declared();
    let mut positions = vec![first];
    for position in first + 1..pass.configs[config].resources().len() {
        let all = pass.configs[config].resources();
        let (head, next) = (&all[first], &all[position]);
        let is_alike = next.kind() == head.kind()
            && next.role == head.role
            && next.desired().batches() == head.desired().batches();
        let is_independent =
            next.needs.iter().all(|needed| *needed < first && all[*needed].is_ready());
        if Some(positions.len()) == limit || !is_alike || !is_independent || next.yields() {
            break;
        }
        if matches!(next.status, Status::Ready(_)) && !next.dirty {
            continue;
        }
        let at = At { config, position };
        if !is_plain(head)
            || !is_plain(next)
            || next.is_decided()
            || !due::is_due(pass, at, has_job)
            || due::is_in_use(pass, at)
            || due::postpone(pass, at, has_job)
        {
            break;
        }
        positions.push(position);
    }
    positions
}

pub fn finished(pass: &mut Pass, ticket: Ticket, Checked { items, package_lock_holder }: Checked) {
    let asker = pass.configs.iter_mut().find_map(|config| {
        let awaited = config.walk_mut()?.awaited.take_if(|it| it.work.ticket() == ticket)?;
        Some((config.name.clone(), awaited.check?))
    });
    let Some((config, check)) = asker else { return };
    let Some(walk) = pass.configs[&*config].walk_mut() else { return };
    let (answered, unanswered) = check.positions.split_at(items.len());
    // The walk may have been sent back to an earlier resource meanwhile. In that case it stays there.
    if Some(&walk.position) == answered.first() {
        walk.position = answered.last().map_or(0, |last| last + 1);
    }
    walk.check_limit = walk.check_limit.map(|limit| limit.saturating_mul(2));
    let has_job = check.began_during_job || pass.has_exclusive_job();
    for (&position, mut item) in answered.iter().zip(items) {
        let (at, watches) = (At { config: &config, position }, std::mem::take(&mut item.watches));
        // A new watch misses what happened before it was set up, so the resource is checked once more.
        let set = pass.configs[at.config].in_force.as_mut();
        let has_new_watches = item.was_observed
            && pass.cx.mode.watches()
            && set.is_some_and(|set| set.set_found_watches(position, watches));
        let is_outdated = check.outdated.contains(&position);
        // An outdated observation is dropped. The result of a follow-up is kept, as it reports a failure only once.
        if is_outdated && item.was_observed {
            pass.configs[at.config].return_to(position);
            continue;
        }
        take_result(pass, at, item, has_job, package_lock_holder.as_deref());
        if is_outdated || has_new_watches {
            pass.configs[at].dirty = true;
            pass.configs[at.config].wants_walk = true;
        }
    }
    for &position in unanswered {
        pass.configs[At { config: &config, position }].dirty = true;
    }
}

fn take_result(
    pass: &mut Pass,
    at: At,
    item: CheckedItem,
    has_job: bool,
    lock_holder: Option<&str>,
) {
    let resource = &pass.configs[at];
    let verdict = match item.verdict {
        Some(verdict) if !has_job || !item.was_observed || resource.is_made() => verdict,
        Some(Ok(verdict @ (Verdict::Converged(_) | Verdict::Waiting(_)))) => Ok(verdict),
        // A running job may be half way through changing the host, so a difference or a fault proves nothing.
        _ => Ok(Verdict::Waiting(Problem::new(Reason::Queued, "waiting for a job to finish"))),
    };
    if resource.is_declared() && item.was_observed && verdict.is_ok() {
        pass.cx.records.note_attributes(&resource.claims[0], item.attributes);
    }
    if let Some(needs_reboot) = item.needs_reboot {
        let reboot_for = &mut pass.cx.records.journal.edit().of_mut(at.config).reboot_for;
        if !needs_reboot {
            // With no reboot to wait for, a script's `check` has to pass now, so it is checked again.
            reboot_for.remove(resource.id());
            return pass.configs[at.config].return_to(at.position);
        }
        reboot_for.insert(resource.id().clone(), true);
    }
    match verdict {
        Ok(Verdict::Converged(remark)) => outcome::converged(pass, at, remark),
        Ok(Verdict::Waiting(wait)) => outcome::waiting(pass, at, wait),
        Ok(Verdict::Change(change)) => admit(pass, at, change, lock_holder),
        Err(problem) => outcome::failed(pass, at, problem),
    }
}
