//! The arguments of `status`.

use std::time::Duration;

use clap::Args;

use crate::{cluster, connect};

#[derive(Args, Default)]
pub struct Arguments {
    /// Show this config, with every node
    #[arg(value_parser = cluster::config_name)]
    pub(super) config: Option<String>,
    /// Show this node, with its agent, repairs and leftovers
    #[arg(long, value_parser = cluster::node_name)]
    pub(super) node: Option<String>,
    /// Follow the rollout; exit 0 once it is Ready, and 1 if it stalls
    #[arg(short, long)]
    pub(super) watch: bool,
    /// How long to watch before failing; 0 is for ever
    #[arg(long, requires = "watch", default_value = "0", value_name = "DURATION")]
    #[arg(value_parser = connect::duration)]
    pub(super) timeout: Duration,
}
