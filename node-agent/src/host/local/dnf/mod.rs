//! dnf and rpm.

mod database;
mod dialect;
mod locks;
mod table;

use std::{
    cell::RefCell,
    collections::BTreeSet,
    path::{Path, PathBuf},
    rc::Rc,
};

use hostconfig_crds::{reason::Reason, updates::PackageSet};

pub use self::dialect::Dialect;
use self::{
    dialect::{DNF, NO_EXCLUDES, NO_REPOSITORIES, SKIPPED},
    table::split_architecture,
};
use super::{
    facts::first_line,
    package_tools::{
        DatabaseCache, describe_process, list_files, mark_script, posix_lock_holder, query,
    },
    systemd::Systemd,
};
use crate::{
    host::{
        LaterResult,
        command::{Finished, quote},
        packages::{Available, Database, Format, PackageManager, Simulation, Step},
    },
    model::problem::Problem,
};

/// `put_back PACKAGE SINCE`: rpm sets an edited conffile aside when its package goes, and some when it
/// is upgraded. An older copy is left where it is, and so is a file that rpm has just spared.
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

pub struct Dnf {
    systemd: Rc<Systemd>,
    dialect: Dialect,
    cache: DatabaseCache,
    /// With the database that it holds for.
    restart_cause: RefCell<Option<(Rc<Database>, Option<String>)>>,
}

impl Dnf {
    pub fn new(systemd: Rc<Systemd>, dialect: Dialect) -> Self {
        Self {
            systemd,
            dialect,
            cache: DatabaseCache::default(),
            restart_cause: RefCell::default(),
        }
    }

    fn unlocked_for(&self, steps: &[Step]) -> &'static str {
        if steps.iter().any(|step| step.release) { self.dialect.transaction_unlocked() } else { "" }
    }
}

impl PackageManager for Dnf {
    fn format(&self) -> Format {
        Format::Rpm
    }

    /// Not SQLite's `-shm` and `-wal` files: merely reading the database touches those.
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
            self.cache
                .get(&files, &database::MARKS, database::read(&self.systemd, self.dialect))
                .await
        })
    }

    fn files<'a>(&'a self, name: &'a str) -> LaterResult<'a, Vec<PathBuf>> {
        Box::pin(list_files(&self.systemd, "rpm -ql -- \"$1\"", name))
    }

    fn lock_holder(&self) -> Option<String> {
        let pid_file_holder = |path: &str| {
            let pid: i32 = first_line(path)?.parse().ok()?;
            Path::new(&format!("/proc/{pid}"))
                .exists()
                .then(|| format!("{} holds {path}", describe_process(pid)))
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
        rpm_locks
            .into_iter()
            .find_map(posix_lock_holder)
            .or_else(|| pid_files.into_iter().find_map(pid_file_holder))
    }

    fn look_up<'a>(&'a self, names: &'a [&str]) -> LaterResult<'a, Vec<Available>> {
        Box::pin(look_up(self, names))
    }

    fn names_in_index(&self) -> LaterResult<'_, Vec<String>> {
        Box::pin(async {
            let script = format!(r"{DNF} -q --cacheonly repoquery --qf '@ %{{name}}\n'");
            let output = query(&self.systemd, &script, &[]).await?.output;
            Ok(output
                .lines()
                .filter_map(|line| line.strip_prefix("@ "))
                .map(str::to_owned)
                .collect())
        })
    }

    fn simulate<'a>(&'a self, steps: &'a [Step]) -> LaterResult<'a, Simulation> {
        Box::pin(simulate(self, steps))
    }

    fn upgrades<'a>(
        &'a self,
        security_only: bool,
        database: &'a Database,
    ) -> LaterResult<'a, PackageSet> {
        Box::pin(async move {
            let finished =
                query(&self.systemd, &self.dialect.upgrade_simulation(security_only), &[]).await?;
            let mut versions = table_of(finished, false)?.versions;
            versions.retain(|name, new| {
                database.newest(name, Format::Rpm).is_some_and(|old| Format::Rpm.is_older(old, new))
            });
            Ok(versions)
        })
    }

    fn restart_cause(&self) -> LaterResult<'_, Option<String>> {
        Box::pin(restart_cause(self))
    }

    fn download_script(&self, steps: &[Step]) -> String {
        let flags = format!("-y {}", self.unlocked_for(steps));
        self.dialect
            .transaction(steps, &flags, false)
            .map_or(String::new(), |it| it + " --downloadonly\n")
    }

    fn refresh_script(&self) -> String {
        self.dialect.refresh_script()
    }

    fn failed_repositories(&self, refresh: &Finished) -> Vec<String> {
        let named = |line: &str| {
            let skipped = line.strip_prefix(SKIPPED);
            let fatal =
                || line.split_once("Failed to download metadata for repo '")?.1.split('\'').next();
            Some(skipped.or_else(fatal)?.split(", ").map(str::to_owned).collect::<Vec<_>>())
        };
        let ids: BTreeSet<String> = refresh.output.lines().filter_map(named).flatten().collect();
        ids.into_iter().collect()
    }

    fn source_lists(&self) -> &'static [&'static str] {
        &["/etc/dnf/dnf.conf", "/etc/yum.repos.d", "/etc/distro.repos.d"]
    }

    fn names(&self, source_list: &str, repository: &str) -> bool {
        source_list.contains(&format!("[{repository}]"))
    }

    fn transaction_script(&self, steps: &[Step], database: &Database) -> String {
        let mut script = PUT_BACK.to_owned() + &locks::script(self.dialect, steps, database);
        let command = self.dialect.transaction(steps, "-y", false);
        // A failing scriptlet still leaves its package installed.
        script += &format!("status=0\n{} || status=$?\n", command.as_deref().unwrap_or("true"));
        for step in steps.iter().filter(|step| step.install) {
            let since = step.removed_at.map_or("\"$began\"".to_owned(), |time| time.to_string());
            script += &format!("put_back {} {since}\n", quote(&step.name));
        }
        let [manual, automatic] = self.dialect.mark_commands();
        script + "[ $status = 0 ] || exit $status\n" + &mark_script(steps, &manual, &automatic)
    }

    /// rpm records no half-done state to recover from.
    fn recovery_script(&self) -> String {
        String::new()
    }
}

