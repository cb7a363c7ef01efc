//! The incremental pass leaves most nodes of a large fleet out. The fixture holds each of its plans
//! to the full pass's, here through seeded histories in which things happen to many nodes at once.

use fastrand::Rng;
use hostconfig_controller::fleet::{AgentPod, Change, Deletion, Eviction, Meta, Report};
use hostconfig_crds::{
    PAUSED_ANNOTATION, config_status::FleetReason, host_state::Phase, one_off::OneOff,
    updates::UpdateReport,
};
use serde_json::{Value, json};

use crate::{
    fixture::Fixture,
    objects::{CONTROL_PLANE, ZONE, seconds},
};

const HISTORIES: u64 = 60;
const STEPS: usize = 80;
const CONFIGS: [&str; 2] = ["a", "b"];

struct History {
    fixture: Fixture,
    rng: Rng,
    specs: [Value; 2],
    watches_pods: bool,
}

impl History {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (fixture, watches_pods) = (Fixture::new(rng.usize(30..70)), rng.u8(..4) == 0);
        let specs = CONFIGS.map(|name| spec(name, &mut rng));
        let mut it = Self { fixture, rng, specs, watches_pods };
        for node in it.nodes() {
            it.fixture.upgrade_agent(&node);
            it.set_pod(&node, true);
        }
        it.some_nodes().iter().for_each(|node| it.fixture.label(node, ZONE, "east"));
        it.some_nodes().iter().for_each(|node| it.fixture.label(node, "canary", "yes"));
        (0..it.rng.usize(1..=2)).for_each(|config| it.apply(config));
        it
    }

    fn nodes(&self) -> Vec<String> {
        self.fixture.fleet.nodes.items().keys().cloned().collect()
    }

    /// One, a few, a half, or nearly all.
    fn some_nodes(&mut self) -> Vec<String> {
        let mut nodes = self.nodes();
        self.rng.shuffle(&mut nodes);
        let counts = [1, 1, 3, nodes.len() / 2, nodes.len() - 2];
        nodes.truncate(counts[self.rng.usize(..counts.len())]);
        nodes
    }

    fn apply(&mut self, config: usize) {
        let revision = format!("{}-{}", CONFIGS[config], self.rng.u8(..3));
        self.fixture.apply(CONFIGS[config], &revision, self.specs[config].clone());
    }

    fn set_pod(&mut self, node: &str, ready: bool) {
        let (meta, since) =
            (Meta { uid: self.rng.u64(..).to_string(), ..Meta::default() }, self.fixture.now);
        let pod = AgentPod {
            meta,
            node: node.into(),
            ready,
            since,
            restarted: self.rng.bool(),
            failed: false,
        };
        self.fixture.fleet.agents.pods.update(Change::Seen(node.into(), pod), since);
    }

    fn step(&mut self) {
        match self.rng.u8(..20) {
            0 | 1 => self.meddle_with_config(),
            2..=4 => self.meddle_with_nodes(),
            5..=10 => self.report(),
            11..=16 => self.nodes().iter().for_each(|it| self.finish(it)),
            17 => self.fixture.wait(self.rng.u64(..200)),
            18 if self.rng.u8(..4) == 0 => self.fixture.now -= seconds(20),
            _ => self.fixture.closed_gate = (self.rng.u8(..3) == 0).then(String::new),
        }
        self.fixture.wait(self.rng.u64(..4));
        let (fleet, now) = (&mut self.fixture.fleet, self.fixture.now);
        if self.watches_pods {
            fleet.agents.review(&fleet.nodes, &fleet.configs, now);
        }
        let draining = fleet.states.items().iter().filter(|(_, it)| it.spec.drain.is_some());
        fleet.evictions = draining.map(|(node, _)| (node.clone(), Eviction::Done)).collect();
        self.fixture.pass_once(|| self.rng.u8(..16) > 0);
    }

    fn finish(&mut self, node: &str) {
        let Some(state) = self.fixture.fleet.states.get(node) else { return };
        if state.observed_generation < state.generation || self.rng.u8(..4) == 0 {
            self.fixture.report(node, Phase::Ready);
        }
    }

    fn report(&mut self) {
        let (kind, count) = (self.rng.u8(..14), self.rng.usize(..3));
        let fill = |report: &mut Report| match kind {
            0 | 1 => report.phase = Phase::Applying,
            2 => report.phase = Phase::Retrying,
            3 => report.phase = [Phase::Failed, Phase::Conflict, Phase::Paused][count],
            4 if count == 0 => (report.phase, report.needs_drain) = (Phase::Waiting, true),
            _ => {
                (report.phase, report.drifted) = (Phase::Ready, kind == 5);
                report.is_audited = kind < 8;
            }
        };
        for node in self.some_nodes() {
            if kind < 10 {
                self.fixture.report_with(&node, fill);
                continue;
            }
            self.fixture.state(&node, |state| {
                let answers = state.spec.scans.iter().map(|scan| {
                    let packages = ["", "ssl 1 2", "ssl 1 3\nlib 1 2"][count];
                    let reboot = (kind == 10).then_some("a new kernel");
                    json!({"config": scan.config, "id": scan.id, "platform": "os", "packages": packages, "reboot": reboot})
                });
                let reports = answers.map(serde_json::from_value::<UpdateReport>);
                state.pending = reports.map(|it| it.expect("a report").into()).collect();
            });
        }
    }

    fn meddle_with_config(&mut self) {
        let at = self.rng.usize(..2);
        let (name, word) = (CONFIGS[at], Some(self.rng.u8(..).to_string()));
        let fleet = &mut self.fixture.fleet;
        match self.rng.u8(..14) {
            _ if fleet.configs.get(name).is_none() => self.apply(at),
            0 => self.fixture.delete(name),
            1 => _ = self.fixture.invalidate(name, FleetReason::InvalidSpec),
            2 => self.fixture.config(name, |config| config.retry = word),
            3 | 4 => self.fixture.config(name, |config| config.patch_request = word),
            5 => {
                let created = self.fixture.now;
                self.fixture.config(name, |it| it.one_off = Some(OneOff { nodes: None, created }));
            }
            6 => {
                fleet.deletion = if self.rng.bool() { Deletion::ByUser } else { Deletion::Unknown }
            }
            7 | 8 => {
                self.specs[at] = spec(name, &mut self.rng);
                self.apply(at);
            }
            _ => self.apply(at),
        }
    }

    fn meddle_with_nodes(&mut self) {
        let (action, on) = (self.rng.u8(..11), self.rng.bool());
        let mut nodes = self.some_nodes();
        nodes.truncate(if action >= 6 { 2 } else { nodes.len() });
        for node in nodes {
            let (fixture, name) = (&mut self.fixture, node.clone());
            match action {
                0 => fixture.label(&node, "pool", if on { "a" } else { "b" }),
                1 => fixture.label(&node, ZONE, if on { "east" } else { "west" }),
                2 => fixture.node(&node, |node| {
                    let paused = if on { "a" } else { "" };
                    node.annotations.insert(PAUSED_ANNOTATION.into(), paused.into());
                }),
                3 => self.set_pod(&node, on),
                4 => fixture.state(&node, |state| {
                    state.agent.iter_mut().for_each(|agent| {
                        agent.format = u32::from(on) * hostconfig_crds::revision::FORMAT
                    });
                }),
                5 => {
                    fixture.fleet.refused_hosts.remove(&node);
                    fixture.fleet.refused_hosts.extend(on.then(|| (name, "no".to_owned())));
                }
                6 => fixture.power(&node, on),
                7 => fixture.join(&format!("n9-{}", self.rng.u32(..)), on),
                8 if on => fixture.label(&node, CONTROL_PLANE, ""),
                8 => _ = fixture.fleet.update_nodes(Change::Answered(name, None), fixture.now),
                9 => _ = fixture.fleet.update_states(Change::Answered(name, None), fixture.now),
                _ => {
                    let spec = fixture.fleet.states.get(&node).map(|state| state.spec.clone());
                    fixture.fleet.unconfirmed_states.clear();
                    fixture
                        .fleet
                        .unconfirmed_states
                        .extend(spec.filter(|_| on).map(|spec| (name, spec)));
                }
            }
        }
    }
}

