//! Finds the container runtime behind kubelet's socket, and the files that the runtime reads at start.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use toml_edit::{DocumentMut, TableLike};

use super::{files::expand, flags::absolute, process::Process, unit::Running};
use crate::{
    host::Host,
    model::{CriticalUnits, PathPattern},
};

const CONTAINERD_CONFIG: &str = "/etc/containerd/config.toml";
/// containerd imports these files by default since version 2.2.
const CONTAINERD_DROP_INS: &str = "/etc/containerd/conf.d/*.toml";
const CRIO_SHARED_FILES: [&str; 3] = [
    "/etc/containers/storage.conf",
    "/etc/containers/registries.conf",
    "/etc/containers/registries.conf.d/*.conf",
];

pub async fn behind(host: &dyn Host, socket: &Path, known: &CriticalUnits) -> Option<Running> {
    let listener = host.socket_listener(socket).await?;
    if listener != 1 {
        return Running::of(host, Process::read(host, listener)?, known).await;
    }
    // systemd listens for a service that is activated by its socket. Listing all units is slow, so it comes last.
    if let Some(runtime) = &known.runtime
        && let Ok(unit) = host.unit(&runtime.unit).await
        && let Some(running) = activated(host, socket, unit.triggered_by).await
    {
        return Some(running);
    }
    activated(host, socket, host.unit_names().await.ok()?).await
}

async fn activated(host: &dyn Host, socket: &Path, units: Vec<String>) -> Option<Running> {
    let socket = host.resolve(socket)?;
    for name in units.iter().filter(|it| it.ends_with(".socket")) {
        if let Ok(unit) = host.unit(name).await
            && unit.is_active()
            && let Ok(details) = host.details(&unit).await
            && let Some(addresses) = details.listen
            && addresses.iter().any(|it| host.resolve(it.1.as_ref()).as_ref() == Some(&socket))
        {
            return Running::main_of(host, unit.triggers.first()?).await;
        }
    }
    None
}

/// Registry hosts in `certs.d` and CNI configs are read while the runtime runs, so they are not listed.
pub fn start_files(host: &dyn Host, process: &Process) -> BTreeSet<PathPattern> {
    let setting = |names: &[&str], variable: &str, default: &str| {
        let flag = process.flags.get(names).map(str::to_owned);
        let value = flag.or_else(|| process.variable(host, variable));
        absolute(&process.flags.directory, value.as_deref().unwrap_or(default))
    };
    let config = process.flags.path(&["config", "c"]);
    let files = if process.name.starts_with("containerd") {
        return containerd_files(host, config.unwrap_or(CONTAINERD_CONFIG.into()));
    } else if process.name.starts_with("crio") {
        let main = setting(&["config", "c"], "CONTAINER_CONFIG", "/etc/crio/crio.conf");
        let more = setting(&["config-dir", "d"], "CONTAINER_CONFIG_DIR", "/etc/crio/crio.conf.d");
        let own = main.into_iter().chain(more.map(|it| it.join("**/*")));
        own.chain(CRIO_SHARED_FILES.map(PathBuf::from)).collect()
    } else {
        Vec::from_iter(config)
    };
    files.into_iter().map(PathPattern).collect()
}

fn containerd_files(host: &dyn Host, config: PathBuf) -> BTreeSet<PathPattern> {
    // MicroK8s writes the file from a template at each start.
    let template = config.with_file_name("containerd-template.toml");
    let config = if host.is_file(&template) { template } else { config };
    let mut pending = Vec::new();
    if config == Path::new(CONTAINERD_CONFIG) {
        pending.push(PathPattern(CONTAINERD_DROP_INS.into()));
    }
    pending.push(PathPattern(config));
    let (mut patterns, mut parsed) = (BTreeSet::new(), BTreeSet::new());
    while let Some(pattern) = pending.pop() {
        // Imports may form a circle, and may reach one file under ever longer names.
        for file in expand(host, &pattern).into_iter().filter(|it| parsed.insert(host.resolve(it)))
        {
            let text = host.lossy_text(&file).unwrap_or_default();
            let (Ok(document), Some(directory)) = (text.parse::<DocumentMut>(), file.parent())
            else {
                continue;
            };
            let imports = document.get("imports").and_then(|it| it.as_array()).into_iter();
            let imports = imports.flatten().filter_map(|it| absolute(directory, it.as_str()?));
            pending.extend(imports.map(PathPattern));
            patterns.extend(base_specs(document.as_table()).into_iter().map(PathPattern));
        }
        patterns.insert(pattern);
    }
    patterns
}

/// The files that `base_runtime_spec` names, at any depth. The key's place depends on the config's version.
fn base_specs(table: &dyn TableLike) -> Vec<PathBuf> {
    let own = table.get("base_runtime_spec").and_then(|it| absolute("/".as_ref(), it.as_str()?));
    let below = table.iter().filter_map(|(_, item)| item.as_table_like()).flat_map(base_specs);
    below.chain(own).collect()
}
