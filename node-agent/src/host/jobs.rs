//! Host commands, as transient systemd units. They outlive the pod, stay out of its memory limit and
//! die whole on a timeout. All that a user wrote stays in files: unit properties are world-readable,
//! and systemd would expand them.

use std::{
    fs::{self, DirBuilder, File, OpenOptions},
    io::Write,
    os::unix::{
        fs::{DirBuilderExt, OpenOptionsExt, chown},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::Stdio,
    time::{Duration, Instant},
};

use hostconfig_crds::reason::Reason;
use rustix::fs::{CWD, Mode, mkfifoat};
use zbus::Variant;

use super::{accounts::User, systemd::Systemd};
use crate::problem::{Doing, Problem};

const DIRECTORY: &str = "/run/hostconfig/jobs";
pub const UNIT_PREFIX: &str = "hostconfig-";
/// For commands that the engine waits for.
pub const SHORT_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Command<'a> {
    /// Runs under `sh -e`, unless it has a shebang.
    pub text: &'a str,
    pub args: &'a [&'a str],
    pub env: &'a [(String, String)],
    pub user: Option<User>,
    pub working_dir: &'a str,
    pub timeout: Option<Duration>,
    /// How many bytes to keep from the end of the output.
    pub keep: usize,
}

impl<'a> Command<'a> {
    pub fn new(text: &'a str) -> Self {
        Self {
            text,
            args: &[],
            env: &[],
            user: None,
            working_dir: "/",
            timeout: Some(SHORT_TIMEOUT),
            keep: 4096,
        }
    }

    /// Naming the interpreter lets a script run from a noexec mount.
    fn launcher(&self, script: &Path) -> String {
        let mut words = Vec::new();
        let (name, home) =
            self.user.as_ref().map_or(("root", "/root"), |user| (&user.name, &user.home));
        if let Some(User { uid, gid, .. }) = &self.user {
            words.push(format!("\"$1\" --reuid={uid} --regid={gid} --init-groups --"));
        }
        match self.text.lines().next().and_then(|line| line.strip_prefix("#!")).map(str::trim) {
            Some(shebang) => {
                words.extend(shebang.splitn(2, [' ', '\t']).map(|word| quote(word.trim())))
            }
            None => words.push("/bin/sh -e".to_owned()),
        }
        words.push(quote(&script.to_string_lossy()));
        words.extend(self.args.iter().map(|argument| quote(argument)));

        // Found before `env` can change PATH.
        let mut launcher = if self.user.is_some() {
            "set -- \"$(command -v setpriv || echo setpriv)\"\n".to_owned()
        } else {
            String::new()
        };
        launcher += &format!("cd {} || exit 126\n", quote(self.working_dir));
        let defaults = [("HOME", home), ("USER", name), ("LOGNAME", name)];
        for (name, value) in
            defaults.into_iter().chain(self.env.iter().map(|(name, value)| (&**name, &**value)))
        {
            launcher += &format!("export {name}={}\n", quote(value));
        }
        launcher + "exec " + &words.join(" ") + "\n"
    }
}

pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Code(i32),
    TimedOut,
    /// Stopped from outside, or lost.
    Interrupted,
}

pub struct Finished {
    pub exit: Exit,
    pub output: String,
}

impl Finished {
    pub fn succeeded(&self) -> bool {
        self.exit == Exit::Code(0)
    }

    /// "`subject` exited 3. `advice`", with the output.
    pub fn problem(&self, reason: Reason, subject: &str, advice: &str) -> Problem {
        let ending = match self.exit {
            Exit::Code(code) => format!("exited {code}"),
            Exit::TimedOut => "timed out".to_owned(),
            Exit::Interrupted => "was stopped before it finished".to_owned(),
        };
        Problem::new(reason, format!("{subject} {ending}. {advice}")).with_output(&self.output)
    }

    /// Itself if it succeeded, or else its [`Self::problem`].
    pub fn or_problem(self, reason: Reason, subject: &str, advice: &str) -> Result<Self, Problem> {
        if self.succeeded() { Ok(self) } else { Err(self.problem(reason, subject, advice)) }
    }

