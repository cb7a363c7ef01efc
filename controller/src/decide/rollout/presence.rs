//! Decides whether a node's agent is running, and so whether its last report can be trusted.

use std::time::Duration;

use crate::decide::{
    clock::after,
    host::{Host, Presence},
    pass::Pass,
};
use crate::fleet::STABLE_AFTER;

/// How long an agent may be missing before it counts as gone. This is enough to replace a pod.
const GRACE: Duration = Duration::from_secs(60);
/// The grace during a planned reboot is longer, because a Node can look Ready for much of a reboot.
const REBOOT_GRACE: Duration = Duration::from_secs(300);

pub fn of(pass: &Pass<'_>, host: &Host<'_>) -> Presence {
    let absence = match pass.fleet.agents.absence(host.name) {
        Some(absence) if host.node.ready => absence,
        _ => return Presence::Here,
    };
    let grace = if host.view().is_rebooting() { REBOOT_GRACE } else { GRACE };
    let since = absence.since.max(host.node.ready_changed);
    match absence.back {
        Some(back) if pass.clock.has_passed(back, STABLE_AFTER) || back < after(since, grace) => {
            Presence::Here
        }
        _ if pass.clock.has_passed(since, grace) => Presence::Gone,
        _ => Presence::Away(since),
    }
}
