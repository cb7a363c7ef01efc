//! The engine's state, as status. Ready is said only of what has been seen to hold.

use std::time::Instant;

use hostconfig_crds::{
    conditions::{Conditions, DRIFTED, READY, api_time},
    host_config::Mode,
    host_state::{ConfigReport, Phase, PlannedChange, ResourceReport},
    reason::Reason,
    resources::Disruption,
    text,
};

use super::{
    Engine,
    run::{Config, Next, Run, Staged},
    slot::{Failure, Slot, State, is_under_way},
};
use crate::{problem::Problem, protocol::Report};

const FAILED_AFTER_ATTEMPTS: u32 = 3;
const OUTPUT_BYTES: usize = 1024;
const SUSPENDED: &str = "the config is suspended; set `suspend: false` to go on";
const PAUSED: &str = "the node is paused; remove its hostconfig.dev/paused annotation, or the host's \
    /etc/hostconfig/paused, to go on";

/// A config's phase, and the reason and message of its `Ready` condition.
type Headline = (Phase, Reason, String);

/// A resource that is not Ready or has a remark, with the phase that it would put its config in.
struct Finding {
    phase: Phase,
    reason: Reason,
    report: ResourceReport,
}

impl Engine {
    pub fn report(&mut self) -> Report {
        let configs: Vec<ConfigReport> =
            self.configs.iter().map(|config| self.config_report(config)).collect();
        self.configs
            .iter_mut()
            .zip(&configs)
            .for_each(|(config, report)| config.last_report = Some(report.clone()));
        Report {
            // Orders that come during a shutdown go unanswered, or the node would be uncordoned.
            generation: self.generation.filter(|_| !self.unsettled || self.problem.is_some()),
            public_key: None,
            problem: self.problem.clone(),
            configs,
            repairs: self.repairs.iter().cloned().collect(),
            retained: self.world.store.ledger.retained(),
        }
    }

    fn config_report(&self, config: &Config) -> ConfigReport {
        let mut findings = config
            .run
            .as_ref()
            .filter(|_| !config.paused)
            .map(|run| self.findings(run))
            .unwrap_or_default();
        let remarks = config.staged().into_iter().flat_map(|staged| &staged.remarks);
        findings.extend(
            remarks.map(|(id, remark)| self.describe(id.to_string(), Phase::Ready, remark, false)),
        );
        findings.sort_by_key(|finding| {
            (finding.report.blocked_by.is_some() && !finding.report.ready, rank(finding.phase))
        });
        findings.sort_by_key(|finding| finding.report.ready);
        let plan = config.staged().map(|staged| self.plan(staged)).unwrap_or_default();
        let (phase, reason, message) = self.headline(config, &findings, &plan);

        let previous = config.last_report.as_ref().filter(|last| last.id == config.order.id);
        let make = Conditions {
            previous: previous.map_or(&[], |last| &last.conditions),
            generation: self.generation.unwrap_or_default(),
            now: jiff::Timestamp::now(),
        };
        let mut conditions = vec![make.make(
            READY,
            matches!(phase, Phase::Ready | Phase::Removed),
            reason.as_str(),
            text::printable(&message),
        )];
        if reason == Reason::Audited {
            let reason = if plan.is_empty() { Reason::InSync } else { Reason::DriftFound };
            conditions.push(make.make(
                DRIFTED,
                !plan.is_empty(),
                reason.as_str(),
                text::printable(&message),
            ));
        }
        ConfigReport {
            name: config.name().to_owned(),
            id: config.order.id.clone(),
            revision: config.order.revision.clone(),
            enforcing: config
                .run
                .as_ref()
                .map(|run| run.assignment.revision.clone())
                .filter(|revision| *revision != config.order.revision),
            phase,
            conditions,
            needs: self.needs(config, &plan),
            resources: findings.into_iter().map(|finding| finding.report).collect(),
            plan,
        }
    }

