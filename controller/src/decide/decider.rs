//! Deciding from what has changed. Only a node that has is surveyed again, and the pass then runs
//! over the singles and the first few of each cohort, the last of which stands for all the rest.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{
    cohorts::{Cohorts, Name},
    drain::DrainLimits,
    likeness::Likeness,
    pass::Pass,
    plan::Plan,
    premises::Premises,
    sweep,
    tally::NAMED,
};
use crate::fleet::Fleet;

/// How many of a cohort a pass starts with, and by what that is multiplied where they were too few.
const FIRST_FEW: usize = NAMED + 3;
const GROWTH: usize = 4;

#[derive(Default)]
pub struct Decider {
    /// Nothing before the first pass.
    premises: Option<Premises>,
    last_pass: Timestamp,
    cohorts: Cohorts,
    troubled: BTreeSet<String>,
    looks: usize,
}

impl Decider {
    /// Gives what [`sweep::decide`] would.
    pub fn decide(&mut self, fleet: &mut Fleet, limits: &DrainLimits, now: Timestamp) -> Plan {
        let changed = std::mem::take(&mut fleet.changed_nodes);
        self.sort(fleet, changed, now);
        self.plan(fleet, limits, now)
    }

    /// How many times the last pass looked at a node.
    pub fn looks(&self) -> usize {
        self.looks
    }

    /// How many nodes hold a drain.
    pub fn draining(&self, fleet: &Fleet) -> usize {
        let states = self.cohorts.singles().iter().filter_map(|name| fleet.states.get(name));
        states.filter(|state| state.spec.drain.is_some()).count()
    }

    fn sort(&mut self, fleet: &Fleet, mut stale: BTreeSet<String>, now: Timestamp) {
        let troubled = BTreeSet::from_iter(fleet.troubled_nodes().cloned());
        let has_gone_back = now < std::mem::replace(&mut self.last_pass, now);
        if !has_gone_back && self.premises.as_mut().is_some_and(|it| it.still_hold(fleet)) {
            let due = self.cohorts.wakes().take_while(|(time, _)| *time <= now);
            stale.extend(due.map(|(_, name)| name.to_string()));
            stale.extend(troubled.symmetric_difference(&self.troubled).cloned());
        } else {
            (self.premises, self.cohorts) = (Some(Premises::of(fleet)), Cohorts::default());
            stale = fleet.nodes.items().keys().cloned().collect();
        }

        let pass = Pass::new(fleet, now);
        for name in &stale {
            self.cohorts.remove(name);
            let Some(node) = fleet.nodes.get(name) else { continue };
            let likeness = (!troubled.contains(name)).then(|| Likeness::of(&pass, name, node));
            match (likeness.flatten(), pass.clock.take_wake()) {
                (Some(likeness), wake) => self.cohorts.add_member(name, likeness, wake),
                (None, _) => self.cohorts.add_single(name),
            }
        }
        (self.troubled, self.looks) = (troubled, stale.len());
    }

    fn plan(&mut self, fleet: &Fleet, limits: &DrainLimits, now: Timestamp) -> Plan {
        let mut cohorts = Vec::from_iter(self.cohorts.cohorts().map(|all| (all, FIRST_FEW)));
        loop {
            let singles = self.cohorts.singles().iter().map(|name| (name, 1));
            let sampled = cohorts.iter().flat_map(|(all, few)| sample(all, *few));
            let roster: BTreeMap<&Name, u32> = singles.chain(sampled).collect();
            let nodes = roster.iter().filter_map(|(name, stands_for)| {
                Some((&***name, fleet.nodes.get(name)?, *stands_for))
            });
            let mut plan = sweep::over(nodes, fleet, limits, now);
            self.looks += roster.len();

            let short = cohorts.iter_mut().filter(|(all, few)| are_too_few(all, *few, &plan));
            if short.map(|(_, few)| *few *= GROWTH).count() == 0 {
                let left_out = self.cohorts.wakes().find(|(_, name)| !roster.contains_key(name));
                plan.wake = plan.wake.into_iter().chain(left_out.map(|(time, _)| *time)).min();
                return plan;
            }
        }
    }
}

/// Each with how many it stands for.
fn sample(cohort: &BTreeSet<Name>, few: usize) -> impl Iterator<Item = (&Name, u32)> {
    let rest = u32::try_from(cohort.len().saturating_sub(few)).unwrap_or(u32::MAX);
    cohort.iter().zip(1..=few).map(move |(name, at)| (name, if at == few { 1 + rest } else { 1 }))
}

/// Turns and mentions in a status go by name. So once as many as a status names have been left as
/// they are, the rest would be too, and would go unnamed.
fn are_too_few(cohort: &BTreeSet<Name>, few: usize, plan: &Plan) -> bool {
    let is_written = |name: &Name| plan.hosts.binary_search_by(|it| (*it.name).cmp(name)).is_ok();
    cohort.len() > few && cohort.iter().take(few).skip(few - NAMED).any(is_written)
}
