//! Every decision, as a pure function from a snapshot and the time to the writes that it calls for.

mod admission;
mod blame;
mod clock;
mod dependencies;
mod disruption;
mod drain_pace;
mod expiry;
mod freeze;
mod gates;
mod history;
mod host;
mod marks;
mod notes;
mod orders;
mod pass;
mod place;
mod presence;
mod progress;
mod removal;
mod rollout;
mod rounds;
mod slots;
mod soak;
mod status;
mod survey;
mod target;
mod windows;
mod zone;
mod zones;

use std::collections::HashSet;

use hostconfig_crds::{
    config_status::HostConfigStatus, host_state::HostStateSpec, updates::PackageSets,
};
use jiff::Timestamp;

pub use self::disruption::DrainLimits;
use self::{clock::Clock, host::Host, pass::Pass, rollout::Rollout};
use crate::fleet::{Fleet, NodePatch};

#[derive(Debug, Default, PartialEq)]
pub struct Plan {
    /// The configs whose revision is to be stored.
    pub store: Vec<String>,
    /// The revisions that nothing uses.
    pub prune: Vec<String>,
    pub hosts: Vec<HostWrite>,
    /// The cordoned nodes whose pods are to be evicted.
    pub evict: Vec<String>,
    pub configs: Vec<ConfigWrite>,
    /// The configs whose gates are to be read.
    pub gates: Vec<String>,
    /// The temporary configs that have outlived their time, and are to be deleted.
    pub expired: Vec<String>,
    /// When the time alone may next change a decision.
    pub wake: Option<Timestamp>,
}

/// `node` may be written only once `state` has been.
#[derive(Clone, Debug, PartialEq)]
pub struct HostWrite {
    pub name: String,
    pub state: Option<StateWrite>,
    pub node: Option<NodePatch>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum StateWrite {
    /// Creates it, or updates it if its spec is still the one in the snapshot.
    Put(Box<HostStateSpec>),
    /// It belongs to an earlier Node of the same name.
    Delete,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ConfigWrite {
    pub name: String,
    pub finalizer: Option<bool>,
    pub status: Option<HostConfigStatus>,
    /// Its undo holds no more, and must not come to hold again if the spec returns to what it was.
    pub ends_undo: bool,
    /// To be stored in a revision first, which `status` is then to name.
    pub freeze: Option<PackageSets>,
}

pub fn decide(fleet: &Fleet, limits: &DrainLimits, now: Timestamp) -> Plan {
    let pass = Pass {
        fleet,
        targets: target::all(fleet),
        clock: Clock::new(now),
        wanted_gates: Default::default(),
    };
    let mut rollouts: Vec<Rollout<'_>> = pass.targets.values().map(Rollout::new).collect();
    let mut hosts = Vec::with_capacity(fleet.nodes.items().len());
    for (index, (name, node)) in fleet.nodes.items().iter().enumerate() {
        let mut host = Host::new(fleet, name, node);
        host.presence = presence::of(&pass, &host);
        orders::prepare(&pass, &mut host);
        for rollout in &mut rollouts {
            rollout.places.extend(survey::place(&pass, rollout.target, index, &mut host));
        }
        rollout::mark_urgent(&mut rollouts, index, &host);
        hosts.push(host);
    }
    rollouts.iter_mut().for_each(|rollout| admission::advance(&pass, rollout, &mut hosts));
    let evict = disruption::advance(&pass, limits, &rollouts, &mut hosts);

    let configs = rollouts.iter().filter_map(|rollout| {
        let round = rounds::advance(&pass, rollout, &hosts);
        let status = status::of(&pass, rollout, &round, &hosts);
        let write = ConfigWrite {
            name: rollout.target.name.to_owned(),
            finalizer: removal::finalizer(&pass, rollout.target, &rollout.places, &hosts),
            status: (status != rollout.target.config.status).then_some(status),
            ends_undo: rollout.target.config.undo.is_some() && rollout.target.undone_to.is_none(),
            freeze: round.freeze,
        };
        (write.finalizer.is_some() || write.status.is_some() || write.ends_undo).then_some(write)
    });
    let configs = Vec::from_iter(configs);
    // A revision that is stored for new sets is in use only from the next pass on.
    let is_freezing = configs.iter().any(|write| write.freeze.is_some());
    let unstored = pass.targets.values().filter(|target| target.needs_storing());
    Plan {
        configs,
        store: unstored.map(|target| target.name.to_owned()).collect(),
        prune: if is_freezing { Vec::new() } else { unused_revisions(&pass) },
        gates: pass.wanted_gates.take().into_iter().collect(),
        expired: expiry::expired(&pass, &rollouts, &hosts),
        evict,
        hosts: hosts.into_iter().filter_map(|host| host_write(&pass, host)).collect(),
        wake: pass.clock.wake(),
    }
}

fn host_write(pass: &Pass<'_>, host: Host<'_>) -> Option<HostWrite> {
    let name = host.name;
    let live = pass.fleet.states.get(name);
    let put = |spec| Some(StateWrite::Put(Box::new(spec)));
    let (state, node) = if let Some(unsure) = pass.fleet.unsure.get(name) {
        (put(unsure.clone()), None)
    } else if live.is_some_and(|state| state.owner != host.node.meta.uid) {
        (Some(StateWrite::Delete), None)
    } else if host.is_unreadable() {
        (None, None)
    } else {
        let unsure = pass.fleet.unsure_nodes.get(name).cloned();
        let node = unsure.or_else(|| marks::patch(pass, &host));
        (if live.is_none() || host.is_edited() { put(host.into_spec()) } else { None }, node)
    };
    (state.is_some() || node.is_some()).then(|| HostWrite { name: name.to_owned(), state, node })
}

fn unused_revisions(pass: &Pass<'_>) -> Vec<String> {
    let fleet = pass.fleet;
    let mut unused: HashSet<&str> = fleet.revisions.items().keys().map(String::as_str).collect();
    let statuses = fleet.configs.items().values().map(|config| &config.status);
    let in_status = statuses.flat_map(|it| {
        let kept = it.history.iter().map(|past| &past.revision);
        let frozen = it.updates.iter().flat_map(|updates| &updates.frozen_in);
        it.current_revision.iter().chain(&it.update_revision).chain(kept).chain(frozen)
    });
    let states = || fleet.states.items().values().chain(fleet.lost.values());
    let specs = states().map(|state| &state.spec).chain(fleet.unsure.values());
    let used = (pass.targets.values().filter_map(|target| target.update_revision))
        .chain(in_status.map(String::as_str))
        .chain(specs.flat_map(|spec| &spec.assignments).map(|entry| entry.revision.as_str()))
        .chain(states().flat_map(|state| &state.reports).filter_map(|it| it.enforcing.as_deref()));
    for name in used {
        if unused.is_empty() {
            break;
        }
        unused.remove(name);
    }
    // An unreadable HostState may use any of them.
    if unused.is_empty() || states().any(|state| state.unreadable) {
        return Vec::new();
    }
    let mut names: Vec<String> = unused.into_iter().map(str::to_owned).collect();
    names.sort();
    names
}
