//! Notes how a resource has turned out: converged, waiting or failed.

use std::time::Duration;

use hostconfig_crds::{conditions::api_time, host_state::Repair, reason::Reason, reference::Kind};

use super::pass::Pass;
use crate::{
    kinds::script,
    model::{CONTENT_FIELD, NotUndone, Problem, places::unit_name},
    plan::{
        configs::{At, Failure, Role, Status, is_own_work, record_history},
        effect::{Changed, Log},
        findings::keep_if_withheld,
        undo::{self, checkpoint},
    },
};

/// The name under which the entries that a tree has had to leave are listed.
const ENTRIES: &str = "entries";
const REPAIRS_KEPT: usize = 10;
const BUSY_FILE_PATIENCE: Duration = Duration::from_secs(30);

pub fn converged(pass: &mut Pass, at: At, remark: Option<Problem>) {
    let remark = note_what_stays(pass, at, remark);
    let has_changed = pass.configs[at].in_flight.is_some();
    // Only the check after a package transaction shows that it has made the change.
    if pass.configs[at].traits().transacts {
        report_finished_change(pass, at);
    }
    let (cx, config) = (&mut *pass.cx, &mut pass.configs[at.config]);
    let resource = &mut config.resources_mut()[at.position];
    // The remark of a Revert's step may say what the step has had to leave.
    let left =
        remark.as_ref().filter(|it| resource.role.is_of_revert() && it.reason == Reason::Conflict);
    let left = left.map(|it| NotUndone::because(it.to_string()));
    let remark = remark.or_else(|| resource.repairs.is_contested(cx.now).then(contested));
    if resource.kind() == Kind::Script {
        script::forget_attempts(cx.records, at.config, &resource.id().key);
    }
    // A retry that has succeeded counts as progress.
    resource.failure = None;
    if has_changed {
        checkpoint::note_change(cx, config, at.position);
    }
    let resource = &mut config.resources_mut()[at.position];
    resource.succeed(cx, at.config, remark);
    if resource.role == Role::RestartDaemon {
        resource.status = Status::Finished;
    }
    // A daemon that has restarted may read other files now.
    if has_changed
        && resource.kind() == Kind::Service
        && cx.records.critical.is_daemon(&unit_name(&resource.id().key))
    {
        pass.node.units.start_search(cx);
    }
    if has_changed {
        let is_file = resource.desired().path().is_some();
        if let Some(walk) = config.walk_mut() {
            walk.has_changed_file |= is_file;
        }
        // The resources that need this one may work now, or their checks may give another answer.
        let later = config.resources_mut()[at.position + 1..].iter_mut();
        later.filter(|it| it.needs.contains(&at.position)).for_each(|it| it.retry_now(cx.now));
    }
    let resource = &config.resources()[at.position];
    if resource.role.is_undo() {
        undo::finish(cx, config, at.position, left);
    } else if resource.is_declared() && !resource.has_been_reached(cx.records, at.config) {
        let ledger = cx.records.ledger.edit();
        if let Some(claim) = ledger.claim_mut(at.config, &resource.claims[0]) {
            claim.reached = Some(resource.digest.clone());
        }
        ledger.note_managed(&resource.claims);
        checkpoint::adopt_shared_changes(cx, config, at.position);
    }
}

/// Records what stays in a declared file or tree that has converged. Returns the remark, unless the status
/// lists that under `retained`.
fn note_what_stays(pass: &mut Pass, at: At, mut remark: Option<Problem>) -> Option<Problem> {
    let (resource, ledger) = (&pass.configs[at], &mut pass.cx.records.ledger);
    if !resource.is_declared() || !matches!(resource.kind(), Kind::File | Kind::Tree) {
        return remark;
    }
    let id = &resource.claims[0];
    let Some(entry) = ledger.entries.get(id) else { return remark };
    let left = remark.take_if(|it| resource.kind() == Kind::Tree && it.reason == Reason::Conflict);
    let left = left.map(|it| it.to_string());
    let has_left_secret = entry.has_left_secret
        && !ledger.claim(at.config, id).is_some_and(|it| it.fields.contains_key(CONTENT_FIELD));
    if (has_left_secret, left.as_ref()) != (entry.has_left_secret, entry.left_fields.get(ENTRIES))
        && let Some(entry) = ledger.edit().entries.get_mut(id)
    {
        entry.has_left_secret = has_left_secret;
        entry.left_fields.remove(ENTRIES);
        entry.left_fields.extend(left.map(|why| (ENTRIES.to_owned(), why)));
    }
    remark
}

