//! Puts a candidate in force, in place of the revision before it.

use std::collections::HashSet;

use hostconfig_crds::{host_state::Assignment, reason::Reason, reference::ResourceId};

use super::{assemble::assemble, deleted_script, preconditions};
use crate::{
    model::{Problem, journal::RebootStage},
    plan::{
        configs::{Config, Configs, Next, ResourceSet, ResourceState, Revision, same_content},
        context::Context,
        converge::{dry_run, restarts},
        mode::Mode,
        node::Node,
        ownership::{claims, handover},
        rollback,
    },
};

/// Puts each candidate in force that has nothing to wait for. Returns true if there was any.
/// `is_busy` tells whether a config has work under way that must end first.
pub fn activate_all(
    cx: &mut Context,
    configs: &mut Configs,
    node: &mut Node,
    is_busy: &dyn Fn(&Config) -> bool,
) -> bool {
    let mut any = false;
    let is_waiting = |it: &Config| {
        !it.paused && !it.is_audit() && it.candidate().is_some() && it.rendering.is_none()
    };
    for is_first_round in [true, false] {
        for name in configs.names_where(is_waiting) {
            let is_busy = is_busy(&configs[&*name]);
            any |= activate(cx, configs, node, &name, is_busy);
        }
        if is_first_round && !reload_heirs(cx, configs, node) {
            break;
        }
    }
    any
}

fn activate(
    cx: &mut Context,
    configs: &mut Configs,
    node: &mut Node,
    name: &str,
    is_busy: bool,
) -> bool {
    let mut waiting = unmet_dependency(cx, configs, name)
        .or_else(|| preconditions::advance(cx, &mut configs[name], node));
    let is_admitted = preconditions::admit(&mut configs[name]);
    if is_admitted {
        waiting = waiting
            .or_else(|| unmet_drain(cx, configs, node, name))
            .or_else(|| node.drain_order.wait_of(cx, configs, &node.spec, &configs[name]));
    }
    let is_stopping_script =
        deleted_script::find(cx, configs, node).is_some_and(|it| it.config == name);
    let config = &mut configs[name];
    let Some(Next::Candidate(mut candidate)) = config.next.take() else { return false };
    let is_checking = candidate.dry_run.is_some() || candidate.preconditions.is_under_way();
    if waiting.is_some() || !is_admitted || is_checking || is_stopping_script || is_busy {
        (candidate.waiting, candidate.is_outdated) = (waiting, true);
        config.next = Some(Next::Candidate(candidate));
        return false;
    }
    // What there is to revert may have changed since the candidate was assembled.
    let revision = candidate.revision;
    let loaded = if !candidate.is_outdated && revision.undo.is_empty() && config.in_force.is_none()
    {
        Ok((revision, candidate.set))
    } else {
        assemble(cx, node.host.names(), revision.assignment, revision.source)
    };
    match loaded {
        Ok(loaded) => put_in_force(cx, configs, node, name, loaded),
        Err(problem) => config.next = Some(Next::Unloadable(problem)),
    }
    true
}

fn unmet_dependency(cx: &Context, configs: &Configs, name: &str) -> Option<Problem> {
    let Mode::Standalone { depends_on, .. } = cx.mode else { return None };
    let is_met = |name: &str| configs.get(name).is_some_and(|it| it.is_converged(cx.records));
    let unmet = depends_on.get(name)?.iter().find(|it| !is_met(it))?;
    let message =
        format!("waiting for the config {unmet}, which must be among the files given, and Ready");
    Some(Problem::new(Reason::WaitingForDependency, message))
}

