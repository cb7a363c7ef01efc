//! Watching this node's HostState.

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
    sync::{mpsc, watch},
    time::{Instant, sleep_until},
};

use super::{api::backoff, courier::Courier};
use crate::model::protocol::ToEngine;

/// How long to wait for the API server at start-up, before going by a stored spec that may be old.
const FIRST_CONTACT: Duration = Duration::from_secs(10);

/// A watch that has died in silence is noticed only when it should have ended. Each agent picks its
/// own length, so that a fleet doesn't renew in step.
const WATCH_SECONDS: Range<u32> = 60..120;

/// A HostState that stays readable when a newer controller has written its spec.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = HostState)]
struct Unchecked {
    metadata: ObjectMeta,
    #[serde(default)]
    spec: serde_json::Value,
    #[serde(default)]
    status: serde_json::Value,
}

/// The HostState as last seen.
#[derive(Clone, PartialEq)]
pub struct Seen {
    pub uid: Option<String>,
    pub version: Option<String>,
    pub generation: i64,
    /// Or why this agent can't read it.
    pub spec: Result<HostStateSpec, String>,
    pub status: HostStateStatus,
}

impl From<Unchecked> for Seen {
    fn from(state: Unchecked) -> Self {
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

/// Ends only when the engine does.
pub async fn follow(
    states: &Api<HostState>,
    revisions: &Api<ControllerRevision>,
    node: &str,
    engine: &mpsc::Sender<ToEngine>,
    seen: watch::Sender<Option<Seen>>,
) {
    let mut events = pin!(watch_state(states, node));
    let mut courier = Courier::new(revisions, engine);
    let (mut watch_failures, mut fetch_failures) = (0, 0);
    let mut passed_on = None;
    // When to deliver again without an event: at first the stored spec, later a revision that failed.
    let mut due = Some(Instant::now() + FIRST_CONTACT);
    loop {
        let event = tokio::select! {
            event = events.next() => event,
            () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => None,
        };
        let is_retry = event.is_none();
        match event {
            Some(Err(error)) => {
                if watch_failures == 0 {
                    tracing::warn!(%error, "can't watch the HostState; enforcing what is known meanwhile");
                }
                watch_failures += 1;
                // A server that says our place in the watch has expired is up, and waits for a list.
                let expired = matches!(&error, watcher::Error::WatchError(it) if it.code == 410);
                let wake = Instant::now() + backoff(if expired { 0 } else { watch_failures + 1 });
                sleep_until(due.map_or(wake, |due| due.clamp(Instant::now().min(wake), wake)))
                    .await;
                continue;
            }
            Some(Ok(state)) => {
                watch_failures = 0;
                seen.send_replace(state.map(Seen::from));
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
                Some(Seen { generation, spec: Ok(spec), .. }) => {
                    courier.deliver(generation, spec).await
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

/// Each version of the node's HostState, or its absence.
fn watch_state(
    states: &Api<HostState>,
    node: &str,
) -> impl Stream<Item = watcher::Result<Option<Unchecked>>> {
    let config = watcher::Config::default()
        .fields(&format!("metadata.name={node}"))
        .timeout(fastrand::u32(WATCH_SECONDS));
    let mut listed = None;
    watcher::watcher(Api::all(states.clone().into_client()), config).filter_map(move |event| {
        std::future::ready(match event {
            Ok(Event::Init) => listed.take().and(None),
            Ok(Event::InitApply(state)) => listed.replace(state).and(None),
            Ok(Event::InitDone) => Some(Ok(listed.take())),
            Ok(Event::Apply(state)) => Some(Ok(Some(state))),
            Ok(Event::Delete(_)) => Some(Ok(None)),
            Err(error) => Some(Err(error)),
        })
    })
}
