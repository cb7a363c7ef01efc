//! `retry`, `pause` and `resume`.

use std::{collections::BTreeSet, process::ExitCode, time::Duration};

use clap::Args;
use hostconfig_crds::{
    PAUSED_ANNOTATION, RETRY_ANNOTATION, host_config::HostConfig, host_state::EVERY_CONFIG,
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde_json::json;

use crate::{
    cluster::{self, Cluster, Error, retry_conflicts},
    done::{Done, report},
    page::Format,
    snapshot::{Config, Snapshot},
    wait,
};

const TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Args)]
pub struct Scope {
    /// The configs; with --node, all of them if left out
    #[arg(value_name = "CONFIG", required_unless_present = "node")]
    #[arg(value_parser = cluster::config_name)]
    configs: Vec<String>,
    /// Only on this node
    #[arg(long, value_parser = cluster::node_name)]
    node: Option<String>,
}

pub async fn retry(cluster: &Cluster, names: &[String], format: Format) -> Result<ExitCode, Error> {
    let snapshot = with_configs(cluster, names).await?;
    let patch = json!({"metadata": {"annotations": {RETRY_ANNOTATION: Timestamp::now()}}});
    each_config(names, format, async |name| {
        cluster.patch::<HostConfig>(name, patch.clone()).await?;
        let suspended = snapshot.configs[name].spec.suspend;
        Ok(if suspended { "is paused, and retries once it is resumed" } else { "retry requested" })
    })
    .await
}

pub async fn pause(
    cluster: &Cluster,
    Scope { configs, node }: &Scope,
    pausing: bool,
    format: Format,
) -> Result<ExitCode, Error> {
    if let Some(node) = node {
        // Check the names only when pausing, so that the pause of a deleted config can still be lifted.
        if pausing && !configs.is_empty() {
            with_configs(cluster, configs).await?;
        }
        let result = retry_conflicts(async || pause_node(cluster, node, configs, pausing).await);
        return Ok(report(vec![Done::to_node(node, result.await?)], format));
    }
    let snapshot = with_configs(cluster, configs).await?;
    each_config(configs, format, async |name| {
        let config = &snapshot.configs[name];
        if config.spec.suspend == pausing && !config.unreadable {
            return Ok(pause_result(config, pausing, false));
        }
        let patch = json!({"spec": {"suspend": pausing.then_some(true)}});
        cluster.patch::<HostConfig>(name, patch).await?;
        let is_seen = |config: &Config| config.condition_for_spec().is_some();
        match wait::for_config(cluster, name, TIMEOUT, is_seen).await {
            Ok(after) => Ok(pause_result(&after, pausing, true)),
            // The read fails if the user may only patch configs, or if resuming has let a deletion finish.
            Err(_) => Ok(if pausing { "paused" } else { "resumed" }),
        }
    })
    .await
}

/// The message for a pause or resume. Nodes learn of a pause only through the controller.
fn pause_result(config: &Config, pausing: bool, is_changed: bool) -> &'static str {
    let is_seen = config.condition_for_spec().is_some();
    let has_paused_nodes = config.status.nodes.as_ref().is_some_and(|counts| counts.paused > 0);
    match (pausing, is_changed) {
        (true, _) if !is_seen => {
            "is paused once the controller sees this; until then its nodes go on"
        }
        (true, true) => "paused",
        (true, false) => "is already paused",
        (false, true) if !is_seen => "is resumed once the controller sees this",
        (false, true) => "resumed",
        (false, false) if has_paused_nodes => {
            "is not paused, but some of its nodes are; see: kubectl hostconfig status"
        }
        (false, false) => "is not paused",
    }
}

/// Reads the configs, and fails if any of the names does not exist.
async fn with_configs(cluster: &Cluster, names: &[String]) -> Result<Snapshot, Error> {
    let snapshot = Snapshot::of_configs(cluster).await?;
    match names.iter().find(|name| !snapshot.configs.contains_key(*name)) {
        Some(name) => Err(Error::no_such("HostConfig", name, snapshot.configs.keys())),
        None => Ok(snapshot),
    }
}

