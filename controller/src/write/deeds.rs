//! What each rollout has done to the nodes, gathered from their histories for its last Event.

use std::collections::{BTreeMap, HashMap};

use hostconfig_crds::host_state::{HostChange, HostState};
use hostconfig_text::first_of;
use jiff::Timestamp;
use kube::ResourceExt;

const MAX_DEEDS: usize = 500;
const NAMED: usize = 8;

#[derive(Default)]
pub struct Deeds {
    /// The sequence and time of the last change seen on each node.
    latest: HashMap<String, (u64, Timestamp)>,
    /// By config and revision: on how many nodes each resource had each action.
    counts: HashMap<(String, String), BTreeMap<(String, String), u32>>,
}

impl Deeds {
    pub fn take_in(&mut self, state: &HostState) {
        let history = state.status.as_ref().map_or(&[][..], |status| &status.history);
        let Some(last) = history.last() else { return };
        let seen = self.latest.insert(state.name_any(), (last.sequence, last.time.0));
        if seen == Some((last.sequence, last.time.0)) {
            return;
        }
        let is_new =
            |it: &HostChange| seen.is_none_or(|seen| it.sequence > seen.0 || it.time.0 > seen.1);
        for assignment in &state.spec.assignments {
            // An earlier rollout of the same revision lies behind another's changes.
            let own = history.iter().rev().filter(|it| it.config == assignment.config);
            let own = own.take_while(|it| it.revision == assignment.revision);
            let own = own.filter(|it| !it.repair && !it.resource.is_empty() && !it.rollback);
            // With whether every time that it was done is new, so that a node counts once.
            let mut done = BTreeMap::new();
            own.for_each(|it| {
                *done.entry((&it.resource, &it.action)).or_insert(true) &= is_new(it)
            });
            for ((resource, action), _) in done.into_iter().filter(|(_, is_new)| *is_new) {
                let counts = self
                    .counts
                    .entry((assignment.config.clone(), assignment.revision.clone()))
                    .or_default();
                let deed = (resource.clone(), action.clone());
                if counts.len() < MAX_DEEDS || counts.contains_key(&deed) {
                    *counts.entry(deed).or_default() += 1;
                }
            }
        }
    }

    pub fn forget(&mut self, node: &str) {
        self.latest.remove(node);
    }

    /// `is_wanted` is given a config and a revision.
    pub fn keep_only(&mut self, is_wanted: impl Fn(&str, &str) -> bool) {
        self.counts.retain(|(config, revision), _| is_wanted(config, revision));
    }

    /// Services come first, as an Event is cut short.
    pub fn finish(&mut self, config: &str, revision: &str) -> String {
        let counts =
            self.counts.remove(&(config.to_owned(), revision.to_owned())).unwrap_or_default();
        let (mut restarted, mut reloaded, mut changed) = (Vec::new(), Vec::new(), Vec::new());
        for ((resource, action), count) in counts {
            let nodes = format!("on {}", hostconfig_text::count(count as usize, "node"));
            match action.rsplit([' ', ':']).next().filter(|_| resource.starts_with("service:")) {
                Some("restart") => restarted.push(format!("{resource} {nodes}")),
                Some("reload") => reloaded.push(format!("{resource} {nodes}")),
                _ => changed.push(format!("{resource} ({action}) {nodes}")),
            }
        }
        let lists = [("Restarted", restarted), ("Reloaded", reloaded), ("Changed", changed)];
        let sentences = lists
            .iter()
            .filter(|(_, all)| !all.is_empty())
            .map(|(verb, all)| format!("{verb} {}.", first_of(all, NAMED)));
        Some(Vec::from_iter(sentences).join(" "))
            .filter(|it| !it.is_empty())
            .unwrap_or("No node reported a change.".to_owned())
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
        let mut deeds = Deeds::default();
        (1..=changes.len()).skip(1).for_each(|seen| deeds.take_in(&state("one", &changes[..seen])));
        (0..2).for_each(|_| deeds.take_in(&state("two", &changes[..3])));
        assert_eq!(
            deeds.finish("web", "new"),
            "Restarted service:a on 1 node. Changed file:/a (update content) on 2 nodes."
        );
        assert_eq!(deeds.finish("web", "new"), "No node reported a change.");
    }
}
