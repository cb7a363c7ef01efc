//! Taking the checkpoint of a revision on trial: the ledger when it is put in force, and each
//! resource before its change.

use hostconfig_crds::{
    host_state::Assignment,
    reference::{Kind, ResourceId},
    resources::Disruption,
};

use super::{
    resource::ResourceState,
    revision::{LoadedRevision, same_content},
    state::{Checkpointed, ResourceIndex, Step},
};
use crate::{
    kinds,
    model::{
        checkpoint::{How, Restore},
        journal::Outcome,
        records::Records,
        trial::{RebootBack, Stage, Trial},
    },
};

/// To be called before `revision` moves any claim. A new one with `RollBack` begins a trial, and any
/// joins the trial that is under way.
pub fn open(step: &mut Step<'_>, at: usize, revision: &LoadedRevision) {
    // One that is resumed from the records may lack the latest settings.
    let latest = Some(&step.state.configs[at].assignment)
        .filter(|it| same_content(it, &revision.assignment));
    let (assignment, config) =
        (latest.unwrap_or(&revision.assignment), &revision.assignment.config);
    let Records { ledger, trials, assignments, journal, .. } = &mut *step.records;
    let previous = assignments.in_force.get(config);
    let is_new = previous.is_none_or(|old| !same_content(old, assignment));
    if is_new && assignment.confirm_within.is_some() && trials.stage(config).is_none() {
        let nothing = || Assignment { config: config.clone(), ..Assignment::default() };
        let mut trial = Trial {
            assignment: assignment.clone(),
            previous: previous.cloned().unwrap_or_else(nothing),
            boot_id: journal.boot_id.clone(),
            ..Trial::default()
        };
        trial.checkpoint.undo = ledger.undo.get(config).cloned().unwrap_or_default();
        trials.edit().configs.insert(config.clone(), trial);
    }
    if !trials.is_unconfirmed(config) {
        return;
    }
    let Some(trial) = trials.edit().configs.get_mut(config) else { return };
    let confirm_within = assignment.confirm_within.or(trial.assignment.confirm_within);
    trial.assignment = Assignment { confirm_within, ..assignment.clone() };
    if is_new {
        trial.waiting_since = step.now.moment;
    }
    let held = ledger.entries.keys().filter(|id| ledger.claim(config, id).is_some());
    let coming = revision.resources.iter().flat_map(|it| &it.claims);
    for id in held.chain(coming).chain(revision.undo.iter().map(|it| &it.id)) {
        let entries = &mut trial.checkpoint.entries;
        entries.entry(id.clone()).or_insert_with(|| ledger.entries.get(id).cloned());
    }
}

/// Whether a rollback would have to take this resource's change back. A repair only leads to how
/// things should have been anyway, and so does another run of a script that the config had before.
pub fn is_wanted(records: &Records, config: &str, resource: &ResourceState) -> bool {
    records.trials.is_unconfirmed(config)
        && !resource.is_repair()
        && !(resource.traits().per_config && resource.has_been_reached(records, config))
}

/// Ahead of a change.
pub fn record(
    step: &mut Step<'_>,
    index: ResourceIndex,
    restores: Vec<Restore>,
) -> Option<Checkpointed> {
    let (config, resource) = (step.name(index.0), step.state.resource(index));
    if !step.records.trials.is_unconfirmed(&config) || resource.is_repair() {
        return None;
    }
    let trial = step.records.trials.edit().configs.get_mut(&config)?;
    (trial.stage, trial.waiting_since) = (Stage::Changed, step.now.moment);
    trial.has_disrupted |= resource.disrupts().is_some();
    if resource.disrupts() == Some(Disruption::Reboot) && trial.reboot == RebootBack::Unneeded {
        trial.reboot = RebootBack::IfBooted;
    }
    let ids = resource.claims.iter().chain([resource.id()]).cloned();
    let changed = ids.filter(|id| trial.checkpoint.changed.insert(id.clone())).collect();
    let restores =
        restores.into_iter().filter_map(|restore| add(trial, restore, resource)).collect();
    Some(Checkpointed { config, changed, restores })
}

/// Gives it back, unless the checkpoint has it already.
pub fn add(
    trial: &mut Trial,
    restore: Restore,
    resource: &ResourceState,
) -> Option<(ResourceId, How)> {
    // A transaction takes one step for each name. Of answers, the first saw the host untouched.
    let is_same = |known: &How| match (known, &restore.how) {
        (How::Answer(_), How::Answer(_)) => true,
        (known, new) => known == new || kinds::of(restore.id.kind).traits().transacts,
    };
    let all = &mut trial.checkpoint.restores;
    if let Some(known) = all.iter_mut().find(|it| it.id == restore.id && is_same(&it.how)) {
        let more = resource.notifies.iter().filter(|it| !known.notifies.contains(it));
        known.notifies.extend(Vec::from_iter(more.cloned()));
        return None;
    }
    all.push(Restore { notifies: resource.notifies.clone(), ..restore.clone() });
    Some((restore.id, restore.how))
}

/// After a change that surely didn't happen.
pub fn take_back(records: &mut Records, Checkpointed { config, changed, restores }: Checkpointed) {
    if !records.trials.is_unconfirmed(&config) {
        return;
    }
    let Some(trial) = records.trials.edit().configs.get_mut(&config) else { return };
    let checkpoint = &mut trial.checkpoint;
    checkpoint
        .restores
        .retain(|it| !restores.iter().any(|(id, how)| (id, how) == (&it.id, &it.how)));
    checkpoint.changed.retain(|id| !changed.contains(id));
    if checkpoint.changed.is_empty() {
        (trial.stage, trial.reboot) = (Stage::Unchanged, RebootBack::Unneeded);
    }
}

/// Gives the config the claims and the revision in force that it had. A kill can leave that half
/// recorded, so it is done again whenever a rollback is loaded.
pub fn restore_records(records: &mut Records, config: &str) {
    let Records { ledger, trials, assignments, journal, .. } = records;
    let Some(trial) = trials.configs.get(config) else { return };
    assignments.edit().in_force.insert(config.to_owned(), trial.previous.clone());
    if trial.stage == Stage::RollingBack {
        let ledger = ledger.edit();
        trial
            .checkpoint
            .entries
            .iter()
            .for_each(|(id, was)| ledger.put_back(config, id, was.clone()));
        ledger.set_undo(config, trial.checkpoint.undo.clone());
        // Nobody may be there to allow the scripts of the way back another run.
        for (name, record) in &mut journal.edit().of_mut(config).scripts {
            let id = ResourceId::new(Kind::Script, name);
            let is_needed = trial.checkpoint.changed.contains(&id)
                && !trial.not_undone.contains_key(&id.to_string());
            if is_needed && matches!(record.outcome, Outcome::Stuck(_)) {
                record.outcome = Outcome::Failed;
            }
        }
    }
}
