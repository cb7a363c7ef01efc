//! An ordered set of resources with its health checks, and how far the walk over it has come.

use std::collections::HashSet;

use hostconfig_crds::{host_config::Assertion, reference::Kind};

use super::{health::Health, resource::ResourceState, rounds::Rounds};
use crate::{
    kinds::{Action, Change, Rendered, Watch},
    model::Moment,
    plan::context::{Context, WorkHandle},
};

/// Tells a set of resources from every other set that this process has loaded.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct SetId(u64);

pub struct ResourceSet {
    pub id: SetId,
    /// The undo steps come first. Each resource comes after all that it needs.
    pub resources: Vec<ResourceState>,
    /// A digest of all the declared resources.
    pub digest: String,
    pub health: Health,
    /// Only the result of an audit waits for the assertions.
    pub assertions: Rounds<Assertion>,
    pub walk: Option<Walk>,
    pub has_been_walked: bool,
    /// This process has armed the guard for the set's changes.
    pub is_guarded: bool,
    /// Counts the times that a check has found other things to watch.
    pub(super) watch_version: u32,
}

/// One pass over a set's resources, in order. A walk waits for one piece of work at a time.
#[derive(Default)]
pub struct Walk {
    pub began: Moment,
    pub position: usize,
    /// The changes that have been decided on, with their resources' positions. They are staged as one batch.
    pub changes: Vec<(usize, Change<Action>)>,
    pub awaited: Option<Awaited>,
    /// When the walk first let other configs go ahead of it.
    pub yielding_since: Option<Moment>,
    /// The most resources to put in a check that stops at the first change. The limit starts at 1
    /// after each change and then doubles, so that many changes in a row don't take quadratic time.
    pub check_limit: Option<usize>,
    pub has_changed_file: bool,
}

/// The work that a walk is waiting for.
pub struct Awaited {
    pub work: WorkHandle,
    pub turn: Turn,
    /// This is `None` if the work is a batch of changes.
    pub check: Option<PendingCheck>,
}

pub struct PendingCheck {
    pub positions: Vec<usize>,
    /// The positions whose results must be dropped, because the host has been changed meanwhile.
    pub outdated: HashSet<usize>,
    /// A script or a package transaction was running when the check began.
    pub began_during_job: bool,
}

/// The configs take turns, and the lowest turn goes first. That way their packages share a
/// transaction, and their files are in place before any service is checked.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn(pub Kind, pub Phase);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Gathering,
    Batch,
    OneByOne,
}

impl ResourceSet {
    /// The health checks and assertions are taken from the rendered revision, if the set comes from one.
    pub fn new(cx: &mut Context, resources: Vec<ResourceState>, from: Option<&Rendered>) -> Self {
        Self {
            id: SetId(cx.unique_id()),
            resources,
            digest: String::new(),
            health: Health::new(from.map(|it| it.checks.health.clone()).unwrap_or_default()),
            assertions: Rounds::new(
                from.iter().flat_map(|it| &it.assertions).map(|it| it.assertion.clone()).collect(),
            ),
            walk: None,
            has_been_walked: false,
            is_guarded: false,
            watch_version: 0,
        }
    }

    pub fn is_applied(&self) -> bool {
        self.resources.iter().all(ResourceState::is_ready)
    }

    /// Whether the set has been walked at least once, and no walk is under way.
    pub fn is_between_walks(&self) -> bool {
        self.has_been_walked && self.walk.is_none()
    }

    pub fn is_working(&self) -> bool {
        self.walk.is_some()
            || self.resources.iter().any(ResourceState::is_working)
            || self.health.is_working()
    }

    /// The resources whose changes the walk has decided on, and has not staged yet.
    pub fn gathered(&self) -> impl Iterator<Item = &ResourceState> {
        let changes = self.walk.iter().flat_map(|walk| &walk.changes);
        changes.map(|(position, _)| &self.resources[*position])
    }

    /// Stores what a check has found worth watching for a resource. Returns true if that has changed.
    pub fn set_found_watches(&mut self, position: usize, watches: Vec<Watch>) -> bool {
        let found = &mut self.resources[position].found_watches;
        let has_changed = std::mem::replace(found, watches) != *found;
        self.watch_version = self.watch_version.wrapping_add(has_changed.into());
        has_changed
    }

    /// Forgets what the walk has seen or decided for the resources that `is_outdated` picks.
    pub fn outdate(&mut self, is_outdated: impl Fn(&ResourceState) -> bool) {
        let Some(walk) = &mut self.walk else { return };
        let resources = &mut self.resources;
        let dropped = walk.changes.extract_if(.., |(at, _)| is_outdated(&resources[*at]));
        for (position, _) in Vec::from_iter(dropped) {
            resources[position].cancel_change();
            walk.position = walk.position.min(position);
        }
        let Some(check) = walk.awaited.as_mut().and_then(|it| it.check.as_mut()) else { return };
        check.outdated.extend(check.positions.iter().filter(|at| is_outdated(&resources[**at])));
        // A user's `check` command may be slow, so it is cancelled. No other resource shares its work.
        if let Some(at) = check.outdated.iter().find(|at| resources[**at].desired().has_check()) {
            resources[*at].dirty = true;
            walk.awaited = None;
        }
    }
}
