//! A canary keeps the checkpoint of a confirmed revision through its soak, and rolls back on a relapse.

use super::{findings, grant, rollback, state::Step, trial};
use crate::model::trial::Stage;

pub fn judge(step: &mut Step<'_>, at: usize) {
    let config = &step.state.configs[at];
    let cause = config
        .in_force
        .as_ref()
        .filter(|_| !config.paused)
        .and_then(|it| findings::first_failure(step, it));
    // The node is serving again, so what took a drain takes another to undo.
    let needs_drain = cause.is_some() && trial::of(step, at).is_some_and(|it| it.has_disrupted);
    step.state.configs[at].trial.needs_drain = needs_drain;
    let Some(cause) = cause else { return };
    let is_quiet = step.writer().is_none() && step.state.committing().next().is_none();
    if is_quiet && (!needs_drain || grant::is_confirmed(step, at)) {
        trial::edit(step, at).into_iter().for_each(|trial| trial.stage = Stage::Changed);
        rollback::begin(step, at, cause);
    }
}
