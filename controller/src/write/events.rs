//! Events and their log lines. An Event follows a write that changed something, so a restart repeats none.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use hostconfig_crds::{
    conditions::{STALLED, api_time},
    config_status::HostConfigStatus,
    host_config::HostConfig,
    host_state::{HostState, HostStateSpec},
};
use hostconfig_text as text;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{self as core, Event, EventSource, ObjectReference};
use kube::{Api, Client, Resource, ResourceExt, api::ObjectMeta};
use tokio::sync::mpsc::{Sender, channel};
use tracing::{info, warn};

use super::{
    params::{MANAGER, post},
    rollout_changes::RolloutChanges,
};
use crate::{
    fleet::{Config, DRAIN_ANNOTATION, Node, NodePatch},
    request::send,
};

/// The most Events that may wait to be sent. Further Events are dropped.
const QUEUE: usize = 1024;
/// A new leader reports repairs up to this age. An Event is kept for longer, so its name prevents a duplicate.
const RECENT: Duration = Duration::from_secs(120);

const NORMAL: &str = "Normal";
const WARNING: &str = "Warning";

#[derive(Clone)]
pub struct Events {
    sender: Sender<Event>,
    rollout_changes: Arc<Mutex<RolloutChanges>>,
    /// The sequence and time of the last repair seen on each node that has had one.
    repairs: Arc<Mutex<HashMap<String, (u64, Timestamp)>>>,
}

impl Events {
    pub fn start(client: Client) -> Self {
        let (sender, mut receiver) = channel::<Event>(QUEUE);
        // The API server requires the Events of cluster-scoped objects to be in the `default` namespace.
        let api = Api::<Event>::namespaced(client, "default");
        tokio::spawn(async move {
            while let Some(event) = receiver.recv().await {
                let outcome = send(api.create(&post(), &event)).await;
                let (object, reason) =
                    (event.involved_object.name.as_deref(), event.reason.as_deref());
                let message = event.message.unwrap_or_default().replace('\n', " ");
                match outcome {
                    Ok(_) => info!(object, reason, "{message}"),
                    Err(repeated) if repeated.has_code(409) => {}
                    Err(it) => {
                        warn!(object, reason, error = it.to_string(), "can't record an Event")
                    }
                }
            }
        });
        Self { sender, rollout_changes: Arc::default(), repairs: Arc::default() }
    }

