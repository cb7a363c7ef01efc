//! A Node's ready labels and startup taint. One annotation records which labels we set, and is written in the
//! same patch, so we never remove a label that someone else set.

use std::collections::BTreeSet;

use hostconfig_crds::{
    host_config::Mode, host_state::Phase, node_state::AgentReport, reason::Reason,
};

use crate::decide::{host::Host, pass::Pass, target::Target};
use crate::fleet::{LABELS_ANNOTATION, NodePatch, Report};

/// The reasons for waiting that usually end without a user's action.
const TRANSIENT_WAITS: [Reason; 4] = [
    Reason::WaitingForRevision,
    Reason::WaitingForKey,
    Reason::WaitingForPackageLock,
    Reason::StateLocked,
];

/// Adds the ready labels to the patch, and lifts the startup taint once every config is enforced.
pub fn mark_node(pass: &Pass<'_>, host: &Host<'_>, patch: &mut NodePatch) {
    ready_labels(pass, host, patch);
    patch.lift_taint = host.node.is_starting()
        && host.spec().drain.is_none()
        && pass.targets.values().all(|target| !holds_taint(target, host));
}

fn ready_labels(pass: &Pass<'_>, host: &Host<'_>, patch: &mut NodePatch) {
    let node = host.node;
    let had: BTreeSet<(&str, &str)> =
        node.list(LABELS_ANNOTATION).filter_map(|pair| pair.split_once('=')).collect();
    let (mut earned, mut withheld) = (BTreeSet::new(), BTreeSet::new());
    for target in pass.targets.values() {
        let name = target.name;
        let key = if target.resolution.valid_ready_label {
            target.spec.ready_label.as_deref()
        } else {
            had.iter().find(|(config, _)| *config == name).map(|(_, key)| *key)
        };
        let key = match key {
            Some(key) if target.enforces() && target.selects(host) => key,
            _ => continue,
        };
        // A label is removed only for a real problem, because losing it may evict a DaemonSet's pod.
        let is_lost = || host.last_report(name).is_some_and(|it| loses_label(pass, target, it));
        let is_restored =
            host.report(name).is_some_and(|it| it.is_restored && it.enforcing.is_some());
        if is_enforced(host, name) || is_restored || (had.contains(&(name, key)) && !is_lost()) {
            earned.insert((name, key));
        } else {
            withheld.insert(key);
        }
    }
    earned.retain(|(_, key)| !withheld.contains(key));

    for (_, key) in had.iter().filter(|(_, key)| !earned.iter().any(|(_, kept)| kept == key)) {
        patch.labels.insert((*key).to_owned(), None);
    }
    for (_, key) in earned.iter().filter(|it| node.labels.get(it.1).is_none_or(|is| is != "true")) {
        patch.labels.insert((*key).to_owned(), Some("true".to_owned()));
    }
    if earned != had {
        let pairs: Vec<String> = earned.iter().map(|(name, key)| format!("{name}={key}")).collect();
        let record = (!pairs.is_empty()).then(|| pairs.join(","));
        patch.annotations.insert(LABELS_ANNOTATION.to_owned(), record);
    }
}

fn loses_label(pass: &Pass<'_>, target: &Target<'_>, report: &Report) -> bool {
    let overdue = || pass.clock.has_passed(report.since, target.deadline().0);
    let at_fault = report.cause.as_ref().is_some_and(|cause| cause.resource.is_some());
    match report.phase {
        Phase::Ready | Phase::Removed => !report.is_done(),
        Phase::Paused => false,
        Phase::Applying => overdue(),
        // The previous revision stays in force while the next one waits, for example for a maintenance window.
        Phase::Waiting if report.enforcing.is_some() && !at_fault => false,
        Phase::Waiting if report.awaits_patching() => false,
        Phase::Waiting => {
            !TRANSIENT_WAITS.into_iter().any(|reason| report.has_reason(reason)) || overdue()
        }
        Phase::Retrying | Phase::Failed | Phase::Conflict => true,
    }
}

fn holds_taint(target: &Target<'_>, host: &Host<'_>) -> bool {
    // If a config had a revision before its selector became invalid, it may be meant for this node.
    let unknown = !target.resolution.valid_selector && target.update_revision.is_some();
    let wanted = target.selects(host) || (unknown && !target.config.deleting);
    wanted && target.enforces() && !is_enforced(host, target.name)
}

fn is_enforced(host: &Host<'_>, config: &str) -> bool {
    host.is_ready(config) && host.assignment(config).is_some_and(|it| it.mode == Mode::Enforce)
}
