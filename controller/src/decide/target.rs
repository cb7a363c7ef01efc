//! The desired state of each config: which revision to roll out, to which nodes, and with which settings.

use std::{collections::BTreeMap, time::Duration};

use hostconfig_crds::{
    config_status::{FleetReason, PastRevision},
    graph::Graph,
    host_config::{HostConfigSpec, Mode, Rollout},
    host_state::Assignment,
    updates::{Scan, ScanPurpose},
    values,
};

use super::{clock::Clock, host::Host, windows, zone::Zone};
use crate::fleet::{
    Config, Fleet, Node, Pending, Problem, Resolution, Resources, StoredRevision, have_same_base,
};

pub type Targets<'a> = BTreeMap<&'a str, Target<'a>>;

pub struct Target<'a> {
    pub name: &'a str,
    pub config: &'a Config,
    pub spec: &'a HostConfigSpec,
    pub resolution: &'a Resolution,
    /// Why the config can't be rolled out. Its nodes keep what they have until the problem is fixed.
    pub problem: Option<Problem>,
    /// The revision to roll out. If the config has a problem, this is the last valid revision.
    pub update_revision: Option<&'a str>,
    /// The revision that `update_revision` names, once it is stored.
    pub update: Option<Revision<'a>>,
    /// The last revision that finished rolling out.
    pub proven: Option<Revision<'a>>,
    /// The target of an undo, which is rolled out in place of the spec's revision.
    pub undone_to: Option<&'a PastRevision>,
    /// The scan for updates that the config's stored status requests from its nodes.
    pub scan: Option<Scan>,
    /// See [`has_lost_all_nodes`].
    has_lost_nodes: bool,
}

#[derive(Clone, Copy)]
pub struct Revision<'a> {
    pub name: &'a str,
    pub stored: &'a StoredRevision,
}

pub fn all(fleet: &Fleet) -> Targets<'_> {
    let mut cycles = dependency_cycles(fleet);
    let usable = |name: Option<&str>| {
        let (name, stored) = fleet.revisions.items().get_key_value(name?)?;
        (!stored.unusable).then_some(Revision { name, stored })
    };
    let targets = fleet.configs.items().iter().filter_map(|(name, config)| {
        let resolution = fleet.resolutions.get(name)?;
        let undone_to = fleet.undone_to(config, resolution);
        // An undo goes on when a source is missing, because its revision is stored. An invalid spec stops the
        // undo, because the selector and the rollout settings still come from the spec.
        let wanted = match (undone_to, &resolution.revision) {
            (_, Err(problem)) if problem.reason != FleetReason::MissingSource => Err(problem),
            (Some(past), _) => Ok(&past.revision),
            (None, latest) => latest.as_ref(),
        };
        let wanted =
            wanted.and_then(|base| fleet.listings.get(name).map_or(Ok(base), |it| it.revision()));
        let problem = wanted.err().cloned().or(cycles.remove(name.as_str()));
        let has_lost_nodes = has_lost_all_nodes(fleet, name);
        let problem = problem.or_else(|| has_lost_nodes.then(selects_no_nodes));
        let proven = match undone_to {
            Some(past) => proven_during_undo(config, past),
            None => config.status.current_revision.as_ref(),
        };
        let update_revision = match wanted {
            Ok(revision) if problem.is_none() && !config.deleting => Some(revision.as_str()),
            _ => config.status.update_revision.as_deref(),
        };
        let target = Target {
            name,
            config,
            spec: &config.spec,
            resolution,
            problem,
            update_revision,
            update: usable(update_revision),
            proven: usable(proven.map(String::as_str)),
            undone_to,
            scan: scan(name, config),
            has_lost_nodes,
        };
        Some((name.as_str(), target))
    });
    targets.collect()
}

fn scan(name: &str, config: &Config) -> Option<Scan> {
    let status = config.status.updates.as_ref()?;
    let purpose = if config.plan_copy.is_some() {
        ScanPurpose::Plan
    } else if config.spec.mode == Mode::Enforce && status.last_round == status.scanned_at {
        ScanPurpose::Round
    } else {
        ScanPurpose::Report
    };
    Some(Scan { purpose, ..config.status.scan(name, &config.spec)? })
}

