//! Listens to this machine: inotify, its mounts and systemd.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    rc::Rc,
};

use tokio::sync::mpsc::Sender;

use crate::{
    host::{
        Host,
        local::{
            Local,
            drift::{Changed, Drift},
            file_watches::EVERY_ENTRY,
            jobs, mounts,
            signals::{self, Signal},
            systemd::unit_path,
        },
    },
    kinds::Watch,
    model::{Doing, Problem, places::PAUSE_FILE, protocol::ToEngine},
    plan::HostChange,
};

const ACCOUNT_FILES: [&str; 2] = ["/etc/passwd", "/etc/group"];

pub enum Event {
    Driver(ToEngine),
    Mounts(Vec<PathBuf>),
    Swaps,
    Systemd(Signal),
}

impl From<Signal> for Event {
    fn from(signal: Signal) -> Self {
        Self::Systemd(signal)
    }
}

pub struct Watching {
    host: Rc<Local>,
    drift: Drift,
    /// The last reading of file events failed, and that has been logged.
    has_failed: bool,
    /// The paths that are always watched, each with the event that its change stands for.
    fixed: Vec<(PathBuf, HostChange)>,
    /// The name of each watched unit, by its D-Bus object path.
    units: HashMap<String, String>,
    /// When each watched unit last changed state.
    unit_changes: HashMap<String, u64>,
}

impl Watching {
    /// `state_file` is watched in order to notice that the state directory is moved or emptied.
    pub fn start(
        host: Rc<Local>,
        state_file: PathBuf,
        events: &Sender<Event>,
    ) -> Result<Self, Problem> {
        let (drift, mounted) = (Drift::start().doing("start", "inotify")?, events.clone());
        let event = |change: mounts::Change| match change {
            mounts::Change::Mounts(points) => Event::Mounts(points),
            mounts::Change::Swaps => Event::Swaps,
        };
        mounts::listen(move |it| drop(mounted.blocking_send(event(it))))
            .doing("watch", "the mounts")?;
        tokio::task::spawn_local(signals::listen(events.clone()));

        let databases = host.packages().map_or(&[][..], |manager| manager.database_files());
        let mut fixed =
            vec![(state_file, HostChange::Ours), (PAUSE_FILE.into(), HostChange::PauseFile)];
        fixed.extend(ACCOUNT_FILES.map(|path| (path.into(), HostChange::Accounts)));
        fixed.extend(databases.iter().map(|path| (path.into(), HostChange::Packages)));
        let mut watching = Self {
            host,
            drift,
            has_failed: false,
            fixed,
            units: HashMap::new(),
            unit_changes: HashMap::new(),
        };
        watching.watch(&[]);
        Ok(watching)
    }

    pub fn watch(&mut self, watches: &[Watch]) {
        // inotify watches a path through its directory, so one special name can stand for all entries.
        let inside = |it: &Watch| {
            if let Watch::Directory(path) = it { Some(path.join(EVERY_ENTRY)) } else { None }
        };
        let entries: Vec<PathBuf> = watches.iter().filter_map(inside).collect();
        let mut paths: Vec<&Path> = self.fixed.iter().map(|(path, _)| &**path).collect();
        self.units.clear();
        self.unit_changes.clear();
        for watch in watches {
            match watch {
                Watch::Path(path) => paths.push(path),
                Watch::Unit(name) => self.units.extend([(unit_path(name), name.clone())]),
                Watch::Packages | Watch::Swaps | Watch::Directory(_) => {}
            }
        }
        self.drift.watch(paths.into_iter().chain(entries.iter().map(PathBuf::as_path)));
    }

    pub fn renew(&mut self) {
        self.drift.renew();
    }

    pub async fn file_changes(&mut self) -> Vec<HostChange> {
        match self.drift.changes().await {
            Ok(changes) => {
                self.has_failed = false;
                self.of_files(changes)
            }
            Err(error) => {
                if !std::mem::replace(&mut self.has_failed, true) {
                    tracing::error!(%error, "can't read file events; drift waits for the interval");
                }
                std::future::pending().await
            }
        }
    }

    pub fn interpret(&mut self, event: Event) -> Vec<HostChange> {
        match event {
            Event::Driver(_) => Vec::new(),
            Event::Mounts(points) => {
                let changes = self.drift.interpret_mounts(&points);
                self.of_files(changes)
            }
            Event::Swaps => vec![HostChange::Swaps],
            Event::Systemd(Signal::Everything) => vec![HostChange::AnyUnit],
            Event::Systemd(Signal::Unit { path, changed_at }) => {
                self.unit_changed(path, changed_at)
            }
        }
    }

    fn of_files(&self, changes: Vec<Changed>) -> Vec<HostChange> {
        let fixed = self.fixed.iter().filter(|(path, _)| changes.iter().any(|it| it.covers(path)));
        let fixed: Vec<HostChange> = fixed.map(|(_, meaning)| meaning.clone()).collect();
        let own = changes.into_iter().map(|change| match change {
            Changed::Path(path) => HostChange::Path(path),
            Changed::Tree(root) => HostChange::Tree(root),
        });
        own.chain(fixed).collect()
    }

    fn unit_changed(&mut self, path: String, changed_at: Option<u64>) -> Vec<HostChange> {
        if path.starts_with(&unit_path(jobs::UNIT_PREFIX)) {
            return vec![HostChange::Ours];
        }
        let paths = self.host.systemd.paths_of(path.clone());
        let names: Vec<&String> = paths.iter().filter_map(|path| self.units.get(path)).collect();
        let is_new = !names.is_empty()
            && changed_at.is_none_or(|at| self.unit_changes.insert(path, at) != Some(at));
        names.into_iter().filter(|_| is_new).cloned().map(HostChange::Unit).collect()
    }
}
