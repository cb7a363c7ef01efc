//! Agents that are gone, and those that are only being replaced.

use hostconfig_controller::{
    decide::Plan,
    fleet::{AgentPod, Agents, Change, Eviction, Meta},
};
use hostconfig_crds::host_state::Phase::*;
use serde_json::{Value, json};

use crate::{
    fixture::{Fixture, NOTHING},
    objects::seconds,
};

const DOWN: &str = "Reconciling AgentDown";
const READY: &str = "Ready Converged";

impl Fixture {
    fn with_pods(count: usize, spec: Value) -> Self {
        let mut it = Self::settled(count, spec);
        it.fleet.agents.namespace = "ops".into();
        (1..=count).for_each(|number| it.pod(&format!("n{number}"), true, false));
        it
    }

    fn pod(&mut self, node: &str, ready: bool, restarted: bool) {
        let meta = Meta { uid: format!("{} {ready}", self.now), ..Meta::default() };
        let pod =
            AgentPod { meta, node: node.into(), ready, since: self.now, restarted, failed: false };
        self.fleet.agents.pods.update(Change::Seen(format!("pod-{node}"), pod), self.now);
        self.after(0);
    }

    fn delete_pod(&mut self, node: &str) {
        self.fleet.agents.pods.update(Change::Answered(format!("pod-{node}"), None), self.now);
        self.after(0);
    }

    /// The reason of `web` after this many seconds.
    fn after(&mut self, count: u64) -> String {
        self.wait(count);
        self.fleet.agents.review(&self.fleet.nodes, &self.fleet.configs, self.now);
        self.pass();
        self.reason("web")
    }

    fn new_leader(&mut self) {
        let pods = std::mem::take(&mut self.fleet.agents.pods);
        self.fleet.agents = Agents::default();
        (self.fleet.agents.namespace, self.fleet.agents.pods) = ("ops".into(), pods);
        self.restart_controller();
    }

    fn has(&self, node: &str) -> &str {
        &self.spec(node).assignments[0].revision
    }
}

#[test]
fn a_minute_without_an_agent_makes_the_node_unknown_and_the_config_not_ready() {
    for mode in ["Enforce", "Audit"] {
        let mut it = Fixture::with_pods(3, json!({"mode": mode}));
        let before = it.status("web").clone();
        it.pod("n2", false, true);
        it.delete_pod("n3");
        assert_eq!(it.plan(), Plan { wake: Some(it.now + seconds(60)), ..Plan::default() });
        it.after(59);
        assert_eq!(it.status("web"), &before);
        assert_eq!(it.after(1), DOWN);
        let status = it.status("web");
        assert_eq!(status.nodes.as_ref().map(|it| (it.ready, it.unknown)), Some((1, 2)));
        assert!(it.verdict("web").ends_with("see: kubectl -n ops describe pod pod-n2"));
        assert!(status.waits[1].message.contains("it has no pod; restore the DaemonSet"));
        assert_eq!(it.plan(), Plan::default(), "nothing more is written");

        it.pod("n2", true, false);
        it.pod("n3", true, false);
        assert_eq!(it.status("web").nodes, before.nodes);
    }
}

#[test]
fn pods_that_are_replaced_in_time_write_nothing_even_under_a_new_leader() {
    let mut it = Fixture::with_pods(1, json!({"readyLabel": "ok", "rollout": {}}));
    for _ in 0..3 {
        it.delete_pod("n1");
        assert_eq!(it.after(20), READY);
        it.new_leader();
        assert_eq!(it.after(20), READY);
        it.pod("n1", false, false);
        assert_eq!(it.after(15), READY);
        it.pod("n1", true, false);
    }
    assert_eq!(it.plan(), Plan::default());
}

#[test]
fn neither_new_pods_nor_a_crash_loops_moments_of_readiness_restart_the_clock() {
    let mut it = Fixture::with_pods(1, json!({}));
    it.delete_pod("n1");
    it.after(20);
    it.pod("n1", false, false);
    it.after(20);
    it.pod("n1", true, true);
    it.after(3);
    it.pod("n1", false, true);
    assert_eq!(it.after(17), DOWN);
    it.pod("n1", true, true);
    assert_eq!(it.after(9), DOWN);
    assert_eq!(it.after(1), READY);
}

