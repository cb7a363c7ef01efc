//! Builds a config's whole status.

use hostconfig_crds::{
    conditions::{Conditions, DRIFTED, READY, RECONCILING, STALLED},
    config_status::{FleetReason as Reason, HostConfigStatus},
    undo,
};

use super::{
    condition::{self, MainCondition, audit_hint, nodes},
    history, notes,
    reasons::Subject,
    tally::{self, NamedNodes},
};
use crate::decide::{
    host::Host,
    pass::Pass,
    patching::Round,
    rollout::{Rollout, Soak, has_refuted_proven},
};

pub fn config_status(
    pass: &Pass<'_>,
    rollout: &Rollout<'_>,
    round: &Round,
    hosts: &[Host<'_>],
) -> HostConfigStatus {
    let target = rollout.target;
    let previous = &target.config.status;
    let tally = tally::count(pass, rollout, hosts);
    let note = |&(reason, at): &(Reason, usize)| {
        let member = &rollout.members[at];
        notes::note(Subject { pass, rollout, member, host: &hosts[member.host] }, reason)
    };
    let describe = |named: &NamedNodes| Vec::from_iter(named.iter().map(note));
    let (failures, waits) = (describe(&tally.failures), describe(&tally.waits));
    let (counts, first) = (tally.counts, failures.first().or(waits.first()));
    let of_rollout = condition::of_rollout(pass, rollout, round, &counts, first);
    let of_undo = condition::of_undo(target, &of_rollout);
    let MainCondition { kind: state, reason, message, headline } =
        of_undo.as_ref().unwrap_or(&of_rollout).clone();
    let (generation, now) = (target.config.generation, pass.clock.now);
    let maker = Conditions { previous: &previous.conditions, generation, now };
    let mut conditions = Vec::from([READY, RECONCILING, STALLED].map(|kind| {
        let text = if kind == READY || kind == state { message.as_str() } else { "" };
        maker.make(kind, kind == state, reason.as_str(), text)
    }));
    let is_audited =
        !target.enforces() || (!target.spec.assertions.is_empty() && tally.audited >= counts.ready);
    if counts.drifted > 0 || (is_audited && state == READY) {
        let reason = if counts.drifted > 0 { Reason::DriftFound } else { Reason::InSync };
        let (selected, hint) = (nodes(counts.selected), audit_hint(target.name, &counts));
        let text = format!("{} of {selected} drifted{hint}", counts.drifted);
        conditions.push(maker.make(DRIFTED, counts.drifted > 0, reason.as_str(), text));
    }
    if of_undo.is_some() {
        let MainCondition { kind, reason, message, .. } = of_rollout;
        conditions.push(maker.make(undo::CONDITION, kind == READY, reason.as_str(), message));
    }

    // A revision is not proven by an audit, or by a rollout that reached no node.
    let finished = target.enforces() && counts.ready > 0 && rollout.is_finished();
    let update_revision = target.update_revision.map(str::to_owned);
    // A finished revision stops being current if it later turns out to have harmed a node.
    let mut failed = rollout.members.iter().filter(|member| member.has_failed());
    let is_refuted = failed.any(|member| has_refuted_proven(target, &hosts[member.host]));
    let soaked = if rollout.soak == Soak::Passed { update_revision.clone() } else { None };
    let proven = if is_refuted {
        history::proven_before_current(previous)
    } else {
        previous.current_revision.clone()
    };
    let current_revision = if finished { update_revision.clone() } else { proven };
    let history = history::updated(pass, target, current_revision.as_ref());
    HostConfigStatus {
        observed_generation: generation,
        observed_sources: target.resolution.sources.clone(),
        conditions,
        current_revision,
        update_revision,
        summary: Some(counts.summary()),
        headline,
        nodes: Some(counts),
        failures: failures.into_iter().map(|note| note.public).collect(),
        waits: waits.into_iter().map(|note| note.public).collect(),
        history,
        soaked_revision: soaked.or_else(|| previous.soaked_revision.clone()),
        updates: round.status.clone(),
    }
}
