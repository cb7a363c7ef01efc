//! Removes the failed agent pods that a reboot has left, so that the DaemonSet replaces them at once.

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use tracing::warn;

use super::{evict::evict, pace::Job, params::CONCURRENCY, writer::Writer};
use crate::fleet::Agents;

impl Writer {
    /// The API server deletes a failed pod that is evicted, whatever a PodDisruptionBudget says.
    pub(super) async fn remove_stranded_agents(&mut self, agents: &mut Agents) {
        let api = Api::<Pod>::default_namespaced(self.client.clone());
        let due = agents.stranded.iter().filter(|(name, _)| self.pace.is_due(Job::AgentPod, name));
        let answers: Vec<_> = stream::iter(due)
            .map(async |(name, uid)| (name.clone(), evict(&api, name, Some(uid.clone())).await))
            .buffer_unordered(CONCURRENCY)
            .collect()
            .await;
        for (name, failure) in answers {
            if let Some(error) = failure {
                warn!(pod = name, %error, "can't remove the agent's failed pod");
                self.pace.failed(Job::AgentPod, &name);
            } else {
                agents.stranded.remove(&name);
            }
        }
    }
}
