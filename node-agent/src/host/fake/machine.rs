//! What the fake host is made of. It outlives each agent.

use std::{
    cell::{RefCell, RefMut},
    collections::{BTreeMap, BTreeSet},
    future::poll_fn,
    panic::resume_unwind,
    path::PathBuf,
    rc::Rc,
    task::Poll,
    time::Duration,
};

use crate::model::time::Moment;

pub type Files = BTreeMap<PathBuf, String>;

#[derive(Clone)]
pub struct Fake(Rc<RefCell<Machine>>);

/// What unwinds the agent when it is killed.
pub struct Killed;

pub struct Machine {
    pub now: Moment,
    pub boots: u32,
    pub files: Files,
    pub packages: BTreeSet<String>,
    pub units: BTreeMap<String, FakeUnit>,
    pub jobs: BTreeMap<String, Job>,
    /// The state directory's originals, by SHA-256.
    pub originals: BTreeMap<String, String>,
    /// Since when the guard has been running, while it is armed.
    pub guard: Option<Moment>,
    /// For a checkpoint.
    pub free_bytes: u64,
    /// For the test to pass on, as inotify and systemd would.
    pub events: Vec<Event>,
    /// For the test to judge.
    pub actions: Vec<Action>,
    /// By any agent so far: all calls, and those that can leave a trace.
    pub calls: u64,
    pub effects: u64,
    /// Before which effects to kill it. At any other call, that would come to the same.
    pub kill_at: BTreeSet<u64>,
    /// One in this many calls that can be slow, is.
    pub slow_one_in: u32,
    pub random: fastrand::Rng,
    timers: BTreeSet<Moment>,
}

#[derive(Clone, Default)]
pub struct FakeUnit {
    /// Nothing while it is stopped.
    pub since: Option<Moment>,
    pub starts: u8,
    /// The files as they were at its last start.
    pub read: Files,
}

pub enum Job {
    Staged(String),
    Running(String, Moment),
    Exited(i32),
}

pub enum Event {
    Path(PathBuf),
    Unit(String),
    Packages,
    Job,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Wrote(PathBuf),
    Operated(String),
    Ran(String),
    Rebooted,
    /// One of those, while a job was running.
    Overlapped(Box<Action>),
}

impl Fake {
    pub fn new(seed: u64) -> Self {
        let (boots, files, packages, units, jobs, originals) = Default::default();
        let (events, actions, calls, effects, kill_at, timers) = Default::default();
        let (now, random) = (Moment(Duration::from_secs(1000)), fastrand::Rng::with_seed(seed));
        let slow_one_in = u32::MAX;
        Self(Rc::new(RefCell::new(Machine {
            now,
            boots,
            files,
            packages,
            units,
            jobs,
            originals,
            guard: None,
            free_bytes: u64::MAX,
            events,
            actions,
            calls,
            effects,
            kill_at,
            slow_one_in,
            random,
            timers,
        })))
    }

    pub fn machine(&self) -> RefMut<'_, Machine> {
        self.0.borrow_mut()
    }

    /// For a call that can leave a trace, on the host or the disk.
    pub fn effect(&self) -> RefMut<'_, Machine> {
        let mut machine = self.machine();
        (machine.calls, machine.effects) = (machine.calls + 1, machine.effects + 1);
        if machine.kill_at.contains(&machine.effects) {
            resume_unwind(Box::new(Killed));
        }
        machine
    }

    /// For a call that can take long.
    pub async fn slowly(&self) -> &Self {
        self.machine().calls += 1;
        let delay = self.machine().delay();
        self.sleep(delay).await;
        self
    }

    pub async fn sleep(&self, delay: Duration) {
        let until = self.machine().now + delay;
        self.machine().timers.extend((!delay.is_zero()).then_some(until));
        poll_fn(|_| if self.machine().now < until { Poll::Pending } else { Poll::Ready(()) }).await
    }
}

impl Machine {
    fn delay(&mut self) -> Duration {
        let is_slow = self.random.u32(..self.slow_one_in) == 0;
        Duration::from_millis(if is_slow {
            [20, 300, 3000, 15_000][self.random.usize(..4)]
        } else {
            0
        })
    }

    /// When something will next happen by itself.
    pub fn next_moment(&self) -> Option<Moment> {
        let ends = self
            .jobs
            .values()
            .filter_map(|job| if let Job::Running(_, end) = job { Some(*end) } else { None });
        ends.chain(self.timers.first().copied()).min()
    }

    pub fn move_to(&mut self, now: Moment) {
        self.now = now;
        self.timers.retain(|timer| *timer > now);
        for name in Vec::from_iter(self.jobs.keys().cloned()) {
            if let Job::Running(text, end) = &self.jobs[&name]
                && *end <= now
            {
                let code = self.execute(&text.clone());
                self.jobs.insert(name, Job::Exited(code));
                self.events.push(Event::Job);
            }
        }
    }

    pub fn record(&mut self, action: Action) {
        let overlaps = self.jobs.values().any(|job| matches!(job, Job::Running(..)));
        self.actions.push(if overlaps { Action::Overlapped(Box::new(action)) } else { action });
    }

    pub fn set_file(&mut self, path: impl Into<PathBuf>, content: Option<String>) {
        let path = path.into();
        self.files.remove(&path);
        self.files.extend(content.map(|content| (path.clone(), content)));
        self.events.push(Event::Path(path));
    }

    pub fn set_running(&mut self, name: &str, running: bool) {
        let unit = self.units.entry(name.to_owned()).or_default();
        unit.since = running.then_some(self.now);
        if running {
            (unit.starts, unit.read) = (unit.starts + 1, self.files.clone());
        }
        self.events.push(Event::Unit(name.to_owned()));
    }

    pub fn boot(&mut self) {
        self.boots += 1;
        self.jobs.clear();
        self.guard = self.guard.map(|_| self.now);
        Vec::from_iter(self.units.keys().cloned()).iter().for_each(|it| self.set_running(it, true));
    }

    /// Gives the exit status. A command is lines of a verb and a word.
    pub fn execute(&mut self, text: &str) -> i32 {
        for (verb, word) in text.lines().filter_map(|line| line.split_once(' ')) {
            match verb {
                "touch" => self.set_file(word, Some(String::new())),
                "rm" => self.set_file(word, None),
                "test" if !self.files.contains_key(&PathBuf::from(word)) => return 1,
                "install" | "remove" => {
                    self.packages.remove(word);
                    self.packages.extend((verb == "install").then(|| word.to_owned()));
                    self.events.push(Event::Packages);
                }
                _ => {}
            }
        }
        0
    }
}

/// What its `sleep MILLISECONDS` lines come to.
pub fn duration_of(text: &str) -> Duration {
    Duration::from_millis(
        text.lines().filter_map(|it| it.strip_prefix("sleep ")?.parse::<u64>().ok()).sum(),
    )
}
