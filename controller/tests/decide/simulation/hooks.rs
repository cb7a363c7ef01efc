//! Stand-ins for hooks, and the promise that each `beforeDrain` is followed by its `afterUncordon`.

use std::collections::BTreeSet;

use hostconfig_crds::host_state::{HookReport, HostStateSpec};

use super::world::World;

/// What the hooks have done outside the cluster, as `ceph osd set noout` does.
#[derive(Default)]
pub struct Flags {
    /// Each node and config whose `beforeDrain` has begun, and whose `afterUncordon` has not succeeded since.
    pub set: BTreeSet<(String, String)>,
    /// Each node and config whose `beforeDrain` has succeeded, and whose `afterUncordon` has not begun since.
    ready: BTreeSet<(String, String)>,
    pub hooks_fail: bool,
}

impl World {
    /// Runs the hook that the node's HostState asks for, if it is of this sort. A run may be repeated.
    pub fn run_hook(&mut self, node: &str, is_job: bool) -> Option<HookReport> {
        let spec = &self.states.items.get(node)?.spec;
        let (queued, run) = spec.running_hook().filter(|it| it.0.hook.run.is_none() == is_job)?;
        let (flags, key) = (&mut self.oracle.flags, (node.to_owned(), queued.config.clone()));
        let report = HookReport { id: run.id.clone(), failure: flags.hooks_fail.then(String::new) };
        if queued.is_before_drain() {
            flags.ready.extend((!flags.hooks_fail).then(|| key.clone()));
            flags.set.insert(key);
        } else {
            flags.ready.remove(&key);
            if !flags.hooks_fail {
                flags.set.remove(&key);
            }
            let is_back = spec.drain.is_none() && !self.nodes.items[node].is_marked_for_drain();
            self.oracle.require(is_back, "an afterUncordon hook has run on a drained node", node);
        }
        Some(report)
    }

    /// Takes the spec that the node had before the write that has just landed.
    pub fn check_hooks(&mut self, node: &str, before: &HostStateSpec) {
        let spec = &self.states.items[node].spec;
        for (_, config) in self.oracle.flags.set.clone().iter().filter(|it| it.0 == node) {
            let is_owed = spec.hooks.iter().any(|it| it.config == *config && !it.is_before_drain());
            self.oracle.require(is_owed, "an afterUncordon hook is lost", node);
        }
        let is_lost = before.assignments.is_empty() && before.removals.is_empty();
        for (id, config) in
            spec.entries().filter(|it| spec.is_granted(it.0) && !before.is_granted(it.0))
        {
            let has_hooks =
                self.configs.items.get(config).is_some_and(|it| !it.spec.rollout.hooks.is_empty());
            let is_ready = self.oracle.flags.ready.contains(&(node.to_owned(), config.clone()));
            let is_exempt = is_lost || self.oracle.have_been_new.contains(node);
            self.oracle.require(
                !has_hooks || is_ready || is_exempt,
                &format!("{id} is granted before its hook"),
                node,
            );
        }
    }
}
