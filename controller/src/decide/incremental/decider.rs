//! Deciding from what has changed. Only a node that has is surveyed again, and the pass then runs
//! over the singles and the first few of each cohort, the last of which stands for all the rest.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{
    cohorts::{Cohorts, Name},
    equivalence::EquivalenceKey,
    shared_inputs::SharedInputs,
};
use crate::{
    decide::{drain::DrainLimits, pass::Pass, plan::Plan, stages, status::MAX_NAMED},
    fleet::Fleet,
};

/// How many of a cohort a pass starts with, and by what that is multiplied where they were too few.
const FIRST_SAMPLE: usize = MAX_NAMED + 3;
const GROWTH: usize = 4;

#[derive(Default)]
pub struct Decider {
    /// Nothing before the first pass.
    shared_inputs: Option<SharedInputs>,
    last_pass: Timestamp,
    cohorts: Cohorts,
    irregular: BTreeSet<String>,
    nodes_visited: usize,
}

impl Decider {
    /// Gives what [`sweep::decide`] would.
    pub fn decide(&mut self, fleet: &mut Fleet, limits: &DrainLimits, now: Timestamp) -> Plan {
        let changed = std::mem::take(&mut fleet.changed_nodes);
        self.regroup(fleet, changed, now);
        self.plan(fleet, limits, now)
    }

    /// How many times the last pass looked at a node.
    pub fn nodes_visited(&self) -> usize {
        self.nodes_visited
    }

    /// How many nodes hold a drain.
    pub fn draining(&self, fleet: &Fleet) -> usize {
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

/// Each with how many it stands for.
fn sample(cohort: &BTreeSet<Name>, size: usize) -> impl Iterator<Item = (&Name, u32)> {
    let rest = u32::try_from(cohort.len().saturating_sub(size)).unwrap_or(u32::MAX);
    cohort.iter().zip(1..=size).map(move |(name, at)| (name, if at == size { 1 + rest } else { 1 }))
}

/// Turns and mentions in a status go by name. So once as many as a status names have been left as
/// they are, the rest would be too, and would go unnamed.
fn is_sample_too_small(cohort: &BTreeSet<Name>, size: usize, plan: &Plan) -> bool {
    let is_written = |name: &Name| plan.hosts.binary_search_by(|it| (*it.name).cmp(name)).is_ok();
    cohort.len() > size && cohort.iter().take(size).skip(size - MAX_NAMED).any(is_written)
}
