//! The state of the fake host, which outlives each agent.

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

use hostconfig_crds::reason::Reason;

use super::processes::FakeProcess;
use crate::{
    host::repositories::Repositories,
    model::{Moment, Problem},
};

/// This unit fills the disk as soon as it is started. Its log stays after it is stopped.
pub const FILLER: &str = "filler.service";

/// The file with which a package asks for a reboot. A boot removes it.
pub const REBOOT_REQUIRED: &str = "/run/reboot-required";

/// This file stands for the rules of the packet filter.
pub const FIREWALL: &str = "/run/firewall";

pub type Files = BTreeMap<PathBuf, String>;
/// A mode, a uid and a gid.
pub type Attributes = (u32, u32, u32);

#[derive(Clone)]
pub struct Fake(Rc<RefCell<Machine>>);

/// The panic payload that unwinds the agent when it is killed.
pub struct Killed;

#[derive(Default)]
pub struct Machine {
    pub now: Moment,
    pub boots: u32,
    pub files: Files,
    pub directories: BTreeSet<PathBuf>,
    /// An entry that is not listed here is root's, with mode 0644 or 0755.
    pub(super) attributes: BTreeMap<PathBuf, Attributes>,
    /// The mount points that have the immutable attribute.
    pub immutable: BTreeSet<PathBuf>,
    /// The version of each installed package.
    pub packages: BTreeMap<String, String>,
    /// The format of repositories. A test supplies apt's, which this layer may not import.
    pub repositories: Option<&'static dyn Repositories>,
    pub units: BTreeMap<String, FakeUnit>,
    pub jobs: BTreeMap<String, Job>,
    /// The state directory's originals, by SHA-256.
    pub originals: BTreeMap<String, String>,
    /// The time at which the guard started, or `None` if it is not armed.
    pub guard: Option<Moment>,
    /// The room that the disk has for a checkpoint.
    pub free_bytes: u64,
    /// While this is set, no file's content and no record can be written.
    pub is_disk_full: bool,
    pub has_reserve: bool,
    /// The saved content of [`FIREWALL`], which a boot takes away.
    pub(super) saved_firewall: Option<Option<String>>,
    /// The events that the test has yet to give the agent, as inotify and systemd would.
    pub events: Vec<Event>,
    /// The actions that the test has yet to check.
    pub actions: Vec<Action>,
    /// The number of effects and slow calls that all agents have made so far.
    pub calls: u64,
    /// The number of calls so far that could change the host or the state directory.
    pub effects: u64,
    /// The effects before which the agent is killed. A kill between two effects would be no different.
    pub kill_at: BTreeSet<u64>,
    /// A call that can be slow is slow with a chance of one in this number.
    pub slow_one_in: u32,
    pub random: fastrand::Rng,
    timers: BTreeSet<Moment>,
}

#[derive(Clone, Default)]
pub struct FakeUnit {
    /// The time of the unit's last start, or `None` while it is stopped.
    pub since: Option<Moment>,
    pub starts: u8,
    /// The host's files as they were at the unit's last start.
    pub read: Files,
    pub processes: Vec<FakeProcess>,
}

pub enum Job {
    Staged(String),
    Running(String, Moment),
    Exited(i32),
}

pub enum Event {
    Path(PathBuf),
    Unit(String),
    Mount(PathBuf),
    Swaps,
    Accounts,
    Packages,
    Job,
}

/// A change that an agent has made to the host.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Wrote(PathBuf),
    Operated(String),
    /// The text of a job, or the name of a program.
    Ran(String),
    Rebooted,
    /// An action that was taken while a job was running.
    Overlapped(Box<Action>),
}

impl Fake {
    pub fn new(seed: u64) -> Self {
        let mut machine = Machine {
            now: Moment(Duration::from_secs(1000)),
            free_bytes: u64::MAX,
            slow_one_in: u32::MAX,
            random: fastrand::Rng::with_seed(seed),
            ..Machine::default()
        };
        machine.make_directory("/run");
        machine.make_directory("/srv");
        machine.install_accounts();
        machine.install_apt();
        machine.install_grub();
        machine.install_kernel();
        machine.install_storage();
        machine.install_trust_store();
        machine.events.clear();
        Self(Rc::new(RefCell::new(machine)))
    }

    pub fn machine(&self) -> RefMut<'_, Machine> {
        self.0.borrow_mut()
    }

    /// Counts a call that can change the host or the state directory, and may kill the agent first.
    pub fn effect(&self) -> RefMut<'_, Machine> {
        let mut machine = self.machine();
        (machine.calls, machine.effects) = (machine.calls + 1, machine.effects + 1);
        if machine.kill_at.contains(&machine.effects) {
            resume_unwind(Box::new(Killed));
        }
        machine
    }

    /// Counts a call that can take long, and sometimes delays it.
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

    /// The next time at which a job ends or a timer fires.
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
                let code = self.run_script(&text.clone());
                self.jobs.insert(name, Job::Exited(code));
                self.events.push(Event::Job);
            }
        }
    }

    pub fn record(&mut self, action: Action) {
        let overlaps = self.jobs.values().any(|job| matches!(job, Job::Running(..)));
        self.actions.push(if overlaps { Action::Overlapped(Box::new(action)) } else { action });
    }

    pub fn expect_room(&self) -> Result<(), Problem> {
        if self.is_disk_full { Err(Problem::new(Reason::DiskFull, "no room")) } else { Ok(()) }
    }

    pub(super) fn is_filler_running(&self) -> bool {
        self.units.get(FILLER).is_some_and(|unit| unit.since.is_some())
    }

    /// A unit doesn't start while the file `/srv/breaks-UNIT` exists.
    pub fn set_running(&mut self, name: &str, running: bool) {
        self.is_disk_full |= running && name == FILLER;
        let running =
            running && !self.files.contains_key(&PathBuf::from(format!("/srv/breaks-{name}")));
        let unit = self.units.entry(name.to_owned()).or_default();
        unit.since = running.then_some(self.now);
        if running {
            (unit.starts, unit.read) = (unit.starts.wrapping_add(1), self.files.clone());
        }
        self.show_processes(name, running);
        self.events.push(Event::Unit(name.to_owned()));
    }

    pub fn boot(&mut self) {
        self.boots += 1;
        self.jobs.clear();
        self.saved_firewall = None;
        self.guard = self.guard.map(|_| self.now);
        self.set_file(REBOOT_REQUIRED, None);
        self.boot_grub();
        self.boot_kernel();
        self.boot_storage();
        for unit in Vec::from_iter(self.units.keys().cloned()) {
            self.set_running(&unit, unit != FILLER);
        }
    }

    /// Runs a test's script, in which each line is a verb and a word. Returns the exit code.
    pub(super) fn run_script(&mut self, text: &str) -> i32 {
        for (verb, word) in text.lines().filter_map(|line| line.split_once(' ')) {
            match verb {
                "touch" => self.set_file(word, Some(String::new())),
                "rm" => self.set_file(word, None),
                "test" if !self.files.contains_key(&PathBuf::from(word)) => return 1,
                "stop" => self.set_running(word, false),
                "install" => self.install_package(word),
                "remove" => {
                    self.packages.remove(word);
                    self.events.push(Event::Packages);
                }
                _ => {}
            }
        }
        0
    }
}

/// The sum of a script's `sleep MILLISECONDS` lines.
pub fn duration_of(text: &str) -> Duration {
    Duration::from_millis(
        text.lines().filter_map(|it| it.strip_prefix("sleep ")?.parse::<u64>().ok()).sum(),
    )
}
