//! Starts the engine's process, and exchanges messages with it over a socket.

use std::{
    cell::RefCell,
    ffi::OsStr,
    os::{fd::OwnedFd, unix::net::UnixStream},
};

use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    sync::{Notify, mpsc, watch},
};

use super::{
    metrics::Metrics,
    questions::Questions,
    settings::Error,
    watchdog::{PING_EVERY, Watchdog},
};
use crate::model::protocol::{DOWNLOAD_SETTINGS, FromEngine, Report, ToEngine};

/// Runs until the engine ends.
pub async fn run(
    node: &str,
    json_logs: bool,
    mut outbox: mpsc::Receiver<ToEngine>,
    reports: watch::Sender<Option<Report>>,
    questions: &Questions,
    metrics: watch::Sender<Metrics>,
) -> Result<(), Error> {
    let (ours, theirs) = UnixStream::pair()?;
    let log_format = if json_logs { "json" } else { "text" };
    // The pod's environment means nothing on the host.
    let is_inherited = |name: &OsStr| name.to_string_lossy().starts_with(DOWNLOAD_SETTINGS);
    let mut engine = tokio::process::Command::new("/proc/self/exe")
        .arg0("hostconfig-agent")
        .args(["--log-format", log_format, "engine", "--", node])
        .env_clear()
        .envs(std::env::vars_os().filter(|(name, _)| is_inherited(name)))
        .stdin(OwnedFd::from(theirs))
        .spawn()?;
    ours.set_nonblocking(true)?;
    let (reader, mut writer) = tokio::net::UnixStream::from_std(ours)?.into_split();

    let (watchdog, ping) = (RefCell::new(Watchdog::default()), Notify::new());
    let pass_on = |report: Option<Report>| {
        if let Some(report) = report {
            metrics.send_modify(|metrics| metrics.record(&report));
            reports.send_replace(Some(report));
        }
    };
    // The watchdog runs apart from the sending, which blocks once a hung engine has let the socket fill up.
    let watch = async {
        loop {
            tokio::time::sleep(PING_EVERY).await;
            ping.notify_one();
            pass_on(watchdog.borrow_mut().pinged());
        }
    };
    let send = async {
        while let Some(message) = tokio::select! {
            message = outbox.recv() => message,
            () = ping.notified() => Some(ToEngine::Ping),
        } {
            let mut line = serde_json::to_vec(&message)?;
            line.push(b'\n');
            writer.write_all(&line).await?;
        }
        std::io::Result::Ok(())
    };
    let receive = async {
        let mut lines = BufReader::new(reader).lines();
        while let Some(line) = lines.next_line().await? {
            match serde_json::from_str(&line)? {
                FromEngine::Report(report) => pass_on(watchdog.borrow_mut().heard(Some(*report))),
                FromEngine::Pong => pass_on(watchdog.borrow_mut().heard(None)),
                FromEngine::Question(question) => questions.ask(question),
            }
        }
        std::io::Result::Ok(())
    };
    tokio::select! {
        _ = watch => {}
        _ = send => {}
        _ = receive => {}
        _ = engine.wait() => {}
    }
    Err(Error::EngineEnded)
}
