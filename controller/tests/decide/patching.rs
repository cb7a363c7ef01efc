//! Rounds of patching: when they start, and what they freeze.

use hostconfig_crds::{host_state::Phase, updates::UpdateReport};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::fixture::{Fixture, NOTHING};

const DEBIAN: &str = "debian 12 amd64";

impl Fixture {
    fn patching(count: usize, spec: Value) -> Self {
        let mut fixture = Self::new(count);
        fixture.apply("web", "v1", spec);
        fixture.converge();
        fixture
    }

    fn request(&mut self) {
        self.wait(1);
        let now = self.now;
        self.config("web", |config| config.patch_request = Some(now.to_string()));
        self.pass();
    }

    fn answer(&mut self, node: &str, platform: &str, packages: &str) {
        let id = &self.spec(node).scans[0].id;
        let report = json!({"config": "web", "id": id, "platform": platform, "packages": packages});
        let report: UpdateReport = serde_json::from_value(report).expect("a report");
        self.state(node, |state| state.pending = vec![report.into()]);
    }

    fn round(&mut self, packages: &str) -> Vec<String> {
        self.request();
        for node in Vec::from_iter(self.fleet.nodes.items().keys().cloned()) {
            self.answer(&node, DEBIAN, packages);
        }
        self.pass()
    }

    fn finish(&mut self) {
        self.report("n1", Phase::Ready);
        self.converge();
        assert_eq!(self.reason("web"), "Ready Converged");
    }

    fn sets(&self, revision: &str) -> Value {
        json!(self.fleet.revisions.items()[revision].sets)
    }

    fn is_collecting(&self) -> bool {
        self.status("web").updates.as_ref().is_some_and(|it| it.collecting)
    }
}

#[test]
fn a_round_waits_for_every_node_that_can_answer_and_freezes_one_set_for_each_platform() {
    let mut fixture = Fixture::patching(5, json!({"updates": {}}));
    fixture.answer("n1", DEBIAN, "early 1 2");
    assert_eq!(fixture.pass(), NOTHING, "the first scan is for the report alone");
    assert_eq!(fixture.reason("web"), "Ready Converged");

    fixture.wait(600);
    fixture.power("n5", false);
    fixture.request();
    fixture.answer("n1", DEBIAN, "ssl 1 2\nkubelet 1 2 Kubernetes\n--purge 1 2\nany 1 2*");
    fixture.answer("n2", DEBIAN, "ssl 1 3\nlib - 7");
    fixture.answer("n3", DEBIAN, "ssl 1 2");
    assert_eq!(fixture.pass(), NOTHING);
    assert_eq!(
        fixture.verdict("web"),
        "Reconciling CollectingUpdates: waiting for 1 node to report the pending updates"
    );
    fixture.answer("n4", "rocky 9.4 arm64", "ssl 0:1-1 0:5-1");
    assert_eq!(fixture.pass(), ["n1: assign set-1"]);
    assert_eq!(
        fixture.sets("set-1"),
        json!({DEBIAN: {"lib": "7", "ssl": "2"}, "rocky 9.4 arm64": {"ssl": "0:5-1"}})
    );
    let counts = fixture.status("web").updates.clone().unwrap();
    assert_eq!((counts.pending, counts.nodes_pending, counts.nodes_unknown), (5, 4, 1));
}

#[test]
fn a_node_that_never_answers_holds_a_round_up_for_a_quarter_of_an_hour() {
    let mut fixture = Fixture::patching(2, json!({"updates": {}}));
    fixture.request();
    fixture.answer("n1", DEBIAN, "ssl 1 2");
    fixture.wait(899);
    assert_eq!(fixture.pass(), NOTHING);
    fixture.wait(1);
    assert_eq!(fixture.pass(), ["n1: assign set-1"]);
}

#[test]
fn sets_add_up_so_that_a_new_node_gets_all_of_the_last_that_finished() {
    let mut fixture = Fixture::patching(2, json!({"updates": {}}));
    fixture.round("ssl 1 2");
    fixture.finish();
    assert_eq!(fixture.round(""), NOTHING, "with nothing pending there is no new revision");
    assert_eq!(fixture.round("curl 1 2"), ["n1: assign set-2"]);
    assert_eq!(fixture.sets("set-2"), json!({DEBIAN: {"curl": "2", "ssl": "2"}}));
    fixture.join("n3", false);
    assert_eq!(fixture.pass(), ["n3: create, assign set-1", "n3: settings"]);
}

