//! With a `topologyKey`, a rollout goes through the zones one at a time, in name order.

use std::collections::BTreeMap;

use super::{member::Member, state::Rollout};
use crate::decide::{host::Host, pass::Pass, target::Target, zone::Zone};

/// A group of nodes that goes through the zones independently of the other groups.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Wave {
    Canaries,
    Others,
    Leaving,
}

/// The zones that a node may have to wait for. There are none if the config has no `topologyKey`.
pub struct ZoneOrder<'a> {
    target: &'a Target<'a>,
    disrupted: Vec<Zone<'a>>,
    first_unfinished: BTreeMap<Wave, Zone<'a>>,
}

impl<'a> ZoneOrder<'a> {
    pub fn new(pass: &Pass<'_>, rollout: &Rollout<'a>, hosts: &[Host<'a>]) -> Self {
        let target = rollout.target;
        let mut zones = Self { target, disrupted: Vec::new(), first_unfinished: BTreeMap::new() };
        if target.spec.rollout.topology_key.is_none() {
            return zones;
        }
        // A drain disrupts its zone, whichever config it is for.
        let drained = hosts.iter().filter(|host| host.is_out_of_service(pass.fleet));
        drained.filter(|host| !host.node.is_starting()).for_each(|host| zones.disrupt(host));
        for member in rollout.members.iter().filter(|it| !it.is_done() && !it.is_skipped()) {
            let host = &hosts[member.host];
            if member.is_disturbed() {
                zones.disrupt(host);
            }
            if let Some(zone) = target.zone(host.node) {
                let first = zones.first_unfinished.entry(wave(target, member, host));
                first.and_modify(|first| *first = zone.min(*first)).or_insert(zone);
            }
        }
        zones
    }

    pub fn disrupt(&mut self, host: &Host<'a>) {
        let new = self.target.zone(host.node).filter(|zone| !self.disrupted.contains(zone));
        self.disrupted.extend(new);
    }

    /// Another zone in which a node is changing or drained.
    pub fn disrupted_beside(&self, host: &Host<'a>) -> Option<Zone<'a>> {
        let own = self.target.zone(host.node)?;
        self.disrupted.iter().copied().find(|zone| *zone != own)
    }

    /// The zone that must be finished before this node may begin.
    pub fn ahead_of(&self, member: &Member<'_>, host: &Host<'a>) -> Option<Zone<'a>> {
        if member.has_failed() {
            return None;
        }
        let (own, wave) = (self.target.zone(host.node)?, wave(self.target, member, host));
        // A node that holds a slot may go out of order, because the earlier zone may be waiting for that slot.
        let first = if member.holds_slot { None } else { self.first_unfinished.get(&wave) };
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
