use hostconfig_crds::{host_state::Preview, plan_copy::PlanCopy, values::Duration};
use serde_json::json;

use crate::{
    fixture::{Fixture, NOTHING},
    objects::seconds,
};

#[test]
fn a_plan_copy_previews_its_config_and_expires_on_time() {
    let mut it = Fixture::converged(1, json!({}));
    it.downgrade_agent("n1");
    assert_eq!(it.pass(), ["n1: settings"]);
    it.apply("copy", "v2", json!({"mode": "Audit"}));
    let mark = PlanCopy {
        of: "web".into(),
        diff: true,
        validate: true,
        lifetime: Duration::from_secs(20),
    };
    it.config("copy", |config| config.plan_copy = Some(mark));
    // An agent that knows no `validate` would pass a file that it had not tried.
    assert_eq!(it.pass(), NOTHING);
    assert_eq!(it.reason("copy"), "Reconciling AgentTooOld");
    it.upgrade_agent("n1");
    assert_eq!(it.pass(), ["n1: audit v2"]);
    let previews = Vec::from_iter(it.spec("n1").assignments.iter().map(|it| it.preview.clone()));
    assert_eq!(previews, [Some(Preview { of: "web".into(), diff: true, validate: true }), None]);

    assert_eq!(it.plan().wake, Some(it.now + seconds(20)));
    it.wait(19);
    assert_eq!(it.plan().expired, NOTHING);
    it.wait(1);
    assert_eq!(it.plan().expired, ["copy"]);
}
