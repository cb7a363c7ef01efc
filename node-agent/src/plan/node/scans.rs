//! Answers the spec's scans for updates. Each scan refreshes the package index once, and lists the
//! updates again whenever packages have changed.

use std::time::Duration;

use hostconfig_crds::updates::{Scan, ScanPurpose, UpdateReport};

use super::package_lock::{Lock, PackageLock};
use crate::{
    model::{Moment, Pins},
    plan::{
        context::{Context, WorkHandle},
        effect::Work,
    },
};

const RETRY_DELAY: Duration = Duration::from_secs(15 * 60);

#[derive(Default)]
pub struct Scans(Vec<ScanState>);

#[derive(Default)]
struct ScanState {
    scan: Scan,
    report: Option<UpdateReport>,
    running: Option<WorkHandle>,
    is_stale: bool,
    is_paused: bool,
    /// The versions that configs pinned when the scan last ran.
    pins: Pins,
    refresh_failure: Option<String>,
    /// Set while the report has a problem.
    retry_at: Option<Moment>,
}

impl Scans {
    /// Takes the spec's scans. A config's last report is kept until its new scan has a result.
    pub fn replace(&mut self, wanted: Vec<Scan>) {
        let mut known = std::mem::take(&mut self.0);
        for scan in wanted {
            let earlier = known.extract_if(.., |it| it.scan.config == scan.config).next();
            self.0.push(match earlier {
                Some(same) if same.scan == scan => same,
                other => {
                    let report = other.and_then(|it| it.report);
                    ScanState { scan, report, is_stale: true, ..ScanState::default() }
                }
            });
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn invalidate(&mut self) {
        self.0.iter_mut().for_each(|state| state.is_stale = true);
    }

    pub(super) fn configs(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|state| state.scan.config.as_str())
    }

    /// Takes one flag for each of [`Self::configs`].
    pub(super) fn set_paused(&mut self, paused: Vec<bool>) {
        self.0.iter_mut().zip(paused).for_each(|(state, paused)| state.is_paused = paused);
    }

    pub(super) fn start_if_due(&mut self, cx: &mut Context, lock: &mut PackageLock) {
        if self.0.iter().any(|state| state.running.is_some()) {
            return;
        }
        let Some(state) = self.0.iter_mut().find(|state| state.is_due(cx)) else { return };
        if lock.state(cx) != Lock::Free {
            return;
        }
        let Scan { config, id, .. } = &state.scan;
        let is_refreshed = cx.records.notes.refreshed_for.get(config) == Some(id);
        state.retry_at.take_if(|time| *time <= cx.now.moment);
        let refreshes_index =
            state.scan.purpose != ScanPurpose::Plan && !is_refreshed && state.retry_at.is_none();
        state.running = Some(cx.start(Work::Scan { scan: state.scan.clone(), refreshes_index }));
        (state.is_stale, state.pins) = (false, cx.records.pins());
    }

    /// Takes the result of the running scan. `refreshed` is `None` if it didn't refresh the index.
    pub fn finished(
        &mut self,
        cx: &mut Context,
        mut report: UpdateReport,
        refreshed: Option<Result<(), String>>,
    ) {
        if refreshed == Some(Ok(())) {
            let notes = &mut cx.records.notes.edit().refreshed_for;
            notes.retain(|config, _| self.configs().any(|scanned| scanned == config));
            notes.insert(report.config.clone(), report.id.clone());
        }
        let Some(state) = self.0.iter_mut().find(|it| it.running.is_some()) else { return };
        state.refresh_failure = refreshed.map_or(state.refresh_failure.take(), Result::err);
        report.problem = state.refresh_failure.clone().or(report.problem);
        let retry_at = state.retry_at.unwrap_or(cx.now.moment + RETRY_DELAY);
        state.retry_at = report.problem.is_some().then_some(retry_at);
        (state.running, state.report) = (None, Some(report));
    }

    pub fn reports(&self) -> Vec<UpdateReport> {
        self.0.iter().filter_map(|state| state.report.clone()).collect()
    }

    /// Whether a newer list of updates is on its way.
    pub fn is_under_way(&self) -> bool {
        self.0.iter().any(|state| state.running.is_some() || (state.is_stale && !state.is_paused))
    }
}

impl ScanState {
    fn is_due(&self, cx: &mut Context) -> bool {
        let is_outdated = self.is_stale || self.pins != cx.records.pins();
        !self.is_paused && (is_outdated || self.retry_at.is_some_and(|time| !cx.is_before(time)))
    }
}
