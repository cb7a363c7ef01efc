//! From a config's assignment to a candidate, by way of rendering. Nothing is changed yet.

use std::rc::Rc;

use hostconfig_crds::{host_config::Mode, host_state::Assignment};

use super::{
    activate,
    assemble::assemble,
    config::{Config, Next, Rendering},
    effect::{Effect, Log, Ticket, Work},
    input::RenderedRevision,
    retry::Failure,
    revision::same_content,
    rollback,
    state::Step,
};
use crate::model::{problem::Problem, trial::Stage};

pub fn start(step: &mut Step<'_>, at: usize) {
    if rollback::load(step, at) {
        return;
    }
    let (config, facts) = (&mut step.state.configs[at], &step.state.node.facts);
    config.in_force.take_if(|_| config.assignment.mode == Mode::Audit);
    config.lapsed = None;
    // What was in force before a restart goes on, until the assignment can replace it.
    let stored = step.records.assignments.in_force.get(config.name());
    let to_resume = match &config.in_force {
        Some(revision) => Some(&revision.assignment).filter(|_| revision.source.facts != *facts),
        None => stored.filter(|_| step.state.settings.in_cluster && !config.is_audit()),
    };
    let to_resume = to_resume.cloned();
    go_on(step, at, to_resume);
}

fn go_on(step: &mut Step<'_>, at: usize, to_resume: Option<Assignment>) {
    let is_loaded = compare(step, at);
    match to_resume {
        Some(assignment) => render(step, at, assignment, true),
        None if !is_loaded => render(step, at, step.state.configs[at].assignment.clone(), false),
        None => end(step, at),
    }
}

/// Says whether the assignment is loaded already, and otherwise drops any candidate.
fn compare(step: &mut Step<'_>, at: usize) -> bool {
    let (config, facts) = (&mut step.state.configs[at], &step.state.node.facts);
    let assignment = config.assignment.clone();
    // One that isn't barred has ended the trial, or waits for the rollback to.
    if matches!(
        step.records.trials.stage(config.name()),
        Some(Stage::RollingBack | Stage::RolledBack)
    ) {
        config.next = None;
        return true;
    }
    if let Some(revision) = config.in_force.as_mut().filter(|it| it.answers(&assignment)) {
        (revision.assignment, config.next) = (assignment.clone(), None);
        activate::note_in_force(step, &assignment);
        return true;
    }
    let candidate = config.candidate_mut().map(|candidate| &mut candidate.revision);
    if let Some(revision) =
        candidate.filter(|it| it.answers(&assignment) && it.source.facts == *facts)
    {
        revision.assignment = assignment;
        return true;
    }
    // Another try of the same assignment doesn't hide what is wrong with it.
    let is_retry = config.last_report.as_ref().is_none_or(|last| last.id == assignment.id);
    if !(is_retry && matches!(config.next, Some(Next::Obstacle(_)))) {
        config.next = Some(Next::Rendering);
    }
    false
}

fn render(step: &mut Step<'_>, at: usize, assignment: Assignment, resumes: bool) {
    let facts = step.state.node.facts.clone();
    let is_same = |it: &Rendering| {
        same_content(&it.assignment, &assignment)
            && (&it.assignment.sealed_key, &it.facts) == (&assignment.sealed_key, &facts)
            && !matches!(it.result, Some(Err(_)))
    };
    let rendering = match step.state.configs[at].rendering.take().filter(is_same) {
        Some(under_way) => Rendering { assignment, resumes, ..under_way },
        None => {
            let ticket = step.start(Work::Render(Box::new(assignment.clone()), facts.clone()));
            Rendering { ticket, assignment, facts, resumes, result: None }
        }
    };
    step.state.configs[at].rendering = Some(rendering);
}

pub fn rendered(step: &mut Step<'_>, at: usize, result: Result<RenderedRevision, Problem>) {
    if let Some(rendering) = &mut step.state.configs[at].rendering {
        rendering.result = Some(result.map(Rc::new));
        step.state.stale.node = true;
    }
}

/// Configs that come together are put in force together, unless one is slow.
pub fn is_awaited(step: &mut Step<'_>) -> bool {
    let renderings = step.state.configs.iter().filter_map(|config| config.rendering.as_ref());
    let tickets: Vec<Ticket> =
        renderings.filter(|it| it.result.is_none()).map(|it| it.ticket).collect();
    tickets.into_iter().any(|ticket| step.is_patient_with(ticket))
}

pub fn take_rendered(step: &mut Step<'_>) {
    for at in 0..step.state.configs.len() {
        let done = step.state.configs[at].rendering.take_if(|it| it.result.is_some());
        let Some(Rendering { assignment, resumes, result: Some(result), .. }) = done else {
            continue;
        };
        let loaded = result.and_then(|source| assemble(step, &assignment, source));
        (step.state.stale.watchers, step.state.configs[at].wants_walk) = (true, true);
        match (loaded, resumes) {
            (Ok(revision), true) => activate::put_in_force(step, at, revision),
            (Err(problem), true) => {
                let in_force = rollback::without_previous(step, at);
                let config = &mut step.state.configs[at];
                (config.in_force, config.lapsed) = (in_force, Some(problem));
            }
            (Ok(revision), false) => step.state.configs[at].next = Some(Next::candidate(revision)),
            (Err(problem), false) => obstruct(step, at, problem),
        }
        if resumes { go_on(step, at, None) } else { end(step, at) }
    }
}

fn obstruct(step: &mut Step<'_>, at: usize, problem: Problem) {
    let earlier = step.state.configs[at].next.replace(Next::Obstacle(problem.clone()));
    if !matches!(earlier, Some(Next::Obstacle(known)) if known == problem) {
        let Problem { reason, cause: message, .. } = problem;
        step.effects.push(Effect::Log(Log::Obstacle { config: step.name(at), reason, message }));
    }
}

/// Arranges another try, if that could help.
fn end(step: &mut Step<'_>, at: usize) {
    let config = &mut step.state.configs[at];
    let obstacle =
        if let Some(Next::Obstacle(it)) = &config.next { Some(it.clone()) } else { None };
    let passing = obstacle.into_iter().chain(config.lapsed.take()).find(|it| !it.permanent);
    let (earlier, retries) = (config.obstructed.take(), step.state.settings.watch);
    config.obstructed = passing.map(|problem| Failure::after(earlier, problem, step.now, retries));
    config.rendering = None;
}

pub fn retry_due(step: &mut Step<'_>) {
    let retry_at =
        |it: &Config| Some(it.obstructed.as_ref().filter(|_| it.rendering.is_none())?.retry_at);
    if step
        .state
        .configs
        .iter()
        .filter_map(retry_at)
        .min()
        .is_some_and(|time| !step.is_before(time))
    {
        step.state.stale.configs = true;
    }
}
