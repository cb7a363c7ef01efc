//! Starting the engine, and the socket to it.

use std::os::{fd::OwnedFd, unix::net::UnixStream};

use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    sync::{mpsc, watch},
};

use super::{Error, Settings, metrics::Metrics, questions::Questions};
use crate::{
    host::download,
    protocol::{FromEngine, Report, ToEngine},
};

/// Ends only when the engine does.
pub async fn run(
    settings: &Settings,
    mut outbox: mpsc::Receiver<ToEngine>,
    reports: watch::Sender<Option<Report>>,
    questions: &Questions,
    metrics: watch::Sender<Metrics>,
) -> Result<(), Error> {
    let (ours, theirs) = UnixStream::pair()?;
    let log_format = if settings.json_logs { "json" } else { "text" };
    // The pod's environment means nothing on the host.
    let mut engine = tokio::process::Command::new("/proc/self/exe")
        .arg0("hostconfig-agent")
        .args(["--log-format", log_format, "engine", "--", &settings.node_name])
        .env_clear()
        .envs(
            std::env::vars_os()
                .filter(|(name, _)| name.to_string_lossy().starts_with(download::Settings::PREFIX)),
        )
        .stdin(OwnedFd::from(theirs))
        .spawn()?;
    ours.set_nonblocking(true)?;
    let (reader, mut writer) = tokio::net::UnixStream::from_std(ours)?.into_split();

    let send = async {
        while let Some(message) = outbox.recv().await {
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
                FromEngine::Report(report) => {
                    metrics.send_modify(|metrics| metrics.record(&report));
                    reports.send_replace(Some(*report));
                }
                FromEngine::Question(question) => questions.ask(question),
            }
        }
        std::io::Result::Ok(())
    };
    tokio::select! {
        _ = send => {}
        _ = receive => {}
        _ = engine.wait() => {}
    }
    Err(Error::EngineEnded)
}