fn spec(name: &str, rng: &mut Rng) -> Value {
    let budget = [json!(1), json!("10%"), json!("50%"), json!("100%")];
    let mut spec = json!({"rollout": {"maxUnavailable": budget[rng.usize(..4)]}});
    let canary = json!({"matchLabels": {"canary": "yes"}});
    let gates = json!([{"name": "g", "apiVersion": "v1", "kind": "Pod", "expr": "true"}]);
    let rollout = [
        ("maxFailures", json!(40)),
        ("minReady", json!("10s")),
        ("progressDeadline", json!("60s")),
        ("topologyKey", json!(ZONE)),
        ("canary", canary),
        ("canarySoak", json!("20s")),
        ("gates", gates),
    ];
    for (field, value) in rollout.into_iter().filter(|_| rng.u8(..3) == 0) {
        spec["rollout"][field] = value;
    }
    for (field, value, sixteenths) in [
        ("mode", json!("Audit"), 2),
        ("suspend", json!(true), 1),
        ("removalPolicy", json!("Revert"), 8),
        ("readyLabel", json!(format!("{name}-ready")), 3),
        ("updates", json!({}), 4),
        ("maintenanceWindows", json!([{"start": "00:03", "end": "00:08"}]), 3),
        ("assertions", json!([{"name": "rule", "run": "true"}]), 4),
        ("dependsOn", json!([{"name": "a"}]), if name == "b" { 6 } else { 0 }),
    ] {
        if rng.u8(..16) < sixteenths {
            spec[field] = value;
        }
    }
    if name == "b" && rng.u8(..3) == 0 {
        spec["rollout"]["after"] = json!([{"name": "a"}]);
    }
    if spec["updates"].is_null() && rng.u8(..4) == 0 {
        let nodes = json!({"matchLabels": {ZONE: "east"}});
        spec["vars"] = json!([{"name": "peers", "valueFrom": {"nodes": nodes}}]);
    }
    spec
}

