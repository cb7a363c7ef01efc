//! The parts of a node that a change can break, and which of them worked before the change.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    path::PathBuf,
    time::Duration,
};

use hostconfig_crds::reference::{Kind, ResourceId};
use serde::{Deserialize, Serialize};

use super::{checks::HealthCheck, critical::CriticalUnits, places::short_name, problem::Problem};

/// A unit counts as up only once it has stayed up for this long.
pub const SETTLE: Duration = Duration::from_secs(2);
/// How long a unit or a pod must stay up on the first node of a rollout, and on any node after a crash.
pub const WATCH: Duration = Duration::from_secs(10);

/// A cause comes before its effects: without kubelet, for example, no static pod is started.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Component {
    /// The unit of kubelet or of the container runtime.
    NodeUnit(String),
    Runtime {
        socket: String,
        condition: String,
    },
    /// The runtime's ability to start a pod. A runtime with a wrong sandbox image or runc is Ready all the same.
    NewPod,
    /// The path of the pod's manifest.
    StaticPod(PathBuf),
    /// A unit that a config declares, or any service that was running before a round of patching.
    Service(String),
    HealthCheck {
        config: String,
        name: String,
    },
}

/// The components to read.
pub struct Components {
    pub node: CriticalUnits,
    pub services: BTreeSet<String>,
    /// The services to read that no config declares.
    pub undeclared: BTreeSet<String>,
    /// Whether to add every service that is meant to run all the time.
    pub finds_services: bool,
    /// Each check comes with the name of its config.
    pub health_checks: Vec<(String, HealthCheck)>,
    pub starts_pod: bool,
}

pub type Reading = BTreeMap<Component, Observation>;

#[derive(Clone, Debug)]
pub struct Observation {
    pub state: State,
    pub instance: Instance,
    /// systemd or kubelet has started this instance because the one before it ended.
    pub follows_crash: bool,
}

#[derive(Clone, Debug)]
pub enum State {
    UpFor(Duration),
    Starting,
    /// The component is not running, and has not failed either.
    Stopped(Problem),
    Failed(Problem),
}

/// Tells one start of a component from the next.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Instance {
    /// A unit's invocation ID, or the IDs of a pod's containers.
    pub id: String,
    pub pod: Option<PodVersion>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PodVersion {
    /// The digest of the parsed manifest, which comments and layout don't affect.
    pub manifest: String,
    /// Kubelet derives the UID from the manifest that it has read.
    pub uid: String,
    pub grace_period: Duration,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Baseline {
    #[serde(with = "pairs")]
    pub working: BTreeMap<Component, Instance>,
    /// What had failed already is never held against the change.
    pub broken: BTreeSet<Component>,
    pub may_affect_network: bool,
    /// The services that no config declares are watched too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_all_services: bool,
    /// Kubelet was renewing its Lease. This is only found out if the change may affect the network.
    pub has_lease: bool,
    /// Kubelet's port, if the API server could connect to it.
    pub open_port: Option<u16>,
}

impl Component {
    pub fn unit(&self) -> Option<&str> {
        if let Self::NodeUnit(unit) | Self::Service(unit) = self { Some(unit) } else { None }
    }

    /// The id under which a config would declare the component's unit.
    pub fn service_id(&self) -> Option<ResourceId> {
        self.unit().map(|unit| ResourceId::new(Kind::Service, short_name(unit)))
    }

    /// Whether reading the component runs something, and so is costly.
    pub fn is_check(&self) -> bool {
        matches!(self, Self::HealthCheck { .. } | Self::NewPod)
    }
}

impl fmt::Display for Component {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NodeUnit(unit) | Self::Service(unit) => f.write_str(unit),
            Self::Runtime { socket, .. } => write!(f, "the container runtime at {socket}"),
            Self::NewPod => f.write_str("a new pod"),
            Self::StaticPod(path) => write!(f, "the static pod of {}", path.display()),
            Self::HealthCheck { config, name } => {
                write!(f, "the health check {name} of the config {config}")
            }
        }
    }
}

impl Observation {
    /// Observes something that is never restarted, such as a health check.
    pub fn of(result: Result<(), Problem>) -> Self {
        let state = result.map_or_else(State::Failed, |()| State::UpFor(Duration::MAX));
        Self { state, instance: Instance::default(), follows_crash: false }
    }

    /// A unit in a crash loop is up much of the time, but it doesn't work.
    fn is_working(&self) -> bool {
        matches!(self.state, State::UpFor(age) if age >= WATCH || !self.follows_crash)
    }
}

impl Baseline {
    /// Adds the components that the baseline doesn't know yet, as the reading has them.
    pub fn add(&mut self, reading: Reading) {
        for (component, seen) in reading {
            if self.knows(&component) {
                continue;
            }
            if seen.is_working() {
                self.working.insert(component, seen.instance);
            } else if matches!(component, Component::StaticPod(_))
                || !matches!(seen.state, State::Stopped(_))
            {
                self.broken.insert(component);
            }
        }
    }

    pub fn knows(&self, component: &Component) -> bool {
        self.working.contains_key(component) || self.broken.contains(component)
    }

    /// Whether the component must work after the change. A new static pod must, like those that ran before.
    pub fn requires(&self, component: &Component) -> bool {
        self.working.contains_key(component)
            || (matches!(component, Component::StaticPod(_)) && !self.broken.contains(component))
    }
}

/// Stores a map as a list of pairs, because JSON has only text for keys.
mod pairs {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::{BTreeMap, Component, Instance};

    type Map = BTreeMap<Component, Instance>;

    pub fn serialize<S: Serializer>(map: &Map, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(map)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Map, D::Error> {
        Ok(Vec::<(Component, Instance)>::deserialize(deserializer)?.into_iter().collect())
    }
}
