//! Writes for one node: its HostState, and then its Node.

use std::collections::BTreeSet;

use hostconfig_crds::host_state::{Assignment, HostState, HostStateSpec};
use jiff::Timestamp;
use k8s_openapi::{api::core::v1 as core, apimachinery::pkg::apis::meta::v1::OwnerReference};
use kube::{
    Api,
    api::{DeleteParams, Patch, Preconditions},
    core::DeserializeGuard,
};
use tracing::warn;

use super::{
    pace::Job,
    params::{concurrently, patching, post},
    patch,
    writer::Writer,
};
use crate::{
    decide::{HostWrite, StateWrite},
    fleet::{Change, Fleet, Node, NodePatch, State},
    request::{Failure, send},
};

/// Limits the writes of one pass, so that the snapshot stays fresh and watch events don't pile up. The limit
/// grows with the plan, because the next pass must decide the remaining writes again.
fn writes_per_pass(planned: usize) -> usize {
    (planned / 8).clamp(128, 512)
}

/// The result of one node's writes. For an object, `None` means unknown and `Some(None)` means deleted.
#[derive(Default)]
struct WriteResult {
    state: Option<Option<State>>,
    node: Option<Option<Node>>,
    unconfirmed_state: Option<Box<HostStateSpec>>,
    unconfirmed_node: Option<NodePatch>,
    error: Option<String>,
}

impl Writer {
    pub(super) async fn write_hosts(&mut self, writes: Vec<HostWrite>, fleet: &mut Fleet) {
        let wanted: BTreeSet<&String> = writes.iter().map(|write| &write.name).collect();
        fleet.refused_hosts.retain(|name, _| wanted.contains(name));
        let limit = writes_per_pass(writes.len());
        let due = writes.into_iter().filter(|write| self.pace.is_due(Job::Host, &write.name));
        let due: Vec<HostWrite> = due.take(limit).collect();
        let write = async |it: HostWrite| (it.name.clone(), self.write_host(it, fleet).await);
        let results = concurrently(due.into_iter().map(write)).await;

        let now = Timestamp::now();
        for (name, result) in results {
            if let Some(state) = result.state {
                fleet.unconfirmed_states.remove(&name);
                fleet.update_states(Change::Answered(name.clone(), state), now);
            }
            if let Some(node) = result.node {
                fleet.unconfirmed_nodes.remove(&name);
                fleet.update_nodes(Change::Answered(name.clone(), node), now);
            }
            let (state, node) = (result.unconfirmed_state, result.unconfirmed_node);
            fleet.unconfirmed_states.extend(state.map(|spec| (name.clone(), *spec)));
            fleet.unconfirmed_nodes.extend(node.map(|patch| (name.clone(), patch)));
            if let Some(error) = result.error {
                self.pace.failed(Job::Host, &name);
                if fleet.refused_hosts.get(&name) != Some(&error) {
                    warn!(node = name, "{error}");
                }
                fleet.refused_hosts.insert(name, error);
            } else {
                self.pace.succeeded(Job::Host, &name);
                fleet.refused_hosts.remove(&name);
            }
        }
    }

    async fn write_host(&self, write: HostWrite, fleet: &Fleet) -> WriteResult {
        let mut result = WriteResult::default();
        let (name, Some(node)) = (&write.name, fleet.nodes.get(&write.name)) else { return result };
        if let Some(state) = write.state
            && !self.write_state(name, node, state, fleet, &mut result).await
        {
            return result;
        }
        if let Some(patch) = &write.node {
            self.write_node(name, node, patch, &mut result).await;
        }
        result
    }

