//! The one place where a change is let through. Everything that the change will need after a crash is
//! recorded here, and the executor syncs the records before it touches the host.

use std::{collections::HashSet, time::Duration};

use hostconfig_crds::{reference::ResourceId, resources::Disruption};

use super::{
    batch,
    batches::{Batch, Progress, QueuedTrigger, Recorded},
    pass::Pass,
    restarts, starvation,
};
use crate::{
    kinds::{self, Prepared},
    model::{
        Raw, Records,
        journal::{Journal, Trigger},
    },
    plan::{
        configs::{Config, Origin, ResourceState, Role},
        effect::{Effect, Ticket, Work},
        undo::checkpoint,
    },
};

/// How long a staged change waits for a fresh reading of the drain grant.
const GRANT_PATIENCE: Duration = Duration::from_secs(5);

pub fn start_all_due(pass: &mut Pass) {
    for ticket in Vec::from_iter(pass.batches.0.iter().map(|batch| batch.work.ticket())) {
        let batch = pass.batches.0.iter().find(|batch| batch.work.ticket() == ticket);
        let Some(batch @ &Batch { progress: Progress::Staged { since, .. }, .. }) = batch else {
            continue;
        };
        // A job has the host to itself. Other commits may overlap, or a slow answer from systemd
        // would hold up every file.
        if batch.traits().starts_job
            && (pass.batches.is_committing() || starvation::delays(pass, batch))
        {
            continue;
        }
        if pass.has_exclusive_job() {
            batch::dissolve(pass, ticket);
            continue;
        }
        let members = batch.members.iter().filter_map(|member| pass.configs.locate(&member.key));
        let disruptive = members.filter(|at| pass.configs[*at].disrupts().is_some());
        let configs = Vec::from_iter(disruptive.map(|at| &pass.configs[at.config]));
        if configs.iter().all(|config| pass.node.is_drained_for(pass.cx, config)) {
            start(pass, ticket);
        } else if !configs.iter().all(|config| pass.node.was_drained_for(pass.cx, config))
            || !pass.cx.is_before(since + GRANT_PATIENCE)
        {
            pass.node.grant.update(None);
            batch::dissolve(pass, ticket);
        }
    }
}

fn start(pass: &mut Pass, ticket: Ticket) {
    let Some(Batch { work, kind, members, progress: Progress::Staged { changes, .. } }) =
        pass.batches.remove(ticket)
    else {
        return;
    };
    let (mut staged, mut recorded, mut touched) = (Vec::new(), Vec::new(), HashSet::new());
    for (member, change) in members.iter().zip(changes) {
        let Prepared { staged: change, originals, restores, changes_it } = change;
        let mut record = Recorded::default();
        if changes_it && let Some(at) = pass.configs.locate(&member.key) {
            let (config, resource) = (&pass.configs[at.config], &pass.configs[at]);
            if member.fires {
                record.triggers = queue_triggers(pass.cx.records, config, resource);
            }
            let restarts =
                restarts::due(pass.cx.records, config.revision.as_ref(), resource, &member.readers);
            for target in &restarts {
                record.triggers.push(queue(
                    pass.cx.records.journal.edit(),
                    at.config,
                    target,
                    Trigger::Restart,
                ));
            }
            record_disruption(pass.cx.records, at.config, resource);
            if batch::keeps_original(resource) {
                record.earlier_originals = record_originals(pass.cx.records, resource, originals);
            }
            record.checkpointed =
                checkpoint::record(pass.cx, at.config, resource, restores, &restarts);
            let targets = record.triggers.iter().map(|trigger| &trigger.target);
            touched.extend(resource.aliases.iter().chain([resource.id()]).chain(targets).cloned());
            if let Some(set) = &mut pass.configs[at.config].in_force
                && !restarts.is_empty()
            {
                restarts::answer_owed(pass.cx.records, at.config, &mut set.resources);
            }
        }
        kinds::of(kind).record(&change, pass.cx.records);
        staged.push(change);
        recorded.push(record);
    }
    outdate_others(pass, &touched);
    // A full disk must not stop a rollback. But a package transaction that no record lists would be killed after a crash.
    let may_go_unrecorded = !kinds::of(kind).traits().transacts
        && members.iter().all(|it| pass.cx.records.trials.is_rolling_back(&it.key.config));
    pass.cx.emit(Effect::Start(ticket, Work::Commit { kind, changes: staged, may_go_unrecorded }));
    let progress = Progress::Committing { recorded, touched };
    pass.batches.0.push(Batch { work, kind, members, progress });
}

