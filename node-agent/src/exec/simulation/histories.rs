//! Seeded histories of edits, drift, pauses and removal, with slow calls and kills anywhere in them.

use std::{
    cell::Cell,
    collections::BTreeSet,
    path::{Path, PathBuf},
    rc::Rc,
    time::Duration,
};

use fastrand::Rng;
use hostconfig_crds::host_state::Phase;
use serde_json::{Value, json};

use super::node::Node;
use crate::host::fake::{Action, Fake, Machine};

const APP: &str = "app.service";
/// The app reads all that is in it when it starts.
const APP_FILES: &str = "/etc/app";
const SHARED: &str = "/etc/shared.conf";

/// Some of every kind that the fake has, and a unit that every config notifies.
fn revision(config: &str, version: u32, random: &mut Rng) -> Value {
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
    let mut perhaps = |resource: Value| Vec::from_iter(random.bool().then_some(resource));
    let line = json!({"match": format!("^{config}="), "value": format!("{config}={version}")});
    json!({
        "packages": perhaps(json!({"name": config})),
        "files": files,
        "fileEdits": perhaps(json!({"name": config, "path": SHARED, "line": line})),
        "sysctls": perhaps(json!({"name": format!("net.{config}"), "value": version.to_string()})),
        "scripts": scripts,
        "services": [{"name": "app", "state": "Running", "restartOn": notifiers}],
        "healthChecks": perhaps(json!({"name": "up", "run": "sleep 50"})),
    })
}

fn list<'a>(revision: &'a Value, name: &str) -> impl Iterator<Item = &'a Value> {
    revision[name].as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// Read from the host alone.
fn assert_holds(machine: &Machine, revision: &Value) {
    let content = |path: &str| machine.files.get(Path::new(path)).map(String::as_str);
    for file in list(revision, "files") {
        let (path, wanted) = (text(&file["path"]), text(&file["content"]));
        assert_eq!(content(path), Some(wanted), "{path}");
        assert_eq!(
            machine.units[APP].read.get(Path::new(path)).unwrap(),
            wanted,
            "a restart is lost"
        );
    }
    for edit in list(revision, "fileEdits") {
        assert!(content(SHARED).unwrap().lines().any(|line| line == edit["line"]["value"]));
    }
    for sysctl in list(revision, "sysctls") {
        let path = format!("/proc/sys/{}", text(&sysctl["name"]).replace('.', "/"));
        assert_eq!(content(&path).unwrap().trim(), sysctl["value"]);
    }
    for script in list(revision, "scripts").filter(|script| script["name"] == "checked") {
        assert!(content(&text(&script["check"])["test ".len()..]).is_some(), "{script}");
    }
    assert!(list(revision, "packages").all(|it| machine.packages.contains(text(&it["name"]))));
    assert!(machine.units[APP].since.is_some());
}

