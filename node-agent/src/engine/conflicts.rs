//! Configs may share a resource as far as they agree. Beyond that, the oldest claim has its way.

use std::collections::HashMap;

use hostconfig_crds::{
    reason::Reason,
    reference::{Kind, ResourceId},
};

use super::{
    Engine,
    pass::Place,
    slot::{Conflict, Role, Slot},
};
use crate::{
    host::identity::{Identities, Identity},
    problem::Problem,
    resource::Clash,
};

/// Resources can clash only where they are about the same thing on the host.
pub struct Territories {
    identities: Identities,
    places: HashMap<Identity, Vec<Place>>,
}

impl Engine {
    pub(super) fn mark_conflicts(&mut self) {
        let mut found: HashMap<Place, Conflict> = HashMap::new();
        let mut twins: HashMap<Place, Vec<ResourceId>> = HashMap::new();
        let Territories { mut identities, places } = self.territories();
        for places in places.values().filter(|places| places.len() > 1) {
            let pairs =
                places.iter().flat_map(|one| places.iter().map(move |other| (*one, *other)));
            for (one, other) in pairs {
                let respelt = spelling(self.slot(one)) != spelling(self.slot(other));
                if respelt {
                    let ours: Vec<_> =
                        self.slot(one).claims.iter().map(|id| identities.of(id)).collect();
                    let theirs = self
                        .slot(other)
                        .claims
                        .iter()
                        .filter(|id| ours.contains(&identities.of(id)));
                    twins.entry(one).or_default().extend(theirs.cloned());
                }
                let may_clash = one < other && (respelt || one.0 != other.0);
                let Some((owner, rival, field)) =
                    may_clash.then(|| self.dispute(one, other)).flatten()
                else {
                    continue;
                };
                let problem = self.disagreement(owner, rival, &field);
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
                slot.twins = twins.remove(&(at, position)).unwrap_or_default();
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

    fn disagreement(&self, owner: Place, rival: Place, field: &str) -> Problem {
        let [(owner, kept), (rival, other)] =
            [owner, rival].map(|place| (self.configs[place.0].name(), spelling(self.slot(place))));
        let alias = if kept == other {
            String::new()
        } else {
            format!("{kept} and {other} are the same on this host; ")
        };
        let message = if owner == rival {
            format!(
                "{alias}they disagree on its {field}, and the first keeps it. Use one name for both."
            )
        } else {
            format!(
                "{alias}the configs {owner} and {rival} disagree on its {field}, and {owner} keeps it. Make them agree, or drop it from one."
            )
        };
        Problem::new(Reason::Conflict, message)
    }

    pub(super) fn territories(&self) -> Territories {
        let mut territories =
            Territories { identities: self.world.host.identities(), places: HashMap::new() };
        for (at, config) in self.configs.iter().enumerate() {
            for (position, slot) in config.slots().iter().enumerate() {
                if let Some(key) = territory(&mut territories.identities, slot) {
                    territories.places.entry(key).or_default().push((at, position));
                }
            }
        }
        territories
    }

    /// The conflict that `slot` would meet if the config `name` declared it.
    pub(super) fn would_conflict(
        &self,
        territories: &mut Territories,
        name: &str,
        slot: &Slot,
    ) -> Option<Problem> {
        let mut others = territories
            .places
            .get(&territory(&mut territories.identities, slot)?)?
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

fn territory(identities: &mut Identities, slot: &Slot) -> Option<Identity> {
    let kind = if slot.kind == Kind::FileEdit { Kind::File } else { slot.kind };
    (slot.role == Role::Declared && kind != Kind::Script)
        .then(|| identities.of_key(kind, spelling(slot)))
}

/// The name that it has for its territory.
fn spelling(slot: &Slot) -> &str {
    slot.item.body.path().and_then(|path| path.to_str()).unwrap_or(&slot.item.id.key)
}