/// Whether the config is on some nodes, and its selector matches none. That is usually a typo.
pub fn has_lost_all_nodes(fleet: &Fleet, name: &str) -> bool {
    let Some(config) = fleet.configs.get(name) else { return false };
    let is_on = |node: &String| {
        fleet.states.get(node).is_some_and(|state| state.spec.assignment(name).is_some())
    };
    let nodes = fleet.nodes.items();
    !config.deleting
        && config.one_off.is_none()
        && config.plan_copy.is_none()
        && !nodes.values().any(|node| config.spec.selects(&node.labels))
        && nodes.keys().any(is_on)
}

fn selects_no_nodes() -> Problem {
    let message = "spec.nodeSelector matches no node, so the nodes keep what they have; compare it with `kubectl get nodes --show-labels`, or delete the config";
    Problem { reason: FleetReason::SelectsNoNodes, message: message.to_owned() }
}

/// The revision that a new node gets during an undo to `past`. That is `past` only if it is proven.
fn proven_during_undo<'a>(config: &'a Config, past: &'a PastRevision) -> Option<&'a String> {
    let is_undone =
        |name: &str| config.undo.as_ref().is_some_and(|it| have_same_base(&it.from, name));
    let mut candidates = [past].into_iter().chain(config.status.history.iter().rev());
    candidates.find(|it| !it.unproven && !is_undone(&it.revision)).map(|it| &it.revision)
}

fn dependency_cycles(fleet: &Fleet) -> BTreeMap<&str, Problem> {
    let names: Vec<&str> = fleet.configs.items().keys().map(String::as_str).collect();
    let mut graph = Graph::new(names.len());
    for (index, config) in fleet.configs.items().values().enumerate() {
        let earlier = config.spec.rollout.after.iter().map(|it| &it.name);
        let needed = config.spec.depends_on.iter().map(|it| &it.name).chain(earlier);
        let needed = needed.map(|name| names.binary_search(&name.as_str()));
        needed.flatten().for_each(|needed| graph.add(index, needed));
    }
    let problem = |index: usize| {
        let cycle = Vec::from_iter(graph.cycle_through(index)?.into_iter().map(|at| names[at]));
        let depends_on = &fleet.configs.get(names[index])?.spec.depends_on;
        let is_dependency = depends_on.iter().any(|it| it.name == cycle[1]);
        let field = if is_dependency { "dependsOn" } else { "rollout.after" };
        let cycle = cycle.join(" -> ");
        let message =
            format!("spec.{field}: dependency cycle: {cycle}; remove one of these references");
        Some((names[index], Problem { reason: FleetReason::DependencyCycle, message }))
    };
    (0..names.len()).filter_map(problem).collect()
}

