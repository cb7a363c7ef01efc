//! Reads what is installed from rpm, and why it is installed from dnf.

use std::collections::BTreeSet;

use hostconfig_crds::reason::Reason;

use super::{
    dialect::{DNF, Dialect, NO_EXCLUDES, NO_REPOSITORIES},
    locks,
};
use crate::{
    host::{command::Runner, packages::Database},
    model::Problem,
    packages::tools::query,
};

/// `dnf mark` writes one of these files. They are not watched, because every run of dnf 4 touches the first.
pub const MARKS: [&str; 2] =
    ["/var/lib/dnf/history.sqlite-wal", "/usr/lib/sysimage/libdnf5/packages.toml"];

pub async fn read(runner: &dyn Runner, dialect: Dialect) -> Result<Database, Problem> {
    let format =
        r"rpm -qa --qf '@ %{NAME} %{ARCH} %{EPOCHNUM}:%{VERSION}-%{RELEASE}[ %{PROVIDENAME}]\n'";
    let advice = "Try `rpm --rebuilddb` on the host.";
    let finished = query(runner, format, &[]).await?;
    let finished = finished.or_problem(Reason::PackageDatabaseBroken, "rpm -qa", advice)?;
    let (locks, automatic) = (locks::read(runner, dialect).await?, automatic(runner).await?);
    let mut database = Database::default();
    for lock in locks.iter().filter(|lock| !lock.is_shared()) {
        database.locks.entry(lock.name.clone()).or_default().push(lock.clone());
    }
    for line in finished.output.lines() {
        let ["@", name, architecture, version, ref provides @ ..] =
            line.split(' ').collect::<Vec<_>>()[..]
        else {
            continue;
        };
        let qualified = format!("{name}.{architecture}");
        let own = Vec::from_iter(locks.iter().filter(|lock| locks::covers(lock, name)).cloned());
        for key in [name.to_owned(), qualified.clone()] {
            if !own.is_empty() {
                database.locks.insert(key.clone(), own.clone());
            }
            if automatic.contains(&qualified) {
                database.automatic.insert(key.clone());
            }
            let installed = database.installed.entry(key).or_default();
            installed.listed_as = name.to_owned();
            installed.versions.push(version.to_owned());
        }
        let is_beside = |it: &&str| {
            ["kernel", "multiversion(kernel)"].contains(it) || it.starts_with("installonlypkg(")
        };
        if provides.iter().any(is_beside) {
            database.install_only.insert(name.to_owned());
        }
        for provided in provides.iter().filter(|it| **it != name && !it.contains('(')) {
            database.provided.entry((*provided).to_owned()).or_default().insert(name.to_owned());
        }
    }
    database.held = database.locks.keys().cloned().collect();
    Ok(database)
}

/// Returns the packages that autoremove may take, with their architectures. A dnf that can't start
/// removes nothing, so its failure is no error here.
async fn automatic(runner: &dyn Runner) -> Result<BTreeSet<String>, Problem> {
    let format = r"'@ %{name}.%{arch} %{reason}\n'";
    let script = format!(
        "{DNF} -q --noplugins {NO_REPOSITORIES} {NO_EXCLUDES} repoquery --installed --qf {format}"
    );
    let output = query(runner, &script, &[]).await?.output;
    let rows = output.lines().filter_map(|line| line.strip_prefix("@ ")?.split_once(' '));
    let is_automatic =
        |reason: &str| reason.to_lowercase().ends_with("dependency") || reason == "clean";
    Ok(rows.filter(|(_, reason)| is_automatic(reason)).map(|(name, _)| name.to_owned()).collect())
}