fn assert_is_safe(node: &Node, actions: &[Action], has_drifted: bool) {
    for action in actions {
        assert!(!matches!(action, Action::Overlapped(_)), "{action:?}");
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

/// Gives the number of effects that the agents had.
fn play(seed: u64, rounds: u32, kill_at: BTreeSet<u64>) -> u64 {
    let (random, host) = (&mut Rng::with_seed(seed), Fake::new(seed));
    let configs = &["a", "b", "c"][..random.usize(2..=3)];
    let mut node = Node::new(host.clone());
    node.tick = Duration::from_millis(if rounds == 1 { 1000 } else { [1, 500][random.usize(..2)] });
    let before = {
        let machine = &mut *host.machine();
        machine.set_file(SHARED, Some("a=0\nother=1\n".into()));
        machine.set_file("/etc/sysctl.d/README", Some(String::new()));
        for config in configs {
            machine.set_file(format!("{APP_FILES}/{config}-old"), Some(format!("{config}'s own")));
            machine.set_file(format!("/proc/sys/net/{config}"), Some("0\n".into()));
        }
        machine.set_running(APP, true);
        (machine.effects, machine.kill_at, machine.slow_one_in) =
            (0, kill_at, [u32::MAX, 40, 8][random.usize(..3)]);
        machine.files.clone()
    };
    let has_drifted = Rc::new(Cell::new(false));
    let drifted = has_drifted.clone();
    node.observer = Rc::new(move |node, actions| assert_is_safe(node, actions, drifted.get()));

    for version in 1..=rounds {
        for config in configs {
            if version == 1 || random.bool() {
                node.assign(config, revision(config, version, random));
                node.run_for(Duration::from_millis([0, 0, 120, 2500][random.usize(..4)]));
            }
        }
        // The next edit may come in the middle of this one.
        if version == rounds || random.bool() {
            node.settle();
            assert_scripts_have_run(&node);
            has_drifted.set(true);
            drift(&mut node, configs[random.usize(..configs.len())], random);
            has_drifted.set(false);
        }
    }
    configs.iter().for_each(|config| node.revert(config));
    node.settle();
    let machine = host.machine();
    assert_eq!((&machine.files, machine.packages.len()), (&before, 0), "Revert has left something");
    let own = |(path, _): &(&PathBuf, &String)| path.starts_with(APP_FILES);
    assert!(
        machine.units[APP].read.iter().filter(own).eq(before.iter().filter(own)),
        "a restart is lost"
    );
    machine.effects
}

fn assert_scripts_have_run(node: &Node) {
    for assignment in &node.spec.assignments {
        let scripts = list(&node.revisions[&assignment.revision], "scripts");
        for script in scripts.filter(|script| script["name"] == "once") {
            assert!(
                node.actions.contains(&Action::Ran(text(&script["run"]).to_owned())),
                "{script}"
            );
        }
    }
}

/// Perhaps while the node is paused, when nothing may be changed.
fn drift(node: &mut Node, config: &str, random: &mut Rng) {
    let is_paused = random.u8(..3) == 0;
    if is_paused {
        node.edit_spec(|spec| spec.paused = vec!["*".into()]);
        assert!(node.run_until(Duration::from_secs(100), |node| node.report.is_some()));
    }
    let done = node.actions.len();
    match random.u8(..3) {
        0 => node.host.machine().set_running(APP, false),
        choice => node
            .host
            .machine()
            .set_file(format!("{APP_FILES}/{config}-old"), (choice == 1).then(|| "drift".into())),
    }
    if is_paused {
        node.run_for(Duration::from_secs(30));
        assert_eq!(node.actions[done..], []);
        node.edit_spec(|spec| spec.paused.clear());
    }
    assert!(
        node.run_until(Duration::from_secs(100), |node| node.actions.len() > done),
        "no repair"
    );
    node.report = None;
    node.settle();
}

/// Says which history it was, if it fails.
fn replay(seed: u64, rounds: u32, kill_at: BTreeSet<u64>) -> u64 {
    let played = std::panic::catch_unwind(|| play(seed, rounds, kill_at.clone()));
    played.unwrap_or_else(|_| panic!("seed {seed}, {rounds} rounds, killed at {kill_at:?}"))
}

/// `HISTORIES=N` plays N times as many.
pub fn times() -> u64 {
    std::env::var("HISTORIES").map_or(1, |times| times.parse().unwrap())
}

fn seeds(count: u64) -> std::ops::Range<u64> {
    0..count * times()
}

#[test]
fn a_kill_at_any_effect_loses_nothing_and_repeats_no_script() {
    for seed in seeds(1) {
        let effects = replay(seed, 1, BTreeSet::new());
        assert!(effects > 50, "seed {seed} does too little");
        for effect in 1..=effects {
            replay(seed, 1, BTreeSet::from([effect]));
        }
    }
}

#[test]
fn long_histories_with_many_kills_converge_and_revert_whole() {
    for seed in seeds(30) {
        let mut random = Rng::with_seed(!seed);
        let kill_at = (0..random.u8(..12)).map(|_| random.u64(1..400)).collect();
        replay(seed, 4, kill_at);
    }
}
