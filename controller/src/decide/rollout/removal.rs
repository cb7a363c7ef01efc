//! Takes a config, or some of its resources, off a node. An agent reverts only when it is told to.

use std::{collections::BTreeSet, time::Duration};

use hostconfig_crds::{
    host_config::Mode,
    host_state::Assignment,
    resources::RemovalPolicy::{self, Retain, Revert},
};

use super::{member::Change, moves};
use crate::decide::{host::Host, pass::Pass, target::Target};
use crate::fleet::{Deletion, Resources};

/// Moving a resource to another config changes two objects, so a revert waits this long for the second.
const HANDOVER_GRACE: Duration = Duration::from_secs(5);

/// Whether the entry on an unselected node should be dropped without a revert.
pub fn is_retained(pass: &Pass<'_>, target: &Target<'_>, host: &Host<'_>) -> bool {
    let Some(entry) = host.entry(target.name) else { return false };
    if target.config.deleting && pass.fleet.deletion == Deletion::WithCrd {
        return true;
    }
    if target.problem.is_some() && !target.config.deleting {
        return false;
    }
    if let Some(assignment) = entry.assignment {
        return !reverts(pass, target, assignment);
    }
    let mut removals = host.spec().removals.iter();
    let by_policy = removals.any(|it| it.config == target.name && it.removal_policy == Revert);
    // Keep a removal that an earlier config of the same name left for a dead node.
    let inherited = entry.assigned_at < target.config.meta.created;
    !inherited && (!target.enforces() || (by_policy && !may_revert(target)))
}

pub fn may_revert(target: &Target<'_>) -> bool {
    target.spec.removal_policy() == Revert || target.resources().any_reverts()
}

fn reverts(pass: &Pass<'_>, target: &Target<'_>, assignment: &Assignment) -> bool {
    let stored = || pass.fleet.revisions.get(&assignment.revision);
    target.enforces()
        && assignment.mode == Mode::Enforce
        && (target.spec.removal_policy() == Revert || stored().is_some_and(|it| it.any_reverts))
}

/// Whether the node is reverting the config, or would have to if the config were deleted.
pub fn has_to_revert(pass: &Pass<'_>, target: &Target<'_>, host: &Host<'_>) -> bool {
    let entry = host.entry(target.name);
    entry.is_some_and(|it| it.assignment.is_none_or(|it| reverts(pass, target, it)))
}

/// Whether the change must wait because it may revert a resource that another config is about to take over.
pub fn must_wait(
    pass: &Pass<'_>,
    target: &Target<'_>,
    host: &Host<'_>,
    change: Change<'_>,
) -> bool {
    let mut since = target.resolution.since;
    if target.config.deleting && pass.fleet.deletion != Deletion::ByUser {
        return true;
    } else if !target.config.deleting && matches!(change, Change::Remove) {
        since = since.max(host.node.relabelled);
    }
    let Some(old) = host.assignment(target.name) else { return false };
    let reverted =
        |own: Option<RemovalPolicy>| own.unwrap_or(target.spec.removal_policy()) != Retain;
    let may_revert = match change {
        Change::Remove => reverts(pass, target, old),
        Change::Assign(_) => {
            target.enforces() && dropped(pass, target, host, change).any(|(_, own)| reverted(own))
        }
    };
    (may_revert || moves::drops_looped(pass, target, host, change))
        && !pass.clock.has_passed(since, HANDOVER_GRACE)
}

/// The dropped resources that another config wants on this node.
pub fn handover(
    pass: &Pass<'_>,
    target: &Target<'_>,
    host: &Host<'_>,
    change: Change<'_>,
) -> Vec<String> {
    let mut ids: BTreeSet<&String> =
        dropped(pass, target, host, change).map(|(id, _)| id).collect();
    if !host.is_ready(target.name) {
        // The agent may never have adopted the entry that dropped these.
        let removals = host.spec().removals.iter().filter(|it| it.config == target.name);
        let assigned = host.assignment(target.name).into_iter().flat_map(|it| &it.handover);
        let earlier = assigned.chain(removals.flat_map(|it| &it.handover));
        ids.extend(earlier.filter(|id| !keeps(change, id)));
    }
    if ids.is_empty() || !target.enforces() {
        return Vec::new();
    }
    // A revision that the node has rolled back takes nothing over.
    let has_failed = |other: &Target<'_>| {
        other.is_in_force_on(host) && host.report(other.name).is_some_and(|it| it.is_rolled_back())
    };
    let heirs: Vec<&Resources> = (pass.targets.values())
        .filter(|other| other.name != target.name && other.enforces() && other.selects(host))
        .filter(|other| !has_failed(other))
        .map(Target::resources)
        .collect();
    ids.into_iter().filter(|id| heirs.iter().any(|it| it.0.contains_key(*id))).cloned().collect()
}

/// The resources that the node may have from this config and that the change drops, with their own policies.
fn dropped<'a>(
    pass: &Pass<'a>,
    target: &Target<'a>,
    host: &Host<'_>,
    change: Change<'a>,
) -> impl Iterator<Item = (&'a String, Option<RemovalPolicy>)> {
    let assigned = host.assignment(target.name).filter(|it| it.mode == Mode::Enforce);
    let enforcing = host.last_report(target.name).and_then(|report| report.enforcing.as_ref());
    let resources = |name: &String| match pass.fleet.revisions.get(name) {
        Some(stored) => &stored.resources,
        None => &target.resolution.resources,
    };
    let held = [assigned.map(|it| resources(&it.revision)), enforcing.map(resources)];
    let all = held.into_iter().flatten().flat_map(|resources| &resources.0);
    all.filter(move |(id, _)| !keeps(change, id)).map(|(id, own)| (id, *own))
}

fn keeps(change: Change<'_>, id: &str) -> bool {
    matches!(change, Change::Assign(revision) if revision.stored.resources.0.contains_key(id))
}
