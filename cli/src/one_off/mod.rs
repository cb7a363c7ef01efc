//! `run` and `reboot`. Each creates a temporary HostConfig, so the usual permissions and budgets apply.

mod arguments;
mod config;
mod results;

use std::{process::ExitCode, time::Duration};

use hostconfig_crds::{config_status::FleetReason, one_off::OneOff, seal::Key};
use hostconfig_text::count;
use kube::ResourceExt;

pub use self::arguments::{Nodes, Run};
use self::{config::Work, results::Results};
use crate::{
    cluster::{Cluster, Error},
    interruption::interruption,
    page::{Format, progress},
    snapshot::{Config, Snapshot},
};

const POLL: Duration = Duration::from_millis(250);
/// The reasons for which a rollout goes on without a node.
const SKIPPED: [FleetReason; 5] = [
    FleetReason::AgentTooOld,
    FleetReason::HostStateUnreadable,
    FleetReason::NodePaused,
    FleetReason::NodeUnreachable,
    FleetReason::WaitingForAgent,
];

pub async fn run(cluster: &Cluster, asked: &Run, format: Format) -> Result<ExitCode, Error> {
    let work = Work::Run { command: &asked.command, timeout: asked.timeout };
    let (name, mark, caller) = start(cluster, &asked.nodes, work).await?;
    tokio::select! {
        () = interruption() => progress("interrupted; commands that are still running are ended"),
        last = follow(cluster, &name) => { last?; }
    }
    let results = Results::of(&Snapshot::of(cluster, None).await?, &name, &mark, &caller, false);
    format.print(&results, Results::page);
    cluster.delete(&cluster.configs(), &name).await?;
    Ok(results.exit_code())
}

pub async fn reboot(cluster: &Cluster, nodes: &Nodes, format: Format) -> Result<ExitCode, Error> {
    let (name, mark, caller) = start(cluster, nodes, Work::Reboot).await?;
    let steps = format!(
        "see: kubectl hostconfig status {name}; to give up, and uncordon: kubectl delete hostconfig {name}"
    );
    let last = tokio::select! {
        () = interruption() => return Err(Error::Other(format!("interrupted, and the reboots go on; {steps}"))),
        last = follow(cluster, &name) => last?,
    };
    let results = Results::of(&Snapshot::of(cluster, None).await?, &name, &mark, &caller, true);
    format.print(&results, Results::page);
    if last.is_some_and(|config| is_halted(&config)) {
        return Err(Error::Other(format!(
            "the reboots have stopped, and a node that failed stays cordoned; {steps}"
        )));
    }
    cluster.delete(&cluster.configs(), &name).await?;
    Ok(results.exit_code())
}

/// Creates the config. The nodes encrypt their output to the returned key, which never leaves this process.
async fn start(
    cluster: &Cluster,
    nodes: &Nodes,
    work: Work<'_>,
) -> Result<(String, OneOff, Key), Error> {
    // Read the cluster first, so that a user who may not read the results fails before anything runs.
    let snapshot = Snapshot::of(cluster, None).await?;
    let mut mark = OneOff { nodes: nodes.names(cluster, &snapshot).await?, ..OneOff::default() };
    let caller = Key::generate();
    let object = config::make(&work, &mark, &caller, nodes.max_unavailable.clone(), snapshot.now)?;
    let action = "create a HostConfig, which this takes";
    let made = cluster.create(action, &cluster.configs(), &object).await?;
    mark.created = made.creation_timestamp().map(|time| time.0).unwrap_or_default();
    let total = mark.nodes.as_ref().map_or(snapshot.nodes.len(), |names| names.len());
    progress(&format!("hostconfig/{}: {} {}", made.name_any(), work.verb(), count(total, "node")));
    Ok((made.name_any(), mark, caller))
}

/// Prints the progress until the work ends. Returns the final config, or `None` if it has been deleted.
async fn follow(cluster: &Cluster, name: &str) -> Result<Option<Config>, Error> {
    let mut said = String::new();
    loop {
        let words = match cluster.send("get the config", cluster.configs().get_opt(name)).await {
            Ok(None) => return Ok(None),
            Ok(Some(object)) => {
                let config = Config::from(object);
                if has_ended(&config) {
                    return Ok(Some(config));
                }
                let message = config.main_condition().map(|it| it.message.as_str());
                message.unwrap_or("waiting for the controller").to_owned()
            }
            Err(error) if error.is_transient() => format!("{error}; trying again"),
            Err(error) => return Err(error),
        };
        if words != said {
            progress(&words);
            said = words;
        }
        tokio::time::sleep(POLL).await;
    }
}

fn has_ended(config: &Config) -> bool {
    let status = &config.status;
    let is_skipped = |reason: &str| SKIPPED.iter().any(|it| it.as_str() == reason);
    let is_stuck = is_halted(config) || status.waits.iter().all(|wait| is_skipped(&wait.reason));
    let is_idle = status.nodes.as_ref().is_some_and(|counts| counts.progressing == 0);
    status.current_revision.is_some() || (is_idle && is_stuck && !config.spec.suspend)
}

fn is_halted(config: &Config) -> bool {
    config.status.nodes.as_ref().is_some_and(|counts| counts.failed > 0)
}
