//! What can be said of each change in a plan, given the changes before it.

use std::collections::HashMap;

use hostconfig_crds::{host_state::PlannedChange, reason::Reason, reference::ResourceId};

use super::{
    effect::Ticket,
    resource::{ResourceState, Role},
};
use crate::{
    kinds::{Action, Change, Difference, Verdict},
    model::{journal::Trigger, problem::Problem},
};

/// Of what was found, and of what is wanted.
pub const VALUE_BYTES: usize = 300;

/// A plan in the making. Its causes are positions among the resources.
#[derive(Default)]
pub struct Forecast {
    pub plan: Vec<PlannedChange>,
    pub remarks: Vec<(ResourceId, Problem)>,
    pub check: Option<Ticket>,
    /// By position.
    pub conflicts: HashMap<usize, Problem>,
    pub triggered: HashMap<ResourceId, Trigger>,
    perhaps_triggered: HashMap<ResourceId, usize>,
    /// For each resource so far: a planned change at or before it, and whether its effects can't be foreseen.
    upstream: Vec<Option<(usize, bool)>>,
    /// The first package or script to change. It may bring what a later resource lacks, edge or no edge.
    first_opaque: Option<usize>,
}

impl Forecast {
    pub fn new(conflicts: HashMap<usize, Problem>) -> Self {
        Self { conflicts, ..Self::default() }
    }

    /// That of the next resource.
    pub fn position(&self) -> usize {
        self.upstream.len()
    }

    /// Takes the next resource, and gives what is to be said of it, if anything.
    pub fn foresee(
        &mut self,
        all: &[ResourceState],
        verdict: Result<Verdict<Action>, Problem>,
        objection: Option<Problem>,
    ) -> Option<PlannedChange> {
        let (position, resource) = (self.position(), &all[self.position()]);
        let id = resource.id();
        let before = resource
            .needs
            .iter()
            .filter_map(|needed| self.upstream[*needed])
            .max_by_key(|(_, opaque)| *opaque);
        let any = before.map(|(cause, _)| cause);
        // A check may look at anything that it requires.
        let doubt = before
            .filter(|(_, opaque)| *opaque || resource.desired().has_check())
            .map(|(cause, _)| cause);
        let cure = |problem: &Problem| match problem.reason {
            reason if is_curable(reason) => any.or(self.first_opaque),
            Reason::PackageNotFound | Reason::VersionNotFound | Reason::PackageExcluded => any,
            Reason::ValidationFailed => {
                doubt.or(any.filter(|_| !resource.rendered.needs.is_empty()))
            }
            _ => None,
        };
        let until = |cause: usize| format!("unknown until {} applies", all[cause].id());
        let mut change = evidence(resource, &verdict, objection.as_ref());
        let (verdict, caveat) = match objection {
            Some(unsure) if unsure.reason == Reason::Skipped => (verdict, Some(unsure.to_string())),
            Some(problem) if let Some(cause) = cure(&problem) => {
                (verdict, Some(format!("{}; for now, {}", until(cause), finding(&problem))))
            }
            Some(problem) => (Err(problem), None),
            None => (verdict, doubt.map(until)),
        };
        let unknown_until = match &verdict {
            Ok(Verdict::Change(_)) => None,
            Ok(Verdict::Converged(Some(remark))) if remark.reason == Reason::Skipped => {
                any.or(self.first_opaque)
            }
            Ok(_) => self
                .perhaps_triggered
                .get(id)
                .copied()
                .or(doubt.filter(|_| resource.desired().has_check())),
            Err(problem) => cure(problem),
        };
        let is_quiet = matches!(&verdict, Ok(Verdict::Change(change)) if change.is_quiet);
        let prefix = if resource.role == Role::Declared { "" } else { "revert: " };
        let effect;
        (change.action, change.detail, effect) = match (verdict, unknown_until) {
            (_, Some(cause)) => {
                self.perhaps_triggered
                    .extend(resource.notifies.iter().map(|(target, _)| (target.clone(), cause)));
                ("unknown".to_owned(), Some(until(cause)), (cause, true))
            }
            (Ok(Verdict::Change(change)), None) => {
                for (target, trigger) in resource.notifies.iter().filter(|_| change.fires) {
                    self.triggered
                        .entry(target.clone())
                        .and_modify(|known| *known = (*known).max(*trigger))
                        .or_insert(*trigger);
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
                "fail".to_owned(),
                Some(format!("{}: {}", problem.reason.as_str(), problem.to_string())),
                (position, true),
            ),
            (Ok(_), None) => {
                self.upstream.push(before);
                return None;
            }
        };
        self.upstream.push(Some(effect));
        change.disruption =
            resource.rendered.disruption.filter(|_| change.action != "fail" && !is_quiet);
        Some(change)
    }
}

/// How the host is now, whatever is to come of that.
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
        Err(problem) => (Some(finding(problem)), None, problem.output.clone()),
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

/// Its message without the advice.
pub fn finding(problem: &Problem) -> String {
    problem.cause.trim_end_matches('.').to_owned()
}

/// Faults that an earlier change may well put right.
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
