//! Watches this node's HostState, and passes each new spec to the engine.

use std::{ops::Range, pin::pin, time::Duration};

use futures::{Stream, StreamExt};
use hostconfig_crds::host_state::{HostState, HostStateSpec, HostStateStatus};
use k8s_openapi::api::apps::v1::ControllerRevision;
use kube::{
    Api, Resource,
    api::ObjectMeta,
    runtime::watcher::{self, Event},
};
use serde::Deserialize;
use tokio::{
    sync::{Notify, mpsc, watch},
    time::{Instant, sleep_until},
};

use super::{api::backoff, delivery::Delivery};
use crate::model::protocol::ToEngine;

/// How long to wait for the API server at start-up, before going by a stored spec that may be old.
const FIRST_CONTACT: Duration = Duration::from_secs(10);

/// The range of a watch's timeout. A watch that has died silently is noticed only at its timeout. Each agent
/// picks a random value, so that a fleet doesn't renew its watches all at once.
const WATCH_SECONDS: Range<u32> = 60..120;

/// A HostState that stays readable when a newer controller has written its spec.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = HostState)]
struct RawState {
    metadata: ObjectMeta,
    #[serde(default)]
    spec: serde_json::Value,
    #[serde(default)]
    status: serde_json::Value,
}

#[derive(Clone, PartialEq)]
pub struct WatchedState {
    pub uid: Option<String>,
    pub version: Option<String>,
    pub generation: i64,
    /// The spec, or the reason why this agent can't read it.
    pub spec: Result<HostStateSpec, String>,
    pub status: HostStateStatus,
}

impl From<RawState> for WatchedState {
    fn from(state: RawState) -> Self {
        Self {
            uid: state.metadata.uid,
            version: state.metadata.resource_version,
            generation: state.metadata.generation.unwrap_or_default(),
            spec: serde_json::from_value::<Option<HostStateSpec>>(state.spec)
                .map(Option::unwrap_or_default)
                .map_err(|error| error.to_string()),
            status: serde_json::from_value(state.status).unwrap_or_default(),
        }
    }
}

/// Runs until the engine ends.
pub async fn follow(
    states: &Api<HostState>,
    revisions: &Api<ControllerRevision>,
    node: &str,
    engine: &mpsc::Sender<ToEngine>,
    seen: watch::Sender<Option<WatchedState>>,
    network_probed: &Notify,
) {
    let mut events = pin!(watch_state(states, node));
    let mut delivery = Delivery::new(revisions, engine);
    let (mut watch_failures, mut fetch_failures) = (0, 0);
    let mut passed_on = None;
    // The time at which to act without an event. At first that is to fall back to the stored spec, and later
    // to fetch a missing revision again.
    let mut due = Some(Instant::now() + FIRST_CONTACT);
    loop {
        let event = tokio::select! {
            event = events.next() => event,
            // A new stateful firewall knows nothing of the open watch, and silently drops its events.
            () = network_probed.notified() => {
                events.set(watch_state(states, node));
                continue;
            }
            () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => None,
        };
        let is_retry = event.is_none();
        match event {
            Some(Err(error)) => {
                if watch_failures == 0 {
                    tracing::warn!(%error, "can't watch the HostState; enforcing what is known meanwhile");
                }
                watch_failures += 1;
                // A server that says that our resource version has expired is up, so the next list needs no
                // long wait.
                let expired = matches!(&error, watcher::Error::WatchError(it) if it.code == 410);
                let wake = Instant::now() + backoff(if expired { 0 } else { watch_failures + 1 });
                sleep_until(due.map_or(wake, |due| due.clamp(Instant::now().min(wake), wake)))
                    .await;
                continue;
            }
            Some(Ok(state)) => {
                watch_failures = 0;
                seen.send_replace(state.map(WatchedState::from));
            }
            None if passed_on.is_none() => {
                due = None;
                let Ok(()) = engine.send(ToEngine::Offline).await else { return };
                continue;
            }
            None => {}
        }
        let state = seen.borrow().clone();
        let version = Some(state.as_ref().map(|state| (state.uid.clone(), state.generation)));
        if version != passed_on || is_retry {
            passed_on = version;
            let delivered = match state {
                Some(WatchedState { generation, spec: Ok(spec), .. }) => {
                    delivery.deliver(generation, spec).await
                }
                Some(_) => engine.send(ToEngine::Offline).await.map(|()| true),
                None => engine.send(ToEngine::Freeze).await.map(|()| true),
            };
            let Ok(complete) = delivered else { return };
            fetch_failures = if complete { 0 } else { fetch_failures + 1 };
            due = (!complete).then(|| Instant::now() + backoff(fetch_failures));
        }
    }
}

/// Yields each version of the node's HostState, or `None` while there is no such object.
fn watch_state(
    states: &Api<HostState>,
    node: &str,
) -> impl Stream<Item = watcher::Result<Option<RawState>>> {
    let config = watcher::Config::default()
        .fields(&format!("metadata.name={node}"))
        .timeout(fastrand::u32(WATCH_SECONDS));
    let mut listed = None;
    watcher::watcher(Api::all(states.clone().into_client()), config).filter_map(move |event| {
        std::future::ready(match event {
            Ok(Event::Init) => {
                listed = None;
                None
            }
            Ok(Event::InitApply(state)) => {
                listed = Some(state);
                None
            }
            Ok(Event::InitDone) => Some(Ok(listed.take())),
            Ok(Event::Apply(state)) => Some(Ok(Some(state))),
            Ok(Event::Delete(_)) => Some(Ok(None)),
            Err(error) => Some(Err(error)),
        })
    })
}
