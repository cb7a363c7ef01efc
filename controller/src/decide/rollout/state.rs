//! One config's rollout during a pass.

use hostconfig_crds::host_state::Admission;

use super::{
    entries,
    member::{Change, Member, NextStep, Wait},
    progress::Progress,
    removal::{has_to_revert, may_revert},
    soak::Soak,
};
use crate::decide::{host::Host, pass::Pass, target::Target};
use crate::fleet::FINALIZER;

pub struct Rollout<'a> {
    pub target: &'a Target<'a>,
    /// The nodes that the config selects or is still on.
    pub members: Vec<Member<'a>>,
    pub budget: usize,
    pub halted: bool,
    pub soak: Soak,
    /// Set while `rollout.after` holds the revision back.
    pub held_by: Option<Wait<'a>>,
}

impl<'a> Rollout<'a> {
    pub fn new(target: &'a Target<'a>) -> Self {
        Self {
            target,
            members: Vec::new(),
            budget: 1,
            halted: false,
            soak: Soak::default(),
            held_by: None,
        }
    }

    pub fn count(&self, wanted: impl Fn(&Member<'a>) -> bool) -> usize {
        self.members.iter().filter(|member| wanted(member)).map(|it| it.weight as usize).sum()
    }

    /// Whether to add or remove the finalizer, or `None` to leave it. Only a config that would revert has one.
    pub fn finalizer(&self, pass: &Pass<'_>, hosts: &[Host<'_>]) -> Option<bool> {
        let target = self.target;
        let has = target.config.finalizers.iter().any(|finalizer| finalizer == FINALIZER);
        let reverts = |member: &Member<'_>| has_to_revert(pass, target, &hosts[member.host]);
        let needs = if target.config.deleting {
            has && !self.members.is_empty()
        } else if target.config.unreadable.is_some() {
            has
        } else {
            (target.enforces() && may_revert(target)) || (has && self.members.iter().any(reverts))
        };
        (needs != has).then_some(needs)
    }

    /// Whether no node has finished the change that is rolling out.
    pub fn is_untried(&self) -> bool {
        !self.members.iter().any(|member| member.selected && member.is_done())
    }

    pub fn is_finished(&self) -> bool {
        let is_pending = |it: &Member<'_>| it.selected && !it.is_done() && !it.is_skipped();
        !self.soak.holds_back() && !self.members.iter().any(is_pending)
    }
}

/// Lets a drained node that has failed skip the queue for its fix, and for the dependencies of that fix. Such a
/// node blocks all other drains, so waiting for a dependency's drain on another node would be a deadlock.
pub fn mark_urgent(rollouts: &mut [Rollout<'_>], index: usize, host: &Host<'_>) {
    if host.spec().drain.is_none() {
        return;
    }
    let mut needed = Vec::new();
    for rollout in rollouts.iter() {
        let name = rollout.target.name;
        let member = rollout.members.last().filter(|member| member.host == index);
        let stuck =
            member.is_some_and(|it| it.has_failed() || it.progress == Some(Progress::Conflict));
        let is_holding = host.is_held_by(name) && (stuck || host.view().lacks_drain(name));
        if is_holding || (stuck && host.is_drained_for(name)) {
            needed.push(name);
        }
    }
    while let Some(name) = needed.pop() {
        let rollout = rollouts.iter_mut().find(|rollout| rollout.target.name == name);
        let member = rollout.and_then(|rollout| rollout.members.last_mut());
        if let Some(member) = member.filter(|member| member.host == index && !member.urgent) {
            member.urgent = true;
            if let NextStep::Wait(Wait::Dependency(dependency, _)) = member.next_step {
                needed.push(dependency);
            }
        }
    }
}

pub fn admit<'a>(
    pass: &Pass<'a>,
    target: &Target<'a>,
    member: &mut Member<'a>,
    host: &mut Host<'a>,
    change: Change<'a>,
    admission: Admission,
) {
    entries::set_entry(pass, target, host, change, admission);
    let behind = host.assignment(target.name).is_some_and(|it| !target.is_met_by(it, host.node));
    member.next_step = if behind { NextStep::Wait(Wait::Budget) } else { NextStep::Stay };
    member.progress = Some(Progress::Unanswered);
    member.holds_slot = target.enforces() && admission != Admission::Joined;
}
