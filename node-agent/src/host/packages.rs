//! The host's package manager, behind one interface. The implementations are in `crate::packages`.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::PathBuf,
    rc::Rc,
};

use hostconfig_crds::updates::PackageSet;

use super::{
    command::{LaterResult, Runner},
    repositories::Repositories,
};
use crate::model::{Facts, Problem};

#[derive(Debug, Default, PartialEq)]
pub struct Database {
    /// Each installed package, under its name and under its name with the architecture.
    pub installed: HashMap<String, Installed>,
    /// Packages that an interrupted or failed transaction left half done.
    pub broken: BTreeMap<String, HalfDone>,
    /// The packages that have been removed, and whose configuration files are still there.
    pub leftover_configs: BTreeSet<String>,
    pub held: BTreeSet<String>,
    /// The version locks that cover each held name. A manager whose holds are plain flags has none.
    pub locks: BTreeMap<String, Vec<Lock>>,
    /// The installed packages that autoremove takes once no other package needs them.
    pub automatic: BTreeSet<String>,
    /// The installed packages, such as kernels, whose new versions are installed beside the old ones.
    pub install_only: BTreeSet<String>,
    /// Each virtual name, with the installed packages that provide it.
    pub provided: BTreeMap<String, BTreeSet<String>>,
}

impl Database {
    pub fn listed_name<'a>(&'a self, name: &'a str) -> &'a str {
        self.installed.get(name).map_or(name, |installed| &installed.listed_as)
    }

    pub fn locks_of(&self, name: &str) -> &[Lock] {
        self.locks.get(name).map_or(&[], Vec::as_slice)
    }

    /// Whether the package's locks allow a version that is not installed.
    pub fn is_loosely_held(&self, name: &str) -> bool {
        let Some(installed) = self.installed.get(name) else { return false };
        let is_installed = |version: &String| {
            !version.contains(['*', '?', '['])
                && installed.versions.iter().any(|it| version_matches(version, it))
        };
        !self.locks_of(name).iter().all(|lock| lock.version.as_ref().is_some_and(is_installed))
    }

    pub fn newest(&self, name: &str, manager: &dyn PackageManager) -> Option<&String> {
        let versions = self.installed.get(name)?.versions.iter();
        versions.reduce(|one, other| if manager.is_older(one, other) { other } else { one })
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Installed {
    /// The name under which a simulation lists the package, which mostly has no architecture.
    pub listed_as: String,
    /// Some managers can install several versions at once, as for kernels.
    pub versions: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct HalfDone {
    /// The package manager's own word for the state.
    pub state: String,
    pub version: String,
    /// Whether all the files are in place, so that only the package's configuration is left to do.
    pub is_unpacked: bool,
}

/// An entry of the package manager's list of version locks.
#[derive(Clone, Debug, PartialEq)]
pub struct Lock {
    /// The text by which the package manager deletes this entry.
    pub entry: String,
    /// The name and the version may both have wildcards.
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
    /// The package to mark. For a virtual name, this is its provider.
    pub package: String,
    pub is_automatic: bool,
}

/// What the index has under a name.
#[derive(Clone, Debug, PartialEq)]
pub enum Available {
    Real {
        /// The versions, in the order that the package manager prefers them.
        versions: Vec<String>,
        barred: Barred,
    },
    Virtual(Vec<String>),
    /// A repository has the package, but the host's settings hide it. The problem says which settings.
    Excluded(Problem),
    Unindexed,
    Unknown,
}

/// The versions that the package manager installs only when it is asked for exactly that version.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Barred {
    pub versions: Vec<String>,
    /// The name of the settings that give these versions a negative priority.
    pub by: &'static str,
}

/// What a transaction is to do with one package. The name is known to exist.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PackageStep {
    pub name: String,
    pub install: bool,
    pub version: Option<String>,
    /// The downloaded package file, if the package comes from no repository.
    pub file: Option<String>,
    /// Whether `file` was made on this host from the installed package, and so has no signature.
    pub is_repacked: bool,
    /// Whether the installation brings recommended packages. `None` leaves that to the host's settings.
    pub recommends: Option<bool>,
    pub remove: bool,
    /// Whether to lift the package's hold before the transaction.
    pub release: bool,
    /// Whether to hold the package after the transaction.
    pub hold: bool,
    /// The version locks to hold the package with. If there are none, the installed version is locked.
    pub locks: Vec<String>,
    pub mark: Option<Mark>,
    /// If this step brings back a package that we removed: the Unix time of the removal, or 0 if unknown.
    pub removed_at: Option<i64>,
    /// Such a step installs nothing. It only says which version to take if another step needs the package.
    pub is_preference: bool,
}

/// Returns the `recommends` of the next transaction for these steps. A transaction has only one such
/// setting. The steps that want the least go first, so that no other step installs their packages with more.
pub fn next_recommends<'a>(steps: impl IntoIterator<Item = &'a PackageStep>) -> Option<bool> {
    let installs = steps.into_iter().filter(|step| step.install);
    installs.map(|step| step.recommends).min_by_key(|it| match it {
        Some(false) => 0,
        None => 1,
        Some(true) => 2,
    })?
}

#[derive(Debug, Default, PartialEq)]
pub struct Simulation {
    pub installs: BTreeSet<String>,
    pub removes: BTreeSet<String>,
    /// The version of each package to be installed, under the names that [`PackageManager::upgrades`] uses.
    pub versions: PackageSet,
}

