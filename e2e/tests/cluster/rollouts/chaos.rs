//! Seeded faults during rollouts, edits, rollbacks and patching, judged by what the hosts themselves logged.
//!
//! `FAULTS` sets how many, and `SEED` which.

use std::{
    collections::{BTreeMap, BTreeSet},
    thread::sleep,
    time::Duration,
};

use hostconfig_e2e::{Cluster, GUARD_TRACES, Host, eventually_eq, eventually_within, setting};
use serde_json::json;

use super::{
    assorted::Assorted,
    faults::{Fault, Havoc, RECOVERY},
    guarded::Guarded,
    patched::Patched,
    scenario::drain_marks,
};
use crate::config::{Config, condition, items};

const FAULTS_A_ROUND: usize = 10;
const LINES: usize = 2000;

/// A config that logs when each of its changes begins and ends, and what its service reads.
struct Logged<'a> {
    config: Config<'a>,
    drains: bool,
    generation: usize,
}

impl Logged<'_> {
    fn edit(&mut self) {
        self.generation += 1;
        let (name, generation, file) = (&self.config.name, self.generation, self.file());
        let log = |event: &str| format!("echo $(date +%s%N) {event} >>/var/log/{name}");
        let unit = format!(
            "[Install]\nWantedBy=multi-user.target\n[Service]\nExecStart=/bin/sleep infinity\n\
             ExecStartPre=/bin/sh -c 'uniq -c {file} >>/var/log/{name}.read'\n"
        );
        let mut begin = json!({"name": "begin", "run": log(&generation.to_string())});
        if self.drains {
            begin["disruption"] = json!("Drain");
        }
        let content = format!("{generation}\n").repeat(LINES);
        // The check also runs before the change, and after the changes of other configs.
        let has_read = format!("tail -n 1 /var/log/{name}.read | grep -q ' {generation}$'");
        let end = format!("if {has_read}; then {}; fi", log("end"));
        self.config.roll_out(json!({
            "scripts": [begin],
            "files": [
                {"path": file, "content": content, "requires": [{"script": "begin"}]},
                {"path": format!("/etc/systemd/system/{name}.service"), "content": unit},
            ],
            "services": [
                {"name": name, "state": "Running", "enabled": true, "restartOn": [{"file": file}]},
            ],
            "healthChecks": [{"name": "end", "run": end}],
        }));
    }

    fn file(&self) -> String {
        format!("/srv/small/{}", self.config.name)
    }

    fn wait_ready(&mut self, cluster: &Cluster) {
        eventually_within(RECOVERY, "the rollout ends", || {
            let object = cluster.try_object("hostconfig", &self.config.name)?;
            let ready = condition(&object, "Ready");
            if ready["observedGeneration"] != object["metadata"]["generation"] {
                return Err("the edit has not been seen".to_owned());
            }
            // By design, a script that a reboot cut short waits for its user.
            if items(&object["status"]["failures"]).iter().any(|it| it["reason"] == "Interrupted") {
                self.edit();
            }
            let everywhere = ready["status"] == "True" && object["status"]["summary"] == "3/3";
            if everywhere { Ok(()) } else { Err(object["status"].to_string()) }
        });
    }

    fn assert_sound(&self, nodes: &[Host]) {
        let (name, whole) = (&self.config.name, format!("{LINES} {}", self.generation));
        let mut events = Vec::new();
        for node in nodes {
            let on = format!("{name} on {}", node.name());
            assert_eq!(node.sh(&format!("uniq -c {}", self.file())).trim(), whole, "{on}");
            let read = node.read(&format!("/var/log/{name}.read"));
            let read: Vec<&str> = read.lines().map(str::trim).collect();
            assert_eq!(read.last(), Some(&whole.as_str()), "a restart was lost: {on}");
            let is_whole = |line: &&str| line.starts_with(&format!("{LINES} "));
            assert!(read.iter().all(is_whole), "a file was partial: {on}: {read:?}");
            for line in node.read(&format!("/var/log/{name}")).lines() {
                let (time, event) = line.split_once(' ').unwrap();
                events.push((time.parse::<u128>().unwrap(), node.name(), event.to_owned()));
            }
        }
        // The nodes share one clock.
        events.sort();
        let (mut changing, mut begun) = (BTreeSet::new(), BTreeSet::new());
        for (_, node, event) in &events {
            if event == "end" {
                changing.remove(node);
            } else {
                assert!(begun.insert((node, event)), "{name}: {node} ran script {event} twice");
                changing.insert(node);
                assert_eq!(changing.len(), 1, "{name} is over budget at {event}: {events:?}");
            }
        }
    }

    fn assert_gone(&self, cluster: &Cluster) {
        let name = &self.config.name;
        self.config.roll_out(json!({}));
        self.config.wait_ready();
        self.config.delete();
        for node in cluster.nodes() {
            assert!(!node.exists(&self.file()), "{name} is still on {}", node.name());
            assert_eq!(node.unit_property(name, "ActiveState"), "inactive");
        }
    }
}

