//! `topologyKey`: one zone at a time, in name order.

use std::collections::BTreeMap;

use super::{host::Host, pass::Pass, place::Place, target::Target, zone::Zone};

/// The nodes of each take their turn through the zones apart from the others.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Wave {
    Canaries,
    Others,
    Leaving,
}

/// Empty, and in nobody's way, for a config with no key.
#[derive(Default)]
pub struct Zones<'a> {
    disrupted: Vec<Zone<'a>>,
    first_unfinished: BTreeMap<Wave, Zone<'a>>,
}

impl<'a> Zones<'a> {
    pub fn survey(
        pass: &Pass<'_>,
        target: &Target<'_>,
        places: &[Place<'_>],
        hosts: &[Host<'a>],
    ) -> Self {
        let mut zones = Self::default();
        if target.spec.rollout.topology_key.is_none() {
            return zones;
        }
        // A drain disrupts its zone, whichever config it is for.
        for host in hosts.iter().filter(|host| host.is_out(pass.fleet) && !host.node.is_starting())
        {
            zones.disrupt(target, host);
        }
        for place in places.iter().filter(|it| !it.is_done() && !it.is_passed_over()) {
            let host = &hosts[place.host];
            if place.is_disturbed() {
                zones.disrupt(target, host);
            }
            if let Some(zone) = Zone::of(&target.spec.rollout, host.node) {
                let first = zones.first_unfinished.entry(wave(target, place, host)).or_insert(zone);
                *first = zone.min(*first);
            }
        }
        zones
    }

    pub fn disrupt(&mut self, target: &Target<'_>, host: &Host<'a>) {
        let new =
            Zone::of(&target.spec.rollout, host.node).filter(|zone| !self.disrupted.contains(zone));
        self.disrupted.extend(new);
    }

    /// The zone that must be finished before this node may begin.
    pub fn ahead_of(
        &self,
        target: &Target<'_>,
        place: &Place<'_>,
        host: &Host<'a>,
    ) -> Option<Zone<'a>> {
        let own = Zone::of(&target.spec.rollout, host.node).filter(|_| !place.has_failed())?;
        // One that sits on a slot goes out of order, or the earlier zone might never get it.
        let first =
            self.first_unfinished.get(&wave(target, place, host)).filter(|_| !place.holds_slot);
        self.disrupted.iter().chain(first).copied().find(|zone| *zone != own)
    }
}

fn wave(target: &Target<'_>, place: &Place<'_>, host: &Host<'_>) -> Wave {
    match place.selected {
        true if target.is_canary(host) => Wave::Canaries,
        true => Wave::Others,
        false => Wave::Leaving,
    }
}
