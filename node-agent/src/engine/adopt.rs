//! When a new revision takes the old one's place.

use std::{collections::HashSet, time::Instant};

use hostconfig_crds::{
    host_config::Mode, host_state::Assignment, reason::Reason, reference::ResourceId,
    resources::RemovalPolicy,
};

use super::{
    Engine, aliases, handover, retry,
    run::{Config, Next, Run, same_content},
    slot::{Failure, Role, Slot},
    undo,
};
use crate::{
    problem::Problem,
    resource::Body,
    store::{journal::RebootStage, ledger::Claim},
};

impl Engine {
    /// Brings `run` and `next` in line with the config's order.
    pub(super) fn stage(&mut self, config: &mut Config) {
        let lapsed = self.resume(config).err();
        self.stage_order(config);
        let obstacle = match &config.next {
            Some(Next::Obstacle(problem)) => Some(problem.clone()),
            _ => None,
        };
        let earlier = config.obstructed.take();
        config.obstructed = obstacle.into_iter().chain(lapsed).find(|it| !it.hopeless).map(
            |problem| match earlier {
                // Only a try that was due counts.
                Some(earlier) if earlier.retry_at > Instant::now() => {
                    Failure { problem, ..earlier }
                }
                earlier => {
                    let attempts = earlier.map_or(1, |failure| failure.attempts.saturating_add(1));
                    Failure {
                        problem,
                        attempts,
                        retry_at: retry::retry_at(attempts, self.settings.watch),
                        tried: None,
                    }
                }
            },
        );
    }

    /// Makes the run that is in force again, after a restart or a change of the host's facts.
    fn resume(&mut self, config: &mut Config) -> Result<(), Problem> {
        let order = &config.order;
        if order.mode == Mode::Audit {
            config.run = None;
        } else if config.run.as_ref().is_none_or(|run| run.prepared.facts != self.world.host.facts)
        {
            // What was in force before a restart goes on, until the order can replace it.
            let stored = self
                .world
                .store
                .assignments
                .in_force
                .get(&order.config)
                .filter(|_| self.settings.in_cluster);
            let in_force = config.run.take().map(|run| run.assignment).or(stored.cloned());
            if let Some(assignment) = in_force {
                let run = self.assemble(&assignment, self.prepare(&assignment)?)?;
                config.run = Some(self.adopt(run));
            }
        }
        Ok(())
    }

    fn stage_order(&mut self, config: &mut Config) {
        let order = &config.order.clone();
        let facts = &self.world.host.facts.clone();

        if let Some(run) = config.run.as_mut().filter(|run| run.answers(order)) {
            run.assignment = order.clone();
            config.next = None;
            return self.note_in_force(order);
        }
        if let Some(staged) = config
            .staged_mut()
            .filter(|staged| staged.run.answers(order) && staged.run.prepared.facts == *facts)
        {
            staged.run.assignment = order.clone();
            return;
        }
        let previous = config.next.take();
        config.next =
            Some(match self.prepare(order).and_then(|prepared| self.assemble(order, prepared)) {
                Ok(run) => Next::staged(run),
                Err(problem) => {
                    if !matches!(previous, Some(Next::Obstacle(known)) if known == problem) {
                        tracing::warn!(
                            config = order.config,
                            reason = problem.reason.as_str(),
                            "{}",
                            hostconfig_crds::text::printable(&problem.message)
                        );
                    }
                    Next::Obstacle(problem)
                }
            });
    }

    /// Puts each staged revision in force, unless it has to wait. Says whether any was.
    pub(super) fn adopt_ready(&mut self) -> bool {
        self.adopt_staged() | (self.stage_heirs() && self.adopt_staged())
    }

    fn adopt_staged(&mut self) -> bool {
        let mut adopted = false;
        for at in 0..self.configs.len() {
            let config = &self.configs[at];
            if config.paused || config.order.mode == Mode::Audit || config.staged().is_none() {
                continue;
            }
            let waiting = self.unmet_dependency(at).or_else(|| self.unmet_drain(at));
            let Some(Next::Staged(mut staged)) = self.configs[at].next.take() else { continue };
            if waiting.is_some() {
                staged.waiting = waiting;
                self.configs[at].next = Some(Next::Staged(staged));
                continue;
            }
            // What there is to undo may have changed during the wait.
            let has_waited = staged.waiting.is_some()
                || !staged.run.undo.is_empty()
                || self.configs[at].run.is_some();
            match if has_waited {
                self.assemble(&staged.run.assignment, staged.run.prepared.clone())
            } else {
                Ok(staged.run)
            } {
                Ok(run) => self.configs[at].run = Some(self.adopt(run)),
                Err(problem) => self.configs[at].next = Some(Next::Obstacle(problem)),
            }
            adopted = true;
        }
        adopted
    }

