//! [`Host`] and [`HostMut`] for the fake. Its units start at once.

use std::{
    io,
    panic::resume_unwind,
    path::{Path, PathBuf},
    sync::Arc,
};

use hostconfig_crds::{host_state::HostChange, reason::Reason};
use sha2::{Digest, Sha256};

use super::{
    files::bytes,
    machine::{Action, Event, FIREWALL, Fake, Job, Killed, Machine, REBOOT_REQUIRED, duration_of},
    staging::FakeStaging,
};
use crate::{
    host::{
        Host, HostMut, Later, LaterResult, RunningPod, RuntimeCondition, Staging, Transfer,
        archives::Listing,
        command::{Command, Exit, Finished, Progress, User},
        files::{FileChange, Found, Remote},
        packages::PackageManager,
        units::{Operation, ServiceDetails, Unit},
    },
    model::{Facts, NameQuery, Names, Now, Problem},
};

/// The ID of each boot is one byte longer than that of the boot before.
const BOOT_IDS: &[u8] = &[b'b'; 1000];

impl Fake {
    async fn find_account<T>(
        &self,
        name: &str,
        find: impl Fn(&Machine) -> Option<T>,
    ) -> Result<T, Problem> {
        let found = find(&self.slowly().await.machine());
        found.ok_or_else(|| Problem::new(Reason::UnknownUser, format!("the host has no {name}")))
    }
}

impl Host for Fake {
    fn now(&self) -> Now {
        let mut machine = self.machine();
        let wall = jiff::Timestamp::UNIX_EPOCH + machine.now.0;
        Now { moment: machine.now, wall, jitter: machine.random.f64() }
    }

    fn boot_id(&self) -> &str {
        str::from_utf8(&BOOT_IDS[..=self.machine().boots as usize]).unwrap()
    }

    fn facts(&self) -> Facts {
        Facts::default()
    }

    fn names(&self, _: &NameQuery) -> Names {
        Names::default()
    }

    fn find(&self, path: &Path) -> io::Result<Option<Found>> {
        Ok(self.stat(path))
    }

    fn find_holding(&self, all: &[(&Path, &[u8])]) -> Vec<Option<Found>> {
        let holds = |path, content| self.read(path, u64::MAX).is_ok_and(|it| it == content);
        Vec::from_iter(all.iter().map(|&(path, it)| self.stat(path).filter(|_| holds(path, it))))
    }

    fn content(&self, path: &Path, limit: u64) -> io::Result<Vec<u8>> {
        self.read(path, limit)
    }

    fn sha256<'a>(&'a self, path: &'a Path) -> Later<'a, io::Result<String>> {
        Box::pin(async move {
            let sha256 = hex::encode(Sha256::digest(self.read(path, u64::MAX)?));
            self.slowly().await;
            Ok(sha256)
        })
    }

    fn is_being_written(&self, _: &Path) -> bool {
        false
    }

    fn stat(&self, path: &Path) -> Option<Found> {
        self.machine().find(path)
    }

    fn read(&self, path: &Path, _: u64) -> io::Result<Vec<u8>> {
        Ok(bytes(self.machine().files.get(path).ok_or(io::ErrorKind::NotFound)?))
    }

    fn list(&self, directory: &Path) -> Box<dyn Iterator<Item = PathBuf>> {
        Box::new(Vec::from_iter(self.machine().entries(directory).cloned()).into_iter())
    }

    fn resolve(&self, path: &Path) -> Option<PathBuf> {
        let machine = self.machine();
        (machine.directories.contains(path) || machine.files.contains_key(path))
            .then(|| path.to_owned())
    }

    fn is_mount_point_locked(&self, path: &Path) -> Option<bool> {
        let machine = self.machine();
        machine.directories.contains(path).then(|| machine.immutable.contains(path))
    }

    fn user<'a>(&'a self, name: &'a str) -> LaterResult<'a, User> {
        Box::pin(self.find_account(name, move |machine| machine.find_user(name)))
    }

    fn uid<'a>(&'a self, name: &'a str) -> LaterResult<'a, u32> {
        Box::pin(self.find_account(name, move |machine| machine.id("passwd", name)))
    }

    fn gid<'a>(&'a self, name: &'a str) -> LaterResult<'a, u32> {
        Box::pin(self.find_account(name, move |machine| machine.id("group", name)))
    }

    fn forget_accounts(&self, _: bool) {}

