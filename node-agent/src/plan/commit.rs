//! The one place where a change is let through. All that it will need after a crash is recorded
//! here, and the executor syncs that before it touches the host.

use std::{collections::HashSet, time::Duration};

use hostconfig_crds::{reference::ResourceId, resources::Disruption};

use super::{
    batch, checkpoint,
    effect::{Effect, Ticket, Work},
    grant,
    resource::{ResourceState, Role},
    starvation,
    state::{Batch, ChangeRecord, Progress, ResourceIndex, Step},
};
use crate::{
    kinds::{self, Prepared, Staged},
    model::{journal::Trigger, raw::Raw},
};

/// How long a staged change waits for a fresh reading of the drain grant.
const GRANT_PATIENCE: Duration = Duration::from_secs(5);

pub fn ready_batches(step: &mut Step<'_>) {
    for ticket in Vec::from_iter(step.state.batches.iter().map(|batch| batch.ticket)) {
        let batch = step.state.batches.iter().find(|batch| batch.ticket == ticket);
        let Some(batch @ Batch { progress: Progress::Staged(_, since), members, kind, .. }) = batch
        else {
            continue;
        };
        // A job has the host to itself. Other commits may overlap, or a slow answer from systemd
        // would hold up every file.
        if kinds::of(*kind).traits().starts_job
            && (step.state.committing().next().is_some() || starvation::holds_up(step, batch))
        {
            continue;
        }
        let indexes = members.iter().filter_map(|member| step.state.locate(*member));
        let disruptive = indexes.filter(|index| step.state.resource(*index).disrupts().is_some());
        let (since, configs) = (*since, Vec::from_iter(disruptive.map(|index| index.0)));
        if step.writer().is_some() {
            batch::dissolve(step, ticket);
        } else if configs.iter().all(|at| grant::is_confirmed(step, *at)) {
            begin(step, ticket);
        } else if !configs.iter().all(|at| grant::was_confirmed(step, *at))
            || !step.is_before(since + GRANT_PATIENCE)
        {
            step.state.grant.latest = None;
            batch::dissolve(step, ticket);
        }
    }
}

fn begin(step: &mut Step<'_>, ticket: Ticket) {
    let Some(Batch { kind, members, progress: Progress::Staged(all, _), .. }) =
        batch::take(step, ticket)
    else {
        return;
    };
    let (mut changes, mut records, mut touched) = (Vec::new(), Vec::new(), HashSet::new());
    for (member, prepared) in members.iter().zip(all) {
        let mut record = ChangeRecord::default();
        let Prepared { staged, originals, restores, changes_it }: Prepared<Staged, Raw> = prepared;
        if let Some(index) = step.state.locate(*member).filter(|_| changes_it) {
            record = record_change(step, index, member.fires, originals);
            record.checkpointed = checkpoint::record(step, index, restores);
            let resource = step.state.resource(index);
            let targets = record.triggers.iter().map(|(_, target, _)| target);
            touched.extend(resource.aliases.iter().chain([resource.id()]).chain(targets).cloned());
        }
        kinds::of(kind).record(&staged, step.records);
        changes.push(staged);
        records.push(record);
    }

    // What others have seen of these is about to be out of date, and after a job, all that they have seen.
    let has_writer = step.writer().is_some();
    if has_writer {
        starvation::note_overtaken(step);
    }
    let is_overtaken = |it: &ResourceState| has_writer || touched.contains(it.id());
    batch::drop_where(step, |step, member| {
        step.state.locate(member).is_some_and(|it| is_overtaken(step.state.resource(it)))
    });
    for revision in step.state.configs.iter_mut().filter_map(|config| config.in_force.as_mut()) {
        revision.outdate(is_overtaken);
    }
    step.effects.push(Effect::Start(ticket, Work::Commit(kind, changes)));
    step.state.batches.push(Batch {
        ticket,
        kind,
        members,
        progress: Progress::Committing(records, touched),
    });
}

fn record_change(
    step: &mut Step<'_>,
    index: ResourceIndex,
    fires: bool,
    originals: Vec<(ResourceId, Raw)>,
) -> ChangeRecord {
    let mut record = ChangeRecord::default();
    for (config, target, trigger) in if fires { notified(step, index) } else { Vec::new() } {
        let is_new = !step.records.journal.of(&config).triggers.contains_key(&target);
        step.records.journal.edit().queue(&config, &target, trigger);
        record.triggers.push((config, target, is_new));
    }
    let (resource, config) = (step.state.resource(index), step.state.configs[index.0].name());
    if let Some(disruption) = resource.disrupts() {
        let journal = step.records.journal.edit().of_mut(config);
        journal.disrupting = journal.disrupting.max(Some(disruption));
        if disruption == Disruption::Reboot {
            journal.reboot_for.entry(resource.id().clone()).or_insert(false);
        }
    }
    for (claim, found) in originals.into_iter().filter(|_| batch::keeps_original(resource)) {
        let Some(entry) = step.records.ledger.edit().entries.get_mut(&claim) else { continue };
        let earlier = entry.original.take();
        let both = earlier.clone().into_iter().chain([found]);
        entry.original = both.reduce(|first, later| kinds::of(claim.kind).merge(first, later));
        let is_lost = resource.traits().forgets_earlier_values && entry.original != earlier;
        if let Some(earlier) = earlier.clone().filter(|_| is_lost) {
            let superseded = step.records.superseded.edit().entry(claim.clone()).or_default();
            superseded.retain(|known| *known != earlier);
            superseded.push(earlier);
        }
        record.earlier_originals.push((claim, earlier));
    }
    record
}

/// By config. The triggers of a shared resource are united.
fn notified(step: &Step<'_>, index: ResourceIndex) -> Vec<(String, ResourceId, Trigger)> {
    let (config, resource, ledger) =
        (&step.state.configs[index.0], step.state.resource(index), &step.records.ledger);
    let is_declared =
        |target: &ResourceId| config.in_force.as_ref().is_some_and(|it| it.declares(target));
    let own = resource.notifies.iter().filter(|(target, _)| {
        matches!(resource.role, Role::Declared | Role::Restore) || is_declared(target)
    });
    let shared = resource.claims.iter().flat_map(|id| ledger.claims_of(id));
    let shared =
        shared.filter(|claim| claim.config != config.name() && !resource.traits().per_config);
    let others = shared.chain(resource.aliases.iter().flat_map(|id| ledger.claims_of(id)));
    let others =
        others.flat_map(|claim| claim.notifies.iter().map(|it| (claim.config.as_str(), it)));
    let all = own.map(|it| (config.name(), it)).chain(others);
    all.map(|(config, (target, trigger))| (config.to_owned(), target.clone(), *trigger)).collect()
}