#[test]
fn a_new_leader_keeps_the_verdict_and_the_time_that_a_pod_shows() {
    let mut it = Fixture::with_pods(8, json!({}));
    (1..=8).for_each(|number| it.delete_pod(&format!("n{number}")));
    assert_eq!(it.after(60), DOWN);
    let before = it.status("web").clone();
    it.new_leader();
    it.after(0);
    assert_eq!(it.status("web"), &before);

    let mut it = Fixture::with_pods(1, json!({}));
    it.pod("n1", false, true);
    it.after(50);
    it.new_leader();
    assert_eq!([it.after(0), it.after(10)], [READY, DOWN]);
}

#[test]
fn a_node_that_is_down_is_skipped_and_its_agent_has_a_minute_from_its_return() {
    let mut it = Fixture::with_pods(2, json!({}));
    it.power("n1", false);
    it.pod("n1", false, true);
    assert_eq!(it.after(3600), READY);
    it.power("n1", true);
    assert_eq!([it.after(59), it.after(1)], [READY, DOWN]);
}

#[test]
fn a_planned_reboot_keeps_its_own_reason_until_it_has_taken_too_long() {
    let mut it = Fixture::with_pods(1, json!({}));
    it.ask_for_drain("n1");
    it.pass();
    it.evicted("n1", Eviction::Done);
    it.pass();
    it.report_reason("n1", Waiting, "Rebooting");
    it.pod("n1", false, false);
    assert_eq!(it.after(120), "Reconciling Progressing");
    it.power("n1", false);
    assert_eq!(it.after(600), "Reconciling NodeDown");
    it.power("n1", true);
    assert_eq!(it.after(300), DOWN);
}

#[test]
fn a_rollout_goes_round_a_dead_agent_and_is_not_ready_without_it() {
    let mut it = Fixture::with_pods(2, json!({}));
    it.delete_pod("n1");
    it.apply("web", "v2", json!({}));
    assert_eq!(it.pass(), ["n2: assign v2"]);
    it.report("n2", Ready);
    assert_eq!((it.after(60).as_str(), it.has("n1")), (DOWN, "v1"));
    it.pod("n1", true, false);
    assert_eq!(it.has("n1"), "v2");
}

#[test]
fn a_dead_agents_ready_ends_no_soak_and_frees_no_slot() {
    let mut it = Fixture::with_pods(2, json!({}));
    it.apply("web", "v2", json!({"rollout": {"minReady": "30s"}}));
    it.pass();
    it.report("n1", Ready);
    it.pod("n1", false, true);
    assert_eq!((it.after(40).as_str(), it.has("n2")), ("Reconciling WaitingForMinReady", "v1"));
    assert_eq!((it.after(600).as_str(), it.has("n2")), (DOWN, "v1"));
    it.apply("web", "v3", json!({}));
    assert_eq!(it.pass(), ["n2: assign v3"]);
}

#[test]
fn a_failed_node_with_a_dead_agent_stays_failed_and_does_not_keep_the_fix_from_the_rest() {
    let mut it = Fixture::with_pods(2, json!({}));
    it.report("n1", Failed);
    it.delete_pod("n1");
    assert_eq!(it.after(60), "Stalled RolloutHalted");
    assert!(it.verdict("web").contains("its agent is down"));
    it.apply("web", "v2", json!({}));
    assert_eq!(it.pass(), ["n1: assign v2"]);
    assert_eq!((it.after(30).as_str(), it.has("n2")), (DOWN, "v2"));
}

#[test]
fn no_node_is_drained_for_a_dead_agent_and_a_deletion_waits_for_it() {
    let mut it = Fixture::with_pods(1, json!({"removalPolicy": "Revert"}));
    it.delete_pod("n1");
    it.after(60);
    it.ask_for_drain("n1");
    assert_eq!(it.pass(), NOTHING);
    it.delete("web");
    assert_eq!(it.after(10), DOWN);
}
