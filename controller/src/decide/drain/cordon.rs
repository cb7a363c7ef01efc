//! The cordon, the label and the autoscaler annotations of a drained Node. One annotation records which of these marks we
//! set, and is written in the same patch, so we never remove a mark that someone else set.

use std::collections::BTreeSet;

use hostconfig_crds::eviction::DO_NOT_DISRUPT;

use crate::decide::host::Host;
use crate::fleet::{DRAIN_ANNOTATION, NO_LOAD_BALANCERS, NodePatch};

const CORDON: &str = "cordon";
const KEEP_NODE: [&str; 2] =
    ["cluster-autoscaler.kubernetes.io/scale-down-disabled", DO_NOT_DISRUPT];

pub fn mark_node(host: &Host<'_>, patch: &mut NodePatch) {
    let node = host.node;
    if let Some(drain) = &host.spec().drain {
        if !drain.granted && host.spec().has_hooks_before_drain() {
            return;
        }
        let mut ours: BTreeSet<&str> = node.list(DRAIN_ANNOTATION).collect();
        if !node.cordoned {
            patch.cordon = Some(true);
            ours.insert(CORDON);
        }
        if !node.labels.contains_key(NO_LOAD_BALANCERS) {
            patch.labels.insert(NO_LOAD_BALANCERS.to_owned(), Some("true".to_owned()));
            ours.insert(NO_LOAD_BALANCERS);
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
            } else if mark == NO_LOAD_BALANCERS {
                patch.labels.insert(mark.to_owned(), None);
            } else if KEEP_NODE.contains(&mark) {
                patch.annotations.insert(mark.to_owned(), None);
            }
        }
        patch.annotations.insert(DRAIN_ANNOTATION.to_owned(), None);
    }
}
