//! A node with its agent and its guard, and a stand-in for the cluster. A killed agent starts again.

use std::{
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    path::Path,
    rc::Rc,
    sync::LazyLock,
    task::{Context, Waker},
    time::Duration,
};

use hostconfig_crds::{
    conditions::{HEALTHY, api_time, is_true},
    host_state::{Assignment, ConfigReport, Drain, HostStateSpec, Phase, Removal},
    resources::RemovalPolicy,
    seal::Key,
    values,
};
use jiff::Timestamp;
use serde_json::Value;

use super::disk::MemoryDisk;
use crate::{
    exec::{
        engine::{Engine, Output},
        guard,
        world::World,
    },
    host::{
        Host,
        fake::{Action, Event, FIREWALL, Fake, Killed, Machine},
    },
    model::{
        Moment,
        protocol::{Contact, Grant, KubeletLease, Question, Report, ToEngine},
    },
    plan::{HostChange, Input, Mode},
    store::Store,
};

static KEY: LazyLock<Key> = LazyLock::new(Key::generate);
/// `TRACE=1` prints each action and report.
static IS_TRACED: LazyLock<bool> = LazyLock::new(|| std::env::var_os("TRACE").is_some());

/// While this file exists, the node can't reach the API server.
pub const CUT: &str = "/srv/cut";
/// While this file exists, the API server can't reach kubelet's port.
pub const PORT_BLOCKED: &str = "/srv/port-blocked";
/// If this file says `bad` when kubelet starts, kubelet renews no Lease and starts no agent.
pub const KUBELET_FILE: &str = "/etc/kubelet";
const LEASE_PERIOD: Duration = Duration::from_secs(10);
const GUARD_POLL: Duration = Duration::from_secs(1);

/// A test's check, which is called after each new report and with each new action.
pub type Observer = Rc<dyn Fn(&Node, &[Action])>;

pub struct Node {
    pub host: Fake,
    pub spec: HostStateSpec,
    pub revisions: BTreeMap<String, Value>,
    /// The latest report about the present spec.
    pub report: Option<Report>,
    pub actions: Vec<Action>,
    pub observer: Observer,
    pub answers_questions: bool,
    /// Later assignments get this `confirmWithin`, which turns rollback on.
    pub confirm_within: Option<Duration>,
    /// Later assignments get these two fields.
    pub harm_only: bool,
    pub goes_first: bool,
    /// Whether each kill is also a power cut.
    pub loses_power: bool,
    pub grants_drains: bool,
    /// The policy of later assignments.
    pub removal_policy: RemovalPolicy,
    is_guarding: bool,
    /// Timers fire on multiples of this. A long tick saves the many polls of a unit that is starting.
    pub tick: Duration,
    observed: Option<Report>,
    disk: MemoryDisk,
    generation: i64,
    is_delivered: bool,
    engine: Option<Engine>,
    /// The store that was loaded for a guard that is not due yet. Loading it at each poll is slow.
    idle_store: Option<Store>,
}

impl Node {
    pub fn content(&self, path: &str) -> Option<String> {
        self.host.machine().files.get(std::path::Path::new(path)).cloned()
    }

    pub fn new(host: Fake) -> Self {
        let disk = MemoryDisk { host: host.clone(), files: Rc::default() };
        Store::empty(Box::new(disk.clone()), KEY.clone()).sync().unwrap();
        let (spec, revisions, report, actions, generation, is_delivered, engine) =
            Default::default();
        let observer: Observer = Rc::new(|_, _| ());
        Self {
            host,
            spec,
            revisions,
            report,
            actions,
            observer,
            answers_questions: true,
            confirm_within: None,
            harm_only: false,
            goes_first: false,
            loses_power: false,
            grants_drains: true,
            removal_policy: RemovalPolicy::Revert,
            is_guarding: false,
            tick: Duration::from_millis(1),
            observed: None,
            disk,
            generation,
            is_delivered,
            engine,
            idle_store: None,
        }
    }

    pub fn assign(&mut self, config: &str, revision: Value) {
        let name = format!("{config}-{}", self.revisions.len());
        self.revisions.insert(name.clone(), revision);
        let confirm_within = self.confirm_within.map(values::Duration);
        let (config, removal_policy) = (config.to_owned(), self.removal_policy);
        let (harm_only, goes_first) = (self.harm_only, self.goes_first);
        self.edit_spec(|spec| {
            spec.assignments.retain(|it| it.config != config);
            spec.removals.retain(|it| it.config != config);
            spec.assignments.push(Assignment {
                config,
                id: name.clone(),
                revision: name,
                removal_policy,
                confirm_within,
                harm_only,
                goes_first,
                ..Default::default()
            });
        });
    }

    pub fn revert(&mut self, config: &str) {
        let (config, removal_policy) = (config.to_owned(), RemovalPolicy::Revert);
        let id = format!("{config}-gone-{}", self.generation);
        self.edit_spec(|spec| {
            spec.assignments.retain(|it| it.config != config);
            spec.removals.push(Removal { id, config, removal_policy, ..Default::default() });
        });
    }

