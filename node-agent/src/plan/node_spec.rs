//! Following the node's spec: which configs there are, which are paused, and which are to retry.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use hostconfig_crds::{
    host_config::Mode,
    host_state::{Assignment, HostStateSpec, Removal},
    reference::ResourceId,
};

use super::{
    aliases,
    config::{Config, Next},
    effect::Work,
    load, retry, scans,
    state::Step,
    survey, trial_spec,
};

pub fn receive(step: &mut Step<'_>, generation: Option<i64>, spec: HostStateSpec) {
    (step.state.generation, step.state.node_spec) = (generation, Some(spec));
    (step.state.stale.node, step.state.stale.configs) = (true, true);
    survey::start(step);
}

/// The stored one, until this process has been given any.
pub fn latest(step: &Step<'_>) -> HostStateSpec {
    step.state.node_spec.clone().unwrap_or_else(|| {
        trial_spec::join(step.records, step.records.assignments.node_spec.clone())
    })
}

pub fn follow(step: &mut Step<'_>) {
    let mut spec = latest(step);
    let all = spec.removals.iter().map(as_assignment).chain(spec.assignments.iter().cloned());
    let mut wanted: BTreeMap<String, Assignment> = all.map(|it| (it.config.clone(), it)).collect();
    let mut withdrawn = Vec::new();
    if step.state.settings.in_cluster {
        withdrawn = trial_spec::follow(step.records, &mut wanted);
        trial_spec::split(step.records, &mut spec);
        // The first release would refuse these on disk, and offline nobody reads the answers.
        scans::follow(step, std::mem::take(&mut spec.scans));
        spec.assignments
            .iter_mut()
            .flat_map(|it| &mut it.preview)
            .for_each(|it| it.validate = false);
        step.records.assignments.edit().node_spec = HostStateSpec { drain: None, ..spec };
        if step.state.node.learning.is_none() {
            let known = step.state.node.critical.clone();
            step.state.node.learning = Some(step.start(Work::LearnCritical(known)));
        }
    }

    let claimants =
        step.records.ledger.configs().into_iter().chain(step.records.assignments.in_force.keys());
    let is_gone = |name: &&String| wanted.get(*name).is_none_or(|it| it.mode == Mode::Audit);
    let gone: BTreeSet<String> = claimants.filter(is_gone).cloned().collect();
    for name in &gone {
        let is_left_out = !step.state.settings.in_cluster && !wanted.contains_key(name);
        retain(step, name, is_left_out);
    }
    resume(step, &wanted);

    let known = step.state.configs.drain(..).map(|config| (config.name().to_owned(), config));
    let mut known: BTreeMap<String, Config> = known.collect();
    for (name, assignment) in wanted {
        let mut config =
            known.remove(&name).unwrap_or_else(|| Config::new(assignment.clone(), step.now));
        let is_the_agents = step.state.settings.guard_start.is_some()
            && !step.records.trials.is_rolling_back(&name);
        let paused = assignment.suspend || step.state.is_paused(&name) || is_the_agents;
        config.trial.is_withdrawn = withdrawn.contains(&name);
        if config.assignment.interval != assignment.interval {
            config.recheck_at = retry::next_recheck(&assignment, step.now);
        }
        if config.paused && !paused {
            config.recheck();
        }
        (config.assignment, config.paused, config.wants_walk) = (assignment, paused, true);
        take_retry(step, &mut config);
        step.state.configs.push(config);
        load::start(step, step.state.configs.len() - 1);
    }
    (step.state.stale.watchers, step.state.stale.garbage) = (true, true);
}

/// Lets go of all that a config claims, and changes nothing.
fn retain(step: &mut Step<'_>, config: &str, may_resume: bool) {
    if step.state.settings.read_only {
        return;
    }
    aliases::pass_on(step.records, &step.state.node.names, config, &HashSet::new());
    let records = &mut *step.records;
    records.ledger.edit().set_undo(config, Vec::new());
    if may_resume {
        records.ledger.edit().suspend(config);
    } else {
        records.ledger.edit().set_claims(config, Vec::new(), |_, _| false);
    }
    records.assignments.edit().in_force.remove(config);
    records.journal.edit().of_mut(config).disrupting = None;
}

/// Gives their claims back to the configs that an earlier `apply` left out.
fn resume(step: &mut Step<'_>, wanted: &BTreeMap<String, Assignment>) {
    let ledger = &mut step.records.ledger;
    let is_back = |id: &&ResourceId| {
        let assignment = ledger.suspended_by(id).and_then(|config| wanted.get(config));
        assignment.is_some_and(|it| it.mode != Mode::Audit)
    };
    for id in Vec::from_iter(ledger.census().unclaimed.iter().filter(is_back).cloned()) {
        ledger.edit().resume(&id);
    }
}

fn take_retry(step: &mut Step<'_>, config: &mut Config) {
    let retry = &config.assignment.retry;
    if retry.is_none() || *retry == step.records.journal.of(config.name()).retry {
        return;
    }
    step.records.journal.edit().of_mut(config.name()).take_retry(retry.clone());
    config.next.take_if(|next| matches!(next, Next::Obstacle(_)));
    config.recheck();
    config.retry_now(step.now, |_| true);
}

fn as_assignment(removal: &Removal) -> Assignment {
    Assignment {
        config: removal.config.clone(),
        id: removal.id.clone(),
        removal_policy: removal.removal_policy,
        handover: removal.handover.clone(),
        suspend: removal.suspend,
        retry: removal.retry.clone(),
        ..Assignment::default()
    }
}
