//! What a config reports of its dry run, its assertions, and the entries that `when` has skipped.

use hostconfig_crds::{host_config::Assertion, host_state::PlannedChange};
use hostconfig_text::{first_of, head, printable};

use crate::{
    model::Problem,
    plan::{
        configs::{Config, Configs, ResourceSet, Revision, VALUE_BYTES},
        context::Context,
        findings::{precondition_output, shown_output},
    },
};

pub fn plan(cx: &Context, configs: &Configs, config: &Config) -> Vec<PlannedChange> {
    let finding = |resource: String, action: &str, wanted: &str, problem: &Problem| PlannedChange {
        resource,
        action: action.to_owned(),
        found: Some(problem.finding()),
        wanted: Some(head(&printable(wanted.trim()), VALUE_BYTES)),
        output: problem.output.as_ref().map(|it| shown_output(cx.redactor, it)),
        ..PlannedChange::default()
    };
    let failing = |resource: String, wanted: &str, problem: &Problem| PlannedChange {
        detail: Some(format!("{}: {problem}", problem.reason.as_str())),
        ..finding(resource, PlannedChange::FAIL, wanted, problem)
    };
    let mut plan = Vec::new();
    // An audit goes on after a failed precondition, and shows what the revision would do once that passes.
    let audited = config.candidate().filter(|_| config.is_audit());
    for (precondition, problem) in audited.iter().flat_map(|it| it.preconditions.failures()) {
        let mut change = failing(precondition.id(), precondition.wanted(), problem);
        change.output = (problem.output.as_ref())
            .map(|it| precondition_output(cx, configs, &precondition.run, it));
        if let (Some(detail), Some(wanted)) = (&mut change.detail, &change.wanted)
            && precondition.description.is_some()
        {
            *detail += &format!("; wanted: {wanted}");
        }
        plan.push(change);
    }
    plan.extend(config.candidate().and_then(|it| it.plan.clone()).unwrap_or_default());
    // In Audit, a failing health check is a finding like any other.
    if let Some((name, failure)) = config.candidate().and_then(|it| it.set.health.failure()) {
        plan.push(failing(name.clone(), "a check that passes", &failure.problem));
    }
    for (assertion, problem) in failed_assertions(config).unwrap_or_default() {
        let wanted = assertion.description.as_deref().unwrap_or("a command that exits 0");
        let id = assertion.id();
        let rule = written_as(config, &id).filter(|it| *it != id);
        plan.push(PlannedChange {
            rule,
            ..finding(printable(&id), Assertion::FAILS, wanted, problem)
        });
    }
    plan
}

/// Returns whether an assertion of an enforced config fails, and the message for its `Drifted` condition.
pub fn of_assertions(config: &Config) -> Option<(bool, String)> {
    let failed = if config.is_audit() { None } else { failed_assertions(config) };
    let names = Vec::from_iter(failed?.iter().map(|(assertion, _)| assertion.id()));
    Some(match names.is_empty() {
        true => (false, "every assertion holds".to_owned()),
        false => (true, format!("{}: {}", first_of(&names, 3), Assertion::FAILS)),
    })
}

/// An audit lists every entry that `when` skips. An enforced config lists only its skipped assertions.
pub fn skipped(config: &Config) -> Vec<String> {
    let Some(rendered) = asserted(config).map(|it| &it.0.source.rendered) else {
        return Vec::new();
    };
    let mut skipped = Vec::new();
    if config.is_audit() {
        skipped.extend(rendered.skipped.iter().map(ToString::to_string));
        skipped.extend_from_slice(&rendered.checks.skipped);
    }
    skipped.extend_from_slice(&rendered.skipped_assertions);
    skipped
}

/// The ID that an assertion has in the spec, which differs from `id` in a loop.
fn written_as(config: &Config, id: &str) -> Option<String> {
    let mut all = asserted(config)?.0.source.rendered.assertions.iter();
    all.find(|it| it.assertion.id() == id).map(|it| it.written.clone())
}

fn asserted(config: &Config) -> Option<(&Revision, &ResourceSet)> {
    match config.is_audit() {
        true => config.candidate().map(|it| (&it.revision, &it.set)),
        false => config.revision.as_ref().zip(config.in_force.as_ref()),
    }
}

/// Returns `None` if the config is paused, has no assertions, or has not run them yet.
fn failed_assertions(config: &Config) -> Option<Vec<(&Assertion, &Problem)>> {
    let (revision, set) = asserted(config)?;
    let rendered = &revision.source.rendered;
    let has_any = !rendered.assertions.is_empty() || !rendered.skipped_assertions.is_empty();
    (has_any && !config.paused && set.assertions.have_run())
        .then(|| set.assertions.failures().collect())
}
