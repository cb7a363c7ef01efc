//! Opens trials, and tells them what has happened to the spec and the node.

use std::collections::BTreeMap;

use hostconfig_crds::{host_config, host_state::Assignment};

use crate::{
    model::{Deadline, Event, Records, Trial},
    plan::{
        configs::{Config, ResourceSet, Revision, same_content},
        context::Context,
        mode::Mode,
        node::Node,
        undo::checkpoint,
    },
};

/// Call this before a revision moves any claim. A new revision with `confirmWithin` begins a trial, and
/// any revision joins a trial that is not confirmed yet.
pub fn open(cx: &mut Context, config: &Config, revision: &Revision, set: &ResourceSet) {
    // A revision that is resumed from the records may lack the spec's latest settings.
    let is_latest = same_content(&config.assignment, &revision.assignment);
    let assignment = if is_latest { &config.assignment } else { &revision.assignment };
    let (name, Records { ledger, trials, assignments, journal, .. }) =
        (&assignment.config, &mut *cx.records);
    let previous = assignments.in_force.get(name);
    let is_new = previous.is_none_or(|old| !same_content(old, assignment));
    if is_new && assignment.confirm_within.is_some() && trials.get(name).is_none() {
        let previous = previous
            .cloned()
            .unwrap_or(Assignment { config: name.clone(), ..Assignment::default() });
        let deadline = Deadline::new(&journal.boot_id, cx.now.moment);
        let mut trial = Trial::new(assignment.clone(), previous, deadline);
        let passed = config.in_force.iter().map(|it| &it.health).filter(|it| it.has_passed());
        trial.passed_checks = passed.flat_map(|it| it.checks()).map(|it| it.name.clone()).collect();
        trial.checkpoint.undo = ledger.undo.get(name).cloned().unwrap_or_default();
        trials.edit().configs.insert(name.clone(), trial);
    }
    if trials.is_unconfirmed(name)
        && let Some(trial) = trials.edit().get_mut(name)
    {
        let confirm_within = assignment.confirm_within.or(trial.assignment.confirm_within);
        trial.assignment = Assignment { confirm_within, ..assignment.clone() };
        if is_new {
            trial.deadline.restart(cx.now.moment);
        }
        checkpoint::save_ledger(&mut trial.checkpoint, ledger, name, set, &revision.undo);
    }
}

/// Ends the trials that a new spec has overtaken. A config that the spec drops must be rolled back first,
/// so its revision is put back into `wanted`. Returns the names of those configs.
pub fn follow_spec(
    records: &mut Records,
    wanted: &mut BTreeMap<String, Assignment>,
) -> Vec<String> {
    let mut withdrawn = Vec::new();
    for name in Vec::from_iter(records.trials.configs.keys().cloned()) {
        let (trials, entry) = (records.trials.edit(), wanted.get(&name));
        let assigned = entry.filter(|it| !it.revision.is_empty());
        let enforced = assigned.filter(|it| it.mode == host_config::Mode::Enforce);
        let events = match (trials.get(&name), enforced) {
            (Some(trial), Some(assignment)) => events(trial, assignment),
            _ => vec![if assigned.is_some() { Event::Audited } else { Event::Removed }],
        };
        events.into_iter().for_each(|event| trials.handle(&name, event));
        let Some(trial) = trials.get_mut(&name) else { continue };
        match enforced {
            // After a failure the assignment is kept as it was, to tell a later retry from it.
            Some(_) if trial.cause().is_some() => {}
            Some(latest) if same_content(&trial.assignment, latest) => {
                trial.assignment = latest.clone()
            }
            Some(latest) => {
                trial.assignment.confirm_within = latest.confirm_within;
                trial.assignment.harm_only = latest.harm_only;
            }
            None => {
                let suspend = entry.is_some_and(|it| it.suspend);
                wanted.insert(name.clone(), Assignment { suspend, ..trial.assignment.clone() });
                withdrawn.push(name);
            }
        }
    }
    withdrawn
}

fn events(trial: &Trial, latest: &Assignment) -> Vec<Event> {
    let all = [
        (Event::Replaced, !same_content(&trial.assignment, latest)),
        (Event::Retried, is_retried(trial, latest)),
        (Event::SoakOver, !latest.soaking),
        (Event::RollbackTurnedOff, latest.confirm_within.is_none()),
    ];
    all.into_iter().filter_map(|(event, applies)| applies.then_some(event)).collect()
}

fn is_retried(trial: &Trial, latest: &Assignment) -> bool {
    latest.retry.is_some() && latest.retry != trial.assignment.retry
}

/// Whether the assignment asks for the very revision that is on trial, with no new retry.
pub fn is_about(trial: &Trial, latest: &Assignment) -> bool {
    same_content(&trial.assignment, latest) && !is_retried(trial, latest)
}

/// Records in the config's trial that the host has rebooted, or that the node's drain has begun or ended.
pub fn follow_node(cx: &mut Context, node: &Node, config: &str) {
    let Records { trials, journal, .. } = &mut *cx.records;
    let Some(trial) = trials.get(config) else { return };
    // A stored spec has no generation, and says nothing of the drain.
    let is_drained = match (node.spec.get(), node.spec.generation()) {
        (Some(spec), Some(_)) => {
            spec.entries().any(|(id, name)| name == config && spec.is_granted(id))
        }
        _ => trial.is_drained,
    };
    let has_rebooted = !trial.deadline.is_of_boot(&journal.boot_id);
    if (has_rebooted || is_drained != trial.is_drained)
        && let Some(trial) = trials.edit().get_mut(config)
    {
        trial.is_drained = is_drained;
        if has_rebooted {
            let booted =
                if let Mode::Guard { started } = cx.mode { *started } else { node.agent_start };
            trial.rebooted(&journal.boot_id, booted);
        }
    }
}
