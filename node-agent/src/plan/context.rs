//! What every part of the planner is given in a step: the records, the time, and a way to ask for work.

use std::{
    rc::{Rc, Weak},
    time::Duration,
};

use hostconfig_text::Redactor;

use super::{
    effect::{Effect, Log, Ticket, Work},
    mode::Mode,
};
use crate::model::{Moment, Now, Records};

/// How long one config's work may hold up the other configs.
const PATIENCE: Duration = Duration::from_secs(1);

/// Keeps slow work running. The work is cancelled at the end of the step that drops its last handle.
#[derive(Clone)]
pub struct WorkHandle(Rc<Started>);

struct Started {
    ticket: Ticket,
    at: Moment,
}

/// The work that is running, and the requests that outlast a step.
#[derive(Default)]
pub struct Scheduler {
    last_id: u64,
    running: Vec<(Ticket, Weak<Started>)>,
    walk_at: Option<Moment>,
    wants_garbage_collection: bool,
}

pub struct Context<'a> {
    pub mode: &'a Mode,
    pub records: &'a mut Records,
    pub redactor: &'a Redactor,
    pub now: Now,
    scheduler: &'a mut Scheduler,
    effects: Vec<Effect>,
    /// The earliest time that a part is waiting for. Each step works it out again.
    next_step_at: Option<Moment>,
}

impl WorkHandle {
    pub fn ticket(&self) -> Ticket {
        self.0.ticket
    }

    pub fn started_at(&self) -> Moment {
        self.0.at
    }
}

impl<'a> Context<'a> {
    pub fn new(
        mode: &'a Mode,
        records: &'a mut Records,
        redactor: &'a Redactor,
        scheduler: &'a mut Scheduler,
        now: Now,
    ) -> Self {
        Self { mode, records, redactor, now, scheduler, effects: Vec::new(), next_step_at: None }
    }

    pub fn emit(&mut self, effect: Effect) {
        self.effects.push(effect);
    }

    pub fn log(&mut self, entry: Log) {
        self.emit(Effect::Log(entry));
    }

    /// Returns a number that this process has not used before.
    pub fn unique_id(&mut self) -> u64 {
        self.scheduler.last_id += 1;
        self.scheduler.last_id
    }

    #[must_use]
    pub fn start(&mut self, work: Work) -> WorkHandle {
        let started = Rc::new(Started { ticket: Ticket(self.unique_id()), at: self.now.moment });
        self.scheduler.running.push((started.ticket, Rc::downgrade(&started)));
        self.emit(Effect::Start(started.ticket, work));
        WorkHandle(started)
    }

    pub fn is_running(&self, ticket: Ticket) -> bool {
        self.scheduler.running.iter().any(|(running, _)| *running == ticket)
    }

    pub fn work_ended(&mut self, ticket: Ticket) {
        self.scheduler.running.retain(|(running, _)| *running != ticket);
    }

    /// The start time of each piece of work that is running and still wanted.
    pub fn running_since(&self) -> impl Iterator<Item = Moment> {
        self.scheduler.running.iter().filter_map(|(_, work)| Some(work.upgrade()?.at))
    }

    pub fn cancel_unwanted_work(&mut self) {
        let unwanted = self.scheduler.running.extract_if(.., |(_, work)| work.strong_count() == 0);
        self.effects.extend(unwanted.map(|(ticket, _)| Effect::Cancel(ticket)));
    }

    /// Asks for the timer to fire by `time`. Every config is walked when it does.
    pub fn wake_at(&mut self, time: Moment) {
        self.scheduler.walk_at = Some(self.scheduler.walk_at.map_or(time, |wake| wake.min(time)));
    }

    pub fn wake_in(&mut self, delay: Duration) {
        self.wake_at(self.now.moment + delay);
    }

    pub fn timer_fired(&mut self) {
        self.scheduler.walk_at = None;
    }

    /// When to poll work under way. An engine that watches also gets signals, so it polls less often.
    pub fn next_poll(&self) -> Moment {
        self.now.moment + Duration::from_millis(if self.mode.watches() { 100 } else { 10 })
    }

    /// Whether `time` is still to come. If it is, a step is scheduled for that time.
    pub fn is_before(&mut self, time: Moment) -> bool {
        let is_before = self.now.moment < time;
        if is_before {
            self.next_step_at = Some(self.next_step_at.map_or(time, |next| next.min(time)));
        }
        is_before
    }

    /// Whether to keep waiting for work that began at `since`. A single run always waits, because it
    /// has no repairs to hurry for, and no second try if the order goes wrong.
    pub fn keeps_waiting(&mut self, since: Moment) -> bool {
        !self.mode.watches() || self.is_before(since + PATIENCE)
    }

    /// Asks a later sync to delete the originals and revisions that no record needs any more.
    pub fn request_garbage_collection(&mut self) {
        self.scheduler.wants_garbage_collection = true;
    }

    pub fn take_garbage_collection_request(&mut self) -> bool {
        std::mem::take(&mut self.scheduler.wants_garbage_collection)
    }

    /// Ends the step, and returns its effects.
    pub fn finish(mut self) -> Vec<Effect> {
        let wake = self.scheduler.walk_at.into_iter().chain(self.next_step_at).min();
        self.emit(Effect::WakeAt(wake));
        self.effects
    }
}
