//! The hooks of a drain, and the other things that a drain waits for.

use hostconfig_controller::fleet::{Eviction, NO_LOAD_BALANCERS};
use hostconfig_crds::host_state::{HookReport, Phase::*};
use k8s_openapi::api::core::v1::Taint;
use serde_json::{Value, json};

use crate::fixture::{Fixture, NOTHING};

fn hooks(after: &str) -> Value {
    let before = json!([{"name": "set", "run": "a"}, {"name": "tell", "cronJob": "b"}]);
    json!({"rollout": {"hooks": {"beforeDrain": before, "afterUncordon": [{"name": "unset", "run": after}]}}})
}

fn asking(spec: Value) -> Fixture {
    let mut it = Fixture::converged(2, json!({}));
    it.apply("web", "v1", spec);
    it.ask_for_drain("n1");
    it.ask_for_drain("n2");
    it
}

impl Fixture {
    fn end_hook(&mut self, node: &str, failure: Option<&str>) -> Vec<String> {
        let (queued, run) = self.spec(node).running_hook().expect("a hook is running");
        let report = HookReport { id: run.id.clone(), failure: failure.map(str::to_owned) };
        if queued.hook.run.is_some() {
            self.state(node, |state| state.hook = Some(Box::new(report)));
        } else {
            assert_eq!(self.plan().hook_jobs, [node]);
            self.fleet.hook_jobs.insert(node.to_owned(), report);
        }
        self.pass()
    }
}

/// `n1` is back from its drain, and runs its last hook.
fn returned() -> Fixture {
    let mut it = asking(hooks("c"));
    assert_eq!(it.pass(), ["n1: drain for web, run set"]);
    assert_eq!(it.reason("web"), "Reconciling RunningHook");
    assert_eq!(it.end_hook("n1", None), ["n1: run tell"]);
    it.wait(600);
    assert_eq!(it.end_hook("n1", None), ["n1: cordon"], "the hooks don't use up the drain's time");
    it.evicted("n1", Eviction::Done);
    assert_eq!(it.pass(), ["n1: grant web"]);
    it.report("n1", Ready);
    assert_eq!(it.pass(), ["n1: end drain, uncordon", "n1: run unset"]);
    it
}

#[test]
fn the_next_node_waits_for_a_failing_hook_until_that_is_corrected() {
    let mut it = returned();
    assert_eq!(it.end_hook("n1", Some("no quorum")), ["n1: settings"]);
    let verdict = it.verdict("web");
    assert!(
        verdict.starts_with("Reconciling HookFailed") && verdict.ends_with("no quorum"),
        "{verdict}"
    );
    it.wait(10);
    assert_eq!(it.pass(), ["n1: run unset"]);
    it.end_hook("n1", Some("no quorum"));
    it.apply("web", "v1", hooks("corrected"));
    assert_eq!(it.pass(), ["n1: run unset"]);
    assert_eq!(it.spec("n1").hooks[0].hook.run.as_deref(), Some("corrected"));
    assert_eq!(it.end_hook("n1", None), ["n1: settings", "n2: drain for web, run set"]);
}

#[test]
fn a_retry_runs_a_failed_hook_at_once() {
    let mut it = returned();
    it.end_hook("n1", Some("no quorum"));
    assert!(it.spec("n1").running_hook().is_none());
    it.config("web", |config| config.retry = Some("now".into()));
    it.pass();
    assert!(it.spec("n1").running_hook().is_some());
}

#[test]
fn the_hook_of_a_deleted_config_is_tried_ten_times() {
    let mut it = returned();
    it.delete("web");
    it.pass();
    for _ in 0..10 {
        it.end_hook("n1", Some("no quorum"));
        it.wait(300);
        it.pass();
    }
    assert_eq!(it.spec("n1").hooks, []);
}

#[test]
fn a_hook_that_fails_or_never_answers_stops_the_drain_before_the_cordon() {
    let mut it = asking(hooks("c"));
    it.pass();
    assert_eq!(it.end_hook("n1", Some("no quorum")), ["n1: end drain", "n1: run unset"]);
    assert_eq!(it.reason("web"), "Reconciling HookFailed");
    assert_eq!(it.end_hook("n1", None), ["n1: settings", "n2: drain for web, run set"]);
    it.wait(12 * 60);
    assert_eq!(it.pass(), ["n2: end drain", "n2: run unset"]);
}

#[test]
fn a_config_has_its_own_timeout_and_a_node_that_is_being_removed_is_not_drained() {
    let mut it = asking(json!({"rollout": {"drain": {"timeout": "1h"}}}));
    it.node("n1", |node| {
        node.taints.push(Taint { key: "karpenter.sh/disrupted".into(), ..Taint::default() })
    });
    assert_eq!(it.pass(), ["n2: drain for web, cordon"]);
    it.evicted("n2", Eviction::Blocked("a pod".into()));
    it.wait(3599);
    assert_eq!(it.pass(), NOTHING);
    it.wait(1);
    assert_eq!(it.pass(), ["n2: end drain, uncordon"]);
}

#[test]
fn a_drain_waits_for_volumes_and_for_a_clouds_load_balancers() {
    let mut it = asking(json!({}));
    it.node("n1", |node| node.is_in_cloud = true);
    it.pass();
    let is_excluded =
        |it: &Fixture| it.fleet.nodes.items()["n1"].labels.contains_key(NO_LOAD_BALANCERS);
    assert!(is_excluded(&it));
    it.evicted("n1", Eviction::Done);
    assert_eq!(it.pass(), NOTHING);
    it.evicted("n1", Eviction::Detaching { volume: "ebs".into(), since: it.now });
    it.wait(30);
    assert_eq!(it.pass(), NOTHING);
    it.evicted("n1", Eviction::Done);
    assert_eq!(it.pass(), ["n1: grant web"]);
    it.report("n1", Ready);
    it.pass();
    assert!(!is_excluded(&it));
}
