//! The controller's work for one node's report, beside a pass over every node.

use std::time::{Duration, Instant};

use hostconfig_controller::{
    decide::{Decider, DrainLimits, StateWrite, decide},
    fleet::{AgentInfo, Change, Config, Fleet, Node, Report, Resolution, State, StoredRevision},
};
use hostconfig_crds::{
    host_config::{HostConfigSpec, Selector},
    host_state::{Assignment, Phase},
};
use jiff::Timestamp;

use crate::{
    measure::{interleave, median, timed},
    table::{Target, compare},
};

const CONFIGS: usize = 20;
const ROUNDS: usize = 11;
const REPORTS_A_ROUND: usize = 15;
const MINUTE: Duration = Duration::from_secs(60);
const LIMITS: DrainLimits = DrainLimits { concurrent: 1, timeout: MINUTE, retry_after: MINUTE };

/// The loop without its API server: writes land at once.
struct Controller {
    fleet: Fleet,
    decider: Decider,
    now: Timestamp,
    /// The node that reports next. In a rollout, it is the first that is at work.
    next: usize,
    is_rolling: bool,
}

impl Controller {
    fn new(nodes: usize, rolling: usize) -> Self {
        let (now, decider) = (Timestamp::now(), Decider::default());
        let fleet = fleet(nodes, rolling, now);
        let mut it = Self { fleet, decider, now, next: nodes / 2, is_rolling: rolling > 0 };
        assert_eq!(it.pass().1, if it.is_rolling { nodes / 10 } else { 0 });
        (0..3).for_each(|_| assert_eq!(it.pass().1, 0));
        it
    }

    /// The time to decide, and how many nodes were written.
    fn pass(&mut self) -> (Duration, usize) {
        let start = Instant::now();
        let plan = self.decider.decide(&mut self.fleet, &LIMITS, self.now);
        let (time, written) = (start.elapsed(), plan.hosts.len());
        for write in plan.hosts {
            let Some(StateWrite::Put(spec)) = write.state else { panic!("{write:?}") };
            let state = State { spec: *spec, ..self.next_version(&write.name) };
            self.fleet.update_states(Change::Seen(write.name, state), self.now);
        }
        for write in plan.configs {
            let mut config = self.fleet.configs.items()[&write.name].clone();
            (config.status, config.meta.version) = (write.status.unwrap(), config.meta.version + 1);
            self.fleet.configs.update(Change::Seen(write.name, config), self.now);
        }
        (time, written)
    }

    fn next_version(&self, node: &str) -> State {
        let mut state = self.fleet.states.items()[node].clone();
        state.meta.version += 1;
        state
    }

    /// A node says that it is Ready. This times all that follows, until there is no more to write.
    fn report(&mut self) -> Duration {
        let name = node_name(self.next);
        let mut state = self.next_version(&name);
        let answered = state.reports.iter_mut().zip(&state.spec.assignments);
        answered.for_each(|(report, assignment)| report.id.clone_from(&assignment.id));
        let taking_in =
            timed(|| assert!(self.fleet.update_states(Change::Seen(name, state), self.now)));
        self.next += 1;
        let (deciding, written) = self.pass();
        assert_eq!(written, usize::from(self.is_rolling));
        taking_in + deciding + if self.is_rolling { self.pass().0 } else { Duration::ZERO }
    }
}

pub fn run() {
    for (case, rolling) in [("none", 0), ("one", 1), ("all", CONFIGS)] {
        let [mut some, mut many] = [5000, 50_000].map(|nodes| Controller::new(nodes, rolling));
        let whole = Controller::new(5000, rolling);
        let typical = |it: &mut Controller| median((0..REPORTS_A_ROUND).map(|_| it.report()));
        let mut pass = |_| timed(|| drop(decide(&whole.fleet, &LIMITS, whole.now)));
        let [some, many, full] = interleave(
            ROUNDS,
            [&mut |_| typical(&mut some), &mut |_| typical(&mut many), &mut pass],
        );
        let work = format!("One node's report: 5,000 nodes, {CONFIGS} configs, {case} rolling");
        compare(&work, &some, "a full pass", &full, Target::AsFast(20.0));
        compare("The same with 50,000 nodes", &many, "5,000", &some, Target::AsLong(2.0));
    }
}

fn node_name(number: usize) -> String {
    format!("node-{number:05}")
}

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
            sources: Vec::new(),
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
        let name = node_name(node);
        let node = Node { labels: labels(), ready: true, ..Node::default() };
        fleet.update_nodes(Change::Seen(name.clone(), node), now);
        fleet.update_states(Change::Seen(name, state), now);
    }
    fleet
}
