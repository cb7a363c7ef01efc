//! Tracks since when each finding of an audit has been there. The times are kept only in the status, from
//! which a restarted agent reads them.

use std::collections::HashMap;

use hostconfig_crds::{
    conditions::{DRIFTED, api_time},
    host_config::Assertion,
    host_state::{ConfigReport, Phase},
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

/// The time at which each finding was first seen, by config and resource.
#[derive(Default)]
pub struct FindingDates(HashMap<String, HashMap<String, Time>>);

impl FindingDates {
    /// Sets `since` on each of the report's findings. `published` holds the reports that the status has now.
    pub fn date(&mut self, report: &mut ConfigReport, published: &[ConfigReport], now: Timestamp) {
        let old = published.iter().find(|old| old.name == report.name);
        if let Some(old) = old {
            carry_assertions(report, old);
        }
        let known = self.0.entry(report.name.clone()).or_insert_with(|| {
            let plan = old.into_iter().flat_map(|old| &old.plan);
            plan.filter_map(|it| Some((it.resource.clone(), it.since.clone()?))).collect()
        });
        // Until the audit of a new revision has finished, a finding that is not listed may still be there.
        let mut dated =
            if report.condition(DRIFTED).is_some() { HashMap::new() } else { known.clone() };
        for change in report.plan.iter_mut().filter(|it| it.found.is_some()) {
            let since = known.get(&change.resource).cloned().unwrap_or_else(|| api_time(now));
            change.since = Some(dated.entry(change.resource.clone()).or_insert(since).clone());
        }
        *known = dated;
    }

    pub fn keep_only(&mut self, reports: &[ConfigReport]) {
        self.0.retain(|config, _| reports.iter().any(|report| report.name == *config));
    }
}

/// Keeps the last results of the assertions while a restarted agent is Ready, but has not run them again.
fn carry_assertions(report: &mut ConfigReport, old: &ConfigReport) {
    let is_awaited =
        old.id == report.id && report.phase == Phase::Ready && report.condition(DRIFTED).is_none();
    if let Some(drifted) = old.condition(DRIFTED)
        && is_awaited
    {
        report.conditions.push(drifted.clone());
        report.plan.extend(old.plan.iter().filter(|it| it.action == Assertion::FAILS).cloned());
    }
}
