//! Saves and restores the kernel's network state. Putting a file back doesn't take away the rules or routes that
//! were made from it, and a script may have no `revert`, so a node that is cut off needs this to come back.

use std::{path::Path, rc::Rc};

use hostconfig_crds::reason::Reason;

use super::{awaited, systemd::Systemd};
use crate::{host::command::Command, model::Problem};

/// That state ends with the boot, and so does this copy of it.
const SAVED: &str = "/run/hostconfig-network";

pub async fn save(systemd: &Rc<Systemd>, replaces: bool) -> Result<(), Problem> {
    if !replaces && Path::new(SAVED).exists() {
        return Ok(());
    }
    run(systemd, "save").await.map(drop)
}

/// Returns the parts that had changed, such as `iptables filter`.
pub async fn restore(systemd: &Rc<Systemd>) -> Result<Vec<String>, Problem> {
    Ok(run(systemd, "restore").await?.lines().map(str::to_owned).collect())
}

async fn run(systemd: &Rc<Systemd>, verb: &str) -> Result<String, Problem> {
    let label = &format!("{verb} the network's state");
    let command =
        Command { args: &[verb, SAVED], label, ..Command::new(include_str!("network.sh")) };
    let subject = format!("the command to {label}");
    Ok(awaited::run(systemd, command)
        .await?
        .or_problem(Reason::CommandFailed, &subject, "")?
        .output)
}
