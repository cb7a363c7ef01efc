//! The cordon and the autoscaler annotations of a drained Node. One annotation records which of these marks we
//! set, and is written in the same patch, so we never remove a mark that someone else set.

use std::collections::BTreeSet;

use crate::decide::host::Host;
use crate::fleet::{DRAIN_ANNOTATION, NodePatch};

const CORDON: &str = "cordon";
const KEEP_NODE: [&str; 2] =
    ["cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt"];

pub fn mark_node(host: &Host<'_>, patch: &mut NodePatch) {
    let node = host.node;
    if host.spec().drain.is_some() {
        let mut ours: BTreeSet<&str> = node.list(DRAIN_ANNOTATION).collect();
        if !node.cordoned {
            patch.cordon = Some(true);
            ours.insert(CORDON);
        }
        for key in KEEP_NODE.into_iter().filter(|key| !node.annotations.contains_key(*key)) {
            patch.annotations.insert(key.to_owned(), Some("true".to_owned()));
            ours.insert(key);
        }
        let record = ours.into_iter().collect::<Vec<_>>().join(",");
        if node.annotations.get(DRAIN_ANNOTATION) != Some(&record) {
            patch.annotations.insert(DRAIN_ANNOTATION.to_owned(), Some(record));
        }
    } else if node.is_marked_for_drain() && host.agent().is_some() {
        // Wait for the agent's report, because the HostState and its drain may have been deleted during a
        // reboot.
        for mark in node.list(DRAIN_ANNOTATION) {
            if mark == CORDON && node.cordoned {
                patch.cordon = Some(false);
            } else if KEEP_NODE.contains(&mark) {
                patch.annotations.insert(mark.to_owned(), None);
            }
        }
        patch.annotations.insert(DRAIN_ANNOTATION.to_owned(), None);
    }
}
