//! The units that a node can't be reached without, and the configs that restart them.

use std::sync::LazyLock;

use regex::Regex;

use crate::{
    check::Issue,
    host_config::{HostConfigSpec, Mode},
};

/// Kubelet and the container runtimes, without `.service`.
pub const NODE_UNITS: [&str; 14] = [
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
    "snap.microk8s.daemon-kubelite",
    "snap.microk8s.daemon-containerd",
    "snap.k8s.kubelet",
    "snap.k8s.containerd",
];

const NETWORK_UNITS: [&str; 9] = [
    "systemd-networkd",
    "NetworkManager",
    "networking",
    "network",
    "wicked",
    "firewalld",
    "nftables",
    "iptables",
    "ufw",
];

/// A command that restarts such a unit, or that sets the network up anew.
static RISKY_COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    let units = Vec::from_iter(risky_units().map(regex::escape)).join("|");
    let verb = "(?:try-)?(?:reload-or-)?restart";
    let pattern = format!(
        r"(?m)^[^#\n]*?\b(systemctl [^;&|\n]*?{verb} (?:[^;&|\n]* )?(?:{units})(?:\.service)?|service (?:{units}) restart|netplan apply|ifdown|ifreload|networkctl (?:reload|reconfigure))(?:[\s;&|)]|$)"
    );
    Regex::new(&pattern).expect("the pattern is fixed")
});

fn risky_units() -> impl Iterator<Item = &'static str> {
    NODE_UNITS.into_iter().chain(NETWORK_UNITS)
}

/// Each place where a config can cut a node off, with nothing to bring it back.
pub fn unguarded_restarts(spec: &HostConfigSpec) -> Vec<Issue> {
    if spec.mode == Mode::Audit || spec.rollout.rolls_back_after().is_some() {
        return Vec::new();
    }
    let services = spec.services.iter().enumerate().filter_map(|(at, service)| {
        let name = service.name.strip_suffix(".service").unwrap_or(&service.name);
        let is_triggered = !service.restart_on.is_empty() || !service.reload_on.is_empty();
        (is_triggered && risky_units().any(|unit| unit == name))
            .then(|| (format!("spec.services[{at}]"), format!("restarts {name}")))
    });
    let scripts = spec.scripts.iter().enumerate().filter_map(|(at, script)| {
        let found = RISKY_COMMAND.captures(script.run.as_deref()?)?;
        Some((format!("spec.scripts[{at}].run"), format!("runs `{}`", &found[1])))
    });
    let advice = "so a bad change can cut the node off; set spec.rollout.onFailure: RollBack";
    let warn = |(field, deed): (String, String)| Issue::new(field, format!("{deed}, {advice}"));
    services.chain(scripts).map(warn).collect()
}
