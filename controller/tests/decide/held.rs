//! A drained node returns to service only when every config that was Ready before the drain is Ready again.

use hostconfig_controller::fleet::Eviction;
use hostconfig_crds::{PAUSED_ANNOTATION, host_state::Phase::*};
use serde_json::json;

use crate::fixture::Fixture;

/// The drained change of `update` is Ready on `n1`, and has killed the service of `web`.
fn held() -> Fixture {
    let mut it = Fixture::settled(2, json!({}));
    it.apply("update", "u1", json!({}));
    it.pass();
    it.report_some("n1", &[("update", Waiting, "WaitingForDrain")]);
    it.pass();
    it.evicted("n1", Eviction::Done);
    assert_eq!(it.pass(), ["n1: grant update"]);
    it.wait(20);
    it.report_some("n1", &[("web", Failed, "UnitFailed")]);
    it.pass();
    it
}

fn is_cordoned(it: &Fixture) -> bool {
    it.fleet.nodes.items()["n1"].cordoned
}

#[test]
fn nothing_that_mends_nothing_lifts_the_cordon() {
    let actions: [fn(&mut Fixture); 8] = [
        |it| it.apply("web", "v2", json!({})),
        |it| it.apply("web", "v1", json!({"suspend": true})),
        |it| it.apply("web", "v1", json!({"mode": "Audit"})),
        |it| it.apply("update", "u2", json!({})),
        |it| it.delete("update"),
        |it| it.config("web", |config| config.retry = Some("now".into())),
        |it| {
            it.node("n1", |node| {
                _ = node.annotations.insert(PAUSED_ANNOTATION.into(), "web".into())
            })
        },
        Fixture::restart_controller,
    ];
    for (number, action) in actions.into_iter().enumerate() {
        let mut it = held();
        it.wait(5);
        action(&mut it);
        it.pass();
        for phase in [Applying, Paused, Retrying, Conflict, Waiting, Failed] {
            it.wait(5);
            it.report_some("n1", &[("web", phase, "UnitFailed")]);
            it.pass();
            it.restart_controller();
            it.pass();
            assert!(is_cordoned(&it), "action {number}, {phase:?}");
        }
        it.report("n1", Ready);
        it.pass();
        assert!(!is_cordoned(&it), "action {number}");
    }
}

#[test]
fn an_audit_that_finds_the_service_dead_holds_the_node_and_deleting_the_config_frees_it() {
    let mut it = held();
    it.apply("web", "v1", json!({"mode": "Audit"}));
    it.pass();
    it.report_with("n1", |report| (report.phase, report.drifted) = (Ready, report.config == "web"));
    it.pass();
    assert!(is_cordoned(&it));
    it.delete("web");
    it.pass();
    it.report("n1", Ready);
    it.pass();
    assert!(!is_cordoned(&it));
}

#[test]
fn both_configs_say_why_the_node_is_held_and_the_bad_change_goes_no_further() {
    let mut it = held();
    it.apply("web", "v2", json!({}));
    assert_eq!(it.pass(), ["n1: assign v2"]);
    it.report_some("n1", &[("web", Failed, "UnitFailed")]);
    it.pass();
    assert!(it.spec("n2").assignment("update").is_none());
    assert!(it.verdict("update").contains("stays cordoned until config web is Ready there too"));
    let failure = &it.status("web").failures[0];
    assert_eq!(failure.suspects, ["update"]);
    assert!(failure.message.ends_with("is Ready there, or is taken off the node"), "{failure:?}");
}
