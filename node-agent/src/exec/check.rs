//! Compares resources of one kind with the host.

use std::path::Path;

use super::{
    dropped_fields::FieldRevert,
    originals::{self, Places},
    permit::Permits,
};
use crate::{
    host::command::{Command, label},
    kinds::{self, Action, Cx, CxMut, Describe, Verdict, file, paths::StartFiles},
    model::{Problem, journal::PendingTrigger},
    plan::{Check, CheckItem, Checked, CheckedItem, Triggers},
};

pub async fn check(work: &CxMut<'_>, check: Check) -> Checked {
    work.host.forget_accounts(false);
    let all: Vec<&dyn Describe> = check.items.iter().map(|item| &*item.resource.desired).collect();
    let mut cxs = Vec::from_iter(check.items.iter().map(|item| {
        let mut cx = work.looking_at(&check.config, &check.revision_digest, &item.resource.id);
        (cx.is_new, cx.may_quote, cx.attributes) = (item.is_new, item.may_quote, item.attributes);
        cx.is_plan = !check.enforcing;
        cx.is_revert = item.is_revert;
        cx.trigger = trigger(work, item, &cx);
        cx
    }));
    let holding = kinds::of(check.kind).holding(&all, &mut cxs).await;
    let (mut items, mut has_change) = (Vec::with_capacity(all.len()), false);
    let (mut permits, mut places) = (Permits::new(&check), Places::default());
    for (at, (item, mut cx)) in check.items.iter().zip(cxs).enumerate() {
        let (verdict, was_observed) = match holding.get(at) {
            Some(true) if item.dropped_fields.is_empty() => {
                (Some(Ok(Verdict::Converged(None))), true)
            }
            _ => {
                follow_up_and_observe(work, &check, item, &mut cx, &mut permits, &mut places).await
            }
        };
        let (attributes, watches) = (cx.attributes, cx.watches);
        let mut checked = CheckedItem {
            verdict,
            was_observed,
            attributes,
            watches,
            needs_reboot: None,
            diff: None,
            objection: None,
        };
        let mut stops = false;
        match &checked.verdict {
            Some(Ok(Verdict::Converged(_))) if item.asks_reboot => {
                match needs_reboot(work, &check.config, item).await {
                    Ok(needed) => checked.needs_reboot = Some(needed),
                    Err(problem) => checked.verdict = Some(Err(problem)),
                }
                stops = true;
            }
            Some(Ok(Verdict::Change(change))) => {
                if check.wants_diffs && item.may_quote {
                    let text = kinds::of(check.kind).public_text(&change.action);
                    checked.diff = text.and_then(|(path, after)| diff(work, path, after));
                }
                (has_change, stops) = (true, check.stops_at_change);
            }
            _ => {}
        }
        items.push(checked);
        if stops {
            break;
        }
    }
    note_readers(work, &check, &mut items);
    if has_change && !check.enforcing {
        rehearse(work, &check, &mut items).await;
    }
    let package_lock_holder =
        (has_change && check.enforcing).then(|| work.host.package_lock_holder());
    Checked { items, package_lock_holder: package_lock_holder.flatten() }
}

/// Notes on each change whether kubelet or the runtime reads one of its files at start.
fn note_readers(work: &CxMut<'_>, check: &Check, items: &mut [CheckedItem]) {
    let (critical, mut located) = (&work.records.borrow().critical, None);
    for item in items {
        let Some(Ok(Verdict::Change(change))) = &mut item.verdict else { continue };
        let files = kinds::of(check.kind).all_file_changes(&change.action);
        if !files.is_empty() && critical.kubelet.is_some() {
            let located = located.get_or_insert_with(|| StartFiles::locate(work.host, critical));
            change.readers = located.readers(work.host, &files);
        }
    }
}

