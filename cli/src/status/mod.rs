//! `status`: the fleet, one config or one node.

mod arguments;
mod looks;
mod node_page;
mod outcome;
mod render;
mod sources;
mod standing;
mod table;
#[cfg(test)]
mod tests;
mod tree;
mod view;
mod watch;

use std::process::ExitCode;

pub use self::arguments::Arguments;
use self::view::look;
use crate::{
    cluster::{Cluster, Error},
    page::Format,
};

pub async fn run(cluster: &Cluster, asked: &Arguments, format: Format) -> Result<ExitCode, Error> {
    if asked.watch {
        return watch::run(cluster, asked, format).await;
    }
    format.print(&look(cluster, asked).await?, render::page);
    Ok(ExitCode::SUCCESS)
}