/// Returns the wait for a drain, if a dry run has found a change that needs one. This starts that dry run.
fn unmet_drain(
    cx: &mut Context,
    configs: &mut Configs,
    node: &mut Node,
    name: &str,
) -> Option<Problem> {
    let resources = configs[name].candidate()?.set.resources.iter();
    let disruptive = resources
        .filter(|it| it.rendered.disruption.is_some() && !it.traits().asks_for_drain_in_force);
    let disruptive: HashSet<String> = disruptive.map(|it| it.id().to_string()).collect();
    if disruptive.is_empty() || node.is_drained_for(cx, &configs[name]) {
        configs[name].candidate_mut()?.dry_run = None;
        return None;
    }
    dry_run::advance(cx, configs, node.host.names(), name);
    let mut plan = configs[name].candidate()?.plan.iter().flatten();
    let change = plan.find(|it| it.disruption.is_some() && disruptive.contains(&it.resource))?;
    let message = format!("{} ({}) needs the node drained", change.resource, change.action);
    Some(Problem::new(Reason::WaitingForDrain, message))
}

/// Makes a candidate of each revision in force that has since been handed steps to revert.
/// Returns true if there was any.
fn reload_heirs(cx: &mut Context, configs: &mut Configs, node: &Node) -> bool {
    let mut any = false;
    for config in
        configs.iter_mut().filter(|it| it.next.is_none() && it.rendering.is_none() && !it.paused)
    {
        let Some(Revision { assignment, source, .. }) = &config.revision else { continue };
        let (inherited, _) = handover::inherited(cx.records, &source.rendered);
        let inherited: Vec<ResourceId> =
            inherited.into_iter().map(|step| step.id.clone()).collect();
        if !inherited.is_empty()
            && !cx.records.trials.is_rolling_back(&config.name)
            && let Ok(loaded) = assemble(cx, node.host.names(), assignment.clone(), source.clone())
            && loaded.0.undo.iter().any(|step| inherited.contains(&step.id))
        {
            (config.next, any) = (Some(Next::candidate(loaded)), true);
        }
    }
    any
}

pub fn put_in_force(
    cx: &mut Context,
    configs: &mut Configs,
    node: &Node,
    name: &str,
    (revision, mut set): (Revision, ResourceSet),
) {
    rollback::open(cx, &configs[name], &revision, &set);
    if claims::take(cx.records, node.host.names(), &revision, &set) {
        // Another candidate that drops the same resource may now be the last to claim it.
        configs.iter_mut().filter_map(Config::candidate_mut).for_each(|it| it.is_outdated = true);
        // A config that shares a resource reverts the fields that this config has dropped from it.
        for resource in configs.iter_mut().flat_map(Config::resources_mut) {
            resource.dirty |= resource.has_dropped_fields(cx.records);
        }
    }
    let previous = cx.records.assignments.in_force.get(name);
    let is_new = previous.is_none_or(|old| !same_content(old, &revision.assignment));
    // Deleting a config ends what the config owes, as it does for a declared service.
    if !is_new || !revision.assignment.revision.is_empty() {
        restarts::answer_owed(cx.records, name, &mut set.resources);
    }
    let journal = cx.records.journal.edit().of_mut(name);
    if !journal.triggers.is_empty() || !journal.reboot_for.is_empty() {
        let present: HashSet<_> = set.resources.iter().map(ResourceState::id).collect();
        journal.triggers.retain(|target, _| present.contains(target));
        // A step of a Revert is gone from the same revision if a crash came just after the step ended.
        // Its `rebootIf` can't be asked any more, so the reboot is kept.
        journal.reboot_for.retain(|id, is_certain| {
            *is_certain |= !is_new && !present.contains(id);
            *is_certain || present.contains(id)
        });
    }
    if is_new && journal.reboot == RebootStage::Spent {
        journal.reboot = RebootStage::Unused;
    }
    // `apply` can't tell a new revision from the last one, except by the digest in each script's record.
    if is_new && cx.mode.in_cluster() {
        journal.forget_attempts();
    }
    preconditions::note_begun(cx.records, &revision, &set);
    record_in_force(cx, &revision.assignment);
    let config = &mut configs[name];
    (config.revision, config.in_force) = (Some(revision), Some(set));
    cx.request_garbage_collection();
    // What the config has claimed or released can bear on any other config.
    configs.walk_all();
}

pub fn record_in_force(cx: &mut Context, assignment: &Assignment) {
    if cx.mode.in_cluster() {
        let in_force = &mut cx.records.assignments.edit().in_force;
        in_force.insert(assignment.config.clone(), assignment.clone());
    }
}
