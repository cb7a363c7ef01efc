//! A node for the fleet benchmark. The agent's real Kubernetes code runs with a fake engine, which reports
//! every enforced config as Ready.

use std::time::Duration;

use hostconfig_agent::bench::{Report, ToEngine, relay_without_host};
use hostconfig_crds::{
    conditions::{Conditions, DRIFTED, READY},
    host_config::{Assertion, Mode},
    host_state::{Assignment, ConfigReport, Phase, PlannedChange},
    reason::Reason,
    seal::Key,
    updates::{Scan, Update, UpdateReport},
};
use tokio::sync::{mpsc, watch};

/// The number of updates that the node lacks until it is given a set.
const PENDING: usize = 300;
/// The number of rules that fail in every audit. The node reports them again at each recheck.
const FINDINGS: usize = 10;
const RECHECK: Duration = Duration::from_secs(20);
const SCAN_TIME: Duration = Duration::from_secs(1);

/// Runs for ever, and touches no host.
pub async fn simulate_node(config: kube::Config, node: String, namespace: &str) {
    let (to_engine, mut messages) = mpsc::channel(4);
    let (report_sender, reports) = watch::channel(None);
    let public_key = Key::generate().public();
    let engine = async {
        let mut is_patched = false;
        loop {
            let message = match tokio::time::timeout(RECHECK, messages.recv()).await {
                Ok(Some(message)) => message,
                Ok(None) => return,
                Err(_) => {
                    report_sender.send_if_modified(|report: &mut Option<Report>| {
                        report.iter().flat_map(|it| &it.configs).any(|it| !it.plan.is_empty())
                    });
                    continue;
                }
            };
            let (generation, spec) = match message {
                ToEngine::Spec { generation, spec } => (generation, *spec),
                ToEngine::Revision { data, .. } => {
                    is_patched |= data.get().contains("\"sets\"");
                    continue;
                }
                _ => continue,
            };
            let report = Report {
                generation: Some(generation),
                public_key: Some(public_key.clone()),
                configs: spec.assignments.into_iter().map(converged).collect(),
                ..Report::default()
            };
            // As on a real host, the list of updates comes a while after the rest of the report.
            if !spec.scans.is_empty() {
                report_sender.send_replace(Some(Report { is_scanning: true, ..report.clone() }));
                tokio::time::sleep(SCAN_TIME).await;
            }
            let updates = spec
                .scans
                .into_iter()
                .map(|scan| pending_updates(scan, if is_patched { 0 } else { PENDING }))
                .collect();
            report_sender.send_replace(Some(Report { updates, ..report }));
        }
    };
    let relay = relay_without_host(config, &node, namespace, to_engine, reports);
    tokio::join!(engine, async { relay.await.unwrap() });
}

fn converged(assignment: Assignment) -> ConfigReport {
    let make = Conditions { previous: &[], generation: 0, now: jiff::Timestamp::now() };
    let ready = make.make(READY, true, Reason::Converged.as_str(), "the host is as declared");
    let is_audit = assignment.mode == Mode::Audit;
    let drifted =
        is_audit.then(|| make.make(DRIFTED, true, Reason::DriftFound.as_str(), "some rules fail"));
    let finding = |number: usize| PlannedChange {
        resource: format!("assertion:rule-{number}"),
        action: Assertion::FAILS.to_owned(),
        found: Some("exited 1".to_owned()),
        wanted: Some("exit 0".to_owned()),
        output: Some("all the output that is kept\n".repeat(36)),
        ..PlannedChange::default()
    };
    ConfigReport {
        plan: (0..FINDINGS).filter(|_| is_audit).map(finding).collect(),
        name: assignment.config,
        id: assignment.id,
        revision: assignment.revision,
        phase: Phase::Ready,
        conditions: [ready].into_iter().chain(drifted).collect(),
        ..ConfigReport::default()
    }
}

fn pending_updates(scan: Scan, count: usize) -> UpdateReport {
    let update = |number: usize| Update {
        name: format!("libsimulated-{number:03}"),
        installed: Some("1:2.36.1-9+deb12u3".to_owned()),
        available: "1:2.36.1-9+deb12u4".to_owned(),
        passed_over: None,
    };
    let (platform, packages) = ("debian 12 amd64".to_owned(), (0..count).map(update).collect());
    UpdateReport { config: scan.config, id: scan.id, platform, packages, ..UpdateReport::default() }
}
