//! The converge loop. It is the host's one writer, and knows nothing of Kubernetes.
//!
//! Each [`Engine::tick`] does all that can be done without waiting, then [`Engine::wait`] sleeps
//! until an event or a deadline says that there is more.

mod adopt;
mod aliases;
mod conflicts;
mod diff;
mod events;
mod finish;
mod grant;
mod handover;
mod health;
mod instructions;
mod order;
mod pass;
mod prepare;
mod preview;
mod reboot;
mod report;
mod retry;
mod run;
pub mod serve;
mod slot;
mod step;
mod undo;

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    rc::Rc,
    sync::mpsc::{Receiver, SyncSender, sync_channel},
    time::{Duration, Instant},
};

use hostconfig_crds::{
    host_state::{EVERY_CONFIG, HostStateSpec, Repair},
    revision::Revision,
};
use serde::Serialize;
use serde_json::value::RawValue;

pub use self::events::Event;
use self::{
    events::Index,
    run::{Config, Next},
};
use crate::{
    host::{Host, drift::Drift, jobs, mounts, signals, vitals::Vitals},
    problem::{Doing, Problem},
    protocol::{Question, ToEngine},
    resource::{self, Activity, World, service},
    store::Store,
};

pub struct Settings {
    pub node_name: String,
    /// Without a cluster there is nothing to drain, nobody to allow a reboot, and no order to store.
    pub in_cluster: bool,
    /// Watch for drift and retry failures, as against converging once.
    pub watch: bool,
    /// Without a cluster, the engine itself honours `dependsOn`.
    pub depends_on: BTreeMap<String, Vec<String>>,
    /// Puts a question to the cluster. The answer comes as an event.
    pub ask: Box<dyn Fn(Question)>,
}

#[derive(Clone, PartialEq, Serialize)]
pub struct Changed {
    pub config: String,
    pub resource: String,
    pub action: String,
}

pub struct Engine {
    settings: Settings,
    world: World,
    inbox: Receiver<Event>,
    drift: Option<Drift>,
    index: Index,
    vitals: Vitals,

    /// Nothing is done before the first.
    orders: Option<HostStateSpec>,
    generation: Option<i64>,
    /// Those that are not in the store.
    revisions: HashMap<String, Box<RawValue>>,
    /// Those that came from local files.
    given: HashMap<String, Rc<Revision>>,
    /// Sorted by name.
    configs: Vec<Config>,
    /// The orders, the pause file or the host's facts have changed.
    unsettled: bool,
    /// What keeps the whole engine from working.
    problem: Option<Problem>,
    confirmation: grant::Confirmation,
    reboot: reboot::Reboot,

    wake: Option<Instant>,
    changes: VecDeque<Changed>,
    repairs: VecDeque<Repair>,
}

/// The channel that feeds an engine. It is bounded, so a flood of events overflows in the kernel, which says so.
pub fn channel() -> (SyncSender<Event>, Receiver<Event>) {
    sync_channel(64)
}

impl Engine {
    pub fn new(
        settings: Settings,
        mut store: Store,
        (sender, inbox): (SyncSender<Event>, Receiver<Event>),
    ) -> Result<Self, Problem> {
        let host = Host::local();
        if store.is_writable() {
            if store.journal.boot_id != host.boot_id {
                store.journal.edit().booted(&host.boot_id);
            }
            jobs::sweep(&host.systemd, |job| store.journal.knows_job(job));
        }
        let mut drift = None;
        if settings.watch {
            let files = sender.clone();
            drift = Some(
                Drift::start(move |events| drop(files.send(Event::Files(events))))
                    .doing("start", "inotify")?,
            );
            let mounted = sender.clone();
            mounts::listen(move |points| drop(mounted.send(Event::Mounts(points))))
                .doing("watch", "the mounts")?;
            signals::listen(move |signal| drop(sender.send(Event::Systemd(signal))));
        }
        Ok(Self {
            vitals: Vitals::default(),
            settings,
            world: World { host, store, activity: Activity::default() },
            inbox,
            drift,
            index: Index::default(),
            orders: None,
            generation: None,
            revisions: HashMap::new(),
            given: HashMap::new(),
            configs: Vec::new(),
            unsettled: false,
            problem: None,
            confirmation: grant::Confirmation::default(),
            reboot: reboot::Reboot::default(),
            wake: None,
            changes: VecDeque::new(),
            repairs: VecDeque::new(),
        })
    }

    pub fn give_revision(&mut self, name: String, revision: Revision) {
        self.given.insert(name, revision.into());
    }