    fn unmet_dependency(&self, at: usize) -> Option<Problem> {
        let names = self.settings.depends_on.get(self.configs[at].name())?;
        let unmet = names.iter().find(|name| {
            !self.configs.iter().any(|config| config.name() == *name && self.is_converged(config))
        })?;
        Some(Problem::new(
            Reason::WaitingForDependency,
            format!(
                "waiting for the config {unmet}, which must be among the files given, and Ready"
            ),
        ))
    }

    fn unmet_drain(&mut self, at: usize) -> Option<Problem> {
        let may_need =
            self.configs[at].staged()?.run.slots.iter().any(|slot| slot.item.disruption.is_some());
        if !may_need || self.may_disrupt(at) {
            return None;
        }
        self.refresh_plan(at);
        let change =
            self.configs[at].staged()?.plan.iter().find(|change| change.disruption.is_some())?;
        Some(Problem::new(
            Reason::WaitingForDrain,
            format!("{} ({}) needs the node drained", change.resource, change.action),
        ))
    }

    /// Moves the config's claims to what `run` declares.
    fn adopt(&mut self, run: Run) -> Run {
        let (order, config) = (&run.assignment, &run.assignment.config);
        let declared =
            || run.slots.iter().enumerate().filter(|(_, slot)| slot.role == Role::Declared);
        let kept = declared().flat_map(|(_, slot)| slot.claims.iter().cloned()).collect();
        aliases::pass_on(&mut self.world, config, &kept);
        let store = &mut self.world.store;
        handover::keep(store, &run, &kept);
        for (_, slot) in declared() {
            if let Body::Script(script) = &slot.item.body {
                script.complete_record(store, config);
            }
        }
        let (undoing, moot): (Vec<_>, Vec<_>) =
            run.undo.iter().cloned().partition(|step| undo::body(store, step).is_some());
        let claims: Vec<_> = declared()
            .flat_map(|(position, slot)| {
                slot.claims.iter().map(move |id| (id.clone(), claim(config, position, slot, id)))
            })
            .collect();
        let reverts =
            |claim: &Claim| claim.policy.unwrap_or(order.removal_policy) == RemovalPolicy::Revert;
        if !run.undo.is_empty() || !store.ledger.has_only(config, &claims) {
            let ledger = store.ledger.edit();
            ledger.set_undo(config, undoing);
            ledger.set_claims(config, claims, |id, claim| {
                reverts(claim) || handover::is_handed_over(order, id, claim)
            });
            moot.iter()
                .filter(|step| step.restores)
                .for_each(|step| ledger.undone(config, &step.id, None));
        }

        let is_new =
            store.assignments.in_force.get(config).is_none_or(|old| !same_content(old, order));
        let present: HashSet<_> = run.slots.iter().map(|slot| &slot.item.id).collect();
        let journal = store.journal.edit().of_mut(config);
        journal.debts.retain(|target, _| present.contains(target));
        journal.reboot_for.retain(|id, certain| *certain || present.contains(id));
        if is_new && journal.reboot == RebootStage::Spent {
            journal.reboot = RebootStage::Unused;
        }
        self.note_in_force(order);
        run
    }

    fn note_in_force(&mut self, order: &Assignment) {
        if self.settings.in_cluster {
            self.world
                .store
                .assignments
                .edit()
                .in_force
                .insert(order.config.clone(), order.clone());
        }
    }
}

fn claim(config: &str, position: usize, slot: &Slot, id: &ResourceId) -> Claim {
    let item = &slot.item;
    Claim {
        config: config.to_owned(),
        position,
        written: (item.written != *id).then(|| item.written.clone()),
        policy: item.policy,
        disruption: item.disruption,
        reboot_if: item.reboot_if.clone(),
        notifies: slot.notifies.clone(),
        script: match &item.body {
            Body::Script(script) if script.revert.is_some() || script.triggered => {
                Some(Box::new(script.clone()))
            }
            _ => None,
        },
        ..Claim::default()
    }
}
