//! Follows a start, stop or reload to its end. A unit counts as up only once it has stayed up for a while.

use std::{cell::RefMut, collections::HashMap, time::Duration};

use hostconfig_crds::{reason::Reason, resources::ServiceState};

use super::{
    crashes::{AllCrashes, has_just_crashed},
    desired::Service,
    reload,
};
use crate::{
    host::{
        critical::last_lines,
        units::{Operation, ServiceDetails, Unit},
    },
    kinds::contract::{Cx, CxMut, FollowUp},
    model::{Moment, Problem, SETTLE, journal::PendingTrigger},
};

/// The longest wait for a job, since a unit may have no start or stop timeout of its own.
const JOB_TIMEOUT: Duration = Duration::from_secs(600);

/// The jobs that are being followed, by the unit's declared name.
#[derive(Default)]
pub struct JobWatches(pub HashMap<String, JobWatch>);

pub struct JobWatch {
    job: Operation,
    since: Moment,
    /// The unit's invocation ID before the job.
    before: String,
    /// The invocation ID that the job led to. A further new ID means that the unit has crashed.
    started: Option<String>,
    /// Someone else has queued the job, so it may be a stop.
    foreign: bool,
}

enum Progress {
    Pending,
    Succeeded,
    /// Someone else's job was not a start after all, so the stopped unit is ordinary drift.
    NotAStart,
    Failed(String),
}

impl JobWatch {
    pub(super) fn new(job: Operation, unit: &Unit, now: Moment) -> Self {
        let started = (job == Operation::Reload).then(|| unit.invocation());
        Self { job, since: now, before: unit.invocation(), started, foreign: false }
    }

    /// Follows a job that this process didn't queue. `running_from` is the invocation ID at the time
    /// when an earlier agent queued the job, or `None` for someone else's job.
    fn under_way(unit: &Unit, running_from: Option<String>, now: Moment, settle: Duration) -> Self {
        let is_new = has_just_started(unit, now, settle)
            || (unit.active_state == "activating" && is_in_transition(unit));
        Self {
            job: Operation::Start,
            since: now,
            foreign: running_from.is_none(),
            before: running_from.or((!is_new).then(|| unit.invocation())).unwrap_or_default(),
            started: None,
        }
    }

    fn progress(
        &mut self,
        unit: &Unit,
        details: &ServiceDetails,
        now: Moment,
        settle: Duration,
    ) -> Progress {
        let invocation = unit.invocation();
        let elapsed = now.since(self.since);
        let failed = |how: &str| Progress::Failed(how.to_owned());
        if self.job != Operation::Stop
            && invocation != self.before
            && !invocation.is_empty()
            && *self.started.get_or_insert(invocation.clone()) != invocation
        {
            return failed("exited soon after it started, and systemd is restarting it");
        }
        if unit.has_job() || is_in_transition(unit) {
            let minutes = JOB_TIMEOUT.as_secs() / 60;
            let stuck = format!("is still {} after {minutes} minutes", unit.active_state);
            return if elapsed > JOB_TIMEOUT { Progress::Failed(stuck) } else { Progress::Pending };
        }
        let ran = Duration::from_micros(details.exec_main_exit_timestamp_monotonic) > self.since.0;
        let settling = if self.job == Operation::Reload {
            elapsed < SETTLE
        } else {
            has_just_started(unit, now, settle)
        };
        let has_failed_reload = details.reload_result.as_ref().is_some_and(|it| it != "success");
        match self.job {
            Operation::Stop if unit.is_down() => Progress::Succeeded,
            Operation::Stop => failed("was started again as soon as it stopped"),
            _ if details.is_oneshot() && ran && details.result == "success" => Progress::Succeeded,
            _ if !unit.is_active() && self.foreign && self.started.is_none() => Progress::NotAStart,
            _ if !unit.is_active() && !ran && !unit.condition_result => {
                failed("did not start: a condition or dependency of the unit is not met")
            }
            _ if !unit.is_active() => {
                failed(&format!("did not stay up ({}, result {})", unit.sub_state, details.result))
            }
            Operation::Reload if has_failed_reload => failed("failed to reload"),
            _ if settling => Progress::Pending,
            _ => Progress::Succeeded,
        }
    }
}

