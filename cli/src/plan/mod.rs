//! `plan`: audits a temporary copy of each config, while the live one goes on enforcing.

mod copy;
mod drains;
mod outcome;
mod render;
#[cfg(test)]
mod tests;

use std::{path::PathBuf, process::ExitCode, time::Duration};

use clap::Args;
use hostconfig_crds::plan_copy::PlanCopy;
use kube::ResourceExt;
use tokio::time::{Instant, sleep};

pub use self::render::changes as render_changes;
use self::{copy::TempCopy, outcome::Outcome};
use crate::{
    cluster::{Cluster, Error},
    connect::{self, Flags},
    interruption::interruption,
    lint,
    page::{Format, Page, progress, some_of},
    snapshot::Snapshot,
    updates,
};

const POLL: Duration = Duration::from_millis(200);
/// How much longer than `--timeout` a copy may live. This covers creating it and the last poll.
const SLACK: Duration = Duration::from_secs(10);

#[derive(Args)]
pub struct Arguments {
    /// A YAML or JSON file, or a directory of them; - is standard input. May be repeated
    #[arg(short, long, required = true, value_name = "FILE")]
    filename: Vec<PathBuf>,
    /// Show how content would change, for world-readable files that no Secret feeds
    #[arg(long)]
    diff: bool,
    /// Also run each `validate` on a copy of the new content, and simulate the package transactions
    #[arg(long)]
    validate: bool,
    /// How long to wait for the nodes to answer
    #[arg(long, default_value = "1m", value_name = "DURATION", value_parser = nonzero_duration)]
    timeout: Duration,
}

fn nonzero_duration(text: &str) -> Result<Duration, String> {
    let timeout = connect::duration(text)?;
    if timeout.is_zero() { Err("must be at least 1s".into()) } else { Ok(timeout) }
}

pub async fn run(flags: &Flags, asked: &Arguments, format: Format) -> Result<ExitCode, Error> {
    let (manifests, findings) = lint::read(&asked.filename);
    findings.page().eprint();
    let Some(manifests) = manifests else { return Ok(ExitCode::FAILURE) };
    let cluster = &flags.connect()?;
    // Find a missing API or a wrong namespace before anything is created.
    Snapshot::of_configs(cluster).await?;
    let pods = crate::pods::list(cluster).await?;
    if !pods.forbidden
        && let Some(warning) = pods.warning()
    {
        return Err(Error::Other(warning));
    }

    let mut copies = Vec::new();
    for config in &manifests.configs {
        let lifetime = hostconfig_crds::values::Duration(asked.timeout + SLACK);
        let (diff, validate) = (asked.diff, asked.validate);
        let mark = PlanCopy { of: config.name_any(), diff, validate, lifetime };
        let changed = copy::changed_sources(cluster, &manifests, config).await?;
        copies.push(TempCopy::new(config, mark, changed));
    }
    let outcome = tokio::select! {
        biased;
        () = interruption() => Err(Error::Other("interrupted".into())),
        outcome = audit(cluster, &copies, asked.timeout) => outcome,
    };
    for copy in &copies {
        if let Err(error) = copy.delete(cluster).await {
            let mut page = Page::default();
            page.warning(&format!("{error}; the controller deletes any copy once it expires"));
            page.eprint();
        }
    }
    let mut outcome = outcome?;
    drains::warn(cluster, &pods, &copies, &mut outcome).await;
    format.print(&outcome, render::page);
    Ok(outcome.exit_code().into())
}

async fn audit(
    cluster: &Cluster,
    copies: &[TempCopy],
    timeout: Duration,
) -> Result<Outcome, Error> {
    let deadline = Instant::now() + timeout;
    for copy in copies {
        copy.create(cluster).await?;
    }
    let names = some_of(&Vec::from_iter(copies.iter().map(|copy| &copy.of)));
    progress(&format!("asking the nodes about {names}"));
    loop {
        let started = Instant::now();
        let last = started >= deadline;
        match Snapshot::of(cluster, None).await.and_then(|it| Outcome::of(&it, copies)) {
            Ok(outcome) if last || !outcome.is_awaited() => {
                return with_updates(cluster, copies, outcome).await;
            }
            Err(error) if last || !error.is_transient() => return Err(error),
            // A large fleet takes longer to list, and so is polled less often.
            _ => sleep(POLL.max(started.elapsed() * 2).min(deadline - started)).await,
        }
    }
}

async fn with_updates(
    cluster: &Cluster,
    copies: &[TempCopy],
    mut outcome: Outcome,
) -> Result<Outcome, Error> {
    for (copy, plan) in
        copies.iter().zip(&mut outcome.configs).filter(|it| it.0.spec.updates.is_some())
    {
        let mut snapshot = Snapshot::of_configs(cluster).await?;
        snapshot.configs.retain(|name, _| *name == copy.name);
        let view = updates::gather(cluster, snapshot, &[]).await?;
        plan.updates = view.configs.into_iter().flat_map(|it| it.groups).collect();
    }
    Ok(outcome)
}
