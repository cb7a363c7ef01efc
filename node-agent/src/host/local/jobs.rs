//! Host commands, as transient systemd units. They outlive the pod, stay out of its memory limit and
//! die whole on a timeout. All that a user wrote stays in files: unit properties are world-readable,
//! and systemd would expand them.

use std::{
    fs::{self, DirBuilder, File, OpenOptions},
    io::Write,
    os::{
        fd::AsRawFd,
        unix::fs::{DirBuilderExt, OpenOptionsExt, chown},
    },
    path::{Path, PathBuf},
    rc::Rc,
    time::{Duration, Instant},
};

use zbus::Variant;

use super::systemd::Systemd;
use crate::{
    host::command::{Command, Exit, Finished, Progress},
    model::{
        places::plain_name,
        problem::{Doing, Problem},
    },
};

const DIRECTORY: &str = "/run/hostconfig/jobs";
pub const UNIT_PREFIX: &str = "hostconfig-";
/// The purpose of a short command, which can simply be run again.
pub(super) const AWAITED: &str = "command";
const START_PATIENCE: Duration = Duration::from_secs(30);

pub struct Job {
    pub name: String,
    pub(super) keep: usize,
    timeout: Option<Duration>,
    label: String,
    /// Locked, so that another process's [`sweep`] leaves the job alone.
    lock: Option<File>,
}

impl Job {
    /// A job that an earlier call, or an earlier agent, started.
    pub fn named(name: &str) -> Self {
        Self { name: name.to_owned(), keep: 0, timeout: None, label: String::new(), lock: None }
    }

    /// Makes a job's directory, with nothing in it. A [`sweep`] clears up after a crash.
    pub(super) fn reserve(purpose: &str) -> Result<Self, Problem> {
        let name =
            format!("{UNIT_PREFIX}{}-{:012x}", plain_name(purpose), fastrand::u64(..1 << 48));
        let job = Self::named(&name);
        let lock = || {
            DirBuilder::new().recursive(true).mode(0o711).create(job.file(""))?;
            let lock = File::open(job.file(""))?;
            lock.lock().map(|()| lock)
        };
        Ok(Self {
            lock: Some(lock().doing("write", job.file("")).inspect_err(|_| job.remove())?),
            ..job
        })
    }

    /// Writes the job's files. Nothing runs until [`Self::start`].
    pub fn prepare(purpose: &str, command: &Command<'_>) -> Result<Self, Problem> {
        let label = hostconfig_text::head(
            &hostconfig_text::printable(command.label).replace('\n', " "),
            600,
        );
        let job =
            Self { keep: command.keep, timeout: command.timeout, label, ..Self::reserve(purpose)? };
        let directory = job.file("");
        let write_files = || -> std::io::Result<()> {
            let launcher = command.launcher(&job.file("script"));
            let files = [
                ("script", command.text),
                ("launch", &launcher),
                ("job", include_str!("job.sh")),
                ("label", &job.label),
            ];
            for (name, text) in files {
                OpenOptions::new()
                    .write(true)
                    .create_new(true)
                    .mode(0o600)
                    .open(job.file(name))?
                    .write_all(text.as_bytes())?;
            }
            command.user.iter().try_for_each(|user| chown(job.file("script"), Some(user.uid), None))
        };
        write_files().doing("write", &directory).inspect_err(|_| job.remove())?;
        Ok(job)
    }

