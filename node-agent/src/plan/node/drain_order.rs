//! Orders drains and jobs, so that a drained node never sits empty behind other work. A drain waits
//! for the jobs that are under way. Once the drain is asked for, other configs' new jobs wait for it.

use std::time::Duration;

use hostconfig_crds::reason::Reason;

use super::{
    package_lock::{Lock, PackageLock},
    spec::Spec,
};
use crate::{
    model::{Moment, Problem, Records},
    plan::{
        configs::{Config, Configs, Next, ResourceState, Status},
        context::Context,
    },
};

/// How long new jobs wait for the controller to begin a drain that has been asked for.
const START_PATIENCE: Duration = Duration::from_secs(2);
/// How long new jobs wait for a drain that has begun. A pod can block a drain for days.
const DRAIN_PATIENCE: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct DrainOrder {
    obstacle: Option<String>,
    /// When a drain was first wanted with no obstacle in its way.
    asked_at: Option<Moment>,
    begun_at: Option<Moment>,
}

impl DrainOrder {
    /// Describes the work on the host that a wanted drain has to wait for.
    pub fn obstacle(&self) -> Option<&str> {
        self.obstacle.as_deref()
    }

    pub(super) fn update(
        &mut self,
        cx: &mut Context,
        configs: &Configs,
        spec: &Spec,
        exclusive_job: Option<String>,
        lock: &mut PackageLock,
    ) {
        let (drain, records) = (spec.get().and_then(|spec| spec.drain.as_ref()), &*cx.records);
        let is_wanted = cx.mode.in_cluster() && configs.iter().any(|it| wants_drain(it, records));
        if !is_wanted || drain.is_some_and(|drain| drain.granted) {
            self.obstacle = None;
        } else if let Some(job) = new_job(configs, records) {
            self.obstacle = Some(job);
        } else if exclusive_job.is_some() || !drain_needs_package_lock(configs, records) {
            // A repair or a retry must not call off a drain that has begun, or the drain might never end.
            self.obstacle = if drain.is_some() { None } else { exclusive_job };
        } else {
            match lock.state(cx) {
                Lock::Held(by) => self.obstacle = Some(format!("another package manager ({by})")),
                Lock::Free => self.obstacle = None,
                Lock::Unknown => {}
            }
        }
        let now = cx.now.moment;
        self.asked_at =
            (is_wanted && self.obstacle.is_none()).then(|| self.asked_at.unwrap_or(now));
        self.begun_at = drain.is_some().then(|| self.begun_at.unwrap_or(now));
    }

    /// Says why the config's candidate must wait, if it has a new script or package that would delay
    /// another config's drain.
    pub fn wait_of(
        &self,
        cx: &mut Context,
        configs: &Configs,
        spec: &Spec,
        config: &Config,
    ) -> Option<Problem> {
        let records = &*cx.records;
        let drain = spec.get().and_then(|spec| spec.drain.as_ref());
        let drained_for = drain.map_or(&[][..], |drain| &drain.assignments);
        let is_listed = |config: &Config| drained_for.contains(&config.assignment.id);
        let mut resources = config.candidate()?.set.resources.iter();
        if is_listed(config) || !resources.any(|it| is_new_job(it, config, records)) {
            return None;
        }
        let mut others = configs.iter().filter(|other| other.name != config.name);
        let (first, until) = if drained_for.is_empty() {
            (others.find(|it| wants_drain(it, records))?, self.asked_at? + START_PATIENCE)
        } else {
            let first = others.find(|it| is_listed(it) && has_changes_left(it, records))?;
            (first, self.begun_at.unwrap_or(cx.now.moment) + DRAIN_PATIENCE)
        };
        let message = format!(
            "waiting for config {}, so that the node is not left drained behind this one",
            first.name
        );
        cx.is_before(until).then(|| Problem::new(Reason::Queued, message))
    }
}

fn wants_drain(config: &Config, records: &Records) -> bool {
    let wait = config.candidate().and_then(|it| it.waiting.as_ref());
    !config.paused
        && (wait.is_some_and(|it| it.reason == Reason::WaitingForDrain)
            || config.waits_for(Reason::WaitingForDrain)
            || config.needs_reboot(records))
}

/// Describes a new script or package that a config is running, or is about to run without a drain.
fn new_job(configs: &Configs, records: &Records) -> Option<String> {
    configs.iter().filter(|config| is_progressing(config)).find_map(|config| {
        let job = config.resources().iter().find(|it| {
            let is_open = it.failure.is_none() && !it.is_ready() && !it.yields();
            is_open && is_new_job(it, config, records) && !it.waits_for(Reason::WaitingForDrain)
        })?;
        Some(format!("{} of config {}", job.id(), config.name))
    })
}

fn drain_needs_package_lock(configs: &Configs, records: &Records) -> bool {
    configs.iter().filter(|config| wants_drain(config, records)).any(|config| {
        config.loaded_resources().any(|it| it.traits().transacts && is_new_job(it, config, records))
    })
}

fn is_progressing(config: &Config) -> bool {
    let is_moving = |it: &ResourceState| {
        it.failure.is_none() && !it.yields() && (it.is_working() || it.status == Status::Pending)
    };
    !config.paused && config.resources().iter().any(is_moving)
}

fn is_new_job(resource: &ResourceState, config: &Config, records: &Records) -> bool {
    resource.traits().starts_job && !resource.has_been_reached(records, &config.name)
}

/// Health checks don't count as changes here, because they may need the config that is waiting.
fn has_changes_left(config: &Config, records: &Records) -> bool {
    let is_coming = matches!(config.next, Some(Next::Rendering | Next::Candidate(_)))
        && !config.fails_precondition();
    let has_failed = config.resources().iter().any(|it| it.failure.is_some());
    !config.paused
        && (is_coming || (!has_failed && (is_progressing(config) || wants_drain(config, records))))
}
