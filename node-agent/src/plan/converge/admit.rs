//! Decides whether a change that a check has called for may go ahead.

use hostconfig_crds::{reason::Reason, resources::Disruption};

use super::{
    due::{self, LOCK_TIMEOUT},
    outcome,
    pass::Pass,
};
use crate::{
    kinds::{Action, Change, Difference},
    model::{Problem, journal::RebootStage},
    plan::configs::{At, InFlight, Status},
};

/// Adds the change to the walk's next batch, unless it has to wait or is backing off after a failure.
pub fn admit(pass: &mut Pass, at: At, change: Change<Action>, lock_holder: Option<&str>) {
    let resource = &pass.configs[at];
    let is_backing_off = resource.failure.as_ref().is_some_and(|failure| {
        failure.tried.as_ref() == Some(&change.summary) && failure.retry_at > pass.cx.now.moment
    });
    if is_backing_off && resource.in_flight.is_none() {
        return outcome::still_failed(pass, at);
    }
    let repair = resource.is_declared()
        && !change.routine
        && resource.has_been_reached(pass.cx.records, at.config);
    match obstacle(pass, at, &change, repair, lock_holder) {
        Err(problem) => outcome::failed(pass, at, problem),
        Ok(Some(wait)) => {
            // An earlier change that needed no drain is over, and must not hide that this one needs a drain.
            pass.configs[at].in_flight.take_if(|earlier| earlier.is_quiet);
            outcome::waiting(pass, at, wait)
        }
        Ok(None) => {
            // A routine change follows up on the one before it, as a restart follows an upgrade.
            let is_over = |it: &InFlight| !it.is_quiet && it.summary != change.summary;
            if change.routine && pass.configs[at].in_flight.as_ref().is_some_and(is_over) {
                outcome::report_finished_change(pass, at);
            }
            let (resource, summary) = (&mut pass.configs[at], change.summary.clone());
            resource.in_flight =
                Some(InFlight { summary, repair, is_quiet: change.is_quiet, is_made: false });
            (resource.status, resource.locked_out_since) = (Status::Pending, None);
            if let Some(walk) = pass.configs[at.config].walk_mut() {
                walk.changes.push((at.position, change));
                walk.check_limit = Some(1);
            }
        }
    }
}

/// Returns what the change has to wait for, or an error if the change fails without being tried.
fn obstacle(
    pass: &mut Pass,
    at: At,
    Change { summary, difference, is_quiet, .. }: &Change<Action>,
    repair: bool,
    lock_holder: Option<&str>,
) -> Result<Option<Problem>, Problem> {
    let resource = &pass.configs[at];
    if resource.is_made() {
        let Difference { found, wanted, .. } = difference;
        let values = format!(" (found {}; wanted {})", found.join(", "), wanted.join(", "));
        let values = if found.is_empty() { "" } else { &values };
        return Err(resource.desired().still_differs(&format!("{summary}{values}")));
    }
    let disruption = if *is_quiet { None } else { resource.disruption };
    if disruption == Some(Disruption::Reboot)
        && !resource.traits().limits_own_reboots
        && pass.cx.records.journal.of(at.config).reboot == RebootStage::Spent
    {
        let cause = format!(
            "it wants to {summary} and reboot, but the node has already rebooted for this revision"
        );
        let advice = "If the boot undid it, as where /etc is in memory, drop `disruption: Reboot`. Otherwise correct the config, or set its hostconfig.dev/retry annotation to allow one more.";
        return Err(Problem::new(Reason::RebootLimit, cause).advise(advice).permanent());
    }
    if repair && resource.in_flight.is_none() && resource.repairs.holds_until(pass.cx.now).is_some()
    {
        return Ok(Some(outcome::contested()));
    }
    if disruption.is_some() && !pass.node.was_drained_for(pass.cx, &pass.configs[at.config]) {
        let message = format!("the node must be drained before the change ({summary})");
        return Ok(Some(Problem::new(Reason::WaitingForDrain, message)));
    }
    match lock_holder {
        Some(holder) if repair || resource.traits().transacts => {
            wait_for_lock(pass, at, holder).map(Some)
        }
        _ => Ok(None),
    }
}

fn wait_for_lock(pass: &mut Pass, at: At, holder: &str) -> Result<Problem, Problem> {
    let now = pass.cx.now.moment;
    pass.node.package_lock.update(Some(holder.to_owned()), now);
    pass.configs.walk_all();
    pass.configs[at].locked_out_since.get_or_insert(now);
    if due::is_locked_out_too_long(&pass.configs[at], now) {
        let cause = format!("{holder}, and has for over {} minutes", LOCK_TIMEOUT.as_secs() / 60);
        let advice = "If it is stuck, end it; its lock is never broken.";
        return Err(Problem::new(Reason::PackageLockTimeout, cause).advise(advice));
    }
    Ok(Problem::new(Reason::WaitingForPackageLock, format!("waiting while {holder}")))
}
