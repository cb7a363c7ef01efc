//! `status`: the fleet, one config or one node.

mod arguments;
mod node_page;
mod node_status;
mod outcome;
mod render;
mod sources;
mod style;
mod table;
#[cfg(test)]
mod tests;
mod tree;
mod view;
mod watch;

use std::process::ExitCode;

pub use self::arguments::Arguments;
use self::view::fetch;
use crate::{
    cluster::{Cluster, Error},
    page::Format,
};

pub async fn run(cluster: &Cluster, asked: &Arguments, format: Format) -> Result<ExitCode, Error> {
    if asked.watch {
        return watch::run(cluster, asked, format).await;
    }
    format.print(&fetch(cluster, asked).await?, render::page);
    Ok(ExitCode::SUCCESS)
}
