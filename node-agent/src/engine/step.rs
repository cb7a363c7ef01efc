//! One resource's turn in a pass: look at it, and decide whether its change may go ahead now.

use std::time::{Duration, Instant};

use hostconfig_crds::{reason::Reason, reference::Kind, resources::Disruption};

use super::{
    Engine,
    pass::Place,
    slot::{InFlight, Role, State},
    undo,
};
use crate::{
    host::jobs::{self, Command},
    problem::Problem,
    resource::{Change, Look, Verdict, World},
    store::journal::RebootStage,
};

const LOCK_PATIENCE: Duration = Duration::from_secs(300);
const WRITER_PATIENCE: Duration = Duration::from_secs(30);
const LOCK_POLL: Duration = Duration::from_millis(250);

impl Engine {
    /// Gives the change to make, if there is one and nothing stands in its way.
    pub(super) fn step(&mut self, place: Place) -> Option<Change> {
        let (slot, slots) = (self.slot(place), self.configs[place.0].slots());
        if slot.state == State::Retired || slot.yields() {
            return None;
        }
        if let Some(&blocker) = slot.needs.iter().find(|needed| !slots[**needed].is_ready()) {
            self.slot_mut(place).state = State::Blocked(blocker);
            return None;
        }
        let change = if self.is_due(place) { self.look(place) } else { None };
        self.schedule(place);
        change
    }

    fn is_due(&mut self, place: Place) -> bool {
        let slot = self.slot(place);
        match &slot.state {
            _ if slot.dirty => true,
            State::Ready(_) | State::Retired => false,
            State::Failed => !slot.is_backing_off(),
            State::Waiting(wait) => match wait.reason {
                Reason::Queued => self.world.store.journal.writer().is_none(),
                Reason::WaitingForDrain => self.may_disrupt(place.0),
                Reason::Contested => slot.contest.holds_until(Instant::now()).is_none(),
                Reason::WaitingForPackageLock => {
                    self.has_waited_too_long(place)
                        || self.world.host.packages.lock_holder().is_none()
                }
                _ => true,
            },
            State::Pending | State::Blocked(_) => true,
        }
    }

    fn schedule(&mut self, place: Place) {
        let slot = self.slot(place);
        let (retry_at, contested_until) = (
            slot.failure.as_ref().map(|failure| failure.retry_at),
            slot.contest.holds_until(Instant::now()),
        );
        match &slot.state {
            State::Failed => retry_at.into_iter().for_each(|time| self.wake_at(time)),
            State::Waiting(wait) => match wait.reason {
                Reason::Contested => self.wake_at(contested_until.unwrap_or_else(Instant::now)),
                Reason::WaitingForPackageLock => self.wake_in(LOCK_POLL),
                Reason::Applying | Reason::Settling | Reason::FileBusy => self.poll_soon(),
                _ => {}
            },
            _ => {}
        }
    }

    fn look(&mut self, place: Place) -> Option<Change> {
        let config = self.configs[place.0].name().to_owned();
        let slot = self.slot(place);
        let item = slot.item.clone();
        let mut steps = self.configs[place.0].run.iter().flat_map(|run| &run.undo);
        // An edit sees to this itself, part by part.
        if slot.role == Role::Undo
            && item.id.kind != Kind::FileEdit
            && steps.any(|step| {
                step.id == item.id && step.restores && undo::is_taken_over(&self.world.store, step)
            })
        {
            self.retire(place, None);
            return None;
        }

        let verdict = match item.body.follow_up(&mut self.world, &config, &item.id) {
            Ok(Some(wait)) => Ok(Verdict::Waiting(wait)),
            Err(problem) => Err(problem),
            // While a job runs the host is in flux: a check might mislead, and a fault may be passing.
            Ok(None) => match self.world.store.journal.writer().filter(|_| {
                !self.slot(place).in_flight.as_ref().is_some_and(|flight| flight.conclusive)
            }) {
                Some(_) if item.body.has_check() && self.slot(place).is_ready() => return None,
                Some(writer) if item.body.has_check() => Ok(queued(&writer)),
                Some(writer) => Ok(self
                    .assess(place)
                    .ok()
                    .filter(|verdict| !matches!(verdict, Verdict::Change(_)))
                    .unwrap_or_else(|| queued(&writer))),
                None => self.assess(place),
            },
        };
        self.slot_mut(place).dirty = false;
        match verdict.and_then(|verdict| self.admit(place, verdict)) {
            Ok(Some(Verdict::Change(change))) => return Some(change),
            Ok(Some(Verdict::Converged(remark))) => self.converged(place, remark),
            Ok(Some(Verdict::Waiting(wait))) => self.slot_mut(place).wait(&config, wait),
            Ok(None) => self.slot_mut(place).state = State::Failed,
            Err(problem) => self.failed(place, problem),
        }
        None
    }