    /// Returns whether the HostState was written.
    async fn write_state(
        &self,
        name: &str,
        node: &Node,
        write: StateWrite,
        fleet: &Fleet,
        result: &mut WriteResult,
    ) -> bool {
        let api = Api::<HostState>::all(self.client.clone());
        let old = fleet.states.get(name);
        let outcome = match (&write, old) {
            (StateWrite::Put(spec), Some(old)) => {
                let operations = patch::state(old, &self.sealed(name, spec, Some(old), fleet));
                send(api.patch(name, &patching(), &patch::json_patch(operations))).await.map(Some)
            }
            (StateWrite::Put(spec), None) => {
                let mut state = HostState::new(name, self.sealed(name, spec, None, fleet));
                state.metadata.owner_references = Some(vec![OwnerReference {
                    api_version: "v1".to_owned(),
                    kind: "Node".to_owned(),
                    name: name.to_owned(),
                    uid: node.meta.uid.clone(),
                    ..OwnerReference::default()
                }]);
                send(api.create(&post(), &state)).await.map(Some)
            }
            (StateWrite::Delete, _) => {
                let uid = old.map(|old| old.meta.uid.clone());
                let only_that = Preconditions { uid, resource_version: None };
                let params = DeleteParams::default().preconditions(only_that);
                send(api.delete(name, &params)).await.map(|_| None)
            }
        };
        let failure = match outcome {
            Ok(state) => {
                if let Some(state) = &state {
                    let before = old.or(fleet.lost.get(name)).map(|old| &old.spec);
                    self.events.report_drain(name, node, before, &state.spec);
                }
                let summarize =
                    |state| State::summarize(DeserializeGuard(Ok(state)), Timestamp::now());
                result.state = Some(state.map(summarize));
                return true;
            }
            Err(failure) => failure,
        };

        result.error =
            Some(format!("can't write its HostState: {failure}; see: kubectl hostconfig doctor"));
        if let (Failure::Unanswered(_), StateWrite::Put(spec)) = (&failure, write) {
            result.unconfirmed_state = Some(spec);
        } else if let Ok(live) = send(Api::all(self.client.clone()).get_opt(name)).await {
            let live = live.map(|state| State::summarize(state, Timestamp::now()));
            // A refusal is not an error if the snapshot was stale. The next pass decides again.
            if live.as_ref().map(State::precondition) != old.map(State::precondition) {
                result.error = None;
            }
            result.state = Some(live);
        }
        false
    }

    /// Fills in the ciphertext of each key that the HostState does not have yet.
    fn sealed(
        &self,
        name: &str,
        spec: &HostStateSpec,
        old: Option<&State>,
        fleet: &Fleet,
    ) -> HostStateSpec {
        let agent = old.or(fleet.lost.get(name)).and_then(|state| state.agent.as_ref());
        let is_stored = |new: &Assignment| {
            old.iter().flat_map(|old| &old.spec.assignments).any(|it| {
                (&it.id, &it.sealed_key, &it.sealed_for)
                    == (&new.id, &new.sealed_key, &new.sealed_for)
            })
        };
        let mut spec = spec.clone();
        let with_key = spec.assignments.iter_mut().filter(|it| it.sealed_key.is_some());
        for entry in with_key.filter(|it| !is_stored(it)) {
            let secrets = fleet.revisions.get(&entry.revision).and_then(|it| it.secrets.as_ref());
            match secrets.zip(agent).map(|(it, agent)| it.key_for(&agent.public_key, &self.key)) {
                Some(Ok(key)) => entry.sealed_key = Some(key),
                // Write the empty key, which the agent reports. Without a key, every pass would try again.
                Some(Err(error)) => warn!(node = name, config = entry.config, %error, "can't seal"),
                None => entry.sealed_key = None,
            }
        }
        spec
    }

    async fn write_node(
        &self,
        name: &str,
        old: &Node,
        patch: &NodePatch,
        result: &mut WriteResult,
    ) {
        let api = Api::<core::Node>::all(self.client.clone());
        let merge = Patch::Merge(patch::node(old, patch));
        let summarize = |node| Node::seen(node, old.other_startup_taint.clone());
        let failure = match send(api.patch(name, &patching(), &merge)).await {
            Ok(node) => {
                self.events.report_node_patch(name, old, patch);
                result.node = Some(Some(summarize(node)));
                return;
            }
            Err(failure) => failure,
        };
        result.error =
            Some(format!("can't write its Node: {failure}; see: kubectl hostconfig doctor"));
        if let Failure::Unanswered(_) = failure {
            result.unconfirmed_node = Some(patch.clone());
        } else if let Ok(live) = send(api.get_opt(name)).await {
            if failure.has_code(409) || live.is_none() {
                result.error = None;
            }
            result.node = Some(live.map(summarize));
        }
    }
}
