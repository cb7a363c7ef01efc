//! Runs a config's assertions, one after another. Only the result of an audit waits for them.

use hostconfig_crds::host_config::Assertion;

use crate::{
    model::Problem,
    plan::{
        context::{Context, WorkHandle},
        effect::{Ticket, Work},
    },
};

#[derive(Default)]
pub struct Assertions {
    all: Vec<Assertion>,
    /// The results of the last complete round.
    results: Option<Vec<Result<(), Problem>>>,
    /// The results so far of the round under way.
    round: Option<Vec<Result<(), Problem>>>,
    /// Nothing has called for another round since the last one began.
    is_current: bool,
    running: Option<WorkHandle>,
}

impl Assertions {
    pub fn new(all: Vec<Assertion>) -> Self {
        Self { all, ..Self::default() }
    }

    pub fn invalidate(&mut self) {
        self.is_current = false;
    }

    /// Whether every assertion has been run at least once.
    pub fn have_run(&self) -> bool {
        self.all.is_empty() || self.results.is_some()
    }

    pub fn failures(&self) -> impl Iterator<Item = (&Assertion, &Problem)> {
        let results = self.all.iter().zip(self.results.iter().flatten());
        results.filter_map(|(assertion, result)| Some((assertion, result.as_ref().err()?)))
    }

    pub fn start_next(&mut self, cx: &mut Context, config: &str) {
        if self.round.is_none() && !self.is_current && !self.all.is_empty() {
            (self.round, self.is_current) = (Some(Vec::new()), true);
        }
        if self.running.is_none()
            && let Some(assertion) = self.round.as_ref().and_then(|done| self.all.get(done.len()))
        {
            let (assertion, config) = (assertion.clone(), config.to_owned());
            self.running = Some(cx.start(Work::Assert { assertion, config }));
        }
    }

    pub fn awaits(&self, ticket: Ticket) -> bool {
        self.running.as_ref().is_some_and(|work| work.ticket() == ticket)
    }

    /// Takes the result of the running assertion. With `None`, that assertion is run again.
    pub fn finished(&mut self, result: Option<Result<(), Problem>>) {
        self.running = None;
        let Some(done) = &mut self.round else { return };
        done.extend(result);
        if done.len() == self.all.len() {
            self.results = self.round.take();
        }
    }
}
