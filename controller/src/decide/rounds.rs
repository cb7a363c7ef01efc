//! Rounds of patching: when one starts, when its answers are in, and what the nodes still lack.
//!
//! Nodes are asked only for what the stored status says, so a round starts once whatever is lost.

use std::time::Duration;

use hostconfig_crds::{
    conditions::api_time,
    config_status::UpdatesStatus,
    host_config::time_zone,
    host_state::Phase,
    updates::{PackageSets, Schedule, Updates},
};
use jiff::Timestamp;

use super::{
    clock::{Clock, after},
    freeze,
    host::{Host, Presence},
    pass::Pass,
    rollout::Rollout,
    target::Target,
};
use crate::fleet::Pending;

/// A node that takes longer gets the set that the others have made.
const TIME_TO_ANSWER: Duration = Duration::from_secs(15 * 60);

#[derive(Default)]
pub struct Round {
    pub status: Option<UpdatesStatus>,
    /// New sets, to be stored in a revision that `status` then names.
    pub freeze: Option<PackageSets>,
    /// While the config is not to count as Ready: how many nodes have yet to answer.
    pub awaited: Option<usize>,
}

pub fn advance(pass: &Pass<'_>, rollout: &Rollout<'_>, hosts: &[Host<'_>]) -> Round {
    let (target, clock) = (rollout.target, &pass.clock);
    let previous = target.config.status.updates.clone();
    if target.problem.is_some() || target.config.deleting {
        return Round { status: previous, ..Round::default() };
    }
    let Some(updates) = target.spec.updates.as_ref().filter(|_| target.config.plan_copy.is_none())
    else {
        return Round::default();
    };
    let selected = || rollout.places.iter().filter(|it| it.selected).map(|it| &hosts[it.host]);
    let mut status = counted(previous.unwrap_or_default(), target, selected());
    let is_due = follow_schedule(&mut status, updates, clock);
    let is_requested =
        target.config.patch_request.is_some() && target.config.patch_request != status.request;
    let is_free = !target.spec.suspend && target.undone_to.is_none() && target.update.is_some();

    let mut round = Round::default();
    if status.collecting {
        let asked = status.scanned_at.as_ref().map(|time| time.0).unwrap_or_default();
        let awaited = selected().filter(|host| is_awaited(target, host)).count();
        let is_over = is_free && (awaited == 0 || clock.has_passed(asked, TIME_TO_ANSWER));
        // A new set would end the undo.
        status.collecting = !is_over && target.undone_to.is_none();
        round.freeze =
            (is_over && target.enforces()).then(|| freeze::sets(target, selected())).flatten();
        round.awaited = (status.collecting || round.freeze.is_some()).then_some(awaited);
    } else if (is_due || is_requested) && is_free && !is_rolling(rollout) {
        scan(&mut status, clock.now);
        (status.collecting, round.awaited) = (true, Some(selected().count()));
        status.request.clone_from(&target.config.patch_request);
        status.next_round = next_tick(updates, clock.now).map(api_time);
    } else if status.scanned_at.is_none() {
        // For the report alone.
        scan(&mut status, clock.now);
    }
    Round { status: Some(status), ..round }
}

/// Each scan has a second of its own, which makes its id.
fn scan(status: &mut UpdatesStatus, now: Timestamp) {
    let earliest = status.scanned_at.as_ref().map(|last| after(last.0, Duration::from_secs(1)));
    status.scanned_at = Some(api_time(earliest.unwrap_or(now).max(now)));
}

/// Says whether a tick has come. A schedule that is new or changed has missed none.
fn follow_schedule(status: &mut UpdatesStatus, updates: &Updates, clock: &Clock) -> bool {
    let zone = updates.time_zone.as_deref().unwrap_or("UTC");
    let schedule = updates.schedule.as_ref().map(|cron| format!("{cron} ({zone})"));
    if status.schedule != schedule {
        (status.schedule, status.next_round) =
            (schedule, next_tick(updates, clock.now).map(api_time));
    }
    status.next_round.as_ref().is_some_and(|tick| clock.has_passed(tick.0, Duration::ZERO))
}

fn next_tick(updates: &Updates, now: Timestamp) -> Option<Timestamp> {
    let schedule = Schedule::parse(updates.schedule.as_ref()?).ok()?;
    schedule.next_after(now, &time_zone(updates.time_zone.as_deref())?)
}

fn is_rolling(rollout: &Rollout<'_>) -> bool {
    let target = rollout.target;
    let is_proven = target.config.status.current_revision.as_deref() == target.update_revision;
    // The next set builds on the last that status has as finished, so that is waited for too.
    let is_empty = rollout.places.iter().all(|it| !it.selected || it.is_passed_over());
    target.enforces() && !is_proven && !rollout.halted && !is_empty
}

fn is_awaited(target: &Target<'_>, host: &Host<'_>) -> bool {
    let is_paused = host.is_paused(target.name)
        || host.last_report(target.name).is_some_and(|it| it.phase == Phase::Paused);
    let can_answer =
        host.node.ready && host.presence != Presence::Gone && host.can_scan() && !is_paused;
    can_answer && target.answer_of(host).is_none()
}

fn counted<'h>(
    status: UpdatesStatus,
    target: &Target<'_>,
    hosts: impl Iterator<Item = &'h Host<'h>>,
) -> UpdatesStatus {
    let mut status = UpdatesStatus {
        pending: 0,
        nodes_pending: 0,
        nodes_to_reboot: 0,
        nodes_unknown: 0,
        ..status
    };
    for host in hosts {
        let last: Option<&Pending> = host.pending(target.name);
        let count = last.map_or(0, |it| u32::try_from(it.releases.len()).unwrap_or(u32::MAX));
        status.pending = status.pending.saturating_add(count);
        status.nodes_pending += u32::from(count > 0);
        status.nodes_to_reboot += u32::from(last.is_some_and(|it| it.needs_reboot));
        status.nodes_unknown += u32::from(target.answer_of(host).is_none_or(|it| it.may_be_short));
    }
    status
}
