//! Writing the status, and only when it has changed.

use std::time::Duration;

use hostconfig_crds::host_state::{ConfigReport, HostState, HostStateStatus, Phase};
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use serde_json::json;
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until},
};

use super::{
    api::{REQUEST_TIMEOUT, backoff, request},
    node_spec::Seen,
    status::Composer,
};
use crate::model::protocol::Report;

/// Work that ends within this time is reported once, not twice.
const HOLD_PROGRESS: Duration = Duration::from_millis(400);
/// A restarted agent looks at everything again. That alone must not turn a Ready node into one that isn't.
const HOLD_AT_START: Duration = Duration::from_secs(10);
/// For the result of a scan, where there is no other news.
const HOLD_SCAN: Duration = Duration::from_secs(120);
/// For the list of what is still pending, so that it comes with the Ready of an upgrade.
const HOLD_READY: Duration = Duration::from_secs(5);

/// Ends only when the engine does.
pub async fn run(
    states: &Api<HostState>,
    node: &str,
    mut reports: watch::Receiver<Option<Report>>,
    mut seen: watch::Receiver<Option<Seen>>,
) {
    let mut composer = Composer::default();
    // What we last wrote stands in for the watch until that has caught up.
    let mut written: Option<(Option<String>, HostStateStatus, Instant)> = None;
    let (mut held_since, mut has_written, mut failures) = (None, false, 0);
    loop {
        let mut wake = None;
        let inputs = seen.borrow_and_update().clone().zip(reports.borrow_and_update().clone());
        if let Some((mut state, report)) = inputs {
            written.take_if(|(uid, status, until)| {
                *uid != state.uid || *status == state.status || *until <= Instant::now()
            });
            if let Some((_, status, until)) = &written {
                (state.status, wake) = (status.clone(), Some(*until));
            }
            match composer
                .compose(&state, &report, jiff::Timestamp::now())
                .filter(|status| is_news(status, &state.status, has_written))
            {
                None => held_since = None,
                Some(status) => {
                    let hold = if !has_written
                        && status.observed_generation == state.status.observed_generation
                    {
                        HOLD_AT_START
                    } else {
                        HOLD_PROGRESS
                    };
                    let hold = is_mere_progress(&status, &state.status).then_some(hold);
                    let hold = hold
                        .max(hold_for_scan(&status, &state.status).filter(|_| report.is_scanning));
                    let release =
                        *held_since.get_or_insert_with(Instant::now) + hold.unwrap_or_default();
                    if release > Instant::now() {
                        wake = Some(release);
                    } else if let Err(error) = write(states, node, &state, &status).await {
                        if failures == 0 {
                            tracing::warn!(error, "can't write the status; will try again");
                        }
                        failures += 1;
                        sleep(backoff(failures)).await;
                        continue;
                    } else {
                        (held_since, has_written, failures) = (None, true, 0);
                        written = Some((state.uid, status, Instant::now() + REQUEST_TIMEOUT));
                        continue;
                    }
                }
            }
        }
        let open = tokio::select! {
            changed = reports.changed() => changed.is_ok(),
            changed = seen.changed() => changed.is_ok(),
            () = sleep_until(wake.unwrap_or_else(Instant::now)), if wake.is_some() => true,
        };
        if !open {
            return;
        }
    }
}

/// An older CRD drops `platform` and the other later fields, so those are offered only once.
fn is_news(new: &HostStateStatus, old: &HostStateStatus, has_written: bool) -> bool {
    if has_written && old.platform.is_none() {
        let mut known = HostStateStatus { platform: None, history: Vec::new(), ..new.clone() };
        for config in &mut known.configs {
            (config.drain_waits_for, config.skipped) = Default::default();
            for change in &mut config.plan {
                (change.rule, change.found, change.wanted, change.output, change.since) =
                    Default::default();
            }
        }
        known != *old
    } else {
        new != old
    }
}

/// Whether some config is merely under way, and no other has anything new to say.
fn is_mere_progress(new: &HostStateStatus, old: &HostStateStatus) -> bool {
    let (applying, others): (Vec<_>, Vec<_>) =
        new.configs.iter().partition(|config| config.phase == Phase::Applying);
    let gist = |it: &ConfigReport| (it.id.clone(), it.phase, it.drain_waits_for.is_some());
    !applying.is_empty()
        && others.iter().all(|new| old.configs.iter().any(|old| gist(old) == gist(new)))
}

fn hold_for_scan(new: &HostStateStatus, old: &HostStateStatus) -> Option<Duration> {
    let gist =
        |it: &ConfigReport| (it.id.clone(), it.phase, it.needs, it.drain_waits_for.is_some());
    let mut changed = new
        .configs
        .iter()
        .filter(|config| !old.configs.iter().any(|it| gist(it) == gist(config)))
        .peekable();
    if changed.peek().is_none()
        && new.configs.len() == old.configs.len()
        && new.agent == old.agent
        && new.repairs == old.repairs
    {
        return Some(HOLD_SCAN);
    }
    changed.all(|config| config.phase == Phase::Ready).then_some(HOLD_READY)
}

/// Replaces the status whole, unless the HostState has been made anew meanwhile.
async fn write(
    states: &Api<HostState>,
    node: &str,
    state: &Seen,
    status: &HostStateStatus,
) -> Result<(), String> {
    let operations = json!([
        {"op": "test", "path": "/metadata/uid", "value": state.uid},
        {"op": "add", "path": "/status", "value": status},
    ]);
    let patch =
        Patch::<()>::Json(serde_json::from_value(operations).map_err(|error| error.to_string())?);
    let request_for = kube::core::Request::new(states.resource_url()).patch_subresource(
        "status",
        node,
        &PatchParams::default(),
        &patch,
    );
    // The reply is not parsed: its spec may be newer than this agent.
    request(
        states.clone().into_client().request_text(request_for.map_err(|error| error.to_string())?),
    )
    .await
    .map(drop)
}
