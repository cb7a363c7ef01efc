//! The temporary configs of `run` and `reboot`.

use hostconfig_controller::fleet::Eviction;
use hostconfig_crds::{host_state::Phase, one_off::OneOff};
use serde_json::json;

use crate::fixture::{Fixture, NOTHING};

fn one_off(nodes: Option<&[&str]>) -> Fixture {
    let mut fixture = Fixture::new(3);
    fixture.apply("job", "v1", json!({}));
    let nodes = nodes.map(|all| all.iter().map(|it| (*it).to_owned()).collect());
    fixture.config("job", |config| {
        config.one_off = Some(OneOff { nodes, created: config.meta.created })
    });
    fixture
}

#[test]
fn it_reaches_only_the_nodes_that_were_meant_and_goes_a_minute_after_the_last() {
    let mut fixture = one_off(Some(&["n2"]));
    assert_eq!(fixture.pass(), ["n2: assign v1"]);
    fixture.wait(600);
    assert_eq!(fixture.plan().expired, NOTHING);
    fixture.report("n2", Phase::Ready);
    fixture.wait(59);
    assert_eq!(fixture.plan().expired, NOTHING);
    fixture.wait(1);
    assert_eq!(fixture.plan().expired, ["job"]);

    let mut fixture = one_off(None);
    fixture.join("n4", false);
    assert_eq!(fixture.pass(), ["n1: assign v1", "n4: create"]);
}

#[test]
fn one_that_has_halted_goes_too_unless_its_node_is_drained() {
    for is_drained in [false, true] {
        let mut fixture = one_off(None);
        fixture.pass();
        if is_drained {
            fixture.ask_for_drain("n1");
            fixture.pass();
            fixture.evicted("n1", Eviction::Done);
            fixture.pass();
        }
        fixture.report("n1", Phase::Failed);
        fixture.wait(60);
        assert_eq!(fixture.plan().expired.is_empty(), is_drained);
    }
}
