//! Looking at a row of resources.

use super::diff;
use crate::{
    host::command::Command,
    kinds::{self, Action, Cx, CxMut, Describe, Verdict},
    model::problem::Problem,
    plan::{Check, CheckItem, Checked, CheckedItem, Triggers},
};

pub async fn check(work: &CxMut<'_>, check: Check) -> Checked {
    work.host.forget_accounts(false);
    let all: Vec<&dyn Describe> = check.items.iter().map(|item| &*item.resource.desired).collect();
    let holding = kinds::of(check.kind).holding(&all, work.host);
    let (mut items, mut has_change) = (Vec::with_capacity(all.len()), false);
    for (at, item) in check.items.iter().enumerate() {
        let mut cx = work.looking_at(&check.config, &check.revision_digest, &item.resource.id);
        (cx.is_new, cx.attributes) = (item.is_new, item.attributes);
        let (verdict, was_observed) = match holding.get(at).copied().flatten() {
            Some(attributes) => {
                cx.attributes = attributes;
                (Some(Ok(Verdict::Converged(None))), true)
            }
            None => look(work, &check, item, &mut cx).await,
        };
        let (attributes, watches) = (cx.attributes, cx.watches);
        let mut checked = CheckedItem {
            verdict,
            was_observed,
            attributes,
            watches,
            needs_reboot: None,
            diff: None,
        };
        let mut stops = false;
        match &checked.verdict {
            Some(Ok(Verdict::Converged(_))) if item.asks_reboot => {
                match needs_reboot(work, item).await {
                    Ok(needed) => checked.needs_reboot = Some(needed),
                    Err(problem) => checked.verdict = Some(Err(problem)),
                }
                stops = true;
            }
            Some(Ok(Verdict::Change(change))) => {
                let text =
                    kinds::of(check.kind).public_text(&change.action).filter(|_| item.wants_diff);
                checked.diff = text.and_then(|(path, after)| diff::of(work.host, path, after));
                (has_change, stops) = (true, check.stops_at_change);
            }
            _ => {}
        }
        items.push(checked);
        if stops {
            break;
        }
    }
    let package_lock_holder =
        (has_change && check.enforcing).then(|| work.host.package_lock_holder());
    Checked { items, package_lock_holder: package_lock_holder.flatten() }
}

/// With whether the verdict is from observing it.
async fn look(
    work: &CxMut<'_>,
    check: &Check,
    item: &CheckItem,
    cx: &mut Cx<'_>,
) -> (Option<Result<Verdict<Action>, Problem>>, bool) {
    let (kind, desired) = (kinds::of(check.kind), &*item.resource.desired);
    if check.enforcing
        && let Some(stop) = kind.follow_up(desired, cx, work).await.transpose()
    {
        return (Some(stop.map(Verdict::Waiting)), false);
    }
    if !item.observes {
        return (None, false);
    }
    cx.trigger = match &item.triggers {
        Triggers::Recorded => {
            work.records.borrow().journal.of(cx.config).triggers.get(cx.id).cloned()
        }
        Triggers::Assumed(trigger) => trigger.clone(),
    };
    (Some(kind.assess(desired, cx).await), true)
}

async fn needs_reboot(work: &CxMut<'_>, item: &CheckItem) -> Result<bool, Problem> {
    let Some(text) = &item.resource.reboot_if else { return Ok(true) };
    work.host.run(Command::new(text)).await?.answer("rebootIf")
}
