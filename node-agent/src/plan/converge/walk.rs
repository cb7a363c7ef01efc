//! Walks each config's resources in order, and decides whose turn it is.

use super::{batch, check, due, pass::Pass, probes};
use crate::{
    kinds,
    plan::{
        configs::{At, Name, Phase, ResourceState, Status, Turn, Walk},
        undo,
    },
};

#[derive(Clone, Copy, PartialEq)]
enum Move {
    /// Check the resource at the walk's position.
    Check,
    /// Stage the changes that the walk has gathered.
    Stage,
}

/// A config's place in the queue. A config that is busy or held up has no move, but keeps its place.
struct Queued {
    turn: Turn,
    config: Name,
    next: Option<Move>,
}

/// Starts the next piece of work of each config that may go on.
pub fn advance_all(pass: &mut Pass) {
    let has_job = pass.has_exclusive_job();
    let mut queue = Vec::new();
    for config in
        pass.configs.names_where(|it| it.wants_walk || it.has_postponed || it.is_walking())
    {
        if let Some((turn, next)) = next_move(pass, &config, has_job) {
            queue.push(Queued {
                turn,
                next: may_begin(pass, &config, next).then_some(next),
                config,
            });
        } else if let Some(awaited) =
            pass.configs[&*config].walk().and_then(|it| it.awaited.as_ref())
        {
            queue.push(Queued { turn: awaited.turn, config, next: None });
        }
    }
    queue.sort_by_key(|it| it.turn);
    for (place, Queued { turn, config, next }) in queue.iter().enumerate() {
        let is_free = pass.configs[&**config].walk().is_some_and(|walk| walk.awaited.is_none());
        if next.is_none() || !is_free || !has_turn(pass, config, *turn, &queue[..place]) {
            continue;
        }
        if *next == Some(Move::Check) {
            check::start(pass, config, *turn);
        } else {
            let alike = queue[place..].iter().filter(|it| (it.turn, it.next) == (*turn, *next));
            let count = if turn.1 == Phase::Batch { usize::MAX } else { 1 };
            batch::start(pass, &Vec::from_iter(alike.take(count).map(|it| &it.config)), *turn);
        }
    }
}

fn has_turn(pass: &mut Pass, config: &str, turn: Turn, ahead: &[Queued]) -> bool {
    // Only one package transaction runs at a time, and it waits for every package that is being checked.
    if kinds::of(turn.0).traits().transacts && turn.1 == Phase::Batch {
        let is_gathering = ahead.iter().any(|it| it.turn == Turn(turn.0, Phase::Gathering));
        if is_gathering || pass.batches.0.iter().any(|batch| batch.kind == turn.0) {
            return false;
        }
    }
    let is_worth_waiting_for = |other: &Queued| {
        let awaited = pass.configs[&*other.config].walk().and_then(|walk| walk.awaited.as_ref());
        awaited.is_none_or(|awaited| pass.cx.keeps_waiting(awaited.work.started_at()))
    };
    if !ahead.iter().any(is_worth_waiting_for) {
        return true;
    }
    let now = pass.cx.now.moment;
    let since =
        pass.configs[config].walk_mut().map_or(now, |it| *it.yielding_since.get_or_insert(now));
    !pass.cx.keeps_waiting(since)
}

/// Begins and ends the config's walks as needed, until one of them has work to do.
fn next_move(pass: &mut Pass, name: &str, has_job: bool) -> Option<(Turn, Move)> {
    let config = &mut pass.configs[name];
    config.wants_walk |= std::mem::take(&mut config.has_postponed);
    loop {
        let config = &mut pass.configs[name];
        if !config.is_walking() && !std::mem::take(&mut config.wants_walk) {
            return None;
        }
        if let Some(set) = &mut config.in_force {
            if config.paused {
                set.outdate(|_| true);
            }
            let walk =
                set.walk.get_or_insert(Walk { began: pass.cx.now.moment, ..Walk::default() });
            if walk.awaited.is_some() {
                return None;
            }
            if !config.paused
                && let Some(next) = seek(pass, name, has_job)
            {
                return Some(next);
            }
        }
        end_walk(pass, name);
    }
}

