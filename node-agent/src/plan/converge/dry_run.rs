//! A dry run of a candidate. Its resources get the same checks as in a walk, but no change is staged.

use std::{collections::HashSet, path::Path};

use hostconfig_crds::{host_state::PlannedChange, reason::Reason};
use hostconfig_text::{head, printable};

use super::{check, restarts};
use crate::plan::ownership::removal::RemovalRule;
use crate::{
    kinds::Verdict,
    model::{
        Names, Records,
        journal::{PendingTrigger, Trigger},
    },
    plan::{
        configs::{Candidate, Config, Configs, DryRun, Name, VALUE_BYTES},
        context::Context,
        effect::{Check, CheckItem, Ticket, Triggers, Work},
        findings::{keep_if_withheld, shown_output, withholding_note},
        input::Checked,
        ownership::preview_conflicts,
    },
};

const MAX_DIFF_BYTES: usize = 8 << 10;

/// Begins a dry run of the config's candidate if one is due, and goes on with a dry run under way.
pub fn advance(cx: &mut Context, configs: &mut Configs, names: &Names, config: &str) {
    let Some(candidate) = configs[config].candidate() else { return };
    if candidate.dry_run.is_none()
        && candidate.next_dry_run_at.is_some_and(|time| !cx.is_before(time))
    {
        let dry_run = DryRun::new(preview_conflicts(configs, names, candidate));
        if let Some(candidate) = configs[config].candidate_mut() {
            (candidate.dry_run, candidate.next_dry_run_at) = (Some(dry_run), None);
        }
    }
    let check = configs[config].candidate().and_then(|it| next_check(cx.records, configs, it));
    let Some(candidate) = configs[config].candidate_mut() else { return };
    if let (Some(dry_run), Some(check)) = (&mut candidate.dry_run, check) {
        dry_run.check = Some(cx.start(Work::Check(check)));
    }
    if let Some(finished) = candidate.dry_run.take_if(|dry_run| dry_run.check.is_none()) {
        (candidate.plan, candidate.remarks) = (Some(finished.plan), finished.remarks);
    }
}

/// Asks about the next resources of one kind, as long as none of them can trigger another.
fn next_check(records: &Records, configs: &Configs, candidate: &Candidate) -> Option<Check> {
    let dry_run = candidate.dry_run.as_ref().filter(|it| it.check.is_none())?;
    let (config, all, first) =
        (candidate.revision.subject(), &candidate.set.resources, dry_run.position());
    let head = all.get(first)?;
    let resources = all[first..].iter().take_while(|it| {
        it.kind() == head.kind()
            && (!head.traits().answers_triggers || it.needs.iter().all(|it| *it < first))
    });
    let secret =
        configs.iter().flat_map(Config::resources).chain(all).filter(|it| it.rendered.secret_fed);
    let secret_paths: HashSet<&Path> = secret.filter_map(|it| it.desired().path()).collect();
    let rule = RemovalRule::new(&records.ledger, config, &candidate.revision.assignment);
    let items = resources.zip(first..).map(|(resource, position)| {
        // A trigger that an earlier revision has left pending would be answered too.
        let pending = || records.journal.of(config).triggers.get(resource.id()).cloned();
        let planned = dry_run.triggered.get(resource.id()).copied().map(PendingTrigger::new);
        let dropped =
            rule.dropped_fields(&records.ledger, &resource.claims[0], Some(&resource.rendered));
        CheckItem {
            dropped_fields: if resource.is_declared() {
                Vec::from_iter(dropped)
            } else {
                Vec::new()
            },
            observes: !dry_run.conflicts.contains_key(&position),
            may_quote: resource.desired().path().is_some_and(|it| !secret_paths.contains(it)),
            ..check::item(resource, records, config, Triggers::Assumed(planned.or_else(pending)))
        }
    });
    let preview = candidate.revision.assignment.preview.clone().unwrap_or_default();
    Some(Check {
        kind: head.kind(),
        config: config.to_owned(),
        revision_digest: candidate.set.digest.clone(),
        enforcing: false,
        stops_at_change: false,
        wants_diffs: preview.diff,
        validates: preview.validate,
        items: items.collect(),
    })
}

/// Finds the config whose dry run is waiting for this ticket, and ends that wait.
pub(super) fn awaiting(configs: &mut Configs, ticket: Ticket) -> Option<Name> {
    configs.iter_mut().find_map(|config| {
        config.candidate_mut()?.dry_run.as_mut()?.check.take_if(|work| work.ticket() == ticket)?;
        Some(config.name.clone())
    })
}

pub(super) fn checked(cx: &mut Context, configs: &mut Configs, config: &str, checked: Checked) {
    for item in checked.items {
        let Some(Candidate { dry_run: Some(dry_run), set, revision, .. }) =
            configs[config].candidate_mut()
        else {
            return;
        };
        let position = dry_run.position();
        set.set_found_watches(position, item.watches);
        let conflict = dry_run.conflicts.remove(&position).map(Err);
        let verdict = conflict.or(item.verdict).unwrap_or(Ok(Verdict::Converged(None)));
        if let Ok(Verdict::Converged(Some(remark))) = &verdict
            && remark.reason == Reason::WriteOnly
        {
            dry_run.remarks.push((set.resources[position].id().clone(), remark.clone()));
        }
        if let Ok(Verdict::Change(change)) = &verdict {
            let due = restarts::due(
                cx.records,
                Some(revision),
                &set.resources[position],
                &change.readers,
            );
            restarts::answer(cx.records, &mut set.resources, |id| due.contains(id));
            dry_run.triggered.extend(due.into_iter().map(|id| (id, Trigger::Restart)));
        }
        if let Some(change) = dry_run.predict(&set.resources, verdict, item.objection) {
            add_to_plan(cx, configs, config, position, PlannedChange { diff: item.diff, ..change });
        }
    }
}

/// Cuts the change's texts to size, and takes out any output that the cluster may not see.
fn add_to_plan(
    cx: &mut Context,
    configs: &mut Configs,
    config: &str,
    position: usize,
    mut change: PlannedChange,
) {
    let Some(candidate) = configs[config].candidate() else { return };
    let (subject, resource) = (candidate.revision.subject(), &candidate.set.resources[position]);
    if let Some(output) = &mut change.output {
        keep_if_withheld(cx, configs, subject, resource, output);
        let note = withholding_note(cx, configs, subject, resource);
        *output = note.unwrap_or_else(|| shown_output(cx.redactor, output));
    }
    let cut = |text: Option<String>, limit| text.map(|text| head(&printable(&text), limit));
    change.diff = cut(change.diff, MAX_DIFF_BYTES);
    (change.found, change.wanted) =
        (cut(change.found, VALUE_BYTES), cut(change.wanted, VALUE_BYTES));
    if let Some(dry_run) = configs[config].candidate_mut().and_then(|it| it.dry_run.as_mut()) {
        dry_run.plan.push(change);
    }
}