    fn assess(&mut self, place: Place) -> Result<Verdict, Problem> {
        let (config, item) =
            (self.configs[place.0].name().to_owned(), self.slot(place).item.clone());
        // An undo is not the answer to a trigger.
        let debt = self
            .world
            .store
            .journal
            .of(&config)
            .debts
            .get(&item.id)
            .filter(|_| self.slot(place).role != Role::Undo)
            .cloned();
        let (Some(run), World { host, store, activity }) =
            (&self.configs[place.0].run, &mut self.world)
        else {
            return Ok(Verdict::Converged(None));
        };
        let slot = &run.slots[place.1];
        let mut look =
            Look { debt, unit: activity.just_read.take(), ..run.look(slot, host, store, &config) };
        let had = look.attributes;
        let verdict = item.body.assess(&mut look)?;
        let has = look.attributes;
        if has != had && slot.role == Role::Declared {
            let noted = &mut store.notes.edit().attributes;
            if has == Default::default() {
                noted.remove(&slot.claims[0]);
            } else {
                noted.insert(slot.claims[0].clone(), has);
            }
        }
        if !matches!(verdict, Verdict::Converged(_))
            || self.world.store.journal.of(&config).reboot_for.get(&item.id) != Some(&false)
        {
            return Ok(verdict);
        }
        let ask = |text: &String| {
            jobs::run(&self.world.host.systemd, &Command::new(text))?.answer("rebootIf")
        };
        let needed = item.reboot_if.as_ref().map_or(Ok(true), ask)?;
        let reboot_for = &mut self.world.store.journal.edit().of_mut(&config).reboot_for;
        if needed {
            reboot_for.insert(item.id.clone(), true);
            return Ok(verdict);
        }
        // With no reboot to wait for, a script's check has to pass now.
        reboot_for.remove(&item.id);
        self.assess(place)
    }

    /// Holds a change back where it must wait, and gives nothing where its last failure still stands.
    fn admit(&mut self, place: Place, verdict: Verdict) -> Result<Option<Verdict>, Problem> {
        let Verdict::Change(change) = verdict else { return Ok(Some(verdict)) };
        let (slot, config) = (self.slot(place), self.configs[place.0].name());
        let (kind, disruption) = (slot.item.id.kind, slot.item.disruption);
        if slot.in_flight.as_ref().is_some_and(|flight| flight.conclusive) {
            return Err(still_differs(kind, &change.summary));
        }
        if slot.is_backing_off()
            && slot.in_flight.is_none()
            && slot
                .failure
                .as_ref()
                .is_some_and(|failure| failure.tried.as_ref() == Some(&change.summary))
        {
            return Ok(None);
        }
        if disruption == Some(Disruption::Reboot)
            && self.world.store.journal.of(config).reboot == RebootStage::Spent
        {
            let message = format!(
                "it wants to {} and reboot, but the node has already rebooted for this revision. Correct the config, or set its hostconfig.dev/retry annotation to allow one more.",
                change.summary
            );
            return Err(Problem::new(Reason::RebootLimit, message).hopeless());
        }
        let repair = slot.role == Role::Declared
            && !change.routine
            && slot.has_been_reached(&self.world.store, config);
        let wait = |reason: Reason, message: String| {
            Ok(Some(Verdict::Waiting(Problem::new(reason, message))))
        };
        if repair && slot.in_flight.is_none() && slot.contest.holds_until(Instant::now()).is_some()
        {
            return wait(Reason::Contested, contested().message);
        }
        if disruption.is_some() && !self.may_disrupt(place.0) {
            return wait(
                Reason::WaitingForDrain,
                format!("the node must be drained before the change ({})", change.summary),
            );
        }
        if let Some(holder) = (repair || kind == Kind::Package)
            .then(|| self.world.host.packages.lock_holder())
            .flatten()
        {
            self.slot_mut(place).locked_out_since.get_or_insert_with(Instant::now);
            if self.has_waited_too_long(place) {
                let message = format!(
                    "{holder}, and has for over {} minutes. If it is stuck, end it; its lock is never broken.",
                    LOCK_PATIENCE.as_secs() / 60
                );
                return Err(Problem::new(Reason::PackageLockTimeout, message));
            }
            return wait(Reason::WaitingForPackageLock, format!("waiting while {holder}"));
        }
        let slot = self.slot_mut(place);
        (slot.in_flight, slot.locked_out_since) =
            (Some(InFlight { summary: change.summary.clone(), repair, conclusive: false }), None);
        Ok(Some(Verdict::Change(change)))
    }

