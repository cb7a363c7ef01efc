//! Evicts pods: from each node that is being drained, by the rules of `kubectl drain`, and failed agent pods.

use std::{collections::HashSet, time::Duration};

use futures::{StreamExt, stream};
use hostconfig_crds::eviction::{
    DO_NOT_DISRUPT, Policy, Verdict, forbids_disruption, is_finished, name, verdict,
};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, EvictParams, ListParams, Preconditions},
};
use tracing::warn;

use super::{
    pace::Job,
    params::{CONCURRENCY, concurrently},
    volumes,
    writer::Writer,
};
use crate::{
    fleet::{Agents, Eviction, Fleet},
    request::{Failure, send},
};

/// The pause before each round. The first round waits too, to find a pod that was bound just before the cordon.
const BETWEEN_ROUNDS: Duration = Duration::from_secs(1);
/// The pause while a drain waits for a pod, which may run for days.
const WHILE_WAITING: Duration = Duration::from_secs(5);
/// A storage driver that is stuck must not keep the node drained for longer than this.
const TIME_TO_DETACH: SignedDuration = SignedDuration::from_mins(2);

impl Writer {
    /// Stops the rounds of drains that have ended. `nodes` are those that are still to be emptied.
    pub(super) fn cancel_evictions(&mut self, nodes: &[String], fleet: &Fleet) {
        self.eviction_rounds
            .keep_only(|node, began| nodes.contains(node) && *began == drain_start(fleet, node));
    }

    pub(super) fn start_evictions(&mut self, nodes: &[String], fleet: &mut Fleet) {
        fleet.evictions.retain(|node, _| nodes.contains(node));
        fleet.waited_until.retain(|node, _| nodes.contains(node));
        for node in nodes {
            if !fleet.evictions.contains_key(node) {
                fleet.evictions.insert(node.clone(), Eviction::Starting);
                self.pace.pause(Job::Evict, node, BETWEEN_ROUNDS);
            }
            // A round that can't start now is not lost: the end of any other round triggers another pass.
            let is_busy = self.eviction_rounds.is_running(node)
                || self.eviction_rounds.count() >= CONCURRENCY;
            if is_busy || !self.pace.is_due(Job::Evict, node) {
                continue;
            }
            let evictor =
                Evictor { client: self.client.clone(), policy: self.policy_for(node, fleet) };
            let (name, began) = (node.clone(), drain_start(fleet, node));
            self.eviction_rounds.start(node, began, async move {
                let outcome = evictor.round(&name, began).await;
                outcome.unwrap_or_else(|it| Eviction::Blocked(format!("can't list its pods: {it}")))
            });
        }
    }

    fn policy_for(&self, node: &str, fleet: &Fleet) -> Policy {
        let of_config = |name: &String| match fleet.configs.get(name) {
            Some(config) => self.eviction.overridden_by(&config.spec.rollout.drain),
            None => self.eviction.clone(),
        };
        let configs = fleet.states.get(node).into_iter().flat_map(|it| it.spec.draining_configs());
        configs.map(of_config).reduce(Policy::shared_with).unwrap_or_else(|| self.eviction.clone())
    }

    /// Removes the failed agent pods that a reboot has left, so that the DaemonSet replaces them at once.
    /// The API server deletes a failed pod that is evicted, whatever a PodDisruptionBudget says.
    pub(super) async fn remove_stranded_agents(&mut self, agents: &mut Agents) {
        let api = Api::<Pod>::default_namespaced(self.client.clone());
        let due = agents.stranded.iter().filter(|(name, _)| self.pace.is_due(Job::AgentPod, name));
        let requests =
            due.map(async |(name, uid)| (name.clone(), evict(&api, name, Some(uid.clone())).await));
        for (name, failure) in concurrently(requests).await {
            if let Some(error) = failure {
                warn!(pod = name, %error, "can't remove the agent's failed pod");
                self.pace.failed(Job::AgentPod, &name);
            } else {
                agents.stranded.remove(&name);
            }
        }
    }

    pub(super) fn record_eviction(&mut self, node: String, outcome: Eviction, fleet: &mut Fleet) {
        let outcome = match (outcome, fleet.evictions.get(&node)) {
            (Eviction::Detaching { .. }, Some(Eviction::Done)) => Eviction::Done,
            (
                Eviction::Detaching { volume, since: now },
                Some(&Eviction::Detaching { since, .. }),
            ) => {
                if now.duration_since(since) < TIME_TO_DETACH {
                    Eviction::Detaching { volume, since }
                } else {
                    warn!(node, volume, "the volume is still attached, and the drain goes on");
                    Eviction::Done
                }
            }
            (outcome, _) => outcome,
        };
        let is_waiting = matches!(outcome, Eviction::Awaiting(_));
        self.pace.pause(Job::Evict, &node, if is_waiting { WHILE_WAITING } else { BETWEEN_ROUNDS });
        let before = fleet.evictions.insert(node.clone(), outcome);
        // The wait lasts until the first round that finds no pod to wait for.
        if is_waiting || matches!(before, Some(Eviction::Awaiting(_))) {
            fleet.waited_until.insert(node, Timestamp::now());
        }
    }
}

