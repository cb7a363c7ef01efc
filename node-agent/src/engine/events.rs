//! What wakes the engine, and which resources each event is about.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::mpsc::RecvTimeoutError,
    time::{Duration, Instant},
};

use hostconfig_crds::{reason::Reason, reference::Kind};

use super::{Engine, retry, slot::Slot};
use crate::{
    host::{
        drift::{Changed, RawEvent},
        facts::Facts,
        jobs,
        signals::Signal,
        systemd::unit_path,
    },
    protocol::ToEngine,
    resource::Body,
};

pub const PAUSE_FILE: &str = "/etc/hostconfig/paused";
const ACCOUNT_FILES: [&str; 2] = ["/etc/passwd", "/etc/group"];
/// Lets a burst of events end before a plan, which may run checks, is made again.
const REPLAN_DELAY: Duration = Duration::from_millis(200);

pub enum Event {
    Driver(ToEngine),
    Files(Vec<RawEvent>),
    Mounts(Vec<PathBuf>),
    Systemd(Signal),
}

/// A slot of the config in force, or without one, the config's staged plan.
type Target = (usize, Option<usize>);

#[derive(Default)]
pub struct Index {
    by_path: HashMap<PathBuf, Vec<Target>>,
    by_unit: HashMap<String, Vec<Target>>,
    /// When each watched unit last changed state.
    unit_changes: HashMap<String, u64>,
}

impl Engine {
    /// After any change to which configs or runs there are.
    pub(super) fn reindex(&mut self) {
        self.mark_conflicts();
        let mut index = Index::default();
        for (at, config) in self.configs.iter().enumerate().filter(|_| self.settings.watch) {
            let in_force =
                config.slots().iter().enumerate().map(|(position, slot)| (Some(position), slot));
            let staged = config
                .staged()
                .into_iter()
                .flat_map(|staged| &staged.run.slots)
                .map(|slot| (None, slot));
            for (position, slot) in in_force.chain(staged) {
                for path in slot.item.body.watched_paths() {
                    index.by_path.entry(path).or_default().push((at, position));
                }
                if let Body::Service(service) = &slot.item.body {
                    index
                        .by_unit
                        .entry(unit_path(&service.unit()))
                        .or_default()
                        .push((at, position));
                }
            }
        }
        if let Some(drift) = &mut self.drift {
            let fixed = self
                .world
                .host
                .packages
                .database_files()
                .iter()
                .chain(&ACCOUNT_FILES)
                .chain(&[PAUSE_FILE]);
            let store = self.world.store.identity_file();
            let paths = index.by_path.keys().chain([&store]).map(PathBuf::as_path);
            drift.watch(paths.chain(fixed.map(Path::new)));
        }
        self.index = index;
        let bodies =
            self.configs.iter().flat_map(|config| config.slots()).map(|slot| &slot.item.body);
        self.world.activity.keep_downloads_for(bodies);
    }

    /// Sleeps until there is something to do.
    pub fn wait(&mut self) {
        let put_off = std::mem::take(&mut self.confirmation.put_off);
        if put_off.into_iter().fold(false, |relevant, event| self.take(event) | relevant) {
            return;
        }
        loop {
            let patience = self.wake.map_or(Duration::from_secs(3600), |wake| {
                wake.saturating_duration_since(Instant::now())
            });
            let mut relevant = match self.inbox.recv_timeout(patience) {
                Ok(event) => self.take(event),
                Err(RecvTimeoutError::Timeout) => return,
                Err(RecvTimeoutError::Disconnected) => return std::thread::sleep(patience),
            };
            for _ in 0..256 {
                let Ok(event) = self.inbox.try_recv() else { break };
                relevant |= self.take(event);
            }
            if relevant || patience.is_zero() {
                return;
            }
        }
    }

    /// Says whether the event concerns us.
    fn take(&mut self, event: Event) -> bool {
        match event {
            // A revision is of use only with the orders that follow it.
            Event::Driver(message @ ToEngine::Revision { .. }) => {
                self.receive(message);
                false
            }
            Event::Driver(message) => {
                self.receive(message);
                true
            }
            Event::Files(events) => {
                let changes = self.drift.as_mut().map(|drift| drift.interpret(events));
                self.files_changed(changes.unwrap_or_default())
            }
            Event::Mounts(points) => {
                let changes = self.drift.as_mut().map(|drift| drift.interpret_mounts(&points));
                self.files_changed(changes.unwrap_or_default())
            }
            Event::Systemd(Signal::Everything) => {
                self.mark_conflicts();
                self.look_again(|slot| slot.item.id.kind == Kind::Service);
                true
            }
            Event::Systemd(Signal::Unit { path, .. })
                if path.starts_with(&unit_path(jobs::UNIT_PREFIX)) =>
            {
                true
            }
            Event::Systemd(Signal::Unit { path, changed_at }) => {
                let paths = self.world.host.systemd.paths_of(path.clone());
                let targets: Vec<Target> = paths
                    .iter()
                    .filter_map(|path| self.index.by_unit.get(path))
                    .flatten()
                    .copied()
                    .collect();
                let is_news = !targets.is_empty()
                    && changed_at
                        .is_none_or(|at| self.index.unit_changes.insert(path, at) != Some(at));
                is_news && self.mark(&targets)
            }
        }
    }

