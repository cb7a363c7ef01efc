//! Applies a config's zone order, budget and gates to the drains that the config requests.

use crate::decide::{
    host::{DrainWait, Host},
    pass::{Gates, Pass},
    rollout::Rollout,
    target::Target,
    zone::Zone,
};
use crate::fleet::Node;

pub struct DrainPace<'a> {
    target: &'a Target<'a>,
    /// The zones in which the config is changing a node.
    at_work: Vec<Zone<'a>>,
    /// How many more nodes without a slot may be drained, for example for a reboot that the host needs.
    spare: usize,
}

impl<'a> DrainPace<'a> {
    pub fn new(rollout: &Rollout<'a>, hosts: &[Host<'a>]) -> Self {
        let target = rollout.target;
        let working = rollout.members.iter().filter(|it| it.is_disturbed() && !it.has_failed());
        let taken = || rollout.count(|it| it.holds_slot || hosts[it.host].spec().drain.is_some());
        let at_work = working.filter_map(|it| target.zone(hosts[it.host].node)).collect();
        let spare = match target.spec.updates {
            Some(_) => rollout.budget.saturating_sub(taken()),
            None => usize::MAX,
        };
        Self { target, at_work, spare }
    }

    /// Counts the node's drain as started, or returns what it must wait for. `out` lists the drained nodes.
    pub fn admit(
        &mut self,
        pass: &Pass<'a>,
        node: &'a Node,
        holds_slot: bool,
        out: &[&'a Node],
    ) -> Result<(), DrainWait<'a>> {
        let own = self.target.zone(node);
        let drained = out.iter().filter_map(|node| self.target.zone(node));
        let mut disrupted = drained.chain(self.at_work.iter().copied());
        if let Some(other) = disrupted.find(|it| Some(*it) != own) {
            return Err(DrainWait::Zone(other));
        } else if !holds_slot && self.spare == 0 {
            return Err(DrainWait::Budget);
        }
        match pass.check_gates(self.target) {
            Gates::Open => self.spare -= usize::from(!holds_slot),
            Gates::Unread => return Err(DrainWait::Gate(None)),
            Gates::Closed(why) => return Err(DrainWait::Gate(Some(why))),
        }
        Ok(())
    }
}
