//! Where one node stands with one config. The agent, the controller and the pod each know a part.

use hostconfig_crds::{
    conditions::{DRIFTED, READY, is_true},
    config_status::{FleetReason as Reason, NodeNote},
    host_config::Mode,
    host_state::{Admission, ConfigReport, EVERY_CONFIG, Phase, PlannedChange, ResourceReport},
    reason::Reason as AgentReason,
};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use crate::{
    node::Node,
    snapshot::{Config, Snapshot},
};

/// An attempt that is due this soon after a request to retry counts as the answer to that request.
const TIME_TO_RETRY: SignedDuration = SignedDuration::from_secs(60);

/// The most pressing comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum State {
    Failed,
    Retrying,
    /// The node or its agent is down.
    Unknown,
    Progressing,
    Paused,
    Pending,
    Ready,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Standing {
    pub node: String,
    pub state: State,
    /// It has findings, whatever its state.
    pub drifted: bool,
    pub reason: String,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_step: Option<String>,
    /// The one in force.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    pub resources: Vec<ResourceReport>,
    pub plan: Vec<PlannedChange>,
    /// Entries that the node left out of its lists, over all configs.
    pub omitted: u32,
    /// The node has been given the revision that is rolling out.
    #[serde(skip)]
    pub is_current: bool,
    /// The Node is Ready, and its HostState can be read.
    #[serde(skip)]
    pub is_reachable: bool,
    /// The node has failed, and the result of a requested retry is still to come.
    #[serde(skip)]
    pub awaits_retry: bool,
}

impl Standing {
    /// None where the config has no business on the node.
    pub fn of(snapshot: &Snapshot, name: &str, node_name: &str) -> Option<Self> {
        let (config, node) = (snapshot.configs.get(name)?, snapshot.nodes.get(node_name)?);
        if !config.selects(node) && node.entry_id(name).is_none() {
            return None;
        }
        let report = node.report(name);
        let notes = config.status.failures.iter().chain(&config.status.waits);
        let note = notes.into_iter().find(|it| it.node == node_name && config.verdict().is_some());
        let (mut state, mut reason, mut message) = judge(name, config, node, note);
        let mut next_step = next_step(name, node_name, config, node, (state, &reason));
        let silence = snapshot.pods.silence(node_name, node);
        let can_answer = silence.is_none();
        if let Some(silence) = silence {
            // The controller knows more about a node that went down, or whose reboot has lasted.
            let outlasted = node.is_rebooting() && reason == Reason::AgentDown.as_str();
            // The pod is not Ready for a moment after the restart of kubelet that a rollback makes.
            let is_rolled_back = node.ready && reason == AgentReason::RolledBack.as_str();
            if is_rolled_back {
                message = format!("{}. Now {}", message.trim_end_matches('.'), silence.message);
            } else if (node.ready && !outlasted) || note.is_none() {
                (reason, message) = (silence.reason.to_owned(), silence.message);
            }
            next_step =
                if is_rolled_back { next_step } else { Some(silence.next).filter(|_| !outlasted) };
            state = if state == State::Failed { state } else { State::Unknown };
        }
        if !node.unreadable {
            next_step = cure(name, node, note).or(next_step);
        }
        let lacks_updates = config.spec.mode == Mode::Audit
            && node.pending_updates.get(name).is_some_and(|it| *it > 0);
        let drifted = lacks_updates || report.is_some_and(|it| is_true(&it.conditions, DRIFTED));
        if drifted && state == State::Ready {
            next_step = Some(format!("kubectl hostconfig audit {name}"));
        }
        let in_force = |it: &ConfigReport| it.enforcing.clone().unwrap_or(it.revision.clone());
        Some(Self {
            node: node_name.to_owned(),
            state,
            drifted,
            reason,
            message,
            next_step,
            revision: report.map(in_force).filter(|revision| !revision.is_empty()),
            resources: report.map(|report| report.resources.clone()).unwrap_or_default(),
            plan: report.map(|report| report.plan.clone()).unwrap_or_default(),
            is_reachable: node.ready && !node.unreadable,
            is_current: is_current(name, config, node),
            awaits_retry: state == State::Failed
                && can_answer
                && awaits_retry(name, config, node, snapshot.now),
            omitted: report.map_or(0, |report| {
                report.omitted.total().max(node.status.omitted_from(report).resources)
            }),
        })
    }

    /// What makes two nodes alike, whatever their attempts and output.
    pub fn likeness(&self) -> impl Ord + '_ {
        let resources = self.resources.iter().map(|it| (&it.resource, &it.reason, &it.message));
        (
            self.state,
            !self.drifted,
            &self.reason,
            &self.message,
            &self.next_step,
            Vec::from_iter(resources),
            Vec::from_iter(
                self.plan.iter().map(|it| PlannedChange { output: None, ..it.timeless() }),
            ),
        )
    }
}

fn is_current(name: &str, config: &Config, node: &Node) -> bool {
    let has_latest = match node.assignment(name) {
        Some(assignment) => config.selects(node) && config.is_met_by(assignment),
        None => !config.selects(node),
    };
    config.verdict().is_some() && (has_latest || config.unreadable)
}

