//! A node for the fleet benchmark: this module's real code, over a host that is always as declared.

use hostconfig_crds::{
    conditions::{Conditions, READY},
    host_state::{Assignment, ConfigReport, Phase},
    reason::Reason,
    seal::Key,
};
use tokio::sync::{mpsc, watch};

use super::{api::connect, relay::relay};
use crate::model::protocol::{Report, ToEngine};

/// Never ends, and touches no host.
pub async fn simulate_node(config: kube::Config, node: String, namespace: &str) {
    let client = connect(config.clone()).expect("the benchmark has used this config");
    let (to_engine, mut messages) = mpsc::channel(4);
    let (report_sender, reports) = watch::channel(None);
    let public_key = Key::generate().public();
    let engine = async {
        while let Some(message) = messages.recv().await {
            let ToEngine::Spec { generation, spec } = message else { continue };
            report_sender.send_replace(Some(Report {
                generation: Some(generation),
                public_key: Some(public_key.clone()),
                configs: spec.assignments.into_iter().map(converged).collect(),
                ..Report::default()
            }));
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
