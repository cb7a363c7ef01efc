//! What we put on a Node and take off it. Each mark is written together with the record of owning it.

use std::collections::BTreeSet;

use hostconfig_crds::{host_config::Mode, host_state::Phase, reason::Reason, reference::Kind};

use super::{host::Host, pass::Pass, target::Target};
use crate::fleet::{DRAIN_ANNOTATION, LABELS_ANNOTATION, NodePatch, Report};

const CORDON: &str = "cordon";
const KEEP_NODE: [&str; 2] =
    ["cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt"];
/// Waits that end by themselves.
const PASSING: [Reason; 4] = [
    Reason::WaitingForRevision,
    Reason::WaitingForKey,
    Reason::WaitingForPackageLock,
    Reason::StateLocked,
];

pub fn patch(pass: &Pass<'_>, host: &Host<'_>) -> Option<NodePatch> {
    let mut patch = NodePatch::default();
    drain_marks(host, &mut patch);
    ready_labels(pass, host, &mut patch);
    patch.lift_taint = host.node.is_starting()
        && host.spec().drain.is_none()
        && pass.targets.values().all(|target| !holds_taint(target, host));
    (patch != NodePatch::default()).then_some(patch)
}

fn drain_marks(host: &Host<'_>, patch: &mut NodePatch) {
    let node = host.node;
    if host.spec().drain.is_some() {
        let mut ours: BTreeSet<&str> = node.list(DRAIN_ANNOTATION).collect();
        if !node.cordoned {
            patch.cordon = Some(true);
            ours.insert(CORDON);
        }
        for key in KEEP_NODE.into_iter().filter(|key| !node.annotations.contains_key(*key)) {
            patch.annotations.insert(key.to_owned(), Some("true".to_owned()));
            ours.insert(key);
        }
        let record = ours.into_iter().collect::<Vec<_>>().join(",");
        if node.annotations.get(DRAIN_ANNOTATION) != Some(&record) {
            patch.annotations.insert(DRAIN_ANNOTATION.to_owned(), Some(record));
        }
    } else if node.is_marked_for_drain() && host.agent().is_some() {
        // With no word from the agent, the drain may have been lost with its HostState in a reboot.
        for mark in node.list(DRAIN_ANNOTATION) {
            if mark == CORDON && node.cordoned {
                patch.cordon = Some(false);
            } else if KEEP_NODE.contains(&mark) {
                patch.annotations.insert(mark.to_owned(), None);
            }
        }
        patch.annotations.insert(DRAIN_ANNOTATION.to_owned(), None);
    }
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
        let Some(key) = key.filter(|_| target.enforces() && target.selects(host)) else { continue };
        // Only bad news takes it off: losing the label may evict a DaemonSet's pod.
        let bad_news = || host.last_report(name).is_some_and(|it| is_bad_news(pass, target, it));
        let is_restored =
            host.report(name).is_some_and(|it| it.is_restored && it.enforcing.is_some());
        if is_enforced(host, name) || is_restored || (had.contains(&(name, key)) && !bad_news()) {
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

fn is_bad_news(pass: &Pass<'_>, target: &Target<'_>, report: &Report) -> bool {
    let overdue = || pass.clock.has_passed(report.since, target.deadline().0);
    let at_fault = report.cause.as_ref().is_some_and(|cause| cause.resource.is_some());
    match report.phase {
        Phase::Ready | Phase::Removed => !report.is_done(),
        Phase::Paused => false,
        Phase::Applying => overdue(),
        // The last revision holds while the next one waits, as for a maintenance window.
        Phase::Waiting if report.enforcing.is_some() && !at_fault => false,
        Phase::Waiting
            if report.says(Reason::WaitingForDrain)
                && (report.is_about(Kind::Updates) || report.is_about(Kind::Reboot)) =>
        {
            false
        }
        Phase::Waiting => !PASSING.into_iter().any(|reason| report.says(reason)) || overdue(),
        Phase::Retrying | Phase::Failed | Phase::Conflict => true,
    }
}

fn holds_taint(target: &Target<'_>, host: &Host<'_>) -> bool {
    // A config that was once in force may be meant for this node, whatever its selector says now.
    let unknown = !target.resolution.valid_selector && target.update_revision.is_some();
    let wanted = target.selects(host) || (unknown && !target.config.deleting);
    wanted && target.enforces() && !is_enforced(host, target.name)
}

fn is_enforced(host: &Host<'_>, config: &str) -> bool {
    host.is_ready(config) && host.assignment(config).is_some_and(|it| it.mode == Mode::Enforce)
}
