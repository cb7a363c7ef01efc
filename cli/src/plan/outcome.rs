//! The nodes' plans, with equal plans grouped. `--output json` prints these types.

use std::collections::BTreeMap;

use hostconfig_crds::{
    conditions::{READY, STALLED},
    config_status::FleetReason,
    host_config::{Assertion, Mode},
    host_state::{Phase, PlannedChange},
    node_state::AgentReport,
    reference::Kind,
    resources::{Common, RemovalPolicy},
    revision::Revision,
};
use serde::Serialize;

use super::copy::TempCopy;
use crate::{
    cluster::Error,
    node::Node,
    selectors,
    snapshot::{Config, Snapshot},
    updates,
};

#[derive(Serialize)]
pub struct Outcome {
    pub configs: Vec<ConfigPlan>,
}

#[derive(Serialize)]
pub struct ConfigPlan {
    pub name: String,
    /// Whether the cluster has no config of this name yet.
    pub new: bool,
    /// Why the config would stall before it reached a node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    pub notes: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    pub groups: Vec<Group>,
    /// What a round of patching would install, according to the package index that each node has now.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub updates: Vec<updates::Group>,
}

#[derive(Serialize)]
pub struct Group {
    pub nodes: Vec<String>,
    #[serde(flatten)]
    pub answer: NodePlan,
}

#[derive(Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct NodePlan {
    pub result: Effect,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    pub changes: Vec<PlannedChange>,
    /// The resources that are skipped because of their `when`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<String>,
    /// Whether the node left entries out of its status, so that `changes` may be incomplete.
    pub truncated: bool,
    /// Whether the node may still answer.
    #[serde(skip)]
    awaited: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Effect {
    Fails,
    Changes,
    /// Nothing would change, but an assertion fails.
    Drifts,
    /// The live config is on the node, and the new one does not select it.
    Leaves,
    #[default]
    Unchanged,
    NoAnswer,
}

impl Outcome {
    pub fn of(snapshot: &Snapshot, copies: &[TempCopy]) -> Result<Self, Error> {
        let plan = |copy: &TempCopy| match snapshot.configs.get(&copy.name) {
            Some(config) => Ok(ConfigPlan::of(snapshot, copies, copy, config)),
            None => Err(Error::Other(format!(
                "{} was deleted, or expired, before the nodes answered; try a longer --timeout",
                copy.name
            ))),
        };
        Ok(Self { configs: copies.iter().map(plan).collect::<Result<_, _>>()? })
    }

    fn any(&self, wanted: impl Fn(&NodePlan) -> bool) -> bool {
        self.configs.iter().flat_map(|config| &config.groups).any(|group| wanted(&group.answer))
    }

    pub fn is_awaited(&self) -> bool {
        self.any(|answer| answer.awaited)
    }

    pub fn exit_code(&self) -> u8 {
        let stalls = self.configs.iter().any(|config| config.problem.is_some());
        if stalls || self.any(|it| it.result == Effect::Fails) {
            1
        } else if self.any(|it| it.result == Effect::NoAnswer || it.truncated) {
            3
        } else if self.any(|it| it.result != Effect::Unchanged) {
            2
        } else {
            0
        }
    }
}

impl ConfigPlan {
    fn of(snapshot: &Snapshot, copies: &[TempCopy], copy: &TempCopy, config: &Config) -> Self {
        let live = snapshot.configs.get(&copy.of);
        let halted = FleetReason::RolloutHalted.as_str();
        let stall = config.main_condition().filter(|it| it.type_ == STALLED && it.reason != halted);
        let nodes = || snapshot.nodes.values();
        let loses_all_nodes = !nodes().any(|it| copy.spec.selects(&it.labels))
            && nodes().any(|it| it.assignment(&copy.of).is_some());
        let no_nodes = loses_all_nodes.then(|| {
            let reason = FleetReason::SelectsNoNodes.as_str();
            format!("{reason}: spec.nodeSelector matches no node, so the nodes would keep what they have")
        });
        let problem =
            stall.map(|it| format!("{}: {}", it.reason, copy.reword(&it.message))).or(no_nodes);
        let mut groups = BTreeMap::<NodePlan, Vec<String>>::new();
        for (name, node) in &snapshot.nodes {
            let answer = match live {
                _ if problem.is_some() => break,
                _ if copy.spec.selects(&node.labels) => node_plan(snapshot, copy, config, node),
                Some(live) if live.selects(node) => unselected_plan(copy, live, node),
                _ => continue,
            };
            groups.entry(answer).or_default().push(name.clone());
        }

        Self {
            name: copy.of.clone(),
            new: live.is_none(),
            problem,
            notes: notes(snapshot, copies, copy),
            warnings: Vec::from_iter(selectors::unmatched(&copy.spec, snapshot)),
            groups: groups.into_iter().map(|(answer, nodes)| Group { nodes, answer }).collect(),
            updates: Vec::new(),
        }
    }
}

