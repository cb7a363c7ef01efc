//! Finds the changes that may have harmed a node, or that may have broken another config's service there.

use std::{cmp::Reverse, time::Duration};

use hostconfig_crds::{
    host_config::Mode,
    host_state::{Admission, Phase, Suspected},
    node_state::AgentReport,
    reason::Reason,
};
use jiff::Timestamp;

use super::attribution::{SUSPECT_WINDOW, is_suspect, was_ready};
use crate::decide::{
    clock::after,
    host::{Entry, Host},
    pass::Pass,
    target::Target,
};
use crate::fleet::Report;

/// The API rounds times down to a second.
const ROUNDING: Duration = Duration::from_secs(1);

/// The later variant is the stronger evidence.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    /// The harm came soon after the change had passed its checks.
    Timing,
    /// The harm showed while the change was being made or checked.
    Caught,
}

/// What is wrong with a config on a node.
#[derive(Clone, Copy)]
enum Harm {
    /// The Node is down, or kubelet or the runtime is broken.
    Node,
    /// The config was Ready before the node's drain, and fails now.
    InDrain,
    /// A service or a health check fails. The config had been Ready since this time.
    Service(Timestamp),
}

/// The configs whose change may be why `victim` is not Ready on the node, the likeliest first.
pub fn suspects<'a>(pass: &Pass<'a>, host: &Host<'_>, victim: &str) -> Vec<&'a str> {
    let mut names = Vec::from_iter(strongest(pass, host, victim).into_iter().map(|it| it.0));
    names.sort_by_key(|name| {
        let assigned_at = host.entry(name).map(|entry| entry.assigned_at);
        (host.spec().suspected(name).is_none(), *name != victim, Reverse(assigned_at))
    });
    names
}

/// What the config's next entry must remember, so that replacing a bad change does not shift the blame.
pub fn suspicion(pass: &Pass<'_>, host: &Host<'_>, config: &str) -> Option<Suspected> {
    let is_victim = |name: &&String| {
        host.report(name).is_some_and(Report::shows_harm) || (!host.node.ready && *name == config)
    };
    let victims = host.spec().entries().map(|(_, name)| name).filter(is_victim);
    let accused = victims.flat_map(|victim| strongest(pass, host, victim));
    let evidence = accused.filter(|it| it.0 == config).map(|it| it.1).max()?;
    let earlier = host.spec().suspected(config).map(|it| &it.revision);
    let revision = earlier.or(host.assignment(config).map(|it| &it.revision))?.clone();
    Some(Suspected { revision, caught: evidence == Evidence::Caught })
}

/// Whether the config's last change is suspected of having failed some config on the node.
pub fn has_harmed(pass: &Pass<'_>, host: &Host<'_>, config: &str) -> bool {
    let has_failed = host.view().reports.iter().any(|report| report.phase == Phase::Failed);
    has_failed && suspicion(pass, host, config).is_some()
}

/// A change that was caught in the act clears those that only came shortly before.
fn strongest<'a>(pass: &Pass<'a>, host: &Host<'_>, victim: &str) -> Vec<(&'a str, Evidence)> {
    let Some((harm, began)) = harm(pass, host, victim) else { return Vec::new() };
    let accuse = |target: &Target<'a>| {
        let is_other = target.name != victim || matches!(harm, Harm::Node);
        let entry = host.entry(target.name).filter(|_| is_other)?;
        Some((target.name, evidence(target, host, entry, harm, began, victim)?))
    };
    let mut all = Vec::from_iter(pass.targets.values().filter_map(accuse));
    let best = all.iter().map(|it| it.1).max();
    all.retain(|it| Some(it.1) == best);
    all
}

/// The harm, and the latest time at which it can have begun.
fn harm(pass: &Pass<'_>, host: &Host<'_>, victim: &str) -> Option<(Harm, Timestamp)> {
    let began = |entry: Entry<'_>, report: &Report| {
        if was_ready(entry, report) { Some(report.since) } else { report.failed_at }
    };
    let is_unhealthy = |report: &Report| report.has_reason(Reason::NodeUnhealthy);
    if !host.node.ready || host.report(victim).is_some_and(is_unhealthy) {
        let times = host.spec().entries().filter_map(|(_, name)| {
            began(host.entry(name)?, host.report(name).filter(|it| is_unhealthy(it))?)
        });
        let down = (!host.node.ready).then_some(host.node.ready_changed);
        return Some((Harm::Node, times.chain(down).min().unwrap_or(pass.clock.now)));
    }
    let (entry, report) = (host.entry(victim)?, host.report(victim).filter(|it| it.shows_harm())?);
    if host.spec().is_held_for(victim) {
        Some((Harm::InDrain, began(entry, report).unwrap_or(pass.clock.now)))
    } else if was_ready(entry, report) && !report.is_rolled_back() {
        Some((Harm::Service(report.first_done().unwrap_or(entry.assigned_at)), report.since))
    } else {
        None
    }
}

fn evidence(
    target: &Target<'_>,
    host: &Host<'_>,
    entry: Entry<'_>,
    harm: Harm,
    began: Timestamp,
    victim: &str,
) -> Option<Evidence> {
    let (name, report) = (target.name, host.report(target.name));
    if matches!(harm, Harm::InDrain) {
        return host.is_drained_for(name).then_some(Evidence::Caught);
    }
    let is_same_harm = began <= after(entry.assigned_at, ROUNDING)
        || report.is_none_or(|report| report.first_done().is_none());
    if let Some(suspected) = host.spec().suspected(name).filter(|_| is_same_harm) {
        return Some(if suspected.caught { Evidence::Caught } else { Evidence::Timing });
    }
    if entry.assigned_at > began || entry.assignment.is_some_and(|it| it.mode == Mode::Audit) {
        return None;
    }
    let Some(report) = report else {
        // If a change cuts the node off at once, the agent never reports on that change.
        let is_cut_off = name == victim
            && entry.admission == Admission::Slot
            && !host.node.ready
            && host.spec().drain.is_none();
        return is_cut_off.then_some(Evidence::Timing);
    };
    let has_stopped = report.phase == Phase::Failed;
    let ended = report.first_done().or(report.failed_at).or(has_stopped.then_some(report.since));
    let is_soon = ended.is_none_or(|ended| began <= after(ended, SUSPECT_WINDOW));
    let is_idle =
        host.view().lacks_drain(name) || matches!(report.phase, Phase::Conflict | Phase::Paused);
    match harm {
        Harm::Service(ready) if ready > after(entry.assigned_at, ROUNDING) => None,
        _ if report.is_rolled_back() && is_soon => Some(Evidence::Caught),
        Harm::Service(_) => (is_soon && !is_idle).then_some(Evidence::Timing),
        _ if !is_suspect(target, host) => None,
        _ if report.has_reason(Reason::NodeUnhealthy) && !was_ready(entry, report) => {
            Some(Evidence::Caught)
        }
        _ => Some(Evidence::Timing),
    }
}
