//! What the engine and its driver say to each other. Between processes each is one line of JSON.

use hostconfig_crds::host_state::{ConfigReport, HostStateSpec, Repair, Retained};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::problem::Problem;

#[derive(Debug, Serialize, Deserialize)]
pub enum ToEngine {
    /// Sent before the orders that name it. It stays unparsed, so that a newer format can be reported.
    Revision {
        name: String,
        data: Box<RawValue>,
    },
    Orders {
        generation: i64,
        spec: HostStateSpec,
    },
    /// The API server can't be reached: go by the stored orders.
    Offline,
    /// The HostState is gone: change nothing.
    Freeze,
    /// The ids that the drain grant names, read live just now.
    DrainConfirmed(Vec<String>),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum FromEngine {
    Report(Box<Report>),
    ConfirmDrain,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// The generation of the orders that this answers, unless they came from the store.
    pub generation: Option<i64>,
    pub public_key: Option<String>,
    /// What keeps the whole engine from working.
    pub problem: Option<Problem>,
    pub configs: Vec<ConfigReport>,
    /// The latest of this process, numbered from 1.
    pub repairs: Vec<Repair>,
    pub retained: Vec<Retained>,
}