    fn has_waited_too_long(&self, place: Place) -> bool {
        self.slot(place).locked_out_since.is_some_and(|since| since.elapsed() > LOCK_PATIENCE)
    }

    pub(super) fn converged(&mut self, place: Place, remark: Option<Problem>) {
        let config = self.configs[place.0].name().to_owned();
        let slot = self.slot(place);
        if slot.item.id.kind == Kind::Package && slot.in_flight.is_some() {
            self.record(place);
        }
        let slot = self.slot_mut(place);
        let remark = remark.or_else(|| slot.contest.is_on(Instant::now()).then(contested));
        let changed = slot.in_flight.is_some();
        slot.succeed(&config, remark);
        let (role, id, digest) = (slot.role, slot.claims[0].clone(), slot.digest.clone());
        if changed {
            // What it needs has changed, so what failed may work now, and a check may answer otherwise.
            let later = self.configs[place.0].slots_mut().iter_mut().skip(place.1 + 1);
            later.filter(|slot| slot.needs.contains(&place.1)).for_each(|slot| slot.retry_now());
        }
        let ledger = &mut self.world.store.ledger;
        match role {
            Role::Undo => self.retire(place, None),
            Role::Declared
                if ledger
                    .claim(&config, &id)
                    .is_some_and(|claim| claim.reached.as_ref() != Some(&digest)) =>
            {
                ledger
                    .edit()
                    .claim_mut(&config, &id)
                    .into_iter()
                    .for_each(|claim| claim.reached = Some(digest.clone()));
            }
            _ => {}
        }
    }

    pub(super) fn failed(&mut self, place: Place, problem: Problem) {
        let (config, retries) = (self.configs[place.0].name().to_owned(), self.settings.watch);
        let slot = self.slot_mut(place);
        if problem.reason != Reason::FileBusy {
            slot.busy_since = None;
        } else if slot.busy_since.get_or_insert_with(Instant::now).elapsed() < WRITER_PATIENCE {
            slot.in_flight = None;
            slot.wait(&config, problem);
            return self.schedule(place);
        }
        if self.slot(place).role == Role::Undo && undo::gives_up_on(problem.reason) {
            let why = hostconfig_crds::text::printable(&problem.message);
            tracing::warn!(config, resource = %self.slot(place).item.id, "left as it is: {why}");
            return self.retire(place, Some(problem.message));
        }
        self.slot_mut(place).fail(&config, problem, retries);
        self.schedule(place);
    }

    fn retire(&mut self, place: Place, left_because: Option<String>) {
        let (config, id) =
            (self.configs[place.0].name().to_owned(), self.slot(place).item.id.clone());
        let slot = self.slot_mut(place);
        (slot.state, slot.failure) = (State::Retired, None);
        let claims = slot.claims.clone();
        let mut steps = self.configs[place.0].run.iter().flat_map(|run| &run.undo);
        let giver = steps.find(|step| step.id == id).map(|step| step.claim.config.clone());
        let store = &mut self.world.store;
        claims
            .iter()
            .for_each(|claim| store.ledger.edit().undone(&config, claim, left_because.clone()));
        // The ledger goes first: without its record, an undo that is still listed would run again.
        if id.kind == Kind::Script && store.ledger.save().is_ok() {
            // A script that was handed over has run under the config that left it.
            giver
                .iter()
                .for_each(|giver| drop(store.journal.edit().of_mut(giver).scripts.remove(&id.key)));
            let journal = store.journal.edit().of_mut(&config);
            journal.scripts.remove(&id.key);
            journal.debts.remove(&id);
        }
    }
}

fn queued(writer: &str) -> Verdict {
    Verdict::Waiting(Problem::new(Reason::Queued, format!("waiting for {writer} to finish")))
}

fn contested() -> Problem {
    Problem::new(
        Reason::Contested,
        "something keeps changing it back, so its repairs are slowing down. Find the other tool, and let only one manage it.",
    )
}

fn still_differs(kind: Kind, summary: &str) -> Problem {
    match kind {
        Kind::Script => Problem::new(
            Reason::CheckStillFails,
            "the script exited 0, but its `check` still fails. Make the two agree.",
        ),
        _ => Problem::new(
            Reason::NotConverged,
            format!(
                "it was changed without error, but still needs: {summary}. Check what the host makes of it."
            ),
        ),
    }
}