    fn unit<'a>(&'a self, name: &'a str) -> LaterResult<'a, Unit> {
        Box::pin(async move {
            let unit = self.slowly().await.machine().units.get(name).cloned().unwrap_or_default();
            let (active, sub) =
                if unit.since.is_some() { ("active", "running") } else { ("inactive", "dead") };
            Ok(Unit {
                id: name.to_owned(),
                load_state: "loaded".to_owned(),
                active_state: active.to_owned(),
                sub_state: sub.to_owned(),
                condition_result: true,
                invocation_id: vec![unit.starts],
                active_enter_timestamp_monotonic: unit.since.unwrap_or_default().0.as_micros()
                    as u64,
                ..Unit::default()
            })
        })
    }

    fn details<'a>(&'a self, unit: &'a Unit) -> LaterResult<'a, ServiceDetails> {
        let main_pid =
            self.machine().units.get(&unit.id).and_then(|it| Some(it.processes.first()?.id));
        Box::pin(async move { Ok(ServiceDetails { main_pid, ..ServiceDetails::default() }) })
    }

    fn unit_file_state<'a>(&'a self, _: &'a Unit) -> LaterResult<'a, String> {
        unreachable!("no unit here is enabled or masked")
    }

    fn unit_names(&self) -> LaterResult<'_, Vec<String>> {
        unreachable!("every unit here is known")
    }

    fn is_stopping(&self) -> Later<'_, Option<bool>> {
        Box::pin(async {
            self.slowly().await;
            Some(false)
        })
    }

    fn packages(&self) -> Result<&dyn PackageManager, Problem> {
        Ok(self)
    }

    fn run<'a>(&'a self, command: Command<'a>) -> LaterResult<'a, Finished> {
        Box::pin(async move {
            // The result reflects the host as it was when the command began.
            let (code, output) = self.run_command(&command);
            self.sleep(duration_of(command.text)).await;
            self.slowly().await;
            Ok(Finished { exit: Exit::Code(code), output })
        })
    }

    fn validate<'a>(&'a self, _: &'a FileChange, _: &'a [u8], _: &'a str) -> LaterResult<'a, ()> {
        unreachable!("no plan here validates")
    }

    fn try_new_pod<'a>(&'a self, _: &'a str) -> Later<'a, Result<(), String>> {
        let machine = self.machine();
        let mut read =
            machine.units.get("containerd.service").into_iter().flat_map(|it| it.read.values());
        let has_typo = read.any(|content| content.contains("no-such-image"));
        Box::pin(
            async move { if has_typo { Err("failed to pull image".to_owned()) } else { Ok(()) } },
        )
    }

    fn running_pod<'a>(
        &'a self,
        _: &'a str,
        _: &'a str,
        _: &'a str,
    ) -> Later<'a, Result<Option<RunningPod>, String>> {
        unreachable!("there are no static pods here")
    }

    fn socket_listener<'a>(&'a self, socket: &'a Path) -> Later<'a, Option<u32>> {
        Box::pin(async { self.machine().listener(socket) })
    }

    fn runtime_status<'a>(
        &'a self,
        socket: &'a str,
    ) -> Later<'a, Result<Vec<RuntimeCondition>, String>> {
        Box::pin(async move {
            self.slowly().await.machine().listener(socket.as_ref()).ok_or("connection refused")?;
            let holding = |kind: &str| RuntimeCondition {
                kind: kind.to_owned(),
                holds: true,
                message: String::new(),
            };
            Ok(vec![holding("RuntimeReady"), holding("NetworkReady")])
        })
    }
}

impl HostMut for Fake {
    fn staging(&self, _: usize) -> Box<dyn Staging> {
        Box::new(FakeStaging::new(self.clone()))
    }

    fn unpack(&self, _: &Remote, _: usize) -> Box<dyn Transfer<Arc<Listing>>> {
        unreachable!("nothing here comes from a URL")
    }

    fn download(&self, _: &Remote, _: &str) -> Box<dyn Transfer> {
        unreachable!("nothing here comes from a URL")
    }

    fn write_setting(&self, path: &Path, value: &str) -> io::Result<()> {
        let mut machine = self.effect();
        machine.record(Action::Wrote(path.to_owned()));
        machine.set_file(path, Some(value.to_owned()));
        Ok(())
    }

    fn remove_link(&self, _: &Path) -> Result<(), Problem> {
        unreachable!("there are no links here")
    }

