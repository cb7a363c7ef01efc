//! Checks that systemd uses the files that a config declares for a unit, and will honour `enabled` at boot.

use std::path::{Path, PathBuf};

use hostconfig_crds::{
    reason::Reason,
    reference::{Kind, ResourceId},
    resources::ServiceState,
};

use super::{
    dependents::starters,
    desired::Service,
    install::{DEPENDENCIES, Install, pulls_in},
    relink,
};
use crate::{
    host::{Host, units::Unit},
    kinds::{
        contract::{Cx, Watch},
        systemd_files::{overridden, override_problem, read_settings},
    },
    model::{
        Problem,
        places::{UNIT_DIRECTORIES, short_name},
    },
};

/// Links in these directories start a unit at boot, and disabling the unit does not remove them.
const FIXED_LINKS: [&str; 6] = [
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
    "/run/systemd/generator.early",
    "/run/systemd/generator",
    "/run/systemd/generator.late",
];

impl Service {
    /// Watches the places where an administrator would override the declared files.
    pub(super) fn watch_files(&self, cx: &mut Cx<'_>) {
        if !self.defined_by.is_empty() {
            let path = format!("{}/{}", UNIT_DIRECTORIES[0], self.unit());
            cx.watches
                .extend([Watch::Directory(format!("{path}.d").into()), Watch::Path(path.into())]);
        }
    }

    pub(super) fn check_files(&self, host: &dyn Host, unit: &Unit) -> Result<(), Problem> {
        if self.defined_by.is_empty() || unit.load_state != "loaded" {
            return Ok(());
        }
        let real = |path: &String| host.resolve(path.as_ref()).unwrap_or_else(|| path.into());
        let loaded = Vec::from_iter([&unit.fragment_path].into_iter().chain(&unit.drop_in_paths));
        let declared: Vec<PathBuf> = self.defined_by.iter().map(real).collect();
        let is_declared = |path: &String| declared.contains(&real(path));
        for path in self.defined_by.iter().filter(|path| host.is_file(path.as_ref())) {
            if let Some(at) = loaded.iter().position(|it| real(it) == real(path)) {
                check_settings(host, path, &loaded[at + 1..], is_declared)?;
                continue;
            }
            let file = Path::new(path);
            let is_drop_in = file.parent().is_some_and(|it| it.extension() == Some("d".as_ref()));
            let namesake = || {
                unit.drop_in_paths.iter().find(|it| Path::new(it).file_name() == file.file_name())
            };
            match if is_drop_in { namesake() } else { Some(&unit.fragment_path) } {
                Some(winner) if is_declared(winner) => {}
                Some(winner) => {
                    let cause = format!("systemd loads {winner} in place of {path}");
                    let advice = "Remove that file, or manage it instead.";
                    return Err(Problem::new(Reason::Overridden, cause).advise(advice));
                }
                // People keep environment files beside their drop-ins.
                None if !has_section(host, file) => {}
                None => {
                    let cause = format!("systemd does not load {path} for {}", unit.id);
                    let advice = format!(
                        "A drop-in must be in the directory {}.d, and have a name that ends in .conf and does not start with a dot.",
                        unit.id
                    );
                    return Err(Problem::new(Reason::NotInEffect, cause).advise(advice));
                }
            }
        }
        Ok(())
    }

    /// Fails if the next boot would not honour `enabled`.
    pub(super) async fn check_boot(&self, cx: &Cx<'_>, unit: &Unit) -> Result<(), Problem> {
        let problem = match self.enabled {
            _ if unit.load_state != "loaded" || self.masked == Some(true) => None,
            Some(true) => self.why_not_started(cx, unit).await?,
            Some(false) if self.state == Some(ServiceState::Stopped) => {
                let starter = first_enabled(cx, starters(unit)).await?.and_then(|name| {
                    let cause =
                        format!("starts again at boot, because the enabled {name} pulls it in");
                    boot_problem(unit, &cause, "Set `masked: true`, or disable that unit.")
                });
                why_started(cx.host, unit).await?.or(starter)
            }
            Some(false) => why_started(cx.host, unit).await?,
            None => None,
        };
        problem.map_or(Ok(()), Err)
    }

