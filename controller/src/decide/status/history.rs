//! The list of revisions that a config keeps for `undo`. Revisions that differ only in their lists of nodes share
//! one entry, so that `undo` goes to an earlier spec however many nodes have joined.

use hostconfig_crds::{
    conditions::api_time,
    config_status::{HostConfigStatus, PastRevision},
    host_config::HostConfigSpec,
};
use jiff::Timestamp;

use crate::decide::{pass::Pass, target::Target};
use crate::fleet::have_same_base;

/// The history with the latest revision added and the oldest dropped. `current` is the new `currentRevision`.
pub fn updated(
    pass: &Pass<'_>,
    target: &Target<'_>,
    current: Option<&String>,
) -> Vec<PastRevision> {
    let Target { config, resolution, .. } = target;
    let mut history = with_latest(pass, target);
    mark_proven(&mut history, config.status.current_revision.as_ref(), current);

    let limit = config.spec.revision_history_limit.unwrap_or(HostConfigSpec::DEFAULT_HISTORY_LIMIT);
    // The limit of a spec that makes no revision can't be trusted.
    let limit = if resolution.revision.is_ok() { limit.max(1) as usize } else { usize::MAX };
    let excess = history.len().saturating_sub(limit);
    let last_proven = history.iter().rposition(|entry| !entry.unproven);
    // Dropping the target of an undo would end the undo.
    let undone_to = config.undo.as_ref().map(|undo| &undo.to);
    let is_kept = |(at, entry): &(usize, PastRevision)| {
        *at >= excess || Some(*at) == last_proven || Some(&entry.revision) == undone_to
    };
    history.into_iter().enumerate().filter(is_kept).map(|(_, entry)| entry).collect()
}

/// The last revision that was proven before the current revision.
pub fn proven_before_current(status: &HostConfigStatus) -> Option<String> {
    let is_earlier = |it: &&PastRevision| !is_entry_of(it, status.current_revision.as_ref());
    let earlier = status.history.iter().take_while(is_earlier);
    earlier.filter(|it| !it.unproven).last().map(|it| it.revision.clone())
}

/// Marks the current revision as proven, and each later revision as unproven: it is unfinished or was undone.
fn mark_proven(history: &mut [PastRevision], before: Option<&String>, current: Option<&String>) {
    // A revision stops being current without a successor only when it has harmed a node.
    let refuted = if current.is_none() { before } else { None };
    let mut is_later = false;
    for entry in history {
        if is_entry_of(entry, current) {
            (entry.unproven, is_later) = (false, true);
        } else if is_later || is_entry_of(entry, refuted) {
            entry.unproven = true;
        }
    }
}

fn is_entry_of(entry: &PastRevision, revision: Option<&String>) -> bool {
    revision.is_some_and(|name| have_same_base(&entry.revision, name))
}

fn with_latest(pass: &Pass<'_>, target: &Target<'_>) -> Vec<PastRevision> {
    let Target { config, resolution, .. } = target;
    let mut history = config.status.history.clone();
    let usable = |name: &str| pass.fleet.revisions.get(name).filter(|stored| !stored.unusable);
    let Some(latest) = pass.fleet.latest_revision(target.name) else { return history };
    if config.plan_copy.is_some() || config.deleting || usable(latest).is_none() {
        return history;
    }
    // A status that was written without a history still names stored revisions, so start from those.
    if history.is_empty() {
        let status = &config.status;
        for name in status.current_revision.iter().chain(&status.update_revision) {
            if let Some(stored) = usable(name) {
                append(&mut history, name, stored.meta.created);
            }
        }
    }
    let source = resolution.source_author.as_ref().filter(|it| it.time > config.author.time);
    let author = source.unwrap_or(&config.author);
    append(&mut history, latest, pass.clock.now);
    let frozen_in = config.status.updates.as_ref().and_then(|it| it.frozen_in.as_ref());
    let is_frozen = frozen_in.is_some_and(|it| have_same_base(it, latest));
    if is_frozen && let Some(entry) = history.last_mut() {
        entry.change_cause = Some("a round of updates".to_owned());
    } else if let Some(entry) = history.last_mut() {
        entry.manager = entry.manager.take().or_else(|| author.manager.clone());
        // Read the change cause on every pass, because users often add the annotation after they apply.
        entry.change_cause = author.change_cause.clone().or(entry.change_cause.take());
    }
    history.retain(|entry| usable(&entry.revision).is_some());
    history
}

fn append(history: &mut Vec<PastRevision>, revision: &str, time: Timestamp) {
    if let Some(last) = history.last_mut().filter(|it| have_same_base(&it.revision, revision)) {
        revision.clone_into(&mut last.revision);
        return;
    }
    let number = history.last().map_or(1, |last| last.number + 1);
    history.retain(|entry| !have_same_base(&entry.revision, revision));
    history.push(PastRevision {
        number,
        revision: revision.to_owned(),
        time: api_time(time),
        manager: None,
        change_cause: None,
        unproven: true,
    });
}
