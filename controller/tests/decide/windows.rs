//! What maintenance windows and freezes hold back, and what passes them.

use hostconfig_crds::{host_state::Phase::*, undo::Undo};
use serde_json::{Value, json};

use crate::fixture::{Fixture, NOTHING};

const WAITING: &str = "Reconciling WaitingForWindow";
const DAY: u64 = 86_400;

/// The fixture starts on the first of these days.
fn frozen(mut spec: Value) -> Value {
    spec["freezes"] = json!([{"from": "2026-01-05", "until": "2026-01-06"}]);
    spec
}

/// `v2` has reached `n1` just before the freeze.
fn caught_by_a_freeze(spec: Value) -> Fixture {
    let mut it = Fixture::settled(2, json!({}));
    it.apply("web", "v2", json!({}));
    assert_eq!(it.pass(), ["n1: assign v2"]);
    it.apply("web", "v2", frozen(spec));
    it
}

#[test]
fn a_revision_waits_for_a_window_says_until_when_and_misses_no_deadline() {
    let mut it = Fixture::settled(2, json!({}));
    let windows = json!([{"days": ["Tue"], "start": "00:00", "end": "01:00"}]);
    it.apply("web", "v2", json!({"maintenanceWindows": windows}));
    it.wait(DAY - 3600);
    assert_eq!(it.pass(), NOTHING);
    let note = "waits until 2026-01-06T00:00:00Z, when the next of spec.maintenanceWindows opens";
    assert_eq!(it.verdict("web"), format!("{WAITING}: 0 of 2 nodes ready; n1: {note}"));
    it.wait(3600);
    assert_eq!(it.pass(), ["n1: assign v2"]);
    assert_eq!(it.reason("web"), "Reconciling Progressing");
    it.wait(3600);
    it.report("n1", Ready);
    assert_eq!((it.pass(), it.reason("web")), (vec![], WAITING.into()));
}

#[test]
fn a_freeze_needs_no_window_and_holds_a_revert_but_no_new_node_or_audit() {
    let spec = json!({"removalPolicy": "Revert"});
    let mut it = Fixture::settled(1, spec.clone());
    it.apply("web", "v2", frozen(spec));
    it.apply("audit", "a1", frozen(json!({"mode": "Audit"})));
    assert_eq!(it.pass(), ["n1: audit a1"]);
    let note = "waits until 2026-01-07T00:00:00Z, when spec.freezes has ended";
    assert_eq!(it.status("web").waits[0].message, note);
    it.delete("audit");
    it.join("new", false);
    assert_eq!(it.pass(), ["n1: drop audit", "new: create, assign v1"]);
    it.ask_for_drain("new");
    it.apply("web", "v1", frozen(json!({"removalPolicy": "Revert"})));
    assert_eq!(it.pass(), ["new: drain for web, cordon"]);
    it.report("new", Ready);
    it.pass();

    it.delete("web");
    it.wait(DAY);
    assert_eq!((it.pass(), it.reason("web")), (vec![], WAITING.into()));
    it.wait(DAY);
    assert_eq!(it.pass(), ["n1: revert web"]);
}

#[test]
fn the_fix_for_a_failed_node_and_its_drain_pass_a_freeze_and_a_later_repairs_drain_does_not() {
    let mut it = caught_by_a_freeze(json!({}));
    it.report("n1", Failed);
    it.apply("web", "v3", frozen(json!({})));
    assert_eq!(it.pass(), ["n1: assign v3"]);
    it.ask_for_drain("n1");
    assert_eq!(it.pass(), ["n1: drain for web, cordon"]);
    it.report("n1", Ready);
    assert_eq!(it.pass(), ["n1: end drain, uncordon"]);
    it.ask_for_drain("n1");
    assert_eq!((it.pass(), it.reason("web")), (vec![], WAITING.into()));
}

#[test]
fn a_rollbacks_drain_passes_a_freeze() {
    let mut it = caught_by_a_freeze(json!({}));
    it.report_reason("n1", Failed, "RollingBack");
    it.state("n1", |state| state.reports[0].needs_drain = true);
    assert_eq!(it.pass(), ["n1: drain for web, cordon"]);
}

#[test]
fn a_fix_does_not_wait_for_a_canary_that_waits_for_a_window() {
    let spec =
        frozen(json!({"rollout": {"maxUnavailable": 2, "canary": {"matchLabels": {"c": "1"}}}}));
    let mut it = Fixture::settled(2, json!({}));
    it.label("n1", "c", "1");
    it.report("n2", Failed);
    it.apply("web", "v2", spec);
    assert_eq!(it.pass(), ["n2: assign v2"]);
}

#[test]
fn the_fix_for_a_change_that_has_killed_another_configs_service_passes_a_freeze() {
    let mut it = Fixture::settled(2, json!({}));
    it.apply("update", "u1", json!({}));
    it.pass();
    it.apply("update", "u1", frozen(json!({})));
    it.report_some("n1", &[("web", Failed, "UnitFailed")]);
    it.apply("update", "u2", frozen(json!({})));
    assert_eq!(it.pass(), ["n1: assign u2"]);
    it.report("n1", Ready);
    assert_eq!((it.pass(), it.reason("update")), (vec![], WAITING.into()));
}

#[test]
fn an_undo_and_its_drain_pass_a_freeze() {
    let mut it = caught_by_a_freeze(json!({}));
    it.report("n1", Ready);
    assert_eq!(it.pass(), NOTHING);
    it.config("web", |config| config.undo = Some(Undo { to: "v1".into(), from: "v2".into() }));
    assert_eq!(it.pass(), ["n1: assign v1"]);
    it.ask_for_drain("n1");
    assert_eq!(it.pass(), ["n1: drain for web, cordon"]);
}
