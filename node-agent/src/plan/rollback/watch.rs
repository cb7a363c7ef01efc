//! Reads the node's components again and again after a change, until they work as they did before.

use std::time::Duration;

use hostconfig_crds::resources::ServiceState;

use super::{
    baseline::{health_checks, services},
    harm::{Record, Timing},
};
use crate::{
    kinds::Service,
    model::{Component, Components, Instance, Moment, Reading, SETTLE, State, Trial},
    plan::{
        configs::Configs,
        context::{Context, WorkHandle},
        effect::{Ticket, Work},
        node::Node,
    },
};

const FASTEST_POLL: Duration = Duration::from_millis(500);
const SLOWEST_POLL: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Watch {
    pub record: Record,
    /// The record begins at this time.
    since: Moment,
    /// The reading under way, and whether it includes the health checks.
    running: Option<(WorkHandle, bool)>,
    /// When the last reading began, and when it ended.
    read: Option<(Moment, Moment)>,
    /// When the last reading with the health checks began.
    checked_at: Option<Moment>,
    has_checks: bool,
}

impl Watch {
    /// Forgets what has been seen before `time`.
    pub fn restart_at(&mut self, time: Moment) {
        if time > self.since {
            *self = Self { since: time, ..Self::default() };
        }
    }

    /// Whether all has been found to work, at `time` or later.
    pub fn is_sound_since(&self, time: Moment) -> bool {
        self.record.is_sound()
            && self.read.is_some_and(|(began, _)| began >= time)
            && (!self.has_checks || self.checked_at.is_some_and(|began| began >= time))
    }

    /// Starts the next reading if that is due. Only a reading from `counts_from` on can end the watch.
    pub fn advance(
        &mut self,
        cx: &mut Context,
        configs: &Configs,
        node: &Node,
        config: &str,
        counts_from: Moment,
    ) {
        if self.running.is_some() {
            return;
        }
        let (now, has_job) = (cx.now.moment, node.jobs.has_exclusive(cx.records));
        let is_checked = self.checked_at.is_some_and(|began| began >= counts_from);
        // The checks go last, since they are costly, and can't pass before all else has started.
        let may_check = self.has_checks
            && self.read.is_some()
            && self.record.is_running()
            && now >= counts_from
            && !has_job;
        if let Some((began, ended)) = self.read.filter(|_| is_checked || !may_check) {
            let next = ended + (now.since(self.since) / 50).clamp(FASTEST_POLL, SLOWEST_POLL);
            if cx.is_before(if began < counts_from { next.min(counts_from) } else { next }) {
                return;
            }
        }
        let Some(trial) = cx.records.trials.get(config) else { return };
        let mut components = components(configs, node, config, trial);
        self.has_checks = !components.health_checks.is_empty() || components.starts_pod;
        let with_checks = may_check && !(is_checked && self.record.is_sound());
        // With no check left to run, the results of the earlier ones are dropped.
        let with_checks = with_checks || !self.has_checks;
        if !with_checks {
            (components.health_checks, components.starts_pod) = Default::default();
        }
        let work = cx
            .start(Work::ReadComponents { components: Box::new(components), saves_network: None });
        self.running = Some((work, with_checks));
    }

    pub fn awaits(&self, ticket: Ticket) -> bool {
        self.running.as_ref().is_some_and(|(work, _)| work.ticket() == ticket)
    }

    pub fn finish(&mut self, cx: &mut Context, config: &str, reading: Reading) {
        let Some((work, has_checks)) = self.running.take() else { return };
        let (began, now) = (work.started_at(), cx.now.moment);
        self.read = Some((began, now));
        self.checked_at = (has_checks && self.has_checks).then_some(began).or(self.checked_at);
        let Some(trial) = cx.records.trials.get(config) else { return };
        let is_first_node = trial.assignment.goes_first && trial.cause().is_none();
        // A service that the change has started works from now on, so it must not stop working.
        let started = reading.iter().filter(|(component, seen)| {
            matches!((component, &seen.state), (Component::Service(_), State::UpFor(age)) if *age >= SETTLE)
                && trial.baseline.as_ref().is_some_and(|it| !it.knows(component))
        });
        let started = Vec::from_iter(started.map(|(it, _)| (it.clone(), Instance::default())));
        if !started.is_empty() {
            let trial = cx.records.trials.edit().get_mut(config);
            trial
                .into_iter()
                .flat_map(|it| &mut it.baseline)
                .for_each(|it| it.working.extend(started.clone()));
        }
        if let Some(baseline) = cx.records.trials.get(config).and_then(|it| it.baseline.as_ref()) {
            let timing = Timing { now, changed_at: self.since, is_first_node };
            self.record.add(baseline, reading, has_checks, timing);
        }
    }
}

/// Lists the components that worked before, and that are still wanted.
fn components(configs: &Configs, node: &Node, config: &str, trial: &Trial) -> Components {
    let worked = |it: Component| trial.baseline.as_ref().is_some_and(|all| all.requires(&it));
    let is_wanted = |of: &str, service: &Service| match service.state {
        Some(ServiceState::Running) if of == config && trial.cause().is_none() => true,
        // A unit with no declared state need not start at boot.
        None if trial.has_booted() => false,
        _ => worked(Component::Service(service.unit())),
    };
    let services = services(configs).filter(|(of, _, it)| is_wanted(&of.name, it));
    let is_unwanted = |unit: &String| {
        let mut all = configs
            .iter()
            .flat_map(|it| it.resources())
            .filter_map(|it| it.desired().get::<Service>());
        all.any(|it| {
            it.unit() == *unit
                && (it.state == Some(ServiceState::Stopped)
                    || it.masked == Some(true)
                    || it.enabled == Some(false))
        })
    };
    let known =
        trial.baseline.iter().filter(|it| it.has_all_services).flat_map(|it| it.working.keys());
    let others =
        known.filter_map(|it| it.unit().map(str::to_owned)).filter(|unit| !is_unwanted(unit));
    // Once a config is applied, it runs its own checks.
    let checks = health_checks(configs).filter(|(of, check)| {
        (***of != *config || !configs[config].is_applied())
            && !configs[config].assignment.outdated_checks.iter().any(|name| **name == ***of)
            && worked(Component::HealthCheck { config: of.to_string(), name: check.name.clone() })
    });
    Components {
        node: node.units.critical().clone(),
        starts_pod: worked(Component::NewPod),
        services: services.map(|(.., it)| it.unit()).collect(),
        undeclared: others.collect(),
        finds_services: false,
        health_checks: checks.map(|(of, check)| (of.to_string(), check.clone())).collect(),
    }
}
