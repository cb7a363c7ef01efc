//! Finds the volumes that evicted pods have left attached. A reboot would keep other nodes from attaching them.

use std::collections::BTreeSet;

use hostconfig_crds::eviction::is_finished;
use k8s_openapi::api::core::v1::{NodeStatus, Pod};
use kube::ResourceExt;

/// Names an attached volume that the pods which stay don't account for.
///
/// A Node names its volumes by their handles, and pods name claims. The two are only counted against each other,
/// which needs no right to read the cluster's volumes.
pub fn left_behind(node: NodeStatus, staying: &[Pod]) -> Option<String> {
    let claims = staying.iter().filter(|pod| !is_finished(pod)).flat_map(|pod| {
        let volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
        volumes.filter_map(move |volume| match &volume.persistent_volume_claim {
            Some(claim) => Some((pod.namespace(), claim.claim_name.clone())),
            None => volume.ephemeral.as_ref().map(|_| (pod.uid(), volume.name.clone())),
        })
    });
    let (attached, in_use) = (node.volumes_attached?, node.volumes_in_use.unwrap_or_default());
    let unused = attached.iter().find(|volume| !in_use.contains(&volume.name));
    let surplus = attached.get(BTreeSet::from_iter(claims).len());
    unused.or(surplus).map(|volume| volume.name.clone())
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    #[test]
    fn only_the_volumes_of_pods_that_stay_may_remain() {
        let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
        let pod = json!({"spec": {"containers": [], "volumes": volumes}});
        for (attached, in_use, pods, expected) in [
            ("", "", 0, None),
            ("a", "a", 0, Some("a")),
            ("a", "a", 1, None),
            ("a", "", 1, Some("a")),
            ("a b", "a b", 2, Some("b")),
        ] {
            let attached =
                attached.split_whitespace().map(|it| json!({"name": it, "devicePath": ""}));
            let node = json!({"volumesAttached": Vec::from_iter(attached), "volumesInUse": Vec::from_iter(in_use.split_whitespace())});
            let pods = vec![from_value(pod.clone()).unwrap(); pods];
            assert_eq!(super::left_behind(from_value(node).unwrap(), &pods).as_deref(), expected);
        }
    }
}
