//! dnf and rpm.

mod database;
mod dialect;
mod header;
mod in_effect;
mod locks;
mod repack;
mod repositories;
mod sections;
mod table;

use std::{
    cell::RefCell,
    fs,
    path::{Path, PathBuf},
    rc::Rc,
};

use hostconfig_crds::{reason::Reason, updates::PackageSet};

use self::{
    dialect::{DNF, Dialect, NO_EXCLUDES, NO_REPOSITORIES},
    repositories::DnfRepositories,
    table::split_architecture,
};
use super::{
    backend::Backend,
    tools::{
        DatabaseCache, describe_process, list_files, mark_script, no_security_feed,
        posix_lock_holder, query,
    },
};
use crate::{
    host::{
        LaterResult,
        command::{Finished, Runner, quote},
        packages::{
            Available, Barred, Database, PackageManager, PackageStep, Profile, Recovery, Simulation,
        },
        repositories::Repositories,
    },
    model::{Os, Problem},
};

pub const BACKEND: Backend = Backend {
    name: "dnf",
    detect,
    source_paths: &[
        "/etc/yum.repos.d",
        "/etc/yum.conf",
        "/etc/dnf/dnf.conf",
        "/etc/dnf/vars",
        "/etc/dnf/modules.d",
        "/etc/pki/rpm-gpg",
        "/etc/distro.repos.d",
    ],
    native_architectures: |architecture| match architecture {
        "amd64" => ["x86_64", "noarch"],
        "arm64" => ["aarch64", "noarch"],
        other => [other, "noarch"],
    },
};

const PROFILE: Profile = Profile {
    file_suffix: ".rpm",
    inspect_file: (
        "rpm",
        r#"rpm -qp --nosignature --qf '\n%{NAME} %{EPOCHNUM}:%{VERSION}-%{RELEASE}' "$1""#,
    ),
    list_all_files: r"rpm --query --all --queryformat '[%{FILENAMES}\n]'",
    stale_index_signs: &["Error downloading packages", "Cannot download"],
    failed_script_signs: &["scriptlet failed"],
    progress_lines: &[],
    without_architecture: |name| name.trim_end_matches(".i686"),
};

/// Amazon Linux 2023 reads the repository of its installed release, which never changes, unless this says `latest`.
const RELEASE_VARIABLE: &str = "/etc/dnf/vars/releasever";

/// Renames each downloaded file after the package in it.
const NAME_DOWNLOADS: &str = r#"for file in *.rpm; do
  [ -e "$file" ] || continue
  name=$(rpm -qp --nosignature --qf '%{NAME}.%{ARCH}' "$file")
  case $name in *.i686) ;; *) name=${name%.*} ;; esac
  mv -- "$file" "${name}_$(rpm -qp --nosignature --qf '%{EPOCHNUM}_%{VERSION}-%{RELEASE}' "$file").rpm"
done
"#;

/// Defines `put_back PACKAGE SINCE`, which restores the edited config files that rpm has renamed to
/// `.rpmsave` in a removal or upgrade. A copy older than `SINCE` is left alone, and so is a file that rpm has
/// just kept.
const PUT_BACK: &str = r#"began=$(date +%s)
moved_since() { [ -e "$1" ] && [ "$(stat -c %Z -- "$1")" -ge "$2" ]; }
put_back() {
  rpm -qc -- "$1" | while IFS= read -r file; do
    if moved_since "$file.rpmsave" "$2" && ! moved_since "$file.rpmnew" "$began"; then
      mv -fT -- "$file.rpmsave" "$file"
    fi
  done
}
"#;

struct Dnf {
    runner: Rc<dyn Runner>,
    dialect: Dialect,
    has_fixed_releases: bool,
    cache: DatabaseCache,
    /// The last reboot cause, with the database for which it is valid.
    reboot_cause: RefCell<Option<(Rc<Database>, Option<String>)>>,
}

