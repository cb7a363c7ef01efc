//! Follows the node's spec: which configs there are, which are paused, and which are to retry.

use std::collections::{BTreeMap, BTreeSet};

use hostconfig_crds::{
    host_config::Mode,
    host_state::{Assignment, HostStateSpec, Removal},
};

use super::render;
use crate::plan::{
    configs::{Config, Configs, Next, next_recheck},
    context::Context,
    node::Node,
    ownership::claims,
    rollback,
};

pub fn follow(cx: &mut Context, configs: &mut Configs, node: &mut Node) {
    let mut spec = node.spec.current_or_stored(cx.records);
    let all = spec.removals.iter().map(as_assignment).chain(spec.assignments.iter().cloned());
    let mut wanted: BTreeMap<String, Assignment> = all.map(|it| (it.config.clone(), it)).collect();
    let mut withdrawn = Vec::new();
    if cx.mode.in_cluster() {
        withdrawn = rollback::follow_spec(cx.records, &mut wanted);
        // Scans are not stored, because nobody could read their answers while the API server is away.
        node.scans.replace(std::mem::take(&mut spec.scans));
        cx.records.assignments.edit().node_spec =
            HostStateSpec { drain: None, hooks: Vec::new(), ..spec };
    }
    node.units.start_search(cx);
    move_claims(cx, node, &wanted);

    let mut all = Vec::new();
    for (name, assignment) in wanted {
        let mut config =
            configs.remove(&name).unwrap_or_else(|| Config::new(assignment.clone(), cx.now));
        let is_left_to_agent = cx.mode.is_guard() && !cx.records.trials.is_rolling_back(&name);
        let paused = assignment.suspend || node.pauses(&name) || is_left_to_agent;
        if config.assignment.interval != assignment.interval {
            config.recheck_at = next_recheck(&assignment, cx.now);
        }
        if config.paused && !paused {
            config.recheck();
        }
        // The reason why an assignment can't be loaded stays in the status while the same one is tried again.
        if config.assignment.id != assignment.id {
            config.next.take_if(|next| matches!(next, Next::Unloadable(_)));
        }
        (config.assignment, config.paused, config.wants_walk) = (assignment, paused, true);
        (config.is_withdrawn, config.needs_load) = (withdrawn.contains(&name), false);
        take_retry(cx, &mut config);
        render::start(cx, &mut config, node.host.facts());
        all.push(config);
    }
    configs.replace_all(all);
    cx.request_garbage_collection();
}

/// Releases the claims of each config that is no longer enforced, which changes nothing on the host.
fn move_claims(cx: &mut Context, node: &Node, wanted: &BTreeMap<String, Assignment>) {
    let is_enforced = |name: &str| wanted.get(name).is_some_and(|it| it.mode != Mode::Audit);
    let claimants =
        cx.records.ledger.configs().into_iter().chain(cx.records.assignments.in_force.keys());
    let gone: BTreeSet<String> = claimants.filter(|name| !is_enforced(name)).cloned().collect();
    if !cx.mode.is_read_only() {
        for name in &gone {
            // A config that is missing from the files of one `apply` may be back in the next.
            let may_resume = !cx.mode.in_cluster() && !wanted.contains_key(name);
            claims::release(cx.records, node.host.names(), name, may_resume);
            cx.records.assignments.edit().in_force.remove(name);
            let journal = cx.records.journal.edit().of_mut(name);
            journal.disrupting = None;
            journal.begun.take_if(|_| !may_resume);
        }
    }
    claims::resume(cx.records, is_enforced);
}

fn take_retry(cx: &mut Context, config: &mut Config) {
    let retry = &config.assignment.retry;
    if retry.is_none() || *retry == cx.records.journal.of(&config.name).retry {
        return;
    }
    cx.records.journal.edit().of_mut(&config.name).take_retry(retry.clone());
    config.next.take_if(|next| matches!(next, Next::Unloadable(_)));
    config.recheck();
    config.retry_now(cx.now, |_| true);
}

fn as_assignment(removal: &Removal) -> Assignment {
    Assignment {
        config: removal.config.clone(),
        id: removal.id.clone(),
        removal_policy: removal.removal_policy,
        handover: removal.handover.clone(),
        suspend: removal.suspend,
        retry: removal.retry.clone(),
        ..Assignment::default()
    }
}
