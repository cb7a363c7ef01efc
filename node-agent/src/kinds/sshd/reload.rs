//! Makes the running sshd read a config that we have changed.

use std::path::Path;

use hostconfig_crds::{reason::Reason, reference::Kind};

use super::{
    config::{Config, DROP_INS, MAIN_FILES, may_be_config},
    effective::{Query, query_sshd},
};
use crate::{
    host::{Host, command::Command},
    kinds::contract::{Cx, CxMut},
    model::Problem,
};

const UNITS: [&str; 2] = ["ssh.service", "sshd.service"];

/// This script waits and checks the unit, because a reload only sends a signal. sshd exits a moment
/// later if it can't listen.
const RELOAD: &str =
    r#"systemctl reset-failed "$2"; systemctl "$1" "$2"; sleep 0.5; systemctl is-active "$2""#;

/// The error of the last reload, if it failed.
#[derive(Default)]
struct Failure(Option<Problem>);

pub fn needs_reload(path: &Path) -> bool {
    path.starts_with(DROP_INS) || MAIN_FILES.iter().any(|main| path == Path::new(main))
}

/// A failure is stored for [`expect_reloaded`] instead of returned, so that it never blocks a corrected file.
pub async fn reload_if_pending(cx: &Cx<'_>, work: &CxMut<'_>, path: &Path) {
    if !may_be_config(path) || !cx.records().journal.sshd_reload_pending {
        return;
    }
    let config = Config::read(cx.host);
    // The reload stays pending for as long as sshd rejects its config.
    if query_sshd(cx, &config, Query::Global).await.is_err() {
        return;
    }
    let result = if is_left_to_a_config(cx) { Ok(()) } else { reload(cx.host).await };
    if result.is_ok() && config.is_current(cx.host) {
        work.records.borrow_mut().journal.edit().sshd_reload_pending = false;
    }
    cx.in_progress.get::<Failure>().0 = result.err();
}

pub(super) fn expect_reloaded(cx: &Cx<'_>) -> Result<(), Problem> {
    cx.in_progress.get::<Failure>().0.clone().map_or(Ok(()), Err)
}

/// Whether a config will reload or restart sshd itself, through `reloadOn` or `restartOn`.
fn is_left_to_a_config(cx: &Cx<'_>) -> bool {
    let records = cx.records();
    let mut due = records.journal.configs.values().flat_map(|config| config.triggers.keys());
    due.any(|id| {
        id.kind == Kind::Service && matches!(id.key.trim_end_matches(".service"), "ssh" | "sshd")
    })
}

async fn reload(host: &dyn Host) -> Result<(), Problem> {
    for name in UNITS {
        let unit = host.unit(name).await?;
        // A failed unit is restarted, since an earlier version of the config may have made it fail.
        let mut restarts = unit.active_state == "failed" || !unit.can_reload;
        if unit.load_state != "loaded" || unit.active_state == "inactive" {
            continue;
        }
        // An sshd that a socket has started can lose that socket in a reload.
        for socket in &unit.triggered_by {
            restarts |= host.unit(socket).await?.is_active();
        }
        let args = [if restarts { "restart" } else { "reload" }, name];
        let command = Command { args: &args, label: "reload of sshd", ..Command::new(RELOAD) };
        let subject = format!("The {} of {name}", args[0]);
        let advice = "sshd does not run with its new config. Check its `ListenAddress` and `Port`.";
        host.run(command).await?.or_problem(Reason::NotInEffect, &subject, advice)?;
        return Ok(());
    }
    Ok(())
}
