//! Why a node is not Ready: a reason for every node, and words for the few that status names.

use hostconfig_crds::{
    config_status::{FleetReason as Reason, NodeNote},
    host_state::Phase,
};

use super::{
    Pass,
    dependencies::Unmet,
    disruption::DrainWait,
    host::Host,
    progress::Progress,
    rollout::Rollout,
    survey::{Place, Step, Wait},
};
use crate::fleet::Eviction;

/// None where the node is done.
pub fn reason(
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
            Wait::Budget | Wait::Halted | Wait::Stalled => Reason::WaitingForBudget,
            Wait::Preparing if place.selected => Reason::Progressing,
            Wait::Preparing => Reason::Removing,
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
            _ => Reason::Draining,
        }
    } else if rollout.halted || matches!(place.step, Step::Wait(Wait::Budget | Wait::Canary)) {
        Reason::WaitingForBudget
    } else if host.spec().failed_drain.is_some() {
        Reason::DrainTimedOut
    } else if target.is_in_window(&pass.clock) {
        Reason::DrainQueued
    } else {
        Reason::WaitingForWindow
    }
}

pub fn note(
    pass: &Pass<'_>,
    rollout: &Rollout<'_>,
    place: &Place<'_>,
    host: &Host<'_>,
    reason: Reason,
) -> NodeNote {
    let cause = host.report(rollout.target.name).and_then(|report| report.cause.as_deref());
    let (node, ours) = (host.name.to_owned(), reason.as_str().to_owned());
    match (reason, cause) {
        (
            Reason::NodeFailing | Reason::Conflict | Reason::Progressing | Reason::Removing,
            Some(cause),
        ) => NodeNote {
            node,
            resource: cause.resource.clone(),
            reason: cause.reason.clone(),
            message: cause.message.clone(),
        },
        (Reason::ProgressDeadlineExceeded, _) => {
            let last = match cause {
                _ if !host.node.ready => "the Node is not Ready: repair it or delete it",
                Some(cause) => &cause.message,
                None => "its agent has not answered: check the agent's pod on the node",
            };
            let deadline = rollout.target.deadline();
            let message = format!("not done within progressDeadline ({deadline}); {last}");
            let resource = cause.and_then(|cause| cause.resource.clone());
            NodeNote { node, resource, reason: ours, message }
        }
        _ => {
            let message = message(pass, rollout, place, host, reason);
            NodeNote { node, resource: None, reason: ours, message }
        }
    }
}

fn message(
    pass: &Pass<'_>,
    rollout: &Rollout<'_>,
    place: &Place<'_>,
    host: &Host<'_>,
    reason: Reason,
) -> String {
    let (name, spec) = (host.name, rollout.target.spec);
    let words = match (reason, place.step) {
        (Reason::WriteRefused, _) => pass.fleet.refused_hosts.get(name).map_or("", String::as_str),
        (Reason::NodeDown, _) if host.spec().drain.is_some() => {
            "is drained and not Ready; if it does not come back, repair it or delete the Node"
        }
        (Reason::NodeDown, _) => {
            "went down after it was admitted, and keeps its slot; repair it or delete the Node"
        }
        (Reason::NodeUnreachable, _) => "is not Ready, and is skipped until it is",
        (Reason::NodePaused, _) if spec.suspend => "is left alone while spec.suspend is set",
        (Reason::NodePaused, _) if host.is_paused(rollout.target.name) => {
            "is paused; remove the Node's hostconfig.dev/paused annotation to resume"
        }
        (Reason::NodePaused, _) => "is paused; remove /etc/hostconfig/paused on the host to resume",
        (Reason::Draining | Reason::DrainBlocked, _) => match pass.fleet.evictions.get(name) {
            Some(Eviction::Blocked(why) | Eviction::Terminating(why)) => why,
            _ => "is being drained",
        },
        (Reason::DrainTimedOut, _) if let Some(failed) = &host.spec().failed_drain => {
            let (when, why) = (failed.retry_at.0, &failed.message);
            return format!("its drain timed out, and is tried again from {when}: {why}");
        }
        (Reason::DrainQueued, _) => match host.drain_wait {
            Some(DrainWait::Limit(other)) => {
                return format!("waits to be drained until {other} is back (drain.maxConcurrent)");
            }
            Some(DrainWait::ControlPlane(other)) => {
                return format!("waits to be drained until control-plane node {other} is back");
            }
            None => "waits to be drained",
        },
        (Reason::WaitingForWindow, _) => "needs a drain, and waits for spec.maintenanceWindows",
        (Reason::WaitingForUncordon, _) => "is done, and stays cordoned until all in its drain is",
        (Reason::WaitingForMinReady, _) => "is done, and has to stay so for rollout.minReady",
        (Reason::WaitingForDependency, Step::Wait(Wait::Dependency(dependency, why))) => {
            let why = match why {
                Unmet::Missing => "does not exist; create it, or remove it from spec.dependsOn",
                Unmet::NotSelecting => "does not select this node; change one of the selectors",
                Unmet::Stalled => "is Stalled; see its status",
                Unmet::NotReady => "is not yet Ready on this node",
            };
            return format!("waits for config {dependency}, which {why}");
        }
        (Reason::HostStateUnreadable, _) => {
            "its HostState can't be read; upgrade the controller, or delete the HostState"
        }
        (Reason::AgentTooOld, _) => "its agent can't read this revision; upgrade the agent",
        (Reason::WaitingForAgent, _) => "no agent has reported; check the agent's pod on the node",
        (Reason::WaitingForCanary, _) => "waits for the nodes in rollout.canary",
        (Reason::WaitingForBudget, _) if rollout.halted => "is held back by the halted rollout",
        (Reason::WaitingForBudget, _) => {
            return format!("waits for a slot (at most {} at once)", rollout.budget);
        }
        (_, Step::Wait(Wait::Preparing)) => "is about to be admitted",
        _ => "waits for its agent to answer; if this lasts, check the agent's pod on the node",
    };
    words.to_owned()
}