    fn headline(&self, config: &Config, findings: &[Finding], plan: &[PlannedChange]) -> Headline {
        let mut unready = findings.iter().filter(|finding| !finding.report.ready);
        match (&config.next, unready.next()) {
            _ if config.order.suspend => say(Phase::Paused, Reason::Suspended, SUSPENDED),
            _ if config.paused => say(Phase::Paused, Reason::Paused, PAUSED),
            (Some(Next::Obstacle(problem)), _) if problem.reason == Reason::HostError => of(
                config.obstructed.as_ref().map_or(Phase::Failed, |failure| self.phase_of(failure)),
                problem,
            ),
            (Some(Next::Obstacle(problem)), _) => {
                of(if problem.hopeless { Phase::Failed } else { Phase::Waiting }, problem)
            }
            (Some(Next::Staged(staged)), _) => match (&staged.waiting, plan) {
                (Some(wait), _) => of(Phase::Waiting, wait),
                _ if !self.is_converged(config) => {
                    say(Phase::Applying, Reason::HealthChecking, "auditing")
                }
                (None, []) => say(Phase::Ready, Reason::Audited, "nothing would change"),
                (None, [first, rest @ ..]) => (
                    Phase::Ready,
                    Reason::Audited,
                    lead(&first.resource, &first.action, rest.len()),
                ),
            },
            (None, Some(Finding { phase, reason, report })) => {
                (*phase, *reason, lead(&report.resource, &report.message, unready.count()))
            }
            (None, None) if self.owes_reboot(config) => self.reboot_headline(config),
            (None, None) if !self.is_converged(config) => {
                say(Phase::Applying, Reason::HealthChecking, "running the health checks")
            }
            (None, None) if config.is_removal() => {
                say(Phase::Removed, Reason::Removed, "the config is off the node")
            }
            (None, None) => say(Phase::Ready, Reason::Converged, "the host is as declared"),
        }
    }

    fn reboot_headline(&self, config: &Config) -> Headline {
        let (reason, message) = match &self.reboot.problem {
            Some(problem) => return of(Phase::Failed, problem),
            None if !self.settings.in_cluster => (
                Reason::RebootRequired,
                "the changes need a reboot; reboot the host, then apply again",
            ),
            None if let Some(holder) = &self.reboot.waits_for => {
                let message = format!("the reboot waits while {holder}. If that is stuck, end it.");
                return (Phase::Waiting, Reason::WaitingForPackageLock, message);
            }
            None if self.is_granted(&config.order.id) => {
                (Reason::Rebooting, "the host is rebooting")
            }
            None => (
                Reason::WaitingForDrain,
                "the changes need a reboot, and the node must be drained first",
            ),
        };
        say(Phase::Waiting, reason, message)
    }

    fn needs(&self, config: &Config, plan: &[PlannedChange]) -> Option<Disruption> {
        if config.order.mode == Mode::Audit || !self.settings.in_cluster {
            return None;
        }
        let waiting = config
            .slots()
            .iter()
            .filter(|slot| slot.waits_for(Reason::WaitingForDrain))
            .map(|slot| slot.item.disruption);
        let wanted = waiting
            .chain(plan.iter().map(|change| change.disruption))
            .chain([self.owes_reboot(config).then_some(Disruption::Reboot)]);
        // A paused config asks for no new drain, but one that it has begun to use must stand.
        wanted
            .filter(|_| !config.paused)
            .chain([self.world.store.journal.of(config.name()).disrupting])
            .max()
            .flatten()
    }

    /// In Audit a failing health check is a finding like any other.
    fn plan(&self, staged: &Staged) -> Vec<PlannedChange> {
        let failing = staged.run.health.failure.iter().map(|(name, failure)| PlannedChange {
            resource: name.clone(),
            action: "fail".to_owned(),
            detail: Some(format!(
                "{}: {}",
                failure.problem.reason.as_str(),
                failure.problem.message
            )),
            disruption: None,
            diff: None,
        });
        staged.plan.iter().cloned().chain(failing).collect()
    }

    fn findings(&self, run: &Run) -> Vec<Finding> {
        let mut findings: Vec<Finding> =
            run.slots.iter().filter_map(|slot| self.finding(run, slot)).collect();
        match &run.health.failure {
            Some((name, failure)) if run.is_applied() => {
                findings.push(self.failing(name.clone(), failure, false))
            }
            None if run.health.is_working() && !run.health.passed => {
                let wait = Problem::new(Reason::HealthChecking, "waiting for it to pass");
                findings.push(self.describe(
                    run.health.current_name(&run.prepared.rendered.health_checks),
                    Phase::Applying,
                    &wait,
                    false,
                ));
            }
            _ => {}
        }
        findings
    }