    async fn why_not_started(&self, cx: &Cx<'_>, unit: &Unit) -> Result<Option<Problem>, Problem> {
        let fragment = &unit.fragment_path;
        let is_declared = self.defined_by.contains(fragment);
        if is_volatile(fragment) && !is_declared {
            let cause = format!("will be gone after a boot, because its file is {fragment}");
            return Ok(boot_problem(unit, &cause, "Declare its text in `unit`."));
        }
        if let Some(rival) = first_enabled(cx, unit.conflicted_by.iter()).await? {
            let cause =
                format!("will not start at boot, because the enabled {rival} conflicts with it");
            return Ok(boot_problem(unit, &cause, "Declare that unit with `enabled: false`."));
        }
        let install = Install::of(cx.host, unit);
        if install.starters.is_empty() {
            let is_started = starters(unit).chain(&unit.triggered_by).next().is_some();
            if !is_declared || is_started || unit.unit_file_state != "static" {
                return Ok(None);
            }
            let cause =
                format!("will not start at boot, because {fragment} has no [Install] section");
            let advice = "Add one with `WantedBy=multi-user.target`, or drop `enabled`.";
            return Ok(boot_problem(unit, &cause, advice));
        }
        for name in &install.starters {
            if starters(unit).any(|it| it == name)
                || cx.host.unit(name).await?.load_state == "loaded"
            {
                return Ok(None);
            }
        }
        if !relink::foreign(cx, unit, &install).is_empty() {
            return Ok(None);
        }
        let names = Vec::from_iter(install.starters.iter().map(String::as_str)).join(", ");
        let cause = format!(
            "will not start at boot, because its [Install] section names only {names}, which systemd can't load"
        );
        Ok(boot_problem(unit, &cause, "Correct the name."))
    }
}

fn boot_problem(unit: &Unit, cause: &str, advice: &str) -> Option<Problem> {
    Some(Problem::new(Reason::NotInEffect, format!("{} {cause}", unit.id)).advise(advice))
}

/// Returns the first of these services that is enabled. A service that the same config declares is
/// skipped until it has converged, since it may be about to be disabled.
async fn first_enabled<'a>(
    cx: &Cx<'_>,
    names: impl Iterator<Item = &'a String>,
) -> Result<Option<&'a String>, Problem> {
    for name in names.filter(|name| name.ends_with(".service")) {
        let id = ResourceId::new(Kind::Service, short_name(name));
        if cx.records().ledger.claim(cx.config, &id).is_some_and(|it| it.reached.is_none()) {
            continue;
        }
        let unit = cx.host.unit(name).await?;
        if cx.host.unit_file_state(&unit).await.is_ok_and(|state| state == "enabled") {
            return Ok(Some(name));
        }
    }
    Ok(None)
}

/// Whether the unit file is gone after a boot. A boot empties /run, and only generators write there again.
fn is_volatile(fragment: &str) -> bool {
    fragment.starts_with("/run/") && !fragment.starts_with("/run/systemd/generator")
}

async fn why_started(host: &dyn Host, unit: &Unit) -> Result<Option<Problem>, Problem> {
    for name in starters(unit).filter(|name| name.ends_with(".target")) {
        let target = host.unit(name).await?;
        if !target.is_active() {
            continue;
        }
        let inside = DEPENDENCIES.map(|(_, suffix)| format!("{name}.{suffix}/{}", unit.id));
        let mut links =
            FIXED_LINKS.iter().flat_map(|it| inside.iter().map(move |link| format!("{it}/{link}")));
        let link = links.find(|link| host.stat(link.as_ref()).is_some());
        if let Some(path) = link.or_else(|| pulls_in(host, &target, &unit.id).cloned()) {
            let cause = format!("still starts at boot, because {name} pulls it in through {path}");
            return Ok(boot_problem(unit, &cause, "Set `masked: true` to keep it from starting."));
        }
    }
    Ok(None)
}

fn check_settings(
    host: &dyn Host,
    path: &str,
    later: &[&String],
    is_declared: impl Fn(&String) -> bool,
) -> Result<(), Problem> {
    if later.iter().all(|it| is_declared(it)) {
        return Ok(());
    }
    let texts = Vec::from_iter(later.iter().map(|it| read_settings(host, it)));
    let mut all = overridden(&read_settings(host, path), &texts).into_iter();
    let Some((key, at)) = all.find(|(_, at)| !is_declared(later[*at])) else { return Ok(()) };
    Err(override_problem(later[at], &key, path))
}

fn has_section(host: &dyn Host, path: &Path) -> bool {
    let sections = ["Unit", "Install", "Service", "Socket", "Timer", "Path", "Mount", "Slice"];
    read_settings(host, path).first().is_some_and(|it| sections.contains(&it.section.as_str()))
}
