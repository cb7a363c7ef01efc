//! Rolls HostConfigs out to nodes. Watches feed a snapshot ([`fleet`]), a pure function turns the snapshot into
//! a plan ([`decide`]), and one loop writes the plan. Both modules are public for the tests and the benchmark.

pub mod decide;
mod error;
pub mod fleet;
mod key;
mod leader;
mod metrics;
mod options;
mod reconcile;
mod request;
mod sources;
mod uninstall;
mod watch;
mod write;

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use hostconfig_probes as probes;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::watch::channel,
    task::LocalSet,
};
use tracing::info;

pub use self::{error::Error, options::Options};
use self::{leader::Election, metrics::Metrics, options::Command, reconcile::Reconciler};

/// How long a pass may go on after the signal to stop.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(8);

pub async fn run(options: Options) -> Result<(), Error> {
    let mut config = kube::Config::infer().await?;
    config.connect_timeout = Some(Duration::from_secs(5));
    config.read_timeout = Some(watch::SILENCE_LIMIT);
    // Each caller handles its own refusals. For an eviction, for example, 429 is a normal answer.
    config.default_retry = false;
    if let Some(namespace) = &options.namespace {
        config.default_namespace.clone_from(namespace);
    }
    let client = kube::Client::try_from(config).map_err(Error::Connect)?;
    if let Some(Command::ReleaseFinalizers) = options.command {
        return uninstall::release_finalizers(client).await;
    }

    let mut stop = stop_signal()?;
    let mut election = Election::new(client.clone(), options.identity());
    let metrics = Arc::new(Metrics::new());
    if let Some(address) = options.probe_address {
        let listener = listen(address).await.map_err(Error::Listen)?;
        let (contact, metrics) = (election.contact(), metrics.clone());
        // A standby replica counts as ready too, or a rolling update could never finish.
        let is_ready = move || contact.load(Ordering::Relaxed);
        tokio::spawn(probes::serve(listener, is_ready, move || metrics.text()));
    }
    info!(version = env!("CARGO_PKG_VERSION"), "waiting to lead");
    tokio::select! {
        () = election.win() => info!("leading"),
        _ = stop.changed() => return Ok(()),
    }

    metrics.lead();

    let mut deadline = stop.clone();
    let work = async {
        let key = key::load(client.clone()).await.map_err(Error::Key)?;
        let reconciler = Reconciler::new(client, key, &options, metrics);
        // Gates and evictions are tasks of this set, so they end when this replica stops leading.
        Ok::<_, Error>(LocalSet::new().run_until(reconciler.run(stop)).await)
    };
    let overdue = async {
        let _ = deadline.changed().await;
        tokio::time::sleep(SHUTDOWN_GRACE).await;
    };
    let settled = tokio::select! {
        biased;
        () = election.hold() => return Err(Error::LostLease),
        settled = work => settled?,
        () = overdue => false,
    };
    // If a write may still arrive, keep the Lease, so that the next leader waits for it to expire.
    if settled {
        election.resign().await;
    }
    info!("stopped");
    Ok(())
}

/// Binds the address. `[::]` falls back to `0.0.0.0` on a kernel without IPv6.
async fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    match TcpListener::bind(address).await {
        Err(_) if address.ip().is_unspecified() => {
            TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port())).await
        }
        bound => bound,
    }
}

fn stop_signal() -> Result<tokio::sync::watch::Receiver<()>, Error> {
    let mut terminate = signal(SignalKind::terminate()).map_err(Error::Signals)?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(Error::Signals)?;
    let (sender, receiver) = channel(());
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        sender.send_replace(());
    });
    Ok(receiver)
}