fn detect(os: &Os, runner: Rc<dyn Runner>) -> Option<Box<dyn PackageManager>> {
    let program = fs::canonicalize("/usr/bin/dnf").ok()?;
    // Azure Linux 3 names no family. tdnf takes other arguments, even when it is installed as `dnf`.
    if !matches!(&*os.family, "rhel" | "azurelinux") || program.ends_with("tdnf") {
        return None;
    }
    let dialect = if program.ends_with("dnf5") { Dialect::Five } else { Dialect::Four };
    let has_fixed_releases = os.id == "amzn";
    let (cache, reboot_cause) = Default::default();
    Some(Box::new(Dnf { runner, dialect, has_fixed_releases, cache, reboot_cause }))
}

pub fn is_older(one: &str, other: &str) -> bool {
    rpm_version::rpm_evr_compare(one, other).is_lt()
}

impl Dnf {
    fn unlocked_for(&self, steps: &[PackageStep]) -> &'static str {
        if steps.iter().any(|step| step.release) { self.dialect.transaction_unlocked() } else { "" }
    }
}

impl PackageManager for Dnf {
    fn name(&self) -> &'static str {
        if self.dialect == Dialect::Five { "dnf5" } else { "dnf" }
    }

    fn profile(&self) -> &'static Profile {
        &PROFILE
    }

    fn repositories(&self) -> &'static dyn Repositories {
        &DnfRepositories
    }

    fn is_older(&self, one: &str, other: &str) -> bool {
        is_older(one, other)
    }

    /// SQLite's `-shm` and `-wal` files are left out, because merely reading the database touches them.
    fn database_files(&self) -> &'static [&'static str] {
        &[
            "/var/lib/rpm/rpmdb.sqlite",
            "/var/lib/rpm/Packages",
            "/usr/lib/sysimage/rpm/rpmdb.sqlite",
            locks::LIST_OF_FOUR,
            locks::SETTINGS_OF_FOUR,
            locks::LIST_OF_FIVE,
            "/etc/dnf/dnf.conf",
        ]
    }

    fn database(&self) -> LaterResult<'_, Rc<Database>> {
        Box::pin(async {
            let list = locks::list_of_four();
            let files = [self.database_files(), &[&list]].concat();
            let read = database::read(&*self.runner, self.dialect);
            self.cache.get(&files, &database::MARKS, read).await
        })
    }

    fn files<'a>(&'a self, name: &'a str) -> LaterResult<'a, Vec<PathBuf>> {
        Box::pin(list_files(&*self.runner, "rpm -ql -- \"$1\"", name))
    }

    fn lock_holder(&self) -> Option<String> {
        let pid_file_holder = |path: &str| {
            let pid: i32 = fs::read_to_string(path).ok()?.lines().next()?.trim().parse().ok()?;
            let is_alive = Path::new(&format!("/proc/{pid}")).exists();
            is_alive.then(|| format!("{} holds {path}", describe_process(pid)))
        };
        let pid_files = [
            "/var/lib/dnf/rpmdb_lock.pid",
            "/var/cache/dnf/metadata_lock.pid",
            "/var/cache/dnf/download_lock.pid",
        ];
        let rpm_locks = [
            "/var/lib/rpm/.rpm.lock",
            "/usr/lib/sysimage/rpm/.rpm.lock",
            "/run/dnf/rpmtransaction.lock",
        ];
        let rpm_holder = rpm_locks.into_iter().find_map(posix_lock_holder);
        rpm_holder.or_else(|| pid_files.into_iter().find_map(pid_file_holder))
    }

    fn look_up<'a>(&'a self, names: &'a [&str]) -> LaterResult<'a, Vec<Available>> {
        Box::pin(look_up(self, names))
    }

    fn names_in_index(&self) -> LaterResult<'_, Vec<String>> {
        Box::pin(async {
            let script = format!(r"{DNF} -q --cacheonly repoquery --qf '@ %{{name}}\n'");
            let output = query(&*self.runner, &script, &[]).await?.output;
            let names = output.lines().filter_map(|line| line.strip_prefix("@ "));
            Ok(names.map(str::to_owned).collect())
        })
    }

    fn simulate<'a>(&'a self, steps: &'a [PackageStep]) -> LaterResult<'a, Simulation> {
        Box::pin(async {
            let flags = format!("--cacheonly --assumeno {}", self.unlocked_for(steps));
            let Some(command) = self.dialect.transaction(steps, &flags, true) else {
                return Ok(Simulation::default());
            };
            // dnf 4's shell exits 0 even after an error. A removal always prints a table, so a missing table is a
            // failure.
            let removes = steps.iter().any(|step| step.remove);
            table_of(query(&*self.runner, &command, &[]).await?, removes)
        })
    }

    fn upgrades(&self, security_only: bool) -> LaterResult<'_, PackageSet> {
        Box::pin(async move {
            let database = self.database().await?;
            let finished =
                query(&*self.runner, &self.dialect.upgrade_simulation(security_only), &[]).await?;
            // An update that dnf skips is listed too, so that it is reported as blocked.
            let mut versions = table::skipped(&finished.output);
            versions.extend(table_of(finished, false)?.versions);
            versions.retain(|name, new| {
                database.newest(name, self).is_some_and(|old| is_older(old, new))
            });
            Ok(versions)
        })
    }

    fn is_locked_to_release(&self) -> bool {
        self.has_fixed_releases
            && !fs::read_to_string(RELEASE_VARIABLE).is_ok_and(|it| it.trim() == "latest")
    }

    fn blind_spot(&self, security_only: bool) -> LaterResult<'_, Option<Problem>> {
        Box::pin(async move {
            if self.is_locked_to_release() {
                let cause = "dnf is locked to one release of Amazon Linux, which gets no updates";
                let advice =
                    format!("Declare the file {RELEASE_VARIABLE} with the content `latest`.");
                return Ok(Some(Problem::new(Reason::RefreshFailed, cause).advise(advice)));
            }
            if !security_only {
                return Ok(None);
            }
            // dnf 5 prints a heading even if there is no advisory. Only an advisory's line has a version.
            let script = format!(
                "{DNF} -q --cacheonly updateinfo list --all 2>/dev/null | grep -c -m1 '[0-9]'"
            );
            let has_feed = query(&*self.runner, &script, &[]).await?.succeeded();
            Ok((!has_feed).then(|| {
                no_security_feed("no enabled repository has advisories for the installed packages")
            }))
        })
    }

    fn is_kernel(&self, name: &str, database: &Database) -> bool {
        database.install_only.contains(name)
    }

    /// dnf keeps as many kernels as `installonly_limit` says.
    fn packages_of_kernel(&self, _: &str, _: &Database) -> Vec<String> {
        Vec::new()
    }

    fn repack(&self, packages: Vec<(String, PathBuf)>) -> LaterResult<'_, ()> {
        Box::pin(repack::repack(&*self.runner, packages))
    }

    fn reboot_cause(&self) -> LaterResult<'_, Option<String>> {
        Box::pin(reboot_cause(self))
    }

    fn download_script(&self, steps: &[PackageStep]) -> String {
        let flags = format!("-y {}", self.unlocked_for(steps));
        let command = self.dialect.transaction(steps, &flags, false);
        command.map_or(String::new(), |it| it + " --downloadonly\n")
    }

    fn keep_script(&self, steps: &[PackageStep], versions: &PackageSet) -> String {
        self.dialect.download_here(steps, versions, self.unlocked_for(steps)) + NAME_DOWNLOADS
    }

    fn refresh_script(&self) -> String {
        self.dialect.refresh_script()
    }

    fn transaction_script(&self, steps: &[PackageStep], database: &Database) -> String {
        let mut script = PUT_BACK.to_owned() + &locks::script(self.dialect, steps, database);
        let command = self.dialect.transaction(steps, "-y", false);
        // A failing scriptlet still leaves its package installed.
        script += &format!("status=0\n{} || status=$?\n", command.as_deref().unwrap_or("true"));
        for step in steps.iter().filter(|step| step.install) {
            let since = step.removed_at.map_or("\"$began\"".to_owned(), |time| time.to_string());
            script += &format!("put_back {} {since}\n", quote(&step.name));
        }
        script += &super::repack::tidy_up(steps, "rpm -qc", "rpmnew");
        let [manual, automatic] = self.dialect.mark_commands();
        script + "[ $status = 0 ] || exit $status\n" + &mark_script(steps, &manual, &automatic)
    }

    fn recovery(&self) -> Option<Recovery> {
        None
    }
}

