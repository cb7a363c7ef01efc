//! A fleet whose writes land at once, and whose agents say what the test tells them to.

use std::sync::Arc;

use hostconfig_controller::{
    decide::{Decider, DrainLimits, HostWrite, Plan, StateWrite, decide},
    fleet::{
        Change, Config, Deletion, Elements, Eviction, Fleet, ListVar, Meta, NO_LOAD_BALANCERS,
        Node, Problem, Report, Resolution, Resources, STARTUP_TAINT, State, StoredRevision,
        base_name,
    },
};
use hostconfig_crds::{
    config_status::{FleetReason, HostConfigStatus},
    host_config::{HostConfigSpec, Mode},
    host_state::{HostStateSpec, Phase},
    revision::{FORMAT, Revision, SAFE_DEFAULTS_FORMAT},
    updates::PackageSets,
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Taint;
use serde_json::{Value, json};

use crate::objects::{self, LONG_AGO, START, cause, entries, seconds};

pub const NOTHING: [&str; 0] = [];

pub struct Fixture {
    pub fleet: Fleet,
    pub limits: DrainLimits,
    pub now: Timestamp,
    /// What reading any config's gates finds.
    pub closed_gate: Option<String>,
    pub decider: Decider,
    version: u64,
}

impl Fixture {
    /// Old nodes `n1` to `nCOUNT`, labelled `pool=a`, whose agents have reported.
    pub fn new(count: usize) -> Self {
        let limits = DrainLimits { concurrent: 1, timeout: seconds(60), retry_after: seconds(300) };
        let fleet = Fleet { deletion: Deletion::ByUser, ..Fleet::default() };
        let (closed_gate, decider, version) = Default::default();
        let mut fixture = Self { fleet, limits, now: START, closed_gate, decider, version };
        (1..=count).for_each(|number| fixture.add_node(&format!("n{number}"), LONG_AGO));
        fixture.pass();
        fixture
    }

    /// With `web` Ready everywhere at `v1`.
    pub fn converged(count: usize, spec: Value) -> Self {
        let mut fixture = Self::new(count);
        fixture.apply("web", "v1", spec);
        fixture.converge();
        fixture
    }

    /// The same, so long ago that a node which goes down now was not taken down by it.
    pub fn settled(count: usize, spec: Value) -> Self {
        let mut fixture = Self::converged(count, spec);
        fixture.wait(600);
        fixture
    }

    pub fn join(&mut self, name: &str, tainted: bool) {
        self.wait(1);
        self.add_node(name, self.now);
        let taint = Taint { key: STARTUP_TAINT.to_owned(), ..Taint::default() };
        self.node(name, |node| node.taints.extend(tainted.then_some(taint)));
    }

    fn add_node(&mut self, name: &str, created: Timestamp) {
        let labels = [("pool".to_owned(), "a".to_owned())].into();
        let meta = self.meta(created);
        let address = std::net::Ipv4Addr::from(0x0a00_0000 + meta.version as u32);
        let addresses = vec![("InternalIP".to_owned(), address.to_string())];
        let node = Node { meta, labels, addresses, ready: true, ..Node::default() };
        self.fleet.update_nodes(Change::Seen(name.to_owned(), node), self.now);
    }

    fn meta(&mut self, created: Timestamp) -> Meta {
        self.version += 1;
        Meta { uid: format!("uid-{}", self.version), version: self.version, created }
    }

    /// Applies a config that selects `pool=a` by default, and stores its revision under the name given.
    pub fn apply(&mut self, name: &str, revision: &str, mut spec: Value) {
        if spec["nodeSelector"].is_null() {
            spec["nodeSelector"] = json!({"matchLabels": {"pool": "a"}});
        }
        let spec: HostConfigSpec = serde_json::from_value(spec).expect("a spec");
        let resources = Resources::of(&Revision::of(&spec));
        let vars =
            spec.vars.iter().filter_map(|it| Some((it.name.clone(), it.value_from.clone()?)));
        let stored = StoredRevision {
            meta: self.meta(self.now),
            format: 1,
            any_reverts: resources.any_reverts(),
            resources: resources.clone(),
            elements: Elements::of(&Revision::of(&spec)),
            node_vars: vars.filter(|it| it.1.nodes.is_none()).collect(),
            list_vars: ListVar::all(&spec.vars),
            ..StoredRevision::default()
        };
        self.fleet.revisions.update(Change::Seen(revision.to_owned(), stored), self.now);
        let resolution = Resolution { resources, ..objects::resolution(revision.into(), self.now) };
        self.fleet.resolutions.insert(name.to_owned(), resolution);
        self.config(name, |config| {
            config.spec = Arc::new(spec);
            config.generation += 1;
        });
    }

    pub fn invalidate(&mut self, name: &str, reason: FleetReason) -> &mut Resolution {
        let resolution = self.fleet.resolutions.get_mut(name).expect("the config exists");
        resolution.revision = Err(Problem { reason, message: "spec.x: is wrong".to_owned() });
        resolution
    }

    pub fn delete(&mut self, name: &str) {
        let now = self.now;
        self.fleet.resolutions.entry(name.to_owned()).and_modify(|it| it.since = now);
        self.config(name, |config| config.deleting = true);
    }

    pub fn config(&mut self, name: &str, edit: impl FnOnce(&mut Config)) {
        let fresh = Config { meta: self.meta(self.now), ..Config::default() };
        let mut config = self.fleet.configs.get(name).cloned().unwrap_or(fresh);
        config.meta.version = self.version;
        edit(&mut config);
        let kept = (!config.deleting || !config.finalizers.is_empty()).then_some(config);
        self.fleet.configs.update(Change::Answered(name.to_owned(), kept), self.now);
    }

    pub fn node(&mut self, name: &str, edit: impl FnOnce(&mut Node)) {
        let mut node = self.fleet.nodes.get(name).expect("the node exists").clone();
        (node.meta.version, node.relabelled) = (self.meta(self.now).version, self.now);
        edit(&mut node);
        self.fleet.update_nodes(Change::Seen(name.to_owned(), node), self.now);
    }

    pub fn label(&mut self, name: &str, key: &str, value: &str) {
        self.node(name, |node| drop(node.labels.insert(key.to_owned(), value.to_owned())));
    }

    pub fn power(&mut self, name: &str, on: bool) {
        let now = self.now;
        self.node(name, |node| (node.ready, node.ready_changed) = (on, now));
    }

    pub fn state(&mut self, name: &str, edit: impl FnOnce(&mut State)) {
        let owner = self.fleet.nodes.get(name).expect("the node exists").meta.uid.clone();
        let (meta, agent) = (self.meta(self.now), objects::agent());
        let fresh = State { meta, owner, agent, ..State::default() };
        let mut state = self.fleet.states.get(name).cloned().unwrap_or(fresh);
        state.meta.version = self.version;
        edit(&mut state);
        self.fleet.update_states(Change::Seen(name.to_owned(), state), self.now);
    }

    pub fn upgrade_agent(&mut self, node: &str) {
        self.state(node, |state| state.agent.iter_mut().for_each(|agent| agent.format = FORMAT));
    }

    pub fn downgrade_agent(&mut self, node: &str) {
        let format = SAFE_DEFAULTS_FORMAT - 1;
        self.state(node, |state| state.agent.iter_mut().for_each(|agent| agent.format = format));
    }

    pub fn spec(&self, node: &str) -> &HostStateSpec {
        &self.fleet.states.get(node).expect("the HostState exists").spec
    }

    /// The agent answers every entry that it has.
    pub fn report(&mut self, node: &str, phase: Phase) {
        self.report_with(node, |report| report.phase = phase);
    }

    /// The same, with the agent's reason.
    pub fn report_reason(&mut self, node: &str, phase: Phase, reason: &str) {
        self.report(node, phase);
        self.state(node, |state| {
            let causes = state.reports.iter_mut().filter_map(|report| report.cause.as_mut());
            causes.for_each(|cause| reason.clone_into(&mut cause.reason));
        });
    }

    /// The agent answers every entry: those of `configs` with their phase and reason, and the others with Ready.
    pub fn report_some(&mut self, node: &str, configs: &[(&str, Phase, &str)]) {
        self.report_with(node, |report| {
            let listed = configs.iter().find(|it| it.0 == report.config);
            report.phase = listed.map_or(Phase::Ready, |it| it.1);
            report.needs_drain = report.phase == Phase::Waiting;
            report.cause = listed.map(|it| cause(it.2));
        });
    }

    /// Forgets what only a leader's memory holds.
    pub fn restart_controller(&mut self) {
        let mut states = self.fleet.states.items().clone();
        for report in states.values_mut().flat_map(|state| &mut state.reports) {
            (report.done_before, report.failed_at, report.has_needed_drain) = (None, None, false);
        }
        (self.fleet.states, self.fleet.listings) = Default::default();
        self.fleet.update_states(Change::Listed(self.now, states), self.now);
    }

    pub fn ask_for_drain(&mut self, node: &str) {
        self.report_with(node, |it| (it.phase, it.needs_drain) = (Phase::Waiting, true));
    }

    pub fn report_with(&mut self, node: &str, fill: impl Fn(&mut Report)) {
        let answer = |(config, id, _): (&String, &String, Option<&String>)| {
            let mut report = Report { config: config.clone(), id: id.clone(), ..Report::default() };
            fill(&mut report);
            let cause = report.cause.take().unwrap_or_else(|| cause("UnitFailed"));
            Report { cause: (!report.is_done()).then_some(cause), ..report }
        };
        let now = self.now;
        self.state(node, |state| {
            let mut reports = Vec::from_iter(entries(&state.spec).map(answer));
            // The Ready condition keeps the time at which it was lost, which is all that a new leader can go by.
            for report in reports.iter_mut().filter(|report| !report.is_done()) {
                if let Some(earlier) = state.reports.iter().find(|it| it.id == report.id) {
                    report.transition = if earlier.is_done() { now } else { earlier.transition };
                }
            }
            state.reports = reports;
            state.observed_generation = state.generation;
        });
    }

    pub fn evicted(&mut self, node: &str, outcome: Eviction) {
        assert!(self.plan().evict.contains(&node.to_owned()), "{node} is not being drained");
        self.fleet.evictions.insert(node.to_owned(), outcome);
    }

    pub fn wait(&mut self, count: u64) {
        self.now += seconds(count);
    }

    pub fn converge(&mut self) {
        while !self.pass().is_empty() {
            let nodes: Vec<String> = self.fleet.nodes.items().keys().cloned().collect();
            nodes.iter().for_each(|node| self.report(node, Phase::Ready));
        }
        self.wait(10);
    }

    pub fn plan(&self) -> Plan {
        decide(&self.fleet, &self.limits, self.now)
    }

    /// Passes until nothing more is written. Returns every change to a HostState or Node.
    pub fn pass(&mut self) -> Vec<String> {
        let mut changes = Vec::new();
        for _ in 0..10 {
            let Some(more) = self.pass_once(|| true) else { return changes };
            changes.extend(more);
        }
        panic!("the controller keeps writing: {changes:?}");
    }

    /// Nothing where there was nothing to do. A write for a node is made only if it `lands`.
    pub fn pass_once(&mut self, mut lands: impl FnMut() -> bool) -> Option<Vec<String>> {
        self.store_lists();
        let plan = self.decider.decide(&mut self.fleet, &self.limits, self.now);
        assert_eq!(plan, self.plan(), "the incremental pass differs from the full one");
        self.fleet.evictions.retain(|node, _| plan.evict.contains(node));
        let has_read_news = objects::read_gates(&mut self.fleet, &plan.gates, &self.closed_gate);
        if plan.hosts.is_empty() && plan.configs.is_empty() && !has_read_news {
            return None;
        }
        let landing = plan.hosts.into_iter().filter(|_| lands());
        let changes = landing.map(|write| self.write(write)).collect();
        for mut write in plan.configs {
            if let Some((sets, status)) =
                write.freeze.zip(write.status.as_mut().and_then(|it| it.updates.as_mut()))
            {
                status.frozen_in = Some(self.freeze(&write.name, sets));
            }
            self.config(&write.name, |config| {
                write.finalizer.inspect(|present| objects::set_finalizer(config, *present));
                config.status = write.status.unwrap_or(config.status.clone());
            });
        }
        Some(changes)
    }

    /// Looks up the lists of nodes, and stores the revisions that have them.
    fn store_lists(&mut self) {
        self.fleet.refresh_listings();
        let chosen = self.fleet.listings.values().filter_map(|it| it.chosen.clone().ok());
        for listed in Vec::from_iter(chosen) {
            if self.fleet.revisions.get(&listed.name).is_none() {
                let base = self.fleet.revisions.items()[base_name(&listed.name)].clone();
                let meta = self.meta(self.now);
                let stored = StoredRevision { meta, node_lists: listed.lists, ..base };
                self.fleet.revisions.update(Change::Seen(listed.name, stored), self.now);
            }
        }
    }

    /// Stores the sets as the revision `set-N`, which the config then resolves to.
    fn freeze(&mut self, config: &str, sets: PackageSets) -> String {
        let count = self.fleet.revisions.items().keys().filter(|it| it.starts_with("set-")).count();
        let name = format!("set-{}", count + 1);
        let stored = StoredRevision {
            meta: self.meta(self.now),
            sets: sets.into(),
            ..StoredRevision::default()
        };
        self.fleet.revisions.update(Change::Seen(name.clone(), stored), self.now);
        self.fleet
            .resolutions
            .insert(config.to_owned(), objects::resolution(name.clone(), self.now));
        name
    }

    fn write(&mut self, HostWrite { name, state, node }: HostWrite) -> String {
        let mut words = Vec::new();
        match state {
            Some(StateWrite::Put(spec)) => {
                let old = self.fleet.states.get(&name).map(|state| &state.spec);
                words.extend(old.is_none().then(|| "create".to_owned()));
                words.extend(describe(old.unwrap_or(&HostStateSpec::default()), &spec));
                self.state(&name, |it| (it.spec, it.generation) = (*spec, it.generation + 1));
            }
            Some(StateWrite::Delete) => {
                words.push("delete".to_owned());
                self.fleet.update_states(Change::Answered(name.clone(), None), self.now);
            }
            None => {}
        }
        if let Some(patch) = node {
            words.extend(patch.cordon.map(|on| if on { "cordon" } else { "uncordon" }.to_owned()));
            let sign = |value: &Option<String>| if value.is_some() { "label" } else { "unlabel" };
            words.extend(
                patch
                    .labels
                    .iter()
                    .filter(|it| it.0 != NO_LOAD_BALANCERS)
                    .map(|(key, value)| format!("{} {key}", sign(value))),
            );
            words.extend(patch.lift_taint.then(|| "lift taint".to_owned()));
            self.node(&name, |node| objects::patch_node(node, &patch));
        }
        format!("{name}: {}", if words.is_empty() { "settings".into() } else { words.join(", ") })
    }

    pub fn status(&self, config: &str) -> &HostConfigStatus {
        &self.fleet.configs.get(config).expect("the config exists").status
    }

    /// The one true condition of the three, as `Type Reason: message`.
    pub fn verdict(&self, config: &str) -> String {
        let conditions = self.status(config).conditions.iter().take(3);
        let holding: Vec<_> = conditions.filter(|condition| condition.status == "True").collect();
        assert_eq!(holding.len(), 1, "{holding:?}");
        format!("{} {}: {}", holding[0].type_, holding[0].reason, holding[0].message)
    }

    pub fn reason(&self, config: &str) -> String {
        self.verdict(config).split(':').next().unwrap_or_default().to_owned()
    }
}

fn describe(old: &HostStateSpec, new: &HostStateSpec) -> Vec<String> {
    let mut words = Vec::new();
    for (config, id, revision) in entries(new).filter(|it| !entries(old).any(|was| was == *it)) {
        let audit = new.assignments.iter().any(|it| it.id == *id && it.mode == Mode::Audit);
        words.push(match revision {
            Some(revision) => format!("{} {revision}", if audit { "audit" } else { "assign" }),
            None => format!("revert {config}"),
        });
    }
    let dropped = entries(old).filter(|was| !entries(new).any(|it| it.0 == was.0));
    words.extend(dropped.map(|(config, ..)| format!("drop {config}")));
    let drain = |spec: &HostStateSpec| spec.drain.clone().map(|it| (it.granted, it.assignments));
    match drain(new) {
        same if same == drain(old) => {}
        None => words.push("end drain".to_owned()),
        Some((granted, ids)) => {
            let listed = entries(new).filter(|it| ids.contains(it.1));
            let configs: Vec<&str> = listed.map(|it| it.0.as_str()).collect();
            words.push(format!(
                "{} {}",
                if granted { "grant" } else { "drain for" },
                configs.join("+")
            ));
        }
    }
    let started = new.running_hook().filter(|it| Some(*it) != old.running_hook());
    words.extend(started.map(|(queued, _)| format!("run {}", queued.hook.name)));
    words
}

/// `HISTORIES=N` plays N times as many seeded histories.
pub fn times() -> u64 {
    std::env::var("HISTORIES").map_or(1, |times| times.parse().expect("HISTORIES is a number"))
}
