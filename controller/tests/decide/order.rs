//! `rollout.after`: `prod`, on `n2` and `n3`, follows `staging`, on `n1`.

use hostconfig_crds::{config_status::FleetReason, host_state::Phase, undo::Undo};
use serde_json::{Value, json};

use crate::fixture::{Fixture, NOTHING};

fn staging() -> Value {
    json!({"nodeSelector": {"matchLabels": {"pool": "staging"}}})
}

fn prod() -> Value {
    json!({"rollout": {"after": [{"name": "staging"}]}})
}

fn converged() -> Fixture {
    let mut fixture = Fixture::new(3);
    fixture.label("n1", "pool", "staging");
    fixture.apply("staging", "s1", staging());
    fixture.apply("prod", "p1", prod());
    fixture.wait(10);
    fixture.converge();
    fixture.wait(600);
    fixture
}

fn pass_later(fixture: &mut Fixture) -> Vec<String> {
    fixture.wait(10);
    fixture.pass()
}

#[test]
fn the_order_holds_when_the_earlier_configs_edit_arrives_a_moment_later() {
    let mut fixture = converged();
    fixture.apply("prod", "p2", prod());
    assert_eq!(fixture.pass(), NOTHING);
    fixture.wait(2);
    fixture.apply("staging", "s2", staging());
    assert_eq!(pass_later(&mut fixture), ["n1: assign s2"]);
    assert_eq!(
        fixture.verdict("prod"),
        "Reconciling WaitingForConfig: 0 of 2 nodes ready; n2: waits for config staging (rollout.after), which has not finished on all its nodes; see: kubectl hostconfig status staging"
    );
    fixture.report("n1", Phase::Ready);
    assert_eq!(fixture.pass(), ["n2: assign p2"]);

    fixture.apply("staging", "s3", staging());
    fixture.report("n2", Phase::Ready);
    assert_eq!(fixture.pass(), ["n1: assign s3"]);
}

#[test]
fn a_config_that_cannot_finish_is_named_with_the_cause() {
    let expect = |words: &str, spoil: &dyn Fn(&mut Fixture)| {
        let mut fixture = converged();
        spoil(&mut fixture);
        fixture.apply("prod", "p2", prod());
        assert!(!pass_later(&mut fixture).iter().any(|it| it.contains("p2")), "{words}");
        assert!(fixture.verdict("prod").contains(words), "{}", fixture.verdict("prod"));
    };
    let with = |field: &str, value: Value| {
        let mut spec = staging();
        spec[field] = value;
        spec
    };
    expect("does not exist", &|it| it.delete("staging"));
    expect("is Stalled", &|it| _ = it.invalidate("staging", FleetReason::InvalidSpec));
    expect("is suspended", &|it| it.apply("staging", "s1", with("suspend", json!(true))));
    expect("is in Audit", &|it| it.apply("staging", "s1", with("mode", json!("Audit"))));
    expect("has failed on a node", &|it| it.report("n1", Phase::Failed));
    expect("selects no node that is up", &|it| it.power("n1", false));
    expect("spec.rollout.after: dependency cycle: prod -> staging -> prod", &|it| {
        it.apply("staging", "s1", with("dependsOn", json!([{"name": "prod"}])));
    });
}

#[test]
fn a_fix_and_going_back_do_not_wait() {
    let halted = || {
        let mut fixture = converged();
        fixture.apply("prod", "p2", prod());
        pass_later(&mut fixture);
        fixture.report("n2", Phase::Failed);
        fixture.delete("staging");
        fixture.pass();
        fixture
    };
    let mut fixture = halted();
    fixture.apply("prod", "p3", prod());
    assert_eq!(fixture.pass(), ["n2: assign p3"]);
    fixture.report("n2", Phase::Ready);
    assert_eq!(pass_later(&mut fixture), NOTHING);
    fixture.apply("prod", "p1", prod());
    assert_eq!(fixture.pass(), ["n2: assign p1"]);

    let mut fixture = converged();
    fixture.apply("prod", "p2", prod());
    fixture.wait(10);
    fixture.converge();
    fixture.delete("staging");
    fixture.pass();
    fixture.config("prod", |it| it.undo = Some(Undo { to: "p1".into(), from: "p2".into() }));
    assert_eq!(fixture.pass(), ["n2: assign p1"]);
}

#[test]
fn a_new_node_gets_the_proven_revision_and_loses_its_taint() {
    let mut fixture = converged();
    fixture.delete("staging");
    fixture.apply("prod", "p2", prod());
    pass_later(&mut fixture);
    fixture.join("n4", true);
    assert_eq!(fixture.pass(), ["n4: create, assign p1"]);
    fixture.report("n4", Phase::Ready);
    assert_eq!(fixture.pass(), ["n4: lift taint"]);
}

#[test]
fn only_a_tainted_new_node_gets_a_first_revision_early() {
    let mut fixture = Fixture::new(1);
    fixture.apply("prod", "p1", prod());
    fixture.join("n2", false);
    fixture.join("n3", true);
    assert_eq!(pass_later(&mut fixture), ["n2: create", "n3: create, assign p1"]);
    fixture.report("n3", Phase::Ready);
    assert_eq!(fixture.pass(), ["n3: lift taint"]);
}