async fn look_up(dnf: &Dnf, names: &[&str]) -> Result<Vec<Available>, Problem> {
    // Without a cache the query fails. That counts as an unknown name, so the index is then refreshed.
    let (runner, unlocked) = (&*dnf.runner, dnf.dialect.query_unlocked());
    let repoquery = format!(
        r"{DNF} -q --cacheonly {unlocked} repoquery --qf '@ %{{name}} %{{arch}} %{{epoch}}:%{{version}}-%{{release}}\n'"
    );
    let rows = async |arguments: &str, names: &[&str]| -> Result<Vec<[String; 3]>, Problem> {
        let output =
            query(runner, &format!("{repoquery} {arguments} | sort -Vr"), names).await?.output;
        let fields = |line: &str| {
            Vec::from_iter(line.strip_prefix("@ ")?.split(' ').map(str::to_owned)).try_into().ok()
        };
        Ok(output.lines().filter_map(fields).collect())
    };
    let offered = rows("\"$@\"", names).await?;
    let available = async |wanted: &&str| -> Result<Available, Problem> {
        let exact = offered.iter().filter(|[name, architecture, _]| {
            name == wanted || format!("{name}.{architecture}") == *wanted
        });
        let versions: Vec<String> = exact.map(|[_, _, version]| version.clone()).collect();
        if !versions.is_empty() {
            return Ok(Available::Real { versions, barred: Barred::default() });
        }
        let providers = rows("--whatprovides \"$1\"", &[wanted]).await?;
        let mut providers = Vec::from_iter(providers.into_iter().map(|[name, ..]| name));
        providers.dedup();
        providers.reverse();
        if !providers.is_empty() {
            return Ok(Available::Virtual(providers));
        }
        let hidden = rows(&format!("{NO_EXCLUDES} \"$1\""), &[wanted]).await?;
        let is_excluded = hidden.iter().any(|[name, ..]| name == split_architecture(wanted).0);
        Ok(match is_excluded {
            true => Available::Excluded(excluded(wanted)),
            false if rows("| head -n 1", &[]).await?.is_empty() => Available::Unindexed,
            false => Available::Unknown,
        })
    };
    let mut all = Vec::new();
    for name in names {
        all.push(available(name).await?);
    }
    Ok(all)
}

