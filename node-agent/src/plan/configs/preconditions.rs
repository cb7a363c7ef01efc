//! Runs a candidate's preconditions, and runs them again with backoff while any of them fails.

use hostconfig_crds::host_config::Precondition;

use super::{retry::Failure, rounds::Rounds};
use crate::{
    model::Problem,
    plan::{
        context::Context,
        effect::{Log, Ticket, Work},
    },
};

pub struct Preconditions {
    rounds: Rounds<Precondition>,
    /// Set while the last complete round has a failure.
    failure: Option<Failure>,
}

impl Preconditions {
    pub fn new(all: Vec<Precondition>) -> Self {
        Self { rounds: Rounds::new(all), failure: None }
    }

    pub fn have_run(&self) -> bool {
        self.rounds.have_run()
    }

    pub fn have_passed(&self) -> bool {
        self.have_run() && self.failure.is_none()
    }

    pub fn is_under_way(&self) -> bool {
        self.rounds.is_under_way()
    }

    pub fn failure(&self) -> Option<&Failure> {
        self.failure.as_ref()
    }

    pub fn failures(&self) -> impl Iterator<Item = (&Precondition, &Problem)> {
        self.rounds.failures()
    }

    /// Calls for another round, and keeps the last result meanwhile. A round under way is left to finish,
    /// or rounds that take longer than the config's interval would follow each other for ever.
    pub fn recheck_if_idle(&mut self) {
        if !self.is_under_way() {
            self.rounds.invalidate();
        }
    }

    pub fn start_next(&mut self, cx: &mut Context, config: &str) {
        if self.failure.as_ref().is_some_and(|it| !cx.is_before(it.retry_at)) {
            self.recheck_if_idle();
        }
        let config = config.to_owned();
        self.rounds.start_next(cx, |precondition| Work::Precondition { precondition, config });
    }

    pub fn awaits(&self, ticket: Ticket) -> bool {
        self.rounds.awaits(ticket)
    }

    /// Takes the result of the running precondition. With `None`, that precondition is run again.
    pub fn finished(
        &mut self,
        cx: &mut Context,
        config: &str,
        result: Option<Result<(), Problem>>,
    ) {
        self.rounds.finished(result);
        if self.is_under_way() {
            return;
        }
        let earlier = self.failure.take();
        let Some((precondition, problem)) = self.rounds.failures().next() else { return };
        if earlier.is_none() {
            let cause = format!("{}: {}", precondition.id(), problem.cause);
            let problem = Problem::new(problem.reason, cause);
            cx.log(Log::NotLoaded { config: config.to_owned(), problem });
        }
        self.failure = Some(Failure::after(cx, earlier, problem.clone()));
    }
}
