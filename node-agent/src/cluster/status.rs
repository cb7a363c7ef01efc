//! From the engine's report to the HostState's status.

use hostconfig_crds::{
    conditions::{Conditions, READY, is_true},
    host_state::{Agent, ConfigReport, HostStateStatus, Phase, Repair},
    reason::Reason,
    revision,
    updates::{Scan, UpdateReport},
};
use hostconfig_text as text;
use jiff::Timestamp;

use super::{findings::Findings, node_spec::Seen, status_size};
use crate::model::{
    problem::Problem,
    protocol::{Report, stopped_by},
};

const REPAIRS_KEPT: usize = 10;

#[derive(Default)]
pub struct Composer {
    /// The repairs of earlier agents, which the engine's own numbers continue.
    inherited: Option<Vec<Repair>>,
    findings: Findings,
}

impl Composer {
    /// Nothing, while the engine has yet to answer this generation.
    pub fn compose(
        &mut self,
        state: &Seen,
        report: &Report,
        now: Timestamp,
    ) -> Option<HostStateStatus> {
        let too_old = state.spec.as_ref().err().map(|error| {
            Problem::new(
                Reason::AgentTooOld,
                format!("this agent can't read its orders ({error}). Upgrade the agent."),
            )
        });
        if too_old.is_none() && !report.is_hung && report.generation != Some(state.generation) {
            return None;
        }
        let problem = too_old.as_ref().or(report.problem.as_ref());
        let mut configs = problem
            .map_or_else(|| report.configs.clone(), |problem| all_failed(state, problem, now));
        for config in &mut configs {
            let old = state
                .status
                .configs
                .iter()
                .find(|old| old.id == config.id && old.name == config.name);
            // A restarted agent that is slow over its first look has no news yet.
            if let Some(old) =
                old.filter(|_| problem.is_none() && report.unexamined.contains(&config.name))
            {
                *config = old.clone();
            }
            self.findings.date(config, &state.status.configs, now);
            for condition in &mut config.conditions {
                let make = Conditions {
                    previous: old.map_or(&[], |old| &old.conditions),
                    generation: state.generation,
                    now: condition.last_transition_time.0,
                };
                *condition = make.make(
                    &condition.type_,
                    condition.status == "True",
                    &condition.reason,
                    text::head(&condition.message, 1024),
                );
            }
        }

        self.findings.keep_only(&configs);
        let unready = configs.iter().filter(|config| !is_true(&config.conditions, READY));
        let worst = unready
            .clone()
            .min_by_key(|config| config.phase != Phase::Failed)
            .and_then(|config| Some((&config.name, config.condition(READY)?)));
        let make =
            Conditions { previous: &state.status.conditions, generation: state.generation, now };
        let ready = match (problem, worst) {
            (Some(problem), _) => {
                make.make(READY, false, problem.reason.as_str(), problem.to_string())
            }
            (None, Some((name, cause))) => {
                make.make(READY, false, &cause.reason, format!("{name}: {}", cause.message))
            }
            (None, None) => {
                make.make(READY, true, Reason::Converged.as_str(), "every config is Ready")
            }
        };
        let status = HostStateStatus {
            observed_generation: state.generation,
            conditions: vec![ready],
            summary: format!("{}/{}", configs.len() - unready.count(), configs.len()),
            agent: Some(Agent {
                version: env!("CARGO_PKG_VERSION").to_owned(),
                format: revision::FORMAT,
                public_key: report.public_key.clone().or_else(|| {
                    state.status.agent.as_ref().filter(|_| report.is_hung)?.public_key.clone()
                }),
            }),
            platform: report.platform.clone().or_else(|| state.status.platform.clone()),
            configs,
            updates: Vec::new(),
            repairs: self.repairs(state, report),
            // An engine that can't open its records has none to give.
            history: if report.history.is_empty() {
                state.status.history.clone()
            } else {
                report.history.clone()
            },
            retained: report.retained.clone(),
            ..HostStateStatus::default()
        };
        Some(HostStateStatus { updates: updates(state, report), ..status_size::shrunk(status) })
    }

    fn repairs(&mut self, state: &Seen, report: &Report) -> Vec<Repair> {
        let inherited = self.inherited.get_or_insert_with(|| state.status.repairs.clone());
        let offset = inherited.last().map_or(0, |last| last.sequence);
        let own = report
            .repairs
            .iter()
            .map(|repair| Repair { sequence: repair.sequence + offset, ..repair.clone() });
        let mut repairs: Vec<Repair> = inherited.iter().cloned().chain(own).collect();
        repairs.split_off(repairs.len().saturating_sub(REPAIRS_KEPT))
    }
}

/// They have a limit of their own, since a list that is cut would freeze a set with parts missing.
/// A restarted agent's last answer stands until it has a new one.
fn updates(state: &Seen, report: &Report) -> Vec<UpdateReport> {
    let latest = |scan: &Scan| {
        report.updates.iter().chain(&state.status.updates).find(|it| it.config == scan.config)
    };
    state.spec.iter().flat_map(|spec| &spec.scans).filter_map(latest).cloned().collect()
}

fn all_failed(state: &Seen, problem: &Problem, now: Timestamp) -> Vec<ConfigReport> {
    let Ok(spec) = &state.spec else { return Vec::new() };
    let assignments = spec
        .assignments
        .iter()
        .map(|assignment| (&assignment.config, &assignment.id, assignment.revision.as_str()));
    let entries =
        assignments.chain(spec.removals.iter().map(|removal| (&removal.config, &removal.id, "")));
    let report = |(name, id, revision): (&String, &String, &str)| ConfigReport {
        // A node that was being worked on must not be let back into service on no evidence.
        needs: state.status.configs.iter().find(|old| old.name == *name).and_then(|old| old.needs),
        ..stopped_by(problem, (name, id, revision), state.generation, now)
    };
    entries.map(report).collect()
}

#[cfg(test)]
mod tests {
    use hostconfig_crds::host_state::ResourceReport;

    use super::*;

    fn state(status: HostStateStatus) -> Seen {
        Seen { uid: None, version: None, generation: 2, spec: Ok(Default::default()), status }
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
    fn a_report_on_older_orders_is_not_published() {
        let stale = Report { generation: Some(1), ..Report::default() };
        assert_eq!(
            Composer::default().compose(&state(Default::default()), &stale, Timestamp::UNIX_EPOCH),
            None
        );
    }

    #[test]
    fn a_restarted_agent_that_finds_the_same_writes_nothing() {
        let first = Composer::default()
            .compose(
                &state(Default::default()),
                &report(Default::default(), 1),
                Timestamp::UNIX_EPOCH,
            )
            .unwrap();
        let again = Composer::default().compose(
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
        let status = Composer::default()
            .compose(&state(Default::default()), &report, Timestamp::UNIX_EPOCH)
            .unwrap();
        assert!(serde_json::to_vec(&status).unwrap().len() <= 64 << 10);
        assert!(!status.configs[0].resources.is_empty());
        assert_eq!(status.configs[0].resources.len() + status.omitted as usize, 1000);
    }
}
