//! What the engine and its driver say to each other. Between processes each is one line of JSON.

use hostconfig_crds::{
    conditions::{Conditions, READY},
    host_state::{ConfigReport, HostChange, HostStateSpec, Phase, Platform, Repair, Retained},
    updates::UpdateReport,
};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{problem::Problem, time::Moment};

/// The engine gets these of the pod's environment variables, and no others.
pub const DOWNLOAD_SETTINGS: &str = "HOSTCONFIG_DOWNLOAD_";

#[derive(Debug, Serialize, Deserialize)]
pub enum ToEngine {
    /// Sent before the spec that names it. It stays unparsed, so that a newer format can be reported.
    Revision {
        name: String,
        data: Box<RawValue>,
    },
    Spec {
        generation: i64,
        spec: HostStateSpec,
    },
    /// The API server can't be reached: go by the stored spec.
    Offline,
    /// The HostState is gone: change nothing.
    Freeze,
    Grant(Grant),
    /// When kubelet last renewed its Lease, or why that can't be read.
    KubeletRenewed(Result<jiff::Timestamp, String>),
    Contact(Contact),
    /// Answered by the loop itself, to show that it turns.
    Ping,
}

/// The drain grant, read live.
#[derive(Debug, Serialize, Deserialize)]
pub struct Grant {
    pub ids: Vec<String>,
    /// An answer can lie unread for long.
    pub read_at: Moment,
}

/// A new connection to the API server, and kubelet's Lease as it was read over that.
#[derive(Debug, Serialize, Deserialize)]
pub struct Contact {
    pub opened_at: Moment,
    pub lease: Result<KubeletLease, String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct KubeletLease {
    pub renewed: jiff::Timestamp,
    /// How often kubelet renews it.
    pub period: std::time::Duration,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Question {
    Grant,
    KubeletLease,
    Contact,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum FromEngine {
    Report(Box<Report>),
    Question(Question),
    Pong,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// The generation of the spec that this answers, unless that came from the store.
    pub generation: Option<i64>,
    pub public_key: Option<String>,
    pub platform: Option<Platform>,
    /// What keeps the whole engine from working.
    pub problem: Option<Problem>,
    /// The engine has stopped answering, so this is said for it, of whatever generation.
    pub is_hung: bool,
    pub configs: Vec<ConfigReport>,
    /// The configs that are still getting this process's first look, with nothing found so far.
    pub unexamined: Vec<String>,
    /// Without the scans that this process has yet to answer.
    pub updates: Vec<UpdateReport>,
    /// Newer `updates` are on their way.
    pub is_scanning: bool,
    /// The latest of this process, numbered from 1.
    pub repairs: Vec<Repair>,
    pub history: Vec<HostChange>,
    pub retained: Vec<Retained>,
}

/// The report of a config, given its name, id and revision, while [`Report::problem`] lasts.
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
