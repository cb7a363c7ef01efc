//! The units and packages that the agent depends on. Without them it could not undo its own mistake.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use hostconfig_crds::node_units::NODE_UNITS;
use serde::{Deserialize, Serialize};

use super::{path_pattern::PathPattern, problem::Problem};

/// MicroK8s's datastore. Worker nodes turn it off, so it need not stay up.
const DATASTORE_UNIT: &str = "snap.microk8s.daemon-k8s-dqlite.service";
const BUS_UNITS: [&str; 3] = ["dbus.service", "dbus.socket", "dbus-broker.service"];
const SYSTEM_PACKAGES: [&str; 4] = ["dbus", "dbus-broker", "dbus-daemon", "systemd"];
/// The usual packages of kubelet and the runtimes, for a host on which their processes were not found.
const NODE_PACKAGES: [&str; 11] = [
    "kubelet",
    "k3s",
    "rke2-server",
    "rke2-agent",
    "rke2-common",
    "containerd",
    "containerd.io",
    "moby-containerd",
    "cri-o",
    "cri-dockerd",
    "runc",
];
/// The usual programs of a node: each one's unit, and the programs that it starts for containers.
const PROGRAMS: [(&str, &str, &[&str]); 4] = [
    ("kubelet", "kubelet.service", &[]),
    ("containerd", "containerd.service", &["containerd-shim-runc-v2", "runc"]),
    ("crio", "crio.service", &["conmon", "crun", "runc"]),
    ("cri-dockerd", "cri-docker.service", &["dockerd"]),
];

/// The units and runtimes that make this host a node. Each one that has been seen to work must go on working.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct CriticalUnits {
    pub units: BTreeSet<String>,
    /// The conditions that each container runtime has reported as true, by its socket.
    pub runtimes: BTreeMap<String, BTreeSet<String>>,
    /// The directory, or the single file, from which kubelet reads its static pods.
    pub static_pod_path: Option<PathBuf>,
    /// The port is `None` if no kubelet has been found.
    pub kubelet_port: Option<u16>,
    pub kubelet: Option<Daemon>,
    /// The container runtime that kubelet uses. Both may run in one unit, as they do with k3s.
    pub runtime: Option<Daemon>,
    pub software: Software,
}

/// What templates may know of kubelet and the runtime, as they were last seen.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Software {
    pub distribution: Option<String>,
    /// kubelet is asked for its version only on a host whose templates read these facts.
    pub kubelet: Option<Release>,
    pub runtime: Option<Release>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Release {
    pub name: String,
    pub version: String,
    /// The inode and the size of the program that has given this version.
    pub build: Option<(u64, u64)>,
}

/// kubelet or the container runtime, as its process was last seen.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Daemon {
    pub unit: String,
    /// The unit's real name and all its aliases.
    pub names: BTreeSet<String>,
    pub programs: BTreeSet<PathBuf>,
    /// The files, other than the programs, without which the daemon can't start.
    pub needed_files: BTreeSet<PathBuf>,
    /// The files that are read only when the unit starts. Some of them may not exist yet.
    pub start_files: BTreeSet<PathPattern>,
}

impl CriticalUnits {
    /// The runtime comes first, because kubelet asks it for settings when kubelet starts.
    pub fn daemons(&self) -> impl Iterator<Item = &Daemon> {
        self.runtime.iter().chain(&self.kubelet)
    }

    /// Whether the unit runs kubelet or the runtime.
    pub fn is_daemon(&self, unit: &str) -> bool {
        self.daemons().any(|it| it.names.contains(unit))
    }

    /// The usual names stand in for the processes until both daemons have been found.
    fn goes_by_names(&self) -> bool {
        self.kubelet.is_none() || self.runtime.is_none()
    }

    pub fn needs_unit(&self, unit: &str) -> bool {
        let has_usual_name =
            unit.strip_suffix(".service").is_some_and(|name| NODE_UNITS.contains(&name));
        BUS_UNITS.contains(&unit)
            || unit == DATASTORE_UNIT
            // All pods run in these slices, including the agent's.
            || (unit.starts_with("kubepods") && unit.ends_with(".slice"))
            || self.is_daemon(unit)
            || (has_usual_name && self.goes_by_names())
    }

    /// Whether the name alone shows that the node needs the package. A package's files can show that too.
    pub fn needs_package(&self, name: &str) -> bool {
        let name = name.split(':').next().unwrap_or(name);
        SYSTEM_PACKAGES.contains(&name) || (self.goes_by_names() && NODE_PACKAGES.contains(&name))
    }

    /// Returns the units of the node that need a program with the name of `path`.
    pub fn users_of_program(&self, path: &Path) -> Vec<&str> {
        let is_program =
            path.parent().is_some_and(|it| it.ends_with("bin") || it.ends_with("sbin"));
        let mut units = Vec::new();
        for (program, usual_unit, helpers) in PROGRAMS.into_iter().filter(|_| is_program) {
            let is_helper = helpers.iter().any(|it| path.ends_with(it));
            if self.goes_by_names() && (is_helper || path.ends_with(program)) {
                units.push(usual_unit);
            }
            let runs_it = |daemon: &&Daemon| daemon.programs.iter().any(|it| it.ends_with(program));
            if is_helper {
                units.extend(self.daemons().filter(runs_it).map(|it| it.unit.as_str()));
            }
        }
        units
    }
}

pub enum Unhealthy {
    Broken(Problem),
    /// The host shows no fault, but kubelet's Lease has to be read again.
    Unreported(Problem),
}
