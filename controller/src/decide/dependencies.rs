//! `dependsOn`: cycles among configs, and what a node still waits for.

use std::collections::BTreeMap;

use hostconfig_crds::{config_status::FleetReason, graph::Graph, reason::Reason};

use super::{Pass, blame, host::Host, target::Target};
use crate::fleet::{Fleet, Problem};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unmet {
    Missing,
    NotSelecting,
    Stalled,
    NotReady,
}

pub fn cycles(fleet: &Fleet) -> BTreeMap<&str, Problem> {
    let names: Vec<&str> = fleet.configs.items().keys().map(String::as_str).collect();
    let mut graph = Graph::new(names.len());
    for (index, config) in fleet.configs.items().values().enumerate() {
        let needed = config.spec.depends_on.iter().map(|it| names.binary_search(&it.name.as_str()));
        needed.flatten().for_each(|needed| graph.add(index, needed));
    }
    let problem = |index: usize| {
        let cycle: Vec<&str> =
            graph.cycle_through(index)?.into_iter().map(|at| names[at]).collect();
        let message = format!(
            "spec.dependsOn: dependency cycle: {}; remove one of these references",
            cycle.join(" -> ")
        );
        Some((names[index], Problem { reason: FleetReason::DependencyCycle, message }))
    };
    (0..names.len()).filter_map(problem).collect()
}

/// The first dependency that holds a node back. One that is `joining` is given proven revisions,
/// so any revision of a dependency will do for it.
pub fn unmet<'a>(
    pass: &Pass<'_>,
    target: &Target<'a>,
    host: &Host<'_>,
    joining: bool,
) -> Option<(&'a str, Unmet)> {
    let check = |name: &str| {
        let Some(dependency) = pass.targets.get(name) else { return Some(Unmet::Missing) };
        if !dependency.selects(host) {
            return Some(Unmet::NotSelecting);
        }
        if dependency.problem.is_some() && !joining {
            return Some(Unmet::Stalled);
        }
        let assigned =
            host.assignment(name).is_some_and(|it| joining || dependency.is_met_by(it, host.node));
        // A broken kubelet fails every config on the node, and this one may hold the cure.
        let unhealthy = |name| host.report(name).is_some_and(|it| it.says(Reason::NodeUnhealthy));
        let excused = unhealthy(name) && blame::is_suspect(target, host);
        (!assigned || !(host.is_ready(name) || excused)).then_some(Unmet::NotReady)
    };
    target.spec.depends_on.iter().find_map(|it| Some((it.name.as_str(), check(&it.name)?)))
}
