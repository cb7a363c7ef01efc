//! What enforcing a staged revision would do: the plans alone, with what each would set off.

use std::{
    collections::{HashMap, HashSet},
    time::Instant,
};

use hostconfig_crds::{
    host_config::Mode,
    host_state::PlannedChange,
    reason::Reason,
    reference::{Kind, ResourceId},
};

use super::{
    Engine, diff,
    run::{Remarks, subject},
    slot::{Role, Slot},
};
use crate::{
    problem::Problem,
    resource::{Look, Verdict},
    store::journal::{Debt, Trigger},
};

impl Engine {
    pub(super) fn audit(&mut self) {
        for at in 0..self.configs.len() {
            if self.configs[at].order.mode == Mode::Audit && !self.configs[at].paused {
                self.refresh_plan(at);
            }
        }
    }

    pub(super) fn refresh_plan(&mut self, at: usize) {
        match self.configs[at].staged().and_then(|staged| staged.stale_at) {
            Some(time) if time > Instant::now() => self.wake_at(time),
            Some(_) => {
                let (plan, remarks) = self.preview(at).unwrap_or_default();
                if let Some(staged) = self.configs[at].staged_mut() {
                    (staged.plan, staged.remarks, staged.stale_at) = (plan, remarks, None);
                }
            }
            None => {}
        }
    }

    fn preview(&mut self, at: usize) -> Option<(Vec<PlannedChange>, Remarks)> {
        let run = &self.configs[at].staged()?.run;
        let (config, request) = (subject(&run.assignment), run.assignment.preview.as_ref());
        // Audit as such conflicts with nothing. A preview is of what Enforce would meet.
        let mut territories = request.map(|_| self.territories());
        let conflict = |slot| self.would_conflict(territories.as_mut()?, config, slot);
        let conflicts: Vec<_> = run.slots.iter().map(conflict).collect();
        let in_force = self.configs.iter().flat_map(|config| config.slots());
        let secret_paths: HashSet<_> = in_force
            .chain(&run.slots)
            .filter(|slot| slot.item.secret_fed)
            .filter_map(|slot| slot.item.body.path())
            .collect();

        let (mut outlook, mut plan, mut remarks) = (Outlook::default(), Vec::new(), Vec::new());
        for (slot, conflict) in run.slots.iter().zip(conflicts) {
            let (id, store) = (&slot.item.id, &self.world.store);
            // One that an earlier try has left owed stands until it is paid.
            let owed = store.journal.of(config).debts.get(id).cloned();
            let debt = outlook
                .triggered
                .get(id)
                .map(|trigger| Debt::new(*trigger))
                .or(owed)
                .filter(|_| slot.role != Role::Undo);
            let mut look = Look { debt, ..run.look(slot, &mut self.world.host, store, config) };
            let verdict = conflict.map_or_else(|| slot.item.body.assess(&mut look), Err);
            if let Ok(Verdict::Converged(Some(remark))) = &verdict
                && remark.reason == Reason::WriteOnly
            {
                remarks.push((id.clone(), remark.clone()));
            }
            let may_show = request.is_some_and(|request| request.diff)
                && slot.item.body.path().is_some_and(|path| !secret_paths.contains(path));
            let diff = match &verdict {
                Ok(Verdict::Change(change)) if may_show => {
                    diff::of(change).map(|diff| diff::shorten(&self.redact(&diff)))
                }
                _ => None,
            };
            plan.extend(
                outlook.judge(slot, verdict).map(|change| PlannedChange { diff, ..change }),
            );
        }
        Some((plan, remarks))
    }
}

/// What is known so far of the changes to come.
#[derive(Default)]
struct Outlook<'a> {
    /// For each slot so far: a planned change at or before it, and whether its effects can't be foreseen.
    upstream: Vec<Option<(&'a ResourceId, bool)>>,
    /// The first package or script to change. It may bring what a later resource lacks, edge or no edge.
    first_opaque: Option<&'a ResourceId>,
    triggered: HashMap<&'a ResourceId, Trigger>,
    perhaps_triggered: HashMap<&'a ResourceId, &'a ResourceId>,
}

impl<'a> Outlook<'a> {
    fn judge(
        &mut self,
        slot: &'a Slot,
        verdict: Result<Verdict, Problem>,
    ) -> Option<PlannedChange> {
        let id = &slot.item.id;
        let before = slot
            .needs
            .iter()
            .filter_map(|needed| self.upstream[*needed])
            .max_by_key(|(_, opaque)| *opaque);
        let any = before.map(|(cause, _)| cause);
        // A check may look at anything that it requires.
        let doubt = before
            .filter(|(_, opaque)| *opaque || slot.item.body.has_check())
            .map(|(cause, _)| cause);
        let prefix = if slot.role == Role::Declared { "" } else { "revert: " };
        let until = |cause: &ResourceId| format!("unknown until {cause} applies");

        let unknown_until = match &verdict {
            Ok(Verdict::Change(_)) => None,
            Ok(Verdict::Converged(Some(remark))) if remark.reason == Reason::Skipped => {
                any.or(self.first_opaque)
            }
            Ok(_) => self
                .perhaps_triggered
                .get(id)
                .copied()
                .or(doubt.filter(|_| slot.item.body.has_check())),
            Err(problem) => any.or(self.first_opaque).filter(|_| is_curable(problem.reason)),
        };
        let (action, detail, effect) = match (verdict, unknown_until) {
            (_, Some(cause)) => {
                self.perhaps_triggered
                    .extend(slot.notifies.iter().map(|(target, _)| (target, cause)));
                ("unknown".to_owned(), Some(until(cause)), (cause, true))
            }
            (Ok(Verdict::Change(change)), None) => {
                for (target, trigger) in slot.notifies.iter().filter(|_| change.fires) {
                    self.triggered
                        .entry(target)
                        .and_modify(|known| *known = (*known).max(*trigger))
                        .or_insert(*trigger);
                }
                let opaque = matches!(id.kind, Kind::Package | Kind::Script);
                self.first_opaque = self.first_opaque.or(opaque.then_some(id));
                (
                    format!("{prefix}{}", change.summary),
                    doubt.map(until).or(change.caveat()),
                    before.filter(|(_, earlier)| *earlier && !opaque).unwrap_or((id, opaque)),
                )
            }
            (Err(problem), None) => (
                "fail".to_owned(),
                Some(format!("{}: {}", problem.reason.as_str(), problem.message)),
                (id, true),
            ),
            (Ok(_), None) => {
                self.upstream.push(before);
                return None;
            }
        };
        self.upstream.push(Some(effect));
        let disruption = slot.item.disruption.filter(|_| action != "fail");
        Some(PlannedChange { resource: id.to_string(), action, detail, disruption, diff: None })
    }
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
    )
}
