//! The promises, checked against what is really stored each time that a write lands.

use std::collections::{BTreeMap, BTreeSet};

use hostconfig_controller::fleet::{NO_LOAD_BALANCERS, Node, Report, State};
use hostconfig_crds::{
    conditions::{READY, is_true},
    host_config::{HostConfigSpec, Mode},
    host_state::{Admission, HostStateSpec, Phase},
    resources::RemovalPolicy,
};

use super::{chaos::revision_of, hooks::Flags, world::World};
use crate::objects::{LONG_AGO, ZONE, entries};

#[derive(Default)]
pub struct Oracle {
    /// Each config's budget, and whether it reverts.
    configs: BTreeMap<String, (usize, bool)>,
    /// Every id that has landed.
    pub known: BTreeSet<String>,
    /// The ids that took a slot, and that no agent has finished.
    pub unfinished: BTreeSet<String>,
    /// The ids that an agent has reported as failed, or that were given to a node that was down.
    pub failed: BTreeSet<String>,
    /// The ids for which an agent has waited for a drain.
    pub have_waited: BTreeSet<String>,
    /// The ids that were given to a drained node, which waits for no other.
    urgent: BTreeSet<String>,
    /// A paused node holds no slot.
    pub have_been_paused: BTreeSet<String>,
    /// Nor does one that is down, while its config is suspended or being deleted.
    pub have_been_down: BTreeSet<String>,
    pub lenient_configs: BTreeSet<String>,
    pub cordoned_by_admin: BTreeSet<String>,
    /// By node: the spec of its last HostState to be deleted.
    pub lost: BTreeMap<String, HostStateSpec>,
    /// At the pass before this one.
    pub was_gate_closed: bool,
    pub flags: Flags,
    /// A node with the startup taint gets no hooks.
    pub have_been_new: BTreeSet<String>,
    /// Its drains may be anywhere.
    has_zoneless_config: bool,
    broken: Option<String>,
}

impl Oracle {
    pub fn note_config(&mut self, name: &str, spec: &HostConfigSpec) {
        self.has_zoneless_config |= spec.rollout.topology_key.is_none();
        let budget = spec.rollout.budget(0).unwrap_or_default();
        self.configs
            .insert(name.to_owned(), (budget, spec.removal_policy() == RemovalPolicy::Revert));
    }

    pub fn note_reports(&mut self, reports: &[Report]) {
        for report in reports.iter().filter(|report| report.is_done()) {
            self.unfinished.remove(&report.id);
        }
        let waiting = reports.iter().filter(|report| report.phase == Phase::Waiting);
        self.have_waited.extend(waiting.map(|report| report.id.clone()));
        let failed = reports.iter().filter(|report| report.phase == Phase::Failed);
        self.failed.extend(failed.map(|report| report.id.clone()));
    }

    pub fn verdict(&mut self) -> Result<(), String> {
        self.broken.take().map_or(Ok(()), Err)
    }

    pub fn require(&mut self, holds: bool, promise: &str, node: &str) {
        if !holds {
            self.broken.get_or_insert_with(|| format!("{node}: {promise}"));
        }
    }
}

