//! Walking each config's resources in order, and deciding whose turn it is.

use super::{
    batch, check, due, finish, guard, outcome,
    resource::{ResourceState, Role, Status},
    restore,
    revision::{Phase, Turn, Walk},
    state::Step,
    undo,
};
use crate::kinds;

#[derive(Clone, Copy, PartialEq)]
enum Move {
    /// At the walk's position.
    Check,
    /// The changes that the walk has gathered.
    Stage,
}

/// Starts the next piece of work of each config that may go on.
pub fn all(step: &mut Step<'_>) {
    let has_writer = step.writer().is_some();
    // One that has no move is busy or held up, and keeps its place.
    let mut queue: Vec<(Turn, usize, Option<Move>)> = Vec::new();
    for at in 0..step.state.configs.len() {
        let next = next_move(step, at, has_writer)
            .map(|(turn, next)| (turn, at, may_begin(step, at, next).then_some(next)));
        let awaited = step.state.configs[at].in_force.as_ref().and_then(|it| it.awaited());
        queue.extend(next.or(awaited.map(|awaited| (awaited.turn, at, None))));
    }
    queue.sort_by_key(|(turn, at, _)| (*turn, *at));
    for (place, (turn, at, next)) in queue.iter().copied().enumerate() {
        let is_free = step.state.configs[at].walk_mut().is_some_and(|walk| walk.awaited.is_none());
        let Some(next) = next.filter(|_| is_free && has_turn(step, at, turn, &queue[..place]))
        else {
            continue;
        };
        match next {
            Move::Check => check::start(step, at, turn),
            Move::Stage => {
                let alike =
                    queue[place..].iter().filter(|it| (it.0, it.2) == (turn, Some(Move::Stage)));
                let joining = alike.map(|it| it.1).filter(|it| *it == at || turn.1 == Phase::Batch);
                batch::start(step, &joining.collect::<Vec<_>>(), turn);
            }
        }
    }
}

fn has_turn(
    step: &mut Step<'_>,
    at: usize,
    turn: Turn,
    ahead: &[(Turn, usize, Option<Move>)],
) -> bool {
    // One transaction at a time, and with every package that is being looked at.
    if kinds::of(turn.0).traits().transacts && turn.1 == Phase::Batch {
        let is_gathering = ahead.iter().any(|it| it.0 == Turn(turn.0, Phase::Gathering));
        if is_gathering || step.state.batches.iter().any(|batch| batch.kind == turn.0) {
            return false;
        }
    }
    let is_quick = |step: &mut Step<'_>, other: usize| {
        let ticket = step.state.configs[other]
            .walk_mut()
            .and_then(|walk| Some(walk.awaited.as_ref()?.ticket));
        ticket.is_none_or(|ticket| step.is_patient_with(ticket))
    };
    if !ahead.iter().any(|(_, other, _)| is_quick(step, *other)) {
        return true;
    }
    let now = step.now.moment;
    let since = step.state.configs[at]
        .walk_mut()
        .map_or(now, |walk| *walk.yielding_since.get_or_insert(now));
    !step.is_patient(since)
}

/// Begins and ends walks, and passes over all that needs no work.
fn next_move(step: &mut Step<'_>, at: usize, has_writer: bool) -> Option<(Turn, Move)> {
    let config = &mut step.state.configs[at];
    config.wants_walk |= std::mem::take(&mut config.has_put_off);
    loop {
        let config = &mut step.state.configs[at];
        let is_paused = config.paused;
        if let Some(revision) = config.in_force.as_mut().filter(|_| is_paused) {
            revision.outdate(|_| true);
        }
        let is_walking = config.is_walking();
        if !is_walking && !std::mem::take(&mut config.wants_walk) {
            return None;
        }
        if let Some(revision) = &mut config.in_force {
            if revision.walk.get_or_insert(Walk::new(step.now.moment)).awaited.is_some() {
                return None;
            }
            if !is_paused && let Some(next) = seek(step, at, has_writer) {
                return Some(next);
            }
        }
        finish::after_walk(step, at);
    }
}

fn may_begin(step: &Step<'_>, at: usize, next: Move) -> bool {
    let Some(walk) = step.state.configs[at].in_force.as_ref().and_then(|it| it.walk.as_ref())
    else {
        return false;
    };
    match next {
        Move::Check => !due::is_in_use(step, (at, walk.position)),
        // What a new change could break must be known to have worked.
        Move::Stage => {
            let is_repair =
                |(position, _): &(usize, _)| step.state.resource((at, *position)).is_repair();
            (step.state.node.learning.is_none() || walk.changes.iter().all(is_repair))
                && !guard::is_awaited(step, at)
        }
    }
}

/// Moves the walk on to the next resource that is due. Nothing at its end.
fn seek(step: &mut Step<'_>, at: usize, has_writer: bool) -> Option<(Turn, Move)> {
    loop {
        let revision = step.state.configs[at].in_force.as_mut()?;
        let (resources, walk) = (&revision.resources, revision.walk.as_mut()?);
        walk.position += resources[walk.position..].iter().take_while(|it| it.is_at_rest()).count();
        let (index, next) = ((at, walk.position), resources.get(walk.position));
        if let Some(first) = walk.changes.first().map(|(position, _)| &resources[*position])
            && !next.is_some_and(|next| may_join(first, next, resources))
        {
            return Some((turn(first, Phase::Batch), Move::Stage));
        }
        let resource = next?;
        let turn = turn(resource, Phase::Gathering);
        let is_of_rollback = matches!(resource.role, Role::Restore | Role::Answer);
        if resource.status != Status::Retired && !resource.yields() && !resource.is_decided() {
            let blocks = |it: &ResourceState| !it.is_ready() && !it.is_login_refused();
            if let Some(&blocker) = resource.needs.iter().find(|it| blocks(&resources[**it])) {
                step.state.resource_mut(index).status = Status::Blocked(blocker);
            } else if resource.role == Role::Undo
                && undo::is_taken_over(step.records, &revision.undo, resource)
            {
                outcome::retire(step, index, None);
            } else if due::is_due(step, index, has_writer)
                && !due::put_off(step, index, has_writer)
                && !(is_of_rollback && restore::yields(step, index))
            {
                return Some((turn, Move::Check));
            }
        }
        step.state.configs[at].walk_mut()?.position += 1;
    }
}

/// Whether `next` may be looked at while the changes gathered since `first` are yet to be made.
fn may_join(first: &ResourceState, next: &ResourceState, all: &[ResourceState]) -> bool {
    first.desired().batches()
        && next.desired().batches()
        && batch::are_alike(first, next)
        && next.aliases.is_empty()
        && !next.needs.iter().any(|needed| all[*needed].status == Status::Pending)
}

fn turn(resource: &ResourceState, if_batched: Phase) -> Turn {
    Turn(resource.kind(), if resource.desired().batches() { if_batched } else { Phase::OneByOne })
}
