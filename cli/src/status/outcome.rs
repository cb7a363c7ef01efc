//! Whether a watch is over, and how it ends.

use hostconfig_crds::{config_status::FleetReason as Reason, reason::Reason as AgentReason};

use super::{
    node_status::State,
    view::{ConfigState, ConfigView, View},
};

pub fn of(view: &View) -> ConfigState {
    let of_config = if view.node.is_some() { on_one_node } else { on_all_nodes };
    // A rollback ends within moments, and only then can the page say how the node has come out of it.
    let state =
        |config| if is_rolling_back(config) { ConfigState::Reconciling } else { of_config(config) };
    view.configs.iter().map(state).max().unwrap_or(ConfigState::Ready)
}

fn is_rolling_back(config: &ConfigView) -> bool {
    config.nodes.iter().any(|it| it.is_reachable && it.reason == AgentReason::RollingBack.as_str())
}

/// Checks the nodes too, because the config's status can lag after a retry, a new label or an agent's crash.
fn on_all_nodes(config: &ConfigView) -> ConfigState {
    let nodes = || config.nodes.iter();
    let has_work_left = nodes().any(|it| it.is_reachable && it.state != State::Ready);
    let is_retried = nodes().any(|it| it.awaits_retry)
        && nodes().all(|it| it.state != State::Failed || it.awaits_retry);
    match config.rollout {
        ConfigState::Ready if has_work_left => ConfigState::Reconciling,
        ConfigState::Stalled if is_retried && !lacks_revision(config) => ConfigState::Reconciling,
        other => other,
    }
}

fn on_one_node(config: &ConfigView) -> ConfigState {
    // The node may be Ready at the last good revision, but the latest has not been made.
    if lacks_revision(config) {
        return config.rollout;
    }
    let Some(node) = config.nodes.first() else { return ConfigState::Ready };
    match node.state {
        State::Ready => ConfigState::Ready,
        State::Failed if node.awaits_retry => ConfigState::Reconciling,
        State::Failed if node.is_current => ConfigState::Stalled,
        State::Failed | State::Pending if config.rollout == ConfigState::Stalled => {
            ConfigState::Stalled
        }
        _ => ConfigState::Reconciling,
    }
}

fn lacks_revision(config: &ConfigView) -> bool {
    use Reason::{CollectingUpdates, DependencyCycle, InvalidSpec, MissingSource};
    matches!(
        Reason::named(&config.reason),
        Some(InvalidSpec | MissingSource | DependencyCycle | CollectingUpdates)
    )
}
