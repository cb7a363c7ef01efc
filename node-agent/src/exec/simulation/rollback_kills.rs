//! A kill or a power cut at some effects of revisions that are confirmed or rolled back. `HISTORIES=N`
//! tries N times as many effects. For the common kinds, `HISTORIES=60` tries every effect.

use std::{cell::Cell, path::Path, rc::Rc, time::Duration};

use hostconfig_crds::host_state::Phase;
use serde_json::{Value, json};

use super::{
    cases::{Cases, spread, times},
    node::{CUT, KUBELET_FILE, Node},
    oracle::{Snapshot, assert_holds, differences, list, snapshot, text},
    rollbacks::{assert_nothing_is_guarded, is_rolled_back, node},
    samples::{SAMPLES, SHARED, Sample, join, prepare_host},
};
use crate::host::fake::FILLER;

/// A revision of the common kinds. Each version drops a file, an edit and a script of the one before.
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

/// The config `a` goes from one revision to the next, under RollBack.
#[derive(Default)]
struct Rollout {
    /// The configs and revisions that are confirmed first, in this order.
    before: Vec<(&'static str, Value)>,
    next: Value,
    /// Whether the host has some of the samples' resources already.
    is_host_used: bool,
}

/// The host, and what its units have read.
fn picture(node: &Node) -> Snapshot {
    let machine = node.host.machine();
    let mut all = snapshot(&machine);
    for (unit, path) in [("app.service", "/srv/app"), ("kubelet.service", KUBELET_FILE)] {
        let read = machine.units[unit].read.get(Path::new(path));
        all.insert(format!("{path} in {unit}"), format!("{read:?}"));
    }
    // A package's own script writes this file, and the agent doesn't undo such scripts.
    all.remove("/run/reboot-required");
    all
}

fn is_ready(node: &Node) -> bool {
    node.config("a").is_some_and(|it| it.phase == Phase::Ready)
}

/// A script whose only run is lost in a power cut counts as failed. Status lists it, and Revert skips it.
fn is_left_by_a_failed_script(node: &Node, path: &str) -> bool {
    let is_listed = |script: &Value| {
        let id = format!("script:{}", text(&script["name"]));
        let mut retained = node.report.iter().flat_map(|it| &it.retained);
        retained.any(|it| it.resource == id && it.message.is_some())
    };
    let scripts = node.revisions.values().flat_map(|it| list(it, "scripts"));
    scripts.filter(|it| it["check"] == format!("test {path}")).any(is_listed)
}

impl Rollout {
    fn of_common_kinds(next: Value) -> Self {
        Self { before: vec![("a", revision(1, "good"))], next, is_host_used: false }
    }

    /// Returns the number of effects, and the host at the end or `None` if it was rolled back.
    fn play(&self, kill_after: Option<u64>, loses_power: bool) -> (u64, Option<Snapshot>) {
        let mut node = node();
        prepare_host(&mut node.host.machine(), self.is_host_used);
        node.host.machine().set_running(FILLER, false);
        let mut original = picture(&node);
        node.tick = Duration::from_millis(500);
        for (config, revision) in &self.before {
            node.assign(config, revision.clone());
            node.settle();
        }
        let old = picture(&node);
        let first = node.host.machine().effects;
        node.host.machine().kill_at.extend(kill_after.map(|effects| first + effects));
        let was_ready = Rc::new(Cell::new(false));
        let seen = was_ready.clone();
        node.observer = Rc::new(move |node, _| seen.set(seen.get() || is_ready(node)));
        node.loses_power = loses_power;
        node.assign("a", self.next.clone());
        let is_over = |node: &Node| {
            let is_other_ready = node.config("b").is_none_or(|it| it.phase == Phase::Ready);
            is_ready(node) || (is_rolled_back(node) && is_other_ready)
        };
        assert!(node.run_until(Duration::from_secs(900), is_over), "no end: {}", node.status());
        let effects = node.host.machine().effects - first;
        node.host.machine().kill_at.clear();
        node.loses_power = false;
        assert_nothing_is_guarded(&node);
        let now = picture(&node);
        assert_eq!(
            now == old,
            is_rolled_back(&node),
            "{}{}",
            differences(&now, &old),
            node.status()
        );
        assert_eq!(was_ready.get(), now != old);
        if is_ready(&node) {
            assert_holds(&node.host.machine(), &self.next);
        }

        // Revert still knows how the host was before either revision. It never downgrades a package.
        for assignment in node.spec.assignments.clone() {
            node.revert(&assignment.config);
        }
        node.settle();
        for (name, version) in original.iter_mut().filter(|it| it.0.starts_with("package ")) {
            version.clone_from(&now[name]);
        }
        let mut reverted = picture(&node);
        if loses_power {
            reverted.retain(|path, _| !is_left_by_a_failed_script(&node, path));
        }
        let left = differences(&reverted, &original);
        assert!(left.is_empty(), "Revert has left something:\n{left}{}", node.status());
        (effects, (now != old).then_some(now))
    }

