//! Configs may share a resource as far as they agree. Beyond that, the oldest claim has its way.

use std::collections::HashMap;

use hostconfig_crds::{reason::Reason, reference::Kind};

use super::{
    Engine,
    pass::Place,
    slot::{Conflict, Role, Slot},
};
use crate::{problem::Problem, resource::Clash};

/// Resources can clash only within one of these.
pub type Territories<'a> = HashMap<(Kind, &'a str), Vec<Place>>;

impl Engine {
    pub(super) fn mark_conflicts(&mut self) {
        let mut found: HashMap<Place, Conflict> = HashMap::new();
        for places in self.territories().values().filter(|places| places.len() > 1) {
            let pairs =
                places.iter().flat_map(|one| places.iter().map(move |other| (*one, *other)));
            for (owner, rival, field) in pairs
                .filter(|(one, other)| one.0 < other.0)
                .filter_map(|(one, other)| self.dispute(one, other))
            {
                let problem = disagreement(
                    self.configs[owner.0].name(),
                    self.configs[rival.0].name(),
                    &field,
                );
                found.insert(rival, Conflict { problem: problem.clone(), yields: true });
                found.entry(owner).or_insert(Conflict { problem, yields: false });
            }
        }
        for (at, config) in self.configs.iter_mut().enumerate() {
            let name = config.name().to_owned();
            for (position, slot) in config.slots_mut().iter_mut().enumerate() {
                let conflict = found.remove(&(at, position));
                if let (Some(conflict), None) = (&conflict, &slot.conflict) {
                    slot.log(&name, &conflict.problem, true);
                }
                slot.dirty |= slot.yields();
                slot.conflict = conflict;
            }
        }
    }

    /// The owner, its rival, and what they disagree on.
    fn dispute(&self, one: Place, other: Place) -> Option<(Place, Place, String)> {
        let Clash { field, ours, theirs } =
            self.slot(one).item.body.clash(&self.slot(other).item.body)?;
        let since = |place: Place, id| {
            self.world.store.ledger.claim(self.configs[place.0].name(), id).map(|claim| claim.since)
        };
        Some(if since(one, &ours) <= since(other, &theirs) {
            (one, other, field)
        } else {
            (other, one, field)
        })
    }

    pub(super) fn territories(&self) -> Territories<'_> {
        let mut territories = Territories::new();
        for (at, config) in self.configs.iter().enumerate() {
            for (position, slot) in config.slots().iter().enumerate() {
                territory(slot)
                    .into_iter()
                    .for_each(|key| territories.entry(key).or_default().push((at, position)));
            }
        }
        territories
    }

    /// The conflict that `slot` would meet if the config `name` declared it.
    pub(super) fn would_conflict(
        &self,
        territories: &Territories<'_>,
        name: &str,
        slot: &Slot,
    ) -> Option<Problem> {
        let mut others = territories
            .get(&territory(slot)?)?
            .iter()
            .filter(|place| self.configs[place.0].name() != name);
        others.find_map(|place| {
            let (clash, other) =
                (slot.item.body.clash(&self.slot(*place).item.body)?, self.configs[place.0].name());
            Some(Problem::new(
                Reason::Conflict,
                format!("it disagrees with the config {other} on its {}", clash.field),
            ))
        })
    }
}

fn territory(slot: &Slot) -> Option<(Kind, &str)> {
    let id = &slot.item.id;
    match slot.item.body.path() {
        _ if slot.role != Role::Declared || id.kind == Kind::Script => None,
        Some(path) => Some((Kind::File, path.to_str()?)),
        None => Some((id.kind, &id.key)),
    }
}

fn disagreement(owner: &str, rival: &str, field: &str) -> Problem {
    let message = format!(
        "the configs {owner} and {rival} disagree on its {field}, and {owner} keeps it. Make them agree, or drop it from one."
    );
    Problem::new(Reason::Conflict, message)
}
