//! The host's package manager, behind one interface.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::PathBuf,
    rc::Rc,
};

use futures::future::LocalBoxFuture;
use hostconfig_crds::{reason::Reason, updates::PackageSet};

use super::command::Finished;
use crate::model::problem::Problem;

type LaterResult<'a, T> = LocalBoxFuture<'a, Result<T, Problem>>;

#[derive(Debug, Default, PartialEq)]
pub struct Database {
    /// By name, and by name with architecture.
    pub installed: HashMap<String, Installed>,
    /// Packages that an interrupted or failed transaction left half done, with their state.
    pub broken: BTreeMap<String, String>,
    pub held: BTreeSet<String>,
    /// dnf's locks, under each held name. apt has none.
    pub locks: BTreeMap<String, Vec<Lock>>,
    /// The installed packages that autoremove takes once no other package needs them.
    pub automatic: BTreeSet<String>,
    /// Names that installed packages stand in for, each with those packages.
    pub provided: BTreeMap<String, BTreeSet<String>>,
}

impl Database {
    pub fn listed_name<'a>(&'a self, name: &'a str) -> &'a str {
        self.installed.get(name).map_or(name, |installed| &installed.listed_as)
    }

    pub fn locks_of(&self, name: &str) -> &[Lock] {
        self.locks.get(name).map_or(&[], Vec::as_slice)
    }

    /// Whether the package's locks let dnf change it to a version that is not installed.
    pub fn is_loosely_held(&self, name: &str) -> bool {
        let Some(installed) = self.installed.get(name) else { return false };
        let is_installed = |version: &String| {
            !version.contains(['*', '?', '['])
                && installed.versions.iter().any(|it| version_matches(version, it))
        };
        !self.locks_of(name).iter().all(|lock| lock.version.as_ref().is_some_and(is_installed))
    }

    pub fn newest(&self, name: &str, format: Format) -> Option<&String> {
        let versions = self.installed.get(name)?.versions.iter();
        versions.reduce(|one, other| if format.is_older(one, other) { other } else { one })
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Installed {
    /// As a simulation lists it, which is mostly without its architecture.
    pub listed_as: String,
    /// rpm can hold several at once, as of kernels.
    pub versions: Vec<String>,
}

/// One entry of dnf's versionlock list.
#[derive(Clone, Debug, PartialEq)]
pub struct Lock {
    /// What `versionlock delete` knows the entry by.
    pub entry: String,
    /// This and the version may have wildcards.
    pub name: String,
    pub version: Option<String>,
}

impl Lock {
    /// Whether the entry can lock more than one package.
    pub fn is_shared(&self) -> bool {
        self.name.contains(['*', '?', '['])
    }
}

/// Tells the package manager whether a package is wanted for its own sake.
#[derive(Clone, Debug, PartialEq)]
pub struct Mark {
    /// For a virtual name, this is its provider.
    pub package: String,
    pub is_automatic: bool,
}

/// What the index has under a name.
#[derive(Clone, Debug, PartialEq)]
pub enum Available {
    Real {
        /// In the order that the package manager prefers them.
        versions: Vec<String>,
        /// Those of them that it installs only when asked for exactly.
        barred: Vec<String>,
    },
    Virtual(Vec<String>),
    /// A repository has it, but the host's settings hide it.
    Excluded,
    /// There is no index yet.
    Unindexed,
    Unknown,
}

/// What a transaction is to do with one package. The name is known to exist.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Step {
    pub name: String,
    pub install: bool,
    pub version: Option<String>,
    /// Where its .deb or .rpm has been downloaded to, if it comes from no repository.
    pub file: Option<String>,
    pub remove: bool,
    /// Lift the hold first.
    pub release: bool,
    /// Set the hold afterwards.
    pub hold: bool,
    /// For dnf, the entries to hold it with. If there are none, the installed version is locked.
    pub locks: Vec<String>,
    /// Set this mark afterwards.
    pub mark: Option<Mark>,
    /// When we removed the package that this brings back, in seconds since 1970; 0 if that is unknown.
    pub removed_at: Option<i64>,
    /// It asks for nothing, but says which version to take should another step need the package.
    pub is_preference: bool,
}

#[derive(Debug, Default, PartialEq)]
pub struct Simulation {
    pub installs: BTreeSet<String>,
    pub removes: BTreeSet<String>,
    /// Of what it installs, by the names that [`PackageManager::upgrades`] gives.
    pub versions: PackageSet,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Deb,
    Rpm,
}

impl Format {
    /// A version that can't be read is older than none.
    pub fn is_older(self, one: &str, other: &str) -> bool {
        let deb = |version: &str| debversion::Version::parse_lenient(version).ok();
        match self {
            Self::Deb => deb(one).zip(deb(other)).is_some_and(|(one, other)| one < other),
            Self::Rpm => rpm_version::rpm_evr_compare(one, other).is_lt(),
        }
    }
}

pub trait PackageManager {
    fn format(&self) -> Format;
    /// The files whose change means that [`Self::database`] would say something new.
    fn database_files(&self) -> &'static [&'static str];
    fn database(&self) -> LaterResult<'_, Rc<Database>>;
    /// The paths that an installed package owns.
    fn files<'a>(&'a self, name: &'a str) -> LaterResult<'a, Vec<PathBuf>>;
    /// Who is in a transaction, or refreshing the index.
    fn lock_holder(&self) -> Option<String>;
    fn look_up<'a>(&'a self, names: &'a [&str]) -> LaterResult<'a, Vec<Available>>;
    /// Empty where there is no index yet.
    fn names_in_index(&self) -> LaterResult<'_, Vec<String>>;
    fn simulate<'a>(&'a self, steps: &'a [Step]) -> LaterResult<'a, Simulation>;
    /// What the index has that is newer than an installed package, holds aside.
    fn upgrades<'a>(
        &'a self,
        security_only: bool,
        database: &'a Database,
    ) -> LaterResult<'a, PackageSet>;

    /// Why the updates since the boot need a reboot, where only the package manager can tell.
    fn restart_cause(&self) -> LaterResult<'_, Option<String>> {
        Box::pin(async { Ok(None) })
    }

    /// Fetches what a transaction would, and installs nothing.
    fn download_script(&self, steps: &[Step]) -> String;

    fn refresh_script(&self) -> String;
    /// Those that a refresh could not fetch. Its exit status need not show that there are any.
    fn failed_repositories(&self, refresh: &Finished) -> Vec<String>;
    /// The files, and the folders of files, that define repositories.
    fn source_lists(&self) -> &'static [&'static str];
    /// Whether the text of such a file defines one of [`Self::failed_repositories`].
    fn names(&self, source_list: &str, repository: &str) -> bool;
    fn transaction_script(&self, steps: &[Step], database: &Database) -> String;
    /// Finishes what an earlier transaction left half done.
    fn recovery_script(&self) -> String;
}

