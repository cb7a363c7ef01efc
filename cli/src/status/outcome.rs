//! Whether a watch is over, and how it ends.

use hostconfig_crds::config_status::FleetReason as Reason;

use super::{
    standing::State,
    view::{ConfigView, Verdict, View},
};

pub fn of(view: &View) -> Verdict {
    let of_config = if view.node.is_some() { on_one_node } else { on_all_nodes };
    let any = |wanted: &Verdict| view.configs.iter().any(|config| of_config(config) == *wanted);
    [Verdict::Stalled, Verdict::Reconciling].into_iter().find(any).unwrap_or(Verdict::Ready)
}

/// The nodes can be ahead of the config's status, as after a retry, a change to a Node's labels or an agent's crash.
fn on_all_nodes(config: &ConfigView) -> Verdict {
    let nodes = || config.nodes.iter();
    let has_work_left = nodes().any(|it| it.is_reachable && it.state != State::Ready);
    let is_retried = nodes().any(|it| it.awaits_retry)
        && nodes().all(|it| it.state != State::Failed || it.awaits_retry);
    match config.rollout {
        Verdict::Ready if has_work_left => Verdict::Reconciling,
        Verdict::Stalled if is_retried && !lacks_revision(config) => Verdict::Reconciling,
        other => other,
    }
}

fn on_one_node(config: &ConfigView) -> Verdict {
    // The node may be Ready at the last good revision, but the latest has not been made.
    if lacks_revision(config) {
        return config.rollout;
    }
    let Some(node) = config.nodes.first() else { return Verdict::Ready };
    match node.state {
        State::Ready => Verdict::Ready,
        State::Failed if node.awaits_retry => Verdict::Reconciling,
        State::Failed if node.is_current => Verdict::Stalled,
        State::Failed | State::Pending if config.rollout == Verdict::Stalled => Verdict::Stalled,
        _ => Verdict::Reconciling,
    }
}

fn lacks_revision(config: &ConfigView) -> bool {
    use Reason::{CollectingUpdates, DependencyCycle, InvalidSpec, MissingSource};
    matches!(
        Reason::named(&config.reason),
        Some(InvalidSpec | MissingSource | DependencyCycle | CollectingUpdates)
    )
}
