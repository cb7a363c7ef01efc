//! Keeps a list that has become empty from removing everything that its loop has made.

use std::collections::HashSet;

use hostconfig_crds::{host_state::Assignment, reason::Reason, reference::ResourceId};

use crate::{
    kinds::Rendered,
    model::{Problem, Records},
};

/// `kept` has the claims that the revision still makes. An `undo` and a rollback go back to a revision as it was,
/// and so does the revision that replaces one that never finished.
pub fn refuse(
    records: &Records,
    assignment: &Assignment,
    rendered: &Rendered,
    kept: &HashSet<ResourceId>,
) -> Result<(), Problem> {
    let (ledger, config) = (&records.ledger, &assignment.config);
    if assignment.undoes || records.trials.rolling_back(config).is_some() {
        return Ok(());
    }
    let unfinished_since = ledger.unfinished.get(config).copied().unwrap_or(u64::MAX);
    for (field, written) in &rendered.empty_loops {
        let would_go = |id: &&ResourceId| {
            let claim = ledger.claim(config, id).filter(|it| it.since < unfinished_since);
            claim.is_some_and(|it| it.written.as_ref().unwrap_or(id) == written)
                && !kept.contains(*id)
        };
        if let Some(id) = ledger.entries.keys().find(would_go) {
            let cause = format!(
                "{field}.forEach: the list is empty, or `when` leaves no element, which would revert everything that the entry has changed, such as {id}"
            );
            let advice = "If you want that, drop the entry, or give it a `when` such as `vars.LIST | length > 0`.";
            return Err(Problem::new(Reason::TemplateError, cause).advise(advice).permanent());
        }
    }
    Ok(())
}
