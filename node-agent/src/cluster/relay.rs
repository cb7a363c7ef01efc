//! Carries the node's spec to the engine, and the engine's reports back.

use hostconfig_crds::host_state::HostState;
use kube::{Api, Client};
use tokio::sync::{mpsc, watch};

use super::{api::connect, node_spec, publish, questions::Questions};
use crate::model::protocol::{Report, ToEngine};

/// Runs until the engine ends.
pub async fn relay(
    (client, config): (Client, &kube::Config),
    node: &str,
    namespace: &str,
    to_engine: mpsc::Sender<ToEngine>,
    reports: watch::Receiver<Option<Report>>,
    questions: &Questions,
) {
    let states: Api<HostState> = Api::all(client.clone());
    let revisions = Api::namespaced(client.clone(), namespace);
    let (state_sender, seen) = watch::channel(None);
    tokio::select! {
        () = node_spec::follow(&states, &revisions, node, &to_engine, state_sender, &questions.network_probed) => {}
        () = questions.answer(client, config, node, &to_engine) => {}
        () = publish::run(&states, node, reports, seen) => {}
    }
}

/// Relays for an engine that asks no questions, such as the fake one of the fleet benchmark.
pub async fn relay_without_host(
    config: kube::Config,
    node: &str,
    namespace: &str,
    to_engine: mpsc::Sender<ToEngine>,
    reports: watch::Receiver<Option<Report>>,
) -> kube::Result<()> {
    let client = connect(config.clone())?;
    relay((client, &config), node, namespace, to_engine, reports, &Questions::default()).await;
    Ok(())
}
