//! Control-plane nodes change one at a time, over all configs, and only while the others are healthy. A node that
//! is unhealthy itself waits only for a change that is under way, so that every fix gets through.

use hostconfig_crds::{host_config::Mode, host_state::Phase};

use super::{attribution::was_sent_fix, member::Member, progress::Progress, state::Rollout};
use crate::decide::{
    host::{Host, Presence},
    pass::Pass,
    peer::{Peer, PeerState},
    target::Target,
};

/// Everything that is not in order on the control-plane nodes. A node may be listed several times.
pub struct ControlPlane<'a>(Vec<Peer<'a>>);

impl<'a> ControlPlane<'a> {
    pub fn of(pass: &Pass<'a>, rollouts: &[Rollout<'a>], hosts: &[Host<'a>]) -> Self {
        let mut all = Self(Vec::new());
        for host in hosts.iter().filter(|host| host.node.is_control_plane()) {
            if host.spec().drain.as_ref().is_some_and(|drain| !drain.granted) {
                all.note(host, PeerState::Evicting);
            } else if host.is_out_of_service(pass.fleet) {
                all.note(host, PeerState::Drained);
            }
            if !host.node.ready && !host.node.is_starting() {
                all.note(host, PeerState::Down);
            }
            // The agent may be rolling back or reverting a config that has been deleted.
            let is_heard = host.node.ready && host.presence == Presence::Here;
            for report in host.view().reports.iter().filter(|it| it.phase == Phase::Applying) {
                let config = report.config.as_str();
                if is_heard && !pass.targets.contains_key(config) {
                    all.note(host, PeerState::Changing(config));
                }
            }
        }
        rollouts.iter().for_each(|rollout| all.note_rollout(rollout, hosts));
        all
    }

    pub fn note_rollout(&mut self, rollout: &Rollout<'a>, hosts: &[Host<'a>]) {
        for member in rollout.members.iter().filter(|it| it.holds_slot || !it.is_done()) {
            let host = &hosts[member.host];
            if host.node.is_control_plane()
                && let Some(state) = state_in(rollout.target, member, host)
            {
                self.note(host, state);
            }
        }
    }

    /// Does nothing for a node outside the control plane.
    pub fn note(&mut self, host: &Host<'a>, state: PeerState<'a>) {
        if host.node.is_control_plane() {
            self.0.push(Peer { node: host.name, state });
        }
    }

    /// Whether the node holds up the others until someone mends it.
    pub fn needs_fix(&self, host: &Host<'_>) -> bool {
        self.has(host, |state| matches!(state, PeerState::Down | PeerState::Failing(_)))
    }

    /// The node that a change to `host` must wait for. A one-off waits for no unhealthy node, because a command
    /// is often how that node's fault is found.
    pub fn ahead_of_change(&self, target: &Target<'_>, host: &Host<'_>) -> Option<Peer<'a>> {
        let is_urgent = self.is_out_of_order(host) || target.config.one_off.is_some();
        self.other(host, |state| !is_urgent || is_under_way(state))
    }

    /// The node that a drain of `host` must wait for. Not even a fix takes a second node out of service.
    pub fn ahead_of_drain(&self, host: &Host<'_>) -> Option<Peer<'a>> {
        self.other(host, |state| match state {
            PeerState::Evicting | PeerState::Drained => true,
            _ if host.node.is_starting() => false,
            PeerState::Changing(_) | PeerState::Down => true,
            PeerState::Settling(_) | PeerState::Failing(_) => !self.needs_fix(host),
        })
    }

    fn is_out_of_order(&self, host: &Host<'_>) -> bool {
        let is_drained = self.has(host, |state| state == PeerState::Drained);
        is_drained || self.needs_fix(host) || host.node.is_starting()
    }

    fn has(&self, host: &Host<'_>, wanted: impl Fn(PeerState<'a>) -> bool) -> bool {
        self.0.iter().any(|peer| peer.node == host.name && wanted(peer.state))
    }

    fn other(&self, host: &Host<'_>, blocks: impl Fn(PeerState<'a>) -> bool) -> Option<Peer<'a>> {
        let mut others = self.0.iter().filter(|peer| peer.node != host.name);
        others.find(|peer| blocks(peer.state) && host.node.is_control_plane()).copied()
    }
}

fn is_under_way(state: PeerState<'_>) -> bool {
    matches!(state, PeerState::Changing(_) | PeerState::Evicting)
}

fn state_in<'a>(
    target: &Target<'a>,
    member: &Member<'_>,
    host: &Host<'_>,
) -> Option<PeerState<'a>> {
    let name = target.name;
    if host.may_still_work_on_replaced(name) && member.holds_slot {
        return Some(PeerState::Changing(name));
    } else if host.assignment(name).is_some_and(|it| it.mode == Mode::Audit) {
        return None;
    }
    // A node that is down changes nothing, unless it is rebooting or its agent may have outlived kubelet.
    let can_work = host.node.ready || host.is_drained_for(name) || was_sent_fix(target, host);
    let is_serving = !host.node.is_starting();
    let shows_harm = || host.report(name).is_some_and(|report| report.shows_harm());
    match member.progress? {
        Progress::Unanswered | Progress::Working if can_work => Some(PeerState::Changing(name)),
        Progress::AwaitingMinReady => Some(PeerState::Settling(name)),
        Progress::Overdue if is_serving => Some(PeerState::Failing(name)),
        Progress::Failed if is_serving && shows_harm() => Some(PeerState::Failing(name)),
        _ => None,
    }
}