    fn files_changed(&mut self, changes: Vec<Changed>) -> bool {
        // Two names may have come to mean one file, or ceased to.
        if changes.iter().any(|change| matches!(change, Changed::Tree(_))) {
            self.mark_conflicts();
        }
        changes.iter().filter(|change| self.file_changed(change)).count() > 0
    }

    fn file_changed(&mut self, change: &Changed) -> bool {
        let covers = |path: &Path| match change {
            Changed::Path(changed) => path == changed,
            Changed::Tree(root) => path.starts_with(root),
        };
        let any = |paths: &[&str]| paths.iter().any(|path| covers(Path::new(path)));
        let targets: Vec<Target> = match change {
            Changed::Path(path) => self.index.by_path.get(path).cloned().unwrap_or_default(),
            Changed::Tree(_) => self
                .index
                .by_path
                .iter()
                .filter(|(path, _)| covers(path))
                .flat_map(|(_, targets)| targets)
                .copied()
                .collect(),
        };
        let (pause, accounts, packages) = (
            any(&[PAUSE_FILE]),
            any(&ACCOUNT_FILES),
            any(self.world.host.packages.database_files()),
        );
        self.unsettled |= pause;
        if accounts {
            let lacks_account = |slot: &Slot| {
                slot.failure
                    .as_ref()
                    .is_some_and(|failure| failure.problem.reason == Reason::UnknownUser)
            };
            self.configs
                .iter_mut()
                .flat_map(|config| config.slots_mut())
                .filter(|slot| lacks_account(slot))
                .for_each(Slot::retry_now);
        }
        if packages {
            self.look_again(|slot| slot.item.id.kind == Kind::Package);
        }
        let store = covers(&self.world.store.identity_file());
        self.mark(&targets) || pause || accounts || packages || store
    }

    fn mark(&mut self, targets: &[Target]) -> bool {
        for (config, position) in targets {
            let Some(config) = self.configs.get_mut(*config) else { continue };
            match position {
                Some(position) => config
                    .slots_mut()
                    .get_mut(*position)
                    .into_iter()
                    .for_each(|slot| slot.dirty = true),
                None => config.staged_mut().into_iter().for_each(|staged| {
                    staged.stale_at = staged.stale_at.or(Some(Instant::now() + REPLAN_DELAY))
                }),
            }
        }
        !targets.is_empty()
    }

    fn look_again(&mut self, concerned: impl Fn(&Slot) -> bool) {
        let mut targets = Vec::new();
        for (at, config) in self.configs.iter().enumerate() {
            targets.extend(
                config
                    .slots()
                    .iter()
                    .enumerate()
                    .filter(|(_, slot)| concerned(slot))
                    .map(|(position, _)| (at, Some(position))),
            );
            targets.extend(
                config
                    .staged()
                    .filter(|staged| staged.run.slots.iter().any(&concerned))
                    .map(|_| (at, None)),
            );
        }
        self.mark(&targets);
    }

    /// A job can change anything. Where nothing is watched, no event will say what.
    pub(super) fn look_again_after_job(&mut self) {
        self.mark_conflicts();
        let watched = self.settings.watch;
        self.look_again(|slot| match &slot.item.body {
            Body::Script(script) => script.background,
            Body::File(_) | Body::FileEdit(_) => !watched || slot.failure.is_some(),
            _ => true,
        });
    }

    /// The full recheck, for what no event announces.
    pub(super) fn recheck_due(&mut self) {
        if !self.settings.watch {
            return;
        }
        for config in &mut self.configs {
            if config.recheck_at <= Instant::now() {
                config.recheck_at = retry::next_recheck(&config.order);
                config.recheck();
                self.world.host.accounts.forget_nss();
                self.drift.iter_mut().for_each(|drift| drift.renew());
                // A moment's failure to read them must not turn a `when`, and so revert something.
                if let Some(facts) = Some(Facts::read()).filter(|facts| !facts.os.id.is_empty()) {
                    self.unsettled |= facts != self.world.host.facts;
                    self.world.host.facts = facts;
                }
            }
        }
    }
}