pub fn refresh_failed(message: String, refresh: &Finished) -> Problem {
    without_progress(Problem::new(Reason::RefreshFailed, message).with_output(&refresh.output))
}

/// Drops the lines in which apt only says how far it has come.
pub fn without_progress(problem: Problem) -> Problem {
    const PROGRESS: [&str; 7] = [
        "Ign:",
        "Hit:",
        "Get:",
        "Fetched ",
        "Reading package lists",
        "Reading state information",
        "Building dependency tree",
    ];
    let lines = problem.output.iter().flat_map(|output| output.lines());
    let output =
        Vec::from_iter(lines.filter(|line| !PROGRESS.iter().any(|it| line.starts_with(it))))
            .join("\n");
    problem.with_output(&output)
}

/// Whether an installed or offered version is the one asked for. The epoch may be left out.
pub fn version_matches(wanted: &str, version: &str) -> bool {
    let (epoch, bare) = version.split_once(':').unwrap_or(("0", version));
    let version = if wanted.contains(':') { &format!("{epoch}:{bare}") } else { bare };
    wanted.strip_suffix('*').map_or(wanted == version, |prefix| version.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use super::{Format, version_matches};

    #[test]
    fn versions_are_in_each_package_managers_own_order() {
        for format in [Format::Deb, Format::Rpm] {
            for (older, newer) in [
                ("1.9-1", "1.10-1"),
                ("1.0~rc1-1", "1.0-1"),
                ("9-1", "1:1-1"),
                ("1-20260101120000", "1-20260101120001"),
            ] {
                assert!(
                    format.is_older(older, newer) && !format.is_older(newer, older),
                    "{older} {newer}"
                );
            }
            assert!(!format.is_older("0:1-1", "1-1") && !format.is_older("1-1", "0:1-1"));
        }
        assert!(Format::Deb.is_older("3.0.11-1~deb12u2", "3.0.11-1+deb12u1"));
    }

    #[test]
    fn a_pin_may_leave_out_the_epoch_or_end_in_a_star() {
        for (wanted, version) in
            [("2.0-1", "1:2.0-1"), ("1:2.0-1", "1:2.0-1"), ("0:2.0-1", "2.0-1"), ("2.*", "1:2.0-1")]
        {
            assert!(version_matches(wanted, version), "{wanted} {version}");
        }
        for (wanted, version) in
            [("2.0", "2.0-1"), ("2:2.0-1", "1:2.0-1"), ("2.1*", "2.0-1"), ("1*", "1:2.0-1")]
        {
            assert!(!version_matches(wanted, version), "{wanted} {version}");
        }
    }
}
