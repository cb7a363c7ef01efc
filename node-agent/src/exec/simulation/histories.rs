//! Seeded histories of edits, sharing, drift, pauses and removal, with slow calls and kills anywhere.

use std::{cell::Cell, collections::BTreeSet, path::PathBuf, rc::Rc, time::Duration};

use fastrand::Rng;
use hostconfig_crds::{
    host_state::{ConfigReport, Phase},
    reference::Kind,
};
use serde_json::{Value, json};

use super::{
    cases::{Cases, is_replay, spread, times},
    node::{Node, is_done},
    oracle::{Snapshot, assert_holds, differences, disagree, list, snapshot, text},
    samples::{SAMPLES, Sample, join, prepare_host},
};
use crate::host::fake::{Action, Fake};

const APP: &str = "app.service";
/// The app reads every file in this directory when it starts.
const APP_FILES: &str = "/etc/app";
const APP_SETTINGS: &str = "/etc/shared.conf";
/// The long histories below this seed apply two samples each, and so cover them all.
const COVERING_SEEDS: u64 = SAMPLES.len().div_ceil(2) as u64;

/// Files, scripts and the like for an app whose unit every config notifies.
fn app(config: &str, version: u32, random: &mut Rng) -> Value {
    let file = |name: &str| json!({"path": format!("{APP_FILES}/{config}-{name}"), "content": format!("{name} {version}")});
    let (mut files, mut scripts) = (vec![file("old")], Vec::new());
    let extras = [
        ("new", "owner", "someone"),
        ("validated", "validate", "sleep 1500"),
        ("drained", "disruption", "Drain"),
        ("rebooted", "disruption", "Reboot"),
    ];
    for (name, field, value) in extras.into_iter().filter(|_| random.u8(..5) < 2) {
        files.push_mut(file(name))[field] = json!(value);
    }
    let made = format!("/srv/{config}-made");
    let all = [
        json!({"name": "once", "run": format!("once {config} {version}\nsleep 150")}),
        json!({"name": "triggered", "run": format!("triggered {config}"), "runOn": [{"file": files[0]["path"]}]}),
        json!({"name": "checked", "check": format!("test {made}"), "run": format!("touch {made}"), "revert": format!("rm {made}")}),
    ];
    scripts.extend(all.into_iter().filter(|_| random.bool()));
    let notifiers = Vec::from_iter(files.iter().map(|file| json!({"file": file["path"]})));
    let mut maybe = |resource: Value| Vec::from_iter(random.bool().then_some(resource));
    let line = json!({"match": format!("^{config}="), "value": format!("{config}={version}")});
    json!({
        "packages": maybe(json!({"name": config})),
        "files": files,
        "fileEdits": maybe(json!({"name": config, "path": APP_SETTINGS, "line": line})),
        "sysctls": maybe(json!({"name": format!("net.{config}"), "value": version.to_string()})),
        "scripts": scripts,
        "services": [{"name": "app", "state": "Running", "restartOn": notifiers}],
        "healthChecks": maybe(json!({"name": "up", "run": "sleep 50"})),
    })
}

fn assert_is_safe(node: &Node, actions: &[Action], has_drifted: bool) {
    for action in actions {
        // systemd orders its own reloads, so a reload may overlap a job. No other action may.
        if let Action::Overlapped(action) = action {
            assert_eq!(**action, Action::Operated("systemd".to_owned()), "it ran during a job");
        }
        assert!(!is_once(action) || !node.actions.contains(action), "{action:?} twice");
        let is_disruptive = match action {
            Action::Wrote(path) => {
                ["drained", "rebooted"].iter().any(|it| path.to_string_lossy().ends_with(it))
            }
            _ => *action == Action::Rebooted,
        };
        assert!(!is_disruptive || !node.spec.granted().is_empty(), "{action:?} with no drain");
    }
    let report = node.report.iter().flat_map(|report| &report.configs);
    for config in report.filter(|config| config.phase == Phase::Ready && !has_drifted) {
        assert_holds(&node.host.machine(), &node.revisions[&config.revision]);
    }
}

