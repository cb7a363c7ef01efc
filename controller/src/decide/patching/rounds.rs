//! Starts and ends the rounds of patching, and counts the updates that the nodes still lack. A node is asked
//! only for the scan in the stored status, so a failed write can't start a round twice.

use std::time::Duration;

use hostconfig_crds::{
    conditions::api_time,
    config_status::UpdatesStatus,
    host_config::time_zone,
    updates::{PackageSets, Schedule, Updates},
};
use jiff::Timestamp;

use super::freeze;
use crate::decide::{
    clock::{Clock, after},
    host::{Host, Presence},
    pass::Pass,
    rollout::Rollout,
    target::Target,
};
use crate::fleet::base_name;

/// How long a round waits for a node's scan. A slower node gets the versions that the other nodes reported.
const TIME_TO_ANSWER: Duration = Duration::from_secs(15 * 60);

#[derive(Default)]
pub struct Round {
    pub status: Option<UpdatesStatus>,
    /// New package sets, which the writer stores in a revision and names in `status`.
    pub freeze: Option<PackageSets>,
    /// How many nodes have yet to answer the scan. The config is not Ready while this is set.
    pub awaited: Option<u32>,
    /// Whether a round is due, and waits for a maintenance window or the end of a freeze.
    pub waits_for_window: bool,
    /// Says which nodes can't tell what they lack. The config is not Ready while this is set.
    pub unknown: Option<String>,
}

/// One node's contribution to the counts of a round of patching.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct NodeUpdates {
    pending: u32,
    needs_reboot: bool,
    is_unknown: bool,
    has_problem: bool,
    is_awaited: bool,
}

impl NodeUpdates {
    pub fn of(target: &Target<'_>, host: &Host<'_>) -> Self {
        let (last, has_problem) = (host.pending(target.name), problem(target, host).is_some());
        Self {
            pending: last.map_or(0, |it| u32::try_from(it.releases.len()).unwrap_or(u32::MAX)),
            needs_reboot: last.is_some_and(|it| it.needs_reboot),
            is_unknown: has_problem || target.scan_result(host).is_none(),
            has_problem,
            is_awaited: is_awaited(target, host),
        }
    }
}

