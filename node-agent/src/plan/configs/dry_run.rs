//! Builds the plan of a dry run. Nothing is really changed, so the result for a resource may depend on
//! the planned changes before it.

use std::collections::HashMap;

use hostconfig_crds::{host_state::PlannedChange, reason::Reason, reference::ResourceId};

use super::resource::ResourceState;
use crate::{
    kinds::{Action, Change, Difference, Verdict},
    model::{Problem, journal::Trigger},
    plan::context::WorkHandle,
};

/// The limit on the length of `found` and of `wanted` in a planned change.
pub const VALUE_BYTES: usize = 300;

/// A dry run under way. Each `usize` is a position in the candidate's set of resources.
#[derive(Default)]
pub struct DryRun {
    pub plan: Vec<PlannedChange>,
    pub remarks: Vec<(ResourceId, Problem)>,
    pub check: Option<WorkHandle>,
    pub conflicts: HashMap<usize, Problem>,
    pub triggered: HashMap<ResourceId, Trigger>,
    /// The resources that may be triggered, each with the change whose unknown result decides that.
    perhaps_triggered: HashMap<ResourceId, usize>,
    /// For each resource so far: a planned change that it has or needs, and whether that is opaque.
    /// An opaque change, such as a script, has effects that can't be predicted.
    upstream: Vec<Option<(usize, bool)>>,
    /// The first package or script to change. That change may supply what any later resource lacks.
    first_opaque: Option<usize>,
}

impl DryRun {
    pub fn new(conflicts: HashMap<usize, Problem>) -> Self {
        Self { conflicts, ..Self::default() }
    }

    /// The position of the next resource to check.
    pub fn position(&self) -> usize {
        self.upstream.len()
    }

    /// Takes the verdict on the next resource, and returns its entry in the plan, if it needs one.
    pub fn predict(
        &mut self,
        all: &[ResourceState],
        verdict: Result<Verdict<Action>, Problem>,
        objection: Option<Problem>,
    ) -> Option<PlannedChange> {
        let (position, resource) = (self.position(), &all[self.position()]);
        let id = resource.id();
        let upstream = resource.needs.iter().filter_map(|needed| self.upstream[*needed]);
        let before = upstream.max_by_key(|(_, opaque)| *opaque);
        let any = before.map(|(cause, _)| cause);
        // A script's `check` may read anything that the script requires.
        let doubt = before
            .filter(|(_, opaque)| *opaque || resource.desired().has_check())
            .map(|(cause, _)| cause);
        let cure = |problem: &Problem| match problem.reason {
            reason if is_curable(reason) => any.or(self.first_opaque),
            Reason::PackageNotFound | Reason::VersionNotFound | Reason::PackageExcluded => any,
            Reason::ValidationFailed if resource.rendered.needs.is_empty() => doubt,
            Reason::ValidationFailed => any,
            _ => None,
        };
        let until = |cause: usize| format!("unknown until {} applies", all[cause].id());
        let mut change = evidence(resource, &verdict, objection.as_ref());
        let (verdict, caveat) = match objection {
            Some(unsure) if unsure.reason == Reason::Skipped => (verdict, Some(unsure.to_string())),
            Some(problem) if let Some(cause) = cure(&problem) => {
                (verdict, Some(format!("{}; for now, {}", until(cause), problem.finding())))
            }
            Some(problem) => (Err(problem), None),
            None => (verdict, doubt.map(until)),
        };
        let unknown_until = match &verdict {
            Ok(Verdict::Change(_)) => None,
            Ok(Verdict::Converged(Some(remark))) if remark.reason == Reason::Skipped => {
                any.or(self.first_opaque)
            }
            Ok(_) if let Some(cause) = self.perhaps_triggered.get(id) => Some(*cause),
            Ok(_) if resource.desired().has_check() => doubt,
            Ok(_) => None,
            Err(problem) => cure(problem),
        };
        let is_quiet = matches!(&verdict, Ok(Verdict::Change(change)) if change.is_quiet);
        let fails = verdict.is_err() && unknown_until.is_none();
        change.disruption = if fails || is_quiet { None } else { resource.rendered.disruption };
        let prefix = if resource.role.is_of_revert() { "revert: " } else { "" };
        let effect;
        (change.action, change.detail, effect) = match (verdict, unknown_until) {
            (_, Some(cause)) => {
                self.perhaps_triggered
                    .extend(resource.notifies.iter().map(|(target, _)| (target.clone(), cause)));
                (PlannedChange::UNKNOWN.to_owned(), Some(until(cause)), (cause, true))
            }
            (Ok(Verdict::Change(change)), None) => {
                for (target, trigger) in if change.fires { &resource.notifies[..] } else { &[] } {
                    let known = self.triggered.entry(target.clone()).or_insert(*trigger);
                    *known = (*known).max(*trigger);
                }
                let opaque = resource.traits().starts_job;
                self.first_opaque = self.first_opaque.or(opaque.then_some(position));
                (
                    format!("{prefix}{}", change.summary),
                    caveat.or(change.caveat),
                    before.filter(|(_, earlier)| *earlier && !opaque).unwrap_or((position, opaque)),
                )
            }
            (Err(problem), None) => (
                PlannedChange::FAIL.to_owned(),
                Some(format!("{}: {problem}", problem.reason.as_str())),
                (position, true),
            ),
            (Ok(_), None) => {
                self.upstream.push(before);
                return None;
            }
        };
        self.upstream.push(Some(effect));
        Some(change)
    }
}

/// Describes how the host is now, regardless of the planned changes before this one.
fn evidence(
    resource: &ResourceState,
    verdict: &Result<Verdict<Action>, Problem>,
    objection: Option<&Problem>,
) -> PlannedChange {
    let list = |words: &[String]| Some(words.join(", ")).filter(|it| !it.is_empty());
    let (found, wanted, output) = match verdict {
        Ok(Verdict::Change(Change {
            difference: Difference { found, wanted, output }, ..
        })) => (list(found), list(wanted), objection.map_or(output, |it| &it.output).clone()),
        Ok(_) => (None, None, None),
        Err(problem) => (Some(problem.finding()), None, problem.output.clone()),
    };
    let (id, written) = (resource.id(), &resource.rendered.written);
    let rule = (written != id).then(|| written.to_string());
    PlannedChange {
        resource: id.to_string(),
        rule,
        found,
        wanted,
        output,
        ..PlannedChange::default()
    }
}

/// Whether an earlier change in the plan may well fix a problem of this reason.
fn is_curable(reason: Reason) -> bool {
    use Reason::*;
    matches!(
        reason,
        NotFound
            | UnknownUser
            | UnitNotFound
            | UnitInvalid
            | UnitMasked
            | CheckError
            | DirectoryNotEmpty
            | WrongType
            | SocketActivated
            | KubeletRefusesSwap
            | IdTaken
            | InUse
    )
}