fn is_once(action: &Action) -> bool {
    matches!(action, Action::Ran(text) if text.starts_with("once"))
}

/// The node of one history, with its host as it was at the start.
struct History {
    node: Node,
    before: Snapshot,
    /// The host may differ from a Ready config while this is set.
    has_drifted: Rc<Cell<bool>>,
}

impl History {
    fn new(seed: u64, kill_at: &BTreeSet<u64>) -> Self {
        let mut node = Node::new(Fake::new(seed));
        node.tick = Duration::from_secs(1);
        let before = {
            let machine = &mut *node.host.machine();
            prepare_host(machine, seed % 2 == 1);
            machine.write(APP_SETTINGS, "a=0\nother=1\n");
            for config in ["a", "b", "c"] {
                machine.write(format!("{APP_FILES}/{config}-old"), format!("{config}'s own"));
                machine.write(format!("/proc/sys/net/{config}"), "0\n");
            }
            machine.set_running(APP, true);
            (machine.effects, machine.kill_at) = (0, kill_at.clone());
            snapshot(machine)
        };
        let has_drifted = Rc::new(Cell::new(false));
        let drifted = has_drifted.clone();
        node.observer = Rc::new(move |node, actions| assert_is_safe(node, actions, drifted.get()));
        Self { node, before, has_drifted }
    }

    fn revision(&self, config: &str) -> Option<&Value> {
        let assignment = self.node.spec.assignments.iter().find(|it| it.config == config)?;
        Some(&self.node.revisions[&assignment.revision])
    }

    /// Runs until each config is Ready or Removed, or is in a conflict that its revision explains.
    #[track_caller]
    fn settle(&mut self) {
        let is_over = |node: &Node| {
            let has_rival = |config: &ConfigReport| {
                let mut all = node.spec.assignments.iter().map(|it| &node.revisions[&it.revision]);
                let ours = node.revisions.get(&config.revision);
                ours.is_some_and(|ours| all.any(|theirs| disagree(ours, theirs)))
            };
            let is_at_rest = |it| is_done(it) || (it.phase == Phase::Conflict && has_rival(it));
            node.report.as_ref().is_some_and(|it| it.configs.iter().all(is_at_rest))
        };
        let mut is_settled = self.node.run_until(Duration::from_secs(500), is_over);
        // A config in conflict can keep the node drained, and the others wait ten minutes for it.
        if is_in_conflict(&self.node) || self.node.host.machine().slow_one_in < u32::MAX {
            is_settled = is_settled || self.node.run_until(Duration::from_secs(1500), is_over);
        }
        assert!(is_settled, "the node never settles: {}", self.node.status());
    }

    /// Changes something that a Ready config declares, and waits for the repair.
    fn drift(&mut self, random: &mut Rng) {
        let node = &mut self.node;
        let Some(config) = random.choice(ready_configs(node)).map(|it| it.name.clone()) else {
            return;
        };
        self.has_drifted.set(true);
        // A config in conflict may still be applying its other resources.
        node.run_for(Duration::from_secs(if is_in_conflict(node) { 400 } else { 0 }));
        let is_paused = random.u8(..3) == 0;
        if is_paused {
            node.edit_spec(|spec| spec.paused = vec!["*".into()]);
            assert!(node.run_until(Duration::from_secs(100), |node| node.report.is_some()));
        }
        let done = node.actions.len();
        let (file, choice) = (format!("{APP_FILES}/{config}-old"), random.u8(..3));
        match choice {
            0 => node.host.machine().set_running(APP, false),
            _ => node.host.machine().set_file(file, (choice == 1).then(|| "drift".into())),
        }
        if is_paused {
            node.run_for(Duration::from_secs(30));
            assert_eq!(node.actions[done..], []);
            node.edit_spec(|spec| spec.paused.clear());
        }
        let is_repaired =
            node.run_until(Duration::from_secs(100), |node| node.actions.len() > done);
        assert!(is_repaired, "no repair: {}", node.status());
        node.report = None;
        self.settle();
        self.has_drifted.set(false);
    }