impl Service {
    /// Returns a reason to wait while the unit is settling, and an error if its job has failed.
    pub(super) async fn follow_job(&self, cx: &mut Cx<'_>, work: &CxMut<'_>) -> FollowUp {
        work.reload_daemon_if_pending().await?;
        let (host, config, id) = (work.host, cx.config, cx.id);
        let watches = || work.in_progress.get::<JobWatches>();
        let is_watched = || watches().0.contains_key(&id.key);
        let pending = || work.records.borrow().journal.of(config).triggers.get(id).cloned();
        let is_to_run = self.state == Some(ServiceState::Running);
        if pending().is_none() && !is_to_run && !is_watched() {
            return Ok(None);
        }
        let unit = host.unit(&self.unit()).await?;
        let crashes = || {
            RefMut::map(work.in_progress.get::<AllCrashes>(), |it| {
                it.0.entry(id.key.clone()).or_default()
            })
        };
        if crashes().has_run_ended(&unit) {
            let has_crashed = unit.has_crashed() || host.details(&unit).await?.follows_crash();
            let is_ours = is_watched();
            crashes().run_ended(has_crashed && !is_ours, host.now().moment);
        }
        // A trigger brings a change that may be the fix, so earlier crashes don't count against it.
        if !is_watched()
            && pending().is_none()
            && (unit.sub_state.starts_with("auto-restart") || has_just_crashed(host, &unit).await?)
        {
            crashes().found_crash(host.now().moment);
        }
        let settle = crashes().settling_time(host.now().moment);
        if !is_watched() {
            let (pending, now) = (pending(), host.now().moment);
            let is_void = |it: &PendingTrigger| {
                !is_failed_daemon(cx, &unit) && self.should_drop_trigger(it, &unit)
            };
            if pending.as_ref().is_some_and(is_void) {
                work.records.borrow_mut().journal.edit().of_mut(config).triggers.remove(id);
            }
            let is_moving = is_to_run
                && pending.is_none()
                && (has_just_started(&unit, now, settle)
                    || is_in_transition(&unit)
                    || unit.has_job());
            let running_from = pending.and_then(|pending| pending.running_from);
            let has_run = running_from.as_ref().is_some_and(|before| {
                unit.has_job() || (unit.is_active() && *before != unit.invocation())
            });
            if !has_run && !is_moving {
                if unit.is_active() {
                    crashes().has_settled(&unit);
                }
                cx.unit = Some(unit);
                return Ok(None);
            }
            watches()
                .0
                .insert(id.key.clone(), JobWatch::under_way(&unit, running_from, now, settle));
        }

        let details = host.details(&unit).await?;
        let progress = watches()
            .0
            .get_mut(&id.key)
            .map(|it| it.progress(&unit, &details, host.now().moment, settle));
        let mut ended = match progress {
            Some(Progress::Succeeded) => Ok(()),
            Some(Progress::Failed(how)) => Err(how),
            Some(Progress::NotAStart) => return Ok(watches().0.remove(&id.key).and(None)),
            // If the watch is gone, another config's check has just ended it, perhaps with a failure.
            Some(Progress::Pending) | None => {
                let message = format!(
                    "waiting for {} to start or stop, and to stay that way for {} s",
                    unit.id,
                    settle.as_secs()
                );
                return Ok(Some(Problem::new(Reason::Settling, message)));
            }
        };
        let reloaded =
            watches().0.get(&id.key).filter(|it| it.job == Operation::Reload).map(|it| it.since);
        if let (Ok(()), Some(since)) = (&ended, reloaded)
            && reload::was_refused(host, &unit.id, host.now().moment.since(since)).await
        {
            ended = Err("refused the reload, and still runs with its old configuration".to_owned());
        }
        watches().0.remove(&id.key);
        if ended.is_ok() && unit.is_active() {
            crashes().has_settled(&unit);
        }
        if ended.is_ok() {
            let mut records = work.records.borrow_mut();
            let journal = records.journal.edit();
            for config in journal.configs.values_mut() {
                config.triggers.retain(|target, it| target != id || it.running_from.is_none());
            }
            journal.finished_oneshots.extend(details.is_oneshot().then(|| unit.id.clone()));
        }
        host.release_unit(&unit.id).await;
        let (name, Err(how)) = (&unit.id, ended) else { return Ok(None) };
        let problem = Problem::new(Reason::UnitFailed, format!("{name} {how}"));
        let advice = format!("See `journalctl -u {name}` on the node.");
        Err(problem.advise(advice).with_output(&last_lines(host, name).await))
    }

    /// Whether to drop the trigger. A trigger never starts a unit that should be down, or that
    /// someone else has stopped.
    fn should_drop_trigger(&self, pending: &PendingTrigger, unit: &Unit) -> bool {
        match self.state {
            Some(state) => state == ServiceState::Stopped,
            None => {
                self.masked == Some(true)
                    || (unit.is_down() && (!pending.attempted || unit.load_state != "loaded"))
            }
        }
    }
}

/// A trigger starts kubelet or the runtime after a failure, because the change may be the fix.
pub(super) fn is_failed_daemon(cx: &Cx<'_>, unit: &Unit) -> bool {
    unit.active_state == "failed"
        && unit.load_state == "loaded"
        && cx.records().critical.is_daemon(&unit.id)
}

fn has_just_started(unit: &Unit, now: Moment, settle: Duration) -> bool {
    unit.sub_state == "running" && unit.id.ends_with(".service") && unit.active_for(now) < settle
}

/// A unit that waits for its restart delay is not in transition: it has crashed.
fn is_in_transition(unit: &Unit) -> bool {
    unit.active_state != "active" && !unit.is_down() && !unit.has_crashed()
}
