//! Finds options in which the live mount differs from fstab. Some file systems take no new options until
//! they are mounted again, and still report a remount as a success.

use std::path::Path;

use hostconfig_crds::reason::Reason;

use super::{
    fstab::{Row, has},
    options::{self, Effect},
    recognition::Memo,
};
use crate::{
    host::mount_table::Mounted,
    kinds::contract::Cx,
    model::{Problem, Raw},
};

/// Returns a memo with what later checks need to know of `older`, the row that the mount was made from.
/// Returns `None` if the memo has all of that already.
pub fn memo_with_options(cx: &Cx<'_>, older: &Row, wanted: &Row, mounted: &Mounted) -> Option<Raw> {
    let known: Memo = cx.records().memos.get(cx.id);
    let (mut memo, boot_id) = (known.clone(), cx.host.boot_id().to_owned());
    // Only digests are stored, because an option may hold a password.
    let digests = |all: Vec<&str>| Vec::from_iter(all.iter().map(|it| cx.records().digest(it)));
    if options::ignores_remount(&mounted.file_system) && older_options(cx).is_none() {
        memo.older_options = Some((boot_id.clone(), digests(options::own(older))));
    }
    let mut dropped = options::dropped(older, wanted, mounted);
    dropped.extend(lingering(cx, wanted, mounted));
    if !dropped.is_empty() {
        memo.dropped_options = Some((boot_id, digests(dropped)));
    }
    Some(Raw::of(&memo)).filter(|it| *it != Raw::of(&known))
}

/// Returns the options that fstab has lost, but that the mount still has.
fn lingering<'a>(cx: &Cx<'_>, wanted: &Row, mounted: &'a Mounted) -> Vec<&'a str> {
    let dropped = cx.records().memos.get::<Memo>(cx.id).dropped_options;
    let Some((_, digests)) = dropped.filter(|it| it.0 == cx.host.boot_id()) else {
        return Vec::new();
    };
    let mut all = options::undeclared(wanted, mounted);
    all.retain(|it| digests.contains(&cx.records().digest(it)));
    all
}

/// Fails if the mount still has options that were dropped from its row.
pub fn expect_none_dropped(cx: &Cx<'_>, wanted: &Row, mounted: &Mounted) -> Result<(), Problem> {
    let keys = Vec::from_iter(lingering(cx, wanted, mounted).into_iter().map(options::key));
    if keys.is_empty() || cx.awaits_reboot() || cx.records().trials.is_rolling_back(cx.config) {
        return Ok(());
    }
    let cause = format!(
        "{} keeps these dropped `options` while it is mounted: {}",
        mounted.file_system,
        keys.join(", ")
    );
    let advice = format!(
        "They are out of fstab. Unmount {} and mount it again, or reboot the node.",
        wanted.path
    );
    Err(Problem::new(Reason::NotInEffect, cause).advise(advice))
}

pub fn expect_none(cx: &Cx<'_>, wanted: &Row, mounted: &Mounted) -> Result<(), Problem> {
    let keys = |all: Vec<&str>| Vec::from_iter(all.into_iter().map(options::key)).join(", ");
    let meaningless = options::with_effect(wanted, mounted, Effect::Meaningless);
    if !meaningless.is_empty() {
        let cause = format!("a bind mount ignores these `options`: {}", keys(meaningless));
        return Err(Problem::new(Reason::NotInEffect, cause).advise("Correct or remove them."));
    }
    let mut missing = options::with_effect(wanted, mounted, Effect::NeedsNewMount);
    if let Some(older) = older_options(cx) {
        let unknown = options::with_effect(wanted, mounted, Effect::Unknown);
        missing.extend(unknown.into_iter().filter(|it| !older.contains(&cx.records().digest(it))));
    }
    if missing.is_empty() || cx.awaits_reboot() || cx.records().trials.is_rolling_back(cx.config) {
        return Ok(());
    }
    let cause = format!(
        "{} can't change these `options` while it is mounted: {}",
        mounted.file_system,
        keys(missing)
    );
    let advice = format!(
        "They are in fstab. Unmount {} so that it is mounted again, or reboot the node.",
        wanted.path
    );
    Err(Problem::new(Reason::NotInEffect, cause).advise(advice))
}

/// Fails if a read-only `rbind` has writable submounts. `rbind` copies the mounts below its source,
/// and `ro` does not apply to those copies.
pub fn expect_read_only_throughout(
    cx: &Cx<'_>,
    wanted: &Row,
    table: &[Mounted],
) -> Result<(), Problem> {
    if !wanted.has("rbind") || !wanted.has("ro") {
        return Ok(());
    }
    let Some(source) = cx.host.resolve(wanted.source.as_ref()) else { return Ok(()) };
    let is_writable_copy = |it: &&Mounted| {
        let inner = it.point.strip_prefix(&wanted.path).ok().filter(|it| *it != Path::new(""));
        has(&it.flags, "rw")
            && inner.is_some_and(|inner| table.iter().any(|it| it.point == source.join(inner)))
    };
    let Some(copy) = table.iter().find(is_writable_copy) else { return Ok(()) };
    let cause = format!(
        "{} can still be written, because `ro` does not reach the mounts that `rbind` copies",
        copy.point.display()
    );
    let advice = "Use `bind`, and declare each of those as a mount of its own.";
    Err(Problem::new(Reason::NotInEffect, cause).advise(advice))
}

fn older_options(cx: &Cx<'_>) -> Option<Vec<String>> {
    let (boot_id, digests) = cx.records().memos.get::<Memo>(cx.id).older_options?;
    (boot_id == cx.host.boot_id()).then_some(digests)
}