impl Target<'_> {
    pub fn needs_storing(&self) -> bool {
        self.problem.is_none() && !self.config.deleting && self.update.is_none()
    }

    /// The resources that the config's nodes should have.
    pub fn resources(&self) -> &Resources {
        match (self.undone_to, self.update) {
            (Some(_), Some(update)) => &update.stored.resources,
            _ => &self.resolution.resources,
        }
    }

    /// `confirmWithin`, if a revision may be rolled back. An audit changes nothing, and the command of a one-off
    /// can't be taken back, so neither is ever on trial.
    pub fn rolls_back_after(&self) -> Option<values::Duration> {
        let is_on_trial = self.enforces() && self.config.one_off.is_none();
        if is_on_trial { self.spec.rollout.rolls_back_after() } else { None }
    }

    pub fn enforces(&self) -> bool {
        self.spec.mode == Mode::Enforce
    }

    /// Whether the config should be on the node. While the selector is invalid or matches no node, no node is
    /// added or removed.
    pub fn selects(&self, host: &Host<'_>) -> bool {
        if self.config.deleting {
            false
        } else if let Some(one_off) = &self.config.one_off {
            one_off.selects(host.name, host.node.meta.created)
        } else if self.resolution.valid_selector && !self.has_lost_nodes {
            self.spec.selects(&host.node.labels)
        } else {
            host.assignment(self.name).is_some()
        }
    }

    /// The node's zone, or `None` if the config has no `topologyKey`.
    pub fn zone<'n>(&self, node: &'n Node) -> Option<Zone<'n>> {
        let label = node.labels.get(self.spec.rollout.topology_key.as_ref()?);
        Some(label.map_or(Zone::Unlabelled, |name| Zone::Named(name)))
    }

    pub fn is_canary(&self, host: &Host<'_>) -> bool {
        self.spec.rollout.canary.as_ref().is_some_and(|canary| canary.matches(&host.node.labels))
    }

    /// Whether the revision to roll out is the proven revision, or differs from it only in its lists of nodes.
    pub fn is_base_proven(&self) -> bool {
        let both = self.proven.zip(self.update_revision);
        both.is_some_and(|(proven, update)| have_same_base(proven.name, update))
    }

    /// `canarySoak`, if the revision that is rolling out has yet to get through it.
    pub fn soak(&self) -> Option<Duration> {
        let (span, update) = (self.spec.rollout.canary_soak?.0, self.update?);
        let has_soaked = self.is_base_proven()
            || self
                .config
                .status
                .soaked_revision
                .as_ref()
                .is_some_and(|it| have_same_base(it, update.name));
        (self.enforces() && !has_soaked && !update.stored.is_blank && !span.is_zero())
            .then_some(span)
    }

    /// The node's result for the current scan.
    pub fn scan_result<'h>(&self, host: &Host<'h>) -> Option<&'h Pending> {
        host.pending(self.name)
            .filter(|it| self.scan.as_ref().is_some_and(|scan| scan.id == it.scan))
    }

    pub fn is_met_by(&self, assignment: &Assignment, node: &Node) -> bool {
        self.update.is_some_and(|update| {
            let assigned = assignment.node_values.iter();
            assignment.revision == update.name
                && assignment.mode == self.spec.mode
                && (update.stored.node_vars.is_empty() || assigned.eq(update.values(node)))
        })
    }

    /// Whether the node has been told to enforce the revision that is rolling out.
    pub fn is_in_force_on(&self, host: &Host<'_>) -> bool {
        let both = self.update.zip(host.assignment(self.name));
        both.is_some_and(|(update, it)| it.revision == update.name && it.mode == Mode::Enforce)
    }

    /// Whether the revision that the node is assigned has finished rolling out.
    pub fn is_proven_on(&self, host: &Host<'_>) -> bool {
        let current = self.config.status.current_revision.as_ref();
        host.assignment(self.name).is_some_and(|assignment| Some(&assignment.revision) == current)
    }

    /// Whether a drain may start now. An unreadable spec may have maintenance windows, so it allows no drain.
    pub fn is_in_window(&self, clock: &Clock) -> bool {
        self.config.unreadable.is_none() && windows::allow(self.spec, clock)
    }

    /// Whether the windows or a freeze hold back a new revision, a revert and a round of patching now.
    pub fn waits_for_window(&self, clock: &Clock) -> bool {
        self.enforces() && self.undone_to.is_none() && !windows::allow(self.spec, clock)
    }

    pub fn has_windows(&self) -> bool {
        !self.spec.maintenance_windows.is_empty() || !self.spec.freezes.is_empty()
    }

    pub fn min_ready(&self) -> Duration {
        match self.spec.rollout.min_ready {
            Some(time) if self.enforces() => time.0,
            _ => Duration::ZERO,
        }
    }

    pub fn deadline(&self) -> values::Duration {
        self.spec.rollout.progress_deadline.unwrap_or(Rollout::DEFAULT_PROGRESS_DEADLINE)
    }
}

impl<'a> Revision<'a> {
    pub fn values(self, node: &'a Node) -> BTreeMap<&'a String, &'a String> {
        let vars = self.stored.node_vars.iter();
        vars.filter_map(|(name, source)| Some((name, node.value(source)?))).collect()
    }
}
