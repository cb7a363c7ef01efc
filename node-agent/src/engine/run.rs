//! A config on this node: what is in force, and what is to follow it.

use std::{rc::Rc, time::Instant};

use hostconfig_crds::{
    host_state::{Assignment, ConfigReport, PlannedChange},
    reference::ResourceId,
};

use super::{
    health::Health,
    slot::{Failure, Slot},
};
use crate::{
    host::{Host, facts::Facts},
    problem::Problem,
    render::Rendered,
    resource::Look,
    store::{Store, ledger::UndoStep},
};

pub type Remarks = Vec<(ResourceId, Problem)>;

pub struct Config {
    /// The latest assignment. A removal is one with no revision.
    pub order: Assignment,
    pub paused: bool,
    /// What is being enforced.
    pub run: Option<Run>,
    /// Set while `order` is not what is being enforced.
    pub next: Option<Next>,
    /// Set while a revision can't be made ready, for a cause that may pass.
    pub obstructed: Option<Failure>,
    pub recheck_at: Instant,
    pub last_report: Option<ConfigReport>,
}

pub enum Next {
    Obstacle(Problem),
    /// Audited, or waiting for a drain or a dependency.
    Staged(Box<Staged>),
}

impl Next {
    pub fn staged(run: Run) -> Self {
        let (plan, remarks) = Default::default();
        Self::Staged(Box::new(Staged {
            run,
            plan,
            remarks,
            stale_at: Some(Instant::now()),
            waiting: None,
        }))
    }
}

pub struct Staged {
    pub run: Run,
    pub plan: Vec<PlannedChange>,
    /// What the plan could not find out.
    pub remarks: Remarks,
    /// When the plan is to be made again.
    pub stale_at: Option<Instant>,
    pub waiting: Option<Problem>,
}

/// A revision, made ready for this node.
pub struct Prepared {
    pub rendered: Rendered,
    pub facts: Facts,
    /// Text to keep out of any output that is reported.
    pub secrets: Vec<String>,
}

pub struct Run {
    pub assignment: Assignment,
    pub prepared: Rc<Prepared>,
    pub undo: Vec<UndoStep>,
    /// Undo steps, then the config's resources, each after all that it needs.
    pub slots: Vec<Slot>,
    pub health: Health,
    /// Of all that it declares.
    pub digest: String,
}

impl Config {
    pub fn new(order: Assignment) -> Self {
        Self {
            recheck_at: super::retry::next_recheck(&order),
            order,
            paused: false,
            run: None,
            next: None,
            obstructed: None,
            last_report: None,
        }
    }

    pub fn name(&self) -> &str {
        &self.order.config
    }

    pub fn is_removal(&self) -> bool {
        self.order.revision.is_empty()
    }

    pub fn slots(&self) -> &[Slot] {
        self.run.as_ref().map_or(&[], |run| &run.slots)
    }

    pub fn slots_mut(&mut self) -> &mut [Slot] {
        self.run.as_mut().map_or(&mut [], |run| &mut run.slots)
    }

    pub fn staged(&self) -> Option<&Staged> {
        if let Some(Next::Staged(staged)) = &self.next { Some(staged) } else { None }
    }

    pub fn staged_mut(&mut self) -> Option<&mut Staged> {
        if let Some(Next::Staged(staged)) = &mut self.next { Some(staged) } else { None }
    }

    /// Has everything looked at again.
    pub fn recheck(&mut self) {
        self.slots_mut().iter_mut().for_each(|slot| slot.dirty = true);
        self.run.iter_mut().for_each(|run| run.health.recheck());
        if let Some(staged) = self.staged_mut() {
            staged.stale_at = Some(Instant::now());
            staged.run.health.recheck();
        }
    }
}

impl Run {
    /// For assessing one of its slots, by the records of `config`.
    pub fn look<'a>(
        &'a self,
        slot: &'a Slot,
        host: &'a mut Host,
        store: &'a Store,
        config: &'a str,
    ) -> Look<'a> {
        Look {
            host,
            store,
            config,
            id: &slot.item.id,
            debt: None,
            unit: None,
            revision: &self.digest,
            is_new: !slot.has_been_reached(store, config),
            attributes: store.notes.attributes.get(&slot.claims[0]).copied().unwrap_or_default(),
        }
    }
    pub fn is_applied(&self) -> bool {
        self.slots.iter().all(Slot::is_ready)
    }

    pub fn is_working(&self) -> bool {
        self.slots.iter().any(Slot::is_working) || self.health.is_working()
    }

    /// Whether `order` asks for what this run was made for.
    pub fn answers(&self, order: &Assignment) -> bool {
        let made = &self.assignment;
        let same_undo = self.undo.is_empty()
            || (made.removal_policy, &made.handover) == (order.removal_policy, &order.handover);
        same_content(made, order) && same_undo
    }
}

pub fn same_content(one: &Assignment, other: &Assignment) -> bool {
    (&one.revision, one.mode, &one.node_values, &one.preview)
        == (&other.revision, other.mode, &other.node_values, &other.preview)
}

/// The config whose records count: for a preview, the one that it stands in for.
pub fn subject(order: &Assignment) -> &str {
    order.preview.as_ref().map_or(&order.config, |preview| &preview.of)
}