    fn finding(&self, run: &Run, slot: &Slot) -> Option<Finding> {
        let describe = |phase: Phase, problem: &Problem| {
            self.describe(slot.item.id.to_string(), phase, problem, slot.item.secret_fed)
        };
        Some(match (&slot.state, &slot.failure, &slot.conflict) {
            (_, _, Some(conflict)) if conflict.yields || slot.is_ready() => {
                describe(Phase::Conflict, &conflict.problem)
            }
            (State::Ready(None) | State::Retired, ..) => return None,
            (State::Ready(Some(remark)), ..) => describe(Phase::Ready, remark),
            (State::Blocked(blocker), ..) => {
                let blocker = run.slots[*blocker].item.id.to_string();
                let mut finding = describe(
                    Phase::Applying,
                    &Problem::new(Reason::Blocked, format!("waiting for {blocker}")),
                );
                finding.report.blocked_by = Some(blocker);
                finding
            }
            (State::Waiting(wait), ..) if !is_under_way(wait) => describe(Phase::Waiting, wait),
            // A retry under way doesn't hide the failure.
            (_, Some(failure), _) => {
                self.failing(slot.item.id.to_string(), failure, slot.item.secret_fed)
            }
            (State::Waiting(wait), ..) => describe(Phase::Applying, wait),
            (State::Pending | State::Failed, ..) => {
                describe(Phase::Applying, &Problem::new(Reason::Applying, "not looked at yet"))
            }
        })
    }

    fn phase_of(&self, failure: &Failure) -> Phase {
        let for_good = failure.problem.hopeless
            || failure.attempts >= FAILED_AFTER_ATTEMPTS
            || !self.settings.watch;
        if for_good { Phase::Failed } else { Phase::Retrying }
    }

    fn failing(&self, resource: String, failure: &Failure, secret_fed: bool) -> Finding {
        let mut finding =
            self.describe(resource, self.phase_of(failure), &failure.problem, secret_fed);
        // What no retry can help is still looked at again, but counting that would only write status.
        finding.report.attempts = if failure.problem.hopeless { 1 } else { failure.attempts };
        finding.report.next_retry = (self.settings.watch && !failure.problem.hopeless)
            .then(|| api_time(wall_time(failure.retry_at)));
        finding
    }

    fn describe(
        &self,
        resource: String,
        phase: Phase,
        problem: &Problem,
        secret_fed: bool,
    ) -> Finding {
        let output = problem.output.as_ref().filter(|_| !secret_fed).map(|output| {
            text::tail(&text::printable(&self.redact(output)), OUTPUT_BYTES).to_owned()
        });
        let withheld = if secret_fed && problem.output.is_some() {
            " Its output is withheld, as a Secret feeds it."
        } else {
            ""
        };
        let report = ResourceReport {
            resource,
            ready: phase == Phase::Ready,
            reason: problem.reason.as_str().to_owned(),
            message: text::printable(&text::head(&problem.message, OUTPUT_BYTES)) + withheld,
            output,
            ..ResourceReport::default()
        };
        Finding { phase, reason: problem.reason, report }
    }

    /// A command that no Secret feeds can still print one, as from a file that it reads.
    pub(super) fn redact(&self, output: &str) -> String {
        let runs = self
            .configs
            .iter()
            .flat_map(|config| config.run.iter().chain(config.staged().map(|staged| &staged.run)));
        let lines = runs
            .flat_map(|run| &run.prepared.secrets)
            .flat_map(|secret| secret.lines())
            .map(str::trim);
        lines
            .filter(|line| line.len() >= 4)
            .fold(output.to_owned(), |output, line| output.replace(line, "[secret]"))
    }
}

/// The worst comes first.
fn rank(phase: Phase) -> usize {
    [Phase::Failed, Phase::Conflict, Phase::Retrying, Phase::Waiting]
        .iter()
        .position(|worse| *worse == phase)
        .unwrap_or(usize::MAX)
}

fn say(phase: Phase, reason: Reason, message: &str) -> Headline {
    (phase, reason, message.to_owned())
}

fn of(phase: Phase, problem: &Problem) -> Headline {
    say(phase, problem.reason, &problem.message)
}

/// The first of a list, and how many follow it.
fn lead(resource: &str, text: &str, more: usize) -> String {
    match more {
        0 => format!("{resource}: {text}"),
        _ => format!("{resource}: {text} (and {more} more)"),
    }
}

/// Measured from one fixed pair of readings, so that an instant always gives the same time.
fn wall_time(instant: Instant) -> jiff::Timestamp {
    static START: std::sync::LazyLock<(Instant, jiff::Timestamp)> =
        std::sync::LazyLock::new(|| (Instant::now(), jiff::Timestamp::now()));
    START.1.checked_add(instant.saturating_duration_since(START.0)).unwrap_or(START.1)
}
