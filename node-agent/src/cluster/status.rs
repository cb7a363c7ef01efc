//! Builds the HostState's status from the engine's report.

use hostconfig_crds::{
    conditions::{Conditions, READY, is_true},
    host_state::{Agent, ConfigReport, HookReport, HostStateStatus, Phase, Repair},
    reason::Reason,
    revision,
    updates::{Scan, UpdateReport},
};
use hostconfig_text as text;
use jiff::Timestamp;

use super::{findings::FindingDates, node_spec::WatchedState, status_size};
use crate::model::{
    Problem,
    protocol::{Report, stopped_by},
};

const REPAIRS_KEPT: usize = 10;

#[derive(Default)]
pub struct StatusBuilder {
    /// The repairs that earlier agents have reported. This engine's repairs are numbered after them.
    inherited: Option<Vec<Repair>>,
    findings: FindingDates,
}

impl StatusBuilder {
    /// Returns `None` until the engine has reported on the spec's current generation.
    pub fn build(
        &mut self,
        state: &WatchedState,
        report: &Report,
        now: Timestamp,
    ) -> Option<HostStateStatus> {
        let too_old = state.spec.as_ref().err().map(|error| {
            let cause = format!("this agent can't read its orders ({error})");
            Problem::new(Reason::AgentTooOld, cause).advise("Upgrade the agent.")
        });
        if too_old.is_none() && !report.is_hung && report.generation != Some(state.generation) {
            return None;
        }
        let problem = too_old.as_ref().or(report.problem.as_ref());
        let mut configs = problem
            .map_or_else(|| report.configs.clone(), |problem| all_failed(state, problem, now));
        let published = &state.status;
        for config in &mut configs {
            let old =
                published.configs.iter().find(|it| it.id == config.id && it.name == config.name);
            // A config keeps its old report while a restarted agent is still making its first check.
            if let Some(old) = old
                && problem.is_none()
                && report.unexamined.contains(&config.name)
            {
                *config = old.clone();
            }
            self.findings.date(config, &published.configs, now);
            for condition in &mut config.conditions {
                let make = Conditions {
                    previous: old.map_or(&[], |old| &old.conditions),
                    generation: state.generation,
                    now: condition.last_transition_time.0,
                };
                let (holds, message) =
                    (condition.status == "True", text::head(&condition.message, 1024));
                *condition = make.make(&condition.type_, holds, &condition.reason, message);
            }
        }

        self.findings.keep_only(&configs);
        let unready = configs.iter().filter(|config| !is_true(&config.conditions, READY));
        let worst = unready.clone().min_by_key(|config| config.phase != Phase::Failed);
        let worst = worst.and_then(|config| Some((&config.name, config.condition(READY)?)));
        let (is_ready, reason, message) = match (problem, worst) {
            (Some(problem), _) => (false, problem.reason.as_str(), problem.to_string()),
            (None, Some((name, it))) => (false, &*it.reason, format!("{name}: {}", it.message)),
            (None, None) => (true, Reason::Converged.as_str(), "every config is Ready".to_owned()),
        };
        let make =
            Conditions { previous: &published.conditions, generation: state.generation, now };
        let hung_agent = if report.is_hung { published.agent.as_ref() } else { None };
        // An engine that can't open its records has no history, so the published one stays.
        let history = if report.history.is_empty() { &published.history } else { &report.history };
        let status = HostStateStatus {
            observed_generation: state.generation,
            conditions: vec![make.make(READY, is_ready, reason, message)],
            summary: format!("{}/{}", configs.len() - unready.count(), configs.len()),
            agent: Some(Agent {
                version: env!("CARGO_PKG_VERSION").to_owned(),
                format: revision::FORMAT,
                public_key: report.public_key.clone().or_else(|| hung_agent?.public_key.clone()),
            }),
            platform: report.platform.clone().or_else(|| published.platform.clone()),
            configs,
            updates: Vec::new(),
            hook: hook(state, report),
            repairs: self.repairs(state, report),
            history: history.clone(),
            retained: report.retained.clone(),
            ..HostStateStatus::default()
        };
        Some(HostStateStatus { updates: updates(state, report), ..status_size::shrunk(status) })
    }