pub fn waiting(pass: &mut Pass, at: At, wait: Problem) {
    let resource = &mut pass.configs[at];
    if !is_own_work(&wait) {
        resource.log(pass.cx, at.config, &wait, false);
    }
    (resource.status, resource.poll_at) = (Status::Waiting(wait), pass.cx.next_poll());
    // The next walk sets the timer for the poll.
    pass.configs[at.config].wants_walk = true;
}

pub fn failed(pass: &mut Pass, at: At, problem: Problem) {
    if let Some(output) = &problem.output {
        keep_if_withheld(pass.cx, pass.configs, at.config, &pass.configs[at], output);
    }
    let (resource, now) = (&mut pass.configs[at], pass.cx.now.moment);
    if problem.reason != Reason::FileBusy {
        resource.busy_since = None;
    } else if now.since(*resource.busy_since.get_or_insert(now)) < BUSY_FILE_PATIENCE {
        resource.in_flight = None;
        return waiting(pass, at, problem);
    }
    let mut failure =
        Failure::after(pass.cx, resource.failure.take().map(|it| *it), problem.clone());
    failure.tried = resource.in_flight.take().map(|change| change.summary).or(failure.tried);
    (resource.failure, resource.locked_out_since) = (Some(Box::new(failure)), None);
    if !resource.role.is_of_revert() {
        resource.log(pass.cx, at.config, &problem, true);
    }
    if !undo::give_up_if_hopeless(pass.cx, pass.configs, at) {
        pass.configs[at].log(pass.cx, at.config, &problem, true);
        still_failed(pass, at);
    }
}

pub fn still_failed(pass: &mut Pass, at: At) {
    let resource = &mut pass.configs[at];
    (resource.status, resource.interrupted_since) = (Status::Failed, None);
    if let Some(failure) = &resource.failure {
        pass.cx.wake_at(failure.retry_at);
    }
}

/// Reports a change that is known to be made only once its job has ended. Its failed tries were never reported, so
/// the change must not count as a retry.
pub fn report_finished_change(pass: &mut Pass, at: At) {
    pass.configs[at].failure = None;
    report_change(pass, at);
}

/// Adds the resource's change in flight to the log, the history and the list of repairs.
pub fn report_change(pass: &mut Pass, at: At) {
    let (cx, resource) = (&mut *pass.cx, &mut pass.configs[at]);
    let Some(in_flight) = &resource.in_flight else { return };
    let (prefix, repair) = match resource.is_declared() {
        _ if cx.records.trials.is_rolling_back(at.config) => ("roll back: ", false),
        true => ("", in_flight.repair),
        false if resource.role == Role::RestartDaemon => ("", false),
        false => ("revert: ", in_flight.repair),
    };
    let action = format!("{prefix}{}", in_flight.summary);
    let change =
        Changed { config: at.config.to_owned(), resource: resource.id().to_string(), action };
    // All retries of one failure count as one change.
    let is_retry = resource.failure.is_some();
    if repair && !is_retry {
        resource.repairs.repaired(cx.now);
        let Changed { config, resource, action } = change.clone();
        let sequence = pass.repairs.back().map_or(1, |last| last.sequence + 1);
        let time = api_time(cx.now.wall);
        pass.repairs.push_back(Repair { sequence, time, config, resource, action });
        pass.repairs.drain(..pass.repairs.len().saturating_sub(REPAIRS_KEPT));
    }
    if !is_retry {
        record_history(cx, &pass.configs[at.config], &change.resource, &change.action, repair);
    }
    cx.log(Log::Changed { change, repair, is_retry });
}

pub fn contested() -> Problem {
    Problem::new(
        Reason::Contested,
        "something keeps changing it back, so its repairs are slowing down",
    )
    .advise("Find the other tool, and let only one manage it.")
}