    pub fn edit_spec(&mut self, edit: impl FnOnce(&mut HostStateSpec)) {
        edit(&mut self.spec);
        (self.generation, self.is_delivered, self.report) = (self.generation + 1, false, None);
    }

    pub fn config(&self, name: &str) -> Option<&ConfigReport> {
        self.report.as_ref()?.configs.iter().find(|config| config.name == name)
    }

    /// The latest report in a few lines, for the message of a test that fails.
    pub fn status(&self) -> String {
        let mut lines = String::new();
        for config in self.report.iter().flat_map(|it| &it.configs) {
            let reasons = Vec::from_iter(config.conditions.iter().map(|it| &it.reason));
            lines += &format!("\n{} is {:?}: {reasons:?}", config.id, config.phase);
            for it in &config.resources {
                lines += &format!("\n  {} is {}: {}", it.resource, it.reason, it.message);
            }
        }
        let retained = self.report.iter().flat_map(|it| &it.retained);
        lines + &String::from_iter(retained.map(|it| format!("\n{it:?}")))
    }

    pub fn run_for(&mut self, time: Duration) {
        self.run_until(time, |_| false);
    }

    /// Kills the agent after this many more effects. Returns false if it made fewer than that.
    pub fn kill_after(&mut self, effects: u64) -> bool {
        let last = self.host.machine().effects + effects;
        self.host.machine().kill_at.insert(last);
        let was_killed = self.run_until(Duration::from_secs(10), |node| node.engine.is_none());
        self.host.machine().kill_at.clear();
        was_killed
    }

    /// Runs until every config is Ready or Removed.
    #[track_caller]
    pub fn settle(&mut self) {
        let is_settled =
            |node: &Self| node.report.as_ref().is_some_and(|it| it.configs.iter().all(is_done));
        assert!(self.run_until(Duration::from_secs(500), is_settled), "{}", self.status());
    }

    /// Returns whether the condition was reached within `time`.
    pub fn run_until(&mut self, time: Duration, is_reached: impl Fn(&Self) -> bool) -> bool {
        let end = self.host.machine().now + time;
        for _ in 0..100_000 {
            let goes_on =
                catch_unwind(AssertUnwindSafe(|| self.turn(end))).unwrap_or_else(|cause| {
                    if !cause.is::<Killed>() {
                        resume_unwind(cause);
                    }
                    self.end_agent();
                    if self.loses_power {
                        self.host.machine().boot();
                    }
                    true
                });
            let actions = std::mem::take(&mut self.host.machine().actions);
            if !actions.is_empty() || self.report != self.observed {
                if *IS_TRACED {
                    let Machine { now: Moment(now), effects, .. } = *self.host.machine();
                    eprintln!("{now:?}, effect {effects}: {actions:?}{}", self.status());
                }
                (self.observer)(self, &actions);
                self.observed.clone_from(&self.report);
            }
            self.actions.extend(actions);
            if is_reached(self) || !goes_on {
                return is_reached(self);
            }
        }
        panic!("the engine spins: {:#?}", self.report);
    }

    pub fn end_agent(&mut self) {
        (self.engine, self.is_delivered, self.report) = (None, false, None);
    }

    pub fn store(&self) -> Store {
        Store::empty(Box::new(self.disk.clone()), KEY.clone()).load().unwrap()
    }

    /// Starts the agent. If kubelet is broken, starts the guard instead, once the guard is due.
    fn start(&mut self) -> Option<Engine> {
        let store = self.idle_store.take().unwrap_or_else(|| self.store());
        let now = self.host.now().moment;
        self.is_guarding = is_kubelet_broken(&self.host.machine());
        let guard_start = self.host.machine().guard.filter(|_| self.is_guarding);
        let is_down =
            |unit: &str| self.host.machine().units.get(unit).is_none_or(|it| it.since.is_none());
        let is_due = |start| {
            guard::is_due(
                &store.records.borrow().trials,
                self.host.boot_id(),
                (start, now),
                is_down,
            )
        };
        if self.is_guarding && !guard_start.is_some_and(is_due) {
            self.idle_store = Some(store);
            return None;
        }
        let mode = guard_start.map_or(Mode::Agent, |started| Mode::Guard { started });
        let world = World::new("node".into(), Rc::new(self.host.clone()), store);
        let mut engine = Engine::new(mode, self.host.facts(), world);
        if self.is_guarding || self.is_cut_off() {
            engine.feed(Input::Offline);
        }
        Some(engine)
    }

    fn is_cut_off(&self) -> bool {
        [CUT, FIREWALL].iter().any(|it| self.host.machine().files.contains_key(Path::new(it)))
    }

    fn lease(&self) -> Result<KubeletLease, String> {
        let seconds = self.host.now().wall.as_second();
        let last = seconds - seconds % LEASE_PERIOD.as_secs() as i64;
        let renewed = if is_kubelet_broken(&self.host.machine()) { 0 } else { last };
        let lease = KubeletLease {
            renewed: Timestamp::from_second(renewed).unwrap(),
            period: LEASE_PERIOD,
        };
        if self.is_cut_off() { Err("no route".to_owned()) } else { Ok(lease) }
    }

