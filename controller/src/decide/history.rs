//! The revisions that a config keeps, and `undo`, which rolls one of them out again.

use hostconfig_crds::{
    conditions::api_time,
    config_status::{FleetReason, PastRevision},
    host_config::HostConfigSpec,
};
use jiff::Timestamp;

use crate::fleet::{Config, Fleet, Resolution};

/// The entry that the config is undone to, for as long as its spec and sources stay as they were.
/// A source that is missing may yet come back the same.
pub fn undone_to<'a>(
    fleet: &Fleet,
    config: &'a Config,
    resolution: &Resolution,
) -> Option<&'a PastRevision> {
    let undo = config.undo.as_ref().filter(|_| config.undo_fits)?;
    let is_unchanged = match &resolution.revision {
        Ok(revision) => *revision == undo.from,
        Err(problem) => problem.reason == FleetReason::MissingSource,
    };
    let is_usable = fleet.revisions.get(&undo.to).is_some_and(|stored| !stored.unusable);
    config.status.history.iter().find(|it| it.revision == undo.to && is_unchanged && is_usable)
}

/// The history, with what the spec and sources make now as its latest.
pub fn of(
    fleet: &Fleet,
    config: &Config,
    resolution: &Resolution,
    now: Timestamp,
) -> Vec<PastRevision> {
    let mut history = config.status.history.clone();
    let usable = |name: &str| fleet.revisions.get(name).filter(|stored| !stored.unusable);
    let Ok(latest) = &resolution.revision else { return history };
    if config.plan_copy.is_some() || config.deleting || usable(latest).is_none() {
        return history;
    }
    // A release that kept no history has still stored these.
    if history.is_empty() {
        let status = &config.status;
        for name in status.current_revision.iter().chain(&status.update_revision) {
            usable(name).into_iter().for_each(|it| append(&mut history, name, it.meta.created));
        }
    }
    let source = resolution.source_author.as_ref().filter(|it| it.time > config.author.time);
    let author = source.unwrap_or(&config.author);
    append(&mut history, latest, now);
    let is_frozen =
        config.status.updates.as_ref().is_some_and(|it| it.frozen_in.as_ref() == Some(latest));
    if let Some(entry) = history.last_mut().filter(|_| is_frozen) {
        entry.change_cause = Some("a round of updates".to_owned());
    } else if let Some(entry) = history.last_mut() {
        entry.manager = entry.manager.take().or_else(|| author.manager.clone());
        // People annotate after they apply.
        entry.change_cause = author.change_cause.clone().or(entry.change_cause.take());
    }
    history.retain(|entry| usable(&entry.revision).is_some());
    let limit = config.spec.revision_history_limit.unwrap_or(HostConfigSpec::DEFAULT_HISTORY_LIMIT);
    history.split_off(history.len().saturating_sub(limit.max(1) as usize))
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
    });
}
