//! The status of one config on one node, from the agent's report, the controller's note and the agent's pod.

use hostconfig_crds::{
    conditions::READY,
    config_status::{FleetReason as Reason, NodeNote},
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

/// The variants are ordered from the most urgent to the least.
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
pub struct NodeStatus {
    pub node: String,
    pub state: State,
    /// Whether the node has findings, which is independent of `state`.
    pub drifted: bool,
    pub reason: String,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_step: Option<String>,
    /// The revision that is in force on the node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    pub resources: Vec<ResourceReport>,
    pub plan: Vec<PlannedChange>,
    /// How many list entries the agent left out of its status.
    pub omitted: u32,
    /// Whether the node has been given the revision that is rolling out.
    #[serde(skip)]
    pub is_current: bool,
    /// Whether the Node is Ready and its HostState can be read.
    #[serde(skip)]
    pub is_reachable: bool,
    /// Whether the node has failed and the result of a requested retry is still to come.
    #[serde(skip)]
    pub awaits_retry: bool,
}

impl NodeStatus {
    /// Returns `None` if the config neither selects the node nor is still on it.
    pub fn of(snapshot: &Snapshot, name: &str, config: &Config, node: &Node) -> Option<Self> {
        if !config.selects(node) && node.entry_id(name).is_none() {
            return None;
        }
        let report = node.report(name);
        let mut notes = config.status.failures.iter().chain(&config.status.waits);
        let note = notes.find(|it| it.node == node.name && config.main_condition().is_some());
        let (mut state, mut reason, mut message) = describe(name, config, node, note);
        let mut next_step = next_step(name, config, node, state, &reason);
        let outage = snapshot.pods.outage(node);
        let can_answer = outage.is_none();
        if let Some(outage) = outage {
            // Keep the controller's note if the node went down or its reboot takes too long: the note says
            // more.
            let outlasted = node.view().is_rebooting() && reason == Reason::AgentDown.as_str();
            // Keep a rollback's message. A rollback may restart kubelet, which makes the pod unready for a
            // moment.
            let is_rolled_back = node.ready && reason == AgentReason::RolledBack.as_str();
            if is_rolled_back {
                message = format!("{}. Now {}", message.trim_end_matches('.'), outage.message);
            } else if (node.ready && !outlasted) || note.is_none() {
                (reason, message) = (outage.reason.to_owned(), outage.message);
            }
            if !is_rolled_back {
                next_step = (!outlasted).then_some(outage.next);
            }
            state = if state == State::Failed { state } else { State::Unknown };
        }
        if !node.unreadable {
            next_step = recovery_step(name, node, note).or(next_step);
        }
        let pending = node.pending_updates.get(name).copied().unwrap_or_default();
        let drifted = node.view().has_drifted(name, config.spec.mode, pending);
        if drifted && state == State::Ready {
            next_step = Some(format!("kubectl hostconfig audit {name}"));
        }
        let in_force = |it: &ConfigReport| it.enforcing.clone().unwrap_or(it.revision.clone());
        Some(Self {
            node: node.name.clone(),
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

    /// Nodes with equal keys are shown as one group, even if their attempts and output differ.
    pub fn group_key(&self) -> impl Ord + '_ {
        let resources = self.resources.iter().map(|it| (&it.resource, &it.reason, &it.message));
        let plan = self.plan.iter().map(|it| PlannedChange { output: None, ..it.timeless() });
        let texts = (&self.reason, &self.message, &self.next_step);
        (self.state, !self.drifted, texts, Vec::from_iter(resources), Vec::from_iter(plan))
    }
}

fn is_current(name: &str, config: &Config, node: &Node) -> bool {
    let has_latest = match node.assignment(name) {
        Some(assignment) => config.selects(node) && config.is_met_by(assignment),
        None => !config.selects(node),
    };
    config.main_condition().is_some() && (has_latest || config.unreadable)
}

/// Whether a requested retry has not reached the agent, or is running. During a retry the agent still reports
/// the failure, with the time at which the attempt was due.
fn awaits_retry(name: &str, config: &Config, node: &Node, now: Timestamp) -> bool {
    let (Some(request), Some(report)) = (&config.retry, node.report(name)) else { return false };
    if report.phase != Phase::Failed || config.unreadable {
        return false;
    }
    let of_removal = || node.spec.removal(name)?.retry.as_ref();
    let carried = node.assignment(name).map_or_else(of_removal, |it| it.retry.as_ref());
    let is_delivered =
        carried == Some(request) && node.status.observed_generation >= node.generation;
    let mut attempts = report.resources.iter().filter_map(|it| it.next_retry.as_ref());
    let is_under_way = request.parse().is_ok_and(|asked: Timestamp| {
        attempts.any(|due| due.0 <= now && due.0.duration_since(asked) < TIME_TO_RETRY)
    });
    !is_delivered || is_under_way
}

fn describe(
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
    // Use only notes with one of the controller's reasons. Other notes quote the agent, and may be out of date.
    let is_useful = |note: &&NodeNote| match Reason::named(&note.reason) {
        Some(Reason::Progressing | Reason::Removing | Reason::Conflict) => {
            !current || report.is_none()
        }
        reason => reason.is_some(),
    };
    let agent = report.and_then(|report| report.condition(READY));
    let with = |state, reason: &str, message: &str| (state, reason.to_owned(), message.to_owned());
    match (note.filter(is_useful), agent, state) {
        (Some(note), ..) => {
            let state = match Reason::named(&note.reason) {
                Some(Reason::ProgressDeadlineExceeded | Reason::NodeLost) => State::Failed,
                Some(Reason::AgentDown) => State::Unknown,
                _ if state == State::Ready => State::Progressing,
                _ => state,
            };
            with(state, &note.reason, &note.message)
        }
        (_, _, State::Pending) => with(state, "Pending", "has not been given the latest spec"),
        (_, _, State::Paused) if config.spec.suspend => {
            with(state, Reason::Suspended.as_str(), "is left alone while spec.suspend is set")
        }
        (_, _, State::Paused) => with(state, Reason::NodePaused.as_str(), "is paused"),
        (_, Some(agent), _) => with(state, &agent.reason, &agent.message),
        _ => with(state, Reason::Progressing.as_str(), "is starting on the change"),
    }
}

/// The next step for a node that a change has broken, or that has been sent a fix while it is down.
fn recovery_step(name: &str, node: &Node, note: Option<&NodeNote>) -> Option<String> {
    let note = note?;
    let changes = node.view().describe_changes(&note.suspects);
    if !changes.is_empty() {
        let remark = match (node.ready, node.spec.is_held_for(name)) {
            (false, _) => "; the fix is sent to this node even while it is not Ready",
            (true, true) => "; the node stays cordoned until this config is Ready there",
            (true, false) => "",
        };
        return Some(format!("correct the change that came just before, to {changes}{remark}"));
    }
    let sent = node.assignment(name).is_some_and(|it| it.admission == Admission::Unreachable);
    let step = if node.view().lacks_drain(name) {
        "take `disruption` off the change, or repair the node"
    } else {
        "wait for it to apply the change"
    };
    (sent && note.reason == Reason::NodeDown.as_str()).then(|| step.to_owned())
}

fn next_step(
    name: &str,
    config: &Config,
    node: &Node,
    state: State,
    reason: &str,
) -> Option<String> {
    let node_name = &node.name;
    let retry = format!("kubectl hostconfig retry {name}");
    let mut resources = node.report(name).into_iter().flat_map(|report| &report.resources);
    Some(match (Reason::named(reason), state) {
        (Some(Reason::Conflict), _) => {
            "make the configs agree, or drop the resource from one".into()
        }
        (Some(Reason::DrainBlocked), _) => {
            "let that pod be evicted, or delete it; the drain then goes on".into()
        }
        (Some(Reason::DrainTimedOut), _) => {
            format!("clear what blocked the drain, and then run: {retry}")
        }
        (Some(Reason::ProgressDeadlineExceeded), _) => format!(
            "correct the config or repair the node. To go on without the node, run: kubectl hostconfig pause {name} --node {node_name}"
        ),
        _ if reason == AgentReason::RollingBack.as_str() => "wait for the rollback to end".into(),
        _ if reason == AgentReason::RolledBack.as_str() && config.spec.updates.is_some() => {
            format!(
                "add the bad package to spec.updates.exclude, or run `kubectl hostconfig patch {name}` once there is a fix. If it is excluded already, run `{retry}`. To see what was upgraded, run: kubectl hostconfig history {name} --node {node_name}"
            )
        }
        _ if reason == AgentReason::RolledBack.as_str() => {
            format!("fix the config. To try the same revision again, run: {retry}")
        }
        (_, State::Paused) if config.spec.suspend => format!("kubectl hostconfig resume {name}"),
        (_, State::Paused) if node.is_paused(name) => {
            let listed = node.spec.paused.iter().all(|paused| paused != EVERY_CONFIG);
            let config = if listed { format!(" {name}") } else { String::new() };
            format!("kubectl hostconfig resume{config} --node {node_name}")
        }
        (_, State::Paused) => "remove /etc/hostconfig/paused on the host".into(),
        (_, State::Failed | State::Retrying) if resources.any(|it| it.next_retry.is_some()) => {
            format!(
                "fix the config or the host. The node keeps retrying; to retry now, run: {retry}"
            )
        }
        (_, State::Failed | State::Retrying) => {
            format!("fix the config. If you fix the host instead, then run: {retry}")
        }
        _ => return None,
    })
}