    pub fn receive(&mut self, message: ToEngine) {
        let stored = |engine: &Self| {
            engine.orders.clone().unwrap_or_else(|| engine.world.store.assignments.orders.clone())
        };
        match message {
            ToEngine::Revision { name, data } => drop(self.revisions.insert(name, data)),
            ToEngine::Orders { generation, spec } => {
                self.revisions
                    .retain(|name, _| spec.assignments.iter().any(|order| order.revision == *name));
                (self.generation, self.orders) = (Some(generation), Some(spec))
            }
            ToEngine::Offline => self.orders = Some(stored(self)),
            ToEngine::Freeze => {
                let frozen = HostStateSpec {
                    paused: vec![EVERY_CONFIG.to_owned()],
                    drain: None,
                    ..stored(self)
                };
                (self.generation, self.orders) = (None, Some(frozen));
            }
            ToEngine::Grant(grant) => return self.confirmation.latest = Some(grant),
            ToEngine::KubeletRenewed(renewed) => return self.vitals.renewed = renewed,
        }
        self.unsettled = true;
    }

    pub fn tick(&mut self) {
        self.wake = None;
        if self.orders.is_none() || self.has_lost_its_store() || self.is_going_down() {
            return;
        }
        self.world.host.accounts.forget_files();
        if self.world.store.is_writable() && resource::reap(&mut self.world) {
            self.look_again_after_job();
        }
        self.recheck_due();
        let is_due = |config: &Config| {
            config.obstructed.as_ref().is_some_and(|it| it.retry_at <= Instant::now())
        };
        let unsettled = std::mem::take(&mut self.unsettled) || self.configs.iter().any(is_due);
        if unsettled {
            if self.settings.in_cluster {
                self.vitals.learn(&self.world.host.systemd);
            }
            self.follow_orders();
        }
        // Adopting one config can be what another waits for, so go round until none is.
        let mut adopted = self.adopt_ready() || unsettled;
        let housekeeping = adopted;
        loop {
            if adopted {
                self.reindex();
            }
            self.pass();
            self.finish();
            adopted = self.adopt_ready();
            if !adopted {
                break;
            }
        }
        self.audit();
        self.reboot_if_due();
        self.wind_up(housekeeping);
        let retries =
            self.configs.iter().filter_map(|config| Some(config.obstructed.as_ref()?.retry_at));
        retries.min().into_iter().for_each(|time| self.wake_at(time));
        // It may have gone during this very tick.
        self.has_lost_its_store();
    }

    fn has_lost_its_store(&mut self) -> bool {
        let problem = self.world.store.expect_in_place().err();
        match (&self.problem, &problem) {
            (None, Some(problem)) => tracing::error!(reason = problem.reason.as_str(), "{problem}"),
            (Some(_), None) => self
                .configs
                .iter_mut()
                .flat_map(|config| config.slots_mut())
                .for_each(slot::Slot::retry_now),
            _ => {}
        }
        self.problem = problem;
        if self.problem.is_some() {
            self.wake_in(Duration::from_secs(2));
        }
        self.problem.is_some()
    }

    fn wind_up(&mut self, housekeeping: bool) {
        if !self.world.store.is_writable() {
            return;
        }
        let quiet = self.world.store.journal.writer().is_none();
        let reloaded = if quiet { service::reload_daemon_if_owed(&mut self.world) } else { Ok(()) };
        if let Err(problem) = reloaded.and(self.world.store.sync()) {
            tracing::debug!(%problem, "will try again");
            self.wake_in(Duration::from_secs(30));
        }
        if housekeeping {
            self.world.store.collect_garbage();
        }
        // A job's end is signalled too. Polling covers a signal that is lost.
        if !quiet {
            self.poll_soon();
        } else if self.settings.watch && self.world.store.journal.running_scripts().next().is_some()
        {
            self.wake_in(Duration::from_secs(30));
        }
    }

    /// Whether waiting alone would get any further. Failures and background scripts don't count.
    pub fn is_working(&self) -> bool {
        if self.problem.is_some() {
            return false;
        }
        let staged_work =
            |next: &Next| matches!(next, Next::Staged(staged) if staged.run.health.is_working());
        let active = self.configs.iter().filter(|config| !config.paused);
        (self.world.store.is_writable() && self.world.store.journal.writer().is_some())
            || active.into_iter().any(|config| {
                config.run.as_ref().is_some_and(run::Run::is_working)
                    || config.next.as_ref().is_some_and(staged_work)
            })
    }

    /// All that this process has changed, or the latest of it when watching.
    pub fn changes(&self) -> &VecDeque<Changed> {
        &self.changes
    }

    fn wake_at(&mut self, time: Instant) {
        self.wake = Some(self.wake.map_or(time, |wake| wake.min(time)));
    }

    fn wake_in(&mut self, delay: Duration) {
        self.wake_at(Instant::now() + delay);
    }

    /// For work whose end a signal usually announces, where signals are listened to at all.
    fn poll_soon(&mut self) {
        self.wake_in(Duration::from_millis(if self.settings.watch { 100 } else { 10 }));
    }
}