    /// Reads a yes-or-no command. One that could not answer is an error, not a no.
    pub fn answer(&self, field: &str) -> Result<bool, Problem> {
        match self.exit {
            Exit::Code(126 | 127) => Err(self.problem(
                Reason::CheckError,
                field,
                "It names a command that is missing or can't run; correct it.",
            )),
            Exit::Code(code) => Ok(code == 0),
            _ => {
                Err(self.problem(Reason::CheckError, field, "It must answer quickly; correct it."))
            }
        }
    }
}

pub enum Progress {
    Running,
    /// It never ran, and now never will.
    NeverStarted,
    Finished(Finished),
}

pub struct Job {
    pub name: String,
    /// Locked, so that another process's [`sweep`] leaves the job alone.
    _lock: Option<File>,
}

impl Job {
    /// A job that an earlier call, or an earlier agent, started.
    pub fn named(name: &str) -> Self {
        Self { name: name.to_owned(), _lock: None }
    }

    /// Writes the job's files. Nothing runs until [`Self::start`].
    pub fn prepare(purpose: &str, command: &Command<'_>) -> Result<Self, Problem> {
        let mut job =
            Self::named(&format!("{UNIT_PREFIX}{purpose}-{:012x}", fastrand::u64(..1 << 48)));
        let directory = job.file("");
        let mut write_files = || -> std::io::Result<()> {
            DirBuilder::new().recursive(true).mode(0o711).create(&directory)?;
            let lock = File::open(&directory)?;
            lock.lock()?;
            job._lock = Some(lock);
            let launcher = command.launcher(&job.file("script"));
            for (name, text) in
                [("script", command.text), ("launch", &launcher), ("job", include_str!("job.sh"))]
            {
                OpenOptions::new()
                    .write(true)
                    .create_new(true)
                    .mode(0o600)
                    .open(job.file(name))?
                    .write_all(text.as_bytes())?;
            }
            for name in ["raw", "copy"] {
                mkfifoat(CWD, job.file(name), Mode::RUSR | Mode::WUSR)?;
            }
            let Some(user) = &command.user else { return Ok(()) };
            ["script", "raw"]
                .iter()
                .try_for_each(|name| chown(job.file(name), Some(user.uid), None))
        };
        write_files().doing("write", &directory).inspect_err(|_| job.remove())?;
        Ok(job)
    }

