//! Writes the HostState's status when it has changed.

use hostconfig_crds::host_state::{HostState, HostStateStatus};
use jiff::Timestamp;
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
    delay::hold,
    node_spec::WatchedState,
    status::StatusBuilder,
    status_size,
};
use crate::model::protocol::Report;

/// The status that we last wrote. It is used in place of the watched status until the watch has caught up.
struct LastWrite {
    uid: Option<String>,
    /// The resource version that the watch showed at the time of the write.
    over: Option<String>,
    status: HostStateStatus,
    at: Instant,
}

impl LastWrite {
    /// The time from which the watch is trusted again. This is `None` while the watch has shown nothing new,
    /// because another write would only add to the load that delays it.
    fn expiry(&self, state: &WatchedState) -> Option<Instant> {
        (state.version != self.over).then(|| self.at + REQUEST_TIMEOUT)
    }

    fn is_outdated(&self, state: &WatchedState, now: Instant) -> bool {
        self.uid != state.uid
            || self.status == state.status
            || self.expiry(state).is_some_and(|expiry| expiry <= now)
    }
}

/// Runs until the engine ends.
pub async fn run(
    states: &Api<HostState>,
    node: &str,
    mut reports: watch::Receiver<Option<Report>>,
    mut seen: watch::Receiver<Option<WatchedState>>,
) {
    let mut builder = StatusBuilder::default();
    let mut written: Option<LastWrite> = None;
    // A write that timed out may have succeeded. The next try uses the same timestamps, so that it changes
    // nothing then.
    let mut unconfirmed: Option<(Report, Timestamp)> = None;
    let (mut held_since, mut has_written, mut failures) = (None, false, 0);
    loop {
        let mut wake = None;
        let inputs = seen.borrow_and_update().clone().zip(reports.borrow_and_update().clone());
        if let Some((mut state, report)) = inputs {
            written.take_if(|written| written.is_outdated(&state, Instant::now()));
            if let Some(written) = &written {
                (wake, state.status) = (written.expiry(&state), written.status.clone());
            }
            let tried = unconfirmed.take().filter(|(tried, _)| *tried == report);
            let now = tried.map_or_else(Timestamp::now, |(_, time)| time);
            match builder.build(&state, &report, now).filter(|status| *status != state.status) {
                None => held_since = None,
                Some(status) => {
                    let release = *held_since.get_or_insert_with(Instant::now)
                        + hold(&status, &state.status, has_written, report.is_scanning);
                    if release > Instant::now() {
                        wake = Some(release);
                    } else if let Err(error) = write(states, node, &state, &status).await {
                        if failures == 0 {
                            tracing::warn!(error, "can't write the status; will try again");
                        }
                        (failures, unconfirmed) = (failures + 1, Some((report, now)));
                        sleep(backoff(failures)).await;
                        continue;
                    } else {
                        (held_since, has_written, failures) = (None, true, 0);
                        let (uid, over) = (state.uid, state.version);
                        written = Some(LastWrite { uid, over, status, at: Instant::now() });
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

/// Replaces the whole status, unless the HostState has been deleted and created again meanwhile.
async fn write(
    states: &Api<HostState>,
    node: &str,
    state: &WatchedState,
    status: &HostStateStatus,
) -> Result<(), String> {
    let operations = json!([
        {"op": "test", "path": "/metadata/uid", "value": state.uid},
        {"op": "add", "path": "/status", "value": status_size::as_stored(status)},
    ]);
    let patch =
        Patch::<()>::Json(serde_json::from_value(operations).map_err(|error| error.to_string())?);
    let resource = kube::core::Request::new(states.resource_url());
    let call = resource.patch_subresource("status", node, &PatchParams::default(), &patch);
    let call = call.map_err(|error| error.to_string())?;
    // The reply is not parsed: its spec may be newer than this agent.
    request(states.clone().into_client().request_text(call)).await.map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_is_doubted_only_once_the_watch_has_shown_something_else() {
        let ours = HostStateStatus { observed_generation: 1, ..HostStateStatus::default() };
        let (at, over) = (Instant::now(), Some("1".to_owned()));
        let written = LastWrite { uid: None, over, status: ours.clone(), at };
        let seen = |version: &str, status: HostStateStatus| WatchedState {
            uid: None,
            version: Some(version.to_owned()),
            generation: 1,
            spec: Ok(Default::default()),
            status,
        };
        let (lagging, other) = (seen("1", Default::default()), seen("2", Default::default()));
        let later = at + REQUEST_TIMEOUT * 100;
        assert!(!written.is_outdated(&lagging, later) && written.expiry(&lagging).is_none());
        assert!(!written.is_outdated(&other, at) && written.is_outdated(&other, later));
        assert!(written.is_outdated(&seen("2", ours), at));
        assert!(written.is_outdated(&WatchedState { uid: Some("new".to_owned()), ..lagging }, at));
    }
}
