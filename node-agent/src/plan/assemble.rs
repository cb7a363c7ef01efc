//! Joining a rendered revision with what it has to undo. Nothing is claimed yet.

use std::{collections::HashSet, rc::Rc};

use hostconfig_crds::host_state::Assignment;

use super::{
    aliases,
    input::RenderedRevision,
    restore,
    revision::{LoadedRevision, subject},
    rollback, sort,
    state::Step,
    undo,
};
use crate::model::problem::Problem;

pub fn assemble(
    step: &mut Step<'_>,
    assignment: &Assignment,
    source: Rc<RenderedRevision>,
) -> Result<LoadedRevision, Problem> {
    let (records, rendered, config) = (&*step.records, &source.rendered, subject(assignment));
    let mut kept: HashSet<_> =
        rendered.resources.iter().flat_map(|it| it.desired.claims()).collect();
    kept.extend(aliases::successors(records, &step.state.node.names, config, &kept).into_keys());
    // A config in Audit has let go of its claims, so there only a preview finds any steps.
    let steps = undo::steps(
        records,
        &Assignment { config: config.to_owned(), ..assignment.clone() },
        rendered,
        &kept,
    );
    let mut resources = undo::resources(records, &steps);
    let undo_count = resources.len();
    resources.extend(sort::resources(&rendered.resources, records, undo_count)?);

    // What stays answers the triggers of what goes.
    let (undoing, declared) = resources.split_at_mut(undo_count);
    for (position, undoing) in undoing.iter().enumerate() {
        for (target, _) in &undoing.notifies {
            declared
                .iter_mut()
                .filter(|it| it.id() == target)
                .for_each(|it| it.needs.push(position));
        }
    }
    let digest = records.digest(&Vec::from_iter(declared.iter().map(|it| &it.digest)));
    rollback::waive_drains(records, &assignment.config, &mut resources);
    restore::add_answers(records, &assignment.config, &mut resources);
    let revision =
        LoadedRevision::new(step.state.next_serial(), assignment.clone(), source, resources);
    Ok(LoadedRevision { undo: steps, digest, ..revision })
}
