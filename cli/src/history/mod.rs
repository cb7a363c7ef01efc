//! `history`: of a config, of one of its revisions, or of a node.

mod diff;
mod node;
mod revisions;

use std::{process::ExitCode, time::Duration};

use clap::Args;
use hostconfig_crds::host_config::HostConfig;

pub use self::revisions::numbered;
use self::{diff::Diff, node::Changes, revisions::Revisions};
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

pub async fn run(cluster: &Cluster, asked: &Arguments, format: Format) -> Result<ExitCode, Error> {
    if let Some(node) = &asked.node {
        let changes = Changes::read(cluster, node, asked.config.as_deref(), asked.since).await?;
        format.print(&changes, Changes::page);
    } else if let Some(name) = &asked.config {
        let config = Config::from(cluster.get::<HostConfig>(name).await?);
        if let Some(number) = asked.revision {
            format.print(&Diff::read(cluster, name, &config.status, number).await?, Diff::page);
        } else {
            format.print(&Revisions::of(name, &config), Revisions::page);
        }
    }
    Ok(ExitCode::SUCCESS)
}
