//! What the agent needs to live. Without these it could not undo its own mistake.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    time::{Duration, Instant},
};

use hostconfig_crds::reason::Reason;

use jiff::Timestamp;

use super::{cri, systemd::Systemd};
use crate::problem::Problem;

const NODE_UNITS: [&str; 10] = [
    "kubelet",
    "k3s",
    "k3s-agent",
    "rke2-server",
    "rke2-agent",
    "k0sworker",
    "k0scontroller",
    "containerd",
    "crio",
    "cri-docker",
];
const CRI_SOCKETS: [&str; 6] = [
    "/run/containerd/containerd.sock",
    "/run/crio/crio.sock",
    "/run/cri-dockerd.sock",
    "/run/k3s/containerd/containerd.sock",
    "/run/k0s/containerd.sock",
    "/var/snap/microk8s/common/run/containerd.sock",
];
/// Without either, kubelet turns the Node NotReady.
const CRI_CONDITIONS: [&str; 2] = ["RuntimeReady", "NetworkReady"];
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

pub fn is_vital_unit(unit: &str) -> bool {
    BUS_UNITS.contains(&unit)
        || unit.strip_suffix(".service").is_some_and(|name| NODE_UNITS.contains(&name))
}

pub fn is_vital_package(name: &str) -> bool {
    PACKAGES.contains(&name.split(':').next().unwrap_or(name))
}

/// What makes this host a node. Whatever of it has been seen to work must go on working.
pub struct Vitals {
    units: BTreeSet<String>,
    /// By socket, the conditions that the runtime has reported as true.
    runtimes: BTreeMap<&'static str, BTreeSet<String>>,
    /// Kubelet and the runtime started this agent, so they worked then.
    since: Instant,
    /// When kubelet last renewed its Lease, by this host's clock, or why that is unknown.
    pub renewed: Result<Timestamp, String>,
}

pub enum Ailment {
    Broken(Problem),
    /// All is well as far as the host can tell, but kubelet's Lease has to be read again.
    Unreported(Problem),
}

impl Default for Vitals {
    fn default() -> Self {
        let (units, runtimes) = Default::default();
        Self { units, runtimes, since: Instant::now(), renewed: Ok(Timestamp::UNIX_EPOCH) }
    }
}

impl Vitals {
    /// Notes what works, before a change can break it.
    pub fn learn(&mut self, systemd: &Systemd) {
        if self.units.is_empty() {
            let units = NODE_UNITS.iter().map(|name| format!("{name}.service"));
            self.units
                .extend(units.filter(|name| systemd.unit(name).is_ok_and(|it| !it.is_down())));
        }
        for socket in CRI_SOCKETS {
            let is_known =
                self.runtimes.get(socket).is_some_and(|known| known.len() == CRI_CONDITIONS.len());
            if is_known || !Path::new(socket).exists() {
                continue;
            }
            let reported = cri::status(socket).into_iter().flatten();
            for condition in reported.filter(|it| it.holds && CRI_CONDITIONS.contains(&&*it.kind)) {
                self.runtimes.entry(socket).or_default().insert(condition.kind);
            }
        }
    }

    /// A unit that has only just started may be in a crash loop, so it must have lasted `settle`.
    pub fn check(&self, systemd: &Systemd, settle: Duration) -> Result<(), Ailment> {
        let unhealthy = |message: String| Problem::new(Reason::NodeUnhealthy, message);
        let mut restarted = Vec::new();
        for name in &self.units {
            let unit = systemd.unit(name).map_err(Ailment::Broken)?;
            let age = unit.active_for();
            if !unit.is_active() || age < settle {
                let message =
                    format!("{name} is not staying up. See `journalctl -u {name}` on the node.");
                return Err(Ailment::Broken(unhealthy(message)));
            }
            restarted.extend((age < self.since.elapsed()).then_some((age, name)));
        }
        for (socket, conditions) in &self.runtimes {
            let message = |fault: String| {
                format!(
                    "the container runtime at {socket} {fault}. Correct the change to its configuration; its journal on the node has the cause."
                )
            };
            runtime_fault(socket, conditions)
                .map_or(Ok(()), |it| Err(Ailment::Broken(unhealthy(message(it)))))?;
        }

        let Some((age, name)) = restarted.into_iter().min() else { return Ok(()) };
        let started = Timestamp::now().checked_sub(age).unwrap_or_default();
        let message = match &self.renewed {
            Ok(renewed) if *renewed > started => return Ok(()),
            Ok(_) => format!(
                "kubelet has not reported to the API server since {name} started. Correct the change to it; see `journalctl -u kubelet` on the node."
            ),
            Err(error) => format!(
                "can't tell whether kubelet has reported since {name} started: {error}. The agent must be able to get Leases in kube-node-lease."
            ),
        };
        Err(Ailment::Unreported(unhealthy(message)))
    }
}

fn runtime_fault(socket: &str, conditions: &BTreeSet<String>) -> Option<String> {
    match cri::status(socket) {
        Ok(reported) => {
            let failing =
                reported.into_iter().find(|it| !it.holds && conditions.contains(&it.kind))?;
            Some(format!("is not {}: {}", failing.kind, failing.message))
        }
        Err(error) => Some(format!("doesn't answer kubelet's CRI calls: {error}")),
    }
}
