//! The node's history of changes, for its status and the host's journal.

use hostconfig_crds::{conditions::api_time, host_state::HostChange};

use super::config::Config;
use crate::plan::{context::Context, effect::Effect};

const ACTION_BYTES: usize = 200;

/// `resource` is empty if the entry is about the whole revision.
pub fn record_history(
    cx: &mut Context,
    config: &Config,
    resource: &str,
    action: &str,
    repair: bool,
) {
    let rolling_back = cx.records.trials.rolling_back(&config.name).map(|trial| &trial.assignment);
    let assignment = rolling_back.or(config.revision.as_ref().map(|it| &it.assignment));
    let mut change = HostChange {
        sequence: 0,
        time: api_time(cx.now.wall),
        config: config.name.to_string(),
        revision: assignment.map(|it| it.revision.clone()).unwrap_or_default(),
        resource: resource.to_owned(),
        action: hostconfig_text::head(action, ACTION_BYTES),
        repair,
        rollback: rolling_back.is_some(),
    };
    // The stored history is only for the status, which `apply` doesn't have.
    if cx.mode.in_cluster() {
        change = cx.records.history.edit().add(change);
    }
    cx.emit(Effect::Journal(change));
}