    fn repairs(&mut self, state: &WatchedState, report: &Report) -> Vec<Repair> {
        let inherited = self.inherited.get_or_insert_with(|| state.status.repairs.clone());
        let offset = inherited.last().map_or(0, |last| last.sequence);
        let renumbered = |it: &Repair| Repair { sequence: it.sequence + offset, ..it.clone() };
        let own = report.repairs.iter().map(renumbered);
        let mut repairs: Vec<Repair> = inherited.iter().cloned().chain(own).collect();
        repairs.split_off(repairs.len().saturating_sub(REPAIRS_KEPT))
    }
}

/// Returns the latest result of each scan, which is the published one until a restarted agent has a new one.
/// The lists of updates are never cut to fit the status, because a set would then be frozen with packages missing.
fn updates(state: &WatchedState, report: &Report) -> Vec<UpdateReport> {
    let latest = |scan: &Scan| {
        report.updates.iter().chain(&state.status.updates).find(|it| it.config == scan.config)
    };
    state.spec.iter().flat_map(|spec| &spec.scans).filter_map(latest).cloned().collect()
}

/// Returns the result of the run that the spec asks for, if there is one yet.
fn hook(state: &WatchedState, report: &Report) -> Option<HookReport> {
    let (_, run) = state.spec.as_ref().ok()?.running_hook()?;
    state.status.hook.iter().chain(&report.hook).find(|it| it.id == run.id).cloned()
}

fn all_failed(state: &WatchedState, problem: &Problem, now: Timestamp) -> Vec<ConfigReport> {
    let Ok(spec) = &state.spec else { return Vec::new() };
    let assignments = spec.assignments.iter().map(|it| (&it.config, &it.id, it.revision.as_str()));
    let entries = assignments.chain(spec.removals.iter().map(|it| (&it.config, &it.id, "")));
    let report = |(name, id, revision): (&String, &String, &str)| ConfigReport {
        // The config keeps its need for a drain, so that a half-changed node does not go back into service.
        needs: state.status.configs.iter().find(|old| old.name == *name).and_then(|old| old.needs),
        ..stopped_by(problem, (name, id, revision), state.generation, now)
    };
    entries.map(report).collect()
}

#[cfg(test)]
mod tests {
    use hostconfig_crds::host_state::ResourceReport;

    use super::*;

    fn state(status: HostStateStatus) -> WatchedState {
        WatchedState {
            uid: None,
            version: None,
            generation: 2,
            spec: Ok(Default::default()),
            status,
        }
    }

    fn report(config: ConfigReport, second: i64) -> Report {
        let make = Conditions {
            previous: &[],
            generation: 2,
            now: Timestamp::from_second(second).unwrap(),
        };
        let conditions = vec![make.make(READY, true, "Converged", "")];
        Report {
            generation: Some(2),
            configs: vec![ConfigReport { conditions, ..config }],
            ..Report::default()
        }
    }

    #[test]
    fn a_report_on_an_older_spec_is_not_published() {
        let stale = Report { generation: Some(1), ..Report::default() };
        assert_eq!(
            StatusBuilder::default().build(
                &state(Default::default()),
                &stale,
                Timestamp::UNIX_EPOCH
            ),
            None
        );
    }

    #[test]
    fn a_restarted_agent_that_finds_the_same_writes_nothing() {
        let first = StatusBuilder::default()
            .build(
                &state(Default::default()),
                &report(Default::default(), 1),
                Timestamp::UNIX_EPOCH,
            )
            .unwrap();
        let again = StatusBuilder::default().build(
            &state(first.clone()),
            &report(Default::default(), 99),
            Timestamp::MAX,
        );
        assert_eq!(again, Some(first));
    }

    #[test]
    fn a_large_status_is_capped_and_counts_what_it_omits() {
        let resources =
            vec![ResourceReport { output: Some("x".repeat(1000)), ..Default::default() }; 1000];
        let report = report(ConfigReport { resources, ..Default::default() }, 1);
        let status = StatusBuilder::default()
            .build(&state(Default::default()), &report, Timestamp::UNIX_EPOCH)
            .unwrap();
        assert!(serde_json::to_vec(&status).unwrap().len() <= 64 << 10);
        assert!(!status.configs[0].resources.is_empty());
        assert_eq!(status.configs[0].resources.len() + status.omitted as usize, 1000);
    }
}
