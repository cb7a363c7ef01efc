//! Whether a status is worth a write, and whether that can wait.

use std::time::Duration;

use hostconfig_crds::host_state::{ConfigReport, HostStateStatus, Phase};

/// Work that ends within this time is reported once, not twice.
const HOLD_PROGRESS: Duration = Duration::from_millis(400);
/// A restarted agent looks at everything again. That alone must not turn a Ready node into one that isn't.
const HOLD_AT_START: Duration = Duration::from_secs(10);
/// For the result of a scan, where there is no other news.
const HOLD_SCAN: Duration = Duration::from_secs(120);
/// For the list of what is still pending, so that it comes with the Ready of an upgrade.
const HOLD_READY: Duration = Duration::from_secs(5);

/// How long to wait for more before writing.
pub fn hold(
    new: &HostStateStatus,
    old: &HostStateStatus,
    has_written: bool,
    is_scanning: bool,
) -> Duration {
    let has_restarted = !has_written && new.observed_generation == old.observed_generation;
    let for_progress = if has_restarted { HOLD_AT_START } else { HOLD_PROGRESS };
    let for_progress = is_mere_progress(new, old).then_some(for_progress);
    for_progress.max(hold_for_scan(new, old).filter(|_| is_scanning)).unwrap_or_default()
}

/// Whether some config is merely under way, and no other has anything new to say.
fn is_mere_progress(new: &HostStateStatus, old: &HostStateStatus) -> bool {
    let (applying, others): (Vec<_>, Vec<_>) =
        new.configs.iter().partition(|config| config.phase == Phase::Applying);
    let gist = |it: &ConfigReport| (it.id.clone(), it.phase, it.drain_waits_for.is_some());
    !applying.is_empty()
        && others.iter().all(|new| old.configs.iter().any(|old| gist(old) == gist(new)))
}

fn hold_for_scan(new: &HostStateStatus, old: &HostStateStatus) -> Option<Duration> {
    let gist =
        |it: &ConfigReport| (it.id.clone(), it.phase, it.needs, it.drain_waits_for.is_some());
    let mut changed = new
        .configs
        .iter()
        .filter(|config| !old.configs.iter().any(|it| gist(it) == gist(config)))
        .peekable();
    if changed.peek().is_none()
        && new.configs.len() == old.configs.len()
        && new.agent == old.agent
        && new.repairs == old.repairs
    {
        return Some(HOLD_SCAN);
    }
    changed.all(|config| config.phase == Phase::Ready).then_some(HOLD_READY)
}