fn excluded(name: &str) -> Problem {
    let cause = format!("an `exclude` line in /etc/yum.repos.d or /etc/dnf/dnf.conf hides {name}");
    Problem::new(Reason::PackageExcluded, cause)
        .advise("Take it off that line, and keep it from upgrades with `hold: true`.")
}

fn table_of(finished: Finished, must_have_one: bool) -> Result<Simulation, Problem> {
    if (must_have_one || !finished.succeeded()) && !finished.output.contains(table::SUMMARY) {
        let advice = "Its output says what stands in the way.";
        return Err(finished.problem(Reason::PackageFailed, "dnf's simulation", advice));
    }
    Ok(table::parse(&finished.output))
}

/// `needs-restarting` also exits 1 if the plugin is missing, so only its output counts.
async fn reboot_cause(dnf: &Dnf) -> Result<Option<String>, Problem> {
    let database = dnf.database().await?;
    if let Some((_, cause)) =
        dnf.reboot_cause.borrow().as_ref().filter(|it| Rc::ptr_eq(&it.0, &database))
    {
        return Ok(cause.clone());
    }
    let script = format!("{DNF} {NO_REPOSITORIES} needs-restarting -r");
    let output = query(&*dnf.runner, &script, &[]).await?.output;
    let updated =
        Vec::from_iter(output.lines().filter_map(|line| line.strip_prefix("  * "))).join(", ");
    let cause = output
        .contains("Reboot is required")
        .then(|| format!("dnf needs-restarting asks for one ({updated})"));
    dnf.reboot_cause.replace(Some((database, cause.clone())));
    Ok(cause)
}
