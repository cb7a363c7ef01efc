//! Stages changes. The host sees nothing of a staged change, so a batch can be dropped until its commit.

use std::collections::HashSet;

use super::{
    batches::{Batch, Member, Progress},
    outcome,
    pass::Pass,
};
use crate::{
    kinds::{self, Prepared, Staged, Task},
    model::{Problem, Raw},
    plan::{
        configs::{Awaited, Configs, Name, ResourceKey, ResourceState, Turn},
        effect::{Ticket, Work},
        undo::checkpoint,
    },
};

pub fn may_share_batch(one: &ResourceState, other: &ResourceState) -> bool {
    one.kind() == other.kind() && (one.role == other.role || one.traits().transacts)
}

/// Whether the state before this change is the resource's original. Before a repair or an undo, it is not.
pub fn keeps_original(resource: &ResourceState) -> bool {
    resource.is_declared() && !resource.is_repair()
}

/// Stages the changes that the first of `configs` has gathered, with those of each other config that fit in.
pub fn start(pass: &mut Pass, configs: &[&Name], turn: Turn) {
    let joining = joining(pass.configs, configs, kinds::of(turn.0).traits().transacts);
    let (mut members, mut tasks) = (Vec::new(), Vec::new());
    for &config in &joining {
        let Some(set) = &mut pass.configs[&**config].in_force else { continue };
        for (position, change) in set.walk.iter_mut().flat_map(|walk| walk.changes.drain(..)) {
            let resource = &set.resources[position];
            let key = ResourceKey { config: config.clone(), set: set.id, position };
            members.push(Member { key, fires: change.fires, readers: change.readers });
            tasks.push(Task {
                action: change.action,
                checkpoints: checkpoint::is_needed(pass.cx.records, config, resource),
                config: config.to_string(),
                id: resource.id().clone(),
                keeps_original: keeps_original(resource),
            });
        }
    }
    let work = pass.cx.start(Work::Stage(turn.0, tasks));
    for config in joining {
        if let Some(walk) = pass.configs[&**config].walk_mut() {
            walk.awaited = Some(Awaited { work: work.clone(), turn, check: None });
        }
    }
    pass.batches.0.push(Batch { work, kind: turn.0, members, progress: Progress::Staging });
}

/// Picks the configs whose changes go in one batch. Except in a package transaction, a second change to the
/// same thing is left out, so that it is checked again after the first.
fn joining<'a>(configs: &Configs, waiting: &[&'a Name], transacts: bool) -> Vec<&'a Name> {
    let gathered = |name: &str| configs[name].in_force.iter().flat_map(|set| set.gathered());
    let Some(first) = waiting.first().and_then(|name| gathered(name).next()) else {
        return Vec::new();
    };
    let (mut joining, mut taken) = (Vec::new(), HashSet::new());
    for &name in waiting {
        let fits = |it: &ResourceState| {
            may_share_batch(first, it)
                && (transacts || (it.aliases.is_empty() && !taken.contains(it.id())))
        };
        if joining.is_empty() || (gathered(name).next().is_some() && gathered(name).all(fits)) {
            joining.push(name);
            if waiting.len() > 1 {
                taken.extend(gathered(name).map(ResourceState::id));
            }
        }
    }
    joining
}

pub fn staged(
    pass: &mut Pass,
    ticket: Ticket,
    results: Vec<Result<Prepared<Staged, Raw>, Problem>>,
) {
    drop_unwanted(pass);
    let Some(mut batch) = pass.batches.remove(ticket) else { return };
    let mut changes = Vec::new();
    for (member, result) in std::mem::take(&mut batch.members).into_iter().zip(results) {
        match (result, pass.configs.locate(&member.key)) {
            (Ok(prepared), _) => {
                batch.members.push(member);
                changes.push(prepared);
            }
            (Err(problem), Some(at)) => outcome::failed(pass, at, problem),
            (Err(_), None) => {}
        }
    }
    if changes.is_empty() {
        return release_walks(pass.configs, ticket);
    }
    batch.progress = Progress::Staged { changes, since: pass.cx.now.moment };
    pass.batches.0.push(batch);
}

/// Drops each batch with a change whose config is gone, is paused, or has lost the resource to another config.
pub fn drop_unwanted(pass: &mut Pass) {
    drop_where(pass, |configs, key| {
        configs.locate(key).is_none_or(|at| configs[at.config].paused || configs[at].yields())
    });
}

/// Drops each batch that has an outdated member and is not being committed.
pub fn drop_where(pass: &mut Pass, is_outdated: impl Fn(&Configs, &ResourceKey) -> bool) {
    let outdated = pass.batches.0.iter().filter(|batch| {
        !batch.is_committing() && batch.members.iter().any(|it| is_outdated(pass.configs, &it.key))
    });
    for ticket in Vec::from_iter(outdated.map(|batch| batch.work.ticket())) {
        dissolve(pass, ticket);
    }
}

/// Drops a batch, and has all of its members checked again.
pub fn dissolve(pass: &mut Pass, ticket: Ticket) {
    for member in pass.batches.remove(ticket).into_iter().flat_map(|batch| batch.members) {
        if let Some(at) = pass.configs.locate(&member.key) {
            pass.configs[at].cancel_change();
            pass.configs[at.config].return_to(at.position);
        }
    }
    release_walks(pass.configs, ticket);
}

pub fn release_walks(configs: &mut Configs, ticket: Ticket) {
    for walk in configs.iter_mut().filter_map(|config| config.walk_mut()) {
        walk.awaited.take_if(|awaited| awaited.work.ticket() == ticket);
    }
}
