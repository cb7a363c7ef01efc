//! Leader election on a Lease. Every write is a compare-and-swap, and no clocks are compared.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use jiff::Timestamp;
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{
    Api, Client,
    api::{ObjectMeta, PostParams},
};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tracing::warn;

use crate::request::{Failure, send};

const LEASE: &str = "hostconfig-controller";
const DURATION_SECONDS: u16 = 15;
/// This is shorter than the Lease's duration, so a leader stops before the next one starts.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RENEW_PERIOD: Duration = Duration::from_secs(2);
const POLL_PERIOD: Duration = Duration::from_secs(1);

pub struct Election {
    leases: Api<Lease>,
    identity: String,
    /// Another replica's claim, and the time since which we have seen it unchanged.
    rival: Option<(LeaseSpec, Instant)>,
    /// When our last successful claim was sent.
    renewed: Instant,
    contact: Arc<AtomicBool>,
}

impl Election {
    pub fn new(client: Client, identity: String) -> Self {
        let leases = Api::default_namespaced(client);
        Self { leases, identity, rival: None, renewed: Instant::now(), contact: Arc::default() }
    }

    /// Returns a flag that becomes true once the Lease has been read.
    pub fn contact(&self) -> Arc<AtomicBool> {
        self.contact.clone()
    }

    pub async fn win(&mut self) {
        let mut reported = String::new();
        loop {
            match self.claim().await {
                Ok(true) => return,
                Err(error) if !error.has_code(409) && error.to_string() != reported => {
                    reported = error.to_string();
                    warn!(%error, "can't claim the Lease");
                }
                _ => {}
            }
            sleep(POLL_PERIOD).await;
        }
    }

    /// Renews the Lease, and returns only when it is lost.
    pub async fn hold(&mut self) {
        loop {
            let deadline = self.renewed + RENEW_DEADLINE;
            let renewal = async {
                sleep(RENEW_PERIOD).await;
                self.claim().await
            };
            match timeout_at(deadline, renewal).await {
                Ok(Ok(true)) => {}
                Ok(Err(error)) => warn!(%error, "can't renew the Lease"),
                Ok(Ok(false)) | Err(_) => return,
            }
        }
    }

    pub async fn resign(&mut self) {
        let release = async {
            // Try twice, because a cancelled renewal may still arrive and make the first try conflict.
            for _ in 0..2 {
                let Ok(mut lease) = self.leases.get(LEASE).await else { continue };
                let spec = lease.spec.get_or_insert_default();
                if spec.holder_identity.take().as_ref() != Some(&self.identity)
                    || self.leases.replace(LEASE, &PostParams::default(), &lease).await.is_ok()
                {
                    return true;
                }
            }
            false
        };
        if timeout(RENEW_PERIOD, release).await != Ok(true) {
            warn!("can't release the Lease; it runs out in {DURATION_SECONDS} s");
        }
    }

    async fn claim(&mut self) -> Result<bool, Failure> {
        let found = send(self.leases.get_opt(LEASE)).await?;
        self.contact.store(true, Ordering::Relaxed);
        let mut spec = found.as_ref().and_then(|lease| lease.spec.clone()).unwrap_or_default();
        let now = Some(MicroTime(Timestamp::now()));
        match spec.holder_identity.as_deref() {
            Some(holder) if holder == self.identity => {}
            Some(holder) if !holder.is_empty() && !self.has_run_out(&spec) => return Ok(false),
            _ => {
                spec.acquire_time.clone_from(&now);
                spec.lease_transitions =
                    Some(spec.lease_transitions.map_or(0, |n| n.saturating_add(1)));
            }
        }
        spec.holder_identity = Some(self.identity.clone());
        spec.lease_duration_seconds = Some(DURATION_SECONDS.into());
        spec.renew_time = now;

        let (sent, spec, params) = (Instant::now(), Some(spec), PostParams::default());
        match found {
            Some(lease) => {
                send(self.leases.replace(LEASE, &params, &Lease { spec, ..lease })).await?
            }
            None => {
                let metadata = ObjectMeta { name: Some(LEASE.to_owned()), ..ObjectMeta::default() };
                send(self.leases.create(&params, &Lease { metadata, spec })).await?
            }
        };
        self.renewed = sent;
        Ok(true)
    }

    fn has_run_out(&mut self, spec: &LeaseSpec) -> bool {
        self.rival.take_if(|(seen, _)| seen != spec);
        let (_, since) = self.rival.get_or_insert_with(|| (spec.clone(), Instant::now()));
        let seconds = spec.lease_duration_seconds.and_then(|seconds| u64::try_from(seconds).ok());
        since.elapsed() >= Duration::from_secs(seconds.unwrap_or(DURATION_SECONDS.into()))
    }
}