/// Runs `act` on each config, and reports what was done even if an error stops the loop.
async fn each_config(
    names: &[String],
    format: Format,
    act: impl AsyncFn(&str) -> Result<&'static str, Error>,
) -> Result<ExitCode, Error> {
    let mut done = Vec::new();
    let all = async {
        for name in names {
            done.push(Done::to_config(name, act(name).await?.to_owned()));
        }
        Ok(())
    };
    let outcome = all.await;
    let code = report(done, format);
    outcome.map(|()| code)
}

async fn pause_node(
    cluster: &Cluster,
    name: &str,
    configs: &[String],
    pausing: bool,
) -> Result<String, Error> {
    let Some(node) = cluster.send("get the Node", cluster.all::<Node>().get_opt(name)).await?
    else {
        return Err(cluster.no_such::<Node>(name).await);
    };
    let old = node.annotations().get(PAUSED_ANNOTATION).map_or("", String::as_str);
    let new = edited(old, configs, pausing).map_err(Error::Other)?;
    let patch = json!({"metadata": {
        "resourceVersion": node.resource_version(),
        "annotations": {PAUSED_ANNOTATION: Some(&new).filter(|new| !new.is_empty())},
    }});
    cluster.patch::<Node>(name, patch).await?;
    // Ignore an error here: the pause is set even if the user may not read the HostState.
    if pausing && let Ok(false) = wait::for_pauses(cluster, name, TIMEOUT, &listed(&new)).await {
        return Ok("is paused once the controller sees this; until then it goes on".into());
    }
    Ok(match (old, new.as_str()) {
        ("", "") => {
            "has no pause in the cluster; if it is still paused, remove /etc/hostconfig/paused on the host".into()
        }
        (_, "") => "resumed".into(),
        (_, EVERY_CONFIG) => "paused".into(),
        (_, names) if pausing => format!("paused for {names}"),
        (_, names) => format!("is still paused for {names}"),
    })
}

fn listed(annotation: &str) -> BTreeSet<&str> {
    annotation.split(',').map(str::trim).filter(|name| !name.is_empty()).collect()
}

/// The new value of the pause annotation. An empty string means that the annotation is removed.
fn edited(old: &str, configs: &[String], pausing: bool) -> Result<String, String> {
    let mut paused = listed(old);
    match (pausing, configs.is_empty(), paused.contains(EVERY_CONFIG)) {
        (true, true, _) | (true, _, true) => return Ok(EVERY_CONFIG.to_owned()),
        (true, false, false) => paused.extend(configs.iter().map(String::as_str)),
        (false, true, _) => paused.clear(),
        (false, false, false) => paused.retain(|name| !configs.iter().any(|it| it == name)),
        (false, false, true) => {
            return Err("the node is paused as a whole; name no config to resume it".into());
        }
    }
    Ok(Vec::from_iter(paused).join(","))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        fixture::{condition, fleet},
        released,
    };

    #[test]
    fn a_pause_is_not_claimed_before_the_controller_has_seen_it() {
        let mut snapshot = fleet(0);
        let status = json!({"conditions": [condition("Reconciling", "NodePaused", "")], "nodes": {"paused": 1}});
        snapshot.add_config("web", json!({"allNodes": true}), status);
        let config = snapshot.configs.get_mut("web").unwrap();
        assert_eq!(pause_result(config, true, true), "paused");
        assert!(pause_result(config, false, false).contains("some of its nodes are"));
        config.generation += 1;
        assert!(pause_result(config, true, true).contains("once the controller sees this"));
    }

    #[test]
    fn the_json_only_adds_to_what_each_release_printed() {
        for release in released::releases() {
            let new = json!([Done::to_config("halted", "retry requested".into())]);
            released::assert_only_adds(&released::json(&release, "retry.json"), &new);
        }
    }

    #[test]
    fn one_pause_never_lifts_another() {
        let web = ["web".to_owned()];
        assert_eq!(edited("db, ntp", &web, true).unwrap(), "db,ntp,web");
        assert_eq!(edited("*", &web, true).unwrap(), "*");
        assert_eq!(edited("db", &[], true).unwrap(), "*");
        assert_eq!(edited("db,web", &web, false).unwrap(), "db");
        assert_eq!(edited("db,*", &[], false).unwrap(), "");
        assert!(edited("*", &web, false).is_err());
    }
}
