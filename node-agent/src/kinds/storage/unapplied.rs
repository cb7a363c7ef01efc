//! Options that fstab has and the running mount lacks. Some file systems take no new options until
//! they are mounted again, and still report a remount as a success.

use std::path::Path;

use hostconfig_crds::reason::Reason;

use super::{
    fstab::Row,
    options::{self, Effect},
    recognition::Memo,
};
use crate::{
    host::mount_table::Mounted,
    kinds::contract::Cx,
    model::{problem::Problem, raw::Raw},
};

/// Gives the memo that keeps the options of `older`, the line that the mount was made from. Gives
/// nothing if the memo has still older ones, or if a remount sets the new ones.
pub fn noting(cx: &Cx<'_>, older: &Row, mounted: &Mounted) -> Option<Raw> {
    if !options::ignores_remount(&mounted.file_system) || older_options(cx).is_some() {
        return None;
    }
    let mut memo: Memo = cx.records().memos.get(cx.id);
    // An option may hold a password.
    let digests = options::own(older).iter().map(|it| cx.records().digest(it)).collect();
    memo.older_options = Some((cx.host.boot_id().to_owned(), digests));
    Some(Raw::of(&memo))
}

pub fn expect_none(cx: &Cx<'_>, wanted: &Row, mounted: &Mounted) -> Result<(), Problem> {
    let keys = |all: Vec<&str>| Vec::from_iter(all.into_iter().map(options::key)).join(", ");
    let meaningless = options::with_effect(wanted, mounted, Effect::Meaningless);
    if !meaningless.is_empty() {
        let message = format!(
            "a bind mount ignores these `options`: {}. Correct or remove them.",
            keys(meaningless)
        );
        return Err(Problem::new(Reason::NotInEffect, message));
    }
    let mut missing = options::with_effect(wanted, mounted, Effect::NeedsNewMount);
    if let Some(older) = older_options(cx) {
        let unknown = options::with_effect(wanted, mounted, Effect::Unknown);
        missing.extend(unknown.into_iter().filter(|it| !older.contains(&cx.records().digest(it))));
    }
    let records = cx.records();
    let awaits_reboot = records.journal.of(cx.config).reboot_for.contains_key(cx.id);
    if missing.is_empty() || awaits_reboot || records.trials.is_rolling_back(cx.config) {
        return Ok(());
    }
    let message = format!(
        "{} can't change these `options` while it is mounted: {}. They are in fstab. Unmount {} so that it is mounted again, or reboot the node.",
        mounted.file_system,
        keys(missing),
        wanted.path
    );
    Err(Problem::new(Reason::NotInEffect, message))
}

/// `rbind` copies the mounts below its source, and `ro` does not reach those copies.
pub fn expect_read_only_throughout(
    cx: &Cx<'_>,
    wanted: &Row,
    table: &[Mounted],
) -> Result<(), Problem> {
    let has = |options: &str, option: &str| options.split(',').any(|it| it == option);
    let source = cx.host.resolve(wanted.source.as_ref());
    let Some(source) =
        source.filter(|_| has(&wanted.options, "rbind") && has(&wanted.options, "ro"))
    else {
        return Ok(());
    };
    let is_writable_copy = |it: &&Mounted| {
        let inner = it.point.strip_prefix(&wanted.path).ok().filter(|it| *it != Path::new(""));
        has(&it.flags, "rw")
            && inner.is_some_and(|inner| table.iter().any(|it| it.point == source.join(inner)))
    };
    let Some(copy) = table.iter().find(is_writable_copy) else { return Ok(()) };
    let message = format!(
        "{} can still be written, because `ro` does not reach the mounts that `rbind` copies. Use `bind`, and declare each of those as a mount of its own.",
        copy.point.display()
    );
    Err(Problem::new(Reason::NotInEffect, message))
}

fn older_options(cx: &Cx<'_>) -> Option<Vec<String>> {
    let (boot_id, digests) = cx.records().memos.get::<Memo>(cx.id).older_options?;
    (boot_id == cx.host.boot_id()).then_some(digests)
}
