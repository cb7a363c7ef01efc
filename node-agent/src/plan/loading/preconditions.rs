//! Decides when a candidate's preconditions run, and whether they hold the candidate back.

use hostconfig_crds::reason::Reason;

use crate::{
    model::{Moment, Problem, Records},
    plan::{
        configs::{Config, Configs, Preconditions, ResourceSet, Revision, same_content},
        context::Context,
        effect::Ticket,
        node::Node,
    },
};

/// Starts the candidate's next precondition, if one is due. Returns the wait for a job, if that keeps
/// the first round from running.
pub fn advance(cx: &mut Context, config: &mut Config, node: &Node) -> Option<Problem> {
    let (name, is_waived) = (config.name.clone(), is_waived(cx.records, config));
    let drain = node.spec.get().and_then(|spec| spec.drain.as_ref());
    let is_draining = drain.is_some_and(|it| it.assignments.contains(&config.assignment.id));
    let preconditions = &mut config.candidate_mut()?.preconditions;
    // The drain may itself make a precondition false, so a result from before the drain stands.
    if is_waived || (is_draining && preconditions.have_passed()) {
        *preconditions = Preconditions::new(Vec::new());
    }
    match blocking_job(cx, node) {
        Some(job) if !preconditions.have_run() => {
            let message = format!("the preconditions are run once {job} has finished");
            return Some(Problem::new(Reason::Queued, message));
        }
        Some(_) => {}
        None => preconditions.start_next(cx, &name),
    }
    None
}

/// Whether the candidate may go on to its drain. If it may not, its request for a drain is withdrawn.
pub fn admit(config: &mut Config) -> bool {
    let Some(candidate) = config.candidate_mut() else { return false };
    if !candidate.preconditions.have_passed() {
        (candidate.plan, candidate.dry_run) = (None, None);
        candidate.next_dry_run_at = Some(Moment::default());
    }
    candidate.preconditions.have_passed()
}

/// Takes the result of a command, if that command is a precondition.
pub fn finished(
    cx: &mut Context,
    configs: &mut Configs,
    node: &Node,
    ticket: Ticket,
    result: &Result<(), Problem>,
) {
    let is_valid = blocking_job(cx, node).is_none();
    for config in configs.iter_mut() {
        let name = config.name.clone();
        if let Some(it) = config.candidate_mut().filter(|it| it.preconditions.awaits(ticket)) {
            it.preconditions.finished(cx, &name, is_valid.then(|| result.clone()));
        }
    }
}

/// Records that the revision has begun to apply, so that its preconditions are never run again.
pub fn note_begun(records: &mut Records, revision: &Revision, set: &ResourceSet) {
    let (config, digest) = (&revision.assignment.config, digest(records, revision, set));
    if records.journal.of(config).begun != digest {
        records.journal.edit().of_mut(config).begun = digest;
    }
}

/// A job may be half way through a change, so a precondition proves nothing while one runs.
fn blocking_job(cx: &Context, node: &Node) -> Option<String> {
    if cx.mode.is_read_only() { None } else { node.jobs.exclusive(cx.records) }
}

/// Preconditions don't apply to work that has begun on this node, nor to an undo. A node that has never
/// had the config has nothing to undo.
fn is_waived(records: &Records, config: &Config) -> bool {
    let Some(candidate) = config.candidate() else { return false };
    let in_force = records.assignments.in_force.get(&*config.name);
    let begun = &records.journal.of(candidate.revision.subject()).begun;
    in_force.is_some_and(|it| config.assignment.undoes || same_content(it, &config.assignment))
        || (begun.is_some() && *begun == digest(records, &candidate.revision, &candidate.set))
}

/// Identifies a revision by its work, since neither `apply` nor a plan has the revision's real name.
/// Returns `None` if the revision has no precondition.
fn digest(records: &Records, revision: &Revision, set: &ResourceSet) -> Option<String> {
    let all = &revision.source.rendered.checks.preconditions;
    // The set's digest covers the desired states, but not what each of them is the state of.
    let ids = || Vec::from_iter(revision.source.rendered.resources.iter().map(|it| &it.id));
    (!all.is_empty()).then(|| records.digest(&(&set.digest, ids(), all)))
}
