//! Runs a short command as a job, and waits for it.

use std::{process::Stdio, rc::Rc, time::Duration};

use rustix::process::{Pid, Signal, kill_process_group};

use super::{
    jobs::{AWAITED, Job, wait_until},
    systemd::Systemd,
};
use crate::{
    host::{
        LaterResult,
        command::{Command, Exit, Finished, Progress, Runner, SHORT_TIMEOUT},
    },
    model::{Doing, Problem},
};

/// A command that is being waited for. Dropping this value stops the command.
struct Awaited {
    job: Job,
    systemd: Rc<Systemd>,
    /// On a host without systemd, the command is a child of this process.
    child: Option<tokio::process::Child>,
    is_over: bool,
}

pub async fn run(systemd: &Rc<Systemd>, command: Command<'_>) -> Result<Finished, Problem> {
    let job = Job::prepare(AWAITED, &command)?;
    let mut awaited = Awaited { job, systemd: systemd.clone(), child: None, is_over: false };
    let timeout = command.timeout.unwrap_or(SHORT_TIMEOUT);
    if Systemd::is_running() {
        awaited.as_unit(timeout).await
    } else {
        awaited.as_child(timeout).await
    }
}

impl Runner for Rc<Systemd> {
    fn run<'a>(&'a self, command: Command<'a>) -> LaterResult<'a, Finished> {
        Box::pin(run(self, command))
    }
}

impl Awaited {
    async fn as_unit(&mut self, timeout: Duration) -> Result<Finished, Problem> {
        let (job, systemd, mut polls) = (&self.job, &self.systemd, 0);
        job.start(systemd).await?;
        self.is_over = wait_until(timeout + Duration::from_secs(30), async || {
            polls += 1;
            job.is_over()
                || (polls % 32 == 0 && !matches!(job.poll(systemd).await, Progress::Running))
        })
        .await;
        Ok(job.collect())
    }

    async fn as_child(&mut self, timeout: Duration) -> Result<Finished, Problem> {
        let child = tokio::process::Command::new("/proc/self/exe")
            .arg("job")
            .arg(self.job.file(""))
            .arg(self.job.keep.to_string())
            .env_clear()
            .env("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn();
        self.child = Some(child.doing("start", "a command")?);
        let in_time = wait_until(timeout, async || self.job.read("exit").ends_with('\n')).await;
        let finished = self.job.collect();
        Ok(if in_time { finished } else { Finished { exit: Exit::TimedOut, ..finished } })
    }
}

impl Drop for Awaited {
    fn drop(&mut self) {
        // The child is not reaped yet, so its id still names its own group.
        let group =
            self.child.as_ref().and_then(|child| Pid::from_raw(child.id()?.try_into().ok()?));
        if let Some(group) = group {
            let _ = kill_process_group(group, Signal::KILL);
        }
        if self.is_over || !Systemd::is_running() {
            self.job.remove();
        } else {
            tokio::task::spawn_local(end(Job::named(&self.job.name), self.systemd.clone()));
        }
    }
}

/// The job's files are removed last, because the unit's stop command is one of them.
async fn end(job: Job, systemd: Rc<Systemd>) {
    job.stop(&systemd).await;
    wait_until(SHORT_TIMEOUT, async || !matches!(job.poll(&systemd).await, Progress::Running))
        .await;
    job.remove();
}
