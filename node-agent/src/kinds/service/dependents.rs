//! Follows systemd's dependencies to find the other units that a change affects.

use std::collections::HashSet;

use crate::{
    host::{Host, units::Unit},
    model::{CriticalUnits, Problem},
};

/// Nearly every unit requires these targets, and the units that they pull in were started at boot.
const BASE_TARGETS: [&str; 2] = ["sysinit.target", "basic.target"];

pub struct Affected {
    pub unit: Unit,
    /// The names that lead from the changed unit to this one, such as `a.service → b.service`.
    pub chain: String,
    runs_node: bool,
}

/// Whether the unit runs a part of the node that the last search may have missed, such as a kubelet that has just started.
async fn runs_node(host: &dyn Host, unit: &Unit) -> bool {
    // cri-dockerd runs the pods in Docker, and its unit does not say so.
    if unit.id == "docker.service" {
        return host.unit("cri-docker.service").await.is_ok_and(|it| !it.is_down());
    }
    if !unit.id.ends_with(".service") || unit.is_down() {
        return false;
    }
    let pid = host.details(unit).await.ok().and_then(|it| it.main_pid).unwrap_or_default();
    host.lossy_text(format!("/proc/{pid}/comm").as_ref()).is_ok_and(|name| name.trim() == "kubelet")
}

impl Affected {
    pub async fn new(host: &dyn Host, unit: Unit, chain: String) -> Self {
        Self { runs_node: runs_node(host, &unit).await, unit, chain }
    }

    pub fn is_essential(&self, critical: &CriticalUnits) -> bool {
        let mut names = self.unit.names.iter().chain([&self.unit.id]);
        self.runs_node || names.any(|name| critical.needs_unit(name))
    }

    /// Whether the node needs this unit, and has it running or would start it at boot.
    pub fn is_vital(&self, critical: &CriticalUnits) -> bool {
        self.is_essential(critical) && (self.is_up() || self.unit.unit_file_state == "enabled")
    }

    /// Wraps the unit that a search starts from. Whether that unit is essential is not checked.
    fn first(unit: &Unit) -> Self {
        Self { unit: unit.clone(), chain: unit.id.clone(), runs_node: false }
    }

    pub fn is_up(&self) -> bool {
        !self.unit.is_down() || self.unit.has_job()
    }
}

/// Returns the units that systemd stops together with `unit`.
pub async fn stopped_with(host: &dyn Host, unit: &Unit) -> Result<Vec<Affected>, Problem> {
    follow(host, unit, |it| {
        let propagated = it.propagates_stop_to.iter().flatten();
        needing(it).chain(&it.consists_of).chain(propagated).cloned().collect()
    })
    .await
}

/// Returns the units that a restart of `unit` stops, and does not start again.
pub async fn stopped_by_restart(host: &dyn Host, unit: &Unit) -> Result<Vec<Affected>, Problem> {
    let restarted =
        [pulled_in(unit), needing(unit).chain(&unit.consists_of).cloned().collect()].concat();
    let mut propagated = unit.propagates_stop_to.clone().unwrap_or_default();
    propagated.retain(|name| !restarted.contains(name));
    let stopping =
        Unit { id: unit.id.clone(), propagates_stop_to: Some(propagated), ..Unit::default() };
    stopped_with(host, &stopping).await
}

/// Returns the units that can't start without `unit`.
pub async fn requiring(host: &dyn Host, unit: &Unit) -> Result<Vec<Affected>, Problem> {
    follow(host, unit, |it| needing(it).cloned().collect()).await
}

/// Returns the units that systemd stops because they conflict with `unit`, or with a unit that it pulls in.
pub async fn stopped_by_start(host: &dyn Host, unit: &Unit) -> Result<Vec<Affected>, Problem> {
    let mut started = vec![Affected::first(unit)];
    started.extend(follow(host, unit, pulled_in).await?);
    let (mut stopped, mut seen) = (Vec::new(), HashSet::new());
    for Affected { unit, chain, .. } in &started {
        for name in unit.conflicts.iter().chain(&unit.conflicted_by) {
            // A unit conflicts with these targets by default, and they are inactive on a running host.
            if ["shutdown.target", "umount.target"].contains(&name.as_str()) || !seen.insert(name) {
                continue;
            }
            let rival = host.unit(name).await?;
            for further in stopped_with(host, &rival).await? {
                stopped
                    .push(Affected { chain: format!("{chain} → {}", further.chain), ..further });
            }
            stopped.push(Affected::new(host, rival, format!("{chain} → {name}")).await);
        }
    }
    Ok(stopped)
}

/// Returns the units that nothing would start at boot if `unit` did not start.
pub async fn started_only_by(host: &dyn Host, unit: &Unit) -> Result<Vec<Affected>, Problem> {
    let mut others = follow(host, unit, pulled_in).await?;
    // Each round drops the units that are also started by a unit outside the list.
    loop {
        let names: HashSet<String> =
            others.iter().map(|it| it.unit.id.clone()).chain([unit.id.clone()]).collect();
        let count = others.len();
        others.retain(|it| starters(&it.unit).all(|name| names.contains(name)));
        if others.len() == count {
            return Ok(others);
        }
    }
}

pub fn starters(unit: &Unit) -> impl Iterator<Item = &String> {
    unit.wanted_by.iter().chain(&unit.required_by).chain(&unit.bound_by)
}

pub fn pulled_in(unit: &Unit) -> Vec<String> {
    let upheld = unit.upholds.iter().flatten();
    let all = unit.requires.iter().chain(&unit.wants).chain(&unit.binds_to).chain(upheld);
    all.filter(|it| !BASE_TARGETS.contains(&it.as_str()) && *it != "system.slice")
        .cloned()
        .collect()
}

fn needing(unit: &Unit) -> impl Iterator<Item = &String> {
    unit.required_by.iter().chain(&unit.requisite_of).chain(&unit.bound_by)
}

/// Follows one kind of dependency breadth first. Inactive units are included, because systemd passes
/// a job on through them. The result does not include `first`.
async fn follow(
    host: &dyn Host,
    first: &Unit,
    next: impl Fn(&Unit) -> Vec<String>,
) -> Result<Vec<Affected>, Problem> {
    let mut all = vec![Affected::first(first)];
    let (mut seen, mut at) = (HashSet::from([first.id.clone()]), 0);
    while let Some(from) = all.get(at) {
        let (names, chain) = (next(&from.unit), from.chain.clone());
        for name in names {
            if seen.insert(name.clone()) {
                let unit = host.unit(&name).await?;
                all.push(Affected::new(host, unit, format!("{chain} → {name}")).await);
            }
        }
        at += 1;
    }
    Ok(all.split_off(1))
}
