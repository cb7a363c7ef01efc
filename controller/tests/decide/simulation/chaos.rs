//! What users, admins and hardware do to the cluster.

use std::sync::Arc;

use fastrand::Rng;
use hostconfig_controller::{
    decide::DrainLimits,
    fleet::{Config, Node, STARTUP_TAINT},
};
use hostconfig_crds::{
    PAUSED_ANNOTATION,
    host_config::{Dependency, Freeze, Gate, HostConfigSpec, Mode, OnFailure, Rollout, Selector},
    resources::{Package, RemovalPolicy},
    values::{Date, Duration},
};
use jiff::{Timestamp, tz::TimeZone};
use k8s_openapi::{api::core::v1::Taint, apimachinery::pkg::util::intstr::IntOrString};
use serde_json::json;

use super::{Guard, world::World};
use crate::objects::{CONTROL_PLANE, LONG_AGO, START, ZONE, seconds};

/// A config's one package stands for its revision.
pub fn revision_of(config: &Config) -> &String {
    &config.spec.packages[0].name
}

fn selector(label: &str) -> Selector {
    Selector { match_labels: [(label.to_owned(), String::new())].into(), ..Selector::default() }
}

impl World {
    pub fn generate(rng: &mut Rng, without: Option<Guard>) -> Self {
        let concurrent = rng.usize(1..=2);
        let limits = DrainLimits { concurrent, timeout: seconds(15), retry_after: seconds(15) };
        let mut world = Self::new(limits, without);
        (0..rng.usize(3..=5)).for_each(|_| world.add_node(rng, LONG_AGO));
        world.add_config("a", rng);
        if rng.u8(..3) == 0 {
            world.add_config("b", rng);
        }
        world
    }

    fn add_node(&mut self, rng: &mut Rng, created: Timestamp) {
        let zone =
            rng.choice([Some("a"), Some("a"), Some("b"), None]).flatten().map(|zone| (ZONE, zone));
        let labels = [("pool", 7), ("canary", 2), (CONTROL_PLANE, 3)].into_iter();
        let labels = labels.filter(|(_, eighths)| rng.u8(..8) < *eighths);

        let labels = labels
            .map(|(key, _)| (key, ""))
            .chain(zone)
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .collect();
        let taint = Taint { key: STARTUP_TAINT.to_owned(), ..Taint::default() };
        let taints = (created != LONG_AGO && rng.bool()).then_some(taint).into_iter().collect();
        let node =
            Node { meta: self.new_meta(created), labels, taints, ready: true, ..Node::default() };
        let name = format!("n{}", node.meta.uid);
        self.log(format_args!("add {name} {:?} {:?}", node.labels, node.taints));
        self.oracle.have_been_new.extend(node.is_starting().then(|| name.clone()));
        self.machines.insert(name.clone(), Default::default());
        self.nodes.put(&name, node);
    }

    fn add_config(&mut self, name: &str, rng: &mut Rng) {
        let (depends, has_canary) = (name == "b" && rng.bool(), rng.u8(..4) == 0);
        // The fork leaves the random numbers of the other choices as they are.
        let is_ordered = name == "b" && rng.clone().fork().bool();
        let after = json!(Vec::from_iter(is_ordered.then(|| json!({"name": "a"}))));
        let (by_agent, by_job) =
            (json!([{"name": "a", "run": "a"}]), json!([{"name": "a", "cronJob": "a"}]));
        let hooks = match rng.clone().fork().u8(..4) {
            // Hooks slow a history down, which would make the harm of a missing guard too rare to find.
            _ if self.without.is_some() => json!({}),
            0 => json!({"beforeDrain": by_agent, "afterUncordon": by_job}),
            1 => json!({"beforeDrain": by_job, "afterUncordon": by_agent}),
            _ => json!({}),
        };
        let spec = HostConfigSpec {
            node_selector: Some(selector("pool")),
            depends_on: depends.then(|| Dependency { name: "a".into() }).into_iter().collect(),
            removal_policy: if rng.bool() { Some(RemovalPolicy::Revert) } else { None },
            rollout: Rollout {
                max_unavailable: Some(IntOrString::Int(rng.i32(1..=2))),
                max_failures: rng.u32(..2),
                min_ready: (rng.u8(..4) == 0).then_some(Duration::from_secs(5)),
                progress_deadline: rng.bool().then_some(Duration::from_secs(60)),
                canary: has_canary.then(|| selector("canary")),
                canary_soak: (has_canary && rng.bool()).then_some(Duration::from_secs(15)),
                topology_key: (rng.u8(..3) == 0).then(|| ZONE.to_owned()),
                gates: Vec::from_iter((rng.u8(..4) == 0).then(Gate::default)),
                on_failure: if rng.u8(..4) == 0 { OnFailure::Halt } else { OnFailure::default() },
                hooks: serde_json::from_value(hooks).expect("hooks"),
                after: serde_json::from_value(after).expect("a list of configs"),
                ..Rollout::default()
            },
            updates: (rng.u8(..4) == 0).then(Default::default),
            ready_label: (rng.u8(..4) == 0).then(|| format!("{name}-ready")),
            revision_history_limit: Some(rng.u32(1..=3)),
            packages: vec![Package { name: revision(name, rng, false), ..Package::default() }],
            ..HostConfigSpec::default()
        };
        self.log(format_args!("add {name} {spec:?}"));
        self.oracle.note_config(name, &spec);
        let config =
            Config { meta: self.new_meta(self.now), spec: spec.into(), ..Config::default() };
        self.configs.put(name, config);
    }

