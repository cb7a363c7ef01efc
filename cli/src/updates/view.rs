//! The data that `updates` shows. `--output json` prints these types.

use std::collections::{BTreeMap, BTreeSet};

use hostconfig_crds::{
    host_config::Mode,
    updates::{Scope, Update, UpdateReport},
};
use jiff::Timestamp;
use kube::{ResourceExt, api::DynamicObject};
use serde::{Deserialize, Serialize};

use crate::snapshot::{Config, Snapshot};

#[derive(Serialize)]
pub struct View {
    #[serde(skip)]
    pub now: Timestamp,
    /// The packages that the user named.
    #[serde(skip)]
    pub packages: Vec<String>,
    pub configs: Vec<ConfigView>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ConfigView {
    pub name: String,
    pub mode: Mode,
    pub scope: Scope,
    pub scanned_at: Option<Timestamp>,
    pub next_round: Option<Timestamp>,
    pub groups: Vec<Group>,
    /// The nodes that have never answered.
    pub unknown: Vec<String>,
}

#[derive(Serialize)]
pub struct Group {
    pub nodes: Vec<String>,
    #[serde(flatten)]
    pub answer: NodeUpdates,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct NodeUpdates {
    pub platform: String,
    pub packages: Vec<Update>,
    /// The services that still use a program or a library that has been replaced.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stale: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reboot: Option<String>,
    /// Why the list may be incomplete.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

pub struct Tally<'a> {
    snapshot: &'a Snapshot,
    packages: &'a [String],
    /// For each config, the nodes that reported each list of updates.
    answers: BTreeMap<String, BTreeMap<NodeUpdates, Vec<String>>>,
}

impl<'a> Tally<'a> {
    pub fn new(snapshot: &'a Snapshot, packages: &'a [String]) -> Self {
        Self { snapshot, packages, answers: BTreeMap::new() }
    }

    pub fn add(&mut self, state: &DynamicObject) {
        let Some(node) = self.snapshot.nodes.get(&state.name_any()) else { return };
        let reports = Vec::<UpdateReport>::deserialize(&state.data["status"]["updates"]);
        for report in reports.unwrap_or_default() {
            let UpdateReport { config: name, id, platform, mut packages, stale, reboot, problem } =
                report;
            let Some(config) = self.snapshot.configs.get(&name).filter(|it| it.selects(node))
            else {
                continue;
            };
            packages.retain(|update| {
                self.packages.is_empty() || self.packages.iter().any(|it| is_named(update, it))
            });
            let is_old = config.status.scan(&name, &config.spec).is_some_and(|it| it.id != id);
            let problem =
                problem.or(is_old.then(|| "it has yet to answer the last scan".to_owned()));
            let updates = NodeUpdates { platform, packages, stale, reboot, problem };
            let nodes = self.answers.entry(name).or_default().entry(updates).or_default();
            nodes.push(node.name.clone());
        }
    }

    pub fn finish(mut self) -> View {
        let view = |(name, config): (&String, &Config)| {
            let answers = self.answers.remove(name).unwrap_or_default();
            let answered = BTreeSet::from_iter(answers.values().flatten());
            let selected = self.snapshot.nodes.values().filter(|it| config.selects(it));
            let silent = selected.filter(|it| !answered.contains(&it.name));
            let unknown = silent.map(|node| node.name.clone()).collect();
            let mut groups =
                Vec::from_iter(answers.into_iter().map(|(answer, nodes)| Group { nodes, answer }));
            groups.sort_by(|one, other| one.nodes.cmp(&other.nodes));
            let status = config.status.updates.clone().unwrap_or_default();
            ConfigView {
                name: name.clone(),
                mode: config.spec.mode,
                scope: config.spec.updates.as_ref().map(|it| it.scope).unwrap_or_default(),
                scanned_at: status.scanned_at.map(|time| time.0),
                next_round: status.next_round.map(|time| time.0),
                groups,
                unknown,
            }
        };
        let configs = self.snapshot.configs.iter().map(view).collect();
        View { now: self.snapshot.now, packages: self.packages.to_vec(), configs }
    }
}

/// Whether the update is for the named package, in any architecture.
fn is_named(update: &Update, name: &str) -> bool {
    let rest = update.name.strip_prefix(name);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(':') || rest == ".i686")
}
