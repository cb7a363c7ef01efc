//! Decides what a drain does with each pod. The controller acts on the verdict, and `plan` shows it.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Pod, Toleration};
use kube::ResourceExt;

use crate::{host_config::DrainSettings, values::Duration};

pub const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";
pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";
const CONTROLLER_LABELS: [(&str, &str); 2] =
    [("app.kubernetes.io/name", "hostconfig"), ("app.kubernetes.io/component", "controller")];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    pub delete_empty_dir_data: bool,
    pub evict_unmanaged: bool,
    /// Label selectors for the pods that stay.
    pub skip: Vec<String>,
    /// Label selectors for the pods that are waited for.
    pub wait_for: Vec<String>,
}

impl Policy {
    pub fn overridden_by(&self, own: &DrainSettings) -> Self {
        Self {
            delete_empty_dir_data: own.delete_empty_dir_data.unwrap_or(self.delete_empty_dir_data),
            evict_unmanaged: own.evict_unmanaged.unwrap_or(self.evict_unmanaged),
            skip: own.skip_pods.as_ref().unwrap_or(&self.skip).clone(),
            wait_for: own.wait_for_pods.as_ref().unwrap_or(&self.wait_for).clone(),
        }
    }

    /// The policy of a drain that two configs share. It leaves the node as their two drains in a row would.
    pub fn shared_with(mut self, other: Self) -> Self {
        self.delete_empty_dir_data |= other.delete_empty_dir_data;
        self.evict_unmanaged |= other.evict_unmanaged;
        self.skip.retain(|selector| other.skip.contains(selector));
        self.wait_for.retain(|selector| !other.wait_for.contains(selector));
        self.wait_for.extend(other.wait_for);
        self
    }
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Stays,
    Evict,
    Blocks(&'static str),
}

pub fn name(pod: &Pod) -> String {
    format!("pod {}/{}", pod.namespace().unwrap_or_default(), pod.name_any())
}

pub fn is_finished(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    matches!(phase, Some("Succeeded" | "Failed"))
}

/// Whether the pod has asked not to be evicted. The annotation is `true`, or a time from the pod's start.
pub fn forbids_disruption(pod: &Pod, now: Timestamp) -> bool {
    let Some(value) = pod.annotations().get(DO_NOT_DISRUPT) else { return false };
    let started = pod.status.as_ref().and_then(|it| it.start_time.as_ref()).map_or(now, |it| it.0);
    let is_young = |span: Duration| now.duration_since(started).unsigned_abs() < span.0;
    pod.metadata.deletion_timestamp.is_none()
        && (value == "true" || value.parse().is_ok_and(is_young))
}

/// `began` is the time at which the drain began, or `None` if it has not begun.
pub fn verdict(
    pod: &Pod,
    policy: &Policy,
    own_namespace: &str,
    began: Option<Timestamp>,
) -> Verdict {
    let owner = pod.owner_references().iter().find(|owner| owner.controller == Some(true));
    let volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
    // The controller stays during its own node's drain, because there may be no other node for it.
    let is_controller = pod.metadata.namespace.as_deref() == Some(own_namespace)
        && CONTROLLER_LABELS
            .iter()
            .all(|(key, is)| pod.labels().get(*key).is_some_and(|it| it == is));

    let is_new = began.zip(pod.creation_timestamp()).is_some_and(|(began, made)| made.0 > began);

    if pod.annotations().contains_key(MIRROR_ANNOTATION)
        || is_controller
        || (is_new && ignores_cordon(pod))
    {
        Verdict::Stays
    } else if is_finished(pod) {
        Verdict::Evict
    } else if owner.is_some_and(|owner| owner.kind == "DaemonSet") {
        Verdict::Stays
    } else if pod.metadata.deletion_timestamp.is_some() {
        Verdict::Evict
    } else if owner.is_none() && !policy.evict_unmanaged {
        Verdict::Blocks(
            "has no controller to replace it; delete it, or set drain.evictUnmanaged=true",
        )
    } else if volumes.into_iter().any(|it| it.empty_dir.is_some()) && !policy.delete_empty_dir_data
    {
        Verdict::Blocks(
            "would lose its emptyDir data; delete it, or set drain.deleteEmptyDirData=true",
        )
    } else {
        Verdict::Evict
    }
}

/// Returns true if the pod can start on a cordoned node, where its replacement would start too.
fn ignores_cordon(pod: &Pod) -> bool {
    let tolerates = |it: &Toleration| {
        let is_for_cordon = match it.key.as_deref().unwrap_or_default() {
            "" => it.operator.as_deref() == Some("Exists"),
            key => key == CORDON_TAINT && it.value.as_deref().is_none_or(str::is_empty),
        };
        is_for_cordon && matches!(it.effect.as_deref(), None | Some("" | "NoSchedule"))
    };
    // A managed `nodeName` field means that the pod's creator set the node, and not the scheduler.
    let mut fields = pod.managed_fields().iter().filter_map(|it| it.fields_v1.as_ref());
    fields.any(|it| it.0.pointer("/f:spec/f:nodeName").is_some())
        || pod.spec.iter().flat_map(|spec| spec.tolerations.iter().flatten()).any(tolerates)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn pod(owner_kind: Option<&str>, empty_dir: bool) -> Value {
        let owner = |kind| json!({"apiVersion": "v1", "kind": kind, "name": "a", "uid": "1", "controller": true});
        let volumes = empty_dir.then(|| json!([{"name": "a", "emptyDir": {}}]));
        json!({
            "metadata": {"namespace": "apps", "ownerReferences": Vec::from_iter(owner_kind.map(owner))},
            "spec": {"containers": [], "volumes": volumes},
        })
    }

    fn verdict_for(pod: Value, policy: &Policy) -> Verdict {
        verdict(
            &serde_json::from_value(pod).unwrap(),
            policy,
            "hostconfig",
            Some(Timestamp::UNIX_EPOCH),
        )
    }

    #[test]
    fn daemon_set_and_mirror_pods_stay_and_finished_ones_never_block() {
        let strict = &Policy::default();
        assert_eq!(verdict_for(pod(Some("ReplicaSet"), false), strict), Verdict::Evict);
        assert_eq!(verdict_for(pod(Some("DaemonSet"), true), strict), Verdict::Stays);
        let (mut mirror, mut finished) = (pod(None, true), pod(None, true));
        mirror["metadata"]["annotations"] = json!({MIRROR_ANNOTATION: "a"});
        finished["status"] = json!({"phase": "Succeeded"});
        assert_eq!(
            (verdict_for(mirror, strict), verdict_for(finished, strict)),
            (Verdict::Stays, Verdict::Evict)
        );
    }

    #[test]
    fn pods_that_would_lose_something_block_unless_that_is_allowed() {
        let data = Policy { delete_empty_dir_data: true, ..Policy::default() };
        let bare = Policy { evict_unmanaged: true, ..Policy::default() };
        for (pod, allows, forbids) in
            [(pod(Some("Job"), true), &data, &bare), (pod(None, false), &bare, &data)]
        {
            assert_eq!(verdict_for(pod.clone(), allows), Verdict::Evict);
            assert!(matches!(verdict_for(pod, forbids), Verdict::Blocks(_)));
        }
    }

    #[test]
    fn a_pod_forbids_disruption_for_good_or_for_a_time_from_its_start() {
        let now = "1970-01-01T00:10:00Z".parse().unwrap();
        for (value, expected) in [("true", true), ("false", false), ("11m", true), ("9m", false)] {
            let mut pod = pod(Some("Job"), false);
            pod["metadata"]["annotations"] = json!({DO_NOT_DISRUPT: value});
            pod["status"] = json!({"startTime": "1970-01-01T00:00:00Z"});
            assert_eq!(
                forbids_disruption(&serde_json::from_value(pod).unwrap(), now),
                expected,
                "{value}"
            );
        }
    }

    #[test]
    fn a_shared_drain_skips_only_what_all_skip_and_waits_for_what_any_waits_for() {
        let chart =
            Policy { skip: vec!["a".into()], wait_for: vec!["w".into()], ..Policy::default() };
        let own = json!({"evictUnmanaged": true, "skipPods": ["a", "b"], "waitForPods": []});
        let own = chart.overridden_by(&serde_json::from_value(own).unwrap());
        assert_eq!((own.skip.len(), own.wait_for.len(), own.evict_unmanaged), (2, 0, true));
        assert_eq!(own.shared_with(chart.clone()), Policy { evict_unmanaged: true, ..chart });
    }

    #[test]
    fn the_controller_stays_but_not_a_pod_that_only_has_its_labels() {
        let mut pod = pod(Some("ReplicaSet"), false);
        pod["metadata"]["labels"] = Value::from_iter(CONTROLLER_LABELS);
        assert_eq!(verdict_for(pod.clone(), &Policy::default()), Verdict::Evict);
        pod["metadata"]["namespace"] = json!("hostconfig");
        assert_eq!(verdict_for(pod, &Policy::default()), Verdict::Stays);
    }

    #[test]
    fn only_a_new_pod_that_the_cordon_cannot_keep_away_stays() {
        let (before, after) = ("1970-01-01T00:00:00Z", "1970-01-01T00:00:01Z");
        for (made, toleration, expected) in [
            (after, json!({"operator": "Exists"}), Verdict::Stays),
            (after, json!({"key": CORDON_TAINT, "effect": "NoSchedule"}), Verdict::Stays),
            (before, json!({"operator": "Exists"}), Verdict::Evict),
            (after, json!({"operator": "Exists", "effect": "NoExecute"}), Verdict::Evict),
            (after, json!({"key": "other", "operator": "Exists"}), Verdict::Evict),
        ] {
            let mut pod = pod(Some("ReplicaSet"), false);
            pod["metadata"]["creationTimestamp"] = json!(made);
            pod["spec"]["tolerations"] = json!([toleration]);
            assert_eq!(verdict_for(pod, &Policy::default()), expected, "{made} {toleration}");
        }
    }
}