/// Follows up the work under way, and then observes the resource. The flag is true if it was observed.
async fn follow_up_and_observe<'a>(
    work: &CxMut<'_>,
    check: &Check,
    item: &CheckItem,
    cx: &mut Cx<'a>,
    permits: &mut Permits<'a>,
    places: &mut Places,
) -> (Option<Result<Verdict<Action>, Problem>>, bool) {
    let mut revert = FieldRevert::of(item, cx).await;
    let reverting = revert.as_ref().and_then(|it| it.desired.as_ref());
    let (kind, desired) = (kinds::of(check.kind), &**reverting.unwrap_or(&item.resource.desired));
    if check.enforcing
        && let Some(stop) = kind.follow_up(desired, cx, work).await.transpose()
    {
        return (Some(stop.map(Verdict::Waiting)), false);
    }
    if !item.observes {
        return (None, false);
    }
    // The follow-up may have cleared the trigger.
    cx.trigger = trigger(work, item, cx);
    if let Some(revert) = &mut revert
        && let Some(verdict) = assess_dropped(work, item, revert, cx, permits, places).await
    {
        return (Some(verdict), true);
    }
    let verdict = assess(work, check, item, cx, permits, places).await;
    if let (Some(revert), true, Ok(Verdict::Converged(_))) = (revert, check.enforcing, &verdict) {
        revert.finish(work);
    }
    (Some(verdict), true)
}

/// Returns `None` if the dropped fields need no change, or can't be reverted.
async fn assess_dropped<'a>(
    work: &CxMut<'_>,
    item: &CheckItem,
    revert: &mut FieldRevert,
    cx: &mut Cx<'a>,
    permits: &mut Permits<'a>,
    places: &mut Places,
) -> Option<Result<Verdict<Action>, Problem>> {
    // The earlier values belong to the place that the path led to when we changed it.
    places.permit_revert(work, &item.resource).ok()?;
    let verdict = revert.assess(cx).await?;
    let Ok(Verdict::Change(change)) = &verdict else { return Some(verdict) };
    match permits.ask(&item.resource, &change.action, cx) {
        Ok(None) => Some(verdict),
        Ok(Some(wait)) => Some(Ok(Verdict::Waiting(wait))),
        Err(problem) => Some(Err(problem)),
    }
}

async fn assess<'a>(
    work: &CxMut<'_>,
    check: &Check,
    item: &CheckItem,
    cx: &mut Cx<'a>,
    permits: &mut Permits<'a>,
    places: &mut Places,
) -> Result<Verdict<Action>, Problem> {
    let (kind, resource) = (kinds::of(check.kind), &*item.resource);
    if item.is_revert {
        places.permit_revert(work, resource)?;
    }
    let mut verdict = kind.assess(&*resource.desired, cx).await?;
    // An undo step only puts back what was there, so the rules about paths are not applied to it.
    if !item.is_declared {
        return Ok(verdict);
    }
    let is_changing = check.enforcing && matches!(verdict, Verdict::Change(_));
    if is_changing
        && (places.follow(work, resource)? || originals::forget_outdated(work, resource, cx).await)
    {
        cx.is_new = true;
        verdict = kind.assess(&*resource.desired, cx).await?;
    }
    let Verdict::Change(change) = &verdict else { return Ok(verdict) };
    Ok(permits.ask(resource, &change.action, cx)?.map_or(verdict, Verdict::Waiting))
}

fn trigger(work: &CxMut<'_>, item: &CheckItem, cx: &Cx<'_>) -> Option<PendingTrigger> {
    match &item.triggers {
        Triggers::Recorded => {
            work.records.borrow().journal.of(cx.config).triggers.get(cx.id).cloned()
        }
        Triggers::Assumed(trigger) => trigger.clone(),
    }
}

/// Everyone who may read a HostState sees the diff, so there is one only for a file that all users can read.
fn diff(work: &CxMut<'_>, path: &Path, after: &str) -> Option<String> {
    let before = file::public_content(work.host, path)?;
    Some(file::line_diff(&before, after).unified_diff().to_string()).filter(|diff| !diff.is_empty())
}

async fn rehearse(work: &CxMut<'_>, check: &Check, items: &mut [CheckedItem]) {
    let (mut positions, mut changes) = (Vec::new(), Vec::new());
    for (at, item) in items.iter().enumerate() {
        if let Some(Ok(Verdict::Change(change))) = &item.verdict {
            positions.push(at);
            changes.push((&*check.items[at].resource.desired, &change.action));
        }
    }
    let objections = kinds::of(check.kind).rehearse(&changes, work.host, check.validates).await;
    positions.into_iter().zip(objections).for_each(|(at, it)| items[at].objection = it);
}

async fn needs_reboot(work: &CxMut<'_>, config: &str, item: &CheckItem) -> Result<bool, Problem> {
    let Some(text) = &item.resource.reboot_if else { return Ok(true) };
    let label = &format!("the rebootIf of {}", label(&item.resource.id, config));
    work.host.run(Command { label, ..Command::new(text) }).await?.answer("rebootIf")
}