    fn edit_spec(&mut self, name: &str, edit: impl FnOnce(&mut HostConfigSpec)) {
        self.edit_config(name, |config| {
            edit(Arc::make_mut(&mut config.spec));
            config.generation += 1;
        });
        if let Some(config) = self.configs.items.get(name) {
            let (revision, spec) = (revision_of(config), &config.spec);
            self.log(format_args!("{name} is {revision} {:?} suspend={}", spec.mode, spec.suspend));
        }
    }

    pub fn meddle(&mut self, rng: &mut Rng) {
        let Some(node) = rng.choice(self.nodes.items.keys()).cloned() else { return };
        let config = if rng.u8(..3) == 0 { "b" } else { "a" };
        let action = rng.u8(..48);
        self.log(format_args!("action {action} on {node} or {config}"));
        match action {
            0..=4 => {
                let bad = rng.u8(..3) == 0;
                self.edit_spec(config, |spec| spec.packages[0].name = revision(config, rng, bad));
            }
            5 => self.edit_spec(config, |spec| {
                spec.mode = if spec.mode == Mode::Audit { Mode::Enforce } else { Mode::Audit };
            }),
            6 => {
                self.oracle.lenient_configs.insert(config.to_owned());
                self.edit_spec(config, |spec| spec.suspend = !spec.suspend);
            }
            7 if rng.bool() => {
                self.oracle.lenient_configs.insert(config.to_owned());
                self.edit_config(config, |config| config.deleting = true);
            }
            8 => self.add_node(rng, self.now),
            9 => self.machines.entry(node).or_default().dead ^= true,
            10 => self.delete_node(&node),
            11 => {
                // Only the leader's memory has the hooks of a HostState that someone deletes.
                self.oracle.flags.set.retain(|it| it.0 != node);
                self.delete_state(&node);
            }
            12 => self.edit_node(&node, |node| {
                if node.labels.remove("pool").is_none() {
                    node.labels.insert("pool".to_owned(), String::new());
                }
            }),
            13 => {
                self.oracle.have_been_paused.insert(node.clone());
                self.edit_node(&node, |node| {
                    if node.annotations.remove(PAUSED_ANNOTATION).is_none() {
                        node.annotations.insert(PAUSED_ANNOTATION.to_owned(), "*".to_owned());
                    }
                });
            }
            14 | 15 if !self.nodes.items[&node].cordoned => {
                self.oracle.cordoned_by_admin.insert(node.clone());
                self.edit_node(&node, |node| node.cordoned = true);
            }
            16 if rng.bool() => self.set_outage(true),
            17 => self.set_outage(false),
            18..=22 => self.is_gate_closed ^= true,
            23 => self.edit_spec(config, |spec| {
                let day = Date(START.to_zoned(TimeZone::UTC).date());
                let freeze = Freeze { from: day, until: day, time_zone: None };
                spec.freezes = Vec::from_iter(spec.freezes.is_empty().then_some(freeze));
            }),
            24..=26 => self.oracle.flags.hooks_fail ^= true,
            _ => {}
        }
    }

    fn set_outage(&mut self, outage: bool) {
        self.machines.values_mut().for_each(|it| (it.outage, it.busy) = (outage, true));
    }

    fn delete_node(&mut self, name: &str) {
        self.oracle.flags.set.retain(|it| it.0 != name);
        let version = self.next_version();
        self.nodes.delete(name, version);
        self.machines.remove(name);
        self.delete_state(name);
    }

    /// Only what a user would do: fix the configs, and repair or delete dead nodes.
    pub fn heal(&mut self, rng: &mut Rng) {
        self.log(format_args!("healing"));
        self.set_outage(false);
        (self.is_gate_closed, self.oracle.flags.hooks_fail) = (false, false);
        for name in self.nodes.items.keys().cloned().collect::<Vec<_>>() {
            if std::mem::take(&mut self.machines.entry(name.clone()).or_default().dead)
                && rng.bool()
            {
                self.delete_node(&name);
            } else if self.nodes.items[&name].paused().next().is_some() {
                self.edit_node(&name, |node| drop(node.annotations.remove(PAUSED_ANNOTATION)));
            }
        }
        let has_a = self.configs.items.get("a").is_some_and(|config| !config.deleting);
        let enforces_a =
            self.configs.items.get("a").is_some_and(|it| it.spec.mode == Mode::Enforce);
        let labels = Vec::from_iter(self.nodes.items.values().map(|node| node.labels.clone()));
        for name in ["a", "b"] {
            self.edit_spec(name, |spec| {
                // A config that has lost all its nodes is Stalled until its selector is corrected.
                if !labels.iter().any(|it| spec.selects(it)) {
                    (spec.node_selector, spec.all_nodes) = (None, true);
                }
                spec.suspend = false;
                spec.freezes.clear();
                spec.depends_on.retain(|_| has_a);
                spec.rollout.after.retain(|_| has_a && enforces_a && !labels.is_empty());
                spec.packages[0].name = spec.packages[0].name.replace("bad", "fixed");
            });
        }
    }
}

/// There are few names, so that revisions often come back.
fn revision(config: &str, rng: &mut Rng, bad: bool) -> String {
    let (kind, quality) =
        (if rng.u8(..3) == 0 { "reboot" } else { "live" }, if bad { "bad" } else { "good" });
    format!("{config}-{kind}-{quality}-{}", rng.u8(..2))
}
