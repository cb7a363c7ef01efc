//! `status`: the fleet, one config or one node.

mod render;
mod standing;
#[cfg(test)]
mod tests;
mod tree;
mod view;
mod watch;

use std::{process::ExitCode, time::Duration};

use clap::Args;
use k8s_openapi::api::core::v1::Node;

use self::view::View;
use crate::{
    cluster::{self, Cluster, Error},
    connect,
    page::Format,
    snapshot::Snapshot,
};

#[derive(Args, Default)]
pub struct Arguments {
    /// Show this config, with every node
    #[arg(value_parser = cluster::config_name)]
    config: Option<String>,
    /// Show this node, with its agent, repairs and leftovers
    #[arg(long, value_parser = cluster::node_name)]
    node: Option<String>,
    /// Follow the rollout; exit 0 once it is Ready, and 1 if it stalls
    #[arg(short, long)]
    watch: bool,
    /// How long to watch before failing; 0 is for ever
    #[arg(long, requires = "watch", default_value = "0", value_name = "DURATION")]
    #[arg(value_parser = connect::duration)]
    timeout: Duration,
}

pub async fn run(cluster: &Cluster, asked: &Arguments, format: Format) -> Result<ExitCode, Error> {
    if asked.watch {
        return watch::run(cluster, asked, format).await;
    }
    format.print(&look(cluster, asked).await?, render::page);
    Ok(ExitCode::SUCCESS)
}

async fn look(cluster: &Cluster, asked: &Arguments) -> Result<View, Error> {
    let snapshot = Snapshot::of(cluster, asked.node.as_deref()).await?;
    if let Some(name) = asked.node.as_ref().filter(|_| snapshot.nodes.is_empty()) {
        let known = cluster.names("Nodes", cluster.all::<Node>()).await?;
        return Err(Error::no_such("Node", name, known));
    }
    View::of(&snapshot, asked)
}
