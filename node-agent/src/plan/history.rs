//! The node's own history, for its status and the host's journal.

use hostconfig_crds::{conditions::api_time, host_state::HostChange};

use super::{effect::Effect, state::Step, trial};
use crate::model::trial::Stage;

const ACTION_BYTES: usize = 200;

pub fn note(step: &mut Step<'_>, at: usize, resource: String, action: String, repair: bool) {
    let config = &step.state.configs[at];
    let rolled_back = trial::of(step, at).filter(|it| it.stage == Stage::RollingBack);
    let assignment =
        rolled_back.map(|it| &it.assignment).or(config.in_force.as_ref().map(|it| &it.assignment));
    let change = HostChange {
        sequence: 0,
        time: api_time(step.now.wall),
        config: config.name().to_owned(),
        revision: assignment.map(|it| it.revision.clone()).unwrap_or_default(),
        resource,
        action: hostconfig_text::head(&action, ACTION_BYTES),
        repair,
        rollback: rolled_back.is_some(),
    };
    // `apply` has no status to keep it for.
    let change = if step.state.settings.in_cluster {
        step.records.history.edit().add(change)
    } else {
        change
    };
    step.effects.push(Effect::Journal(change));
}
