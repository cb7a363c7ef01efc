//! A revision that is loaded on this node, and how far the walk over its resources has come.

use std::{
    collections::{BTreeMap, HashSet},
    rc::Rc,
};

use hostconfig_crds::{
    host_state::Assignment,
    reference::{Kind, ResourceId},
};

use super::{
    effect::{CheckItem, Ticket, Triggers},
    health::Health,
    input::RenderedRevision,
    resource::{ResourceState, Role},
};
use crate::{
    kinds::{Action, Change},
    model::{ledger::UndoStep, problem::Problem, records::Records, time::Moment},
};

pub struct LoadedRevision {
    /// Tells it from every other that this process has loaded.
    pub serial: u64,
    pub assignment: Assignment,
    pub source: Rc<RenderedRevision>,
    pub undo: Vec<UndoStep>,
    /// Undo steps, then the config's resources, each after all that it needs.
    pub resources: Vec<ResourceState>,
    /// Of all that it declares.
    pub digest: String,
    pub health: Health,
    pub assertions: Assertions,
    pub walk: Option<Walk>,
    pub has_been_walked: bool,
    /// This process has armed the guard for it.
    pub is_guarded: bool,
}

/// How the revision's assertions have come out, and how far the next round of them is.
#[derive(Default)]
pub struct Assertions {
    /// By position, as of the last whole round. Nothing before the first.
    pub failures: Option<BTreeMap<usize, Problem>>,
    /// Nothing has called for another round since the last began.
    pub is_current: bool,
    /// The results so far of the round under way.
    pub round: Option<Vec<Result<(), Problem>>>,
    pub probe: Option<Ticket>,
}

/// One pass over the resources, in order. It waits for one thing at a time.
pub struct Walk {
    pub began: Moment,
    pub position: usize,
    /// Decided on and not yet staged, by position. They go in one batch.
    pub changes: Vec<(usize, Change<Action>)>,
    pub awaited: Option<Awaited>,
    /// Since when it has let other configs go first.
    pub yielding_since: Option<Moment>,
    /// How many resources to look at in one go, where a change ends the look. Starting small after
    /// each change keeps a long row of changes from costing its square.
    pub stride: usize,
    /// The walk has changed a file.
    pub has_written: bool,
}

pub struct Awaited {
    pub ticket: Ticket,
    pub turn: Turn,
    /// Nothing for a batch of changes.
    pub check: Option<PendingCheck>,
}

pub struct PendingCheck {
    pub positions: Vec<usize>,
    /// Those that a change has overtaken.
    pub outdated: HashSet<usize>,
    /// The job that was running when it began.
    pub writer: Option<String>,
}

/// The configs take turns, lowest first. So their packages share a transaction, and their files are
/// in place before any service is looked at.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn(pub Kind, pub Phase);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Gathering,
    Batch,
    OneByOne,
}

impl LoadedRevision {
    pub fn new(
        serial: u64,
        assignment: Assignment,
        source: Rc<RenderedRevision>,
        resources: Vec<ResourceState>,
    ) -> Self {
        let (undo, digest, health, assertions, walk, has_been_walked, is_guarded) =
            Default::default();
        Self {
            serial,
            assignment,
            source,
            undo,
            resources,
            digest,
            health,
            assertions,
            walk,
            has_been_walked,
            is_guarded,
        }
    }

    pub fn is_applied(&self) -> bool {
        self.resources.iter().all(ResourceState::is_ready)
    }

    /// Each has been run at least once.
    pub fn has_asserted(&self) -> bool {
        self.source.rendered.assertions.is_empty() || self.assertions.failures.is_some()
    }

    pub fn is_working(&self) -> bool {
        self.walk.is_some()
            || self.resources.iter().any(ResourceState::is_working)
            || self.health.is_working()
    }

    /// Whether `assignment` asks for what this was made for.
    pub fn answers(&self, assignment: &Assignment) -> bool {
        let made = &self.assignment;
        let same_undo = self.undo.is_empty()
            || (made.removal_policy, &made.handover)
                == (assignment.removal_policy, &assignment.handover);
        same_content(made, assignment) && same_undo
    }

    pub fn awaited(&self) -> Option<&Awaited> {
        self.walk.as_ref()?.awaited.as_ref()
    }

    /// Forgets what has been seen of, or decided for, the resources that a change has overtaken.
    pub fn outdate(&mut self, is_overtaken: impl Fn(&ResourceState) -> bool) {
        let Some(walk) = &mut self.walk else { return };
        let resources = &mut self.resources;
        for (position, _) in
            walk.changes.extract_if(.., |(at, _)| is_overtaken(&resources[*at])).collect::<Vec<_>>()
        {
            resources[position].withdraw();
            walk.position = walk.position.min(position);
        }
        let Some(check) = walk.awaited.as_mut().and_then(|it| it.check.as_mut()) else { return };
        check.outdated.extend(check.positions.iter().filter(|at| is_overtaken(&resources[**at])));
        // A command of the user's is ended, not waited for. It is always looked at alone.
        if let Some(at) = check.outdated.iter().find(|at| resources[**at].desired().has_check()) {
            resources[*at].dirty = true;
            walk.awaited = None;
        }
    }

    pub fn declares(&self, id: &ResourceId) -> bool {
        self.resources.iter().any(|it| it.id() == id && it.role != Role::Undo)
    }
}

impl Walk {
    pub fn new(began: Moment) -> Self {
        let (position, changes, awaited, yielding_since) = Default::default();
        Self {
            began,
            position,
            changes,
            awaited,
            yielding_since,
            stride: usize::MAX,
            has_written: false,
        }
    }
}

/// A plain look at `resource`, by the records of `config`.
pub fn check_item(
    resource: &ResourceState,
    records: &Records,
    config: &str,
    triggers: Triggers,
) -> CheckItem {
    CheckItem {
        resource: resource.rendered.clone(),
        // An undo is not the answer to a trigger.
        triggers: if matches!(resource.role, Role::Undo | Role::Restore) {
            Triggers::Assumed(None)
        } else {
            triggers
        },
        is_declared: resource.role == Role::Declared,
        is_revert: resource.role == Role::Undo,
        is_new: !resource.has_been_reached(records, config),
        attributes: records.notes.attributes.get(&resource.claims[0]).copied().unwrap_or_default(),
        observes: true,
        asks_reboot: false,
        may_quote: false,
    }
}

pub fn same_content(one: &Assignment, other: &Assignment) -> bool {
    (&one.revision, one.mode, &one.node_values, &one.preview)
        == (&other.revision, other.mode, &other.node_values, &other.preview)
}

/// The config whose records count: for a preview, the one that it stands in for.
pub fn subject(assignment: &Assignment) -> &str {
    assignment.preview.as_ref().map_or(&assignment.config, |preview| &preview.of)
}
