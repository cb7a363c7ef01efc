//! Answers the engine's questions with direct reads from the API server, because a watch can lag by minutes.

use std::time::Duration;

use hostconfig_crds::host_state::HostState;
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, Client};
use tokio::{
    sync::{Notify, mpsc},
    time::sleep,
};

use super::api::{backoff, connect, request};
use crate::{
    clock,
    model::protocol::{Contact, Grant, KubeletLease, Question, ToEngine},
};

type Engine = mpsc::Sender<ToEngine>;

const KUBELET_LEASES: &str = "kube-node-lease";
/// Kubelet renews its Lease this many times in each Lease duration. That can't be configured.
const RENEWALS_PER_LEASE: u32 = 4;

/// The questions that wait for an answer. A question that is asked twice meanwhile gets one answer.
#[derive(Default)]
pub struct Questions {
    grant: Notify,
    lease: Notify,
    contact: Notify,
}

impl Questions {
    pub fn ask(&self, question: Question) {
        match question {
            Question::Grant => self.grant.notify_one(),
            Question::KubeletLease => self.lease.notify_one(),
            Question::Contact => self.contact.notify_one(),
        }
    }

    /// Runs until the engine ends.
    pub async fn answer(&self, client: Client, config: &kube::Config, node: &str, engine: &Engine) {
        tokio::select! {
            () = self.read_grants(Api::all(client.clone()), node, engine) => {}
            () = self.read_leases(client, node, engine) => {}
            () = self.read_contacts(config, node, engine) => {}
        }
    }

    async fn read_grants(&self, states: Api<HostState>, node: &str, engine: &Engine) {
        loop {
            self.grant.notified().await;
            let read_at = clock::moment();
            match request(states.get(node)).await {
                Ok(state) => {
                    let grant = Grant { ids: state.spec.granted().to_vec(), read_at };
                    let Ok(()) = engine.send(ToEngine::Grant(grant)).await else { return };
                }
                Err(error) => {
                    tracing::warn!(error, "can't confirm the drain, so disruptive work waits");
                    sleep(backoff(3)).await;
                }
            }
        }
    }

    /// Each read uses a new client, because an open connection can survive a change that blocks every new
    /// one.
    async fn read_contacts(&self, config: &kube::Config, node: &str, engine: &Engine) {
        loop {
            self.contact.notified().await;
            let opened_at = clock::moment();
            let lease = request(async { read_lease(connect(config.clone())?, node).await }).await;
            let contact = Contact { opened_at, lease };
            let Ok(()) = engine.send(ToEngine::Contact(contact)).await else {
                return;
            };
        }
    }

    async fn read_leases(&self, client: Client, node: &str, engine: &Engine) {
        loop {
            self.lease.notified().await;
            let renewed = request(read_lease(client.clone(), node)).await.map(|it| it.renewed);
            let pause = backoff(if renewed.is_ok() { 0 } else { 3 });
            let Ok(()) = engine.send(ToEngine::KubeletRenewed(renewed)).await else { return };
            sleep(pause).await;
        }
    }
}

async fn read_lease(client: Client, node: &str) -> kube::Result<KubeletLease> {
    let lease = Api::<Lease>::namespaced(client, KUBELET_LEASES).get(node).await?;
    let spec = lease.spec.unwrap_or_default();
    let lasts = spec.lease_duration_seconds.unwrap_or_default().unsigned_abs();
    Ok(KubeletLease {
        renewed: spec.renew_time.map(|it| it.0).unwrap_or_default(),
        period: Duration::from_secs(lasts.into()) / RENEWALS_PER_LEASE,
    })
}