fn may_begin(pass: &Pass, config: &str, next: Move) -> bool {
    let Some(set) = &pass.configs[config].in_force else { return false };
    match next {
        Move::Check if pass.node.units.is_unknown() => false,
        Move::Check => set
            .walk
            .as_ref()
            .is_some_and(|it| !due::is_in_use(pass, At { config, position: it.position })),
        // A new change waits until it is known which of the node's units work, and until a trial's guard is armed.
        Move::Stage => {
            // A config that has been taken off the node stays only until its changes have been judged.
            let must_wait = pass.cx.records.trials.is_unconfirmed(config)
                && (!set.is_guarded || pass.configs[config].is_withdrawn);
            set.gathered().all(ResourceState::is_repair)
                || !(pass.node.units.is_searching() || must_wait)
        }
    }
}

/// Moves the walk on to the next resource that is due. Returns `None` at the end of the walk.
fn seek(pass: &mut Pass, config: &str, has_job: bool) -> Option<(Turn, Move)> {
    loop {
        let set = pass.configs[config].in_force.as_mut()?;
        let (resources, walk) = (&set.resources, set.walk.as_mut()?);
        walk.position += resources[walk.position..].iter().take_while(|it| it.is_at_rest()).count();
        let (at, next) = (At { config, position: walk.position }, resources.get(walk.position));
        if let Some(first) = walk.changes.first().map(|(position, _)| &resources[*position])
            && !next.is_some_and(|next| may_join(first, next, resources))
        {
            return Some((turn(first, Phase::Batch), Move::Stage));
        }
        let resource = next?;
        let turn = turn(resource, Phase::Gathering);
        if resource.status != Status::Finished && !resource.yields() && !resource.is_decided() {
            let blocks = |it: &ResourceState| !it.is_ready() && !it.is_login_refused();
            if let Some(&blocker) = resource.needs.iter().find(|it| blocks(&resources[**it])) {
                pass.configs[at].status = Status::Blocked(blocker);
            } else if !undo::skip_if_unwanted(pass.cx, pass.configs, pass.node.host.names(), at)
                && due::is_due(pass, at, has_job)
                && !due::postpone(pass, at, has_job)
            {
                return Some((turn, Move::Check));
            }
        }
        pass.configs[config].walk_mut()?.position += 1;
    }
}

/// Whether `next` may be checked before the changes that have been gathered since `first` are made.
fn may_join(first: &ResourceState, next: &ResourceState, all: &[ResourceState]) -> bool {
    first.desired().batches()
        && next.desired().batches()
        && batch::may_share_batch(first, next)
        && next.aliases.is_empty()
        && !next.needs.iter().any(|needed| all[*needed].status == Status::Pending)
}

fn turn(resource: &ResourceState, if_batched: Phase) -> Turn {
    Turn(resource.kind(), if resource.desired().batches() { if_batched } else { Phase::OneByOne })
}

fn end_walk(pass: &mut Pass, name: &str) {
    undo::finish_revert(pass.cx, &mut pass.configs[name]);
    if !pass.cx.mode.watches()
        && pass.configs[name].walk().is_some_and(|walk| walk.has_changed_file)
    {
        recheck_logins(pass);
    }
    let config = &mut pass.configs[name];
    if let Some(set) = &mut config.in_force {
        (set.walk, set.has_been_walked) = (None, true);
    }
    probes::continue_health_checks(pass.cx, config, pass.node);
    let is_disrupting = pass.cx.records.journal.of(name).disrupting.is_some();
    if is_disrupting && !config.is_audit() && config.is_converged(pass.cx.records) {
        pass.cx.records.journal.edit().of_mut(name).disrupting = None;
    }
}

/// Files are applied after users, and may let a user in or shut one out. With no watches, nothing else shows that.
fn recheck_logins(pass: &mut Pass) {
    for config in pass.configs.iter_mut() {
        let mut any = false;
        for resource in config.resources_mut() {
            let is_settled =
                matches!(resource.status, Status::Ready(_)) || resource.is_login_refused();
            if resource.traits().grants_access && is_settled {
                (resource.dirty, any) = (true, true);
            }
        }
        config.wants_walk |= any;
    }
}
