//! The pods that would block the drains that a plan needs.

use std::collections::{BTreeMap, BTreeSet};

use hostconfig_crds::eviction::{self, Policy, Verdict};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, api::ListParams};

use super::outcome::{ConfigPlan, Outcome};
use crate::{
    cluster::{Cluster, Error},
    page::some_of,
    pods::Pods,
};

struct Blocker {
    node: String,
    pod: String,
    why: &'static str,
}

pub async fn warn(cluster: &Cluster, operator: &Pods, outcome: &mut Outcome) {
    if outcome.configs.iter().all(|config| drained_nodes(config).is_empty()) {
        return;
    }
    let blockers = blockers(cluster, operator).await;
    for config in &mut outcome.configs {
        let nodes = drained_nodes(config);
        config.warnings = match &blockers {
            _ if nodes.is_empty() => continue,
            Ok(all) => warnings(all.iter().filter(|it| nodes.contains(&it.node))),
            Err(error) => vec![format!("can't tell whether a pod would block a drain: {error}")],
        };
    }
}

fn drained_nodes(config: &ConfigPlan) -> BTreeSet<&String> {
    let groups = config.groups.iter();
    let drained = groups.filter(|it| it.answer.changes.iter().any(|it| it.disruption.is_some()));
    drained.flat_map(|group| &group.nodes).collect()
}

/// Finds the pods that would block a drain, using the flags that the controller runs with.
async fn blockers(cluster: &Cluster, operator: &Pods) -> Result<Vec<Blocker>, Error> {
    let controller = operator.controllers.iter().find(|pod| pod.fault.is_none());
    let flags = controller.map_or(&[][..], |pod| &pod.arguments);
    let has = |flag: &str| flags.iter().any(|it| it == flag);
    let policy = Policy {
        delete_empty_dir_data: has("--drain-delete-emptydir-data"),
        evict_unmanaged: has("--drain-evict-unmanaged"),
    };
    let pods = || Api::<Pod>::all(cluster.client.clone());
    let mut skipped = BTreeSet::new();
    for selector in flags.iter().filter_map(|it| {
        it.strip_prefix("--drain-skip-pods=").or(it.strip_prefix("--drain-wait-for-pods="))
    }) {
        let matching = ListParams::default().labels(selector);
        skipped.extend(cluster.list("pods", pods(), matching, |pod| eviction::name(&pod)).await?);
    }
    let blocker = |pod: Pod| match eviction::verdict(&pod, &policy, &cluster.namespace, None) {
        Verdict::Blocks(why) => {
            Some(Blocker { pod: eviction::name(&pod), node: pod.spec?.node_name?, why })
        }
        Verdict::Stays | Verdict::Evict => None,
    };
    let all = cluster.list("pods", pods(), ListParams::default(), blocker).await?;
    Ok(all.into_iter().flatten().filter(|it| !skipped.contains(&it.pod)).collect())
}

/// Makes one warning for each cause.
fn warnings<'a>(blockers: impl Iterator<Item = &'a Blocker>) -> Vec<String> {
    let mut causes = BTreeMap::<&str, (BTreeSet<&str>, Vec<&str>)>::new();
    for Blocker { node, pod, why } in blockers {
        let (nodes, pods) = causes.entry(why).or_default();
        nodes.insert(node);
        pods.push(pod);
    }
    let warning = |(why, (nodes, pods)): (&str, (BTreeSet<&str>, Vec<&str>))| {
        let (nodes, each) =
            (some_of(&Vec::from_iter(nodes)), if pods.len() > 1 { "each of " } else { "" });
        format!("the drain of {nodes} would stall: {each}{} {why}", some_of(&pods))
    };
    causes.into_iter().map(warning).collect()
}