pub fn advance(pass: &Pass<'_>, rollout: &Rollout<'_>, hosts: &[Host<'_>]) -> Round {
    let (target, clock) = (rollout.target, &pass.clock);
    let previous = target.config.status.updates.clone();
    if target.problem.is_some() || target.config.deleting {
        return Round { status: previous, ..Round::default() };
    }
    let Some(updates) = &target.spec.updates else { return Round::default() };
    if target.config.plan_copy.is_some() {
        let first = UpdatesStatus { scanned_at: Some(clock.stamp()), ..UpdatesStatus::default() };
        return Round { status: previous.or(Some(first)), ..Round::default() };
    }
    let selected = rollout.members.iter().filter(|it| it.selected);
    let per_node =
        Vec::from_iter(selected.map(|it| (NodeUpdates::of(target, &hosts[it.host]), it.weight)));
    let total = |of_node: fn(&NodeUpdates) -> u32| {
        let each = per_node.iter().map(|(updates, nodes)| of_node(updates).saturating_mul(*nodes));
        each.fold(0, u32::saturating_add)
    };
    let mut status = UpdatesStatus {
        pending: total(|it| it.pending),
        nodes_pending: total(|it| (it.pending > 0).into()),
        nodes_to_reboot: total(|it| it.needs_reboot.into()),
        nodes_unknown: total(|it| it.is_unknown.into()),
        ..previous.unwrap_or_default()
    };
    let is_due = follow_schedule(&mut status, updates, clock);
    let is_requested =
        target.config.patch_request.is_some() && target.config.patch_request != status.request;
    let may_proceed = !target.spec.suspend && target.undone_to.is_none() && target.update.is_some();

    let wants_round =
        !status.collecting && (is_due || is_requested) && may_proceed && !is_rolling(rollout);
    // A round starts inside a window, so that its versions are fresh. A request may be the fix for a halted rollout.
    let is_fix = is_requested && rollout.halted;
    let waits_for_window = wants_round && !is_fix && target.waits_for_window(clock);

    let unknown = describe_unknown(rollout, hosts, total(|it| it.has_problem.into()));
    let mut round = Round { waits_for_window, unknown, ..Round::default() };
    let given_set = target.update.filter(|_| updates.set_from.is_some() && may_proceed);
    if status.collecting {
        let asked = status.scanned_at.as_ref().map(|time| time.0).unwrap_or_default();
        let awaited = total(|it| it.is_awaited.into());
        let is_over = may_proceed && (awaited == 0 || clock.has_passed(asked, TIME_TO_ANSWER));
        // An undo cancels the round, because new sets would make a new revision and so end the undo.
        status.collecting = !is_over && target.undone_to.is_none();
        if is_over && target.enforces() && updates.set_from.is_none() {
            round.freeze = freeze::sets(pass.fleet, target);
        }
        round.awaited = (status.collecting || round.freeze.is_some()).then_some(awaited);
    } else if wants_round && !waits_for_window {
        start_scan(&mut status, clock.now);
        status.last_round.clone_from(&status.scanned_at);
        (status.collecting, round.awaited) = (true, Some(total(|_| 1)));
        status.request.clone_from(&target.config.patch_request);
        status.next_round = next_tick(updates, clock.now).map(api_time);
    } else if let Some(given) = given_set.filter(|it| status.frozen_in.as_deref() != Some(it.name))
    {
        // The nodes refresh their index for a set that comes from a ConfigMap, and download what they lack.
        start_scan(&mut status, clock.now);
        (status.last_round, status.frozen_in) =
            (status.scanned_at.clone(), Some(given.name.to_owned()));
    } else if status.scanned_at.is_none() {
        // Scan once without starting a round, so that the pending updates can be reported.
        start_scan(&mut status, clock.now);
    }
    Round { status: Some(status), ..round }
}

/// Why a node that is up can't be called patched, although it has answered.
fn problem(target: &Target<'_>, host: &Host<'_>) -> Option<String> {
    let last = host.pending(target.name).filter(|_| host.node.ready)?;
    let is_given = target.spec.updates.as_ref().is_some_and(|it| it.set_from.is_some());
    let is_left_out = target.update.is_some_and(|it| !it.stored.sets.contains_key(&last.platform));
    if is_given && is_left_out && !last.releases.is_empty() {
        let platform = hostconfig_text::head(&hostconfig_text::printable(&last.platform), 64);
        return Some(format!(
            "spec.updates.setFrom has no set for {platform}; export the set from a cluster that has such a node"
        ));
    }
    last.problem.as_deref().map(str::to_owned)
}

fn describe_unknown(rollout: &Rollout<'_>, hosts: &[Host<'_>], count: u32) -> Option<String> {
    let mut selected = rollout.members.iter().filter(|it| it.selected).map(|it| &hosts[it.host]);
    let (node, why) =
        selected.find_map(|host| Some((host.name, problem(rollout.target, host)?)))?;
    let nodes = hostconfig_text::count(count as usize, "node");
    Some(format!("{nodes} may lack updates; {node}: {why}"))
}

/// A scan's id comes from its time in seconds, so each scan is at least one second after the last.
fn start_scan(status: &mut UpdatesStatus, now: Timestamp) {
    let earliest = status.scanned_at.as_ref().map(|last| after(last.0, Duration::from_secs(1)));
    status.scanned_at = Some(api_time(earliest.unwrap_or(now).max(now)));
}

/// Updates `next_round` if the schedule is new or has changed. Returns whether a scheduled round is due.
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
    let is_proven = target.config.status.current_revision.as_deref().map(base_name)
        == target.update_revision.map(base_name);
    // The next sets build on the current revision in the status, so a round waits until that is the latest.
    let is_empty = rollout.members.iter().all(|it| !it.selected || it.is_skipped());
    target.enforces() && !is_proven && !rollout.halted && !is_empty
}

fn is_awaited(target: &Target<'_>, host: &Host<'_>) -> bool {
    let is_paused = host.is_paused(target.name) || host.reports_pause(target.name);
    // An outdated agent is awaited too, because it gets the scan as soon as it has been upgraded.
    let can_answer =
        host.node.ready && host.presence != Presence::Gone && host.agent().is_some() && !is_paused;
    can_answer && target.scan_result(host).is_none()
}
