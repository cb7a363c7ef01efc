//! Making the plan of a candidate: its resources are observed and planned, and nothing is changed.

use std::{collections::HashSet, path::Path};

use hostconfig_crds::{host_state::PlannedChange, reason::Reason};
use hostconfig_text::{head, printable};

use super::{
    config::Config,
    conflicts,
    effect::{Check, CheckItem, Ticket, Triggers, Work},
    foresight::{Forecast, VALUE_BYTES},
    input::Checked,
    output::{keeping, shown_output, withholding},
    revision::{check_item, subject},
    state::Step,
};
use crate::{kinds::Verdict, model::journal::PendingTrigger};

const MAX_DIFF_BYTES: usize = 8 << 10;

pub fn audits(step: &mut Step<'_>) {
    for at in 0..step.state.configs.len() {
        if step.state.configs[at].is_audit() && !step.state.configs[at].paused {
            refresh(step, at);
        }
    }
}

/// Begins a new plan if the last is stale, and goes on with one that is begun.
pub fn refresh(step: &mut Step<'_>, at: usize) {
    let Some(candidate) = step.state.configs[at].candidate() else { return };
    let stale_at = candidate.stale_at.filter(|_| candidate.forecast.is_none());
    if stale_at.is_some_and(|time| !step.is_before(time)) {
        let forecast = Forecast::new(conflicts::of_preview(step, at));
        if let Some(candidate) = step.state.configs[at].candidate_mut() {
            (candidate.forecast, candidate.stale_at) = (Some(forecast), None);
        }
    }
    let ticket = next_check(step, at).map(|check| step.start(Work::Check(check)));
    let Some(candidate) = step.state.configs[at].candidate_mut() else { return };
    candidate.forecast.iter_mut().for_each(|forecast| forecast.check = forecast.check.or(ticket));
    if let Some(forecast) = candidate.forecast.take_if(|forecast| forecast.check.is_none()) {
        (candidate.plan, candidate.remarks) = (Some(forecast.plan), forecast.remarks);
    }
}

/// A row of one kind, none of which can be triggered by another.
fn next_check(step: &Step<'_>, at: usize) -> Option<Check> {
    let candidate = step.state.configs[at].candidate()?;
    let (revision, forecast) =
        (&candidate.revision, candidate.forecast.as_ref().filter(|it| it.check.is_none())?);
    let (config, first) = (subject(&revision.assignment), forecast.position());
    let head = revision.resources.get(first)?;
    let row = revision.resources[first..].iter().take_while(|it| {
        it.kind() == head.kind()
            && (!head.traits().answers_triggers || it.needs.iter().all(|it| *it < first))
    });
    let preview = revision.assignment.preview.clone().unwrap_or_default();
    let all = step.state.configs.iter().flat_map(Config::resources).chain(&revision.resources);
    let secret = all.filter(|it| it.rendered.secret_fed);
    let secret_paths: HashSet<&Path> = secret.filter_map(|it| it.desired().path()).collect();
    let items = row.enumerate().map(|(offset, resource)| {
        // One that an earlier try has left pending stands until it has run.
        let pending = || step.records.journal.of(config).triggers.get(resource.id()).cloned();
        let trigger = forecast
            .triggered
            .get(resource.id())
            .copied()
            .map(PendingTrigger::new)
            .or_else(pending);
        CheckItem {
            observes: !forecast.conflicts.contains_key(&(first + offset)),
            may_quote: resource.desired().path().is_some_and(|it| !secret_paths.contains(it)),
            ..check_item(resource, step.records, config, Triggers::Assumed(trigger))
        }
    });
    Some(Check {
        kind: head.kind(),
        config: config.to_owned(),
        revision_digest: revision.digest.clone(),
        enforcing: false,
        stops_at_change: false,
        wants_diffs: preview.diff,
        validates: preview.validate,
        items: items.collect(),
    })
}

pub fn awaits(step: &Step<'_>, at: usize, ticket: Ticket) -> bool {
    step.state.configs[at].candidate().and_then(|it| it.forecast.as_ref()?.check) == Some(ticket)
}

pub fn take(step: &mut Step<'_>, at: usize, checked: Checked) {
    let Some(forecast) = step.state.configs[at].candidate_mut().and_then(|it| it.forecast.as_mut())
    else {
        return;
    };
    forecast.check = None;
    for item in checked.items {
        let Some(candidate) = step.state.configs[at].candidate_mut() else { return };
        let Some(forecast) = &mut candidate.forecast else { return };
        let position = forecast.position();
        let resource = &mut candidate.revision.resources[position];
        step.state.stale.watchers |= resource.note_watches(item.watches);
        let conflict = forecast.conflicts.remove(&position).map(Err);
        let verdict = conflict.or(item.verdict).unwrap_or(Ok(Verdict::Converged(None)));
        if let Ok(Verdict::Converged(Some(remark))) = &verdict
            && remark.reason == Reason::WriteOnly
        {
            forecast.remarks.push((resource.id().clone(), remark.clone()));
        }
        if let Some(change) =
            forecast.foresee(&candidate.revision.resources, verdict, item.objection)
        {
            publish(step, (at, position), PlannedChange { diff: item.diff, ..change });
        }
    }
}

/// Adds it to the plan, without what the cluster may not see.
fn publish(step: &mut Step<'_>, (at, position): (usize, usize), mut change: PlannedChange) {
    let Some(revision) = step.state.configs[at].candidate().map(|it| &it.revision) else { return };
    let (config, resource) = (subject(&revision.assignment), &revision.resources[position]);
    step.effects.extend(keeping(step.state, config, resource, change.output.as_ref()));
    change.output = change.output.map(|it| {
        withholding(step, config, resource).unwrap_or_else(|| shown_output(step.state, &it))
    });
    let texts = [
        (&mut change.diff, MAX_DIFF_BYTES),
        (&mut change.found, VALUE_BYTES),
        (&mut change.wanted, VALUE_BYTES),
    ];
    for (text, limit) in texts {
        *text = text.as_ref().map(|it| head(&printable(it), limit));
    }
    let forecast = step.state.configs[at].candidate_mut().and_then(|it| it.forecast.as_mut());
    if let Some(forecast) = forecast {
        forecast.plan.push(change);
    }
}
