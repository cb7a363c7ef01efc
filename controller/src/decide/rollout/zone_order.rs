//! `topologyKey`: one zone at a time, in name order.

use std::collections::BTreeMap;

use super::member::Member;
use crate::decide::{host::Host, pass::Pass, target::Target, zone::Zone};

/// A group of nodes that goes through the zones independently of the other groups.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Wave {
    Canaries,
    Others,
    Leaving,
}

/// The zones that a node may have to wait for. Both lists are empty if the config has no `topologyKey`.
#[derive(Default)]
pub struct ZoneOrder<'a> {
    disrupted: Vec<Zone<'a>>,
    first_unfinished: BTreeMap<Wave, Zone<'a>>,
}

impl<'a> ZoneOrder<'a> {
    pub fn new(
        pass: &Pass<'_>,
        target: &Target<'_>,
        members: &[Member<'_>],
        hosts: &[Host<'a>],
    ) -> Self {
        let mut zones = Self::default();
        if target.spec.rollout.topology_key.is_none() {
            return zones;
        }
        // A drain disrupts its zone, whichever config it is for.
        for host in hosts
            .iter()
            .filter(|host| host.is_out_of_service(pass.fleet) && !host.node.is_starting())
        {
            zones.disrupt(target, host);
        }
        for member in members.iter().filter(|it| !it.is_done() && !it.is_skipped()) {
            let host = &hosts[member.host];
            if member.is_disturbed() {
                zones.disrupt(target, host);
            }
            if let Some(zone) = Zone::of(&target.spec.rollout, host.node) {
                let first =
                    zones.first_unfinished.entry(wave(target, member, host)).or_insert(zone);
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
        member: &Member<'_>,
        host: &Host<'a>,
    ) -> Option<Zone<'a>> {
        if member.has_failed() {
            return None;
        }
        let own = Zone::of(&target.spec.rollout, host.node)?;
        // A node that holds a slot may go out of order, because the earlier zone may be waiting for that slot.
        let first = if member.holds_slot {
            None
        } else {
            self.first_unfinished.get(&wave(target, member, host))
        };
        self.disrupted.iter().chain(first).copied().find(|zone| *zone != own)
    }
}

fn wave(target: &Target<'_>, member: &Member<'_>, host: &Host<'_>) -> Wave {
    match member.selected {
        true if target.is_canary(host) => Wave::Canaries,
        true => Wave::Others,
        false => Wave::Leaving,
    }
}
