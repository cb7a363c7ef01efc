//! Keeps a loop's element from being reverted while it moves to another config.
//!
//! A handover goes by name, and an element has no name until a node has rendered it. So the config that loses
//! an element waits on each node until the config that gains it has arrived, and has claimed it.

use std::collections::BTreeSet;

use hostconfig_crds::{host_config::Mode, resources::RemovalPolicy};

use super::member::Change;
use crate::decide::{host::Host, pass::Pass, target::Target};
use crate::fleet::Elements;

/// The config that takes over an element which the change drops, and that has yet to reach the node.
pub fn awaited_heir<'a>(
    pass: &Pass<'a>,
    target: &Target<'a>,
    host: &Host<'_>,
    change: Change<'a>,
) -> Option<&'a str> {
    let mut heirs = heirs(pass, target, host, change).into_iter();
    heirs.find(|heir| !waits_for(pass, heir, target.name, host))
}

/// Whether the change may revert an element of a loop.
pub fn drops_looped(
    pass: &Pass<'_>,
    target: &Target<'_>,
    host: &Host<'_>,
    change: Change<'_>,
) -> bool {
    let old = reverted_elements(pass, target, host, change);
    old.is_some_and(|old| dropped(old, change).any(|element| old.is_looped(element)))
}

fn assigned_elements<'a>(pass: &Pass<'a>, config: &str, host: &Host<'_>) -> Option<&'a Elements> {
    let assignment = host.assignment(config).filter(|it| it.mode == Mode::Enforce)?;
    Some(&pass.fleet.revisions.get(&assignment.revision)?.elements)
}

/// The elements that the node has from this config, if the change would revert those that it drops.
fn reverted_elements<'a>(
    pass: &Pass<'a>,
    target: &Target<'_>,
    host: &Host<'_>,
    change: Change<'_>,
) -> Option<&'a Elements> {
    let reverts = match change {
        Change::Assign(_) => target.spec.removal_policy() != RemovalPolicy::Retain,
        Change::Remove => target.spec.removal_policy() == RemovalPolicy::Revert,
    };
    if !target.enforces() || !(reverts || target.resources().any_reverts()) {
        return None;
    }
    assigned_elements(pass, target.name, host)
}

fn dropped(old: &Elements, change: Change<'_>) -> impl Iterator<Item = u64> {
    old.iter().filter(move |element| match change {
        Change::Assign(next) => !next.stored.elements.contains(*element),
        Change::Remove => true,
    })
}

fn heirs<'a>(
    pass: &Pass<'a>,
    target: &Target<'a>,
    host: &Host<'_>,
    change: Change<'a>,
) -> Vec<&'a str> {
    let Some(old) = reverted_elements(pass, target, host, change) else { return Vec::new() };
    let dropped = Vec::from_iter(dropped(old, change));
    let gains = |other: &&Target<'a>| {
        let Some(next) = other.update.map(|it| &it.stored.elements) else { return false };
        // An agent that has not answered yet may still lack the revision that it has been assigned.
        let has_answered = host.report(other.name).is_some();
        let present = assigned_elements(pass, other.name, host).filter(|_| has_answered);
        dropped.iter().any(|element| {
            next.contains(*element)
                && (old.is_looped(*element) || next.is_looped(*element))
                && !present.is_some_and(|it| it.contains(*element))
        })
    };
    let others = pass.targets.values().filter(|other| other.name != target.name);
    others.filter(|it| it.enforces() && it.selects(host)).filter(gains).map(|it| it.name).collect()
}

/// Whether `config` waits for `other` on this node, directly or through further configs.
fn waits_for<'a>(pass: &Pass<'a>, config: &'a str, other: &str, host: &Host<'_>) -> bool {
    let (mut unvisited, mut visited) = (vec![config], BTreeSet::new());
    while let Some(name) = unvisited.pop() {
        let Some(target) = pass.targets.get(name).filter(|_| visited.insert(name)) else {
            continue;
        };
        let spec = target.spec;
        unvisited.extend(spec.depends_on.iter().map(|it| it.name.as_str()));
        unvisited.extend(spec.rollout.after.iter().map(|it| it.name.as_str()));
        if let Some(update) = target.update {
            unvisited.extend(heirs(pass, target, host, Change::Assign(update)));
        }
    }
    visited.contains(other)
}
