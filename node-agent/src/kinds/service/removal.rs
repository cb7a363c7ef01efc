//! Refuses to remove a unit's file or package if that would take the node down.

use std::path::{Path, PathBuf};

use hostconfig_crds::reason::Reason;

use super::{
    dependents::{Affected, requiring, stopped_with},
    guard::protect_others,
};
use crate::{
    host::{
        Host,
        files::{Content, FileChange, Work},
        units::Unit,
    },
    kinds::{contract::Cx, file::File},
    model::{
        CriticalUnits, Problem,
        places::{UNIT_DIRECTORIES, unit_name},
    },
};

/// Checks a change that removes the only file of a unit, or that masks the unit.
pub async fn check_file(cx: &Cx<'_>, file: &File, change: &FileChange) -> Result<(), Problem> {
    let (host, path) = (cx.host, &change.path);
    let masks = match &change.work {
        _ if file.rolls_back => return Ok(()),
        Work::Link(target) if target == "/dev/null" => true,
        Work::Write(Content::Inline(blob)) if blob.bytes().is_empty() => true,
        Work::Remove { .. } => false,
        _ => return Ok(()),
    };
    let Some(name) = unit_of(host, path) else { return Ok(()) };
    let Ok(unit) = host.unit(name).await else { return Ok(()) };
    if unit.load_state != "loaded" || (!masks && !is_only_file(host, path, &unit)) {
        return Ok(());
    }
    let dependents = requiring(host, &unit).await?;
    let refused = format!("{} is not {}", path.display(), if masks { "masked" } else { "removed" });
    expect_not_vital(host, &cx.critical(), &unit, &dependents, &refused).await?;
    if file.undoing.is_some() { protect_others(&unit, &dependents, &cx.records()) } else { Ok(()) }
}

/// Checks the removal of a package, which stops its units and takes its programs away.
pub async fn check_package(
    host: &dyn Host,
    critical: &CriticalUnits,
    package: &str,
    files: &[PathBuf],
) -> Result<(), Problem> {
    let refused = format!("{package} is not removed");
    for path in files {
        // Removing an alias that the package ships does no harm to the unit.
        if let Some(name) = unit_of(host, path)
            && let Ok(unit) = host.unit(name).await
            && unit.id == name
        {
            expect_not_vital(host, critical, &unit, &stopped_with(host, &unit).await?, &refused)
                .await?;
        }
        let mut users = critical.users_of_program(path);
        let is_it = |program: &PathBuf| {
            program.file_name() == path.file_name() && host.resolve(program) == host.resolve(path)
        };
        let running_it = critical.daemons().filter(|it| it.programs.iter().any(is_it));
        users.extend(running_it.map(|it| it.unit.as_str()));
        for name in users {
            if critical.is_daemon(name) || host.unit(name).await.is_ok_and(|unit| !unit.is_down()) {
                let cause =
                    format!("{refused}, because the node's {name} needs {}", path.display());
                return Err(Problem::new(Reason::Protected, cause).advise("Drop the entry."));
            }
        }
    }
    Ok(())
}

/// Returns the running units among a package's files.
pub async fn running_units(host: &dyn Host, files: &[PathBuf]) -> Vec<String> {
    let mut running = Vec::new();
    for name in files.iter().filter_map(|path| unit_of(host, path)) {
        let unit = host.unit(name).await.ok();
        running.extend(unit.filter(Unit::is_active).map(|it| it.id));
    }
    running
}

async fn expect_not_vital(
    host: &dyn Host,
    critical: &CriticalUnits,
    unit: &Unit,
    dependents: &[Affected],
    refused: &str,
) -> Result<(), Problem> {
    let itself = Affected::new(host, unit.clone(), unit.id.clone()).await;
    if itself.is_vital(critical) {
        let cause = format!("{refused}, because the node needs {}", unit.id);
        return Err(Problem::new(Reason::Protected, cause).advise("Drop the entry."));
    }
    let Some(Affected { unit: vital, chain, .. }) =
        dependents.iter().find(|it| it.is_vital(critical))
    else {
        return Ok(());
    };
    let (vital, name) = (&vital.id, &unit.id);
    let cause =
        format!("{refused}, because the node needs {vital}, which depends on {name} ({chain})");
    let advice = "Remove that dependency first, or drop the entry.";
    Err(Problem::new(Reason::Protected, cause).advise(advice))
}

fn is_only_file(host: &dyn Host, path: &Path, unit: &Unit) -> bool {
    let entry = |path: &Path| Some(host.resolve(path.parent()?)?.join(path.file_name()?));
    let is_another = |directory: &&str| {
        let other = Path::new(directory).join(&unit.id);
        host.is_file(&other) && entry(&other) != entry(path)
    };
    path.ends_with(&unit.id) && !UNIT_DIRECTORIES.iter().any(is_another)
}

/// Returns the name of the unit, if `path` is a direct child of a directory of unit files.
fn unit_of<'a>(host: &dyn Host, path: &'a Path) -> Option<&'a str> {
    let name = path.file_name()?.to_str()?;
    if unit_name(name) != name || name.contains("@.") {
        return None;
    }
    let parent = host.resolve(path.parent()?)?;
    let mut directories = UNIT_DIRECTORIES.iter().filter_map(|it| host.resolve(it.as_ref()));
    directories.any(|directory| directory == parent).then_some(name)
}
