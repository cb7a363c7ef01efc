//! The units and packages that the agent depends on. Without them it could not undo its own mistake.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use hostconfig_crds::node_units::NODE_UNITS;

use super::problem::Problem;

/// MicroK8s's datastore. Worker nodes turn it off, so it need not stay up.
const DATASTORE_UNIT: &str = "snap.microk8s.daemon-k8s-dqlite.service";
const BUS_UNITS: [&str; 3] = ["dbus.service", "dbus.socket", "dbus-broker.service"];
const PACKAGES: [&str; 15] = [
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
    "dbus",
    "dbus-broker",
    "dbus-daemon",
    "systemd",
];

pub fn is_critical_unit(unit: &str) -> bool {
    BUS_UNITS.contains(&unit)
        || unit == DATASTORE_UNIT
        // All pods run in these slices, including the agent's.
        || (unit.starts_with("kubepods") && unit.ends_with(".slice"))
        || unit.strip_suffix(".service").is_some_and(|name| NODE_UNITS.contains(&name))
}

/// Returns the units of a node that run the program at `path`.
pub fn users_of_program(path: &Path) -> &'static [&'static str] {
    let is_program = path.parent().is_some_and(|it| it.ends_with("bin") || it.ends_with("sbin"));
    match path.file_name().and_then(|name| name.to_str()) {
        _ if !is_program => &[],
        Some("kubelet") => &["kubelet.service"],
        Some("containerd" | "containerd-shim-runc-v2") => &["containerd.service"],
        Some("runc") => &["containerd.service", "crio.service"],
        Some("crio" | "conmon" | "crun") => &["crio.service"],
        Some("dockerd" | "cri-dockerd") => &["cri-docker.service"],
        _ => &[],
    }
}

pub fn is_critical_package(name: &str) -> bool {
    PACKAGES.contains(&name.split(':').next().unwrap_or(name))
}

/// The units and runtimes that make this host a node. Each one that has been seen to work must go on working.
#[derive(Clone, Default)]
pub struct CriticalUnits {
    pub units: BTreeSet<String>,
    /// The conditions that each container runtime has reported as true, by its socket.
    pub runtimes: BTreeMap<&'static str, BTreeSet<String>>,
}

pub enum Unhealthy {
    Broken(Problem),
    /// The host shows no fault, but kubelet's Lease has to be read again.
    Unreported(Problem),
}
