//! Reads whether kubelet would start with swap on.

use std::path::PathBuf;

use super::{
    distribution::Distribution,
    files::{document, expand},
    kubelet::{self, config_files},
    search::find_kubelet,
};
use crate::{host::Host, model::CriticalUnits};

pub struct SwapSetting {
    pub is_tolerated: bool,
    /// The file that has the setting, or else kubelet's config file. A flag may come from no file.
    pub file: Option<PathBuf>,
}

/// Returns `None` if no kubelet is running.
pub async fn swap_setting(host: &dyn Host, known: &CriticalUnits) -> Option<SwapSetting> {
    let flags = match find_kubelet(host, known).await {
        Some(running) => Distribution::of(host, &running).kubelet_flags(&running),
        // Swap would also stop a kubelet that no unit runs.
        None => kubelet::processes(host).into_iter().find(|it| !it.is_in_pod(host))?.flags,
    };
    if let Some(value) = flags.get(&["fail-swap-on"]) {
        let patterns = known
            .kubelet
            .iter()
            .flat_map(|it| it.start_files.iter().filter(|file| !it.programs.contains(&file.0)));
        let has_flag = |file: &PathBuf| {
            host.lossy_text(file).is_ok_and(|it| it.contains("fail-swap-on=false"))
        };
        let file = patterns.flat_map(|it| expand(host, it)).find(has_flag);
        return Some(SwapSetting { is_tolerated: value == "false", file });
    }
    let setting = config_files(host, &flags).into_iter().rev().find_map(|file| {
        let fails = document(host, &file)?.get("failSwapOn")?.as_bool();
        Some(SwapSetting { is_tolerated: fails == Some(false), file: Some(file) })
    });
    setting.or(Some(SwapSetting { is_tolerated: false, file: flags.path(&["config"]) }))
}
