//! Regroups the nodes that have changed, then runs a pass over the singles and a sample of each cohort. The
//! last node of a sample represents the rest of its cohort.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{
    cohorts::{Cohorts, Name},
    equivalence::EquivalenceKey,
    shared_inputs::SharedInputs,
};
use crate::decide::{drain::DrainLimits, pass::Pass, plan::Plan, stages, status::MAX_NAMED};
use crate::fleet::Fleet;

/// The size of a cohort's first sample, and the factor by which a sample grows if it was too small.
const FIRST_SAMPLE: usize = MAX_NAMED + 3;
const GROWTH: usize = 4;

#[derive(Default)]
pub struct Decider {
    /// The inputs with which the cohorts were formed, or `None` before the first pass.
    shared_inputs: Option<SharedInputs>,
    last_pass: Timestamp,
    cohorts: Cohorts,
    irregular: BTreeSet<String>,
    nodes_visited: usize,
}

impl Decider {
    /// Returns the same plan as [`stages::decide`].
    pub fn decide(&mut self, fleet: &mut Fleet, limits: &DrainLimits, now: Timestamp) -> Plan {
        let changed = std::mem::take(&mut fleet.changed_nodes);
        self.regroup(fleet, changed, now);
        self.plan(fleet, limits, now)
    }

    /// How many times the last pass evaluated a node.
    pub fn nodes_visited(&self) -> usize {
        self.nodes_visited
    }

    pub fn draining_nodes(&self, fleet: &Fleet) -> usize {
        let states = self.cohorts.singles().iter().filter_map(|name| fleet.states.get(name));
        states.filter(|state| state.spec.drain.is_some()).count()
    }

    fn regroup(&mut self, fleet: &Fleet, mut stale: BTreeSet<String>, now: Timestamp) {
        let irregular = BTreeSet::from_iter(fleet.irregular_nodes().cloned());
        let has_gone_back = now < std::mem::replace(&mut self.last_pass, now);
        if !has_gone_back && self.shared_inputs.as_mut().is_some_and(|it| it.are_unchanged(fleet)) {
            let due = self.cohorts.wakes().take_while(|(time, _)| *time <= now);
            stale.extend(due.map(|(_, name)| name.to_string()));
            stale.extend(irregular.symmetric_difference(&self.irregular).cloned());
        } else {
            (self.shared_inputs, self.cohorts) =
                (Some(SharedInputs::of(fleet)), Cohorts::default());
            stale = fleet.nodes.items().keys().cloned().collect();
        }

        let pass = Pass::new(fleet, now);
        for name in &stale {
            self.cohorts.remove(name);
            let Some(node) = fleet.nodes.get(name) else { continue };
            let key = (!irregular.contains(name)).then(|| EquivalenceKey::of(&pass, name, node));
            match (key.flatten(), pass.clock.take_wake()) {
                (Some(key), wake) => self.cohorts.add_member(name, key, wake),
                (None, _) => self.cohorts.add_single(name),
            }
        }
        (self.irregular, self.nodes_visited) = (irregular, stale.len());
    }

    fn plan(&mut self, fleet: &Fleet, limits: &DrainLimits, now: Timestamp) -> Plan {
        let mut cohorts = Vec::from_iter(self.cohorts.cohorts().map(|all| (all, FIRST_SAMPLE)));
        loop {
            let singles = self.cohorts.singles().iter().map(|name| (name, 1));
            let sampled = cohorts.iter().flat_map(|(all, size)| sample(all, *size));
            let sampled_nodes: BTreeMap<&Name, u32> = singles.chain(sampled).collect();
            let nodes = sampled_nodes
                .iter()
                .filter_map(|(name, weight)| Some((&***name, fleet.nodes.get(name)?, *weight)));
            let mut plan = stages::decide_for(nodes, fleet, limits, now);
            self.nodes_visited += sampled_nodes.len();

            let short =
                cohorts.iter_mut().filter(|(all, size)| is_sample_too_small(all, *size, &plan));
            if short.map(|(_, size)| *size *= GROWTH).count() == 0 {
                let left_out =
                    self.cohorts.wakes().find(|(_, name)| !sampled_nodes.contains_key(name));
                plan.wake = plan.wake.into_iter().chain(left_out.map(|(time, _)| *time)).min();
                return plan;
            }
        }
    }
}

/// The first `size` nodes of the cohort, each with its weight.
fn sample(cohort: &BTreeSet<Name>, size: usize) -> impl Iterator<Item = (&Name, u32)> {
    let rest = u32::try_from(cohort.len().saturating_sub(size)).unwrap_or(u32::MAX);
    cohort.iter().zip(1..=size).map(move |(name, at)| (name, if at == size { 1 + rest } else { 1 }))
}

/// Nodes are admitted, and named in a status, in name order. If the plan writes none of the last `MAX_NAMED`
/// nodes of the sample, it would neither write nor name any later node, so the sample is large enough.
fn is_sample_too_small(cohort: &BTreeSet<Name>, size: usize, plan: &Plan) -> bool {
    let is_written = |name: &Name| plan.hosts.binary_search_by(|it| (*it.name).cmp(name)).is_ok();
    cohort.len() > size && cohort.iter().take(size).skip(size - MAX_NAMED).any(is_written)
}
