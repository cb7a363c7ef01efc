//! Joins a rendered revision with the steps that revert what it drops, and puts all of it in order.

use std::{collections::HashSet, rc::Rc};

use hostconfig_crds::{graph::Graph, host_state::Assignment, reason::Reason};

use super::empty_loops;
use crate::{
    kinds::{Edge, Peers, RenderedResource},
    model::{Names, Problem, Records},
    plan::{
        configs::{ResourceSet, ResourceState, Revision, Role},
        context::Context,
        input::RenderedRevision,
        ownership::aliases,
        undo::{from_checkpoint, from_ledger},
    },
};

/// This claims nothing and changes no record, so it also serves for an audit.
pub fn assemble(
    cx: &mut Context,
    names: &Names,
    assignment: Assignment,
    source: Rc<RenderedRevision>,
) -> Result<(Revision, ResourceSet), Problem> {
    let mut revision = Revision { assignment, source: source.clone(), undo: Vec::new() };
    let (records, rendered, config) =
        (&*cx.records, &source.rendered, revision.subject().to_owned());
    let mut kept = HashSet::from_iter(rendered.resources.iter().flat_map(|it| it.desired.claims()));
    kept.extend(aliases::successors(records, names, &config, &kept).into_keys());
    // A config in Audit has released its claims, so only a preview of another config finds steps to revert.
    let as_subject = Assignment { config, ..revision.assignment.clone() };
    empty_loops::refuse(records, &as_subject, rendered, &kept)?;
    let (undo, mut resources) = from_ledger::revert(records, &as_subject, rendered, &kept);
    let mut declared = sorted(&rendered.resources, records, resources.len())?;

    // A resource that stays comes after each reverted resource that triggers it.
    for (position, step) in resources.iter().enumerate() {
        for (target, _) in &step.notifies {
            declared
                .iter_mut()
                .filter(|it| it.id() == target)
                .for_each(|it| it.needs.push(position));
        }
    }
    let digest = records.digest(&Vec::from_iter(declared.iter().map(|it| &it.digest)));
    resources.extend(declared);
    if let Some(trial) = records.trials.rolling_back(&revision.assignment.config) {
        from_checkpoint::add_to_previous(trial, &mut resources);
    }
    let mut set = ResourceSet::new(cx, resources, Some(rendered));
    (revision.undo, set.digest) = (undo, digest);
    Ok((revision, set))
}

/// Orders resources by the user's edges, then by automatic edges, then by kind and position in the spec.
/// The positions in their `needs` allow for `offset` other resources before them.
fn sorted(
    all: &[Rc<RenderedResource>],
    records: &Records,
    offset: usize,
) -> Result<Vec<ResourceState>, Problem> {
    let peers = Peers::new(all.iter().map(|it| (it.id.kind, &*it.desired)));
    let mut graph = Graph::new(all.len());
    let mut notifies = vec![Vec::new(); all.len()];
    for (at, resource) in all.iter().enumerate() {
        for (id, trigger) in &resource.needs {
            let Some(needed) = peers.find(id.kind, &id.key) else { continue };
            graph.add(at, needed);
            notifies[needed].extend(trigger.map(|trigger| (resource.id.clone(), trigger)));
        }
    }
    for (at, resource) in all.iter().enumerate() {
        for edge in resource.desired.edges(&peers) {
            match edge {
                Edge::After(other) => graph.suggest(at, other),
                Edge::Before(other) => graph.suggest(other, at),
            }
        }
    }
    let order = graph.order().map_err(|cycle| {
        let names: Vec<String> = cycle.iter().map(|at| all[*at].id.to_string()).collect();
        Problem::new(Reason::InvalidSpec, format!("dependency cycle: {}", names.join(" -> ")))
            .permanent()
    })?;

    let mut position = vec![0; all.len()];
    order.iter().enumerate().for_each(|(place, at)| position[*at] = offset + place);
    let state = |at: usize| {
        let mut resource =
            ResourceState::new(all[at].clone(), Role::Declared, all[at].desired.digest(records));
        resource.needs = graph.needs(at).iter().map(|needed| position[*needed]).collect();
        resource.notifies = std::mem::take(&mut notifies[at]);
        resource
    };
    Ok(order.into_iter().map(state).collect())
}
