//! Reaching a config's trial.

use hostconfig_crds::{host_state::ResourceReport, reason::Reason};

use super::state::Step;
use crate::model::trial::Trial;

/// What a cause is about, where no resource is at fault.
pub const NODE: &str = "node";

pub fn edit<'a>(step: &'a mut Step<'_>, at: usize) -> Option<&'a mut Trial> {
    step.records.trials.edit().configs.get_mut(step.state.configs[at].name())
}

pub fn of<'a>(step: &'a Step<'_>, at: usize) -> Option<&'a Trial> {
    step.records.trials.configs.get(step.state.configs[at].name())
}

/// A change of the revision's own has been made, or has come to its end.
pub fn note_change(step: &mut Step<'_>, at: usize) {
    let now = step.now.moment;
    if step.records.trials.is_unconfirmed(step.state.configs[at].name()) {
        step.state.configs[at].trial.changed_at = now;
        edit(step, at).into_iter().for_each(|trial| trial.waiting_since = now);
    }
}

pub fn of_node(reason: Reason, message: String) -> ResourceReport {
    let (resource, reason) = (NODE.to_owned(), reason.as_str().to_owned());
    ResourceReport { resource, reason, message, ..ResourceReport::default() }
}
