//! The revisions that nothing uses.

use std::collections::BTreeSet;

use crate::decide::{host::Host, pass::Pass};
use crate::fleet::State;

pub fn unused_revisions(pass: &Pass<'_>, hosts: &[Host<'_>]) -> Vec<String> {
    let fleet = pass.fleet;
    let mut unused: BTreeSet<&str> = fleet.revisions.items().keys().map(String::as_str).collect();
    let statuses = fleet.configs.items().values().map(|config| &config.status);
    let in_status = statuses.flat_map(|it| {
        let kept = it.history.iter().map(|past| &past.revision);
        let frozen = it.updates.iter().flat_map(|updates| &updates.frozen_in);
        it.current_revision.iter().chain(&it.update_revision).chain(kept).chain(frozen)
    });
    let states = || fleet.states.items().values().chain(fleet.lost.values());
    // Search the pass's own hosts first, because a node with an old revision is nearly always among them.
    let likeliest_first = hosts.iter().filter_map(|host| host.state).chain(states());
    let unconfirmed = fleet.unconfirmed_states.values().flat_map(|spec| &spec.assignments);
    let used = (pass.targets.values().filter_map(|target| target.update_revision))
        .chain(in_status.map(String::as_str))
        .chain(unconfirmed.map(|entry| entry.revision.as_str()))
        .chain(likeliest_first.flat_map(revisions_in));
    for name in used {
        if unused.is_empty() {
            break;
        }
        unused.remove(name);
    }
    // An unreadable HostState may use any revision, so none is pruned.
    if unused.is_empty() || states().any(|state| state.unreadable) {
        return Vec::new();
    }
    unused.into_iter().map(str::to_owned).collect()
}

fn revisions_in(state: &State) -> impl Iterator<Item = &str> {
    let assigned = state.spec.assignments.iter().map(|entry| entry.revision.as_str());
    assigned.chain(state.reports.iter().filter_map(|report| report.enforcing.as_deref()))
}