/// Drops what other checks and batches have seen of the touched resources. If the commit starts a job,
/// which can change anything, all that they have seen is dropped.
fn outdate_others(pass: &mut Pass, touched: &HashSet<ResourceId>) {
    let starts_job = pass.has_exclusive_job();
    if starts_job {
        starvation::note_interruptions(pass);
    }
    let is_outdated = |resource: &ResourceState| starts_job || touched.contains(resource.id());
    batch::drop_where(pass, |configs, key| {
        configs.locate(key).is_some_and(|at| is_outdated(&configs[at]))
    });
    for set in pass.configs.iter_mut().filter_map(|config| config.in_force.as_mut()) {
        set.outdate(is_outdated);
    }
}

/// Queues the triggers that the resource's change fires, in every config that shares the resource.
fn queue_triggers(
    records: &mut Records,
    config: &Config,
    resource: &ResourceState,
) -> Vec<QueuedTrigger> {
    // A step of a Revert only triggers what is there to answer. A rollback loads its answers later.
    let fires_all = matches!(resource.role, Role::Declared | Role::Undo(Origin::Checkpoint));
    let is_answered = |target: &ResourceId| {
        fires_all || config.resources().iter().any(|it| it.id() == target && !it.role.is_undo())
    };
    let own = resource.notifies.iter().filter(|(target, _)| is_answered(target));
    let shared = resource.claims.iter().flat_map(|id| records.ledger.claims_of(id));
    let shared =
        shared.filter(|claim| *claim.config != *config.name && !resource.traits().per_config);
    let others = shared.chain(resource.aliases.iter().flat_map(|id| records.ledger.claims_of(id)));
    let others =
        others.flat_map(|claim| claim.notifies.iter().map(|it| (claim.config.as_str(), it)));
    let all: Vec<(&str, &(ResourceId, Trigger))> =
        own.map(|it| (&*config.name, it)).chain(others).collect();
    let journal = &mut records.journal;
    all.into_iter()
        .map(|(config, (target, trigger))| queue(journal.edit(), config, target, *trigger))
        .collect()
}

fn queue(
    journal: &mut Journal,
    config: &str,
    target: &ResourceId,
    trigger: Trigger,
) -> QueuedTrigger {
    let is_new = !journal.of(config).triggers.contains_key(target);
    journal.queue(config, target, trigger);
    QueuedTrigger { config: config.to_owned(), target: target.clone(), is_new }
}

fn record_disruption(records: &mut Records, config: &str, resource: &ResourceState) {
    let Some(disruption) = resource.disrupts() else { return };
    let journal = records.journal.edit().of_mut(config);
    journal.disrupting = journal.disrupting.max(Some(disruption));
    if disruption == Disruption::Reboot {
        journal.reboot_for.entry(resource.id().clone()).or_insert(false);
    }
}

/// Merges what staging has found into each claim's original. Returns the originals as they were before.
fn record_originals(
    records: &mut Records,
    resource: &ResourceState,
    originals: Vec<(ResourceId, Raw)>,
) -> Vec<(ResourceId, Option<Raw>)> {
    let mut earlier_originals = Vec::new();
    for (claim, found) in originals {
        let Some(entry) = records.ledger.edit().entries.get_mut(&claim) else { continue };
        let earlier = entry.original.take();
        let both = earlier.clone().into_iter().chain([found]);
        entry.original = both.reduce(|first, later| kinds::of(claim.kind).merge(first, later));
        if resource.traits().forgets_earlier_values
            && entry.original != earlier
            && let Some(earlier) = &earlier
        {
            let superseded = records.superseded.edit().entry(claim.clone()).or_default();
            superseded.retain(|known| known != earlier);
            superseded.push(earlier.clone());
        }
        earlier_originals.push((claim, earlier));
    }
    earlier_originals
}
