//! The soak, zones, gates, and pods that are waited for.

use hostconfig_controller::fleet::Eviction;
use hostconfig_crds::{host_state::Phase, values::Duration};
use serde_json::{Value, json};

use crate::fixture::{Fixture, NOTHING};

/// With n2 as the canary, Ready at v2 since just now.
fn soaking() -> Fixture {
    let spec =
        json!({"rollout": {"canary": {"matchLabels": {"canary": "yes"}}, "canarySoak": "1h"}});
    let mut fixture = Fixture::settled(3, spec.clone());
    fixture.label("n2", "canary", "yes");
    fixture.upgrade_agent("n2");
    fixture.apply("web", "v2", spec);
    assert_eq!(fixture.pass(), ["n2: assign v2"]);
    fixture.report("n2", Phase::Ready);
    assert_eq!(fixture.pass(), NOTHING);
    fixture
}

#[test]
fn the_others_wait_out_the_soak_once_while_the_canary_is_watched_closely() {
    let mut fixture = soaking();
    let settings = |fixture: &Fixture| {
        fixture.spec("n2").assignments.iter().map(|it| (it.soaking, it.interval)).next()
    };
    assert_eq!(settings(&fixture), Some((true, Some(Duration::from_secs(60)))));
    assert_eq!(
        fixture.verdict("web"),
        "Reconciling CanarySoaking: 1 of 3 nodes ready; n1: waits while the canaries soak, until 2026-01-05T01:10:10Z (rollout.canarySoak)"
    );
    fixture.wait(3599);
    fixture.restart_controller();
    assert_eq!(fixture.pass(), NOTHING);
    fixture.wait(1);
    assert_eq!(fixture.pass(), ["n1: assign v2", "n2: settings"]);
    assert_eq!(settings(&fixture), Some((false, None)));

    fixture.report("n2", Phase::Applying);
    fixture.report("n2", Phase::Ready);
    fixture.report("n1", Phase::Ready);
    assert_eq!(fixture.pass(), ["n3: assign v2"]);
}

#[test]
fn a_canary_that_fails_or_goes_down_in_the_soak_halts_and_starts_it_afresh() {
    for goes_down in [false, true] {
        let mut fixture = soaking();
        fixture.wait(3000);
        if goes_down {
            fixture.power("n2", false)
        } else {
            fixture.report("n2", Phase::Failed)
        }
        fixture.wait(3000);
        assert_eq!(fixture.pass(), NOTHING);
        assert_eq!(fixture.reason("web"), "Stalled RolloutHalted");

        fixture.power("n2", true);
        fixture.report("n2", Phase::Ready);
        fixture.wait(3599);
        assert_eq!(fixture.pass(), NOTHING, "{goes_down}");
        fixture.wait(1);
        assert_eq!(fixture.pass()[0], "n1: assign v2");
    }
}

fn zoned(zones: &[&str]) -> (Fixture, Value) {
    let spec = json!({"rollout": {"maxUnavailable": "100%", "topologyKey": "zone"}});
    let mut fixture = Fixture::settled(zones.len(), spec.clone());
    fixture.limits.concurrent = zones.len();
    for (at, zone) in zones.iter().enumerate().filter(|(_, zone)| !zone.is_empty()) {
        fixture.label(&format!("n{}", at + 1), "zone", zone);
    }
    (fixture, spec)
}

#[test]
fn zones_go_in_name_order_with_unlabelled_nodes_last() {
    let (mut fixture, spec) = zoned(&["", "b", "a", "b", "a"]);
    fixture.apply("web", "v2", spec);
    for wave in [&["n3"][..], &["n5"], &["n2", "n4"], &["n1"]] {
        assert_eq!(
            fixture.pass(),
            Vec::from_iter(wave.iter().map(|node| format!("{node}: assign v2")))
        );
        if wave == ["n5"] {
            assert_eq!(
                fixture.status("web").waits[1].message,
                "waits until the nodes of \"a\" are finished (rollout.topologyKey)"
            );
        }
        wave.iter().for_each(|node| fixture.report(node, Phase::Ready));
    }
}

#[test]
fn drains_for_drift_keep_to_one_zone_too() {
    let (mut fixture, _) = zoned(&["b", "a", "a"]);
    ["n1", "n2", "n3"].into_iter().for_each(|node| fixture.ask_for_drain(node));
    assert_eq!(fixture.pass(), ["n2: drain for web, cordon", "n3: drain for web, cordon"]);
    assert_eq!(fixture.status("web").waits[2].reason, "WaitingForZone");
}

fn gated() -> Value {
    json!({"rollout": {"gates": [{"name": "ceph", "apiVersion": "v1", "kind": "Pod", "expr": "object.ok"}]}})
}

#[test]
fn a_closed_gate_admits_and_drains_nothing_and_says_so() {
    let mut fixture = Fixture::settled(2, gated());
    fixture.closed_gate = Some("gate ceph is closed: it is sick".into());
    fixture.apply("web", "v2", gated());
    assert_eq!(fixture.pass(), NOTHING);
    let closed =
        "Reconciling WaitingForGate: 0 of 2 nodes ready; n1: gate ceph is closed: it is sick";
    assert_eq!(fixture.verdict("web"), closed);

    let sick = fixture.closed_gate.take();
    assert_eq!(fixture.pass(), ["n1: assign v2"]);
    fixture.closed_gate = sick;
    fixture.ask_for_drain("n1");
    assert_eq!(fixture.pass(), NOTHING, "a reading serves once");
    assert_eq!(fixture.verdict("web"), closed);
    fixture.closed_gate = None;
    assert_eq!(fixture.pass(), ["n1: drain for web, cordon"]);
}

#[test]
fn a_gate_is_not_read_at_rest_and_keeps_neither_a_fix_nor_a_new_node_waiting() {
    let mut fixture = Fixture::settled(2, gated());
    assert_eq!(fixture.plan().gates, NOTHING);
    fixture.apply("web", "v2", gated());
    fixture.pass();
    fixture.closed_gate = Some("the failed node has closed it".into());
    fixture.report("n1", Phase::Failed);
    fixture.apply("web", "v3", gated());
    fixture.join("n3", true);
    assert_eq!(fixture.pass(), ["n1: assign v3", "n3: create, assign v1"]);
}

#[test]
fn the_wait_for_a_pod_does_not_count_toward_the_timeout_of_its_drain() {
    let mut fixture = Fixture::settled(1, json!({}));
    fixture.ask_for_drain("n1");
    fixture.pass();
    fixture.evicted("n1", Eviction::Awaiting("waits for pod ml/train".into()));
    fixture.wait(86_400);
    assert_eq!(fixture.pass(), NOTHING);
    assert_eq!(fixture.reason("web"), "Reconciling WaitingForPods");

    fixture.fleet.waited_until.insert("n1".into(), fixture.now);
    fixture.evicted("n1", Eviction::Blocked("a budget".into()));
    fixture.wait(59);
    assert_eq!(fixture.pass(), NOTHING);
    fixture.wait(1);
    assert_eq!(fixture.pass(), ["n1: end drain, uncordon"]);
}
