//! When a candidate takes the place of the revision in force.

use std::collections::HashSet;

use hostconfig_crds::{
    host_state::Assignment, reason::Reason, reference::ResourceId, resources::RemovalPolicy,
};

use super::{
    aliases,
    assemble::assemble,
    checkpoint,
    config::{Config, Next},
    deletion, drain_order, forecast, grant, handover,
    resource::{ResourceState, Role},
    revision::{LoadedRevision, same_content},
    state::{Member, Step},
    undo,
};
use crate::{
    kinds,
    model::{journal::RebootStage, ledger::Claim, problem::Problem},
};

/// Puts each candidate in force, unless it has to wait. Says whether any was.
pub fn ready_candidates(step: &mut Step<'_>) -> bool {
    activate_all(step) | (reload_heirs(step) && activate_all(step))
}

fn activate_all(step: &mut Step<'_>) -> bool {
    (0..step.state.configs.len()).filter(|at| activate(step, *at)).count() > 0
}

fn activate(step: &mut Step<'_>, at: usize) -> bool {
    let config = &step.state.configs[at];
    if config.paused
        || config.is_audit()
        || config.candidate().is_none()
        || config.rendering.is_some()
        || config.trial.diagnosis.is_some()
    {
        return false;
    }
    let waiting = unmet_dependency(step, at)
        .or_else(|| unmet_drain(step, at))
        .or_else(|| drain_order::gives_way(step, at));
    let is_ending_script =
        deletion::script_to_end(step).is_some_and(|it| it.config == step.name(at));
    // Until a change has ended, there is no telling what there is to undo.
    let is_ours = |member: &Member| step.state.locate(*member).is_some_and(|it| it.0 == at);
    let is_changing = step.state.committing().any(|batch| batch.members.iter().any(is_ours));
    let Some(Next::Candidate(mut candidate)) = step.state.configs[at].next.take() else {
        return false;
    };
    let is_planning = candidate.forecast.is_some();
    if waiting.is_some() || is_planning || is_ending_script || is_changing {
        (candidate.waiting, candidate.is_outdated) = (waiting, true);
        step.state.configs[at].next = Some(Next::Candidate(candidate));
        return false;
    }
    // What there is to undo may have changed since it was assembled.
    let revision = candidate.revision;
    let is_current = !candidate.is_outdated
        && revision.undo.is_empty()
        && step.state.configs[at].in_force.is_none();
    match if is_current {
        Ok(revision)
    } else {
        assemble(step, &revision.assignment, revision.source)
    } {
        Ok(revision) => put_in_force(step, at, revision),
        Err(problem) => step.state.configs[at].next = Some(Next::Obstacle(problem)),
    }
    step.state.stale.watchers = true;
    true
}

fn unmet_dependency(step: &Step<'_>, at: usize) -> Option<Problem> {
    let configs = &step.state.configs;
    let is_met =
        |name: &str| configs.iter().any(|it| it.name() == name && it.is_converged(step.records));
    let unmet =
        step.state.settings.depends_on.get(configs[at].name())?.iter().find(|it| !is_met(it))?;
    let message =
        format!("waiting for the config {unmet}, which must be among the files given, and Ready");
    Some(Problem::new(Reason::WaitingForDependency, message))
}

/// Leaves a forecast under way where there is no telling yet.
fn unmet_drain(step: &mut Step<'_>, at: usize) -> Option<Problem> {
    let resources = &step.state.configs[at].candidate()?.revision.resources;
    let waits = |it: &&ResourceState| {
        it.rendered.disruption.is_some() && !it.traits().asks_for_drain_in_force
    };
    let disruptive: HashSet<String> =
        resources.iter().filter(waits).map(|it| it.id().to_string()).collect();
    if disruptive.is_empty() || grant::is_confirmed(step, at) {
        step.state.configs[at].candidate_mut()?.forecast = None;
        return None;
    }
    forecast::refresh(step, at);
    let change = step.state.configs[at]
        .candidate()?
        .plan
        .iter()
        .flatten()
        .find(|it| it.disruption.is_some() && disruptive.contains(&it.resource))?;
    let message = format!("{} ({}) needs the node drained", change.resource, change.action);
    Some(Problem::new(Reason::WaitingForDrain, message))
}

