//! Why a node is not Ready, as one reason.

use hostconfig_crds::{config_status::FleetReason as Reason, host_state::Phase};

use super::{
    host::{DrainWait, Host},
    pass::Pass,
    place::{Place, Step, Wait},
    progress::Progress,
    rollout::Rollout,
};
use crate::fleet::Eviction;

/// None where the node is done.
pub fn of(
    pass: &Pass<'_>,
    rollout: &Rollout<'_>,
    place: &Place<'_>,
    host: &Host<'_>,
) -> Option<Reason> {
    if place.is_done() {
        return None;
    }
    let at_work = place.is_current() || place.holds_slot;
    let retrying =
        || host.report(rollout.target.name).is_some_and(|it| it.phase == Phase::Retrying);
    Some(match (place.progress, place.step) {
        (Some(Progress::Failed), _) => Reason::NodeFailing,
        (Some(Progress::Overdue), _) => Reason::ProgressDeadlineExceeded,
        (Some(Progress::Lost), _) => Reason::NodeLost,
        (_, Step::Wait(Wait::NoAgent)) if place.silent => Reason::WaitingForAgent,
        _ if place.silent => Reason::AgentDown,
        (Some(Progress::Conflict), _) => Reason::Conflict,
        _ if place.holds_slot && !host.node.ready => Reason::NodeDown,
        (Some(Progress::Skipped), _) | (_, Step::Wait(Wait::Unreachable)) => {
            Reason::NodeUnreachable
        }
        _ if pass.fleet.refused_hosts.contains_key(host.name) => Reason::WriteRefused,
        (Some(Progress::Paused), _) => Reason::NodePaused,
        (Some(Progress::NeedsDrain), _) if at_work => drain_reason(pass, rollout, place, host),
        (Some(Progress::Drained), _) => Reason::WaitingForUncordon,
        (Some(Progress::Soaking), _) if at_work => Reason::WaitingForMinReady,
        (Some(Progress::Working), _) if retrying() => Reason::NodeFailing,
        (_, Step::Wait(wait)) if !at_work => match wait {
            Wait::Dependency(..) => Reason::WaitingForDependency,
            Wait::Paused => Reason::NodePaused,
            Wait::Unreachable => Reason::NodeUnreachable,
            Wait::Unreadable => Reason::HostStateUnreadable,
            Wait::NoAgent => Reason::WaitingForAgent,
            Wait::AgentTooOld => Reason::AgentTooOld,
            Wait::Canary => Reason::WaitingForCanary,
            Wait::Soak => Reason::CanarySoaking,
            Wait::Zone(_) => Reason::WaitingForZone,
            Wait::Gate(_) => Reason::WaitingForGate,
            Wait::Budget | Wait::Halted | Wait::Stalled => Reason::WaitingForBudget,
            Wait::Preparing | Wait::AgentAway if place.selected => Reason::Progressing,
            Wait::Preparing | Wait::AgentAway => Reason::Removing,
        },
        _ if place.selected => Reason::Progressing,
        _ => Reason::Removing,
    })
}

fn drain_reason(
    pass: &Pass<'_>,
    rollout: &Rollout<'_>,
    place: &Place<'_>,
    host: &Host<'_>,
) -> Reason {
    let target = rollout.target;
    let id = host.entry(target.name).map(|entry| entry.id);
    let mut draining = host.spec().drain.iter().flat_map(|drain| &drain.assignments);
    if draining.any(|listed| Some(listed.as_str()) == id) {
        match pass.fleet.evictions.get(host.name) {
            Some(Eviction::Blocked(_)) => Reason::DrainBlocked,
            Some(Eviction::Awaiting(_)) => Reason::WaitingForPods,
            _ => Reason::Draining,
        }
    } else if matches!(place.step, Step::Wait(Wait::Gate(_)))
        || matches!(host.drain_wait, Some(DrainWait::Gate(Some(_))))
    {
        Reason::WaitingForGate
    } else if matches!(place.step, Step::Wait(Wait::Zone(_)))
        || matches!(host.drain_wait, Some(DrainWait::Zone(_)))
    {
        Reason::WaitingForZone
    } else if rollout.halted
        || matches!(place.step, Step::Wait(wait) if wait.is_for_turn())
        || host.drain_wait == Some(DrainWait::Budget)
    {
        Reason::WaitingForBudget
    } else if host.spec().failed_drain.is_some() {
        Reason::DrainTimedOut
    } else if target.is_in_window(&pass.clock) {
        Reason::DrainQueued
    } else {
        Reason::WaitingForWindow
    }
}
