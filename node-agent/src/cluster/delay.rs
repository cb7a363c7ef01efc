//! Decides how long a new status may wait before it is written, so that several changes share one write.

use std::time::Duration;

use hostconfig_crds::host_state::{ConfigReport, HostStateStatus, Phase};

/// Work that ends within this time is reported once, not twice.
const HOLD_PROGRESS: Duration = Duration::from_millis(400);
/// A restarted agent checks everything again. That alone must not make a Ready node unready.
const HOLD_AT_START: Duration = Duration::from_secs(10);
/// How long to wait for the result of a scan when nothing else has changed.
const HOLD_SCAN: Duration = Duration::from_secs(120);
/// How long a Ready status waits for a scan, so that an upgrade is reported together with the updates that
/// remain.
const HOLD_READY: Duration = Duration::from_secs(5);

pub fn hold(
    new: &HostStateStatus,
    old: &HostStateStatus,
    has_written: bool,
    is_scanning: bool,
) -> Duration {
    if new.hook.is_some() && new.hook != old.hook {
        return Duration::ZERO;
    }
    let has_restarted = !has_written && new.observed_generation == old.observed_generation;
    let for_progress = if has_restarted { HOLD_AT_START } else { HOLD_PROGRESS };
    let for_progress = is_only_progress(new, old).then_some(for_progress);
    let for_scan = if is_scanning { hold_for_scan(new, old) } else { None };
    for_progress.max(for_scan).unwrap_or_default()
}

/// Whether a config is `Applying`, and no other config has changed its phase.
fn is_only_progress(new: &HostStateStatus, old: &HostStateStatus) -> bool {
    let (applying, others): (Vec<_>, Vec<_>) =
        new.configs.iter().partition(|config| config.phase == Phase::Applying);
    let essentials = |it: &ConfigReport| (it.id.clone(), it.phase, it.drain_waits_for.is_some());
    !applying.is_empty()
        && others.iter().all(|new| old.configs.iter().any(|old| essentials(old) == essentials(new)))
}

fn hold_for_scan(new: &HostStateStatus, old: &HostStateStatus) -> Option<Duration> {
    let essentials =
        |it: &ConfigReport| (it.id.clone(), it.phase, it.needs, it.drain_waits_for.is_some());
    let is_known =
        |new: &ConfigReport| old.configs.iter().any(|it| essentials(it) == essentials(new));
    if new.configs.iter().all(is_known)
        && new.configs.len() == old.configs.len()
        && new.agent == old.agent
        && new.repairs == old.repairs
    {
        return Some(HOLD_SCAN);
    }
    new.configs.iter().all(|it| is_known(it) || it.phase == Phase::Ready).then_some(HOLD_READY)
}