    /// Reverts every config that is left, and asserts that the host is as it began.
    fn revert_all(mut self, random: &mut Rng) -> Node {
        let mut left =
            Vec::from_iter(self.node.spec.assignments.iter().map(|it| it.config.clone()));
        random.shuffle(&mut left);
        for config in left {
            self.node.revert(&config);
            self.node.run_for(short_wait(random));
        }
        self.settle();
        let machine = self.node.host.machine();
        let mut now = snapshot(&machine);
        // Revert never downgrades a package, and so never takes back its request for a reboot.
        for (name, version) in now.iter_mut().filter(|it| it.0.starts_with("package ")) {
            version.clone_from(&self.before.get(name).unwrap_or(version).clone());
        }
        now.remove("/run/reboot-required");
        let (left, status) = (differences(&now, &self.before), self.node.status());
        assert!(left.is_empty(), "Revert has left something:\n{left}{status}");
        let is_apps = |(path, _): &(&PathBuf, &String)| path.starts_with(APP_FILES);
        let read = machine.units[APP].read.iter().filter(is_apps);
        assert!(read.eq(machine.files.iter().filter(is_apps)), "a restart is lost");
        drop(machine);
        self.node
    }
}

fn ready_configs(node: &Node) -> Vec<&ConfigReport> {
    node.report.iter().flat_map(|it| &it.configs).filter(|it| it.phase == Phase::Ready).collect()
}

fn is_in_conflict(node: &Node) -> bool {
    node.report.iter().flat_map(|it| &it.configs).any(|it| it.phase == Phase::Conflict)
}

fn short_wait(random: &mut Rng) -> Duration {
    Duration::from_millis([0, 0, 120, 2500][random.usize(..4)])
}

fn assert_scripts_have_run(node: &Node) {
    for config in ready_configs(node) {
        let scripts = list(&node.revisions[&config.revision], "scripts");
        for script in scripts.filter(|script| script["name"] == "once") {
            let ran = Action::Ran(text(&script["run"]).to_owned());
            assert!(node.actions.contains(&ran), "{script}");
        }
    }
}

/// In each round, some configs get a new revision and some leave. Every revision has the app, and some
/// of the samples: under its config's name, and under a name that the configs share.
fn play(seed: u64, rounds: u32, samples: &[&Sample], kill_at: &BTreeSet<u64>) -> Node {
    let (random, mut history) = (&mut Rng::with_seed(seed), History::new(seed, kill_at));
    let mut configs = ["a", "b", "c"][..random.usize(2..=3)].to_vec();
    if rounds > 1 {
        history.node.tick = Duration::from_millis([1, 500][random.usize(..2)]);
    }
    history.node.host.machine().slow_one_in = [u32::MAX, 40, 8][random.usize(..3)];
    for version in 1..=rounds {
        random.shuffle(&mut configs);
        for config in &configs {
            match if version == 1 { 0 } else { random.u8(..6) } {
                0..3 => {
                    let mut parts = vec![app(config, version, random)];
                    for sample in samples {
                        let value = [1, 1, 1, 1, 2][random.usize(..5)];
                        let shared = sample.share(value, random);
                        let has_own = version == 1 || random.u8(..3) > 0;
                        parts.extend(has_own.then(|| (sample.declare)(config, version)));
                        parts.extend((random.u8(..3) > 0).then_some(shared));
                    }
                    history.node.assign(config, join(parts));
                }
                3 if history.revision(config).is_some() => history.node.revert(config),
                _ => continue,
            }
            history.node.run_for(short_wait(random));
        }
        // The next round may come in the middle of this one.
        if version == rounds || (version == 1 && seed < COVERING_SEEDS) || random.bool() {
            history.settle();
            assert_scripts_have_run(&history.node);
            history.drift(random);
        }
    }
    history.revert_all(random)
}