/// An agent goes on reporting a failure while it tries again, with the time at which that attempt was due.
fn awaits_retry(name: &str, config: &Config, node: &Node, now: Timestamp) -> bool {
    let (Some(request), Some(report)) = (&config.retry, node.report(name)) else { return false };
    if report.phase != Phase::Failed || config.unreadable {
        return false;
    }
    let is_delivered =
        node.retry(name) == Some(request) && node.status.observed_generation >= node.generation;
    let mut attempts = report.resources.iter().filter_map(|it| it.next_retry.as_ref());
    let is_under_way = request.parse().is_ok_and(|asked: Timestamp| {
        attempts.any(|due| due.0 <= now && due.0.duration_since(asked) < TIME_TO_RETRY)
    });
    !is_delivered || is_under_way
}

fn judge(
    name: &str,
    config: &Config,
    node: &Node,
    note: Option<&NodeNote>,
) -> (State, String, String) {
    let current = is_current(name, config, node);
    let report = node.report(name);
    let state = match report.map(|report| report.phase) {
        Some(Phase::Failed | Phase::Conflict) => State::Failed,
        Some(Phase::Retrying) => State::Retrying,
        Some(Phase::Paused) => State::Paused,
        _ if config.spec.suspend || node.is_paused(name) => State::Paused,
        Some(Phase::Ready) if current => State::Ready,
        _ if current => State::Progressing,
        _ => State::Pending,
    };
    // Other notes repeat the agent, and may lag behind it.
    let ours = |note: &&NodeNote| Reason::named(&note.reason).is_some();
    let lags = |note: &&NodeNote| {
        let passing = [Reason::Progressing, Reason::Removing, Reason::Conflict].map(Reason::as_str);
        current && report.is_some() && passing.contains(&note.reason.as_str())
    };
    let agent = report.and_then(|report| report.condition(READY));
    let said = |state, reason: &str, message: &str| (state, reason.to_owned(), message.to_owned());
    match (note.filter(ours).filter(|note| !lags(note)), agent, state) {
        (Some(note), ..) => {
            let state = match state {
                _ if note.reason == Reason::ProgressDeadlineExceeded.as_str() => State::Failed,
                _ if note.reason == Reason::NodeLost.as_str() => State::Failed,
                _ if note.reason == Reason::AgentDown.as_str() => State::Unknown,
                State::Ready => State::Progressing,
                other => other,
            };
            said(state, &note.reason, &note.message)
        }
        (_, _, State::Pending) => said(state, "Pending", "has not been given the latest spec"),
        (_, _, State::Paused) if config.spec.suspend => {
            said(state, Reason::Suspended.as_str(), "is left alone while spec.suspend is set")
        }
        (_, _, State::Paused) => said(state, Reason::NodePaused.as_str(), "is paused"),
        (_, Some(agent), _) => said(state, &agent.reason, &agent.message),
        _ => said(state, Reason::Progressing.as_str(), "waits for its agent to answer"),
    }
}

/// The step for a node that a change has broken, or is about to mend.
fn cure(name: &str, node: &Node, note: Option<&NodeNote>) -> Option<String> {
    let note = note?;
    let suspects = note.suspects.iter().filter_map(|config| node.assignment(config));
    let changes = suspects.map(|it| format!("config {} (revision {})", it.config, it.revision));
    let changes = Vec::from_iter(changes).join(" and ");
    if !changes.is_empty() {
        return Some(format!(
            "correct the change that came just before, to {changes}; the fix is sent to this node even while it is not Ready"
        ));
    }
    let sent = node.assignment(name).is_some_and(|it| it.admission == Admission::Unreachable);
    let lacks_drain =
        node.report(name).is_some_and(|it| it.needs.is_some() && !node.orders.is_granted(&it.id));
    let step = if lacks_drain {
        "take `disruption` off the change, or repair the node"
    } else {
        "wait for it to apply the change"
    };
    (sent && note.reason == Reason::NodeDown.as_str()).then(|| step.to_owned())
}

fn next_step(
    name: &str,
    node_name: &str,
    config: &Config,
    node: &Node,
    (state, reason): (State, &str),
) -> Option<String> {
    let retry = format!("kubectl hostconfig retry {name}");
    let mut resources = node.report(name).into_iter().flat_map(|report| &report.resources);
    Some(match (Reason::named(reason), state) {
        (Some(Reason::Conflict), _) => {
            "make the configs agree, or drop the resource from one".into()
        }
        (Some(Reason::DrainBlocked), _) => {
            "let that pod be evicted, or delete it; the drain then goes on".into()
        }
        (Some(Reason::DrainTimedOut), _) => format!("clear what held the drain, then: {retry}"),
        (Some(Reason::ProgressDeadlineExceeded), _) => {
            format!(
                "correct the config or repair the node, or go on without it: kubectl hostconfig pause {name} --node {node_name}"
            )
        }
        _ if reason == AgentReason::RollingBack.as_str() => "wait for the rollback to end".into(),
        _ if reason == AgentReason::RolledBack.as_str() => {
            format!("fix the config; or to try this revision again: {retry}")
        }
        (_, State::Paused) if config.spec.suspend => format!("kubectl hostconfig resume {name}"),
        (_, State::Paused) if node.is_paused(name) => {
            let listed = node.orders.paused.iter().all(|paused| paused != EVERY_CONFIG);
            let config = if listed { format!(" {name}") } else { String::new() };
            format!("kubectl hostconfig resume{config} --node {node_name}")
        }
        (_, State::Paused) => "remove /etc/hostconfig/paused on the host".into(),
        (_, State::Failed | State::Retrying) if resources.any(|it| it.next_retry.is_some()) => {
            format!("fix the config or the host; it retries by itself, or now with: {retry}")
        }
        (_, State::Failed | State::Retrying) => {
            format!("fix the config, or the host and then: {retry}")
        }
        _ => return None,
    })
}
