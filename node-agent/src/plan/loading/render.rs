//! Has a config's assignment rendered into a candidate. Nothing on the host is changed yet.

use std::rc::Rc;

use hostconfig_crds::host_state::Assignment;

use super::{activate, assemble::assemble};
use crate::{
    model::{Facts, Problem},
    plan::{
        configs::{Config, Configs, Failure, Next, Rendering, same_content},
        context::Context,
        effect::{Log, Ticket, Work},
        input::RenderedRevision,
        node::Node,
        rollback,
    },
};

pub fn start(cx: &mut Context, config: &mut Config, facts: &Facts) {
    if rollback::load_steps(cx, config) {
        return;
    }
    if config.is_audit() {
        (config.in_force, config.revision) = (None, None);
    }
    config.resume_problem = None;
    // After a restart or a change of facts, the revision that was in force is rendered again first.
    // It is enforced until the latest assignment can replace it.
    let to_resume = match (&config.revision, &config.in_force) {
        (Some(revision), _) if revision.source.facts != *facts => Some(&revision.assignment),
        (None, None) if cx.mode.in_cluster() && !config.is_audit() => {
            cx.records.assignments.in_force.get(&*config.name)
        }
        _ => None,
    };
    let to_resume = to_resume.cloned();
    render_next(cx, config, facts, to_resume);
}

fn render_next(
    cx: &mut Context,
    config: &mut Config,
    facts: &Facts,
    to_resume: Option<Assignment>,
) {
    let is_loaded = reuse_if_loaded(cx, config, facts);
    let resumes = to_resume.is_some();
    let Some(assignment) = to_resume.or_else(|| (!is_loaded).then(|| config.assignment.clone()))
    else {
        return finish(cx, config);
    };
    let is_same = |it: &Rendering| {
        same_content(&it.assignment, &assignment)
            && (&it.assignment.sealed_key, &it.facts) == (&assignment.sealed_key, facts)
            && !matches!(it.result, Some(Err(_)))
    };
    config.rendering = Some(match config.rendering.take().filter(is_same) {
        Some(under_way) => Rendering { assignment, resumes, ..under_way },
        None => {
            let work = cx.start(Work::Render(Box::new(assignment.clone()), facts.clone()));
            Rendering { work, assignment, facts: facts.clone(), resumes, result: None }
        }
    });
}

/// Returns true if the latest assignment needs no rendering. If it does need one, any candidate is dropped.
fn reuse_if_loaded(cx: &mut Context, config: &mut Config, facts: &Facts) -> bool {
    let assignment = config.assignment.clone();
    // The assignment is either the one that has failed, or a newer one that waits for the rollback to end.
    if cx.records.trials.has_begun_rollback(&config.name) {
        config.next = None;
        return true;
    }
    // What was left to a failed revision is dropped even by an assignment with the previous content.
    let has_nothing_left = cx.records.ledger.all_left_to(&config.name).next().is_none();
    let reusable =
        config.revision.as_mut().filter(|it| has_nothing_left || it.assignment.id == assignment.id);
    if let Some(revision) = reusable.filter(|it| it.answers(&assignment)) {
        activate::record_in_force(cx, &assignment);
        (revision.assignment, config.next) = (assignment, None);
        return true;
    }
    let candidate = config.candidate_mut().map(|candidate| &mut candidate.revision);
    if let Some(revision) =
        candidate.filter(|it| it.answers(&assignment) && it.source.facts == *facts)
    {
        revision.assignment = assignment;
        return true;
    }
    if !matches!(config.next, Some(Next::Unloadable(_))) {
        config.next = Some(Next::Rendering);
    }
    false
}

pub fn rendered(configs: &mut Configs, ticket: Ticket, result: Result<RenderedRevision, Problem>) {
    let mut all = configs.iter_mut().filter_map(|config| config.rendering.as_mut());
    if let Some(rendering) = all.find(|it| it.work.ticket() == ticket) {
        rendering.result = Some(result.map(Rc::new));
    }
}

/// Configs that arrive together are put in force together, unless one of them is slow to render.
pub fn is_awaited(cx: &mut Context, configs: &Configs) -> bool {
    let mut renderings = configs.iter().filter_map(|config| config.rendering.as_ref());
    renderings.any(|it| it.result.is_none() && cx.keeps_waiting(it.work.started_at()))
}

pub fn take_results(cx: &mut Context, configs: &mut Configs, node: &Node) {
    let has_result = |it: &Config| it.rendering.as_ref().is_some_and(|it| it.result.is_some());
    for name in configs.names_where(has_result) {
        let config = &mut configs[&*name];
        let Some(Rendering { assignment, resumes, result: Some(result), .. }) =
            config.rendering.take()
        else {
            continue;
        };
        config.wants_walk = true;
        let loaded = result.and_then(|source| assemble(cx, node.host.names(), assignment, source));
        match (loaded, resumes) {
            (Ok(loaded), true) => activate::put_in_force(cx, configs, node, &name, loaded),
            (Err(problem), true) => {
                (config.revision, config.resume_problem) = (None, Some(problem));
                config.in_force = rollback::steps_without_previous(cx, &name);
            }
            (Ok(loaded), false) => config.next = Some(Next::candidate(loaded)),
            (Err(problem), false) => {
                let earlier = config.next.replace(Next::Unloadable(problem.clone()));
                if !matches!(earlier, Some(Next::Unloadable(known)) if known == problem) {
                    cx.log(Log::NotLoaded { config: name.to_string(), problem });
                }
            }
        }
        let config = &mut configs[&*name];
        if resumes { render_next(cx, config, node.host.facts(), None) } else { finish(cx, config) }
    }
}

/// Ends the loading of a config, and schedules a retry if it has failed for a cause that may pass.
fn finish(cx: &Context, config: &mut Config) {
    let unloadable =
        if let Some(Next::Unloadable(it)) = &config.next { Some(it.clone()) } else { None };
    let passing =
        unloadable.into_iter().chain(config.resume_problem.take()).find(|it| !it.permanent);
    let earlier = config.load_failure.take();
    config.load_failure = passing.map(|problem| Failure::after(cx, earlier, problem));
    config.rendering = None;
}

pub fn is_retry_due(cx: &mut Context, configs: &Configs) -> bool {
    let idle = configs.iter().filter(|config| config.rendering.is_none());
    let first = idle.filter_map(|config| Some(config.load_failure.as_ref()?.retry_at)).min();
    first.is_some_and(|time| !cx.is_before(time))
}
