//! The messages about the few nodes that a config's status names.

use hostconfig_crds::{
    conditions::api_time,
    config_status::{FleetReason as Reason, NodeNote},
    node_state::AgentReport,
    reason::Reason as AgentReason,
    values,
};

use super::reasons::Subject;
use crate::decide::{
    host::{DrainWait, Host},
    pass::Pass,
    rollout::{NextStep, Soak, Unfinished, Unmet, Wait, suspects, was_sent_fix},
    windows,
    zone::Zone,
};
use crate::fleet::{Cause, Eviction};

const MAX_SUSPECTS: usize = 3;

pub struct Note {
    /// The controller's reason. The reason in `public` may be the agent's.
    pub reason: Reason,
    pub public: NodeNote,
    /// The note on one line, with which a config's condition ends if this node holds the rollout up.
    pub citation: String,
}

pub fn note(subject: Subject<'_>, reason: Reason) -> Note {
    let Subject { pass, rollout, member, host } = subject;
    let report = host.report(rollout.target.name);
    let cause = report.and_then(|report| report.cause.as_deref());
    let unhealthy = report.is_some_and(|report| report.has_reason(AgentReason::NodeUnhealthy));
    let mut note =
        NodeNote { node: host.name.into(), reason: reason.as_str().into(), ..NodeNote::default() };
    let quotes_agent = match reason {
        Reason::NodeFailing | Reason::Conflict | Reason::Progressing | Reason::Removing => true,
        Reason::NodeLost => unhealthy,
        _ => false,
    };
    let mut quoted = None;
    if quotes_agent && let Some(cause) = cause {
        let Cause { resource, reason, message, .. } = cause.clone();
        note = NodeNote { resource, reason, message, ..note };
        quoted = Some(cause);
    } else if reason == Reason::ProgressDeadlineExceeded {
        let last = match cause {
            _ if !host.node.ready => "the Node is not Ready".to_owned(),
            _ if member.agent_is_gone => agent_down(pass, host),
            Some(cause) => {
                quoted = Some(cause);
                cause.message.clone()
            }
            None => "its agent has not answered: check the agent's pod on the node".to_owned(),
        };
        let deadline = rollout.target.deadline();
        note.message = format!("not done within progressDeadline ({deadline}); {last}");
        note.resource = cause.and_then(|cause| cause.resource.clone());
    } else {
        note.message = message(subject, reason);
    }
    add_suspects(subject, &mut note);
    if reason == Reason::NodeFailing && member.agent_is_gone && !unhealthy {
        add_sentence(&mut note, &format!("Since then {}", agent_down(pass, host)));
    }
    if member.has_failed() && host.is_held_by(rollout.target.name) {
        add_sentence(
            &mut note,
            "The node stays cordoned until this config is Ready there, or is taken off the node",
        );
    }
    if let (true, NextStep::Wait(Wait::ControlPlane(peer))) =
        (member.has_failed(), member.next_step)
    {
        add_sentence(&mut note, &format!("The next change waits {}", peer.describe_wait()));
    }
    if let (true, NextStep::Wait(Wait::After(earlier, why))) =
        (member.has_failed(), member.next_step)
    {
        add_sentence(&mut note, &format!("The next change {}", waits_for_config(earlier, why)));
    }
    let citation = match &note.resource {
        Some(resource) if !quoted.is_some_and(|it| it.names_resource) => {
            format!("{}: {resource}: {}", note.node, note.message)
        }
        _ => format!("{}: {}", note.node, note.message),
    };
    Note { reason, public: note, citation }
}

/// For a node that is down or unhealthy, or a service that has failed, names the changes that came just before.
fn add_suspects(Subject { pass, rollout, member, host }: Subject<'_>, note: &mut NodeNote) {
    if !member.has_failed() && member.holds_slot && was_sent_fix(rollout.target, host) {
        return;
    }
    let likeliest = suspects(pass, host, rollout.target.name).into_iter().take(MAX_SUSPECTS);
    note.suspects = likeliest.map(str::to_owned).collect();
    if !note.suspects.is_empty() {
        let changes = host.view().describe_changes(&note.suspects);
        let advice = "correct that change; if it is not the cause, repair or pause the node";
        add_sentence(note, &format!("This came just after the change to {changes}: {advice}"));
    } else if !host.node.ready && member.holds_slot {
        add_sentence(note, "If it does not come back, repair it or delete the Node");
    }
}

fn add_sentence(note: &mut NodeNote, sentence: &str) {
    note.message = format!("{}. {sentence}", note.message.trim_end_matches('.'));
}

