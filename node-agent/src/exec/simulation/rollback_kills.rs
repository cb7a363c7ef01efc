//! A kill, or a power cut, at every tenth effect of a revision that is confirmed, and of some that are
//! not. With `HISTORIES=10` it is at every one.

use std::{cell::Cell, path::Path, rc::Rc, time::Duration};

use hostconfig_crds::host_state::Phase;
use serde_json::{Value, json};

use super::{
    histories::times,
    node::{CUT, KUBELET_FILE, Node},
    rollbacks::{assert_nothing_is_guarded, is_rolled_back, node},
};
use crate::host::fake::Machine;

/// Some of every kind that the fake has. Each version drops a file, an edit and a script of the one before.
fn revision(version: u32, kubelet: &str) -> Value {
    let line =
        |key: &str| json!({"match": format!("^{key}="), "value": format!("{key}={version}")});
    let made = format!("/srv/made-{version}");
    json!({
        "packages": [{"name": format!("app-{version}")}],
        "files": [
            {"path": "/srv/app", "content": format!("app {version}")},
            {"path": format!("/srv/only-{version}"), "content": "x"},
            {"path": KUBELET_FILE, "content": kubelet},
        ],
        "fileEdits": [
            {"name": "both", "path": "/srv/other", "line": line("key")},
            {"name": "one", "path": "/srv/other", "line": line(&format!("key{version}"))},
        ],
        "sysctls": [{"name": "net.key", "value": version.to_string()}],
        "scripts": [{
            "name": format!("make-{version}"),
            "check": format!("test {made}"),
            "run": format!("sleep 200\ntouch {made}"),
            "revert": format!("sleep 200\nrm {made}"),
        }],
        "services": [
            {"name": "app", "state": "Running", "restartOn": [{"file": "/srv/app"}]},
            {"name": "kubelet", "restartOn": [{"file": KUBELET_FILE}]},
        ],
    })
}

/// The host, and what its units have read.
fn picture(machine: &Machine) -> String {
    let read = |unit: &str, path: &str| machine.units[unit].read.get(Path::new(path));
    let units = (read("app.service", "/srv/app"), read("kubelet.service", KUBELET_FILE));
    format!("{:#?}", (&machine.files, &machine.packages, units))
}

/// Gives the number of effects, and how the host ends up.
fn play(second: &Value, kill_after: Option<u64>, loses_power: bool) -> (u64, String) {
    let mut node = node();
    (node.tick, node.loses_power) = (Duration::from_millis(500), loses_power);
    node.assign("a", revision(1, "good"));
    node.settle();
    let old = picture(&node.host.machine());
    let first = node.host.machine().effects;
    node.host.machine().kill_at.extend(kill_after.map(|effects| first + effects));
    let was_ready = Rc::new(Cell::new(false));
    let seen = was_ready.clone();
    node.observer = Rc::new(move |node, _| seen.set(seen.get() || is_ready(node)));
    node.assign("a", second.clone());
    let story = format!("killed after {kill_after:?}, power lost: {loses_power}");
    let is_over = |node: &Node| is_ready(node) || is_rolled_back(node);
    assert!(node.run_until(Duration::from_secs(900), is_over), "{story}: {:#?}", node.report);
    let effects = node.host.machine().effects - first;
    node.host.machine().kill_at.clear();
    assert_nothing_is_guarded(&node);
    let now = picture(&node.host.machine());
    assert_eq!(now == old, is_rolled_back(&node), "{story}: {now}\n{:#?}", node.report);
    assert_eq!(was_ready.get(), now != old, "{story}");

    // Revert still knows how the host was before either.
    node.revert("a");
    node.settle();
    assert_eq!(picture(&node.host.machine()), picture(&self::node().host.machine()), "{story}");
    (effects, if now == old { "old".to_owned() } else { now })
}

fn is_ready(node: &Node) -> bool {
    node.config("a").is_some_and(|it| it.phase == Phase::Ready)
}

/// Gives the end that it has with no kill.
fn assert_ends_alike(second: &Value) -> String {
    let (effects, end) = play(second, None, false);
    assert!(effects > 50, "it does too little");
    for effect in (1..=effects).step_by(10_u64.div_ceil(times()) as usize) {
        for loses_power in [false, true] {
            let (_, other) = play(second, Some(effect), loses_power);
            // A script that a power cut interrupts has failed, and its revision with it.
            assert!(other == end || (loses_power && other == "old"), "at {effect}: {other}");
        }
    }
    end
}

#[test]
fn a_good_revision_is_confirmed_wherever_it_is_cut_short() {
    assert!(assert_ends_alike(&revision(2, "better")).contains("app 2"));
}

#[test]
fn one_that_breaks_kubelet_is_rolled_back_wherever_it_is_cut_short() {
    assert_eq!(assert_ends_alike(&revision(2, "bad")), "old");
}

#[test]
fn one_that_cuts_the_node_off_is_rolled_back_wherever_it_is_cut_short() {
    let mut second = revision(2, "good");
    let cut = json!({"name": "cut", "run": format!("touch {CUT}"), "revert": format!("rm {CUT}")});
    second["scripts"].as_array_mut().unwrap().push(cut);
    assert_eq!(assert_ends_alike(&second), "old");
}

#[test]
fn one_that_breaks_kubelet_at_its_reboot_is_rolled_back_wherever_it_is_cut_short() {
    let mut second = revision(2, "bad");
    second["files"][2]["disruption"] = json!("Reboot");
    second["services"].as_array_mut().unwrap().pop();
    assert_eq!(assert_ends_alike(&second), "old");
}