impl World {
    pub fn check_orders(&mut self, name: &str, before: &HostStateSpec) {
        self.check_control_plane_is_at_rest(name);
        self.check_hooks(name, before);
        let spec = self.states.items[name].spec.clone();
        for (config, id, revision) in entries(&spec) {
            if !self.oracle.known.insert(id.clone()) {
                continue;
            }
            let (budget, reverts) = self.oracle.configs[config];
            self.oracle.require(revision.is_some() || reverts, "reverted under Retain", name);
            let assignment = spec.assignments.iter().find(|it| it.id == *id);
            let removal = spec.removals.iter().find(|it| it.id == *id);
            let previous = entries(before).find(|entry| entry.0 == config);
            match assignment.map(|it| it.admission).or(removal.map(|it| it.admission)) {
                _ if assignment.is_some_and(|it| it.mode == Mode::Audit) => {}
                Some(Admission::Joined) => {
                    let new = self.nodes.items[name].meta.created != LONG_AGO && previous.is_none();
                    self.oracle.require(new, "an old node skipped the budget", name);
                }
                Some(Admission::Unreachable) => {
                    self.oracle.failed.insert(id.clone());
                    let down = self.oracle.have_been_down.contains(name);
                    self.oracle.require(
                        down,
                        "a node that was never down skipped the budget",
                        name,
                    );
                }
                _ => {
                    // A node that was not in order anyway needs no free slot.
                    let is_bad =
                        |it: (_, _, Option<&String>)| it.2.is_some_and(|it| it.contains("bad"));
                    let lost = self.oracle.lost.get(name).cloned().unwrap_or_default();
                    let previous =
                        previous.or_else(|| entries(&lost).find(|entry| entry.0 == config));
                    let drained = before.drain.as_ref().is_some_and(|drain| drain.granted);
                    let disturbed = previous
                        .is_some_and(|it| self.oracle.unfinished.contains(it.1) || is_bad(it))
                        || previous.is_some_and(|it| self.oracle.failed.contains(it.1))
                        || (drained && entries(before).any(is_bad))
                        || (drained && entries(before).any(|it| self.oracle.failed.contains(it.1)));
                    self.oracle.unfinished.insert(id.clone());
                    let beside = |node: &String| !self.are_zones_shared(config, name, node);
                    let is_alone = disturbed
                        || before.drain.is_some()
                        || !self.at_work(config).iter().any(beside);
                    self.oracle.require(is_alone, "two zones are changing at once", name);
                    let within = disturbed || self.changing(config, |_| true) <= budget;
                    self.oracle.require(within, "maxUnavailable is exceeded", name);

                    // But however many have failed, only so many try one change at once.
                    self.oracle.urgent.extend(before.drain.is_some().then(|| id.clone()));
                    let tries = |(id, other): (&String, Option<&String>)| {
                        other == revision && !self.oracle.urgent.contains(id)
                    };
                    let within = before.drain.is_some() || self.changing(config, tries) <= budget;
                    self.oracle.require(within, "failed nodes exceed maxUnavailable", name);
                }
            }
        }
        let is_granted = |spec: &HostStateSpec| spec.drain.as_ref().is_some_and(|it| it.granted);
        if is_granted(&spec) && !is_granted(before) && before.drain.is_some() {
            let cordoned = self.nodes.items[name].cordoned;
            self.oracle.require(cordoned, "a drain is granted without a cordon", name);
        }
        self.check_marks(name);
    }

    /// The nodes that were given a change in a slot, and that do more than wait for a drain.
    fn at_work(&self, config: &str) -> Vec<String> {
        let is_idle = |state: &State, id: &String| {
            state.spec.drain.is_none()
                && state.reports.iter().any(|it| it.id == *id && it.phase == Phase::Waiting)
        };
        let busy = self.unfinished(config).filter(|(_, state, id, _)| !is_idle(state, id));
        busy.map(|(node, ..)| node.clone()).collect()
    }

    /// `counts` is asked about each id and revision.
    fn changing(&self, config: &str, counts: impl Fn((&String, Option<&String>)) -> bool) -> usize {
        self.unfinished(config).filter(|it| counts((it.2, it.3))).count()
    }

    /// Each with its node, HostState, id and revision.
    fn unfinished(
        &self,
        config: &str,
    ) -> impl Iterator<Item = (&String, &State, &String, Option<&String>)> {
        let oracle = &self.oracle;
        let excused = move |node: &String| {
            oracle.have_been_paused.contains(node)
                || (oracle.have_been_down.contains(node) && oracle.lenient_configs.contains(config))
        };
        let states = self.states.items.iter().filter(move |(node, _)| !excused(node));
        states.filter_map(move |(node, state)| {
            let (_, id, revision) = entries(&state.spec).find(|it| it.0 == config)?;
            oracle.unfinished.contains(id).then_some((node, state, id, revision))
        })
    }

