//! The pods that would block the drains that a plan needs.

use std::collections::{BTreeMap, BTreeSet};

use hostconfig_crds::{
    eviction::{self, Policy, Verdict},
    updates::{RebootPolicy, UpdateDisruption, Updates},
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, api::ListParams};

use super::{
    copy::TempCopy,
    outcome::{ConfigPlan, Outcome},
};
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

pub async fn warn(cluster: &Cluster, operator: &Pods, copies: &[TempCopy], outcome: &mut Outcome) {
    let of_chart = policy_of_chart(operator);
    let mut found = Vec::<(Policy, Result<Vec<Blocker>, Error>)>::new();
    for (copy, config) in copies.iter().zip(&mut outcome.configs) {
        let nodes = drained_nodes(config, copy.spec.updates.as_ref());
        let policy = of_chart.overridden_by(&copy.spec.rollout.drain);
        if nodes.is_empty() {
            continue;
        } else if found.iter().all(|(known, _)| *known != policy) {
            found.push((policy.clone(), blockers(cluster, &policy).await));
        }
        let more = match found.iter().find(|(known, _)| *known == policy).map(|it| &it.1) {
            Some(Ok(all)) => warnings(all.iter().filter(|it| nodes.contains(&it.node))),
            Some(Err(error)) => {
                vec![format!("can't tell whether a pod would block a drain: {error}")]
            }
            None => Vec::new(),
        };
        config.warnings.extend(more);
    }
}

fn drained_nodes<'a>(config: &'a ConfigPlan, updates: Option<&Updates>) -> BTreeSet<&'a String> {
    let groups = config.groups.iter();
    let drained = groups.filter(|it| it.answer.changes.iter().any(|it| it.disruption.is_some()));
    let patched = config.updates.iter().filter(|it| {
        let is_pending = it.answer.packages.iter().any(|update| update.passed_over.is_none());
        updates.is_some_and(|how| {
            (is_pending && how.disruption == UpdateDisruption::Drain)
                || (it.answer.reboot.is_some() && how.reboot == RebootPolicy::IfNeeded)
        })
    });
    drained.flat_map(|group| &group.nodes).chain(patched.flat_map(|group| &group.nodes)).collect()
}

/// Reads the policy from the flags that the controller runs with.
fn policy_of_chart(operator: &Pods) -> Policy {
    let controller = operator.controllers.iter().find(|pod| pod.fault.is_none());
    let flags = controller.map_or(&[][..], |pod| &pod.arguments);
    let has = |flag: &str| flags.iter().any(|it| it == flag);
    let values = |flag: &str| {
        flags.iter().filter_map(|it| it.strip_prefix(flag)).map(str::to_owned).collect()
    };
    Policy {
        delete_empty_dir_data: has("--drain-delete-emptydir-data"),
        evict_unmanaged: has("--drain-evict-unmanaged"),
        skip: values("--drain-skip-pods="),
        wait_for: values("--drain-wait-for-pods="),
    }
}

async fn blockers(cluster: &Cluster, policy: &Policy) -> Result<Vec<Blocker>, Error> {
    let pods = || Api::<Pod>::all(cluster.client.clone());
    let mut skipped = BTreeSet::new();
    for selector in policy.skip.iter().chain(&policy.wait_for) {
        let matching = ListParams::default().labels(selector);
        skipped.extend(cluster.list("pods", pods(), matching, |pod| eviction::name(&pod)).await?);
    }
    let blocker = |pod: Pod| {
        let is_awaited =
            eviction::forbids_disruption(&pod, Timestamp::now()) && !eviction::is_finished(&pod);
        let why = match eviction::verdict(&pod, policy, &cluster.namespace, None) {
            Verdict::Stays => return None,
            _ if is_awaited => {
                "is marked karpenter.sh/do-not-disrupt, and is waited for until it ends"
            }
            Verdict::Blocks(why) => why,
            Verdict::Evict => return None,
        };
        Some(Blocker { pod: eviction::name(&pod), node: pod.spec?.node_name?, why })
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
