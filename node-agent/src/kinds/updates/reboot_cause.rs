//! Asks a host whether it needs a reboot.

use hostconfig_text::first_of;

use super::{kernels, restarts};
use crate::{
    kinds::{contract::Cx, kernel_arguments::KernelMenu},
    model::Problem,
};

pub const REBOOT_FILE: &str = "/run/reboot-required";

/// Says why the host needs a reboot, if it does. The text stays the same for as long as the cause does.
pub async fn of(cx: &Cx<'_>, menu: Option<&KernelMenu>) -> Result<Option<String>, Problem> {
    let host = cx.host;
    if let Some(newer) = kernels::waiting(host, menu) {
        let running = host.facts().host.kernel;
        return Ok(Some(format!("kernel {newer} is installed, and {running} is running")));
    } else if host.is_file(REBOOT_FILE.as_ref()) {
        return Ok(Some(format!("{REBOOT_FILE} exists")));
    }
    let stale = restarts::left_over(cx).await;
    if !stale.is_empty() {
        return Ok(Some(format!("replaced files are still used by {}", first_of(&stale, 5))));
    }
    match host.packages() {
        Ok(manager) => manager.reboot_cause().await,
        Err(_) => Ok(None),
    }
}
