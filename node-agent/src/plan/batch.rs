//! Staging changes. The host sees nothing of that, so a batch can be dropped at any point before its commit.

use std::collections::HashSet;

use super::{
    checkpoint,
    effect::{Ticket, Work},
    outcome,
    resource::{ResourceState, Role},
    revision::{Awaited, Turn},
    state::{Batch, Member, Progress, Step},
};
use crate::{
    kinds::{self, Prepared, Staged, Task},
    model::{problem::Problem, raw::Raw},
};

pub fn are_alike(one: &ResourceState, other: &ResourceState) -> bool {
    one.kind() == other.kind() && (one.role == other.role || one.traits().transacts)
}

/// Stages what the first of `configs` has gathered, with that of each other one that fits in.
pub fn start(step: &mut Step<'_>, configs: &[usize], turn: Turn) {
    let joining = joining(step, configs, kinds::of(turn.0).traits().transacts);
    let (mut members, mut tasks) = (Vec::new(), Vec::new());
    for at in &joining {
        let config = &mut step.state.configs[*at];
        let Some(revision) = &mut config.in_force else { continue };
        for (position, change) in revision.walk.iter_mut().flat_map(|walk| walk.changes.drain(..)) {
            let resource = &revision.resources[position];
            members.push(Member { revision: revision.serial, position, fires: change.fires });
            let (config, id) = (config.assignment.config.clone(), resource.id().clone());
            tasks.push(Task {
                action: change.action,
                checkpoints: checkpoint::is_wanted(step.records, &config, resource),
                config,
                id,
                keeps_original: keeps_original(resource),
            });
        }
    }
    let ticket = step.start(Work::Stage(turn.0, tasks));
    for at in joining {
        if let Some(walk) = step.state.configs[at].walk_mut() {
            walk.awaited = Some(Awaited { ticket, turn, check: None });
        }
    }
    step.state.batches.push(Batch { ticket, kind: turn.0, members, progress: Progress::Staging });
}

/// What a repair or an undo finds is not how the host was before us.
pub fn keeps_original(resource: &ResourceState) -> bool {
    resource.role == Role::Declared && !resource.is_repair()
}

/// Outside a transaction, a second change to one thing must wait, and be looked at again.
fn joining(step: &Step<'_>, configs: &[usize], transacts: bool) -> Vec<usize> {
    let gathered = |at: usize| {
        let revision = step.state.configs[at].in_force.iter();
        revision.flat_map(|it| {
            it.walk
                .iter()
                .flat_map(|walk| &walk.changes)
                .map(|(position, _)| &it.resources[*position])
        })
    };
    let Some(first) = configs.first().and_then(|at| gathered(*at).next()) else {
        return Vec::new();
    };
    let mut taken = HashSet::new();
    let fits = |at: &usize| {
        let is_free =
            |it: &ResourceState| transacts || (it.aliases.is_empty() && !taken.contains(it.id()));
        let is_waiting = gathered(*at).next().is_some();
        let fits = *at == configs[0]
            || (is_waiting && gathered(*at).all(|it| are_alike(first, it) && is_free(it)));
        taken.extend(gathered(*at).map(ResourceState::id).filter(|_| fits && configs.len() > 1));
        fits
    };
    configs.iter().copied().filter(fits).collect()
}

pub fn staged(
    step: &mut Step<'_>,
    ticket: Ticket,
    results: Vec<Result<Prepared<Staged, Raw>, Problem>>,
) {
    drop_outdated(step);
    let Some(mut batch) = take(step, ticket) else { return };
    let mut ready = Vec::new();
    for (member, result) in std::mem::take(&mut batch.members).into_iter().zip(results) {
        match (result, step.state.locate(member)) {
            (Ok(prepared), _) => {
                batch.members.push(member);
                ready.push(prepared);
            }
            (Err(problem), Some(index)) => outcome::failed(step, index, problem),
            (Err(_), None) => {}
        }
    }
    if ready.is_empty() {
        return release_walks(step, ticket);
    }
    step.state.batches.push(Batch { progress: Progress::Staged(ready, step.now.moment), ..batch });
}

/// Drops each batch with a change that is not wanted any more.
pub fn drop_outdated(step: &mut Step<'_>) {
    drop_where(step, |step, member| {
        let index = step.state.locate(member);
        index.is_none_or(|index| {
            step.state.configs[index.0].paused || step.state.resource(index).yields()
        })
    });
}

/// The other members of such a batch are looked at again too.
pub fn drop_where(step: &mut Step<'_>, is_outdated: impl Fn(&Step<'_>, Member) -> bool) {
    let open =
        step.state.batches.iter().filter(|it| !matches!(it.progress, Progress::Committing(..)));
    let outdated =
        open.filter(|batch| batch.members.iter().any(|member| is_outdated(step, *member)));
    for ticket in outdated.map(|batch| batch.ticket).collect::<Vec<_>>() {
        dissolve(step, ticket);
    }
}

pub fn dissolve(step: &mut Step<'_>, ticket: Ticket) {
    for member in take(step, ticket).into_iter().flat_map(|batch| batch.members) {
        if let Some(index) = step.state.locate(member) {
            step.state.resource_mut(index).withdraw();
            step.state.configs[index.0].return_to(index.1);
        }
    }
    release_walks(step, ticket);
}

pub fn take(step: &mut Step<'_>, ticket: Ticket) -> Option<Batch> {
    let at = step.state.batches.iter().position(|batch| batch.ticket == ticket)?;
    Some(step.state.batches.remove(at))
}

pub fn release_walks(step: &mut Step<'_>, ticket: Ticket) {
    for walk in step.state.configs.iter_mut().filter_map(|config| config.walk_mut()) {
        walk.awaited.take_if(|awaited| awaited.ticket == ticket);
    }
}
