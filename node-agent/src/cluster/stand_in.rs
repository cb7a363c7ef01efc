//! A node for the fleet benchmark: this module's real code, over a host that is always as declared.

use std::time::Duration;

use hostconfig_crds::{
    conditions::{Conditions, READY},
    host_state::{Assignment, ConfigReport, Phase},
    reason::Reason,
    seal::Key,
    updates::{Scan, Update, UpdateReport},
};
use tokio::sync::{mpsc, watch};

use super::{api::connect, relay::relay};
use crate::model::protocol::{Report, ToEngine};

/// How many updates it lacks until it has been given a set.
const PENDING: usize = 300;
const SCAN_TIME: Duration = Duration::from_secs(1);

/// Never ends, and touches no host.
pub async fn simulate_node(config: kube::Config, node: String, namespace: &str) {
    let client = connect(config.clone()).expect("the benchmark has used this config");
    let (to_engine, mut messages) = mpsc::channel(4);
    let (report_sender, reports) = watch::channel(None);
    let public_key = Key::generate().public();
    let engine = async {
        let mut is_patched = false;
        while let Some(message) = messages.recv().await {
            let (generation, spec) = match message {
                ToEngine::Spec { generation, spec } => (generation, spec),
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
            // As on a host, the list comes a while after all else.
            if !spec.scans.is_empty() {
                report_sender.send_replace(Some(Report { is_scanning: true, ..report.clone() }));
                tokio::time::sleep(SCAN_TIME).await;
            }
            let updates = spec
                .scans
                .into_iter()
                .map(|scan| lacking(scan, if is_patched { 0 } else { PENDING }))
                .collect();
            report_sender.send_replace(Some(Report { updates, ..report }));
        }
    };
    let no_questions = Default::default();
    tokio::join!(
        engine,
        relay((client, &config), &node, namespace, to_engine, reports, &no_questions)
    );
}

fn converged(assignment: Assignment) -> ConfigReport {
    let make = Conditions { previous: &[], generation: 0, now: jiff::Timestamp::now() };
    let ready = make.make(READY, true, Reason::Converged.as_str(), "the host is as declared");
    ConfigReport {
        name: assignment.config,
        id: assignment.id,
        revision: assignment.revision,
        phase: Phase::Ready,
        conditions: vec![ready],
        ..ConfigReport::default()
    }
}

fn lacking(scan: Scan, count: usize) -> UpdateReport {
    let update = |number: usize| Update {
        name: format!("libsimulated-{number:03}"),
        installed: Some("1:2.36.1-9+deb12u3".to_owned()),
        available: "1:2.36.1-9+deb12u4".to_owned(),
        passed_over: None,
    };
    let (platform, packages) = ("debian 12 amd64".to_owned(), (0..count).map(update).collect());
    UpdateReport { config: scan.config, id: scan.id, platform, packages, ..UpdateReport::default() }
}