    /// Asserts that the outcome is the same with kills at about one in `step` effects. Each kill is
    /// tried with each of `power_cuts`. Returns what `play` returns with no kill.
    fn assert_ends_alike(
        &self,
        name: &str,
        cases: &mut Cases,
        (step, seed): (u64, u64),
        power_cuts: &[bool],
    ) -> Option<(u64, Option<Snapshot>)> {
        let (effects, end) = cases.play(name.to_owned(), || self.play(None, false))?;
        for effect in spread(effects, (effects * times()).div_ceil(step), seed) {
            for &loses_power in power_cuts {
                cases.play(
                    format!("{name}, killed after {effect}, power cut: {loses_power}"),
                    || {
                        let (_, other) = self.play(Some(effect), loses_power);
                        // A script that a power cut interrupts has failed, and its revision with it.
                        assert!(other == end || (loses_power && other.is_none()), "{other:#?}");
                    },
                );
            }
        }
        Some((effects, end))
    }
}

fn assert_ends_alike(next: &Value) -> Option<Snapshot> {
    let (mut cases, rollout) = (Cases::default(), Rollout::of_common_kinds(next.clone()));
    let outcome = rollout.assert_ends_alike("common kinds", &mut cases, (60, 0), &[false, true]);
    cases.assert_all_passed();
    let (effects, end) = outcome?;
    assert!(effects > 50, "it does too little");
    end
}

/// A part of a revision that fails after all else is applied. The agent rolls the revision back.
fn failing_health_check() -> Value {
    json!({"healthChecks": [{"name": "up", "run": "test /srv/never", "timeout": "2s"}]})
}

/// A part of a revision that keeps kubelet from starting the agent, so that the guard rolls it back.
fn bad_kubelet() -> Value {
    json!({"files": [{"path": KUBELET_FILE, "content": "bad", "disruption": "Reboot"}]})
}

/// Asserts for every sample that each of these rollouts is rolled back, however it fails.
fn assert_every_kind_is_rolled_back(step: u64, rollouts: fn(&Sample) -> Vec<(String, Rollout)>) {
    let mut cases = Cases::default();
    let all =
        SAMPLES.iter().flat_map(|it| rollouts(it).into_iter().map(|rollout| (it.name, rollout)));
    for (number, (sample, (name, rollout))) in all.enumerate() {
        let failures = [("health check", failing_health_check()), ("kubelet", bad_kubelet())];
        // By default the rollouts take turns at the two failures, and at the two hosts.
        for variant in (number..).take(times().min(4) as usize) {
            let ((cause, failure), is_host_used) = (&failures[variant % 2], variant % 4 > 1);
            let (before, next) =
                (rollout.before.clone(), join([rollout.next.clone(), failure.clone()]));
            let name = format!("{sample}, {name}, bad {cause}, used host: {is_host_used}");
            let (rollout, seed) = (Rollout { before, next, is_host_used }, variant as u64);
            let outcome =
                rollout.assert_ends_alike(&name, &mut cases, (step, seed), &[variant % 3 == 0]);
            assert!(outcome.is_none_or(|(_, end)| end.is_none()), "{name} is not rolled back");
        }
    }
    cases.assert_all_passed();
}

#[test]
fn a_failed_revision_of_every_kind_is_rolled_back_wherever_it_is_cut_short() {
    assert_every_kind_is_rolled_back(100, |Sample { declare, .. }| {
        let before = vec![("a", join([declare("a", 1), declare("old", 1)]))];
        let next = join([declare("a", 2), declare("new", 1)]);
        vec![(
            "changed, dropped and added".to_owned(),
            Rollout { before, next, ..Rollout::default() },
        )]
    });
}

#[test]
fn a_rollback_restores_what_two_configs_share_wherever_it_is_cut_short() {
    assert_every_kind_is_rolled_back(200, |sample| {
        let [first, second] = [1, 2].map(|version| (sample.declare)(SHARED, version));
        if first == json!({}) {
            return Vec::new();
        }
        let rollout = |name: &str, ours: &Value, theirs: &Value, next: &Value| {
            let (before, next) = (vec![("a", ours.clone()), ("b", theirs.clone())], next.clone());
            (name.to_owned(), Rollout { before, next, ..Rollout::default() })
        };
        let mut all = vec![
            rollout("joined", &json!({}), &first, &first),
            rollout("left", &first, &first, &json!({})),
            rollout("changed against the other config", &first, &first, &second),
        ];
        for field in sample.optional {
            let partial = sample.share_without(1, Some(field));
            all.push(rollout(
                &format!("changed, and the other has no {field}"),
                &first,
                &partial,
                &second,
            ));

            all.push(rollout(
                &format!("joined, and the other has no {field}"),
                &json!({}),
                &partial,
                &first,
            ));
        }
        all
    });
}

#[test]
fn a_revision_of_every_kind_that_fills_the_disk_is_rolled_back_wherever_it_is_cut_short() {
    let mut cases = Cases::default();
    let filler = json!({"services": [{"name": FILLER, "state": "Running"}]});
    for (seed, Sample { name, declare, .. }) in (0..).zip(SAMPLES.iter()) {
        let before = vec![("a", join([declare("a", 1), declare("old", 1)]))];
        let next =
            join([declare("a", 2), declare("new", 1), filler.clone(), failing_health_check()]);
        let rollout = Rollout { before, next, ..Rollout::default() };
        let outcome = rollout.assert_ends_alike(name, &mut cases, (100, seed), &[false]);
        assert!(outcome.is_none_or(|(_, end)| end.is_none()), "{name} is not rolled back");
    }
    cases.assert_all_passed();
}

#[test]
fn a_good_revision_is_confirmed_wherever_it_is_cut_short() {
    assert!(assert_ends_alike(&revision(2, "better")).unwrap()["/srv/app"].contains("app 2"));
}

#[test]
fn a_revision_that_breaks_kubelet_is_rolled_back_wherever_it_is_cut_short() {
    assert_eq!(assert_ends_alike(&revision(2, "bad")), None);
}

#[test]
fn a_revision_that_cuts_the_node_off_is_rolled_back_wherever_it_is_cut_short() {
    let mut second = revision(2, "good");
    let cut = json!({"name": "cut", "run": format!("touch {CUT}"), "revert": format!("rm {CUT}")});
    second["scripts"].as_array_mut().unwrap().push(cut);
    assert_eq!(assert_ends_alike(&second), None);
}

#[test]
fn a_revision_that_breaks_kubelet_at_its_reboot_is_rolled_back_wherever_it_is_cut_short() {
    let mut second = revision(2, "bad");
    second["files"][2]["disruption"] = json!("Reboot");
    second["services"].as_array_mut().unwrap().pop();
    assert_eq!(assert_ends_alike(&second), None);
}

/// Asserts that Revert leaves nothing after a rollback of the sample, with a power cut at every effect.
fn assert_no_cut_leaves_anything(name: &str, rollout: fn(&Sample) -> Rollout) {
    let (mut cases, sample) =
        (Cases::default(), SAMPLES.iter().find(|it| it.name == name).unwrap());
    let mut rollout = rollout(sample);
    rollout.next = join([rollout.next, failing_health_check()]);
    rollout.assert_ends_alike(name, &mut cases, (1, 0), &[true]);
    cases.assert_all_passed();
}

#[test]
fn a_group_that_a_rollback_has_put_back_still_goes_with_its_user() {
    assert_no_cut_leaves_anything("user", |Sample { declare, .. }| Rollout {
        before: vec![("a", declare("old", 1))],
        next: json!({}),
        ..Rollout::default()
    });
}

#[test]
fn an_entry_that_a_rollback_has_put_back_in_a_shared_tree_is_still_reverted() {
    assert_no_cut_leaves_anything("tree", |Sample { declare, .. }| Rollout {
        before: vec![("a", declare(SHARED, 1)), ("b", declare(SHARED, 1))],
        next: declare(SHARED, 2),
        ..Rollout::default()
    });
}

#[test]
fn what_a_failed_rename_leaves_is_reverted_once_the_new_config_drops_it() {
    let mut cases = Cases::default();
    for (sample, end) in
        SAMPLES.iter().flat_map(|it| ["deleted", "dropped", "failed again"].map(|end| (it, end)))
    {
        cases.play(format!("{}, {end}", sample.name), || {
            let (mut node, declared) = (node(), (sample.declare)("old", 1));
            prepare_host(&mut node.host.machine(), false);
            node.tick = Duration::from_millis(500);
            let original = picture(&node);
            node.assign("old", declared.clone());
            node.settle();
            let fails = json!({"healthChecks": [{"name": "up", "run": "test /srv/never", "timeout": "20s"}]});
            for attempt in 0..if end == "failed again" { 2 } else { 1 } {
                node.assign("a", join([declared.clone(), fails.clone()]));
                node.run_for(Duration::from_secs(5));
                if attempt == 0 {
                    node.revert("old");
                }
                assert!(node.run_until(Duration::from_secs(900), is_rolled_back), "{}", node.status());
            }
            if end == "dropped" { node.assign("a", json!({})) } else { node.revert("a") }
            node.settle();
            let mut now = picture(&node);
            // Revert never downgrades a package.
            now.extend(original.clone().into_iter().filter(|it| it.0.starts_with("package ")));
            assert!(now == original, "{}{}", differences(&now, &original), node.status());
        });
    }
    cases.assert_all_passed();
}
