//! The messages between the engine and the code that drives it. Between processes, each is one line of JSON.

use hostconfig_crds::{
    conditions::{Conditions, READY},
    host_state::{
        ConfigReport, HookReport, HostChange, HostStateSpec, Phase, Platform, Repair, Retained,
    },
    updates::UpdateReport,
};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{problem::Problem, time::Moment};

/// The engine inherits only those of the pod's environment variables that have this prefix.
pub const DOWNLOAD_SETTINGS: &str = "HOSTCONFIG_DOWNLOAD_";

#[derive(Debug, Serialize, Deserialize)]
pub enum ToEngine {
    /// A revision, sent before the spec that names it. The data stays unparsed, so that the engine can report
    /// a newer format.
    Revision {
        name: String,
        data: Box<RawValue>,
    },
    Spec {
        generation: i64,
        spec: Box<HostStateSpec>,
    },
    /// The API server can't be reached, so the engine is to use the stored spec.
    Offline,
    /// The HostState is gone, so the engine is to change nothing.
    Freeze,
    Grant(Grant),
    /// When kubelet last renewed its Lease, or why that can't be read.
    KubeletRenewed(Result<jiff::Timestamp, String>),
    Contact(Contact),
    /// The engine's loop answers with `Pong`, to show that it is not hung.
    Ping,
}

/// The ids of the assignments that the node is drained for, as just read from the API server.
#[derive(Debug, Serialize, Deserialize)]
pub struct Grant {
    pub ids: Vec<String>,
    /// The time of the read. The message may wait a long time before the engine sees it.
    pub read_at: Moment,
}

/// The result of reading kubelet's Lease over a new connection to the API server.
#[derive(Debug, Serialize, Deserialize)]
pub struct Contact {
    pub opened_at: Moment,
    pub lease: Result<KubeletLease, String>,
    /// Whether the API server could connect to kubelet's port, if that was asked.
    pub port: Option<Result<(), String>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct KubeletLease {
    pub renewed: jiff::Timestamp,
    /// How often kubelet renews the Lease.
    pub period: std::time::Duration,
}

impl KubeletLease {
    pub fn is_fresh(&self, now: jiff::Timestamp) -> bool {
        now.duration_since(self.renewed).unsigned_abs() <= 2 * self.period
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Question {
    Grant,
    KubeletLease,
    Contact,
    ContactAndPort(u16),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum FromEngine {
    Report(Box<Report>),
    Question(Question),
    Pong,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// The generation of the spec that the report answers, or `None` if the spec came from the store.
    pub generation: Option<i64>,
    pub public_key: Option<String>,
    pub platform: Option<Platform>,
    /// A problem that stops every config on the node.
    pub problem: Option<Problem>,
    /// The engine has stopped answering, and the watchdog has made this report. It holds for any generation.
    pub is_hung: bool,
    pub configs: Vec<ConfigReport>,
    /// The configs whose first check since the engine started is still under way, and has found nothing so
    /// far.
    pub unexamined: Vec<String>,
    /// The results of the scans that have finished since the engine started.
    pub updates: Vec<UpdateReport>,
    /// A scan is under way, so newer `updates` will follow.
    pub is_scanning: bool,
    /// The result of the last hook that this engine has run.
    pub hook: Option<HookReport>,
    /// The latest repairs since the engine started, numbered from 1.
    pub repairs: Vec<Repair>,
    pub history: Vec<HostChange>,
    pub retained: Vec<Retained>,
}

/// Makes the report of a config that [`Report::problem`] has stopped.
pub fn stopped_by(
    problem: &Problem,
    (name, id, revision): (&str, &str, &str),
    generation: i64,
    now: jiff::Timestamp,
) -> ConfigReport {
    let make = Conditions { previous: &[], generation, now };
    ConfigReport {
        name: name.to_owned(),
        id: id.to_owned(),
        revision: revision.to_owned(),
        phase: if problem.permanent { Phase::Failed } else { Phase::Waiting },
        conditions: vec![make.make(READY, false, problem.reason.as_str(), problem.to_string())],
        ..ConfigReport::default()
    }
}