fn node_plan(snapshot: &Snapshot, copy: &TempCopy, config: &Config, node: &Node) -> NodePlan {
    let assigned = node.assignment(&copy.name).is_some_and(|it| config.is_met_by(it));
    let is_current = assigned && config.main_condition().is_some();
    let report = if is_current { node.report(&copy.name) } else { None };
    let words = report.and_then(|it| it.condition(READY)).map(|it| copy.reword(&it.message));
    let no_answer = |message: String, awaited: bool| NodePlan {
        result: Effect::NoAnswer,
        message: Some(message),
        awaited,
        ..NodePlan::default()
    };
    let is_scanning = copy.spec.updates.is_some() && !node.pending_updates.contains_key(&copy.name);
    match report {
        Some(report) if report.phase == Phase::Ready && is_scanning => no_answer(
            "has not listed its pending updates in time; try a longer --timeout".to_owned(),
            true,
        ),
        Some(report) if report.phase == Phase::Ready => {
            let reworded = |change: &PlannedChange| PlannedChange {
                detail: change.detail.as_deref().map(|detail| copy.reword(detail)),
                found: change.found.as_deref().map(|found| copy.reword(found)),
                ..change.timeless()
            };
            let drifted = report.has_drifted();
            let actions = || report.plan.iter().map(|change| &change.action);
            let only_assertions = actions().all(|it| it == Assertion::FAILS);
            NodePlan {
                result: match drifted {
                    _ if actions().any(|it| it == PlannedChange::FAIL) => Effect::Fails,
                    true if only_assertions && !report.plan.is_empty() => Effect::Drifts,
                    true => Effect::Changes,
                    false => Effect::Unchanged,
                },
                message: (drifted && node.is_paused(&copy.of))
                    .then(|| "paused, so this waits until it is resumed".to_owned()),
                changes: report.plan.iter().map(reworded).collect(),
                skipped: report.skipped.clone(),
                truncated: drifted && node.status.omitted_from(report).plan > 0,
                awaited: false,
            }
        }
        Some(report) if report.phase == Phase::Failed => {
            NodePlan { result: Effect::Fails, message: words, ..NodePlan::default() }
        }
        _ if node.is_paused(&copy.name) || report.is_some_and(|it| it.phase == Phase::Paused) => {
            no_answer("the node is paused".to_owned(), false)
        }
        _ if let Some(outage) = snapshot.pods.outage(node) => no_answer(outage.message, false),
        _ => {
            let note = config.status.waits.iter().find(|note| note.node == node.name);
            let why = words.or(note.map(|note| copy.reword(&note.message)));
            let why = why.map(|why| format!(" ({why})")).unwrap_or_default();
            no_answer(format!("did not answer in time{why}; try a longer --timeout"), true)
        }
    }
}

/// The plan for a node that is no longer selected. It comes from the two specs, because the node is not asked.
fn unselected_plan(copy: &TempCopy, live: &Config, node: &Node) -> NodePlan {
    let enforced = copy.spec.mode == Mode::Enforce
        && node.assignment(&copy.of).is_some_and(|it| it.mode == Mode::Enforce);
    let revision = Revision::of(&live.spec);
    let reverted = revision.resources().into_iter().rev().filter(|resource| {
        let policy = resource.removal_policy.unwrap_or(copy.spec.removal_policy());
        enforced && policy == RemovalPolicy::Revert
    });
    let restores_keys = |resource: &Common<'_>| {
        resource.id.kind == Kind::User
            && revision.users.get(resource.index).is_some_and(|it| it.exclusive_keys)
    };
    let changes = Vec::from_iter(reverted.map(|resource| PlannedChange {
        resource: resource.id.to_string(),
        action: PlannedChange::REVERT.to_owned(),
        output: restores_keys(&resource).then(|| {
            "any SSH keys that exclusiveKeys removed are restored, and can log in again".to_owned()
        }),
        disruption: resource.disruption,
        ..PlannedChange::default()
    }));
    let message = Some(if changes.is_empty() {
        "everything that the config has put there stays, and is no longer managed".into()
    } else {
        "the config would revert any of these that it has changed; the host was not asked".into()
    });
    NodePlan { result: Effect::Leaves, message, changes, ..NodePlan::default() }
}

/// Notes on how applying the files would do more, or less, than the nodes' plans show.
fn notes(snapshot: &Snapshot, copies: &[TempCopy], copy: &TempCopy) -> Vec<String> {
    let mut notes = Vec::new();
    let is_given = |name: &String| copies.iter().any(|copy| copy.of == *name);
    if copy.spec.mode == Mode::Audit {
        let note =
            "its mode is Audit, so applying it changes no host; this is what Enforce would do";
        notes.push(note.into());
    }
    if copy.spec.suspend || snapshot.configs.get(&copy.of).is_some_and(|live| live.spec.suspend) {
        notes.push("it is suspended, so this waits until it is resumed".into());
    }
    let earlier = copy.spec.rollout.after.iter().map(|it| &it.name);
    let awaited = copy.spec.depends_on.iter().map(|it| &it.name).chain(earlier);
    for name in awaited.filter(|name| !is_given(name)) {
        if !snapshot.configs.contains_key(name) {
            notes.push(format!(
                "it would wait for {name}, which is in neither the cluster nor the files"
            ));
        }
    }
    for (kind, source) in copy.sources.keys() {
        notes.push(format!("{kind:?} {source} is taken from the files"));
        for (other, config) in snapshot.live_configs().filter(|(name, _)| !is_given(name)) {
            let revision = Revision::of(&config.spec);
            if revision.sources().iter().any(|it| it.kind == *kind && it.key.name == *source) {
                notes.push(format!(
                    "{kind:?} {source} also feeds {other}; add that config to plan it too"
                ));
            }
        }
    }
    notes
}