#[test]
fn a_request_waits_for_a_rollout_unless_that_is_halted_and_then_drops_the_bad_set() {
    let mut fixture = Fixture::patching(2, json!({"updates": {}}));
    fixture.round("ssl 1 2");
    fixture.request();
    assert!(!fixture.is_collecting());

    fixture.report("n1", Phase::Failed);
    fixture.pass();
    assert!(fixture.is_collecting());
    fixture.answer("n1", DEBIAN, "curl 1 2");
    fixture.answer("n2", DEBIAN, "curl 1 2");
    assert_eq!(fixture.pass(), ["n1: assign set-2"]);
    assert_eq!(fixture.sets("set-2"), json!({DEBIAN: {"curl": "2"}}));
}

#[test]
fn a_version_that_has_gone_is_not_carried_into_the_next_set() {
    let mut fixture = Fixture::patching(1, json!({"updates": {}}));
    fixture.round("ssl 1 2");
    fixture.finish();
    fixture.report_reason("n1", Phase::Failed, "VersionNotFound");
    fixture.state("n1", |state| {
        state.reports[0].cause.as_mut().unwrap().resource = Some("updates:packages".into())
    });
    fixture.round("curl 1 2");
    assert_eq!(fixture.sets("set-2"), json!({DEBIAN: {"curl": "2"}}));
}

#[test]
fn an_audit_reports_and_freezes_nothing_and_a_pause_puts_a_round_off() {
    let mut fixture = Fixture::patching(2, json!({"mode": "Audit", "updates": {}}));
    assert_eq!(fixture.round("ssl 1 2"), NOTHING);
    assert_eq!(fixture.reason("web"), "Ready Audited");
    assert_eq!(fixture.status("web").nodes.as_ref().unwrap().drifted, 2);
    assert_eq!(fixture.status("web").updates.as_ref().unwrap().frozen_in, None);

    fixture.apply("web", "v1", json!({"mode": "Audit", "suspend": true, "updates": {}}));
    fixture.request();
    assert!(!fixture.is_collecting());
    fixture.apply("web", "v1", json!({"mode": "Audit", "updates": {}}));
    fixture.pass();
    assert!(fixture.is_collecting());
}

#[test]
fn an_older_agent_is_sent_no_scan_and_a_config_without_updates_takes_its_scans_back() {
    let mut fixture = Fixture::new(2);
    fixture.downgrade_agent("n2");
    fixture.apply("web", "v1", json!({"updates": {}}));
    fixture.converge();
    assert_eq!(["n1", "n2"].map(|node| fixture.spec(node).scans.len()), [1, 0]);
    fixture.apply("web", "v2", json!({}));
    fixture.converge();
    assert!(fixture.spec("n1").scans.is_empty() && fixture.status("web").updates.is_none());
}

/// The controller restarts before each pass, and is `down` between those hours from the start.
fn ticks(from: &str, down: std::ops::Range<u64>) -> Vec<String> {
    let mut fixture = Fixture::patching(1, json!({"updates": {}}));
    fixture.now = from.parse::<Timestamp>().expect("a time");
    fixture.apply(
        "web",
        "v1",
        json!({"updates": {"schedule": "30 2 * * *", "timeZone": "Europe/Berlin"}}),
    );
    let mut ticks = Vec::new();
    for step in 0..3 * 24 * 6 {
        if !down.contains(&(step / 6)) {
            fixture.restart_controller();
            fixture.pass();
        }
        if fixture.is_collecting() {
            ticks.push(fixture.now.strftime("%d %H:%M").to_string());
            fixture.answer("n1", DEBIAN, "");
            fixture.pass();
        }
        fixture.wait(600);
    }
    ticks
}

