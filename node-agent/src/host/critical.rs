//! Finds out what makes this host a node, and whether all of that still works.

use std::{collections::BTreeSet, path::Path};

use hostconfig_crds::{node_units::NODE_UNITS, reason::Reason};
use jiff::Timestamp;

use super::{command::Command, discovery, interface::Host, units::Unit};
use crate::model::{CriticalUnits, Moment, Problem, SETTLE, Unhealthy, places::unit_name};

pub(super) const CRI_SOCKETS: [&str; 6] = [
    "/run/containerd/containerd.sock",
    "/run/crio/crio.sock",
    "/run/cri-dockerd.sock",
    "/run/k3s/containerd/containerd.sock",
    "/run/k0s/containerd.sock",
    "/var/snap/microk8s/common/run/containerd.sock",
];
/// kubelet reports the Node as NotReady unless both of these conditions hold.
const CRI_CONDITIONS: [&str; 2] = ["RuntimeReady", "NetworkReady"];

/// Finds the node's units, and the runtime conditions that work now, before a change can break them.
/// `is_node` is false outside a cluster, where nothing is checked and a host need not have a kubelet.
pub async fn learn(host: &dyn Host, mut known: CriticalUnits, is_node: bool) -> CriticalUnits {
    let socket = discovery::update(host, &mut known).await;
    let mut sockets = Vec::from_iter(socket.map(|it| it.to_string_lossy().into_owned()));
    if !sockets.is_empty() {
        known.runtimes.retain(|socket, _| sockets.contains(socket));
    }
    if known.kubelet.is_some() {
        known.units = known.daemons().map(|it| it.unit.clone()).collect();
    } else if is_node {
        // No unit runs kubelet, so the usual names and sockets are all there is to go by.
        known.units = usual_units(host, &known.units).await;
        let usual = CRI_SOCKETS.into_iter().filter(|it| host.stat(Path::new(it)).is_some());
        sockets.extend(usual.map(str::to_owned));
    }

    for socket in sockets {
        let is_known =
            known.runtimes.get(&socket).is_some_and(|it| it.len() == CRI_CONDITIONS.len());
        if is_known || !is_node {
            continue;
        }
        let reported = host.runtime_status(&socket).await.into_iter().flatten();
        for condition in reported.filter(|it| it.holds && CRI_CONDITIONS.contains(&&*it.kind)) {
            known.runtimes.entry(socket.clone()).or_default().insert(condition.kind);
        }
    }
    known
}

/// Returns the `known` units that still exist, or else those with the usual names that are up.
async fn usual_units(host: &dyn Host, known: &BTreeSet<String>) -> BTreeSet<String> {
    let names = if known.is_empty() { NODE_UNITS.map(unit_name).into() } else { known.clone() };
    let units = futures::future::join_all(names.iter().map(|name| host.unit(name))).await;
    let counts = |unit: &Result<Unit, Problem>| match unit {
        Ok(unit) => !unit.is_down() || (!known.is_empty() && unit.load_state != "not-found"),
        Err(_) => !known.is_empty(),
    };
    names.iter().zip(units).filter(|(_, unit)| counts(unit)).map(|it| it.0.clone()).collect()
}

/// Checks that all that is `known` still works. kubelet and the runtime worked at `agent_start`, because they
/// started the agent. If a unit has restarted since, kubelet must have `renewed` its Lease after that.
pub async fn check(
    host: &dyn Host,
    known: &CriticalUnits,
    agent_start: Moment,
    renewed: &Result<Timestamp, String>,
) -> Result<(), Unhealthy> {
    let unhealthy =
        |cause: String, advice: &str| Problem::new(Reason::NodeUnhealthy, cause).advise(advice);
    let mut restarted = Vec::new();
    for name in &known.units {
        let unit = host.unit(name).await.map_err(Unhealthy::Broken)?;
        let now = host.now();
        let age = unit.active_for(now.moment);
        // A unit that has only just started may be in a crash loop.
        if !unit.is_active() || age < SETTLE {
            let advice = format!("See `journalctl -u {name}` on the node.");
            return Err(Unhealthy::Broken(unhealthy(format!("{name} is not staying up"), &advice)));
        }
        let started = now.wall.checked_sub(age).unwrap_or_default();
        restarted.extend((age < now.moment.since(agent_start)).then_some((started, name)));
    }
    for (socket, conditions) in &known.runtimes {
        if let Some(fault) = runtime_fault(host, socket, conditions).await {
            let cause = format!("the container runtime at {socket} {fault}");
            let advice =
                "Correct the change to its configuration; its journal on the node has the cause.";
            return Err(Unhealthy::Broken(unhealthy(cause, advice)));
        }
    }

    let Some((started, name)) = restarted.into_iter().max() else { return Ok(()) };
    Err(Unhealthy::Unreported(match renewed {
        Ok(renewed) if *renewed > started => return Ok(()),
        Ok(_) => unhealthy(
            format!("kubelet has not reported to the API server since {name} started"),
            "Correct the change to it; see `journalctl -u kubelet` on the node.",
        ),
        Err(error) => unhealthy(
            format!("can't tell whether kubelet has reported since {name} started: {error}"),
            "The agent must be able to get Leases in kube-node-lease.",
        ),
    }))
}

async fn runtime_fault(
    host: &dyn Host,
    socket: &str,
    conditions: &BTreeSet<String>,
) -> Option<String> {
    match host.runtime_status(socket).await {
        Ok(reported) => {
            let failing =
                reported.into_iter().find(|it| !it.holds && conditions.contains(&it.kind))?;
            Some(format!("is not {}: {}", failing.kind, failing.message))
        }
        Err(error) => Some(format!("doesn't answer kubelet's CRI calls: {error}")),
    }
}

/// Returns each of the node's units that should be up and is not, with its last lines in the journal.
pub async fn diagnose(host: &dyn Host, known: &CriticalUnits) -> Vec<(String, String)> {
    let mut down = Vec::new();
    for name in known.units.iter().cloned() {
        let Ok(unit) = host.unit(&name).await else { continue };
        let is_up = unit.is_active() && unit.active_for(host.now().moment) >= SETTLE;
        if !is_up && (unit.active_state != "inactive" || unit.unit_file_state == "enabled") {
            let output = last_lines(host, &name).await;
            down.push((name, output));
        }
    }
    down
}

pub async fn last_lines(host: &dyn Host, unit: &str) -> String {
    let command = Command {
        args: &[unit],
        ..Command::new("journalctl --sync || true\njournalctl -q -b -n 12 -o cat -u \"$1\"")
    };
    host.run(command).await.map(|finished| finished.output).unwrap_or_default()
}
