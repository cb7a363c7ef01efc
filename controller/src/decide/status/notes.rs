//! The messages about the few nodes that a config's status names.

use std::cmp::Reverse;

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
    rollout::{NextStep, Soak, Unmet, Wait, is_suspect, was_sent_fix},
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
    if unhealthy || !host.node.ready {
        add_suspects(subject, &mut note);
    } else if member.agent_is_gone && reason == Reason::NodeFailing {
        add_sentence(&mut note, &format!("Since then {}", agent_down(pass, host)));
    }
    let citation = match &note.resource {
        Some(resource) if !quoted.is_some_and(|it| it.names_resource) => {
            format!("{}: {resource}: {}", note.node, note.message)
        }
        _ => format!("{}: {}", note.node, note.message),
    };
    Note { reason, public: note, citation }
}

/// For a node that is down or unhealthy, names the changes that came just before.
fn add_suspects(Subject { pass, rollout, member, host }: Subject<'_>, note: &mut NodeNote) {
    let name = rollout.target.name;
    if !member.has_failed() && member.holds_slot && was_sent_fix(rollout.target, host) {
        return;
    }
    let is_listed = |config: &str| {
        // If a change cuts the node off at once, the agent never reports on that change.
        let unanswered = config == name
            && member.holds_slot
            && host.report(name).is_none()
            && host.spec().drain.is_none();
        unanswered || pass.targets.get(config).is_some_and(|it| is_suspect(it, host))
    };
    let mut suspects: Vec<_> =
        host.spec().assignments.iter().filter(|it| is_listed(&it.config)).collect();
    suspects.sort_by_key(|it| (it.config != name, Reverse(it.assigned_at.as_ref().map(|at| at.0))));
    suspects.truncate(MAX_SUSPECTS);
    note.suspects = suspects.iter().map(|it| it.config.clone()).collect();
    if !suspects.is_empty() {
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
                _ => "is being drained",
            }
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
            Some(DrainWait::ControlPlane(other)) => {
                return format!("waits to be drained until control-plane node {other} is back");
            }
            _ => "waits to be drained",
        },
        (Reason::WaitingForWindow, _) => {
            "needs a drain, and waits for the next of spec.maintenanceWindows to open"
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
            };
            return format!("waits for config {dependency}, which {why}");
        }
        (Reason::HostStateUnreadable, _) => {
            "its HostState can't be read; upgrade the controller, or delete the HostState"
        }
        (Reason::AgentTooOld, _) => {
            "its agent is too old for a field of this config; finish upgrading the DaemonSet"
        }
        (Reason::WaitingForAgent, _) => "no agent has reported; check the agent's pod on the node",
        (Reason::WaitingForCanary, _) => {
            "waits until the nodes in rollout.canary are Ready with the change"
        }
        (Reason::WaitingForBudget, _) if rollout.halted => {
            "is held back until the nodes that have failed are mended or paused"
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
        _ => "waits for its agent to answer; if this lasts, check the agent's pod on the node",
    };
    text.to_owned()
}

fn still_cordoned(host: &Host<'_>, config: &str) -> String {
    let entries = host.spec().entries().map(|(_, other)| other).filter(|other| *other != config);
    let is_open =
        |other: &&String| host.report(other).is_none_or(|it| !it.is_done() && !it.is_restored);
    match &Vec::from_iter(entries.filter(is_open))[..] {
        [] => "has the change, and is about to be uncordoned".to_owned(),
        others => format!(
            "has the change, and stays cordoned until config {} is Ready there too; see: kubectl hostconfig status --node {}",
            hostconfig_text::first_of(others, MAX_SUSPECTS),
            host.name
        ),
    }
}

fn waits_for_zone(zone: Zone<'_>) -> String {
    format!("waits until {zone} are finished (rollout.topologyKey)")
}

pub fn soaking(soak: Soak) -> String {
    match soak {
        Soak::Until(end) => {
            format!("the canaries soak, until {} (rollout.canarySoak)", api_time(end).0)
        }
        _ => "the soak stands still, until every canary and its agent are up".to_owned(),
    }
}
