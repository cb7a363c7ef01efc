//! The planner's state as a report. Ready is only reported for what has been seen to hold.

mod config_report;
mod headline;
mod plan_section;
mod rollback_section;
mod view;

use std::collections::{HashMap, HashSet};

use hostconfig_crds::host_state::ConfigReport;

pub use self::view::View;
use super::configs::{Config, Name, Next, ResourceState, Status};
use crate::model::protocol::Report;

/// What earlier reports have said.
#[derive(Default)]
pub struct Reporter {
    /// A condition keeps its transition time from these reports until its status changes.
    last: HashMap<Name, ConfigReport>,
    /// The configs that this process has had something to say about.
    examined: HashSet<Name>,
}

impl Reporter {
    /// Fills in all of the report that comes from the view.
    pub fn report(&mut self, view: &View) -> Report {
        let View { cx, configs, node, .. } = view;
        let report = |it: &Config| config_report::make(view, it, self.last.get(&it.name));
        let reports = Vec::from_iter(configs.iter().map(report));
        self.last = configs.iter().map(|it| it.name.clone()).zip(reports.clone()).collect();
        let is_examined =
            |it: &Config| self.examined.contains(&it.name) || !cx.mode.in_cluster() || has_news(it);
        self.examined = HashSet::from_iter(configs.names_where(is_examined));
        let unexamined = configs.iter().filter(|config| !self.examined.contains(&config.name));
        Report {
            configs: reports,
            unexamined: unexamined.map(|config| config.name.to_string()).collect(),
            updates: node.scans.reports(),
            hook: node.hooks.report(),
            is_scanning: node.scans.is_under_way(),
            history: cx.records.history.changes.iter().cloned().collect(),
            retained: cx.records.ledger.retained(),
            ..Report::default()
        }
    }
}

/// Whether the first check of the config is over, or has already found something to report.
fn has_news(config: &Config) -> bool {
    let is_remarkable = |it: &ResourceState| {
        it.in_flight.is_some()
            || it.conflict.is_some()
            || !matches!(it.status, Status::Pending | Status::Ready(_))
    };
    let is_loading = matches!(config.next, Some(Next::Rendering))
        || config.candidate().is_some_and(|it| {
            it.waiting.is_none()
                && !config.fails_precondition()
                && (it.plan.is_none() || !it.set.assertions.have_run())
        });
    let is_in_first_walk = config.in_force.as_ref().is_some_and(|set| !set.has_been_walked);
    config.paused
        || !(is_loading || is_in_first_walk)
        || config.resources().iter().any(is_remarkable)
}
