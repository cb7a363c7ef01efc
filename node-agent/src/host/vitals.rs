//! What the agent needs to live. Without these it could not undo its own mistake.

use std::time::Duration;

use hostconfig_crds::reason::Reason;

use super::systemd::Systemd;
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

/// The node's own units, which were running when the agent started.
#[derive(Default)]
pub struct Vitals(Vec<String>);

impl Vitals {
    pub fn find(systemd: &Systemd) -> Self {
        let units = NODE_UNITS.iter().map(|name| format!("{name}.service"));
        Self(units.filter(|name| systemd.unit(name).is_ok_and(|unit| !unit.is_down())).collect())
    }

    /// A unit that has only just started may be in a crash loop, so it must have lasted `settle`.
    pub fn check(&self, systemd: &Systemd, settle: Duration) -> Result<(), Problem> {
        for name in &self.0 {
            let unit = systemd.unit(name)?;
            if !unit.is_active() || unit.active_for() < settle {
                let message =
                    format!("{name} is not staying up. See `journalctl -u {name}` on the node.");
                return Err(Problem::new(Reason::NodeUnhealthy, message));
            }
        }
        Ok(())
    }
}
