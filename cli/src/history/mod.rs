//! `history`: of a config, of one of its revisions, or of a node.

mod diff;
mod node;
mod revisions;

use std::{process::ExitCode, time::Duration};

use clap::Args;

pub use self::revisions::numbered;
use crate::{
    cluster::{self, Cluster, Error},
    connect,
    page::Format,
    snapshot::Config,
};

#[derive(Args)]
pub struct Arguments {
    /// The config; with --node, show only its changes
    #[arg(required_unless_present = "node", value_parser = cluster::config_name)]
    config: Option<String>,
    /// Show how this revision differs from the one before
    #[arg(long, value_name = "N", conflicts_with = "node")]
    revision: Option<u64>,
    /// List the changes and repairs on this node
    #[arg(long, value_parser = cluster::node_name)]
    node: Option<String>,
    /// Only those of this long ago or less, such as 24h
    #[arg(long, requires = "node", value_name = "DURATION", value_parser = connect::duration)]
    since: Option<Duration>,
}

pub async fn run(
    cluster: &Cluster,
    Arguments { config, revision, node, since }: &Arguments,
    format: Format,
) -> Result<ExitCode, Error> {
    if let Some(node) = node {
        let changes = node::Changes::read(cluster, node, config.as_deref(), *since).await?;
        format.print(&changes, node::Changes::page);
    } else if let Some(name) = config {
        let config = Config::from(cluster.get("HostConfig", cluster.configs(), name).await?);
        match revision {
            Some(number) => {
                let diff = diff::Diff::read(cluster, name, &config.status, *number).await?;
                format.print(&diff, diff::Diff::page);
            }
            None => {
                format.print(&revisions::Revisions::of(name, &config), revisions::Revisions::page)
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}
