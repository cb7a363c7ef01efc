//! The host's package manager, behind one interface.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs::{self, File},
    os::unix::fs::MetadataExt,
    path::Path,
    rc::Rc,
    time::Duration,
};

use hostconfig_crds::reason::Reason;
use rustix::process::{Flock, FlockType, fcntl_getlk};

use super::{
    apt::Apt,
    dnf::Dnf,
    facts::{Os, first_line},
    jobs::{self, Command, Finished},
    systemd::Systemd,
};
use crate::problem::Problem;

/// Files here say where packages come from, and whom to trust.
pub const SOURCE_PATHS: [&str; 9] = [
    "/etc/apt",
    "/usr/share/keyrings",
    "/etc/yum.repos.d",
    "/etc/yum.conf",
    "/etc/dnf/dnf.conf",
    "/etc/dnf/vars",
    "/etc/dnf/modules.d",
    "/etc/pki/rpm-gpg",
    "/etc/distro.repos.d",
];

#[derive(Debug, Default, PartialEq)]
pub struct Database {
    /// By name, and by name with architecture.
    pub installed: HashMap<String, Installed>,
    /// Packages that an interrupted or failed transaction left half done, with their state.
    pub broken: BTreeMap<String, String>,
    pub held: BTreeSet<String>,
    /// Names that installed packages stand in for.
    pub provided: BTreeSet<String>,
}

impl Database {
    pub fn listed_name<'a>(&'a self, name: &'a str) -> &'a str {
        self.installed.get(name).map_or(name, |installed| &installed.listed_as)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Installed {
    /// As a simulation lists it, which is mostly without its architecture.
    pub listed_as: String,
    /// rpm can hold several at once, as of kernels.
    pub versions: Vec<String>,
}

/// What the index has under a name.
#[derive(Clone, Debug, PartialEq)]
pub enum Available {
    /// Newest first.
    Real(Vec<String>),
    Virtual(Vec<String>),
    Unknown,
}

/// What a transaction is to do with one package. The name is known to exist.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Step {
    pub name: String,
    pub install: bool,
    pub version: Option<String>,
    pub remove: bool,
    /// Lift the hold first.
    pub release: bool,
    /// Set the hold afterwards.
    pub hold: bool,
    /// When we removed the package that this brings back, in seconds since 1970; 0 if that is unknown.
    pub removed_at: Option<i64>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Simulation {
    pub installs: BTreeSet<String>,
    pub removes: BTreeSet<String>,
}

pub trait Backend {
    /// The files whose change means that [`Self::read`] would say something new.
    fn database_files(&self) -> &'static [&'static str];
    fn read(&self, systemd: &Systemd) -> Result<Database, Problem>;
    /// Who is in a transaction, or refreshing the index.
    fn lock_holder(&self) -> Option<String>;
    fn look_up(&self, systemd: &Systemd, names: &[&str]) -> Result<Vec<Available>, Problem>;
    fn simulate(&self, systemd: &Systemd, steps: &[Step]) -> Result<Simulation, Problem>;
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

type Stamp = Vec<Option<(u64, u64, i64, i64)>>;

pub struct Packages {
    backend: Result<Rc<dyn Backend>, Problem>,
    cache: Option<(Stamp, Rc<Database>)>,
}

impl Packages {
    pub fn for_os(os: &Os) -> Self {
        let backend: Result<Rc<dyn Backend>, Problem> = match os.family.as_str() {
            "debian" if Path::new("/usr/bin/apt-get").exists() => Ok(Rc::new(Apt)),
            "rhel" if Path::new("/usr/bin/dnf").exists() => Ok(Rc::new(Dnf)),
            _ => {
                let message = format!(
                    "packages need apt or dnf, which this host ({}) doesn't use. Skip them here with `when`.",
                    os.id
                );
                Err(Problem::new(Reason::Unsupported, message))
            }
        };
        Self { backend, cache: None }
    }

    pub fn backend(&self) -> Result<Rc<dyn Backend>, Problem> {
        self.backend.clone()
    }

    pub fn database_files(&self) -> &'static [&'static str] {
        self.backend.as_ref().map_or(&[], |backend| backend.database_files())
    }

    pub fn lock_holder(&self) -> Option<String> {
        self.backend.as_ref().ok()?.lock_holder()
    }

    /// Read again only when the database's files have changed.
    pub fn database(&mut self, systemd: &Systemd) -> Result<Rc<Database>, Problem> {
        let stamp = |path: &&str| {
            fs::metadata(path)
                .ok()
                .map(|file| (file.ino(), file.size(), file.mtime(), file.mtime_nsec()))
        };
        let now: Stamp = self.database_files().iter().map(stamp).collect();
        if let Some((_, database)) = self.cache.as_ref().filter(|(then, _)| *then == now) {
            return Ok(database.clone());
        }
        let database = Rc::new(self.backend()?.read(systemd)?);
        self.cache = Some((now, database.clone()));
        Ok(database)
    }
}

/// Whether an installed or offered version is the one asked for. The epoch may be left out.
pub fn version_matches(wanted: &str, version: &str) -> bool {
    let (epoch, bare) = version.split_once(':').unwrap_or(("0", version));
    let version = if wanted.contains(':') { &format!("{epoch}:{bare}") } else { bare };
    wanted.strip_suffix('*').map_or(wanted == version, |prefix| version.starts_with(prefix))
}

/// Runs a package manager's read-only command, whose output is then parsed.
pub(super) fn query(systemd: &Systemd, script: &str, args: &[&str]) -> Result<Finished, Problem> {
    let env = [("LC_ALL".to_owned(), "C".to_owned())];
    let timeout = Some(Duration::from_secs(300));
    jobs::run(
        systemd,
        &Command { args, env: &env, timeout, keep: 16 << 20, ..Command::new(script) },
    )
}

/// Names the holder of a POSIX write lock, without taking or disturbing it.
pub(super) fn posix_lock_holder(path: &str) -> Option<String> {
    let lock = fcntl_getlk(File::open(path).ok()?, &Flock::from(FlockType::ReadLock)).ok()??;
    let holder = lock.pid.map_or_else(
        || "another process".to_owned(),
        |pid| describe_process(pid.as_raw_nonzero().get()),
    );
    Some(format!("{holder} holds {path}"))
}

pub(super) fn describe_process(pid: i32) -> String {
    format!(
        "{} (pid {pid})",
        first_line(&format!("/proc/{pid}/comm")).as_deref().unwrap_or("a process")
    )
}

pub(super) fn quoted<'a>(words: impl IntoIterator<Item = &'a String>) -> String {
    words.into_iter().map(|word| jobs::quote(word)).collect::<Vec<_>>().join(" ")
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
