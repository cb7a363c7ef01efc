//! Seeing a start, stop or reload through. A unit counts as up only once it has stayed up.

use std::time::Duration;

use hostconfig_crds::{reason::Reason, reference::ResourceId, resources::ServiceState};

use super::{Service, apply::Operation, reload_daemon_if_owed};
use crate::{
    host::{
        jobs::{self, Command},
        systemd::{self, ServiceDetails, Systemd, Unit},
    },
    problem::Problem,
    resource::World,
    store::journal::Debt,
};

pub const SETTLE: Duration = Duration::from_secs(2);
/// For units that have no start or stop timeout of their own.
const PATIENCE: Duration = Duration::from_secs(600);

pub struct Watch {
    job: Operation,
    since: Duration,
    before: String,
    /// The invocation that the job led to. Another after it means that the unit crashed.
    started: Option<String>,
    /// Somebody else's job, which may well be a stop.
    foreign: bool,
}

enum Progress {
    Pending,
    Succeeded,
    /// It was no start after all, so what is left is plain drift.
    Moot,
    Failed(String),
}

impl Watch {
    pub(super) fn new(job: Operation, unit: &Unit) -> Self {
        let started = (job == Operation::Reload).then(|| unit.invocation());
        Self {
            job,
            since: systemd::monotonic(),
            before: unit.invocation(),
            started,
            foreign: false,
        }
    }

    /// For a job that an earlier agent asked for while the invocation was `paying_from`, or else for
    /// somebody else's.
    fn under_way(unit: &Unit, paying_from: Option<String>) -> Self {
        let is_new =
            is_young(unit) || (unit.active_state == "activating" && is_in_transition(unit));
        Self {
            job: Operation::Start,
            since: systemd::monotonic(),
            foreign: paying_from.is_none(),
            before: paying_from.or((!is_new).then(|| unit.invocation())).unwrap_or_default(),
            started: None,
        }
    }

    fn judge(&mut self, unit: &Unit, details: &ServiceDetails) -> Progress {
        let invocation = unit.invocation();
        let elapsed = systemd::monotonic().saturating_sub(self.since);
        if self.job != Operation::Stop
            && invocation != self.before
            && !invocation.is_empty()
            && *self.started.get_or_insert(invocation.clone()) != invocation
        {
            return Progress::Failed(
                "exited soon after it started, and systemd is restarting it".to_owned(),
            );
        }
        if unit.has_job() || is_in_transition(unit) {
            let stuck =
                format!("is still {} after {} minutes", unit.active_state, PATIENCE.as_secs() / 60);
            return if elapsed > PATIENCE { Progress::Failed(stuck) } else { Progress::Pending };
        }
        let ran = Duration::from_micros(details.exec_main_exit_timestamp_monotonic) > self.since;
        let settling =
            if self.job == Operation::Reload { elapsed < SETTLE } else { is_young(unit) };
        match self.job {
            Operation::Stop if unit.is_down() => Progress::Succeeded,
            Operation::Stop => {
                Progress::Failed("was started again as soon as it stopped".to_owned())
            }
            _ if details.is_oneshot() && ran && details.result == "success" => Progress::Succeeded,
            _ if !unit.is_active() && self.foreign && self.started.is_none() => Progress::Moot,
            _ if !unit.is_active() && !ran && !unit.condition_result => Progress::Failed(
                "did not start: a condition or dependency of the unit is not met".to_owned(),
            ),
            _ if !unit.is_active() => Progress::Failed(format!(
                "did not stay up ({}, result {})",
                unit.sub_state, details.result
            )),
            Operation::Reload
                if details.reload_result.as_ref().is_some_and(|result| result != "success") =>
            {
                Progress::Failed("failed to reload".to_owned())
            }
            _ if settling => Progress::Pending,
            _ => Progress::Succeeded,
        }
    }
}

impl Service {
    pub fn follow_up(
        &self,
        world: &mut World,
        config: &str,
        id: &ResourceId,
    ) -> Result<Option<Problem>, Problem> {
        reload_daemon_if_owed(world)?;
        let debt = world.store.journal.of(config).debts.get(id).cloned();
        if debt.is_none()
            && self.state != Some(ServiceState::Running)
            && !world.activity.units.contains_key(&id.key)
        {
            return Ok(None);
        }
        let unit = world.host.systemd.unit(&self.unit())?;
        if !world.activity.units.contains_key(&id.key) {
            if debt.as_ref().is_some_and(|debt| self.is_excused(debt, &unit)) {
                world.store.journal.edit().of_mut(config).debts.remove(id);
            }
            let paid = debt
                .as_ref()
                .and_then(|debt| debt.paying_from.as_ref())
                .map(|before| unit.has_job() || (unit.is_active() && *before != unit.invocation()));
            let moving = self.state == Some(ServiceState::Running)
                && debt.is_none()
                && (is_young(&unit) || is_in_transition(&unit) || unit.has_job());
            if paid != Some(true) && !moving {
                world.activity.just_read = Some(unit);
                return Ok(None);
            }
            let watch = Watch::under_way(&unit, debt.and_then(|debt| debt.paying_from));
            world.activity.units.insert(id.key.clone(), watch);
        }

        let details = world.host.systemd.details(&unit)?;
        let progress = world
            .activity
            .units
            .get_mut(&id.key)
            .map_or(Progress::Succeeded, |watch| watch.judge(&unit, &details));
        if let Progress::Pending = progress {
            return Ok(Some(Problem::new(
                Reason::Settling,
                format!("waiting for {} to settle", unit.id),
            )));
        }
        world.activity.units.remove(&id.key);
        let failure = match progress {
            Progress::Failed(how) => Some(failed(&world.host.systemd, &unit.id, &how)),
            Progress::Moot => return Ok(None),
            _ => None,
        };
        // Fails where this connection holds no reference, which is as good.
        let _ = world.host.systemd.ask("UnrefUnit", &unit.id);
        if let Some(failure) = failure {
            return Err(failure);
        }
        let journal = world.store.journal.edit();
        journal.configs.values_mut().for_each(|config| {
            config.debts.retain(|target, debt| target != id || debt.paying_from.is_none())
        });
        if details.is_oneshot() {
            journal.finished_oneshots.insert(unit.id);
        }
        Ok(None)
    }

    /// A unit that is meant to be down, or that somebody else has stopped, is not started by a trigger.
    fn is_excused(&self, debt: &Debt, unit: &Unit) -> bool {
        match self.state {
            Some(state) => state == ServiceState::Stopped,
            None => {
                self.masked == Some(true)
                    || (unit.is_down() && (!debt.attempted || unit.load_state != "loaded"))
            }
        }
    }
}

fn is_young(unit: &Unit) -> bool {
    unit.sub_state == "running" && unit.id.ends_with(".service") && unit.active_for() < SETTLE
}

/// Waiting out a restart delay is not a transition: the unit has crashed.
fn is_in_transition(unit: &Unit) -> bool {
    unit.active_state != "active" && !unit.is_down() && !unit.sub_state.starts_with("auto-restart")
}

fn failed(systemd: &Systemd, unit: &str, how: &str) -> Problem {
    let command = Command {
        args: &[unit],
        ..Command::new("journalctl --sync || true\njournalctl -q -b -n 12 -o cat -u \"$1\"")
    };
    let journal = jobs::run(systemd, &command).map(|finished| finished.output).unwrap_or_default();
    Problem::new(
        Reason::UnitFailed,
        format!("{unit} {how}. See `journalctl -u {unit}` on the node."),
    )
    .with_output(&journal)
}
