//! Makes the host match the resources in force. Each config walks its resources in order. A resource is
//! checked, its change is staged out of sight, and the change is recorded and then committed.

mod admit;
mod batch;
mod batches;
mod check;
mod commit;
mod committed;
mod drift;
pub mod dry_run;
mod due;
mod outcome;
mod pass;
pub mod probes;
pub mod restarts;
mod starvation;
mod walk;

use std::collections::VecDeque;

use hostconfig_crds::host_state::Repair;

use self::pass::Pass;
pub use self::{
    batches::Batches,
    drift::{Watchers, job_ended, recheck_if_due},
};
use super::{
    configs::{At, Configs},
    context::Context,
    effect::Ticket,
    input::Checked,
    node::Node,
};
use crate::{
    kinds::{Outcome, Prepared, Staged},
    model::{Problem, Raw},
};

#[derive(Default)]
pub struct Converge {
    batches: Batches,
    /// The latest repairs of drift, oldest first.
    repairs: VecDeque<Repair>,
}

impl Converge {
    pub fn batches(&self) -> &Batches {
        &self.batches
    }

    pub fn repairs(&self) -> Vec<Repair> {
        self.repairs.iter().cloned().collect()
    }

    pub fn pass<'a, 'b>(
        &'a mut self,
        cx: &'a mut Context<'b>,
        configs: &'a mut Configs,
        node: &'a mut Node,
    ) -> Converging<'a, 'b> {
        Converging(Pass {
            cx,
            configs,
            node,
            batches: &mut self.batches,
            repairs: &mut self.repairs,
        })
    }
}

/// What the rest of the planner can ask of this part during a step.
pub struct Converging<'a, 'b>(Pass<'a, 'b>);

impl Converging<'_, '_> {
    /// Commits what is staged, and starts the next piece of work of each config.
    pub fn advance(mut self) {
        batch::drop_unwanted(&mut self.0);
        commit::start_all_due(&mut self.0);
        walk::advance_all(&mut self.0);
    }

    pub fn checked(mut self, ticket: Ticket, checked: Checked) {
        let Pass { cx, configs, .. } = &mut self.0;
        match dry_run::awaiting(configs, ticket) {
            Some(config) => dry_run::checked(cx, configs, &config, checked),
            None => check::finished(&mut self.0, ticket, checked),
        }
    }

    pub fn staged(mut self, ticket: Ticket, results: Vec<Result<Prepared<Staged, Raw>, Problem>>) {
        batch::staged(&mut self.0, ticket, results);
    }

    pub fn committed(mut self, ticket: Ticket, outcomes: Vec<Result<Outcome, Problem>>) {
        committed::finished(&mut self.0, ticket, outcomes);
    }

    /// Fails the changes that the config's walk has gathered, without trying them.
    pub fn fail_gathered(mut self, config: &str, problem: &Problem) {
        let walk = self.0.configs[config].walk_mut();
        for (position, _) in walk.map(|walk| std::mem::take(&mut walk.changes)).unwrap_or_default()
        {
            outcome::failed(&mut self.0, At { config, position }, problem.clone());
        }
    }
}
