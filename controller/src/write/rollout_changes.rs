//! Collects the changes that a rollout made from the nodes' histories, for the `RolloutFinished` Event.

use std::collections::{BTreeMap, HashMap};

use hostconfig_crds::host_state::{HostChange, HostState};
use hostconfig_text::first_of;
use jiff::Timestamp;
use kube::ResourceExt;

const MAX_CHANGES: usize = 500;
const MAX_NAMED: usize = 8;

/// A resource, its action, and the verb of that action if the resource is a service.
type Action = (String, String, Option<String>);

#[derive(Default)]
pub struct RolloutChanges {
    /// The sequence and time of the last change seen on each node.
    latest: HashMap<String, (u64, Timestamp)>,
    /// For each config and revision, the number of nodes on which each resource had each action.
    counts: HashMap<(String, String), BTreeMap<Action, u32>>,
}

impl RolloutChanges {
    pub fn record(&mut self, state: &HostState) {
        let history = state.status.as_ref().map_or(&[][..], |status| &status.history);
        let Some(last) = history.last() else { return };
        let seen = self.latest.insert(state.name_any(), (last.sequence, last.time.0));
        if seen == Some((last.sequence, last.time.0)) {
            return;
        }
        let is_new =
            |it: &HostChange| seen.is_none_or(|seen| it.sequence > seen.0 || it.time.0 > seen.1);
        for assignment in &state.spec.assignments {
            // Stop at the first change of another revision, so that an earlier rollout of this one is ignored.
            let own = history.iter().rev().filter(|it| it.config == assignment.config);
            let own = own.take_while(|it| it.revision == assignment.revision);
            let own = own.filter(|it| !it.repair && !it.resource.is_empty() && !it.rollback);
            // An action is counted only if all its occurrences are new, so that a node counts once.
            let mut done = BTreeMap::new();
            for change in own {
                let action = (&change.resource, &change.action, change.service_verb());
                *done.entry(action).or_insert(true) &= is_new(change);
            }
            for ((resource, action, verb), _) in done.into_iter().filter(|(_, is_new)| *is_new) {
                let revision = (assignment.config.clone(), assignment.revision.clone());
                let counts = self.counts.entry(revision).or_default();
                let change = (resource.clone(), action.clone(), verb.map(str::to_owned));
                if counts.len() < MAX_CHANGES || counts.contains_key(&change) {
                    *counts.entry(change).or_default() += 1;
                }
            }
        }
    }

    pub fn forget(&mut self, node: &str) {
        self.latest.remove(node);
    }

    /// Keeps the counts for which `is_wanted(config, revision)` is true.
    pub fn keep_only(&mut self, is_wanted: impl Fn(&str, &str) -> bool) {
        self.counts.retain(|(config, revision), _| is_wanted(config, revision));
    }

    /// Summarises the revision's changes and forgets them. Services come first, because an Event is truncated.
    pub fn finish(&mut self, config: &str, revision: &str) -> String {
        let counts =
            self.counts.remove(&(config.to_owned(), revision.to_owned())).unwrap_or_default();
        let (mut restarted, mut reloaded, mut changed) = (Vec::new(), Vec::new(), Vec::new());
        for ((resource, action, verb), count) in counts {
            let nodes = format!("on {}", hostconfig_text::count(count as usize, "node"));
            match verb.as_deref() {
                Some(HostChange::RESTART) => restarted.push(format!("{resource} {nodes}")),
                Some(HostChange::RELOAD) => reloaded.push(format!("{resource} {nodes}")),
                _ => changed.push(format!("{resource} ({action}) {nodes}")),
            }
        }
        let lists = [("Restarted", restarted), ("Reloaded", reloaded), ("Changed", changed)];
        let lists = lists.iter().filter(|(_, all)| !all.is_empty());
        let sentences = lists.map(|(verb, all)| format!("{verb} {}.", first_of(all, MAX_NAMED)));
        let summary = Vec::from_iter(sentences).join(" ");
        if summary.is_empty() { "No node reported a change.".to_owned() } else { summary }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn state(node: &str, changes: &[(&str, &str, &str)]) -> HostState {
        let change = |(at, (revision, resource, action)): (usize, &(&str, &str, &str))| {
            let (time, repair) = (Timestamp::UNIX_EPOCH, *action == "repair");
            json!({"sequence": at + 1, "time": time, "config": "web", "revision": revision, "resource": resource, "action": action, "repair": repair})
        };
        let history =
            Vec::from_iter(changes.iter().enumerate().map(change).map(|it: Value| it.to_string()))
                .join("\n");
        let spec = json!({"assignments": [{"config": "web", "id": "1", "revision": "new"}]});
        serde_json::from_value(
            json!({"metadata": {"name": node}, "spec": spec, "status": {"history": history}}),
        )
        .unwrap()
    }

    #[test]
    fn each_node_counts_once_and_only_for_this_rollout() {
        let changes = [
            ("new", "file:/earlier", "create"),
            ("old", "file:/old", "create"),
            ("new", "file:/a", "update content"),
            ("new", "service:a", "enable, restart"),
            ("new", "file:/drifted", "repair"),
            ("new", "", "confirmed"),
            ("new", "service:a", "enable, restart"),
        ];
        let mut recorded = RolloutChanges::default();
        (1..=changes.len())
            .skip(1)
            .for_each(|seen| recorded.record(&state("one", &changes[..seen])));
        (0..2).for_each(|_| recorded.record(&state("two", &changes[..3])));
        assert_eq!(
            recorded.finish("web", "new"),
            "Restarted service:a on 1 node. Changed file:/a (update content) on 2 nodes."
        );
        assert_eq!(recorded.finish("web", "new"), "No node reported a change.");
    }
}