    /// Handles one event, output or timer. Returns false if nothing more happens before `end`.
    fn turn(&mut self, end: Moment) -> bool {
        if self.engine.is_none() {
            self.engine = self.start();
        }
        let is_linked = !self.is_guarding && !self.is_cut_off();
        let Some(engine) = &mut self.engine else {
            let now = self.host.now().moment + GUARD_POLL;
            self.host.machine().move_to(now);
            return now < end;
        };
        let events = std::mem::take(&mut self.host.machine().events);
        if is_linked && !std::mem::replace(&mut self.is_delivered, true) {
            for name in self.spec.assignments.iter().map(|it| it.revision.clone()) {
                let data = serde_json::value::to_raw_value(&self.revisions[&name]).unwrap();
                engine.receive(ToEngine::Revision { name, data });
            }
            engine.receive(ToEngine::Spec {
                generation: self.generation,
                spec: Box::new(self.spec.clone()),
            });
        }
        if !events.is_empty() {
            engine.feed(Input::HostChanged(events.into_iter().map(as_change).collect()));
        } else if let Some(output) = engine.outputs.pop_front() {
            self.answer(output);
        } else if engine.poll(&mut Context::from_waker(Waker::noop())).is_pending() {
            let on_tick =
                |wake: Moment| Moment(self.tick * wake.0.div_duration_f64(self.tick).ceil() as u32);
            let next =
                self.host.machine().next_moment().into_iter().chain(engine.wake.map(on_tick)).min();
            let now = next.unwrap_or(end).min(end).max(self.host.now().moment);
            self.host.machine().move_to(now);
            if engine.wake.is_some_and(|wake| wake <= now) {
                engine.feed(Input::Timer);
            }
            return next.is_some_and(|next| next <= end);
        }
        true
    }

    fn answer(&mut self, output: Output) {
        let (opened_at, lease) = (self.host.now().moment, self.lease());
        let mut send = |message| self.engine.as_mut().unwrap().receive(message);
        match output {
            Output::StandDown(synced) => {
                synced.unwrap();
                self.end_agent();
                self.host.machine().move_to(opened_at + GUARD_POLL);
            }
            Output::Ask(_) if self.is_guarding => {}
            Output::Ask(Question::Contact) => {
                send(ToEngine::Contact(Contact { opened_at, lease, port: None }))
            }
            Output::Ask(Question::ContactAndPort(_)) => {
                let is_blocked = self.host.machine().files.contains_key(Path::new(PORT_BLOCKED));
                let port = Some(if is_blocked { Err("no answer".to_owned()) } else { Ok(()) });
                send(ToEngine::Contact(Contact { opened_at, lease, port }))
            }
            Output::Ask(Question::KubeletLease) => {
                send(ToEngine::KubeletRenewed(lease.map(|it| it.renewed)))
            }
            Output::Report { report, .. } if report.generation == Some(self.generation) => {
                // Like the controller, keep a drain until the config has succeeded.
                let needy = report.configs.iter().filter(|it| {
                    it.needs.is_some()
                        || (self.spec.is_granted(&it.id)
                            && !is_done(it)
                            && !is_true(&it.conditions, HEALTHY))
                });
                let assignments: Vec<String> = needy.map(|config| config.id.clone()).collect();
                let must_update_drain = self.grants_drains
                    && report.unexamined.is_empty()
                    && assignments != self.spec.granted();
                self.report = Some(*report);
                if must_update_drain {
                    let started_at = api_time(self.host.now().wall);
                    let drain = Drain {
                        assignments,
                        granted: true,
                        started_at,
                        granted_at: None,
                        ready_before: None,
                        hooked: Vec::new(),
                    };
                    self.edit_spec(|spec| spec.drain = Some(drain));
                }
            }
            Output::Ask(Question::Grant) if self.answers_questions && lease.is_ok() => {
                let grant =
                    Grant { ids: self.spec.granted().to_vec(), read_at: self.host.now().moment };
                self.engine.as_mut().unwrap().receive(ToEngine::Grant(grant));
            }
            _ => {}
        }
    }
}

pub fn is_done(config: &ConfigReport) -> bool {
    matches!(config.phase, Phase::Ready | Phase::Removed)
}

fn is_kubelet_broken(machine: &Machine) -> bool {
    let read =
        machine.units.get("kubelet.service").and_then(|it| it.read.get(Path::new(KUBELET_FILE)));
    read.is_some_and(|content| content == "bad")
}

fn as_change(event: Event) -> HostChange {
    match event {
        Event::Path(path) => HostChange::Path(path),
        Event::Unit(name) => HostChange::Unit(name),
        Event::Mount(point) => HostChange::Tree(point),
        Event::Swaps => HostChange::Swaps,
        Event::Accounts => HostChange::Accounts,
        Event::Packages => HostChange::Packages,
        Event::Job => HostChange::Ours,
    }
}
