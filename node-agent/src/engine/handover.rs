//! A resource that moves to another config is not undone. That is settled by name, before the other
//! config has reached the node, so whatever it turns out not to want is undone when it does.

use std::collections::HashSet;

use hostconfig_crds::{
    host_config::Mode,
    host_state::Assignment,
    reference::{Kind, ResourceId},
    resources::RemovalPolicy,
};

use super::{
    Engine,
    run::{Next, Run},
};
use crate::{
    render::Rendered,
    store::{
        Store,
        ledger::{Claim, UndoStep},
    },
};

pub fn is_handed_over(order: &Assignment, id: &ResourceId, claim: &Claim) -> bool {
    let names = |id: &ResourceId| {
        order
            .handover
            .iter()
            .any(|entry| *entry == id.to_string() || *entry == format!("{id}.service"))
    };
    names(id) || claim.written.as_ref().is_some_and(names)
}

/// Keeps what it takes to undo the claims that `run` is about to hand over.
pub fn keep(store: &mut Store, run: &Run, kept: &HashSet<ResourceId>) {
    let order = &run.assignment;
    let dropped =
        store.ledger.entries.keys().filter(|id| !order.handover.is_empty() && !kept.contains(*id));
    let step = |id: &ResourceId| {
        let claim = store.ledger.claim(&order.config, id)?;
        let policy = claim.policy.unwrap_or(order.removal_policy);
        let restores = policy == RemovalPolicy::Revert
            && is_handed_over(order, id, claim)
            && !run.undo.iter().any(|step| step.restores && step.id == *id);
        let claim = Claim { policy: Some(policy), ..claim.clone() };
        // The others are kept for the triggers that they would answer.
        (restores || matches!(id.kind, Kind::Service | Kind::Script)).then(|| UndoStep {
            id: id.clone(),
            restores,
            claim,
        })
    };
    let steps: Vec<UndoStep> = dropped.filter_map(step).collect();
    if steps.iter().any(|step| step.restores) {
        let known = store.handovers.edit().entry(order.config.clone()).or_default();
        known.retain(|old| steps.iter().all(|new| new.id != old.id));
        known.extend(steps);
    }
}

/// What was left for a config that has such names, whether or not it claims them, and beside each
/// lot the steps that may have to answer its triggers.
pub fn inherited<'a>(
    store: &'a Store,
    rendered: &Rendered,
) -> (Vec<&'a UndoStep>, Vec<&'a UndoStep>) {
    let is_named = |step: &UndoStep| {
        let mut names = rendered.items.iter().map(|item| &item.written).chain(&rendered.skipped);
        names.any(|name| name == step.claim.written.as_ref().unwrap_or(&step.id))
    };
    let (mut left, mut beside) = (Vec::new(), Vec::new());
    for (giver, steps) in store.handovers.iter() {
        let (open, others): (Vec<_>, Vec<_>) = steps.iter().partition(|step| {
            step.restores && store.ledger.awaits_heir(giver, &step.id) && is_named(step)
        });
        beside.extend(others.into_iter().filter(|_| !open.is_empty()));
        left.extend(open);
    }
    (left, beside)
}

impl Engine {
    /// Stages again each config that was put in force before something was left for it. Says whether any was.
    pub(super) fn stage_heirs(&mut self) -> bool {
        let mut any = false;
        for at in 0..self.configs.len() {
            let config = &self.configs[at];
            let is_free =
                config.next.is_none() && !config.paused && config.order.mode == Mode::Enforce;
            let Some(run) = config.run.as_ref().filter(|_| is_free) else { continue };
            let (left, _) = inherited(&self.world.store, &run.prepared.rendered);
            if left.is_empty() {
                continue;
            }
            let undoes =
                |run: &Run| run.undo.iter().any(|step| left.iter().any(|it| it.id == step.id));
            if let Some(run) =
                self.assemble(&run.assignment, run.prepared.clone()).ok().filter(undoes)
            {
                self.configs[at].next = Some(Next::staged(run));
                any = true;
            }
        }
        any
    }
}
