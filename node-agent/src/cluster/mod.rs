//! The pod's first process, and the only code that talks to Kubernetes. It passes orders to the
//! engine and the engine's reports back.

mod link;
mod metrics;
mod orders;
mod publish;
mod questions;
mod stand_in;
mod status;

use std::{
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use hostconfig_crds::{host_state::HostState, probes};
use kube::{Api, Client};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::{mpsc, watch},
};

use self::questions::Questions;
pub use self::stand_in::simulate_node;
use crate::protocol::{Report, ToEngine};

/// The client has no read timeout of its own.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);

pub struct Settings {
    pub node_name: String,
    pub namespace: String,
    pub probe_address: Option<SocketAddr>,
    pub scrape_ip: Option<IpAddr>,
    pub json_logs: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("can't start: {0}")]
    Start(#[from] std::io::Error),
    #[error("can't make a Kubernetes client: {0}")]
    Client(#[from] kube::Error),
    #[error("the engine has ended")]
    EngineEnded,
}

pub fn run(settings: Settings) -> Result<(), Error> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(serve(settings))
}

async fn serve(settings: Settings) -> Result<(), Error> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let client = connect(kube::Config::infer().await.map_err(kube::Error::InferConfig)?)?;
    let (to_engine, outbox) = mpsc::channel(4);
    let (report_sender, reports) = watch::channel(None);
    let questions = Questions::default();
    let (recorder, metrics) = watch::channel(metrics::Metrics::default());
    // Readiness doesn't depend on the API server: the agent works without it.
    let serve_probes = |listener: TcpListener| {
        let (probed, scraped) = (metrics.clone(), metrics.clone());
        let is_ready = move || probed.borrow().engine_answers();
        tokio::spawn(probes::serve(listener, is_ready, move || scraped.borrow().text()));
    };
    if let Some(address) = settings.probe_address {
        serve_probes(TcpListener::bind(address).await?);
        if let Some(ip) = settings.scrape_ip {
            // Monitoring is no reason to leave a host unmanaged.
            match TcpListener::bind((ip, address.port())).await {
                Ok(listener) => serve_probes(listener),
                Err(error) => {
                    tracing::warn!(%ip, %error, "can't listen for scrapes; going on without")
                }
            }
        }
    }

    tracing::info!(node = settings.node_name, version = env!("CARGO_PKG_VERSION"), "starting");
    let (node, namespace) = (&settings.node_name, &settings.namespace);
    // Shutting down changes nothing: the engine sees its socket close, and jobs go on without it.
    tokio::select! {
        result = link::run(&settings, outbox, report_sender, &questions, recorder) => result,
        () = relay(client, node, namespace, to_engine, reports, &questions) => Err(Error::EngineEnded),
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    }
}

fn connect(mut config: kube::Config) -> kube::Result<Client> {
    // The client's own retries are quick, and a fleet of them would swamp a busy API server.
    config.default_retry = false;
    Client::try_from(config)
}

/// Carries orders to the engine and its reports back. Ends only when the engine does.
async fn relay(
    client: Client,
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
        () = orders::follow(&states, &revisions, node, &to_engine, state_sender) => {}
        () = questions.answer(client, node, &to_engine) => {}
        () = publish::run(&states, node, reports, seen) => {}
    }
}

async fn request<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, String> {
    tokio::time::timeout(REQUEST_TIMEOUT, call)
        .await
        .map_err(|_| "the request timed out".to_owned())?
        .map_err(|error| error.to_string())
}

/// Spread out, so that a fleet doesn't come back to a restarted API server all at once.
fn backoff(failures: u32) -> Duration {
    let ceiling = Duration::from_secs(1 << failures.min(5)).min(Duration::from_secs(20));
    ceiling.mul_f64(0.25 + 0.75 * fastrand::f64())
}
