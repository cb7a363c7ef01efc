//! A config's status, finished in one place.

use hostconfig_crds::{
    conditions::{Conditions, DRIFTED, READY, RECONCILING, STALLED},
    config_status::{FleetReason as Reason, HostConfigStatus, NodeNote},
    host_state::Admission,
    undo,
};

use super::{
    blame, history,
    host::Host,
    notes,
    pass::Pass,
    rollout::Rollout,
    rounds::Round,
    soak::Soak,
    tally::{self, Firsts},
    verdict::{self, audit_hint, nodes},
};

pub fn of(
    pass: &Pass<'_>,
    rollout: &Rollout<'_>,
    round: &Round,
    hosts: &[Host<'_>],
) -> HostConfigStatus {
    let target = rollout.target;
    let previous = &target.config.status;
    let tally = tally::of(pass, rollout, hosts);
    let describe = |firsts: &Firsts| -> Vec<NodeNote> {
        let places = firsts.iter().map(|&(reason, at)| (reason, &rollout.places[at]));
        places.map(|(why, it)| notes::note(pass, rollout, it, &hosts[it.host], why)).collect()
    };
    let (failures, waits) = (describe(&tally.failures), describe(&tally.waits));
    let of_rollout = verdict::of(pass, rollout, round, &tally, &failures, &waits);
    let of_undo = verdict::of_undo(target, &of_rollout);
    let (state, reason, message) = of_undo.clone().unwrap_or_else(|| of_rollout.clone());
    let counts = tally.counts;
    let maker = Conditions {
        previous: &previous.conditions,
        generation: target.config.generation,
        now: pass.clock.now,
    };
    let mut conditions = Vec::from([READY, RECONCILING, STALLED].map(|kind| {
        let words = if kind == READY || kind == state { message.as_str() } else { "" };
        maker.make(kind, kind == state, reason.as_str(), words)
    }));
    let is_audited = match target.enforces() {
        true => !target.spec.assertions.is_empty() && tally.audited >= counts.ready,
        false => true,
    };
    if counts.drifted > 0 || (is_audited && state == READY) {
        let reason = if counts.drifted > 0 { Reason::DriftFound } else { Reason::InSync };
        let words = format!(
            "{} of {} drifted{}",
            counts.drifted,
            nodes(counts.selected),
            audit_hint(target.name, &counts)
        );
        conditions.push(maker.make(DRIFTED, counts.drifted > 0, reason.as_str(), words));
    }
    if of_undo.is_some() {
        let (state, reason, message) = of_rollout;
        conditions.push(maker.make(undo::CONDITION, state == READY, reason.as_str(), message));
    }

    // Audit proves nothing, and nor does a rollout that reached no node.
    let finished = target.enforces() && counts.ready > 0 && rollout.is_through();
    let update_revision = target.update_revision.map(str::to_owned);
    // A rollout can finish before Kubernetes notices what it has done to the nodes.
    let refuted = rollout.places.iter().filter(|place| place.has_failed()).any(|place| {
        let host = &hosts[place.host];
        host.assignment(target.name).is_some_and(|it| it.admission == Admission::Slot)
            && blame::is_proven(target, host)
            && blame::lost_from(target, host).is_some()
    });
    let soaked = update_revision.clone().filter(|_| rollout.soak == Soak::Passed);
    let proven = previous.current_revision.clone().filter(|_| !refuted);
    let current_revision = if finished { update_revision.clone() } else { proven };
    let (current, now) = (current_revision.as_ref(), pass.clock.now);
    let history = history::of(pass.fleet, target.config, target.resolution, current, now);
    HostConfigStatus {
        observed_generation: target.config.generation,
        observed_sources: target.resolution.sources.clone(),
        conditions,
        current_revision,
        update_revision,
        summary: Some(counts.summary()),
        nodes: Some(counts),
        failures,
        waits,
        history,
        soaked_revision: soaked.or_else(|| previous.soaked_revision.clone()),
        updates: round.status.clone(),
    }
}
