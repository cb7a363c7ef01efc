//! The one place where a change is let through. All that it will need after a crash is recorded
//! here, and the executor syncs that before it touches the host.

use std::{collections::HashSet, time::Duration};

use hostconfig_crds::{reason::Reason, reference::ResourceId, resources::Disruption};

use super::{
    batch, checkpoint,
    effect::{Effect, Ticket, Work},
    grant, outcome,
    resource::{ResourceState, Role, Status},
    starvation,
    state::{Batch, ChangeRecord, Member, Progress, ResourceIndex, Step},
    trial,
};
use crate::{
    kinds::{self, Outcome, Prepared, Staged},
    model::{journal::Trigger, problem::Problem, raw::Raw},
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

pub fn committed(step: &mut Step<'_>, ticket: Ticket, outcomes: Vec<Result<Outcome, Problem>>) {
    let Some(Batch { members, progress: Progress::Committing(records, _), .. }) =
        batch::take(step, ticket)
    else {
        return;
    };
    batch::release_walks(step, ticket);
    // One that failed may have got half way.
    let has_changed =
        |outcome: &Result<Outcome, Problem>| !matches!(outcome, Ok(Outcome::Untouched(_)));
    let made = records.iter().zip(&outcomes).filter(|(_, outcome)| has_changed(outcome));
    let mut fired: Vec<(String, ResourceId)> = Vec::new();
    for (config, target, _) in made.flat_map(|(record, _)| &record.triggers) {
        if !fired.iter().any(|it| (&it.0, &it.1) == (config, target)) {
            fired.push((config.clone(), target.clone()));
            rouse(step, config, target);
        }
    }
    for ((member, record), outcome) in members.into_iter().zip(records).zip(outcomes) {
        if !has_changed(&outcome) {
            take_back(step, record, &fired);
        } else if outcome.is_ok() {
            forget_superseded(step, &record);
        }
        conclude(step, member, has_changed(&outcome), outcome);
    }
}

fn forget_superseded(step: &mut Step<'_>, record: &ChangeRecord) {
    for (claim, _) in &record.earlier_originals {
        if step.records.superseded.contains_key(claim) {
            step.records.superseded.edit().remove(claim);
        }
    }
}

/// A new trigger is a new reason to try, and no sign that the last try fell short.
fn rouse(step: &mut Step<'_>, config: &str, target: &ResourceId) {
    for config in step.state.configs.iter_mut().filter(|it| it.name() == config) {
        config.wants_walk = true;
        for resource in config.resources_mut().iter_mut().filter(|it| it.id() == target) {
            resource.retry_now(step.now);
            resource.in_flight = None;
            if matches!(resource.status, Status::Ready(_)) {
                resource.status = Status::Pending;
            }
        }
    }
}

/// A change that didn't happen triggers nothing, and what it found need not be what our first change will find.
fn take_back(step: &mut Step<'_>, record: ChangeRecord, fired: &[(String, ResourceId)]) {
    for (config, target, _) in record.triggers.into_iter().filter(|(.., is_new)| *is_new) {
        if !fired.iter().any(|it| (&it.0, &it.1) == (&config, &target)) {
            step.records.journal.edit().of_mut(&config).triggers.remove(&target);
        }
    }
    record.checkpointed.into_iter().for_each(|it| checkpoint::take_back(step.records, it));
    for (claim, earlier) in record.earlier_originals {
        step.records
            .ledger
            .edit()
            .entries
            .entry(claim)
            .and_modify(|entry| entry.original = earlier);
    }
}

fn conclude(
    step: &mut Step<'_>,
    member: Member,
    has_changed: bool,
    outcome: Result<Outcome, Problem>,
) {
    let Some(index) = step.state.locate(member) else { return };
    let resource = step.state.resource(index);
    let is_plain = resource.disruption.is_none() && resource.role == Role::Declared;
    if resource.desired().makes_alias() {
        (step.state.stale.node, step.state.stale.conflicts) = (true, true);
    }
    if has_changed && !step.state.resource(index).is_repair() {
        trial::note_change(step, index.0);
    }
    if has_changed {
        for revision in step.state.configs[index.0].in_force.iter_mut() {
            revision.health.invalidate();
            revision.assertions.is_current = false;
        }
    }
    match outcome {
        Ok(Outcome::Done) if is_plain => {
            outcome::note_change(step, index);
            outcome::converged(step, index, None);
        }
        Ok(Outcome::Done | Outcome::Started) => {
            outcome::note_change(step, index);
            step.state.resource_mut(index).in_flight.iter_mut().for_each(|it| it.is_made = true);
            outcome::waiting(
                step,
                index,
                Problem::new(Reason::Applying, "changed, and being checked"),
            );
            step.state.configs[index.0].return_to(index.1);
        }
        Ok(Outcome::Submitted) => outcome::waiting(
            step,
            index,
            Problem::new(Reason::Applying, "the package manager is at work"),
        ),
        Ok(Outcome::Untouched(problem)) | Err(problem) => outcome::failed(step, index, problem),
    }
}