fn agent_down(pass: &Pass<'_>, host: &Host<'_>) -> String {
    let agents = &pass.fleet.agents;
    let kubectl = format!("kubectl -n {} describe", agents.namespace);
    let why = match agents.absence(host.name).and_then(|absence| absence.pod.as_ref()) {
        Some(pod) => format!("its pod is not Ready; see: {kubectl} pod {pod}"),
        None => format!("it has no pod; restore the DaemonSet, or see: {kubectl} daemonsets"),
    };
    format!("its agent is down, so nothing is applied or repaired: {why}")
}

fn message(Subject { pass, rollout, member, host }: Subject<'_>, reason: Reason) -> String {
    let (name, spec) = (host.name, rollout.target.spec);
    let report = host.report(rollout.target.name);
    let lacks_drain = host.view().lacks_drain(rollout.target.name);
    let text = match (reason, member.next_step) {
        (Reason::WriteRefused, _) => pass.fleet.refused_hosts.get(name).map_or("", String::as_str),
        (Reason::AgentDown, _) => return agent_down(pass, host),
        (Reason::NodeLost, _) if was_sent_fix(rollout.target, host) => "is still not Ready",
        (Reason::NodeLost, _) => "is not Ready",
        (Reason::NodeDown, _) if was_sent_fix(rollout.target, host) && lacks_drain => {
            "is not Ready, so it can't be drained for the latest change; take `disruption` off that change, or repair the node"
        }
        (Reason::NodeDown, _) if was_sent_fix(rollout.target, host) => {
            "is not Ready, and has been sent the latest change, which may bring it back"
        }
        (Reason::NodeDown, _) if host.spec().drain.is_some() => {
            "is drained, and is not Ready; that is usual while it reboots"
        }
        (Reason::NodeDown, _) => {
            "went down after it was given the change, and still counts against rollout.maxUnavailable"
        }
        (Reason::NodeUnreachable, _) => "is not Ready, and is skipped until it is",
        (Reason::NodePaused, _) if spec.suspend => "is left alone while spec.suspend is set",
        (Reason::NodePaused, _) if host.is_paused(rollout.target.name) => {
            "is paused; remove the Node's hostconfig.dev/paused annotation to resume"
        }
        (Reason::NodePaused, _) => "is paused; remove /etc/hostconfig/paused on the host to resume",
        (Reason::WaitingForGate, NextStep::Wait(Wait::Gate(why))) => why,
        (Reason::WaitingForGate, _) if let Some(DrainWait::Gate(Some(why))) = host.drain_wait => {
            why
        }
        (Reason::WaitingForZone, NextStep::Wait(Wait::Zone(zone))) => return waits_for_zone(zone),
        (Reason::WaitingForZone, _) if let Some(DrainWait::Zone(zone)) = host.drain_wait => {
            return waits_for_zone(zone);
        }
        (Reason::CanarySoaking, _) => return format!("waits while {}", soaking(rollout.soak)),
        (Reason::Draining | Reason::DrainBlocked | Reason::WaitingForPods, _) => {
            match pass.fleet.evictions.get(name) {
                Some(
                    Eviction::Blocked(why) | Eviction::Terminating(why) | Eviction::Awaiting(why),
                ) => why,
                Some(Eviction::Detaching { volume, .. }) => {
                    return format!(
                        "has no pods left, and waits for the volume {volume} to detach"
                    );
                }
                Some(Eviction::Done) => "has no pods left, and waits for load balancers to drop it",
                _ => "is being drained",
            }
        }
        (Reason::HookFailed | Reason::RunningHook, _) => {
            return about_hook(host, rollout.target.name);
        }
        (Reason::DrainTimedOut, _) if let Some(failed) = &host.spec().failed_drain => {
            let (when, why) = (failed.retry_at.0, &failed.message);
            return format!("its drain timed out, and is tried again from {when}: {why}");
        }
        (Reason::DrainQueued, _)
            if let Some(work) = report.and_then(|it| it.drain_waits_for.as_ref()) =>
        {
            return format!(
                "waits to be drained until {work} has finished, so that it doesn't sit empty"
            );
        }
        (Reason::DrainQueued, _) => match host.drain_wait {
            Some(DrainWait::Limit(other)) => {
                return format!("waits to be drained until {other} is back (drain.maxConcurrent)");
            }
            Some(DrainWait::ControlPlane(peer)) => {
                return format!("waits to be drained {}", peer.describe_wait());
            }
            Some(DrainWait::Leaving) => "is not drained, since an autoscaler is removing it",
            _ => "waits to be drained",
        },
        (Reason::WaitingForWindow, _) => {
            let what = if lacks_drain { "needs a drain, and waits" } else { "waits" };
            return format!("{what} {}", windows::describe_wait(spec, pass.clock.now));
        }
        (Reason::WaitingForControlPlane, NextStep::Wait(Wait::ControlPlane(peer))) => {
            return format!("waits {}", peer.describe_wait());
        }
        (Reason::WaitingForUncordon, _) => return still_cordoned(host, rollout.target.name),
        (Reason::WaitingForMinReady, _) => {
            let time = values::Duration(rollout.target.min_ready());
            return format!(
                "is Ready, and counts as done once it has stayed so for {time} (rollout.minReady)"
            );
        }
        (Reason::WaitingForDependency, NextStep::Wait(Wait::Dependency(dependency, why))) => {
            let why = match why {
                Unmet::Missing => "does not exist; create it, or remove it from spec.dependsOn",
                Unmet::NotSelecting => "does not select this node; change one of the selectors",
                Unmet::Stalled => "is Stalled; see: kubectl hostconfig status",
                Unmet::NotReady => "is not yet Ready on this node",
                Unmet::Heir => "takes over an element of a loop, and has to reach this node first",
            };
            return format!("waits for config {dependency}, which {why}");
        }
        (Reason::WaitingForConfig, NextStep::Wait(Wait::After(earlier, why))) => {
            return waits_for_config(earlier, why);
        }
        (Reason::HostStateUnreadable, _) => {
            "its HostState can't be read; upgrade the controller, or delete the HostState"
        }
        (Reason::AgentTooOld, _) => {
            "its agent is too old for this config's fields or defaults; finish upgrading the DaemonSet"
        }
        (Reason::WaitingForAgent, _) => "no agent has reported; check the agent's pod on the node",
        (Reason::WaitingForCanary, _) => {
            "waits until the nodes in rollout.canary are Ready with the change"
        }
        (Reason::WaitingForBudget, _) if rollout.halted => {
            "is held back until the nodes that have failed are fixed or paused"
        }
        (Reason::WaitingForBudget, _) => {
            let budget = rollout.budget;
            return format!(
                "waits for its turn, as at most {budget} may change at once (rollout.maxUnavailable)"
            );
        }
        (_, NextStep::Wait(Wait::AgentAway)) => "waits for its agent's pod to be Ready",
        (Reason::Removing, NextStep::Wait(Wait::Preparing)) => "is about to revert",
        (_, NextStep::Wait(Wait::Preparing)) => "is about to be given the change",
        _ => "is starting on the change",
    };
    text.to_owned()
}

