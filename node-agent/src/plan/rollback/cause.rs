//! Finds out why a trial has to be rolled back, and puts that into words.

use hostconfig_crds::{host_state::ResourceReport, reason::Reason};

use super::{
    blame::Cause,
    contact::Missing,
    observe::{NODE, Subject},
};
use crate::model::Stage;

impl Subject<'_> {
    /// Returns why the revision counts as failed, if it does. While the config `is_at_work`, or a job runs, a
    /// service may be down on purpose.
    pub fn failure(&self, is_at_work: bool) -> Option<Cause> {
        let harm_only = self.trial.assignment.harm_only;
        let own = if harm_only { None } else { self.any_failure() };
        own.map(Cause::from).or_else(|| match self.trial.stage() {
            Stage::Changed if !is_at_work && !self.node.jobs.has_exclusive(self.cx.records) => {
                self.harm()
            }
            Stage::Soaking if harm_only => self.late_harm(),
            _ => None,
        })
    }

    fn any_failure(&self) -> Option<ResourceReport> {
        if self.config.is_withdrawn {
            let message = "the config was taken off the node before this revision was confirmed";
            return Some(of_node(Reason::Unconfirmed, message.to_owned()));
        }
        let (reason, cause) = match (self.finder().first_failure(), self.node.reboot.problem()) {
            (Some(finding), _) => (finding.reason, finding.report),
            (None, Some(problem)) if self.config.needs_reboot(self.cx.records) => {
                (problem.reason, of_node(problem.reason, problem.to_string()))
            }
            _ => return None,
        };
        // If nothing has been changed yet, the revision may as well keep trying until there is room.
        (reason != Reason::DiskFull || self.trial.stage() != Stage::Unchanged).then_some(cause)
    }

    /// Returns what worked before the change, and doesn't work at the moment.
    pub fn trouble(&self) -> Option<ResourceReport> {
        self.watch.record.troubles().next().map(|it| self.describe(&it))
    }

    /// Returns why the revision has not been confirmed in time.
    pub fn why_late(&self, is_cut_off: bool) -> Cause {
        let is_early = is_cut_off || self.cx.mode.is_guard();
        let limit = if is_early { self.trial.cut_off_limit() } else { self.trial.confirm_within() };
        let late = |why: &str| format!("the node was not healthy again within {limit}: {why}");
        let because = |why: &str| Cause::from(of_node(Reason::Unconfirmed, late(why)));
        if self.cx.mode.is_guard() {
            let why = "no agent was running to confirm it, so the guard on the host rolled it back";
            return Cause { is_network: true, may_be_outage: true, ..because(why) };
        }
        let missing = self.contact.check(self.proofs()[0], self.cx.now).err();
        if let Some(trouble) = self.watch.record.troubles().find(|it| !it.component.is_check()) {
            let report = self.describe(&trouble);
            let report = ResourceReport { message: late(&report.message), ..report };
            return Cause {
                component: Some(trouble.component.clone()),
                is_network: missing.is_some(),
                ..report.into()
            };
        }
        // The node's health check can't pass without the API server, so a failed connection is the better cause.
        let unready = self.finder().first_unready().filter(|it| match missing {
            Some(Missing::Lease) => !self.trial.assignment.harm_only || it.report.resource == NODE,
            Some(_) => false,
            None => !self.trial.assignment.harm_only,
        });
        match (unready, missing) {
            (Some(mut found), _) => {
                if matches!(
                    found.reason,
                    Reason::Applying | Reason::Settling | Reason::HealthChecking
                ) {
                    found.report.reason = Reason::Unconfirmed.as_str().to_owned();
                }
                ResourceReport { message: late(&found.report.message), ..found.report }.into()
            }
            (None, Some(missing)) => {
                let may_be_outage = matches!(missing, Missing::Connection(_));
                Cause { is_network: true, may_be_outage, ..because(&missing.describe()) }
            }
            _ if self.config.needs_reboot(self.cx.records) => because("the node has yet to reboot"),
            _ => match self.watch.record.unready().next() {
                Some(it) => Cause {
                    component: Some(it.clone()),
                    ..because(&format!("{it} has not come up"))
                },
                None => because("its health checks have not passed"),
            },
        }
    }
}

fn of_node(reason: Reason, message: String) -> ResourceReport {
    let (resource, reason) = (NODE.to_owned(), reason.as_str().to_owned());
    ResourceReport { resource, reason, message, ..ResourceReport::default() }
}
