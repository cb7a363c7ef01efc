//! Takes the checkpoint of a trial. The ledger is saved when a revision is put in force, and each
//! resource is saved just before its change.

use hostconfig_crds::reference::{Kind, ResourceId};

use super::from_checkpoint::desired_of;
use crate::{
    kinds::{self, Desired, Service},
    model::{
        Checkpoint, Event, How, Ledger, Records, Restore, Stage, UndoStep,
        journal::{Outcome, Trigger},
    },
    plan::{
        configs::{Config, ResourceSet, ResourceState},
        context::Context,
    },
};

/// What one change has added to a checkpoint.
pub struct Added {
    config: String,
    changed: Vec<ResourceId>,
    restores: Vec<(ResourceId, How)>,
}

/// Saves the ledger's entries for all that the config claims now, or is about to claim or revert.
pub fn save_ledger(
    checkpoint: &mut Checkpoint,
    ledger: &Ledger,
    config: &str,
    set: &ResourceSet,
    undo: &[UndoStep],
) {
    let held = ledger.entries.keys().filter(|id| ledger.claim(config, id).is_some());
    let coming = set.resources.iter().flat_map(|resource| &resource.claims);
    for id in held.chain(coming).chain(undo.iter().map(|step| &step.id)) {
        checkpoint.entries.entry(id.clone()).or_insert_with(|| ledger.entries.get(id).cloned());
    }
}

/// Whether a rollback would have to take this resource's change back. A repair only restores the state
/// from before the trial, and so does another run of a script that the config already had.
pub fn is_needed(records: &Records, config: &str, resource: &ResourceState) -> bool {
    records.trials.is_unconfirmed(config)
        && !resource.is_repair()
        && !(resource.traits().per_config && resource.has_been_reached(records, config))
}

/// Adds a change that is about to be made to the config's checkpoint, if the config is on trial.
pub fn record(
    cx: &mut Context,
    config: &str,
    resource: &ResourceState,
    restores: Vec<Restore>,
    restarts: &[ResourceId],
) -> Option<Added> {
    if !cx.records.trials.is_unconfirmed(config) || resource.is_repair() {
        return None;
    }
    let trial = cx.records.trials.edit().get_mut(config)?;
    trial.start_change(resource.disrupts(), cx.now.moment);
    let checkpoint = &mut trial.checkpoint;
    let ids = resource.claims.iter().chain([resource.id()]).cloned();
    let changed = ids.filter(|id| checkpoint.changed.insert(id.clone())).collect();
    // A rollback restarts kubelet or the runtime again, and starts one that the change has brought down.
    let mut notifies = resource.notifies.clone();
    for id in restarts {
        add(checkpoint, &Restore::answer(id.clone(), &Service::running_again(&id.key)), &[]);
        notifies.push((id.clone(), Trigger::Restart));
    }
    let added = restores.into_iter().filter(|it| add(checkpoint, it, &notifies));
    let restores = added.map(|it| (it.id, it.how)).collect();
    Some(Added { config: config.to_owned(), changed, restores })
}

/// Returns false if the checkpoint has the restore already. Only its triggers are added then.
pub fn add(
    checkpoint: &mut Checkpoint,
    restore: &Restore,
    notifies: &[(ResourceId, Trigger)],
) -> bool {
    // Only the first restore of a package counts, since a transaction takes one step for each name.
    // Only the first baseline of a unit counts, since it was taken before any change.
    let is_same = |known: &How| match (known, &restore.how) {
        (How::Answer(_), How::Answer(_)) => true,
        (known, new) => known == new || kinds::of(restore.id.kind).traits().transacts,
    };
    let all = &mut checkpoint.restores;
    if let Some(known) = all.iter_mut().find(|it| it.id == restore.id && is_same(&it.how)) {
        let more =
            Vec::from_iter(notifies.iter().filter(|it| !known.notifies.contains(it)).cloned());
        known.notifies.extend(more);
        return false;
    }
    all.push(Restore { notifies: notifies.to_vec(), is_done: false, ..restore.clone() });
    true
}

/// Removes what [`record`] added, for a change that has certainly not happened.
pub fn cancel(records: &mut Records, Added { config, changed, restores }: Added) {
    if !records.trials.is_unconfirmed(&config) {
        return;
    }
    let trials = records.trials.edit();
    let Some(checkpoint) = trials.get_mut(&config).map(|trial| &mut trial.checkpoint) else {
        return;
    };
    checkpoint.restores.retain(|it| !restores.contains(&(it.id.clone(), it.how.clone())));
    checkpoint.changed.retain(|id| !changed.contains(id));
    if checkpoint.changed.is_empty() {
        trials.handle(&config, Event::ChangesCancelled);
    }
}