fn drain_start(fleet: &Fleet, node: &str) -> Option<Timestamp> {
    Some(fleet.states.get(node)?.spec.drain.as_ref()?.started_at.0)
}

/// Evicts a pod. Returns the failure, unless the pod is gone or a newer pod has taken its name.
async fn evict(api: &Api<Pod>, name: &str, uid: Option<String>) -> Option<Failure> {
    let preconditions = Preconditions { uid, resource_version: None };
    let delete_options = Some(DeleteParams::default().preconditions(preconditions));
    let params = EvictParams { delete_options, ..EvictParams::default() };
    send(api.evict(name, &params)).await.err().filter(|it| !it.has_code(404) && !it.has_code(409))
}

struct Evictor {
    client: Client,
    policy: Policy,
}

impl Evictor {
    async fn round(&self, node: &str, began: Option<Timestamp>) -> Result<Eviction, Failure> {
        let api = Api::<Pod>::all(self.client.clone());
        let on_node = ListParams::default().fields(&format!("spec.nodeName={node}"));
        let pods = send(api.list(&on_node)).await?.items;
        let matching = async |selectors: &[String]| {
            let mut uids = HashSet::new();
            for selector in selectors {
                let found = send(api.list_metadata(&on_node.clone().labels(selector))).await?;
                uids.extend(found.into_iter().map(|pod| pod.metadata.uid));
            }
            Ok::<_, Failure>(uids)
        };
        let (skipped, awaited) =
            (matching(&self.policy.skip).await?, matching(&self.policy.wait_for).await?);

        let verdict =
            |pod: &Pod| verdict(pod, &self.policy, self.client.default_namespace(), began);
        let is_skipped = |pod: &Pod| skipped.contains(&pod.metadata.uid);
        // Evict nothing while waiting for a pod: that pod may need the others, and they can keep serving.
        for pod in pods.iter().filter(|pod| !is_finished(pod) && verdict(pod) != Verdict::Stays) {
            let setting = if awaited.contains(&pod.metadata.uid) {
                "drain.waitForPods"
            } else if forbids_disruption(pod, Timestamp::now()) && !is_skipped(pod) {
                DO_NOT_DISRUPT
            } else {
                continue;
            };
            return Ok(Eviction::Awaiting(format!(
                "is cordoned, and waits for {} to finish ({setting})",
                name(pod)
            )));
        }
        let mut leaving = Vec::new();
        for pod in
            pods.iter().filter(|pod| !is_skipped(pod) && !awaited.contains(&pod.metadata.uid))
        {
            match verdict(pod) {
                Verdict::Stays => {}
                Verdict::Evict => leaving.push(pod),
                // Nothing is evicted for a drain that can't finish.
                Verdict::Blocks(why) => {
                    return Ok(Eviction::Blocked(format!("{} {why}", name(pod))));
                }
            }
        }
        let running = leaving.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none());
        let evictions = stream::iter(running).map(|pod| self.evict_pod(pod));
        let refusals: Vec<_> = evictions.buffered(CONCURRENCY).collect().await;
        Ok(match (refusals.into_iter().flatten().next(), leaving.first()) {
            (Some(refusal), _) => Eviction::Blocked(refusal),
            (None, Some(pod)) => Eviction::Terminating(format!("waits for {} to end", name(pod))),
            (None, None) => {
                let status = send(Api::<Node>::all(self.client.clone()).get(node)).await?.status;
                let detaching = |volume| Eviction::Detaching { volume, since: Timestamp::now() };
                volumes::left_behind(status.unwrap_or_default(), &pods)
                    .map_or(Eviction::Done, detaching)
            }
        })
    }

    /// Returns a message if the pod could not be evicted.
    async fn evict_pod(&self, pod: &Pod) -> Option<String> {
        let api = Api::<Pod>::namespaced(self.client.clone(), &pod.namespace().unwrap_or_default());
        let failure = evict(&api, &pod.name_any(), pod.uid()).await?;
        let causes = match &failure {
            Failure::Refused(status) => status.details.as_ref().map(|details| &details.causes),
            Failure::Unanswered(_) => None,
        };
        let budget = causes.into_iter().flatten().find(|cause| cause.reason == "DisruptionBudget");
        Some(match budget {
            Some(cause) => format!(
                "{} is protected by a PodDisruptionBudget ({}); add replicas or relax the budget",
                name(pod),
                cause.message.trim_end_matches('.'),
            ),
            None => format!("{} can't be evicted: {failure}", name(pod)),
        })
    }
}
