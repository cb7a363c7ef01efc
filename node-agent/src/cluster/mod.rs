//! The pod's first process, and the only code that talks to Kubernetes. It passes the node's spec to the
//! engine and the engine's reports back.

mod api;
mod contact;
mod delay;
mod delivery;
mod engine_process;
mod findings;
mod metrics;
mod node_spec;
mod publish;
mod questions;
mod relay;
mod settings;
mod status;
mod status_size;
mod watchdog;

use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::{mpsc, watch},
};

use self::{api::connect, questions::Questions, relay::relay, settings::Error};
pub use self::{relay::relay_without_host, settings::Settings};

pub fn run(settings: Settings, json_logs: bool) -> Result<(), Error> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(serve(settings, json_logs))
}

async fn serve(settings: Settings, json_logs: bool) -> Result<(), Error> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let config = kube::Config::infer().await.map_err(kube::Error::InferConfig)?;
    let client = connect(config.clone())?;
    let (to_engine, outbox) = mpsc::channel(4);
    let (report_sender, reports) = watch::channel(None);
    let own_pod = |name| contact::OwnPod { namespace: settings.namespace.clone(), name };
    let questions = Questions::new(settings.pod_name.clone().map(own_pod));
    let (recorder, metrics) = watch::channel(metrics::Metrics::default());
    // Readiness doesn't depend on the API server: the agent works without it.
    let serve_probes = |listener: TcpListener| {
        let [live, ready, scraped] = [(); 3].map(|()| metrics.clone());
        tokio::spawn(hostconfig_probes::serve_with_liveness(
            listener,
            move || !live.borrow().engine_is_hung(),
            move || ready.borrow().engine_answers(),
            move || scraped.borrow().text(),
        ));
    };
    if let Some(address) = settings.probe_address {
        serve_probes(TcpListener::bind(address).await?);
        if let Some(ip) = settings.scrape_ip {
            // A failure to serve metrics is no reason to leave the host unmanaged.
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
    // Shutting down changes nothing on the host. The engine exits when its socket closes, and jobs go on
    // without it.
    tokio::select! {
        result = engine_process::run(node, json_logs, outbox, report_sender, &questions, recorder) => result,
        () = relay((client, &config), node, namespace, to_engine, reports, &questions) => Err(Error::EngineEnded),
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    }
}
