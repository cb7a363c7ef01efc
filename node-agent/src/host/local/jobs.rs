//! Host commands, run as transient systemd units. They outlive the pod, stay out of its memory limit, and are
//! killed with their children on a timeout. All text that a user wrote stays in files, because unit
//! properties are world-readable and systemd would expand them.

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
    model::{Doing, Problem, places::plain_name},
};

const DIRECTORY: &str = "/run/hostconfig/jobs";
pub const UNIT_PREFIX: &str = "hostconfig-";
/// The purpose in the name of a short command's job. Unlike other jobs, such a job is safe to restart.
pub(super) const AWAITED: &str = "command";
const START_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Job {
    pub name: String,
    pub(super) keep: usize,
    timeout: Option<Duration>,
    label: String,
    /// The job's directory, locked so that another process's [`sweep`] leaves the job alone.
    lock: Option<File>,
}

impl Job {
    /// Refers to a job that an earlier call, or an earlier agent, has started.
    pub fn named(name: &str) -> Self {
        Self { name: name.to_owned(), keep: 0, timeout: None, label: String::new(), lock: None }
    }

    /// Makes an empty directory for a job. After a crash, [`sweep`] removes it.
    pub(super) fn reserve(purpose: &str) -> Result<Self, Problem> {
        let name =
            format!("{UNIT_PREFIX}{}-{:012x}", plain_name(purpose), fastrand::u64(..1 << 48));
        let job = Self::named(&name);
        let lock = || {
            DirBuilder::new().recursive(true).mode(0o711).create(job.file(""))?;
            let lock = File::open(job.file(""))?;
            lock.lock().map(|()| lock)
        };
        let lock = lock().doing("write", job.file("")).inspect_err(|_| job.remove())?;
        Ok(Self { lock: Some(lock), ..job })
    }

    /// Writes the job's files. Nothing runs until [`Self::start`].
    pub fn prepare(purpose: &str, command: &Command<'_>) -> Result<Self, Problem> {
        let label = hostconfig_text::printable(command.label).replace('\n', " ");
        let label = hostconfig_text::head(&label, 600);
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
            let mut options = OpenOptions::new();
            options.write(true).create_new(true).mode(0o600);
            for (name, text) in files {
                options.open(job.file(name))?.write_all(text.as_bytes())?;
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
        let (separator, errors) =
            if self.label.is_empty() { ("", "null") } else { (": ", "journal") };
        let description = format!("hostconfig job{separator}{}", self.label);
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
            // Only the wrapper's own messages go here. The command's output goes to a pipe.
            ("StandardError", Variant::from(errors)),
            ("SyslogIdentifier", Variant::from("hostconfig-job")),
        ];
        if self.name.starts_with(&format!("{UNIT_PREFIX}{AWAITED}-")) {
            systemd.start_transient(&self.unit(), properties).await?;
        } else {
            systemd.start_once(&self.unit(), properties).await?;
        }
        // The runner needs this process, and its open handle on the job, until the runner has started.
        let has_begun = async || self.file("started").exists() || self.is_over();
        wait_until(START_TIMEOUT, has_begun).await;
        Ok(())
    }

    pub async fn poll(&self, systemd: &Systemd) -> Progress {
        let has_ended = self.is_over()
            || !Systemd::is_running()
            || match systemd.unit(&self.unit()).await {
                Ok(unit) => unit.is_down() && !unit.has_job(),
                // systemd doesn't answer while it re-executes. A job that has started may still be running.
                Err(_) => self.prevent_start(),
            };
        if !has_ended {
            Progress::Running
        } else if self.prevent_start() && !self.was_refused() {
            Progress::NeverStarted
        } else {
            Progress::Finished(self.collect())
        }
    }

    pub async fn stop(&self, systemd: &Systemd) {
        // The call fails only if the unit is gone already.
        let _ = systemd.ask("StopUnit", &(self.unit(), "replace")).await;
    }

    pub fn remove(&self) {
        // Whatever can't be removed now is removed by the next sweep.
        let _ = fs::remove_dir_all(self.file(""));
    }

    pub(super) fn is_over(&self) -> bool {
        self.read("result").ends_with('\n')
    }

    /// Keeps the job from ever starting, and returns false if it has started already. The runner goes on only
    /// if it can create `started` as a directory.
    fn prevent_start(&self) -> bool {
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

pub(super) async fn wait_until(timeout: Duration, mut done: impl AsyncFnMut() -> bool) -> bool {
    let start = Instant::now();
    while !done().await {
        if start.elapsed() > timeout {
            return false;
        }
        tokio::time::sleep((start.elapsed() / 8).min(Duration::from_millis(50))).await;
    }
    true
}

/// Stops and removes the jobs that an earlier process has left, except those whose result is `wanted`.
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
