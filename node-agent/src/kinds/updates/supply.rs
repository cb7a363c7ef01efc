//! Where each version of a set comes from: the repositories, or the files that were downloaded for the round.

use std::{collections::BTreeMap, time::Duration};

use hostconfig_crds::{
    reason::Reason,
    updates::{PackageSet, Scan},
};

use super::solve::{Solution, Solver};
use crate::{
    host::{
        Host,
        command::Command,
        package_files,
        packages::{Available, version_matches},
    },
    model::Problem,
};

/// A round waits a quarter of an hour for a node's answer.
const KEEP_TIMEOUT: Duration = Duration::from_secs(10 * 60);

pub struct Origin<'a> {
    pub config: &'a str,
    /// A new node must be able to join, even if the set is older than the repositories.
    pub is_new_node: bool,
}

#[derive(Default)]
pub struct Supply {
    pub wanted: PackageSet,
    /// The set as this node can have it.
    pub frozen: PackageSet,
    /// The kept file of each package that is installed from one.
    pub files: BTreeMap<String, String>,
    /// The packages that are left as they are, each with the cause.
    pub left: BTreeMap<String, &'static str>,
    pub substitutes: PackageSet,
}

/// Downloads the updates that a round's scan has found, in place of those of the round before.
pub async fn keep(host: &dyn Host, scan: &Scan, solution: &Solution) -> Result<(), Problem> {
    let (manager, directory) = (host.packages()?, package_files::downloads(&scan.config));
    // A later scan of the same round may find newer versions than those that were frozen.
    if host.lossy_text(format!("{directory}/scan").as_ref()).is_ok_and(|id| id == scan.id) {
        return Ok(());
    }
    let versions = &solution.simulation.versions;
    let download = if versions.is_empty() {
        String::new()
    } else {
        manager.keep_script(&solution.steps, versions)
    };
    let script = format!(
        "rm -rf -- \"$1\" \"$1~\"; mkdir -p -- \"$1~\"; cd \"$1~\"; trap 'rm -rf -- \"$1~\"' EXIT\n\
         {download}printf %s \"$2\" >scan; sync -f .; mv -T -- \"$1~\" \"$1\"\n"
    );
    let command = Command {
        args: &[&directory, &scan.id],
        timeout: Some(KEEP_TIMEOUT),
        ..Command::new(&script)
    };
    let subject = "the download of the round's updates";
    host.run(command).await?.or_problem(Reason::DownloadFailed, subject, "").map(drop)
}

impl Solver<'_> {
    /// Without `substitutes`, a version that can't be had is an error.
    pub async fn supply(
        &self,
        due: &PackageSet,
        config: &str,
        substitutes: bool,
    ) -> Result<Supply, Problem> {
        let (manager, database) = (self.manager, self.rules.database);
        let mut supply =
            Supply { frozen: self.frozen.cloned().unwrap_or_default(), ..Supply::default() };
        let directory = package_files::downloads(config);
        let kept =
            |name: &str, version: &str| package_files::find(self.host, &directory, name, version);
        let is_possible_dependency = |(name, version): &(&String, &String)| {
            let is_new = !database.installed.contains_key(*name) && !due.contains_key(*name);
            is_new && (substitutes || kept(name, version).is_some())
        };
        let asked = Vec::from_iter(
            due.iter().chain(self.frozen.into_iter().flatten().filter(is_possible_dependency)),
        );
        let offered =
            manager.look_up(&Vec::from_iter(asked.iter().map(|(name, _)| name.as_str()))).await?;
        let (newest, mut gone) = (manager.upgrades(false).await?, Vec::new());
        for ((name, version), offered) in asked.into_iter().zip(offered) {
            let is_excluded = matches!(offered, Available::Excluded(_));
            let (versions, barred) = match offered {
                Available::Real { versions, barred } => (versions, barred.versions),
                _ => Default::default(),
            };
            let is_among = |all: &[String]| all.iter().any(|it| version_matches(version, it));
            let is_allowed = |it: &str| {
                database.broken.contains_key(name)
                    || newest.get(name).is_some_and(|newest| !manager.is_older(newest, it))
            };
            let later = versions.iter().filter(|it| !manager.is_older(it, version));
            let is_kept_back = is_excluded
                || is_among(&barred)
                || (later.clone().next().is_some() && !is_allowed(version));
            let file = kept(name, version);
            if !due.contains_key(name) {
                // The package manager brings a new dependency by itself, for as long as the index has it.
                match file
                    .filter(|_| !is_excluded && self.rules.passed_over(name, version).is_none())
                {
                    _ if is_among(&versions) => {}
                    Some(file) => supply.take(name, version, Some(file)),
                    None => _ = supply.frozen.remove(name),
                }
            } else if is_kept_back {
                supply.left.insert(
                    name.clone(),
                    "the settings of the host's package manager keep it back",
                );
            } else if file.is_some() || is_among(&versions) {
                supply.take(name, version, file);
            } else if !substitutes {
                gone.push(format!("{name} {version}"));
            } else if let Some(next) = later
                .filter(|it| {
                    is_allowed(it)
                        && !barred.contains(it)
                        && self.rules.passed_over(name, it).is_none()
                })
                .reduce(|one, other| if manager.is_older(other, one) { other } else { one })
            {
                supply.take(name, next, None);
                supply.substitutes.insert(name.clone(), next.clone());
            } else {
                supply.left.insert(
                    name.clone(),
                    "the repositories have no such version, and no later one",
                );
            }
        }
        let more = match gone.len() {
            0 => return Ok(supply),
            1 => String::new(),
            count => format!(" and {} more of the set", count - 1),
        };
        let message = format!("the host's repositories no longer have {}{more}", gone[0]);
        Err(Problem::new(Reason::VersionNotFound, message)
            .advise("Freeze a new set with `kubectl hostconfig patch`. With spec.updates.setFrom, correct the set in its ConfigMap."))
    }
}

impl Supply {
    fn take(&mut self, name: &str, version: &str, file: Option<String>) {
        self.wanted.insert(name.to_owned(), version.to_owned());
        self.frozen.insert(name.to_owned(), version.to_owned());
        self.files.extend(file.map(|file| (name.to_owned(), file)));
    }
}
