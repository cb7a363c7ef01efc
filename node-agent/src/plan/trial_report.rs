//! What a config says of a rollback.

use hostconfig_crds::{
    host_state::{Phase, ResourceReport},
    reason::Reason,
};

use super::{config::Config, state::Step, trial_spec::is_barred};
use crate::model::trial::{NotUndone, Stage, Trial};

pub struct RollbackReport {
    pub headline: (Phase, Reason, String),
    /// The cause, then what is not undone.
    pub resources: Vec<ResourceReport>,
    /// Whether the previous revision is Ready. Nothing until the rollback has ended.
    pub is_healthy: Option<bool>,
}

pub fn of(step: &Step<'_>, config: &Config) -> Option<RollbackReport> {
    let trial = step.records.trials.configs.get(config.name()).filter(|_| !config.paused)?;
    let cause = trial.cause.as_ref()?;
    if !is_barred(trial, &config.assignment) {
        let message =
            format!("waiting until the revision {} is rolled back", trial.assignment.revision);
        let headline = (Phase::Applying, Reason::Applying, message);
        return Some(RollbackReport { headline, resources: Vec::new(), is_healthy: None });
    }
    let is_over = trial.stage == Stage::RolledBack && !config.trial.is_ending;
    let (reason, verb) =
        if is_over { (Reason::RolledBack, "rolled") } else { (Reason::RollingBack, "rolling") };
    let gaps = match Vec::from_iter(trial.not_undone.keys())[..] {
        [] => String::new(),
        [one] => format!(", but for {one}"),
        [first, ref more @ ..] => format!(", but for {first} and {} more", more.len()),
    };
    let message =
        format!("{verb} back to {}{gaps}: {}: {}", goal(trial), cause.resource, cause.message);
    let not_undone =
        trial.not_undone.iter().map(|(resource, NotUndone { why, output })| ResourceReport {
            resource: resource.clone(),
            reason: Reason::NotUndone.as_str().to_owned(),
            message: hostconfig_text::printable(&hostconfig_text::head(
                &format!("not undone: {why}"),
                1024,
            )),
            output: output.clone(),
            ..ResourceReport::default()
        });
    Some(RollbackReport {
        headline: (Phase::Failed, reason, message),
        resources: [cause.clone()].into_iter().chain(not_undone).collect(),
        is_healthy: is_over.then(|| config.is_converged(step.records)),
    })
}

fn goal(trial: &Trial) -> &str {
    Some(trial.previous.revision.as_str())
        .filter(|it| !it.is_empty())
        .unwrap_or("how it was before the config")
}
