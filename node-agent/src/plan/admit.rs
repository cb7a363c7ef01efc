//! Whether a change that a check has found to be needed may go ahead.

use hostconfig_crds::{reason::Reason, resources::Disruption};

use super::{
    due::{self, LOCK_PATIENCE},
    grant, outcome, package_lock,
    resource::{InFlight, Role, Status},
    state::{ResourceIndex, Step},
};
use crate::{
    kinds::{Action, Change},
    model::{journal::RebootStage, problem::Problem},
};

/// Adds the change to the walk's batch, unless it must wait, or its last failure still stands.
pub fn admit(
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