    pub(super) fn rollout_changes(&self) -> MutexGuard<'_, RolloutChanges> {
        lock(&self.rollout_changes)
    }

    /// Turns the repairs that an agent reports into Events, and notes its other changes.
    pub fn observe(&self, state: &HostState) {
        self.rollout_changes().record(state);
        let repairs = state.status.as_ref().map_or(&[][..], |status| &status.repairs);
        let Some(last) = repairs.last() else { return };
        let node = state.name_any();
        let seen = lock(&self.repairs).insert(node.clone(), (last.sequence, last.time.0));
        let recently = Timestamp::now().checked_sub(RECENT).unwrap_or_default();
        for repair in repairs {
            let (sequence, time) = (repair.sequence, repair.time.0);
            // A node that has lost its state counts from 1 again.
            if seen.map_or(time > recently, |seen| sequence > seen.0 || time > seen.1) {
                let object = reference::<HostState>(&node, &state.uid().unwrap_or_default());
                let (resource, action, config) = (&repair.resource, &repair.action, &repair.config);
                let message = format!("Repaired {resource} ({action}) for {config}");
                let identity = format!("repair-{sequence}-{:x}", time.as_second());
                self.emit(object, NORMAL, "Repaired", message, Some(identity));
            }
        }
    }

    /// Drops what is remembered about a deleted Node.
    pub fn forget(&self, node: &str) {
        lock(&self.repairs).remove(node);
        self.rollout_changes().forget(node);
    }

    pub(super) fn report_rollout(&self, name: &str, config: &Config, new: &HostConfigStatus) {
        if config.plan_copy.is_some() {
            return;
        }
        let old = &config.status;
        let emit = |kind, reason: &str, message| {
            self.emit(reference::<HostConfig>(name, &config.meta.uid), kind, reason, message, None);
        };
        if let Some(revision) = &new.update_revision
            && new.update_revision != old.update_revision
        {
            emit(NORMAL, "RolloutStarted", format!("Rolling out revision {revision}"));
        }
        let is_finished = |status: &HostConfigStatus| {
            status.current_revision.is_some() && status.current_revision == status.update_revision
        };
        if let Some(revision) = &new.current_revision
            && is_finished(new)
            && (!is_finished(old) || new.current_revision != old.current_revision)
        {
            let changes = self.rollout_changes().finish(name, revision);
            emit(NORMAL, "RolloutFinished", format!("Rolled out revision {revision}. {changes}"));
        }
        let stall =
            |it: &HostConfigStatus| it.main_condition().filter(|it| it.type_ == STALLED).cloned();
        if let Some(stall_now) = stall(new)
            && stall(old).is_none_or(|before| before.reason != stall_now.reason)
        {
            emit(WARNING, &stall_now.reason, stall_now.message);
        }
    }

    pub(super) fn report_drain(
        &self,
        name: &str,
        node: &Node,
        old: Option<&HostStateSpec>,
        new: &HostStateSpec,
    ) {
        let granted = |spec: &HostStateSpec| spec.drain.as_ref().map(|drain| drain.granted);
        let configs = Vec::from_iter(new.draining_configs().map(String::as_str)).join(", ");
        let object = || reference::<core::Node>(name, &node.meta.uid);
        let known = Vec::from_iter(old.iter().flat_map(|it| &it.hooks).flat_map(|it| &it.failed));
        for failure in new.hooks.iter().flat_map(|it| &it.failed).filter(|it| !known.contains(it)) {
            self.emit(object(), WARNING, "HookFailed", failure.message.clone(), None);
        }
        let transition = (old.and_then(granted), granted(new), &new.failed_drain);
        let (kind, reason, message) = match transition {
            (None, Some(false), _) => (NORMAL, "DrainStarted", format!("Draining for {configs}")),
            (Some(false), Some(true), _) => (NORMAL, "Drained", format!("Drained for {configs}")),
            (Some(false), None, Some(failed)) => (
                WARNING,
                if failed.by_hook { "HookFailed" } else { "DrainTimedOut" },
                failed.message.clone(),
            ),
            _ => return,
        };
        self.emit(object(), kind, reason, message, None);
    }

    pub(super) fn report_node_patch(&self, name: &str, node: &Node, patch: &NodePatch) {
        let emit = |reason, message: &str| {
            let object = reference::<core::Node>(name, &node.meta.uid);
            self.emit(object, NORMAL, reason, message.to_owned(), None);
        };
        if patch.cordon == Some(false) {
            emit("DrainEnded", "Uncordoned");
        } else if patch.annotations.get(DRAIN_ANNOTATION) == Some(&None) {
            emit("DrainEnded", "The cordon is not ours, and stays as it is");
        }
        if patch.lift_taint {
            emit("StartupTaintLifted", "Every config on the node is Ready");
        }
    }

    /// `identity` makes the Event's name repeatable, so that it can exist only once.
    fn emit(
        &self,
        object: ObjectReference,
        kind: &str,
        reason: &str,
        message: String,
        identity: Option<String>,
    ) {
        let now = Timestamp::now();
        let name = object.name.as_deref().unwrap_or_default();
        let prefix = name[..name.floor_char_boundary(180)].trim_end_matches(['.', '-']);
        let suffix = identity.unwrap_or_else(|| format!("{:x}", now.as_nanosecond()));
        let name = Some(format!("{prefix}.{suffix}"));
        let _ = self.sender.try_send(Event {
            metadata: ObjectMeta { name, ..ObjectMeta::default() },
            involved_object: object,
            type_: Some(kind.to_owned()),
            reason: Some(reason.to_owned()),
            message: Some(text::head(&text::printable(&message), 1000)),
            source: Some(EventSource { component: Some(MANAGER.to_owned()), host: None }),
            first_timestamp: Some(api_time(now)),
            last_timestamp: Some(api_time(now)),
            count: Some(1),
            ..Event::default()
        });
    }
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

fn reference<K: Resource<DynamicType = ()>>(name: &str, uid: &str) -> ObjectReference {
    ObjectReference {
        api_version: Some(K::api_version(&()).into_owned()),
        kind: Some(K::kind(&()).into_owned()),
        name: Some(name.to_owned()),
        uid: Some(uid.to_owned()),
        ..ObjectReference::default()
    }
}