pub type Detect = fn(&Facts, Rc<dyn Runner>) -> PackageSupport;

pub struct PackageSupport {
    pub manager: Result<Box<dyn PackageManager>, Problem>,
    /// A package name means the same with and without one of these architectures at its end.
    pub native_architectures: Vec<String>,
}

/// The fixed facts about a package manager.
pub struct Profile {
    /// The ending that the manager requires in the name of a package file.
    pub file_suffix: &'static str,
    /// A program, and a script that uses it to print `NAME VERSION` of the package file `$1` as its last line.
    pub inspect_file: (&'static str, &'static str),
    /// A script that prints the paths that all installed packages own.
    pub list_all_files: &'static str,
    /// If the output of a failed transaction has one of these phrases, a refresh of the index may help.
    pub stale_index_signs: &'static [&'static str],
    /// An output line with one of these phrases tells of a package's script that failed without failing the transaction.
    pub failed_script_signs: &'static [&'static str],
    /// The beginnings of the output lines that only report progress.
    pub progress_lines: &'static [&'static str],
    /// Strips the architecture from a name that [`PackageManager::upgrades`] has returned.
    pub without_architecture: fn(&str) -> &str,
}

impl Profile {
    pub fn without_progress(&self, problem: Problem) -> Problem {
        let is_progress = |line: &str| self.progress_lines.iter().any(|it| line.starts_with(it));
        let lines = problem.output.iter().flat_map(|output| output.lines());
        let output = Vec::from_iter(lines.filter(|line| !is_progress(line))).join("\n");
        problem.with_output(&output)
    }
}

/// How to finish what an interrupted transaction has left half done.
pub struct Recovery {
    pub script: String,
    /// The advice for a user who has to do it by hand.
    pub advice: &'static str,
}

/// No method has a default, so that a new manager can't inherit the behaviour of another by mistake.
pub trait PackageManager {
    /// The name that a node's status shows.
    fn name(&self) -> &'static str;
    fn profile(&self) -> &'static Profile;
    fn repositories(&self) -> &'static dyn Repositories;
    /// Compares two versions in the manager's own order.
    fn is_older(&self, one: &str, other: &str) -> bool;

    /// The files whose change means that [`Self::database`] would say something new.
    fn database_files(&self) -> &'static [&'static str];
    fn database(&self) -> LaterResult<'_, Rc<Database>>;
    /// The paths that an installed package owns.
    fn files<'a>(&'a self, name: &'a str) -> LaterResult<'a, Vec<PathBuf>>;
    /// Describes the process that is running a transaction or refreshing the index, if there is one.
    fn lock_holder(&self) -> Option<String>;
    fn look_up<'a>(&'a self, names: &'a [&str]) -> LaterResult<'a, Vec<Available>>;
    /// Returns an empty list if there is no index yet.
    fn names_in_index(&self) -> LaterResult<'_, Vec<String>>;
    fn simulate<'a>(&'a self, steps: &'a [PackageStep]) -> LaterResult<'a, Simulation>;
    /// The versions in the index that are newer than the installed ones, including those of held packages.
    fn upgrades(&self, security_only: bool) -> LaterResult<'_, PackageSet>;
    /// Whether the repositories are those of one release that never changes, as on Amazon Linux 2023.
    fn is_locked_to_release(&self) -> bool {
        false
    }
    /// Says why [`Self::upgrades`] can't show what the host lacks, as when no source has security updates.
    fn blind_spot(&self, security_only: bool) -> LaterResult<'_, Option<Problem>>;
    /// Whether installing this package puts another kernel into /boot.
    fn is_kernel(&self, name: &str, database: &Database) -> bool;
    /// The packages to remove with an old kernel. There are none if the manager removes old kernels itself.
    fn packages_of_kernel(&self, release: &str, database: &Database) -> Vec<String>;
    /// Makes a file of each installed package, at the path that comes with its name. The file installs the
    /// package as it is now.
    fn repack(&self, packages: Vec<(String, PathBuf)>) -> LaterResult<'_, ()>;
    /// Says why the updates since the boot need a reboot, if the package manager knows of a reason.
    fn reboot_cause(&self) -> LaterResult<'_, Option<String>>;

    /// The script fetches what a transaction would, and installs nothing.
    fn download_script(&self, steps: &[PackageStep]) -> String;
    /// The script fetches and verifies the `versions` that the steps install. It leaves them in its working
    /// directory, under the names that [`super::package_files::path`] gives.
    fn keep_script(&self, steps: &[PackageStep], versions: &PackageSet) -> String;
    fn refresh_script(&self) -> String;
    fn transaction_script(&self, steps: &[PackageStep], database: &Database) -> String;
    /// Returns `None` if the manager records no half-done state.
    fn recovery(&self) -> Option<Recovery>;
}

/// Whether an installed or offered version is the one asked for. The epoch may be left out.
pub fn version_matches(wanted: &str, version: &str) -> bool {
    let (epoch, bare) = version.split_once(':').unwrap_or(("0", version));
    let version = if wanted.contains(':') { &format!("{epoch}:{bare}") } else { bare };
    wanted.strip_suffix('*').map_or(wanted == version, |prefix| version.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use super::version_matches;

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
