//! Answers the engine's questions with direct reads from the API server, because a watch can lag by minutes.

use std::sync::atomic::{AtomicU16, Ordering};

use hostconfig_crds::host_state::HostState;
use kube::{Api, Client};
use tokio::{
    sync::{Notify, mpsc},
    time::sleep,
};

use super::{
    api::{backoff, request},
    contact::{self, OwnPod, read_lease},
};
use crate::{
    clock,
    model::protocol::{Grant, Question, ToEngine},
};

type Engine = mpsc::Sender<ToEngine>;

/// The questions that wait for an answer. A question that is asked twice meanwhile gets one answer.
#[derive(Default)]
pub struct Questions {
    grant: Notify,
    lease: Notify,
    contact: Notify,
    /// The port that the next contact is to probe, or 0.
    port: AtomicU16,
    pod: Option<OwnPod>,
    /// Notified when a new connection has worked around a change that could affect the network.
    pub network_probed: Notify,
}

impl Questions {
    pub fn new(pod: Option<OwnPod>) -> Self {
        Self { pod, ..Self::default() }
    }

    pub fn ask(&self, question: Question) {
        match question {
            Question::Grant => self.grant.notify_one(),
            Question::KubeletLease => self.lease.notify_one(),
            Question::Contact => self.contact.notify_one(),
            Question::ContactAndPort(port) => {
                self.port.store(port, Ordering::Relaxed);
                self.contact.notify_one();
            }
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

    async fn read_contacts(&self, config: &kube::Config, node: &str, engine: &Engine) {
        loop {
            self.contact.notified().await;
            let port = Some(self.port.swap(0, Ordering::Relaxed)).filter(|it| *it != 0);
            let contact = contact::make(config, node, self.pod.as_ref(), port).await;
            if contact.port.is_some() {
                self.network_probed.notify_one();
            }
            let Ok(()) = engine.send(ToEngine::Contact(contact)).await else { return };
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
