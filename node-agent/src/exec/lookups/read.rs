//! Gets the present answer to a question from the host.

use std::{
    io,
    path::{Path, PathBuf},
};

use hostconfig_crds::reason::Reason;
use hostconfig_template::Lookup;
use serde_json::{Value, json};

use super::software;
use crate::{
    exec::world::World,
    host::{Host, command::Command, files::Entry, network_interfaces},
    model::{Doing, Problem, Question, places::unit_name},
};

const VENDOR_FILE: &str = "/sys/class/dmi/id/sys_vendor";
const MAX_LINKS: usize = 40;

pub async fn answer(world: &World, question: &Question) -> Result<Value, Problem> {
    let host: &dyn Host = &*world.host;
    Ok(match question {
        Question::Lookup(Lookup::Exists, path) => {
            exists(host, path.into()).doing("look for", path)?.into()
        }
        Question::Lookup(Lookup::Installed, name) => {
            host.packages()?.database().await?.installed.contains_key(name).into()
        }
        Question::Lookup(Lookup::Active, name) => {
            host.unit(&unit_name(name)).await?.is_active().into()
        }
        Question::Interfaces => json!(network_interfaces::list(host)?),
        Question::Vendor => match host.lossy_text(Path::new(VENDOR_FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => "".into(),
            text => text.doing("read", VENDOR_FILE)?.trim().into(),
        },
        Question::Virtualization => virtualization(host).await?.into(),
        Question::RuntimeName
        | Question::RuntimeVersion
        | Question::Distribution
        | Question::KubernetesVersion => json!(software::fact(world, question).await?),
    })
}

/// Follows links, as `test -e` does. `stat` hides its errors, so `find` has to confirm that nothing is there.
fn exists(host: &dyn Host, mut path: PathBuf) -> io::Result<bool> {
    if host.stat(&path).is_some() {
        return Ok(true);
    }
    for _ in 0..MAX_LINKS {
        match host.find(&path)?.map(|it| it.entry) {
            Some(Entry::Symlink(target)) => path = path.parent().unwrap_or(&path).join(target),
            other => return Ok(other.is_some()),
        }
    }
    Err(io::Error::other("its symbolic links form a circle"))
}

async fn virtualization(host: &dyn Host) -> Result<String, Problem> {
    const PROGRAM: &str = "systemd-detect-virt";
    let finished = host.run(Command::new(PROGRAM)).await?;
    // On bare metal, the program prints `none` and fails.
    match finished.output.lines().last().map(str::trim) {
        Some(name) if finished.succeeded() || name == "none" => Ok(name.to_owned()),
        _ => Err(Problem::new(Reason::HostError, format!("{PROGRAM} {}", finished.exit))),
    }
}
