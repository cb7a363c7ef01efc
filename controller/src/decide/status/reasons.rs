//! Chooses the one reason that best explains why a node is not Ready.

use hostconfig_crds::{config_status::FleetReason as Reason, host_state::Phase};

use crate::decide::{
    host::{DrainWait, Host},
    pass::Pass,
    rollout::{Member, NextStep, Progress, Rollout, Wait, may_drain_at_any_time},
};
use crate::fleet::Eviction;

/// One node in one rollout, with everything that is needed to explain its state.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub pass: &'a Pass<'a>,
    pub rollout: &'a Rollout<'a>,
    pub member: &'a Member<'a>,
    pub host: &'a Host<'a>,
}

/// Returns `None` if the node is done.
pub fn node_reason(subject: Subject<'_>) -> Option<Reason> {
    let Subject { pass, rollout, member, host } = subject;
    if member.is_done() {
        return None;
    }
    let at_work = member.is_current() || member.holds_slot;
    let retrying =
        || host.report(rollout.target.name).is_some_and(|it| it.phase == Phase::Retrying);
    Some(match (member.progress, member.next_step) {
        (Some(Progress::Failed), _) => Reason::NodeFailing,
        (Some(Progress::Overdue), _) => Reason::ProgressDeadlineExceeded,
        (Some(Progress::Lost), _) => Reason::NodeLost,
        (_, NextStep::Wait(Wait::NoAgent)) if member.agent_is_gone => Reason::WaitingForAgent,
        _ if member.agent_is_gone => Reason::AgentDown,
        (Some(Progress::Conflict), _) => Reason::Conflict,
        _ if member.holds_slot && !host.node.ready => Reason::NodeDown,
        (Some(Progress::Skipped), _) | (_, NextStep::Wait(Wait::Unreachable)) => {
            Reason::NodeUnreachable
        }
        _ if pass.fleet.refused_hosts.contains_key(host.name) => Reason::WriteRefused,
        (Some(Progress::Paused), _) => Reason::NodePaused,
        (Some(Progress::NeedsDrain | Progress::Drained), _)
            if let Some(hook) = host.awaited_hook(rollout.target.name) =>
        {
            let has_failed = hook.failed.is_some()
                || host.spec().failed_drain.as_ref().is_some_and(|it| it.by_hook);
            if has_failed { Reason::HookFailed } else { Reason::RunningHook }
        }
        (Some(Progress::NeedsDrain), _) if at_work => drain_reason(subject),
        (Some(Progress::Drained), _) => Reason::WaitingForUncordon,
        (Some(Progress::AwaitingMinReady), _) if at_work => Reason::WaitingForMinReady,
        (Some(Progress::Working), _) if retrying() => Reason::NodeFailing,
        (_, NextStep::Wait(wait)) if !at_work => match wait {
            Wait::Dependency(..) => Reason::WaitingForDependency,
            Wait::After(..) => Reason::WaitingForConfig,
            Wait::Paused => Reason::NodePaused,
            Wait::Unreachable => Reason::NodeUnreachable,
            Wait::Unreadable => Reason::HostStateUnreadable,
            Wait::NoAgent => Reason::WaitingForAgent,
            Wait::AgentTooOld => Reason::AgentTooOld,
            Wait::Canary => Reason::WaitingForCanary,
            Wait::Soak => Reason::CanarySoaking,
            Wait::Zone(_) => Reason::WaitingForZone,
            Wait::Gate(_) => Reason::WaitingForGate,
            Wait::Window => Reason::WaitingForWindow,
            Wait::ControlPlane(_) => Reason::WaitingForControlPlane,
            Wait::Budget | Wait::Halted | Wait::Stalled => Reason::WaitingForBudget,
            Wait::Preparing | Wait::AgentAway if member.selected => Reason::Progressing,
            Wait::Preparing | Wait::AgentAway => Reason::Removing,
        },
        _ if member.selected => Reason::Progressing,
        _ => Reason::Removing,
    })
}

fn drain_reason(Subject { pass, rollout, member, host }: Subject<'_>) -> Reason {
    let target = rollout.target;
    let id = host.entry(target.name).map(|entry| entry.id);
    let mut draining = host.spec().drain.iter().flat_map(|drain| &drain.assignments);
    if draining.any(|listed| Some(listed.as_str()) == id) {
        match pass.fleet.evictions.get(host.name) {
            Some(Eviction::Blocked(_)) => Reason::DrainBlocked,
            Some(Eviction::Awaiting(_)) => Reason::WaitingForPods,
            _ => Reason::Draining,
        }
    } else if matches!(member.next_step, NextStep::Wait(Wait::Gate(_)))
        || matches!(host.drain_wait, Some(DrainWait::Gate(Some(_))))
    {
        Reason::WaitingForGate
    } else if matches!(member.next_step, NextStep::Wait(Wait::Zone(_)))
        || matches!(host.drain_wait, Some(DrainWait::Zone(_)))
    {
        Reason::WaitingForZone
    } else if matches!(member.next_step, NextStep::Wait(Wait::ControlPlane(_))) {
        Reason::WaitingForControlPlane
    } else if rollout.halted
        || matches!(member.next_step, NextStep::Wait(wait) if wait.is_for_turn())
        || host.drain_wait == Some(DrainWait::Budget)
    {
        Reason::WaitingForBudget
    } else if let Some(failed) = &host.spec().failed_drain {
        if failed.by_hook { Reason::HookFailed } else { Reason::DrainTimedOut }
    } else if may_drain_at_any_time(host, target.name) || target.is_in_window(&pass.clock) {
        Reason::DrainQueued
    } else {
        Reason::WaitingForWindow
    }
}