/// Makes a candidate of each config that was put in force before something was left for it. Says whether any was.
fn reload_heirs(step: &mut Step<'_>) -> bool {
    let mut any = false;
    for at in 0..step.state.configs.len() {
        let config = &step.state.configs[at];
        let is_free = config.next.is_none()
            && config.rendering.is_none()
            && !config.paused
            && !step.records.trials.is_rolling_back(config.name());
        let Some(revision) = config.in_force.as_ref().filter(|_| is_free) else { continue };
        let (inherited, _) = handover::inherited(step.records, &revision.source.rendered);
        let inherited: Vec<ResourceId> = inherited.into_iter().map(|it| it.id.clone()).collect();
        if inherited.is_empty() {
            continue;
        }
        let (assignment, source) = (revision.assignment.clone(), revision.source.clone());
        let undoes = |it: &LoadedRevision| it.undo.iter().any(|undo| inherited.contains(&undo.id));
        if let Some(revision) = assemble(step, &assignment, source).ok().filter(undoes) {
            step.state.configs[at].next = Some(Next::candidate(revision));
            (step.state.stale.watchers, any) = (true, true);
        }
    }
    any
}

/// Moves the config's claims to what `revision` declares.
pub fn put_in_force(step: &mut Step<'_>, at: usize, revision: LoadedRevision) {
    checkpoint::open(step, at, &revision);
    let (assignment, config, records) =
        (&revision.assignment, &revision.assignment.config, &mut *step.records);
    let declared =
        || revision.resources.iter().enumerate().filter(|(_, it)| it.role == Role::Declared);
    let kept = declared().flat_map(|(_, it)| it.claims.iter().cloned()).collect();
    aliases::pass_on(records, &step.state.node.names, config, &kept);
    handover::keep(records, &revision, &kept);
    declared().for_each(|(_, it)| it.desired().activated(records, config));
    let (undoing, moot): (Vec<_>, Vec<_>) =
        revision.undo.iter().cloned().partition(|it| undo::desired(records, it).is_some());
    let claims: Vec<_> = declared()
        .flat_map(|(position, it)| {
            it.claims.iter().map(move |id| (id.clone(), claim(config, position, it, id)))
        })
        .collect();
    let reverts =
        |claim: &Claim| claim.policy.unwrap_or(assignment.removal_policy) == RemovalPolicy::Revert;
    if !revision.undo.is_empty() || !records.ledger.has_only(config, &claims) {
        let ledger = records.ledger.edit();
        ledger.set_undo(config, undoing);
        ledger.set_claims(config, claims, |id, claim| {
            reverts(claim) || handover::is_handed_over(assignment, id, claim)
        });
        moot.iter().filter(|it| it.restores).for_each(|it| ledger.undone(config, &it.id, None));
        // The heir takes the access away once, and the resource stays retained.
        let inherited = revision.undo.iter().filter(|it| it.claim.config != *config);
        for undo in inherited.filter(|it| kinds::of(it.id.kind).traits().grants_access) {
            let released = ledger.entries.get_mut(&undo.id).and_then(|it| it.released.as_mut());
            released.into_iter().for_each(|it| it.transferable &= undo.restores);
        }
        // Another config that is letting go of the same resource may now be the last to have it.
        let others = step.state.configs.iter_mut().filter_map(Config::candidate_mut);
        others.for_each(|candidate| candidate.is_outdated = true);
    }

    let is_new =
        records.assignments.in_force.get(config).is_none_or(|old| !same_content(old, assignment));
    let journal = records.journal.edit().of_mut(config);
    if !journal.triggers.is_empty() || !journal.reboot_for.is_empty() {
        let present: HashSet<_> = revision.resources.iter().map(ResourceState::id).collect();
        journal.triggers.retain(|target, _| present.contains(target));
        journal.reboot_for.retain(|id, certain| *certain || present.contains(id));
    }
    if is_new && journal.reboot == RebootStage::Spent {
        journal.reboot = RebootStage::Unused;
    }
    note_in_force(step, assignment);
    step.state.configs[at].in_force = Some(revision);
    step.state.stale.garbage = true;
    // What it has claimed or let go of can bear on any config.
    step.state.walk_all();
}

pub fn note_in_force(step: &mut Step<'_>, assignment: &Assignment) {
    if step.state.settings.in_cluster {
        // The first release refuses those fields.
        let stored = Assignment { confirm_within: None, soaking: false, ..assignment.clone() };
        step.records.assignments.edit().in_force.insert(assignment.config.clone(), stored);
    }
}

fn claim(config: &str, position: usize, resource: &ResourceState, id: &ResourceId) -> Claim {
    let rendered = &resource.rendered;
    Claim {
        config: config.to_owned(),
        position,
        written: (rendered.written != *id).then(|| rendered.written.clone()),
        policy: rendered.policy,
        disruption: rendered.disruption,
        reboot_if: rendered.reboot_if.clone(),
        notifies: resource.notifies.clone(),
        kept: rendered.desired.kept(),
        ..Claim::default()
    }
}
