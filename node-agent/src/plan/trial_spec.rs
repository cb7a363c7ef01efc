//! What a new spec means for the trials.

use std::collections::BTreeMap;

use hostconfig_crds::{
    host_config::Mode,
    host_state::{Assignment, HostStateSpec},
};

use super::revision::same_content;
use crate::model::{
    records::Records,
    trial::{Stage, Trial},
};

/// Takes out what is stored apart from it.
pub fn split(records: &mut Records, spec: &mut HostStateSpec) {
    let assignments = spec.assignments.iter_mut();
    let all =
        assignments.filter_map(|it| Some((it.config.clone(), it.confirm_within.take()?))).collect();
    let soaks = |it: &mut Assignment| std::mem::take(&mut it.soaking).then(|| it.config.clone());
    let soaking = spec.assignments.iter_mut().filter_map(soaks).collect();
    if (&records.trials.confirm_within, &records.trials.soaking) != (&all, &soaking) {
        let trials = records.trials.edit();
        (trials.confirm_within, trials.soaking) = (all, soaking);
    }
}

pub fn join(records: &Records, mut spec: HostStateSpec) -> HostStateSpec {
    for assignment in &mut spec.assignments {
        assignment.confirm_within = records.trials.confirm_within.get(&assignment.config).copied();
        assignment.soaking = records.trials.soaking.contains(&assignment.config);
    }
    spec
}

/// Ends the trials that the spec has overtaken. A config that is to go must first be rolled back, so
/// its revision stays `wanted` until then. Gives the names of those.
pub fn follow(records: &mut Records, wanted: &mut BTreeMap<String, Assignment>) -> Vec<String> {
    let mut withdrawn = Vec::new();
    if records.trials.configs.is_empty() {
        return withdrawn;
    }
    records.trials.edit().configs.retain(|name, trial| {
        let entry = wanted.get(name);
        let assigned = entry.filter(|it| !it.revision.is_empty());
        let enforced = assigned.filter(|it| it.mode == Mode::Enforce);
        match (trial.stage, enforced) {
            (Stage::RolledBack, _) => enforced.is_some_and(|it| is_barred(trial, it)),
            (Stage::RollingBack, Some(_)) => true,
            (Stage::Unchanged | Stage::Changed, Some(assignment)) => {
                trial.assignment.confirm_within = assignment.confirm_within;
                if same_content(&trial.assignment, assignment) {
                    trial.assignment = assignment.clone();
                }
                assignment.confirm_within.is_some()
            }
            (Stage::Soaking, Some(assignment)) if same_content(&trial.assignment, assignment) => {
                trial.assignment = assignment.clone();
                assignment.soaking && assignment.confirm_within.is_some()
            }
            (Stage::Unchanged, None) | (Stage::Soaking, _) => false,
            // Audit asks that nothing be changed any more.
            (Stage::Changed, None) if assigned.is_some() => false,
            (Stage::Changed | Stage::RollingBack, None) => {
                let suspend = entry.is_some_and(|it| it.suspend);
                wanted.insert(name.clone(), Assignment { suspend, ..trial.assignment.clone() });
                withdrawn.push(name.clone());
                true
            }
        }
    });
    withdrawn
}

/// Whether `assignment` asks for the very thing that has failed, with no new retry.
pub fn is_barred(trial: &Trial, assignment: &Assignment) -> bool {
    same_content(&trial.assignment, assignment)
        && (assignment.retry.is_none() || assignment.retry == trial.assignment.retry)
}
