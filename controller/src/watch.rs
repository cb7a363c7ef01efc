//! The watches. Each watch summarises its objects as they arrive, so that a full list is never in memory.

use std::{collections::BTreeMap, fmt::Debug, pin::pin, sync::Arc, time::Duration};

use futures::StreamExt;
use hostconfig_crds::{host_state::HostState, revision::SourceKind};
use jiff::Timestamp;
use k8s_openapi::api::{
    apps::v1::ControllerRevision,
    core::v1::{self as core, ConfigMap, Secret},
};
use kube::{
    Api, Client, Resource, ResourceExt,
    core::DeserializeGuard,
    runtime::{
        WatchStreamExt,
        watcher::{self, Event},
    },
};
use serde::de::DeserializeOwned;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tracing::warn;

use crate::{
    fleet::{AgentPod, Change, Config, Meta, Node, State, StoredRevision},
    options::Options,
    request::{configs, describe},
    sources::Source,
    write::{Events, MANAGED_BY},
};

const WATCH_SECONDS: u32 = 60;
/// A connection counts as dead if it is silent for longer than one whole watch.
pub const SILENCE_LIMIT: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 15);
const PAGE: u32 = 100;

pub enum Update {
    Config(Box<Change<Config>>),
    Revision(Change<StoredRevision>),
    Node(Change<Node>),
    State(Box<Change<State>>),
    Agent(Change<AgentPod>),
    Source(SourceKind, Change<Source>),
    /// Every watch has delivered its first list.
    Synced,
}

pub type Updates = UnboundedReceiver<Update>;

/// Starts the watches. `key_id` is the id of the controller's public key.
pub fn start(client: &Client, key_id: String, options: &Options, events: Events) -> Updates {
    let startup_taint = options.startup_taint.as_deref().map(Arc::<str>::from);
    let (updates, receiver) = unbounded_channel();
    let (unsynced, mut synced) = unbounded_channel();
    let feed = Feed { updates: updates.clone(), unsynced: Some(unsynced) };
    let all = || watcher::Config::default().timeout(WATCH_SECONDS).page_size(PAGE);

    feed.watch(configs(client.clone()), all(), Config::from, |it| Update::Config(it.into()));
    feed.watch(
        Api::<ControllerRevision>::default_namespaced(client.clone()),
        all().page_size(10).labels(&format!("{}={}", MANAGED_BY.0, MANAGED_BY.1)),
        move |revision| StoredRevision::summarize(revision, &key_id),
        Update::Revision,
    );
    let summarize = move |node| Node::seen(node, startup_taint.clone());
    feed.watch(Api::<core::Node>::all(client.clone()), all(), summarize, Update::Node);
    let summarize = move |state: DeserializeGuard<HostState>| {
        if let Ok(state) = &state.0 {
            events.observe(state);
        }
        State::summarize(state, Timestamp::now())
    };
    feed.watch(Api::all(client.clone()), all(), summarize, |it| Update::State(it.into()));
    if let Some(selector) = &options.agent_pods {
        let pods = Api::<core::Pod>::default_namespaced(client.clone());
        feed.watch(pods, all().labels(selector), AgentPod::from, Update::Agent);
    }
    let config_maps = Api::<ConfigMap>::default_namespaced(client.clone());
    feed.watch(config_maps, all(), Source::from, |it| Update::Source(SourceKind::ConfigMap, it));
    let secrets = Api::<Secret>::default_namespaced(client.clone());
    let without_helm = all().fields("type!=helm.sh/release.v1");
    feed.watch(secrets, without_helm, Source::from, |it| Update::Source(SourceKind::Secret, it));

    tokio::spawn(async move {
        synced.recv().await;
        let _ = updates.send(Update::Synced);
    });
    receiver
}

#[derive(Clone)]
struct Feed {
    updates: UnboundedSender<Update>,
    /// Each watch drops this unused sender after its first list, so the channel closes when all are synced.
    unsynced: Option<UnboundedSender<()>>,
}

impl Feed {
    fn watch<K, T>(
        &self,
        api: Api<K>,
        config: watcher::Config,
        mut summarize: impl FnMut(K) -> T + Send + 'static,
        wrap: fn(Change<T>) -> Update,
    ) where
        K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
        T: Send + 'static,
    {
        let mut feed = self.clone();
        let resource = api.resource_url().rsplit('/').next().unwrap_or_default().to_owned();
        tokio::spawn(async move {
            let mut stream = pin!(watcher::watcher(api, config).default_backoff());
            let (mut asked, mut listed) = (Timestamp::now(), BTreeMap::new());
            while let Some(event) = stream.next().await {
                let change = match event {
                    Ok(Event::Init) => {
                        (asked, listed) = (Timestamp::now(), BTreeMap::new());
                        continue;
                    }
                    Ok(Event::InitApply(object)) => {
                        listed.insert(object.name_any(), summarize(object));
                        continue;
                    }
                    Ok(Event::InitDone) => Change::Listed(asked, std::mem::take(&mut listed)),
                    Ok(Event::Apply(object)) => Change::Seen(object.name_any(), summarize(object)),
                    Ok(Event::Delete(object)) => {
                        Change::Deleted(object.name_any(), Meta::of(object.meta()).version)
                    }
                    Err(error) => {
                        warn!(resource, error = explain(&error), "can't watch; retrying");
                        continue;
                    }
                };
                if feed.updates.send(wrap(change)).is_err() {
                    return;
                }
                feed.unsynced.take();
            }
        });
    }
}

fn explain(error: &watcher::Error) -> String {
    use watcher::Error::{InitialListFailed, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(cause) | WatchStartFailed(cause) | WatchFailed(cause) => describe(cause),
        other => other.to_string(),
    }
}