    pub fn check_marks(&mut self, name: &str) {
        let is_out = |(name, node): &(&String, &Node)| {
            self.states.items.get(*name).is_some_and(|state| state.spec.drain.is_some())
                || node.is_marked_for_drain()
                || self.machines[*name].rebooting > 0
        };
        let out: Vec<&Node> =
            self.nodes.items.iter().filter(is_out).map(|(_, node)| node).collect();
        let serving = out.iter().filter(|node| !node.is_starting()).count();
        let zones = BTreeSet::from_iter(
            out.iter().filter(|node| !node.is_starting()).map(|node| node.labels.get(ZONE)),
        );
        let keeps_to_a_zone = zones.len() <= 1 || self.oracle.has_zoneless_config;
        let control_plane = out.iter().filter(|node| node.is_control_plane()).count();
        let kept = self.nodes.items[name].cordoned || !self.oracle.cordoned_by_admin.contains(name);
        self.oracle.require(serving <= self.limits.concurrent, "the drain limit is exceeded", name);
        self.oracle.require(control_plane <= 1, "two control-plane nodes are out", name);
        self.oracle.require(keeps_to_a_zone, "two zones are drained at once", name);
        self.oracle.require(kept, "an admin's cordon is undone", name);
    }

    pub fn check_pruning(&mut self, revision: &String) {
        for (name, state) in &self.states.items {
            let used = entries(&state.spec).any(|entry| entry.2 == Some(revision));
            self.oracle.require(!used, "its revision is pruned", name);
        }
    }
}

pub fn check_the_end(world: &World) -> Result<(), String> {
    let mut oracle = Oracle::default();
    let configs = &world.configs.items;
    for (name, config) in configs {
        let ready = is_true(&config.status.conditions, READY) && !config.deleting;
        oracle.require(ready, &format!("is stuck: {:?}", config.status.conditions.first()), name);
    }
    for (name, node) in &world.nodes.items {
        let Some(state) = world.states.items.get(name) else {
            return Err(format!("{name} is lost"));
        };
        let selecting = || configs.iter().filter(|(_, config)| config.spec.selects(&node.labels));
        let wanted = selecting().map(|(name, config)| (name, Some(revision_of(config))));
        let given = entries(&state.spec).map(|(config, _, revision)| (config, revision));
        oracle.require(given.eq(wanted), "has the wrong entries", name);
        let enforced = || selecting().filter(|(_, config)| config.spec.mode == Mode::Enforce);
        let applied = &world.machines[name].applied;
        let right = enforced().all(|(name, config)| applied.get(name) == Some(revision_of(config)));
        oracle.require(right, "is Ready, but its host is wrong", name);

        let labels = enforced().filter(|(_, config)| config.spec.ready_label.is_some()).count();
        let labelled = node.labels.keys().filter(|key| key.ends_with("-ready")).count();
        oracle.require(labels == labelled, "has the wrong ready labels", name);
        let cordon = node.cordoned == world.oracle.cordoned_by_admin.contains(name);
        let bare = node.annotations.len() == usize::from(labels > 0) && node.taints.is_empty();
        let spec = &state.spec;
        let clear = spec.drain.is_none() && spec.failed_drain.is_none() && spec.joining.is_empty();
        let is_flagged = world.oracle.flags.set.iter().any(|it| it.0 == *name);
        oracle.require(
            !is_flagged && spec.hooks.is_empty(),
            "an afterUncordon hook has not run",
            name,
        );
        let bare = bare && !node.labels.contains_key(NO_LOAD_BALANCERS);
        oracle.require(cordon && bare && clear, "a cordon, drain, annotation or taint leaks", name);
    }
    let limits = configs.values().filter_map(|it| it.spec.revision_history_limit);
    let kept: u32 = limits.map(|limit| limit + 1).sum();
    oracle.require(world.revisions.items.len() <= kept as usize, "revisions leak", "the fleet");
    oracle.verdict()
}
