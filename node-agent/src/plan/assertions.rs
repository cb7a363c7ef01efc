//! Running a config's assertions, one after another. Nothing waits for them but an audit's result.

use super::{config::Config, effect::Work, resource::ResourceState, state::Step};
use crate::model::problem::Problem;

pub fn start_if_due(step: &mut Step<'_>) {
    if step.state.settings.guard_start.is_some() || step.writer().is_some() {
        return;
    }
    for at in 0..step.state.configs.len() {
        let config = &mut step.state.configs[at];
        let (name, may_begin) = (config.name().to_owned(), is_settled(config));
        let Some(revision) = config.checked_revision().filter(|_| may_begin) else { continue };
        let (all, state) = (&revision.source.rendered.assertions, &mut revision.assertions);
        if state.round.is_none() && !state.is_current && !all.is_empty() {
            (state.round, state.is_current) = (Some(Vec::new()), true);
        }
        let next =
            state.round.as_ref().filter(|_| state.probe.is_none()).and_then(|it| all.get(it.len()));
        let Some(assertion) = next.cloned() else { continue };
        let ticket = step.start(Work::Assert { assertion, config: name });
        step.state.configs[at]
            .checked_revision()
            .into_iter()
            .for_each(|it| it.assertions.probe = Some(ticket));
    }
}

/// Its resources have got as far as they will for now, whether or not they have failed.
fn is_settled(config: &Config) -> bool {
    !config.paused
        && match &config.in_force {
            Some(revision) => {
                revision.has_been_walked
                    && revision.walk.is_none()
                    && !revision.resources.iter().any(ResourceState::is_working)
            }
            None => config.candidate().is_some_and(|it| it.plan.is_some()),
        }
}

pub fn take(step: &mut Step<'_>, at: usize, result: Result<(), Problem>) {
    let is_in_flux = step.writer().is_some();
    let Some(revision) = step.state.configs[at].checked_revision() else { return };
    let (count, state) = (revision.source.rendered.assertions.len(), &mut revision.assertions);
    state.probe = None;
    // One that a job has overtaken is run again.
    state.round.iter_mut().filter(|_| !is_in_flux).for_each(|results| results.push(result.clone()));
    if let Some(results) = state.round.take_if(|results| results.len() == count) {
        let failures = results.into_iter().enumerate().filter_map(|(at, it)| Some((at, it.err()?)));
        state.failures = Some(failures.collect());
    }
}
