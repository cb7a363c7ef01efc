//! Answering scans: one refresh of the index for each, and a new list whenever packages have changed.

use std::time::Duration;

use hostconfig_crds::updates::{Scan, UpdateReport};

use super::{
    effect::Work,
    package_lock,
    state::{ScanState, State, Step},
};
use crate::kinds::{self, Scanned};

const TRY_AGAIN: Duration = Duration::from_secs(15 * 60);

/// Takes the spec's scans. What was found for an earlier one is reported until there is something newer.
pub fn follow(step: &mut Step<'_>, wanted: Vec<Scan>) {
    let mut known = std::mem::take(&mut step.state.scans);
    for scan in wanted {
        let earlier = known.extract_if(.., |it| it.scan.config == scan.config).next();
        step.state.scans.push(match earlier {
            Some(same) if same.scan == scan => same,
            other => ScanState {
                scan,
                report: other.and_then(|it| it.report),
                is_stale: true,
                ..ScanState::default()
            },
        });
    }
}

/// Says whether there are any.
pub fn outdate(state: &mut State) -> bool {
    state.scans.iter_mut().for_each(|scan| scan.is_stale = true);
    !state.scans.is_empty()
}

pub fn start_if_due(step: &mut Step<'_>) {
    let state = &*step.state;
    let is_transacting = state.batches.iter().any(|batch| kinds::of(batch.kind).traits().transacts);
    let is_busy = is_transacting
        || step.writer().is_some()
        || state.scans.iter().any(|it| it.ticket.is_some());
    let Some(at) = (0..state.scans.len()).filter(|_| !is_busy).find(|at| is_due(step, *at)) else {
        return;
    };
    if package_lock::holder(step) != Some(None) {
        return;
    }
    let (known, now) = (&step.state.scans[at], step.now.moment);
    let is_refreshed =
        step.records.notes.refreshed_for.get(&known.scan.config) == Some(&known.scan.id);
    let refreshes = !is_refreshed && known.retry_at.is_none_or(|time| time <= now);
    let ticket = step.start(Work::Scan(known.scan.clone(), refreshes));
    let known = &mut step.state.scans[at];
    (known.ticket, known.is_stale, known.pins) = (Some(ticket), false, step.records.pins());
    known.retry_at.take_if(|time| *time <= now);
}

fn is_due(step: &mut Step<'_>, at: usize) -> bool {
    let known = &step.state.scans[at];
    let is_outdated = known.is_stale || known.pins != step.records.pins();
    !is_paused(step.state, &known.scan)
        && (is_outdated || known.retry_at.is_some_and(|time| !step.is_before(time)))
}

fn is_paused(state: &State, scan: &Scan) -> bool {
    state.is_paused(&scan.config)
        || state.configs.iter().any(|it| it.name() == scan.config && it.paused)
}

pub fn ended(step: &mut Step<'_>, Scanned { mut report, refreshed }: Scanned) {
    let Some(known) = step.state.scans.iter_mut().find(|it| it.ticket.is_some()) else { return };
    if refreshed == Some(Ok(())) {
        let notes = &mut step.records.notes.edit().refreshed_for;
        notes.retain(|config, _| {
            step.state.node_spec.iter().flat_map(|it| &it.scans).any(|it| it.config == *config)
        });
        notes.insert(report.config.clone(), report.id.clone());
    }
    known.refresh_failure = refreshed.map_or(known.refresh_failure.take(), Result::err);
    report.problem = known.refresh_failure.clone().or(report.problem);
    known.retry_at =
        report.problem.as_ref().map(|_| known.retry_at.unwrap_or(step.now.moment + TRY_AGAIN));
    (known.ticket, known.report) = (None, Some(report));
}

pub fn reports(state: &State) -> Vec<UpdateReport> {
    state.scans.iter().filter_map(|it| it.report.clone()).collect()
}

/// Whether a newer list is on its way.
pub fn is_under_way(state: &State) -> bool {
    state.scans.iter().any(|it| it.ticket.is_some() || (it.is_stale && !is_paused(state, &it.scan)))
}