async fn look_up(
    Dnf { systemd, dialect, .. }: &Dnf,
    names: &[&str],
) -> Result<Vec<Available>, Problem> {
    // Without a cache this fails, which is as good as knowing no name: the index is then refreshed.
    let unlocked = dialect.query_unlocked();
    let repoquery = format!(
        r"{DNF} -q --cacheonly {unlocked} repoquery --qf '@ %{{name}} %{{arch}} %{{epoch}}:%{{version}}-%{{release}}\n'"
    );
    let rows = async |arguments: &str, names: &[&str]| -> Result<Vec<[String; 3]>, Problem> {
        let output =
            query(systemd, &format!("{repoquery} {arguments} | sort -Vr"), names).await?.output;
        let fields = |line: &str| {
            line.strip_prefix("@ ")?
                .split(' ')
                .map(str::to_owned)
                .collect::<Vec<_>>()
                .try_into()
                .ok()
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
            return Ok(Available::Real { versions, barred: Vec::new() });
        }
        let mut providers: Vec<String> = rows("--whatprovides \"$1\"", &[wanted])
            .await?
            .into_iter()
            .map(|[name, ..]| name)
            .collect();
        providers.dedup();
        providers.reverse();
        if !providers.is_empty() {
            return Ok(Available::Virtual(providers));
        }
        let hidden = rows(&format!("{NO_EXCLUDES} \"$1\""), &[wanted]).await?;
        let is_excluded = hidden.iter().any(|[name, ..]| name == split_architecture(wanted).0);
        Ok(match is_excluded {
            true => Available::Excluded,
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

async fn simulate(dnf: &Dnf, steps: &[Step]) -> Result<Simulation, Problem> {
    let flags = format!("--cacheonly --assumeno {}", dnf.unlocked_for(steps));
    let Some(command) = dnf.dialect.transaction(steps, &flags, true) else {
        return Ok(Simulation::default());
    };
    // dnf 4's shell exits 0 whatever happens in it, and a removal always has a table.
    table_of(query(&dnf.systemd, &command, &[]).await?, steps.iter().any(|step| step.remove))
}

fn table_of(finished: Finished, must_have_one: bool) -> Result<Simulation, Problem> {
    if (must_have_one || !finished.succeeded()) && !finished.output.contains(table::SUMMARY) {
        let advice = "Its output says what stands in the way.";
        return Err(finished.problem(Reason::PackageFailed, "dnf's simulation", advice));
    }
    Ok(table::parse(&finished.output))
}

/// It exits 1 also where the plugin is missing, so only its words count.
async fn restart_cause(dnf: &Dnf) -> Result<Option<String>, Problem> {
    let database = dnf.database().await?;
    if let Some((_, cause)) =
        dnf.restart_cause.borrow().as_ref().filter(|it| Rc::ptr_eq(&it.0, &database))
    {
        return Ok(cause.clone());
    }
    let output = query(&dnf.systemd, &format!("{DNF} {NO_REPOSITORIES} needs-restarting -r"), &[])
        .await?
        .output;
    let updated =
        Vec::from_iter(output.lines().filter_map(|line| line.strip_prefix("  * "))).join(", ");
    let cause = output
        .contains("Reboot is required")
        .then(|| format!("dnf needs-restarting asks for one ({updated})"));
    dnf.restart_cause.replace(Some((database, cause.clone())));
    Ok(cause)
}
