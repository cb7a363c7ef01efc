//! Finds kubelet and its container runtime from their processes, with their units and the files that they read
//! at start. The search only reads `/proc` and config files, and asks systemd. Only `update_kubelet` starts a process.

mod distribution;
mod files;
mod flags;
mod kubelet;
pub(super) mod process;
mod runtime;
mod search;
mod swap;
#[cfg(test)]
mod tests;
mod unit;
mod versions;

use std::path::PathBuf;

use self::{distribution::Distribution, kubelet::Settings, search::find_kubelet};
pub use self::{
    files::expand,
    swap::{SwapSetting, swap_setting},
    versions::update_kubelet,
};
use super::Host;
use crate::model::{CriticalUnits, Daemon};

/// Brings `known` up to date. What is known of a daemon that is down stays as it is.
/// Returns the socket of the runtime, if the runtime was found behind it.
pub async fn update(host: &dyn Host, known: &mut CriticalUnits) -> Option<PathBuf> {
    let Some(running) = find_kubelet(host, known).await else {
        forget_if_uninstalled(host, known).await;
        return None;
    };
    let distribution = Distribution::of(host, &running);
    known.software.distribution = Some(distribution::name(host, &running).to_owned());
    let settings = Settings::read(host, &distribution.kubelet_flags(&running));
    let mut kubelet = running.describe(host);
    kubelet.needed_files.extend(settings.needed_files);
    kubelet.start_files.extend(settings.start_files);
    distribution.adjust(&mut kubelet);

    // kubelet still runs on what it read before someone broke the file, so the earlier findings are better.
    if let Some(earlier) = known.kubelet.as_ref().filter(|_| !settings.is_whole) {
        kubelet.start_files.extend(earlier.start_files.iter().cloned());
        known.kubelet = Some(kubelet);
        return None;
    }
    (known.static_pod_path, known.kubelet_port) = (settings.static_pod_path, Some(settings.port));
    known.kubelet = Some(kubelet);

    let running = runtime::behind(host, &settings.runtime_socket, known).await?;
    let release = &mut known.software.runtime;
    versions::update_runtime(host, &running.process, &settings.runtime_socket, release).await;
    let mut daemon = running.describe(host);
    daemon.start_files.extend(runtime::start_files(host, &running.process));
    if known.kubelet.as_ref().is_some_and(|it| it.unit == daemon.unit) {
        distribution.adjust(&mut daemon);
    }
    known.runtime = Some(daemon);
    Some(settings.runtime_socket)
}

async fn forget_if_uninstalled(host: &dyn Host, known: &mut CriticalUnits) {
    if let Some(Daemon { unit, .. }) = &known.kubelet
        && host.unit(unit).await.is_ok_and(|it| it.load_state == "not-found" && it.is_down())
    {
        *known = CriticalUnits::default();
    }
}