    fn lock_mount_point(&self, path: &Path, is_locked: bool) -> io::Result<()> {
        let mut machine = self.effect();
        machine.record(Action::Wrote(path.to_owned()));
        if is_locked && machine.directories.contains(path) {
            machine.immutable.insert(path.to_owned());
        } else {
            machine.immutable.remove(path);
        }
        Ok(())
    }

    fn operate<'a>(&'a self, operation: Operation, unit: &'a str) -> LaterResult<'a, ()> {
        Box::pin(async move {
            let mut machine = self.slowly().await.effect();
            machine.record(Action::Operated(unit.to_owned()));
            machine.set_running(unit, operation != Operation::Stop);
            Ok(())
        })
    }

    fn daemon_reload(&self) -> LaterResult<'_, ()> {
        self.operate(Operation::Start, "systemd")
    }

    fn release_unit<'a>(&'a self, _: &'a str) -> Later<'a, ()> {
        Box::pin(async {
            self.slowly().await;
        })
    }

    fn reboot(&self) -> LaterResult<'_, ()> {
        let mut machine = self.effect();
        machine.record(Action::Rebooted);
        if machine.find(REBOOT_REQUIRED.as_ref()).is_some() {
            machine.record(Action::Wrote(REBOOT_REQUIRED.into()));
        }
        machine.boot();
        resume_unwind(Box::new(Killed))
    }

    fn poll_job<'a>(&'a self, job: &'a str) -> Later<'a, Progress> {
        Box::pin(async move {
            let finished =
                |exit: Exit| Progress::Finished(Finished { exit, output: String::new() });
            match self.slowly().await.machine().jobs.get(job) {
                Some(Job::Staged(_)) => Progress::NeverStarted,
                Some(Job::Running(..)) => Progress::Running,
                Some(Job::Exited(code)) => finished(Exit::Code(*code)),
                None => finished(Exit::Interrupted),
            }
        })
    }

    fn stop_job<'a>(&'a self, job: &'a str) -> Later<'a, ()> {
        Box::pin(async move {
            let mut machine = self.slowly().await.effect();
            machine.jobs.retain(|name, it| name != job || !matches!(it, Job::Running(..)));
            machine.events.push(Event::Job);
        })
    }

    fn forget_job(&self, job: &str) {
        self.effect().jobs.remove(job);
    }

    fn arm_guard(&self, checkpoint_bytes: u64) -> LaterResult<'_, ()> {
        Box::pin(async move {
            let machine = &mut *self.slowly().await.effect();
            if checkpoint_bytes > machine.free_bytes {
                return Err(Problem::new(Reason::DiskFull, "no room"));
            }
            if !machine.has_reserve {
                machine.expect_room()?;
            }
            machine.guard.get_or_insert(machine.now);
            machine.has_reserve = true;
            Ok(())
        })
    }

    fn release_reserve(&self) {
        let machine = &mut *self.effect();
        // A running filler takes the space at once.
        if std::mem::take(&mut machine.has_reserve) && !machine.is_filler_running() {
            machine.is_disk_full = false;
        }
    }

    fn disarm_guard(&self) -> LaterResult<'_, ()> {
        Box::pin(async {
            if self.machine().guard.is_some() {
                self.slowly().await.effect().guard = None;
            }
            Ok(())
        })
    }

    fn save_network(&self, replaces: bool) -> LaterResult<'_, ()> {
        let mut machine = self.machine();
        if replaces || machine.saved_firewall.is_none() {
            machine.saved_firewall = Some(machine.files.get(Path::new(FIREWALL)).cloned());
        }
        Box::pin(async { Ok(()) })
    }

    fn restore_network(&self) -> LaterResult<'_, Vec<String>> {
        let mut machine = self.machine();
        let Some(saved) = machine.saved_firewall.clone() else {
            return Box::pin(async { Ok(Vec::new()) });
        };
        let differs = machine.files.get(Path::new(FIREWALL)) != saved.as_ref();
        if differs {
            machine.set_file(FIREWALL, saved);
        }
        Box::pin(async move { Ok(Vec::from_iter(differs.then(|| "iptables filter".to_owned()))) })
    }

    fn log_change(&self, _: &HostChange) {}

    fn keep_output(&self, _: &Path, _: &str) -> Result<(), Problem> {
        unreachable!("no command here has output")
    }
}
