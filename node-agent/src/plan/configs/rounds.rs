//! Runs a list of assertions or preconditions, one after another, and keeps the results of the last round.

use crate::{
    model::Problem,
    plan::{
        context::{Context, WorkHandle},
        effect::{Ticket, Work},
    },
};

pub struct Rounds<T> {
    all: Vec<T>,
    /// The results of the last complete round.
    results: Option<Vec<Result<(), Problem>>>,
    /// The results so far of the round under way.
    round: Option<Vec<Result<(), Problem>>>,
    /// Nothing has called for another round since the last one began.
    is_current: bool,
    running: Option<WorkHandle>,
}

impl<T: Clone> Rounds<T> {
    pub fn new(all: Vec<T>) -> Self {
        Self { all, results: None, round: None, is_current: false, running: None }
    }

    pub fn invalidate(&mut self) {
        self.is_current = false;
    }

    /// Whether every command has been run at least once.
    pub fn have_run(&self) -> bool {
        self.all.is_empty() || self.results.is_some()
    }

    pub fn is_under_way(&self) -> bool {
        self.round.is_some()
    }

    pub fn failures(&self) -> impl Iterator<Item = (&T, &Problem)> {
        let results = self.all.iter().zip(self.results.iter().flatten());
        results.filter_map(|(rule, result)| Some((rule, result.as_ref().err()?)))
    }

    pub fn start_next(&mut self, cx: &mut Context, work: impl FnOnce(T) -> Work) {
        if self.round.is_none() && !self.is_current && !self.all.is_empty() {
            (self.round, self.is_current) = (Some(Vec::new()), true);
        }
        if self.running.is_none()
            && let Some(rule) = self.round.as_ref().and_then(|done| self.all.get(done.len()))
        {
            self.running = Some(cx.start(work(rule.clone())));
        }
    }

    pub fn awaits(&self, ticket: Ticket) -> bool {
        self.running.as_ref().is_some_and(|work| work.ticket() == ticket)
    }

    /// Takes the result of the running command. With `None`, that command is run again.
    pub fn finished(&mut self, result: Option<Result<(), Problem>>) {
        self.running = None;
        let Some(done) = &mut self.round else { return };
        done.extend(result);
        if done.len() == self.all.len() {
            self.results = self.round.take();
        }
    }
}
