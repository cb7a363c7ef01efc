//! One decision pass of the controller, at three sizes.

use std::time::Duration;

use hostconfig_controller::{
    decide::{DrainLimits, decide},
    fleet::{AgentInfo, Change, Config, Fleet, Node, Report, Resolution, State, StoredRevision},
};
use hostconfig_crds::{
    host_config::{HostConfigSpec, Selector},
    host_state::{Assignment, Phase},
};
use jiff::Timestamp;

use crate::measure::{compare, median, timed};

const CONFIGS: usize = 20;
/// The smallest fits in a processor's cache, so the other two show how the work itself grows.
const SIZES: [usize; 3] = [500, 5000, 50_000];
const ROUNDS: usize = 21;

/// The first `rolling` configs have a new revision, which half of the nodes have finished.
fn fleet(nodes: usize, rolling: usize, now: Timestamp) -> Fleet {
    let mut fleet = Fleet::default();
    let labels = || [("role".to_owned(), "worker".to_owned())].into();
    let name = |config: usize| format!("config-{config:02}");
    let revision = |config: usize, new: bool| format!("{}-{:012}", name(config), u8::from(new));
    for config in 0..CONFIGS {
        let node_selector = Some(Selector { match_labels: labels(), ..Selector::default() });
        let spec = HostConfigSpec { node_selector, ..HostConfigSpec::default() }.into();
        fleet.configs.update(Change::Seen(name(config), Config { spec, ..Config::default() }), now);
        for new in [false, config < rolling] {
            let stored = Change::Seen(revision(config, new), StoredRevision::default());
            fleet.revisions.update(stored, now);
        }
        let resolution = Resolution {
            source_author: None,
            revision: Ok(revision(config, config < rolling)),
            since: now,
            has_sources: false,
            valid_selector: true,
            valid_ready_label: true,
            resources: Default::default(),
        };
        fleet.resolutions.insert(name(config), resolution);
    }
    for node in 0..nodes {
        let mut state = State { agent: Some(AgentInfo::default()), ..State::default() };
        for index in 0..CONFIGS {
            let (config, id) = (name(index), format!("{node:08}{index:08}"));
            let report = Report { config: config.clone(), id: id.clone(), ..Report::default() };
            state.reports.push(Report { phase: Phase::Ready, ..report });
            let revision = revision(index, index < rolling && node < nodes / 2);
            state.spec.assignments.push(Assignment { config, id, revision, ..Default::default() });
        }
        let name = format!("node-{node:05}");
        let node = Node { labels: labels(), ready: true, ..Node::default() };
        fleet.update_nodes(Change::Seen(name.clone(), node), now);
        fleet.update_states(Change::Seen(name, state), now);
    }
    fleet
}

pub fn run() {
    let (now, minute) = (Timestamp::now(), Duration::from_secs(60));
    let limits = DrainLimits { concurrent: 1, timeout: minute, retry_after: minute };
    for (case, rolling) in [("none", 0), ("all", CONFIGS)] {
        let times = SIZES.map(|nodes| {
            let fleet = fleet(nodes, rolling, now);
            let writes = if rolling > 0 { nodes / 10 } else { 0 };
            let pass = |_| timed(|| assert_eq!(decide(&fleet, &limits, now).hosts.len(), writes));
            median((0..ROUNDS).map(pass))
        });
        for (nodes, times) in SIZES.windows(2).zip(times.windows(2)) {
            let work =
                format!("Decide for {} nodes and {CONFIGS} configs, {case} rolling", nodes[1]);
            compare(&work, times[1], &format!("{} nodes", nodes[0]), times[0]);
        }
    }
}
