//! The state that the writes keep from one pass to the next.

use hostconfig_crds::seal::{self, Key};
use jiff::Timestamp;
use kube::Client;

use super::{events::Events, pace::Pace, tasks::Tasks};
use crate::{
    fleet::{Eviction, GateReading},
    options::EvictionPolicy,
};

pub struct Writer {
    pub(super) client: Client,
    pub(super) key: Key,
    /// The id of `key`'s public half.
    pub(super) recipient: String,
    pub(super) eviction: EvictionPolicy,
    pub(super) events: Events,
    pub(super) pace: Pace,
    /// The running readings by config. The basis is the config's UID and generation.
    pub(super) gate_readings: Tasks<(String, i64), GateReading>,
    /// The running rounds by node. The basis is the time at which the node's drain began.
    pub(super) eviction_rounds: Tasks<Option<Timestamp>, Eviction>,
}

impl Writer {
    pub fn new(client: Client, key: Key, eviction: EvictionPolicy, events: Events) -> Self {
        let recipient = seal::recipient_id(&key.public());
        let (pace, gate_readings, eviction_rounds) = Default::default();
        Self { client, key, recipient, eviction, events, pace, gate_readings, eviction_rounds }
    }
}
