//! What a config reports of its plan, its assertions, and what `when` has skipped.

use hostconfig_crds::{host_config::Assertion, host_state::PlannedChange};
use hostconfig_text::{first_of, head, printable};

use super::{
    config::Config,
    foresight::{VALUE_BYTES, finding},
    output::shown_output,
    revision::LoadedRevision,
    state::Step,
};
use crate::model::problem::Problem;

pub fn plan(step: &Step<'_>, config: &Config) -> Vec<PlannedChange> {
    let output = |problem: &Problem| problem.output.as_ref().map(|it| shown_output(step.state, it));
    let candidate = config.candidate().into_iter();
    // In Audit a failing health check is a finding like any other.
    let unhealthy =
        candidate.clone().flat_map(|it| &it.revision.health.failure).map(|(name, failure)| {
            PlannedChange {
                resource: name.clone(),
                action: "fail".to_owned(),
                detail: Some(format!(
                    "{}: {}",
                    failure.problem.reason.as_str(),
                    failure.problem.to_string()
                )),
                found: Some(finding(&failure.problem)),
                wanted: Some("a check that passes".to_owned()),
                output: output(&failure.problem),
                ..PlannedChange::default()
            }
        });
    let failing =
        failures(config).into_iter().flatten().map(|(assertion, problem)| PlannedChange {
            resource: printable(&assertion.id()),
            action: Assertion::FAILS.to_owned(),
            found: Some(finding(problem)),
            wanted: Some(head(
                &printable(assertion.description.as_deref().unwrap_or("exit 0").trim()),
                VALUE_BYTES,
            )),
            output: output(problem),
            ..PlannedChange::default()
        });
    candidate
        .flat_map(|it| it.plan.iter().flatten())
        .cloned()
        .chain(unhealthy)
        .chain(failing)
        .collect()
}

/// Whether any fails, and words for that. Nothing where there are none, or they have yet to be run.
pub fn of_assertions(config: &Config) -> Option<(bool, String)> {
    let names =
        Vec::from_iter(failures(config).filter(|_| !config.is_audit())?.map(|(it, _)| it.id()));
    Some(match names.is_empty() {
        true => (false, "every assertion holds".to_owned()),
        false => (true, format!("{}: {}", first_of(&names, 3), Assertion::FAILS)),
    })
}

pub fn skipped(config: &Config) -> Vec<String> {
    let Some(rendered) = asserted(config).map(|it| &it.source.rendered) else { return Vec::new() };
    let resources = rendered.skipped.iter().filter(|_| config.is_audit()).map(ToString::to_string);
    resources.chain(rendered.skipped_assertions.iter().cloned()).collect()
}

fn asserted(config: &Config) -> Option<&LoadedRevision> {
    if config.is_audit() {
        config.candidate().map(|it| &it.revision)
    } else {
        config.in_force.as_ref()
    }
}

fn failures(config: &Config) -> Option<impl Iterator<Item = (&Assertion, &Problem)>> {
    let revision = asserted(config).filter(|_| !config.paused)?;
    let rendered = &revision.source.rendered;
    let has_any = !rendered.assertions.is_empty() || !rendered.skipped_assertions.is_empty();
    let failures = revision.assertions.failures.iter().flatten();
    (has_any && revision.has_asserted())
        .then(|| failures.map(|(at, problem)| (&rendered.assertions[*at], problem)))
}
