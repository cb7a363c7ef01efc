//! The list of revisions that a config keeps for `undo`.

use hostconfig_crds::{
    conditions::api_time,
    config_status::{HostConfigStatus, PastRevision},
    host_config::HostConfigSpec,
};
use jiff::Timestamp;

use crate::decide::{pass::Pass, target::Target};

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
    let is_earlier = |it: &&PastRevision| Some(&it.revision) != status.current_revision.as_ref();
    let earlier = status.history.iter().take_while(is_earlier);
    earlier.filter(|it| !it.unproven).last().map(|it| it.revision.clone())
}

/// Marks the current revision as proven, and each later revision as unproven: it is unfinished or was undone.
fn mark_proven(history: &mut [PastRevision], before: Option<&String>, current: Option<&String>) {
    // A revision stops being current without a successor only when it has harmed a node.
    let refuted = if current.is_none() { before } else { None };
    let mut is_later = false;
    for entry in history {
        if Some(&entry.revision) == current {
            (entry.unproven, is_later) = (false, true);
        } else if is_later || Some(&entry.revision) == refuted {
            entry.unproven = true;
        }
    }
}

fn with_latest(pass: &Pass<'_>, target: &Target<'_>) -> Vec<PastRevision> {
    let Target { config, resolution, .. } = target;
    let mut history = config.status.history.clone();
    let usable = |name: &str| pass.fleet.revisions.get(name).filter(|stored| !stored.unusable);
    let Ok(latest) = &resolution.revision else { return history };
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
    let is_frozen =
        config.status.updates.as_ref().is_some_and(|it| it.frozen_in.as_ref() == Some(latest));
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
    if history.last().is_some_and(|last| last.revision == revision) {
        return;
    }
    let number = history.last().map_or(1, |last| last.number + 1);
    history.retain(|entry| entry.revision != revision);
    history.push(PastRevision {
        number,
        revision: revision.to_owned(),
        time: api_time(time),
        manager: None,
        change_cause: None,
        unproven: true,
    });
}
