//! `audit`: which nodes fail which rule, from what they have reported already.

mod render;
mod results;
mod rules;
mod table;
#[cfg(test)]
mod tests;
mod view;

use std::{io, process::ExitCode, time::Duration};

use clap::Args;
use tokio::time::{Instant, sleep};

use self::{
    results::Audit,
    view::{By, View},
};
use crate::{
    cluster::{self, Cluster, Error},
    connect,
    page::{self, Format},
    snapshot::Snapshot,
};

const POLL: Duration = Duration::from_millis(500);

#[derive(Args)]
pub struct Arguments {
    /// Only this config; by default, all that are in Audit mode or have assertions
    #[arg(value_parser = cluster::config_name)]
    config: Option<String>,
    /// What to list the findings under
    #[arg(long, value_enum, default_value = "rule")]
    by: By,
    /// How long to wait for nodes that are still checking
    #[arg(long, default_value = "30s", value_name = "DURATION", value_parser = connect::duration)]
    timeout: Duration,
}

pub async fn run(cluster: &Cluster, asked: &Arguments, format: Format) -> Result<ExitCode, Error> {
    let began = Instant::now();
    let (audits, now) = loop {
        let (asked_at, snapshot) = (Instant::now(), Snapshot::of(cluster, None).await?);
        let audits = Audit::all(&snapshot, asked.config.as_deref())?;
        if !audits.iter().any(Audit::is_awaited) || began.elapsed() >= asked.timeout {
            break (audits, snapshot.now);
        }
        // A large fleet takes longer to list, and so is polled less often.
        sleep(POLL.max(asked_at.elapsed() * 2)).await;
    };
    match format {
        Format::Csv => page::write(io::stdout(), &table::csv(&audits, asked.by)),
        _ => format.print(&View::of(&audits, asked.by, now), render::page),
    }
    Ok(audits.iter().map(Audit::exit_code).max().unwrap_or_default().into())
}
