//! The unit that runs a process, and the files that systemd reads to start that unit.

use std::path::{Path, PathBuf};

use hostconfig_crds::node_units::NODE_UNITS;

use super::process::Process;
use crate::{
    host::{
        Host,
        units::{ServiceDetails, Unit},
    },
    model::{
        CriticalUnits, Daemon, PathPattern,
        places::{UNIT_DIRECTORIES, template_of, unit_name},
    },
};

/// A process that is the main process of a unit, or descends from that main process.
pub struct Running {
    pub process: Process,
    pub unit: Unit,
    pub details: ServiceDetails,
}

impl Running {
    pub async fn main_of(host: &dyn Host, unit: &str) -> Option<Self> {
        let (unit, details) = ask(host, unit).await?;
        Some(Self { process: Process::read(host, details.main_pid?)?, unit, details })
    }

    /// A cgroup only suggests a unit, since a container can have a systemd of its own. The unit's main process decides.
    pub async fn of(host: &dyn Host, process: Process, known: &CriticalUnits) -> Option<Self> {
        if process.is_in_pod(host) {
            return None;
        }
        let (lineage, mut names) = (process.lineage(host), process.services(host));
        // `--kubelet-cgroups` moves kubelet out of its unit's cgroup.
        names.extend(known.daemons().map(|it| it.unit.clone()).chain(NODE_UNITS.map(unit_name)));
        // The agent's scripts and users' sessions run in units too, but those never start a node.
        names.retain(|it| !it.starts_with("hostconfig-") && !it.starts_with("user@"));
        for name in names {
            if let Some((unit, details)) = ask(host, &name).await
                && details.main_pid.is_some_and(|main| lineage.contains(&main))
            {
                return Some(Self { process, unit, details });
            }
        }
        None
    }

    /// The unit's command line, which systemd still knows after a program has hidden its own.
    pub fn command(&self) -> &[String] {
        self.details.exec_start.iter().flatten().next().map_or(&[], |it| &it.1)
    }

    /// Describes all that doesn't depend on which program the process runs.
    pub fn describe(&self, host: &dyn Host) -> Daemon {
        let Self { process, unit, details } = self;
        let started = details.exec_start.iter().flatten().map(|it| &it.0);
        let named = started.chain(process.flags.words.first()).map(PathBuf::from);
        let programs = named.chain(process.program(host)).filter(|it| it.is_absolute());
        let mut daemon = Daemon {
            unit: unit.id.clone(),
            names: unit.names.iter().chain([&unit.id]).cloned().collect(),
            programs: programs.collect(),
            ..Daemon::default()
        };
        let environment = details.environment_files.iter().flatten().map(|it| &it.0);
        let loaded = unit.drop_in_paths.iter().chain([&unit.fragment_path]).chain(environment);
        let mut files = Vec::from_iter(loaded.map(PathBuf::from).filter(|it| it.is_absolute()));
        files.extend(daemon.names.iter().flat_map(|name| possible_files(name)));
        files.extend(daemon.programs.iter().cloned());
        // A snap's wrapper script takes the daemon's arguments from a file.
        for variable in ["SNAP_DATA", "SNAP_COMMON"] {
            if let Some(directory) = process.variable(host, variable) {
                let arguments = Path::new(&directory).join("args");
                files.extend(
                    [&process.name, &format!("{}-env", process.name)].map(|it| arguments.join(it)),
                );
                files.push(arguments);
            }
        }
        daemon.start_files = files.into_iter().map(PathPattern).collect();
        daemon
    }
}

async fn ask(host: &dyn Host, name: &str) -> Option<(Unit, ServiceDetails)> {
    let unit = host.unit(name).await.ok().filter(|it| !it.is_down())?;
    let details = host.details(&unit).await.ok()?;
    Some((unit, details))
}

/// The places in which a new file would replace the service's unit file, or be one of its drop-ins.
fn possible_files(name: &str) -> Vec<PathBuf> {
    let own = Vec::from_iter([name.to_owned()].into_iter().chain(template_of(name)));
    // systemd also applies the drop-ins of `a-.service` and of `service` to `a-b.service`.
    let prefixes = name.match_indices('-').map(|(at, _)| format!("{}.service", &name[..=at]));
    let owners = own.iter().cloned().chain(prefixes).chain(["service".to_owned()]);
    let entries = Vec::from_iter(owners.map(|it| format!("{it}.d/*.conf")).chain(own.clone()));
    let directories = UNIT_DIRECTORIES.iter().filter(|it| it.ends_with("/system")).map(Path::new);
    directories.flat_map(|directory| entries.iter().map(|it| directory.join(it))).collect()
}
