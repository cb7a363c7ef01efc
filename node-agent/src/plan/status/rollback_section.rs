//! What a config reports of its rollback.

use hostconfig_crds::{
    host_state::{Phase, ResourceReport},
    reason::Reason,
};
use hostconfig_text::{head, printable};

use super::{headline::Headline, view::View};
use crate::{
    model::{NotUndone, Stage},
    plan::{configs::Config, rollback},
};

pub struct RollbackSection {
    pub headline: Headline,
    /// The cause of the rollback, and then each resource that could not be put back.
    pub resources: Vec<ResourceReport>,
    /// Whether the previous revision is Ready, and all works that worked before. This is `None` until the rollback has ended.
    pub is_healthy: Option<bool>,
}

pub fn of(view: &View, config: &Config) -> Option<RollbackSection> {
    let trial = view.cx.records.trials.get(&config.name)?;
    let cause = if config.paused { None } else { trial.cause() }?;
    if !rollback::is_about(trial, &config.assignment) {
        let message =
            format!("waiting until the revision {} is rolled back", trial.assignment.revision);
        let headline = (Phase::Applying, Reason::Applying, message);
        return Some(RollbackSection { headline, resources: Vec::new(), is_healthy: None });
    }
    let is_over = trial.stage() == Stage::RolledBack && !view.rollbacks.is_ending(&config.name);
    let (reason, verb) =
        if is_over { (Reason::RolledBack, "rolled") } else { (Reason::RollingBack, "rolling") };
    let goal = match trial.previous.revision.as_str() {
        "" => "the state from before this config",
        revision => revision,
    };
    let gaps = match Vec::from_iter(trial.not_undone.keys())[..] {
        [] => String::new(),
        [one] => format!(", but for {one}"),
        [first, ref more @ ..] => format!(", but for {first} and {} more", more.len()),
    };
    let message = format!("{verb} back to {goal}{gaps}: {}: {}", cause.resource, cause.message);
    let not_undone =
        trial.not_undone.iter().map(|(resource, NotUndone { why, output })| ResourceReport {
            resource: resource.clone(),
            reason: Reason::NotUndone.as_str().to_owned(),
            message: printable(&head(&format!("not undone: {why}"), 1024)),
            output: output.clone(),
            ..ResourceReport::default()
        });
    Some(RollbackSection {
        headline: (Phase::Failed, reason, message),
        resources: [cause.clone()].into_iter().chain(not_undone).collect(),
        is_healthy: is_over
            .then(|| config.is_converged(view.cx.records) && trial.baseline.is_none()),
    })
}