    pub async fn start(&self, systemd: &Systemd) -> Result<(), Problem> {
        let wrapper = self.file("job").to_string_lossy().into_owned();
        let exec = |arguments: &[&str]| {
            let words = ["/bin/sh", &wrapper].into_iter().chain(arguments.iter().copied());
            Variant::from(vec![("/bin/sh", Vec::from_iter(words.map(str::to_owned)), true)])
        };
        // The runner is this program, which the host can reach only through /proc.
        let agent = format!("/proc/{}", std::process::id());
        let handle = self.lock.as_ref().map_or(-1, File::as_raw_fd).to_string();
        let micros =
            |time: Duration| Variant::from(u64::try_from(time.as_micros()).unwrap_or(u64::MAX));
        let description = format!(
            "hostconfig job{}{}",
            if self.label.is_empty() { "" } else { ": " },
            self.label
        );
        let properties = vec![
            ("Description", Variant::from(description)),
            ("ExecStart", exec(&["start", &agent, &handle, &self.keep.to_string()])),
            ("ExecStop", exec(&["stop"])),
            ("ExecStopPost", exec(&["stopped"])),
            ("RuntimeMaxUSec", micros(self.timeout.unwrap_or(Duration::MAX))),
            ("TimeoutStopUSec", micros(Duration::from_secs(5))),
            ("CollectMode", Variant::from("inactive-or-failed")),
            ("IgnoreSIGPIPE", Variant::from(false)),
            ("StandardOutput", Variant::from("null")),
            // Only ours: the command's own goes to a pipe.
            (
                "StandardError",
                Variant::from(if self.label.is_empty() { "null" } else { "journal" }),
            ),
            ("SyslogIdentifier", Variant::from("hostconfig-job")),
        ];
        if self.name.starts_with(&format!("{UNIT_PREFIX}{AWAITED}-")) {
            systemd.start_transient(&self.unit(), properties).await?;
        } else {
            systemd.start_once(&self.unit(), properties).await?;
        }
        // The runner needs this process, and its handle, until it has started.
        let has_begun = async || self.file("started").exists() || self.is_over();
        wait_until(START_PATIENCE, has_begun).await;
        Ok(())
    }

    pub async fn poll(&self, systemd: &Systemd) -> Progress {
        let has_ended = self.is_over()
            || !Systemd::is_running()
            || match systemd.unit(&self.unit()).await {
                Ok(unit) => unit.is_down() && !unit.has_job(),
                // As while systemd re-executes. One that has started may well be running.
                Err(_) => self.shut_out(),
            };
        if !has_ended {
            Progress::Running
        } else if self.shut_out() && !self.was_refused() {
            Progress::NeverStarted
        } else {
            Progress::Finished(self.collect())
        }
    }

    /// Asks for the job to end, with all its children.
    pub async fn stop(&self, systemd: &Systemd) {
        // It fails only where the unit is gone already.
        let _ = systemd.ask("StopUnit", &(self.unit(), "replace")).await;
    }

    pub fn remove(&self) {
        // What is left now goes with the next sweep.
        let _ = fs::remove_dir_all(self.file(""));
    }

    pub(super) fn is_over(&self) -> bool {
        self.read("result").ends_with('\n')
    }

    /// False if it is too late. The runner goes on only if it can make `started` a directory.
    fn shut_out(&self) -> bool {
        let _ = File::create_new(self.file("started"));
        self.file("started").is_file()
    }

    fn was_refused(&self) -> bool {
        self.file("refused").exists()
    }

    pub(super) fn collect(&self) -> Finished {
        if self.was_refused() {
            let output = "the host refuses to execute the agent's binary, which runs every command. Allow it in the host's policy, such as fapolicyd's.";
            return Finished { exit: Exit::Code(126), output: output.to_owned() };
        }
        let exit = match self.read("exit").trim().parse() {
            Ok(code) => Exit::Code(code),
            Err(_) if self.read("result").trim() == "timeout" => Exit::TimedOut,
            Err(_) => Exit::Interrupted,
        };
        Finished { exit, output: self.read("output") }
    }

    pub(super) fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.file(name)).unwrap_or_default()).into_owned()
    }

    pub(super) fn file(&self, name: &str) -> PathBuf {
        Path::new(DIRECTORY).join(&self.name).join(name)
    }

    fn unit(&self) -> String {
        format!("{}.service", self.name)
    }
}

pub(super) async fn wait_until(patience: Duration, mut done: impl AsyncFnMut() -> bool) -> bool {
    let start = Instant::now();
    while !done().await {
        if start.elapsed() > patience {
            return false;
        }
        tokio::time::sleep((start.elapsed() / 8).min(Duration::from_millis(50))).await;
    }
    true
}

/// Ends and removes the jobs that an earlier process left, except those to be collected.
pub fn sweep(
    systemd: &Rc<Systemd>,
    wanted: impl Fn(&str) -> bool,
) -> impl Future<Output = ()> + 'static {
    let entries = fs::read_dir(DIRECTORY).into_iter().flatten().flatten();
    let unlocked = entries.filter(|it| File::open(it.path()).is_ok_and(|it| it.try_lock().is_ok()));
    let jobs = unlocked.map(|entry| Job::named(&entry.file_name().to_string_lossy()));
    let (left, systemd) = (Vec::from_iter(jobs.filter(|job| !wanted(&job.name))), systemd.clone());
    async move {
        for job in left {
            job.stop(&systemd).await;
            job.remove();
        }
    }
}