#[test]
fn a_schedule_fires_once_a_night_across_daylight_saving_and_restarts() {
    assert_eq!(ticks("2026-03-28T00:00:00Z", 0..0), ["28 01:30", "29 01:30", "30 00:30"]);
    assert_eq!(ticks("2026-10-24T00:00:00Z", 0..0), ["24 00:30", "25 00:30", "26 01:30"]);
    // Back in the hour that is repeated, and before its half past.
    assert_eq!(ticks("2026-10-24T00:00:00Z", 23..25), ["24 00:30", "25 01:00", "26 01:30"]);
    assert_eq!(
        ticks("2026-10-24T00:00:00Z", 1..60),
        ["24 00:30", "26 12:00"],
        "missed ticks come as one"
    );
}

#[test]
fn reboots_that_hosts_ask_for_keep_the_budget_and_never_put_a_node_ahead_of_the_canary() {
    let rollout = json!({"maxUnavailable": 2, "canary": {"matchLabels": {"canary": "yes"}}});
    let mut fixture = Fixture::patching(5, json!({"updates": {}, "rollout": rollout}));
    fixture.label("n5", "canary", "yes");
    fixture.limits.concurrent = 5;
    ["n1", "n2", "n3", "n4"].into_iter().for_each(|node| fixture.ask_for_drain(node));
    assert_eq!(fixture.pass(), ["n1: drain for web, cordon", "n2: drain for web, cordon"]);
    assert_eq!(
        fixture.status("web").waits[2].message,
        "waits for its turn, as at most 2 may change at once (rollout.maxUnavailable)"
    );

    fixture.report("n1", Phase::Ready);
    fixture.report("n2", Phase::Ready);
    let closed = json!([{"start": "12:00", "end": "13:00"}]);
    fixture.apply(
        "web",
        "v1",
        json!({"updates": {}, "rollout": rollout, "maintenanceWindows": closed}),
    );
    assert_eq!(fixture.pass(), ["n1: end drain, uncordon", "n2: end drain, uncordon"]);
    fixture.limits.concurrent = 0;
    fixture.wait(12 * 3600);
    assert_eq!(fixture.round("ssl 1 2"), ["n5: assign set-1"]);
}

#[test]
fn a_round_waits_for_a_window_unless_it_is_the_fix_for_a_halted_rollout() {
    let windows = json!([{"start": "12:00", "end": "13:00"}]);
    let mut fixture = Fixture::patching(2, json!({"updates": {}}));
    fixture.apply("web", "v1", json!({"updates": {}, "maintenanceWindows": windows}));
    fixture.request();
    assert_eq!(
        fixture.verdict("web"),
        "Reconciling WaitingForWindow: a round of patching waits until 2026-01-05T12:00:00Z, \
         when the next of spec.maintenanceWindows opens"
    );
    fixture.wait(12 * 3600);
    fixture.pass();
    assert!(fixture.is_collecting());
    ["n1", "n2"].into_iter().for_each(|node| fixture.answer(node, DEBIAN, "ssl 1 2"));
    assert_eq!(fixture.pass(), ["n1: assign set-1"]);
    fixture.report("n1", Phase::Failed);
    fixture.wait(3600);
    assert_eq!(fixture.round("ssl 1 3"), ["n1: assign set-2"]);
}

#[test]
fn a_node_that_cannot_tell_what_it_lacks_keeps_the_config_from_being_ready() {
    let mut it = Fixture::patching(2, json!({"updates": {}}));
    it.answer("n2", DEBIAN, "");
    it.state("n2", |state| state.pending[0].problem = Some("no feed".into()));
    it.pass();
    assert_eq!(
        it.verdict("web"),
        "Reconciling UpdatesUnknown: 1 node may lack updates; n2: no feed"
    );
    it.answer("n2", DEBIAN, "");
    it.pass();
    assert_eq!(it.reason("web"), "Ready Converged");
}

#[test]
fn a_set_from_a_config_map_is_never_frozen_anew_and_must_cover_each_platform() {
    let from = json!({"configMapKeyRef": {"name": "set", "key": "set"}});
    let mut it = Fixture::patching(1, json!({"updates": {"setFrom": from}}));
    assert_eq!(it.spec("n1").scans[0].purpose, hostconfig_crds::updates::ScanPurpose::Round);
    assert_eq!(it.round("ssl 1 2"), NOTHING);
    assert!(it.verdict("web").contains("setFrom has no set for debian 12 amd64"));
}