fn about_hook(host: &Host<'_>, config: &str) -> String {
    let hook = host.awaited_hook(config);
    if let Some(failed) = hook.and_then(|it| it.failed.as_ref()) {
        let (when, why) = (failed.retry_at.0, &failed.message);
        format!(
            "holds up other drains until its hook succeeds or is removed, and tries again from {when}: {why}"
        )
    } else if let Some(failed) = host.spec().failed_drain.as_ref().filter(|it| it.by_hook) {
        format!(
            "its drain was stopped, and is tried again from {}: {}",
            failed.retry_at.0, failed.message
        )
    } else {
        format!("waits for {}", hook.map(|it| it.describe()).unwrap_or_default())
    }
}

fn still_cordoned(host: &Host<'_>, config: &str) -> String {
    let entries = host.spec().entries().map(|(_, other)| other).filter(|other| *other != config);
    let has_list = host.spec().drain.as_ref().is_some_and(|drain| drain.ready_before.is_some());
    let is_open = |other: &&String| {
        let counts = !has_list || host.spec().is_held_for(other) || host.is_drained_for(other);
        counts && !host.is_fit_for_service(other)
    };
    match &Vec::from_iter(entries.filter(is_open))[..] {
        [] => "has the change, and is about to be uncordoned".to_owned(),
        others => format!(
            "has the change, and stays cordoned until config {} is Ready there too; see: kubectl hostconfig status --node {}",
            hostconfig_text::first_of(others, MAX_SUSPECTS),
            host.name
        ),
    }
}

fn waits_for_config(config: &str, why: Unfinished) -> String {
    let see = format!("see: kubectl hostconfig status {config}");
    let (state, advice) = match why {
        Unfinished::Missing => ("does not exist", "create it, or remove it from the list"),
        Unfinished::Stalled => ("is Stalled", see.as_str()),
        Unfinished::Suspended => ("is suspended", "resume it, or remove it from the list"),
        Unfinished::InAudit => ("is in Audit", "enforce it, or remove it from the list"),
        Unfinished::WithoutNodes => {
            ("selects no node that is up", "give it a node, or remove it from the list")
        }
        Unfinished::Failed => ("has failed on a node", see.as_str()),
        Unfinished::Rolling => ("has not finished on all its nodes", see.as_str()),
    };
    format!("waits for config {config} (rollout.after), which {state}; {advice}")
}

fn waits_for_zone(zone: Zone<'_>) -> String {
    format!("waits until {zone} are finished (rollout.topologyKey)")
}

pub fn soaking(soak: Soak) -> String {
    match soak {
        Soak::Until(end) => {
            format!("the canaries soak, until {} (rollout.canarySoak)", api_time(end).0)
        }
        _ => "the soak is on hold until every canary and its agent are up".to_owned(),
    }
}
