//! Decides whether a resource is to be checked now.

use std::time::Duration;

use hostconfig_crds::reason::Reason;

use super::pass::Pass;
use crate::{
    model::{Moment, Problem},
    plan::{
        configs::{At, Config, ResourceState, Status},
        node::Lock,
    },
};

pub const LOCK_TIMEOUT: Duration = Duration::from_secs(300);

/// If the resource only becomes due at a later time, the timer is set for that time.
/// `has_job` says whether a foreground script or a package transaction is running.
pub fn is_due(pass: &mut Pass, at: At, has_job: bool) -> bool {
    let (resource, now) = (&pass.configs[at], pass.cx.now);
    // A script's `check` can't run during a job, and there is nothing else to learn of a script that is Ready.
    if has_job && resource.desired().has_check() && resource.is_ready() {
        return false;
    }
    let time = match &resource.status {
        _ if resource.dirty => return true,
        Status::Pending | Status::Blocked(_) => return true,
        Status::Ready(_) | Status::Finished => return false,
        Status::Failed => resource.failure.as_ref().map(|failure| failure.retry_at),
        Status::Waiting(wait) => match wait.reason {
            Reason::Queued => return !has_job,
            Reason::WaitingForDrain => {
                return pass.node.is_drained_for(pass.cx, &pass.configs[at.config]);
            }
            Reason::WaitingForPackageLock => {
                return is_locked_out_too_long(resource, now.moment)
                    || pass.node.package_lock.state(pass.cx) == Lock::Free;
            }
            Reason::Contested => resource.repairs.holds_until(now),
            Reason::Applying | Reason::Settling | Reason::FileBusy => Some(resource.poll_at),
            // The resource waits for a job. The end of that job marks it as dirty.
            _ => return false,
        },
    };
    let Some(time) = time.filter(|time| *time > now.moment) else { return true };
    pass.cx.wake_at(time);
    false
}

pub fn is_locked_out_too_long(resource: &ResourceState, now: Moment) -> bool {
    resource.locked_out_since.is_some_and(|since| now.since(since) > LOCK_TIMEOUT)
}

/// Whether the walk must stop at the resource for now. That is so while a commit touches the resource, and
/// while a config that shares it, and might win a conflict, is still being rendered after a restart.
pub fn is_in_use(pass: &Pass, at: At) -> bool {
    let resource = &pass.configs[at];
    let mut loading =
        pass.configs.iter().filter(|it| it.in_force.is_none() && it.rendering.is_some());
    let shares = |config: &Config| {
        resource.claims.iter().any(|id| pass.cx.records.ledger.claim(&config.name, id).is_some())
    };
    pass.batches.is_touching(resource.id())
        || (!resource.traits().per_config && loading.any(shares))
}

/// Whether to pass over a resource that is due. If it is postponed for another config, its status says so.
pub fn postpone(pass: &mut Pass, at: At, has_job: bool) -> bool {
    let (resource, traits) = (&pass.configs[at], pass.configs[at].traits());
    if traits.per_config {
        // The script of a config that is being removed would be stopped as soon as it started.
        return traits.starts_job && pass.configs[at.config].is_removal() && resource.is_declared();
    }
    if !traits.answers_triggers || has_job {
        return false;
    }
    let Some(other) = may_yet_trigger(pass, at) else { return false };
    let message = format!("waiting for the config {}, which may restart the unit too", other.name);
    let resource = &mut pass.configs[at];
    resource.deferred_since.get_or_insert(pass.cx.now.moment);
    resource.status = Status::Waiting(Problem::new(Reason::Queued, message));
    pass.configs[at.config].has_postponed = true;
    true
}

/// Finds another config whose walk may still trigger the unit, so that the unit can wait and restart only once.
/// A repair never waits, and a unit doesn't wait for a walk that began after it started waiting.
fn may_yet_trigger<'a>(pass: &'a Pass, at: At) -> Option<&'a Config> {
    let (unit, records) = (&pass.configs[at], &*pass.cx.records);
    let is_triggered = records.journal.of(at.config).triggers.contains_key(unit.id());
    if unit.in_flight.is_some() || (!is_triggered && unit.has_been_reached(records, at.config)) {
        return None;
    }
    let notifies = |other: &ResourceState| {
        other
            .notifies
            .iter()
            .any(|(target, _)| target == unit.id() || unit.aliases.contains(target))
    };
    pass.configs.iter().filter(|config| *config.name != *at.config).find(|config| {
        let Some(walk) = config.walk() else { return false };
        let Some(awaited) = &walk.awaited else { return false };
        let checked = awaited.check.as_ref().map_or(&[][..], |check| &check.positions);
        let is_open = |position: usize, it: &ResourceState| {
            it.status == Status::Pending
                || checked.contains(&position)
                || (position >= walk.position && !it.is_at_rest())
        };
        unit.deferred_since.is_none_or(|since| walk.began <= since)
            && config.resources().iter().enumerate().any(|(at, it)| notifies(it) && is_open(at, it))
    })
}
