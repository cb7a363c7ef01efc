//! `updates`: what the nodes lack, and which need a reboot.

mod export;
mod render;
mod view;

use std::{cell::RefCell, process::ExitCode};

use clap::Args;
use hostconfig_crds::host_state::HostState;
use kube::api::ListParams;

use self::view::{Tally, View};
pub use self::{render::group as render_group, view::Group};
use crate::{
    cluster::{self, Cluster, Error},
    page::{Format, Page, Tone},
    snapshot::{Snapshot, list_nodes},
};

#[derive(Args)]
pub struct Arguments {
    /// Only this config
    #[arg(value_parser = cluster::config_name)]
    config: Option<String>,
    /// Only this package, with every node that lacks its update. May be repeated
    #[arg(long = "package", value_name = "NAME")]
    packages: Vec<String>,
    /// Print the last set that has finished rolling out, for `updates.setFrom` in another cluster
    #[arg(long, conflicts_with = "packages")]
    export: bool,
}

pub async fn run(cluster: &Cluster, asked: &Arguments, format: Format) -> Result<ExitCode, Error> {
    let mut snapshot = Snapshot::of_configs(cluster).await?;
    if let Some(name) = asked.config.as_ref().filter(|name| !snapshot.configs.contains_key(*name)) {
        return Err(Error::no_such("HostConfig", name, snapshot.configs.keys()));
    }
    snapshot.configs.retain(|name, config| {
        config.spec.updates.is_some()
            && !config.is_plan
            && asked.config.as_ref().is_none_or(|it| it == name)
    });
    if snapshot.configs.is_empty() {
        let named = asked.config.as_ref().map(|name| format!("{name} has no"));
        let subject = named.unwrap_or("no config has".to_owned());
        return Err(Error::Other(format!(
            "{subject} spec.updates, so nothing is known; add it, with mode: Audit for a report alone"
        )));
    }
    if asked.export {
        let sets = export::sets(cluster, &snapshot).await?;
        let yaml = serde_yaml::to_string(&sets).map_err(|error| Error::Other(error.to_string()))?;
        format.print(&sets, |_| {
            let mut page = Page::default();
            yaml.lines().for_each(|line| page.line([Tone::Plain.of(line)]));
            page
        });
        return Ok(ExitCode::SUCCESS);
    }
    format.print(&gather(cluster, snapshot, &asked.packages).await?, render::page);
    Ok(ExitCode::SUCCESS)
}

/// Reads what the nodes have reported for the snapshot's configs.
pub async fn gather(
    cluster: &Cluster,
    mut snapshot: Snapshot,
    packages: &[String],
) -> Result<View, Error> {
    snapshot.nodes = list_nodes(cluster, ListParams::default()).await?;
    // Equal reports are merged as they arrive, because a fleet's lists can have millions of lines.
    let tally = RefCell::new(Tally::new(&snapshot, packages));
    let add = |state| tally.borrow_mut().add(&state);
    cluster.list("HostStates", cluster.all::<HostState>(), ListParams::default(), add).await?;
    Ok(tally.into_inner().finish())
}
