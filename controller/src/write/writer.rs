//! The state that the writes keep from one pass to the next.

use hostconfig_crds::{
    eviction::Policy,
    host_state::HookReport,
    seal::{self, Key},
};
use jiff::Timestamp;
use kube::Client;

use super::{events::Events, pace::Pace, tasks::Tasks};
use crate::fleet::{Eviction, GateReading};

pub struct Writer {
    pub(super) client: Client,
    pub(super) key: Key,
    /// The id of `key`'s public half.
    pub(super) recipient: String,
    /// The chart's policy, which a config may override.
    pub(super) eviction: Policy,
    pub(super) prometheus_urls: Vec<String>,
    pub(super) events: Events,
    pub(super) pace: Pace,
    /// The running readings by config. The basis is the config's UID and generation.
    pub(super) gate_readings: Tasks<(String, i64), GateReading>,
    /// The running rounds by node. The basis is the time at which the node's drain began.
    pub(super) eviction_rounds: Tasks<Option<Timestamp>, Eviction>,
    /// The Jobs that are being followed, by node. The basis is the id of the hook's run.
    pub(super) hook_jobs: Tasks<String, HookReport>,
}

impl Writer {
    pub fn new(
        client: Client,
        key: Key,
        eviction: Policy,
        prometheus_urls: Vec<String>,
        events: Events,
    ) -> Self {
        let recipient = seal::recipient_id(&key.public());
        let (pace, gate_readings, eviction_rounds, hook_jobs) = Default::default();
        Self {
            client,
            key,
            recipient,
            eviction,
            prometheus_urls,
            events,
            pace,
            gate_readings,
            eviction_rounds,
            hook_jobs,
        }
    }
}
