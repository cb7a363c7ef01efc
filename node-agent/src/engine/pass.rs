//! One walk over every config's resources, in order, applying like changes together.

use std::time::Instant;

use hostconfig_crds::{
    conditions::api_time,
    host_state::Repair,
    reason::Reason,
    reference::{Kind, ResourceId},
};

use super::{
    Changed, Engine,
    slot::{Role, Slot, State},
};
use crate::{
    problem::Problem,
    resource::{
        self, Body, Change, Effects, Outcome, Task,
        file::{File, Shape},
    },
};

const REPAIRS_KEPT: usize = 10;
const CHANGES_KEPT: usize = 1000;

/// A config, and a position among its slots.
pub type Place = (usize, usize);

impl Engine {
    pub(super) fn slot(&self, (config, position): Place) -> &Slot {
        &self.configs[config].slots()[position]
    }

    pub(super) fn slot_mut(&mut self, (config, position): Place) -> &mut Slot {
        &mut self.configs[config].slots_mut()[position]
    }

    /// The configs take turns by kind, so that their packages share a transaction, and a unit that
    /// several of them notify restarts once.
    pub(super) fn pass(&mut self) {
        let mut positions = vec![0; self.configs.len()];
        let mut batch: Vec<(Place, Change)> = Vec::new();
        let kind_at = |engine: &Self, config: usize, position: usize| {
            Some(engine.configs[config].slots().get(position)?.kind)
        };
        loop {
            let heads = (0..positions.len()).filter(|config| !self.configs[*config].paused);
            let Some((kind, config)) = heads
                .filter_map(|config| Some((kind_at(self, config, positions[config])?, config)))
                .min()
            else {
                break;
            };
            while kind_at(self, config, positions[config]) == Some(kind) {
                if !self.slot((config, positions[config])).is_at_rest() {
                    self.visit((config, positions[config]), &mut batch);
                }
                positions[config] += 1;
            }
        }
        self.flush(&mut batch);
    }

    fn visit(&mut self, place: Place, batch: &mut Vec<(Place, Change)>) {
        if let Some((first, _)) = batch.first() {
            let (slot, slots) = (self.slot(place), self.configs[place.0].slots());
            let alike = (slot.kind, slot.role) == (self.slot(*first).kind, self.slot(*first).role)
                && slot.item.body.batches();
            let alike =
                alike || (slot.kind, self.slot(*first).kind) == (Kind::Package, Kind::Package);
            let needs_batch =
                slot.needs.iter().any(|needed| slots[*needed].state == State::Pending);
            let is_shared = self
                .world
                .store
                .ledger
                .entries
                .get(&slot.item.id)
                .is_some_and(|entry| entry.claims.len() > 1);
            let twin_in_batch = is_shared
                && slot.item.id.kind != Kind::Package
                && batch.iter().any(|(other, _)| self.slot(*other).item.id == slot.item.id);
            if !alike || needs_batch || twin_in_batch || !slot.twins.is_empty() {
                self.flush(batch);
            }
        }
        let Some(change) = self.step(place) else { return };
        let slot = self.slot_mut(place);
        slot.state = State::Pending;
        let alone = !slot.item.body.batches();
        batch.push((place, change));
        if alone {
            self.flush(batch);
        }
    }

    fn flush(&mut self, batch: &mut Vec<(Place, Change)>) {
        let (mut places, mut tasks, mut new_debts) = (Vec::new(), Vec::new(), Vec::new());
        for (place, change) in batch.drain(..) {
            let effects = self.effects(place, change.fires);
            let journal = &self.world.store.journal;
            new_debts.extend(
                effects
                    .debts
                    .iter()
                    .filter(|(config, target, _)| !journal.of(config).debts.contains_key(target))
                    .cloned(),
            );
            places.push((place, effects.debts.clone()));
            tasks.push(Task { action: change.action, effects });
        }
        if tasks.is_empty() {
            return;
        }
        let outcomes = resource::apply(&mut self.world, tasks);
        let is_link = |(place, _): &(Place, _)| {
            matches!(
                &self.slot(*place).item.body,
                Body::File(File { shape: Shape::Symlink(_), .. })
            )
        };
        if places.iter().any(is_link) {
            self.mark_conflicts();
        }
        // One that failed may have got half way.
        let may_have_changed =
            |outcome: &Result<Outcome, Problem>| !matches!(outcome, Ok(Outcome::Untouched(_)));

        // A change that didn't happen owes nothing.
        let made = || {
            places
                .iter()
                .zip(&outcomes)
                .filter(|(_, outcome)| may_have_changed(outcome))
                .flat_map(|((_, debts), _)| debts)
        };
        for (config, target, _) in new_debts.iter().filter(|(config, target, _)| {
            !made().any(|debt| (&debt.0, &debt.1) == (config, target))
        }) {
            self.world.store.journal.edit().of_mut(config).debts.remove(target);
        }
        for ((place, debts), outcome) in places.into_iter().zip(outcomes) {
            if may_have_changed(&outcome) {
                for (config, target, _) in &debts {
                    let slots = self
                        .configs
                        .iter_mut()
                        .filter(|other| other.name() == config)
                        .flat_map(|other| other.slots_mut());
                    // A new trigger is a new reason to try, and no sign that the last try fell short.
                    for slot in slots.filter(|slot| slot.item.id == *target) {
                        slot.retry_now();
                        slot.in_flight = None;
                    }
                }
                self.configs[place.0].run.iter_mut().for_each(|run| run.health.invalidate());
            }
            self.conclude(place, outcome);
        }
    }

