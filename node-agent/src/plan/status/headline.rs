//! The summary of a config: its phase, and the reason and message of its `Ready` condition.

use hostconfig_crds::{
    host_state::{Phase, PlannedChange},
    reason::Reason,
};

use super::view::View;
use crate::{
    model::Problem,
    plan::{
        configs::{Config, Next},
        findings::{Finding, phase_of},
    },
};

const CONFIRMING: &str = "the change is made, and the node is checking that it did no harm";
const SUSPENDED: &str = "the config is suspended; set `suspend: false` to go on";
const PAUSED: &str = "the node is paused; remove its hostconfig.dev/paused annotation, or the host's \
    /etc/hostconfig/paused, to go on";

pub type Headline = (Phase, Reason, String);

pub fn headline(
    view: &View,
    config: &Config,
    findings: &[Finding],
    plan: &[PlannedChange],
) -> Headline {
    let mut unready = findings.iter().filter(|finding| !finding.report.ready);
    match (&config.next, unready.next()) {
        _ if config.assignment.suspend => say(Phase::Paused, Reason::Suspended, SUSPENDED),
        _ if config.paused => say(Phase::Paused, Reason::Paused, PAUSED),
        (Some(Next::Rendering), _) => {
            say(Phase::Applying, Reason::Applying, "rendering the templates for this node")
        }
        (Some(Next::Unloadable(problem)), _) if problem.reason == Reason::HostError => of(
            config
                .load_failure
                .as_ref()
                .map_or(Phase::Failed, |failure| phase_of(failure, view.cx.mode)),
            problem,
        ),
        (Some(Next::Unloadable(problem)), _) => {
            of(if problem.permanent { Phase::Failed } else { Phase::Waiting }, problem)
        }
        (_, Some(Finding { phase, reason: reason @ Reason::PreconditionFailed, report })) => {
            let more = unready.filter(|it| it.reason == *reason).count();
            (*phase, *reason, lead(&report.resource, &report.message, more))
        }
        (Some(Next::Candidate(candidate)), _) => match (&candidate.waiting, plan) {
            (Some(wait), _) => of(Phase::Waiting, wait),
            _ if !config.is_audit() && !candidate.preconditions.have_run() => {
                say(Phase::Applying, Reason::Applying, "running the preconditions")
            }
            _ if !config.is_audit() => {
                say(Phase::Applying, Reason::Applying, "working out what has to change")
            }
            _ if !config.is_converged(view.cx.records) => {
                say(Phase::Applying, Reason::HealthChecking, "checking the host against its rules")
            }
            (None, []) => say(Phase::Ready, Reason::Audited, "nothing would change"),
            (None, [first, rest @ ..]) => {
                let values = first.found.as_ref().zip(first.wanted.as_ref());
                let values =
                    values.map(|(found, wanted)| format!("; found {found}, wanted {wanted}"));
                let text = format!("{}{}", first.action, values.unwrap_or_default());
                (Phase::Ready, Reason::Audited, lead(&first.resource, &text, rest.len()))
            }
        },
        (None, Some(Finding { phase, reason, report })) => {
            (*phase, *reason, lead(&report.resource, &report.message, unready.count()))
        }
        (None, None) if config.needs_reboot(view.cx.records) => reboot_headline(view, config),
        (None, None) if !config.holds(view.cx.records) => {
            say(Phase::Applying, Reason::HealthChecking, "running the health checks")
        }
        (None, None)
            if !config.is_converged(view.cx.records) || view.rollbacks.is_ending(&config.name) =>
        {
            match view.rollbacks.trouble(&config.name) {
                Some(it) => {
                    let text = format!(
                        "{}. The change is rolled back if that lasts.",
                        it.message.trim_end_matches('.')
                    );
                    (Phase::Applying, Reason::Confirming, lead(&it.resource, &text, 0))
                }
                None => say(Phase::Applying, Reason::Confirming, CONFIRMING),
            }
        }
        (None, None) if config.is_removal() => {
            say(Phase::Removed, Reason::Removed, "the config is off the node")
        }
        (None, None) => say(Phase::Ready, Reason::Converged, "the host is as declared"),
    }
}

fn reboot_headline(view: &View, config: &Config) -> Headline {
    let (reason, message) = match view.node.reboot.problem() {
        Some(problem) => return of(Phase::Failed, problem),
        None if !view.cx.mode.in_cluster() => {
            (Reason::RebootRequired, "the changes need a reboot; reboot the host, then apply again")
        }
        None if let Some(holder) = view.node.reboot.lock_holder() => {
            let message = format!("the reboot waits while {holder}. If that is stuck, end it.");
            return (Phase::Waiting, Reason::WaitingForPackageLock, message);
        }
        None if view.node.spec.grants(config) => (Reason::Rebooting, "the host is rebooting"),
        None => (
            Reason::WaitingForDrain,
            "the changes need a reboot, and the node must be drained first",
        ),
    };
    say(Phase::Waiting, reason, message)
}

fn say(phase: Phase, reason: Reason, message: &str) -> Headline {
    (phase, reason, message.to_owned())
}

fn of(phase: Phase, problem: &Problem) -> Headline {
    say(phase, problem.reason, &problem.to_string())
}

/// Describes the first resource of a list, and says how many more follow it.
fn lead(resource: &str, text: &str, more: usize) -> String {
    match more {
        0 => format!("{resource}: {text}"),
        _ => format!("{resource}: {text} (and {more} more)"),
    }
}
