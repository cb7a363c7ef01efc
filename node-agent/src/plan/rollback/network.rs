//! The step of a rollback that puts the kernel's network state back.

use std::time::Duration;

use hostconfig_crds::reference::{Kind, ResourceId};

use super::contact::{Contact, Proof};
use crate::{
    model::{Moment, NetworkRestore, NotUndone, Problem, Records, journal::Outcome},
    plan::{
        configs::{Config, record_history},
        context::{Context, WorkHandle},
        effect::{Ticket, Work},
    },
};

#[derive(Default)]
pub struct Restoring {
    began: Option<Moment>,
    running: Option<WorkHandle>,
}

impl Restoring {
    pub fn advance(&mut self, cx: &mut Context, contact: &mut Contact, config: &str) {
        let Some(trial) = cx.records.trials.get(config) else { return };
        let (began, port) = (
            *self.began.get_or_insert(cx.now.moment),
            trial.baseline.as_ref().and_then(|it| it.open_port),
        );
        let may_be_needless = trial.restores_network == Some(NetworkRestore::IfCutOff);
        if may_be_needless && self.running.is_none() && !cx.mode.is_guard() {
            if contact.after(began, port).is_none() {
                return contact.ask(cx, began, port, Duration::ZERO);
            }
            let proof = Proof { connected_after: began, renewed_after: None, port };
            if contact.check(proof, cx.now).is_ok() {
                cx.records
                    .trials
                    .edit()
                    .get_mut(config)
                    .into_iter()
                    .for_each(|it| it.restores_network = None);
                return cx.wake_in(Duration::ZERO);
            }
        }
        self.running.get_or_insert_with(|| cx.start(Work::RestoreNetwork));
    }

    pub fn awaits(&self, ticket: Ticket) -> bool {
        self.running.as_ref().is_some_and(|work| work.ticket() == ticket)
    }
}

/// `parts` are those of the network's state that differed from before the trial.
pub fn restored(cx: &mut Context, config: &Config, parts: &Result<Vec<String>, Problem>) {
    let Records { trials, journal, .. } = &mut *cx.records;
    let Some(trial) = trials.edit().get_mut(&config.name) else { return };
    trial.restores_network = None;
    let parts = match parts {
        Ok(parts) if parts.is_empty() => return,
        Ok(parts) => parts.join(", "),
        Err(problem) => {
            trial.not_undone.insert("network".to_owned(), NotUndone::because(problem.to_string()));
            return;
        }
    };
    // A script with no `revert` may have made that difference, so its run must not count when the revision comes again.
    for (name, record) in &mut journal.edit().of_mut(&config.name).scripts {
        if trial.not_undone.contains_key(&ResourceId::new(Kind::Script, name).to_string())
            && record.outcome == Outcome::Succeeded
        {
            record.outcome = Outcome::Failed;
        }
    }
    record_history(cx, config, "", &format!("roll back: restore the network ({parts})"), false);
}