/// Notes that a change to the resource has been made or has ended. The deadline starts again, except after a repair.
pub fn note_change(cx: &mut Context, config: &mut Config, position: usize) {
    if config.resources()[position].is_repair() {
        config.last_repair_at = cx.now.moment;
    } else if cx.records.trials.is_unconfirmed(&config.name)
        && let Some(trial) = cx.records.trials.edit().get_mut(&config.name)
    {
        config.last_change_at = cx.now.moment;
        if config.resources()[position].failure.is_none() {
            config.last_progress_at = cx.now.moment;
        }
        trial.deadline.restart(cx.now.moment);
    }
}

/// Makes the config's trial share each change that another trial has made to the resource, and that the
/// config wants too. The other rollback leaves such a change in place, so this trial must be able to undo it.
pub fn adopt_shared_changes(cx: &mut Context, config: &mut Config, position: usize) {
    let (resource, trials) = (&config.resources()[position], &cx.records.trials);
    if !trials.is_unconfirmed(&config.name) {
        return;
    }
    let mut adopted = Vec::new();
    for (name, other) in &trials.configs {
        let Checkpoint { restores, changed, .. } = &other.checkpoint;
        let is_shared =
            resource.claims.iter().chain(&resource.aliases).any(|id| changed.contains(id));
        if **name == *config.name
            || matches!(other.stage(), Stage::Stuck | Stage::Soaking)
            || !is_shared
        {
            continue;
        }
        for restore in restores.iter().filter(|it| goes_against(it, resource)) {
            // Only the other trial knows how the units were before the change, or that the change triggers them.
            let ids = || restore.notifies.iter().map(|(id, _)| id).chain([&restore.id]);
            let answers = restores.iter().filter(|it| matches!(it.how, How::Answer(_)));
            adopted.extend(
                answers.filter(|it| ids().any(|id| *id == it.id)).chain([restore]).cloned(),
            );
        }
    }
    if adopted.is_empty() {
        return;
    }
    let Some(trial) = cx.records.trials.edit().get_mut(&config.name) else { return };
    trial.start_change(None, cx.now.moment);
    let checkpoint = &mut trial.checkpoint;
    checkpoint.changed.extend(resource.claims.iter().chain([resource.id()]).cloned());
    // The other trial's change came before any that this trial has made to the resource.
    let own = Vec::from_iter(checkpoint.restores.extract_if(.., |it| it.id == *resource.id()));
    for restore in adopted.iter().chain(&own) {
        add(checkpoint, restore, &restore.notifies);
        if matches!(restore.how, How::PutBack(_)) {
            add(checkpoint, restore, &resource.notifies);
        }
    }
    note_change(cx, config, position);
}

/// Whether the restore would undo something that the resource declares.
fn goes_against(restore: &Restore, resource: &ResourceState) -> bool {
    let wanted = resource.desired();
    let is_same_thing = restore.id == *resource.id() || resource.aliases.contains(&restore.id);
    // Two configs may give different names to edits of the same place.
    let may_be_same_edit = restore.id.kind == resource.id().kind && wanted.parts().is_some();
    let is_against = |mut back: Desired| {
        (is_same_thing || back.path() == wanted.path())
            && (back.yield_to(&**wanted) || back.clash(wanted).is_some())
    };
    matches!(restore.how, How::PutBack(_))
        && (is_same_thing || may_be_same_edit)
        && desired_of(restore).is_some_and(is_against)
}

/// Gives the config back the claims and the revision that it had before the trial. A kill can leave that
/// half recorded, so it is repeated whenever a rollback is loaded.
pub fn restore_records(records: &mut Records, config: &str) {
    let Records { ledger, trials, assignments, journal, superseded, .. } = records;
    let Some(trial) = trials.get(config) else { return };
    assignments.edit().in_force.insert(config.to_owned(), trial.previous.clone());
    if trial.stage() != Stage::RollingBack {
        return;
    }
    let (ledger, checkpoint) = (ledger.edit(), &trial.checkpoint);
    for (id, entry) in &checkpoint.entries {
        ledger.put_back(config, id, entry.clone());
        // A shared resource keeps its newer original, which doesn't know the value that is being put back.
        if let Some(earlier) = entry.as_ref().and_then(|entry| entry.original.as_ref())
            && kinds::of(id.kind).traits().forgets_earlier_values
            && ledger.original(id) != Some(earlier)
        {
            let known = superseded.edit().entry(id.clone()).or_default();
            known.extend((!known.contains(earlier)).then(|| earlier.clone()));
        }
    }
    ledger.set_undo(config, checkpoint.undo.clone());
    // A stuck script normally waits for a retry by hand. The rollback may need it, and can't wait.
    for (name, record) in &mut journal.edit().of_mut(config).scripts {
        let id = ResourceId::new(Kind::Script, name);
        let is_needed =
            checkpoint.changed.contains(&id) && !trial.not_undone.contains_key(&id.to_string());
        if is_needed && matches!(record.outcome, Outcome::Stuck(_)) {
            record.outcome = Outcome::Failed;
        }
    }
}