#[test]
fn the_incremental_pass_makes_the_plan_of_the_full_one() {
    let (mut partial, histories) = (0, HISTORIES * crate::fixture::times());
    for seed in 0..histories {
        println!("seed {seed}");
        let mut history = History::new(seed);
        for _ in 0..STEPS {
            history.step();
            partial += usize::from(history.fixture.decider.nodes_visited() < history.nodes().len());
        }
    }
    assert!(partial > histories as usize * STEPS / 5, "only {partial} passes left a node out");
}

#[test]
fn one_nodes_report_costs_as_many_looks_in_a_large_fleet_as_in_a_small_one() {
    let looks = |nodes: usize| {
        let mut fixture = Fixture::settled(nodes, json!({"rollout": {"maxUnavailable": "50%"}}));
        fixture.pass();
        fixture.report("n1", Phase::Ready);
        fixture.pass();
        let at_rest = fixture.decider.nodes_visited();

        fixture.apply("web", "v2", json!({"rollout": {"maxUnavailable": 1}}));
        fixture.pass();
        fixture.report("n1", Phase::Ready);
        assert_eq!(fixture.pass_once(|| true).expect("a write"), ["n10: assign v2"]);
        (at_rest, fixture.decider.nodes_visited())
    };
    assert_eq!([looks(50), looks(500)], [(9, 10); 2]);
}

#[test]
fn a_deletion_tells_the_nodes_that_have_reverted_from_those_that_never_had_the_config() {
    let mut fixture = Fixture::new(60);
    (1..=30).for_each(|number| fixture.label(&format!("n{number}"), "pool", "b"));
    fixture.apply(
        "web",
        "v1",
        json!({"removalPolicy": "Revert", "rollout": {"maxUnavailable": "20%"}}),
    );
    fixture.converge();
    fixture.delete("web");
    fixture.wait(10);
    fixture.converge();
    assert!(fixture.fleet.configs.get("web").is_none());
}