/// Two configs share the sample. They agree, then one changes its value, and then the older one leaves.
fn play_sharing(seed: u64, sample: &Sample, kill_at: &BTreeSet<u64>) -> Node {
    let (random, mut history) = (&mut Rng::with_seed(seed), History::new(seed, kill_at));
    for (config, version) in [("a", 1), ("b", 1), ("a", 2)] {
        let mut shared = sample.share(version, random);
        // The samples that can't be shared are declared by the first config alone.
        if config == "a" && shared == json!({}) {
            shared = (sample.declare)(config, version);
        }
        history.node.assign(config, shared);
        history.settle();
    }
    history.node.revert("a");
    history.settle();
    history.revert_all(random)
}

fn seeds(count: u64) -> std::ops::Range<u64> {
    0..count * times()
}

/// Plays a history with no kill, and then with a kill at each of `count` effects. Returns how many
/// effects the history has.
fn kill_in_turn(
    cases: &mut Cases,
    name: &str,
    (count, seed): (u64, u64),
    history: impl Fn(&BTreeSet<u64>) -> Node,
) -> u64 {
    let whole = cases.play(name.to_owned(), || history(&BTreeSet::new()));
    let effects = whole.map_or(0, |node| node.host.machine().effects);
    for effect in spread(effects, count, seed) {
        cases.play(format!("{name}, killed at {effect}"), || history(&[effect].into()));
    }
    effects
}

/// `HISTORIES=20` kills the agent at every effect of one history. Each further 20 add a history.
#[test]
fn a_kill_at_any_effect_loses_nothing_and_repeats_no_script() {
    for seed in 0..times().div_ceil(20) {
        let (mut cases, name) = (Cases::default(), format!("seed {seed}"));
        let effects =
            kill_in_turn(&mut cases, &name, (25 * times(), seed), |it| play(seed, 1, &[], it));
        cases.assert_all_passed();
        assert!(effects > 50, "seed {seed} does too little");
    }
}

#[test]
fn every_kind_is_shared_handed_over_and_reverted_wherever_the_agent_is_killed() {
    let mut cases = Cases::default();
    for (seed, sample) in seeds(1).flat_map(|seed| SAMPLES.iter().map(move |it| (seed, it))) {
        let name = format!("{}, seed {seed}", sample.name);
        kill_in_turn(&mut cases, &name, (6, seed), |it| play_sharing(seed, sample, it));
    }
    cases.assert_all_passed();
}

#[test]
fn long_histories_of_every_kind_with_many_kills_converge_and_revert_whole() {
    let (mut cases, mut actions) = (Cases::default(), BTreeSet::new());
    for seed in seeds(COVERING_SEEDS) {
        let mut random = Rng::with_seed(!seed);
        let kill_at: BTreeSet<u64> = (0..random.u8(..12)).map(|_| random.u64(1..1000)).collect();
        let always = [0, 1].map(|next| SAMPLES[(2 * seed as usize + next) % SAMPLES.len()].name);
        let samples = Vec::from_iter(
            SAMPLES.iter().filter(|it| always.contains(&it.name) || random.u8(..10) == 0),
        );
        let names = Vec::from_iter(samples.iter().map(|it| it.name));
        let node = cases.play(format!("seed {seed}"), || {
            println!("seed {seed} has {names:?}, and kills at {kill_at:?}");
            play(seed, 4, &samples, &kill_at)
        });
        actions.extend(node.iter().flat_map(|it| &it.actions).map(|it| format!("{it:?}")));
    }
    cases.assert_all_passed();
    if is_replay() {
        return;
    }
    for kind in Kind::RECORDED.iter().map(|it| it.as_str()) {
        let signs = SAMPLES.iter().flat_map(|it| it.kinds).filter(|it| it.0 == kind);
        let signs = Vec::from_iter(signs.map(|it| it.1));
        assert!(!signs.is_empty(), "no sample has the kind {kind}; add one to samples.rs");
        for sign in signs {
            assert!(actions.iter().any(|it| it.contains(sign)), "no history has changed a {kind}");
        }
    }
}