    fn conclude(&mut self, place: Place, outcome: Result<Outcome, Problem>) {
        match outcome {
            Ok(Outcome::Done)
                if self.slot(place).item.disruption.is_none()
                    && self.slot(place).role == Role::Declared =>
            {
                self.record(place);
                self.converged(place, None);
            }
            Ok(Outcome::Done | Outcome::Started) => {
                self.record(place);
                self.slot_mut(place)
                    .in_flight
                    .iter_mut()
                    .for_each(|flight| flight.conclusive = true);
                self.slot_mut(place).state =
                    State::Waiting(Problem::new(Reason::Applying, "under way"));
                // Being conclusive, it can't come back with another change.
                self.step(place);
            }
            Ok(Outcome::Submitted) => {
                self.slot_mut(place).state = State::Waiting(Problem::new(
                    Reason::Applying,
                    "the package manager is at work",
                ));
                // It may have been put off with no job started, whose end would wake us.
                self.poll_soon();
            }
            Ok(Outcome::Untouched(problem)) | Err(problem) => self.failed(place, problem),
        }
    }

    fn effects(&self, place: Place, fires: bool) -> Effects {
        let (slot, config) = (self.slot(place), &self.configs[place.0]);
        let id = &slot.item.id;
        let declares = |target: &ResourceId| {
            config.slots().iter().any(|slot| slot.item.id == *target && slot.role != Role::Undo)
        };
        let own = slot
            .notifies
            .iter()
            .filter(|(target, _)| slot.role == Role::Declared || declares(target))
            .map(|notified| (config.name(), notified));
        // Triggers of a shared resource are united. A script belongs to its config alone.
        let claims_of = |id| {
            self.world.store.ledger.entries.get(id).into_iter().flat_map(|entry| &entry.claims)
        };
        let others = slot.claims.iter().flat_map(claims_of);
        let others =
            others.filter(|claim| claim.config != config.name() && id.kind != Kind::Script);
        let others = others.chain(slot.twins.iter().flat_map(claims_of));
        let notified = own.chain(others.flat_map(|claim| {
            claim.notifies.iter().map(|notified| (claim.config.as_str(), notified))
        }));
        let is_repair = slot.in_flight.as_ref().is_some_and(|flight| flight.repair);
        Effects {
            config: config.name().to_owned(),
            id: id.clone(),
            debts: notified
                .filter(|_| fires)
                .map(|(config, (target, trigger))| (config.to_owned(), target.clone(), *trigger))
                .collect(),
            disruption: slot.item.disruption,
            keeps_original: slot.role == Role::Declared && !is_repair,
        }
    }

    /// Notes the change in flight as made.
    pub(super) fn record(&mut self, place: Place) {
        let config = self.configs[place.0].name().to_owned();
        let slot = self.slot_mut(place);
        let Some(flight) = &slot.in_flight else { return };
        let prefix = if slot.role == Role::Declared { "" } else { "revert: " };
        let (resource, action, repair) =
            (slot.item.id.to_string(), format!("{prefix}{}", flight.summary), flight.repair);
        // Retries of one failure are one repair, and one line in the log.
        if slot.failure.is_none() {
            tracing::info!(config, resource, repair, "{action}");
            if repair {
                slot.contest.repaired(Instant::now());
                let sequence = self.repairs.back().map_or(1, |last| last.sequence + 1);
                let time = api_time(jiff::Timestamp::now());
                self.repairs.push_back(Repair {
                    sequence,
                    time,
                    config: config.clone(),
                    resource: resource.clone(),
                    action: action.clone(),
                });
                self.repairs.drain(..self.repairs.len().saturating_sub(REPAIRS_KEPT));
            }
        }
        if !self.settings.in_cluster {
            self.changes.push_back(Changed { config, resource, action });
            self.changes.drain(
                ..if self.settings.watch {
                    self.changes.len().saturating_sub(CHANGES_KEPT)
                } else {
                    0
                },
            );
        }
    }
}