    pub fn start(&self, systemd: &Systemd, command: &Command<'_>) -> Result<(), Problem> {
        let wrapper = self.file("job").to_string_lossy().into_owned();
        let exec = |argument: String| {
            Variant::from(vec![(
                "/bin/sh",
                vec!["/bin/sh".to_owned(), wrapper.clone(), argument],
                true,
            )])
        };
        let micros =
            |time: Duration| Variant::from(u64::try_from(time.as_micros()).unwrap_or(u64::MAX));
        let properties = vec![
            ("Description", Variant::from("hostconfig job")),
            ("ExecStart", exec(command.keep.to_string())),
            ("ExecStop", exec("stop".to_owned())),
            ("ExecStopPost", exec("stopped".to_owned())),
            ("RuntimeMaxUSec", micros(command.timeout.unwrap_or(Duration::MAX))),
            ("TimeoutStopUSec", micros(Duration::from_secs(5))),
            ("CollectMode", Variant::from("inactive-or-failed")),
            ("IgnoreSIGPIPE", Variant::from(false)),
            ("StandardOutput", Variant::from("null")),
        ];
        let no_more_units: Vec<(&str, Vec<(&str, Variant<'_>)>)> = Vec::new();
        systemd.ask("StartTransientUnit", &(self.unit(), "fail", properties, no_more_units))
    }

    pub fn poll(&self, systemd: &Systemd) -> Progress {
        // If systemd can't be asked, as while it re-executes, the job may well be running.
        if !self.is_over()
            && Systemd::is_running()
            && !systemd.unit(&self.unit()).is_ok_and(|unit| unit.is_down() && !unit.has_job())
        {
            return Progress::Running;
        }
        // The wrapper runs only if it can make `started` a directory. A file there shuts it out for good.
        let _ = File::create_new(self.file("started"));
        if self.file("started").is_file() {
            Progress::NeverStarted
        } else {
            Progress::Finished(self.collect())
        }
    }

    /// Asks for the job to end, with all its children.
    pub fn stop(&self, systemd: &Systemd) {
        // It fails only where the unit is gone already.
        let _ = systemd.ask("StopUnit", &(self.unit(), "replace"));
    }

    pub fn remove(&self) {
        // What is left now goes with the next sweep.
        let _ = fs::remove_dir_all(self.file(""));
    }

    fn is_over(&self) -> bool {
        self.read("result").ends_with('\n')
    }

    fn collect(&self) -> Finished {
        let exit = match self.read("exit").trim().parse() {
            Ok(code) => Exit::Code(code),
            Err(_) if self.read("result").trim() == "timeout" => Exit::TimedOut,
            Err(_) => Exit::Interrupted,
        };
        Finished { exit, output: self.read("output") }
    }

    fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.file(name)).unwrap_or_default()).into_owned()
    }

    fn file(&self, name: &str) -> PathBuf {
        Path::new(DIRECTORY).join(&self.name).join(name)
    }

    fn unit(&self) -> String {
        format!("{}.service", self.name)
    }
}

/// Runs a short command and waits for it. Without systemd it is a child of this process.
pub fn run(systemd: &Systemd, command: &Command<'_>) -> Result<Finished, Problem> {
    let job = Job::prepare("command", command)?;
    let finished = if Systemd::is_running() {
        run_as_unit(systemd, &job, command)
    } else {
        run_as_child(&job, command)
    };
    job.remove();
    finished
}

fn run_as_unit(systemd: &Systemd, job: &Job, command: &Command<'_>) -> Result<Finished, Problem> {
    job.start(systemd, command)?;
    let patience = command.timeout.unwrap_or(SHORT_TIMEOUT) + Duration::from_secs(30);
    let mut polls = 0;
    wait_until(patience, || {
        polls += 1;
        job.is_over() || (polls % 32 == 0 && !matches!(job.poll(systemd), Progress::Running))
    });
    Ok(job.collect())
}

fn run_as_child(job: &Job, command: &Command<'_>) -> Result<Finished, Problem> {
    let mut child = std::process::Command::new("/bin/sh")
        .arg(job.file("job"))
        .arg(command.keep.to_string())
        .env_clear()
        .env("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
        .doing("start", "/bin/sh")?;
    let in_time =
        wait_until(command.timeout.unwrap_or(SHORT_TIMEOUT), || job.read("exit").ends_with('\n'));
    // The child is not reaped yet, so its id still names its own group.
    let _ = rustix::process::kill_process_group(
        rustix::process::Pid::from_child(&child),
        rustix::process::Signal::KILL,
    );
    child.wait().doing("wait for", "/bin/sh")?;
    let finished = job.collect();
    Ok(if in_time { finished } else { Finished { exit: Exit::TimedOut, ..finished } })
}

fn wait_until(patience: Duration, mut done: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !done() {
        if start.elapsed() > patience {
            return false;
        }
        std::thread::sleep(
            (start.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(50)),
        );
    }
    true
}

/// Ends and removes the jobs that an earlier process left, except those to be collected.
pub fn sweep(systemd: &Systemd, wanted: impl Fn(&str) -> bool) {
    for entry in fs::read_dir(DIRECTORY).into_iter().flatten().flatten() {
        let job = Job::named(&entry.file_name().to_string_lossy());
        if !wanted(&job.name)
            && File::open(entry.path()).is_ok_and(|directory| directory.try_lock().is_ok())
        {
            job.stop(systemd);
            job.remove();
        }
    }
}