fn assert_nothing_left(cluster: &Cluster) {
    for node in cluster.nodes() {
        eventually_eq("no cordon or taint is left", (vec![], json!(null)), || {
            let mut object = cluster.object("node", node.name());
            (drain_marks(&object), object["spec"]["taints"].take())
        });
        eventually_eq("no job or staged file is left", "", || {
            node.sh("systemctl list-units --all --no-legend 'hostconfig-*'
                find /run/hostconfig/jobs /var/lib/hostconfig/staging -mindepth 1 || true
                find /srv -path '/srv/small/.*'")
        });
        eventually_eq("no guard is left", "", || node.sh(GUARD_TRACES));
    }
}

#[test]
fn faults_during_rollouts_lose_nothing_repeat_nothing_and_break_no_budget() {
    let cluster = Cluster::get();
    cluster.remove_node(&cluster.node(3));
    cluster.agent_pod(&cluster.add_node("node-3", &["--small-disk"]));
    let mut random = fastrand::Rng::with_seed(setting("SEED", 1));
    let mut configs = [("budgeted", false), ("drained", true)].map(|(prefix, drains)| Logged {
        config: Config::everywhere(&cluster, prefix),
        drains,
        generation: 0,
    });
    let mut guarded = Guarded::start(&cluster);
    let (mut assorted, mut patched) = (Assorted::start(&cluster), Patched::start(&cluster));
    let (mut havoc, mut tally) = (Havoc::new(&cluster), BTreeMap::<Fault, usize>::new());

    for _ in 0..setting("FAULTS", FAULTS_A_ROUND).div_ceil(FAULTS_A_ROUND) {
        patched.begin_round();
        configs.iter_mut().for_each(Logged::edit);
        assorted.edit();
        guarded.edit(false);
        for fault in Fault::round(&mut random) {
            if havoc.api_is_up() && random.u8(..3) == 0 {
                configs[random.usize(..2)].edit();
            }
            if havoc.api_is_up() && random.u8(..5) == 0 {
                guarded.edit(random.bool());
            }
            if havoc.api_is_up() && random.u8(..4) == 0 {
                assorted.edit();
            }
            // No wait for anything: it moves the fault to another point of the rollout.
            sleep(Duration::from_millis(random.u64(..2500)));
            havoc.inject(fault, random.usize(1..=3));
            havoc.heal_all_but(random.usize(..=2));
            *tally.entry(fault).or_default() += 1;
        }
        havoc.heal_all_but(0);
        guarded.assert_it_rolls_back_and_heals();
        configs.iter_mut().for_each(|config| config.wait_ready(&cluster));
        configs.iter().for_each(|config| config.assert_sound(&cluster.nodes()));
        patched.assert_round_ends();
        assorted.assert_it_converges(&cluster);
        cluster.nodes().iter().for_each(|node| cluster.wait_node_ready(node, "True"));
        assert_nothing_left(&cluster);
        let (faults, rollbacks) = (tally.values().sum::<usize>(), guarded.rollbacks());
        println!("sound after {faults} faults and {rollbacks} rollbacks: {tally:?}");
    }
    configs.iter().for_each(|config| config.assert_gone(&cluster));
    assorted.assert_it_reverts(&cluster);
    patched.end();
    assert_nothing_left(&cluster);
    cluster.fresh_node(3);
}
