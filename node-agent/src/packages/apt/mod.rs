//! apt and dpkg.

mod database;
mod in_effect;
mod policy;
mod repack;
mod repositories;

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
    rc::Rc,
};

use hostconfig_crds::{reason::Reason, updates::PackageSet};

use self::policy::Table;
pub use self::repositories::AptRepositories;
use super::{
    backend::Backend,
    tools::{
        DatabaseCache, list_files, mark_script, no_security_feed, posix_lock_holder, query, quoted,
    },
};
use crate::{
    host::{
        LaterResult,
        command::{Runner, quote},
        packages::{
            Available, Barred, Database, PackageManager, PackageStep, Profile, Recovery,
            Simulation, next_recommends,
        },
        repositories::Repositories,
    },
    model::{Os, Problem},
};

pub const BACKEND: Backend = Backend {
    name: "apt",
    detect,
    source_paths: &["/etc/apt", "/usr/share/keyrings"],
    native_architectures: |architecture| [architecture, "all"],
};

const PROFILE: Profile = Profile {
    file_suffix: ".deb",
    inspect_file: ("dpkg-deb", r#"dpkg-deb --show --showformat '\n${Package} ${Version}' "$1""#),
    list_all_files: "find /var/lib/dpkg/info /var/lib/dpkg/diversions \
        '(' -name '*.list' -o -name diversions ')' -exec cat {} +",
    stale_index_signs: &["Failed to fetch", "Unable to fetch"],
    failed_script_signs: &[],
    progress_lines: &[
        "Ign:",
        "Hit:",
        "Get:",
        "Fetched ",
        "Reading package lists",
        "Reading state information",
        "Building dependency tree",
    ],
    without_architecture: |name| name.split(':').next().unwrap_or(name),
};

/// These settings prevent prompts, and any restart of a service that the config has not asked for.
const PREAMBLE: &str = "export LC_ALL=C DEBIAN_FRONTEND=noninteractive APT_LISTCHANGES_FRONTEND=none \
    UCF_FORCE_CONFFOLD=1 NEEDRESTART_SUSPEND=1 NEEDRESTART_MODE=l\n";
/// `Pattern-Only` keeps a name with `.` or `+` from being tried as a regular expression.
const APT_GET: &str = "apt-get -q -y --allow-downgrades -o APT::Cmd::Pattern-Only=true -o APT::Get::AutomaticRemove=false \
    -o DPkg::Lock::Timeout=60 -o Dpkg::Use-Pty=0 -o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold";
const APT_CACHE: &str = "apt-cache -o APT::Cmd::Pattern-Only=true";
/// Renames each `NAME_VERSION_ARCHITECTURE.deb`. A link in apt's cache spares the upgrade a second download.
const NAME_DOWNLOADS: &str = r#"native=$(dpkg --print-architecture)
for file in *.deb; do
  ln -f -- "$file" /var/cache/apt/archives/ 2>/dev/null || true
  rest=${file%_*} architecture=${file##*_}
  name=${rest%%_*} version=${rest#*_} architecture=${architecture%.deb}
  case $architecture in all | "$native") ;; *) name=${name}_$architecture ;; esac
  case $version in *%3a*) version=${version%%\%3a*}_${version#*%3a} ;; esac
  mv -- "$file" "${name}_$version.deb"
done
"#;
const POLICY_FOLLOWS: &str = "== policy ==";

struct Apt {
    runner: Rc<dyn Runner>,
    cache: DatabaseCache,
}

fn detect(os: &Os, runner: Rc<dyn Runner>) -> Option<Box<dyn PackageManager>> {
    if os.family != "debian" || !Path::new("/usr/bin/apt-get").exists() {
        return None;
    }
    Some(Box::new(Apt { runner, cache: DatabaseCache::default() }))
}

/// Returns false if either version can't be parsed.
pub fn is_older(one: &str, other: &str) -> bool {
    let parse = |version: &str| debversion::Version::parse_lenient(version).ok();
    parse(one).zip(parse(other)).is_some_and(|(one, other)| one < other)
}

impl PackageManager for Apt {
    fn name(&self) -> &'static str {
        "apt"
    }

    fn profile(&self) -> &'static Profile {
        &PROFILE
    }

    fn repositories(&self) -> &'static dyn Repositories {
        &AptRepositories
    }

    fn is_older(&self, one: &str, other: &str) -> bool {
        is_older(one, other)
    }

    fn database_files(&self) -> &'static [&'static str] {
        &[database::STATUS, database::UPDATES, database::MARKS]
    }

    fn database(&self) -> LaterResult<'_, Rc<Database>> {
        Box::pin(self.cache.get(self.database_files(), &[], async { database::read() }))
    }

    fn files<'a>(&'a self, name: &'a str) -> LaterResult<'a, Vec<PathBuf>> {
        Box::pin(list_files(&*self.runner, "dpkg-query --listfiles -- \"$1\"", name))
    }

    fn lock_holder(&self) -> Option<String> {
        let dpkg = ["/var/lib/dpkg/lock-frontend", "/var/lib/dpkg/lock"];
        let apt = ["/var/lib/apt/lists/lock", "/var/cache/apt/archives/lock"];
        dpkg.into_iter().chain(apt).find_map(posix_lock_holder)
    }

    fn look_up<'a>(&'a self, names: &'a [&str]) -> LaterResult<'a, Vec<Available>> {
        Box::pin(look_up(&*self.runner, names))
    }

    fn names_in_index(&self) -> LaterResult<'_, Vec<String>> {
        // Without an index, apt-cache would list what is installed.
        let script = "[ -z \"$(apt-get indextargets --format '$(FILENAME)' 'Created-By: Packages')\" ] || apt-cache pkgnames";
        Box::pin(async {
            Ok(ask_cache(&*self.runner, script, &[]).await?.lines().map(str::to_owned).collect())
        })
    }

    fn simulate<'a>(&'a self, steps: &'a [PackageStep]) -> LaterResult<'a, Simulation> {
        Box::pin(simulate(&*self.runner, steps))
    }

    fn upgrades(&self, security_only: bool) -> LaterResult<'_, PackageSet> {
        Box::pin(async move {
            let database = self.database().await?;
            let installed = database.installed.values().map(|it| &it.listed_as);
            let names =
                BTreeSet::from_iter(installed.chain(database.broken.keys()).map(String::as_str));
            let script = format!("{APT_CACHE} policy -- \"$@\"");
            let output = ask_cache(&*self.runner, &script, &Vec::from_iter(names)).await?;
            Ok(policy::upgrades(&policy::parse(&output), security_only))
        })
    }

    fn blind_spot(&self, security_only: bool) -> LaterResult<'_, Option<Problem>> {
        Box::pin(async move {
            if !security_only {
                return Ok(None);
            }
            let script = "apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE)/$(COMPONENT)' 'Created-By: Packages'";
            let sources = ask_cache(&*self.runner, script, &[]).await?;
            let has_feed = sources
                .lines()
                .filter_map(|it| it.split_once(' '))
                .any(|(address, suite)| policy::is_security(address, suite));
            Ok((!has_feed).then(|| no_security_feed("no apt source has a suite named *-security")))
        })
    }

    fn is_kernel(&self, name: &str, _: &Database) -> bool {
        let release =
            name.strip_prefix("linux-image-").map(|it| it.trim_start_matches("unsigned-"));
        release.is_some_and(|it| it.starts_with(|first: char| first.is_ascii_digit()))
    }

    /// Headers that several flavours share are named after the release without its flavour.
    fn packages_of_kernel(&self, release: &str, database: &Database) -> Vec<String> {
        let is_word = |part: &str| part.starts_with(char::is_alphabetic);
        let number = Vec::from_iter(release.split('-').take_while(|it| !is_word(it))).join("-");
        let endings = [
            format!("-{release}"),
            format!("-{release}-unsigned"),
            format!("-{number}"),
            format!("-{number}-common"),
        ];
        let names = BTreeSet::from_iter(database.installed.values().map(|it| &it.listed_as));
        let is_part = |name: &&String| {
            name.starts_with("linux-") && endings.iter().any(|it| name.ends_with(it))
        };
        names.into_iter().filter(is_part).cloned().collect()
    }

    fn repack(&self, packages: Vec<(String, PathBuf)>) -> LaterResult<'_, ()> {
        Box::pin(repack::repack(&*self.runner, packages))
    }

    /// Debian's packages ask for a reboot through /run/reboot-required, which counts on every host.
    fn reboot_cause(&self) -> LaterResult<'_, Option<String>> {
        Box::pin(async { Ok(None) })
    }

    fn download_script(&self, steps: &[PackageStep]) -> String {
        let flags = "--download-only --allow-change-held-packages";
        format!("{PREAMBLE}{} {flags} install -- {}\n", apt_get(steps), quoted(&requests(steps)))
    }

    fn keep_script(&self, _: &[PackageStep], versions: &PackageSet) -> String {
        let requests =
            Vec::from_iter(versions.iter().map(|(name, version)| format!("{name}={version}")));
        format!(
            "{PREAMBLE}apt-get -q -o APT::Cmd::Pattern-Only=true download -- {}\n{NAME_DOWNLOADS}",
            quoted(&requests)
        )
    }

    fn refresh_script(&self) -> String {
        format!("{PREAMBLE}apt-get -q -o APT::Update::Error-Mode=any update\n")
    }

    fn transaction_script(&self, steps: &[PackageStep], database: &Database) -> String {
        let names = |chosen: fn(&PackageStep) -> bool| {
            quoted(steps.iter().filter(|step| chosen(step)).map(|step| &step.name))
        };
        let mut script = PREAMBLE.to_owned();
        if steps.iter().any(|step| step.hold) {
            // The trap also runs after a failure, so a hold that was lifted for the transaction is not lost.
            let held = names(|step| step.hold);
            script += &format!("hold() {{ apt-mark hold -- {held}; }}\ntrap hold EXIT\n");
        }
        if steps.iter().any(|step| step.release) {
            script += &format!("apt-mark unhold -- {}\n", names(|step| step.release));
        }
        let requests = requests(steps);
        if !requests.is_empty() {
            // apt fails with an internal error if it is to reinstall a package that only lacks its configuration.
            let mut half_done = steps.iter().filter_map(|step| database.broken.get(&step.name));
            let reinstall = if half_done.any(|it| !it.is_unpacked) { "--reinstall" } else { "" };
            // The simulation showed no removal. `--no-remove` keeps it so, even if the index has changed
            // since.
            let guard = if steps.iter().any(|step| step.remove) { "" } else { "--no-remove" };
            // apt marks each package that it is given as manual, so an upgrade must restore the automatic
            // marks.
            let pinned = steps.iter().filter(|step| step.install && step.version.is_some());
            let pinned = pinned.map(|step| &step.name);
            let moved = quoted(pinned.filter(|name| {
                database.installed.contains_key(*name) || database.broken.contains_key(*name)
            }));
            if !moved.is_empty() {
                script += &format!("automatic=$(apt-mark showauto -- {moved})\n");
            }
            let (apt_get, requests) = (apt_get(steps), quoted(&requests));
            // An upgrade may have moved a file from one package to another, and its rollback moves that file back.
            let overwrite = if steps.iter().any(|step| step.is_repacked) {
                "-o Dpkg::Options::=--force-overwrite"
            } else {
                ""
            };
            script += &format!(
                "status=0\n{apt_get} {reinstall} {guard} {overwrite} install -- {requests} || status=$?\n"
            );
            if !moved.is_empty() {
                script += "[ -z \"$automatic\" ] || apt-mark auto -- $automatic >/dev/null\n";
            }
            script += "[ $status = 0 ] || exit $status\n";
        }
        script += &super::repack::tidy_up(steps, "dpkg-query --listfiles", "dpkg-dist");
        script + &mark_script(steps, "apt-mark manual --", "apt-mark auto --")
    }

    fn recovery(&self) -> Option<Recovery> {
        Some(Recovery {
            script: format!(
                "{PREAMBLE}dpkg --force-confdef --force-confold --configure -a || true\n{APT_GET} --no-remove --fix-broken install\n"
            ),
            advice: "Finish it on the host with `dpkg --configure -a` or `apt-get -f install`.",
        })
    }
}

async fn look_up(runner: &dyn Runner, names: &[&str]) -> Result<Vec<Available>, Problem> {
    let script = format!(
        "{APT_CACHE} showpkg -- \"$@\"\necho '{POLICY_FOLLOWS}'\n{APT_CACHE} policy -- \"$@\""
    );
    let output = ask_cache(runner, &script, names).await?;
    let (shown, policies) = output.split_once(POLICY_FOLLOWS).unwrap_or_default();
    let tables = policy::parse(policies);
    let available = |name: &&str| parse_showpkg(shown, name, &priority_by_version(&tables, name));
    Ok(names.iter().map(available).collect())
}

async fn ask_cache(runner: &dyn Runner, script: &str, names: &[&str]) -> Result<String, Problem> {
    let (finished, advice) = (query(runner, script, names).await?, "Check the host's apt sources.");
    Ok(finished.or_problem(Reason::PackageFailed, "apt-cache", advice)?.output)
}

/// Returns the apt-get command. apt installs a dependency only at its candidate version, so each preference
/// becomes a pin, ahead of the host's own. The file of pins is unlinked at once, and lasts as long as the
/// script.
fn apt_get(steps: &[PackageStep]) -> String {
    let pin = |step: &PackageStep| {
        let (name, version) = (&step.name, step.version.as_ref()?);
        Some(format!("Package: {name}\nPin: version {version}\nPin-Priority: 995\n\n"))
    };
    let pins: String = steps.iter().filter(|step| step.is_preference).filter_map(pin).collect();
    let apt_get = match next_recommends(steps) {
        Some(wanted) => format!("{APT_GET} -o APT::Install-Recommends={wanted}"),
        None => APT_GET.to_owned(),
    };
    if pins.is_empty() {
        return apt_get;
    }
    format!(
        "pins=$(mktemp); exec 9>\"$pins\"; rm \"$pins\"\nprintf %s {} >&9\n\
         if [ -f /etc/apt/preferences ]; then cat /etc/apt/preferences >&9; fi\n\
         {apt_get} -o Dir::Etc::Preferences=/proc/$$/fd/9",
        quote(&pins)
    )
}

async fn simulate(runner: &dyn Runner, steps: &[PackageStep]) -> Result<Simulation, Problem> {
    let requests = requests(steps);
    if requests.is_empty() {
        return Ok(Simulation::default());
    }
    let (apt_get, requests) = (apt_get(steps), quoted(&requests));
    let script = format!("{apt_get} --simulate --allow-change-held-packages install -- {requests}");
    let advice = "Its output says what stands in the way.";
    let finished = query(runner, &script, &[]).await?;
    let finished = finished.or_problem(Reason::PackageFailed, "apt-get's simulation", advice)?;
    let named = |verbs: &[&str]| {
        let lines = finished.output.lines().filter_map(|line| line.split_once(' '));
        let matching = lines.filter(|(verb, _)| verbs.contains(verb));
        matching.filter_map(|(_, rest)| rest.split(' ').next()).map(str::to_owned).collect()
    };
    // The line reads `Inst NAME [OLD] (NEW ...`.
    let version = |line: &str| {
        let (name, rest) = line.strip_prefix("Inst ")?.split_once(' ')?;
        Some((name.to_owned(), rest.split_once('(')?.1.split(' ').next()?.to_owned()))
    };
    let versions = finished.output.lines().filter_map(version).collect();
    Ok(Simulation { installs: named(&["Inst"]), removes: named(&["Remv", "Purg"]), versions })
}

/// Returns the arguments for `apt-get install`, where a final `-` asks for a removal.
fn requests(steps: &[PackageStep]) -> Vec<String> {
    let request = |step: &PackageStep| match &step.version {
        _ if step.remove => format!("{}-", step.name),
        _ if let Some(file) = &step.file => file.clone(),
        Some(version) => format!("{}={version}", step.name),
        None => step.name.clone(),
    };
    steps.iter().filter(|step| step.install || step.remove).map(request).collect()
}

fn priority_by_version<'a>(tables: &[Table<'a>], name: &str) -> HashMap<&'a str, i32> {
    let named = |name: &str| tables.iter().find(|table| table.name == name);
    let table = named(name).or_else(|| named(name.split(':').next()?));
    table.iter().flat_map(|it| &it.rows).map(|row| (row.version, row.priority)).collect()
}

fn parse_showpkg(output: &str, name: &str, priorities: &HashMap<&str, i32>) -> Available {
    let header =
        |wanted: &str| output.split("Package: ").find(|block| block.lines().next() == Some(wanted));
    // apt leaves out the native architecture.
    let Some(block) = header(name).or_else(|| header(name.split(':').next()?)) else {
        return Available::Unknown;
    };
    let section = |title: &str| {
        block.lines().skip_while(move |line| line.trim_end() != title).skip(1).collect::<Vec<_>>()
    };
    let first_word = |line: &&str| line.split(' ').next().map(str::to_owned);

    // A version that only dpkg knows, such as that of a removed package, can't be fetched.
    let fetchable =
        |line: &&&str| line.starts_with(|c: char| c.is_ascii_digit()) && line.contains("/lists/");
    let versions = section("Versions:");
    let versions =
        versions.iter().take_while(|line| !line.starts_with("Reverse Depends:")).filter(fetchable);
    let mut versions: Vec<String> = versions.filter_map(first_word).collect();
    // The sort is stable, so among equal priorities the newest version stays first.
    let priority = |version: &String| priorities.get(version.as_str()).copied().unwrap_or_default();
    versions.sort_by_key(|version| Reverse(priority(version)));
    let barred = versions.iter().filter(|version| priority(version) < 0).cloned().collect();
    let barred = Barred { versions: barred, by: "apt preferences" };
    let providers = section("Reverse Provides:");
    let providers = providers.iter().filter(|line| line.contains(" (=")).filter_map(first_word);
    let providers = Vec::from_iter(BTreeSet::from_iter(providers));
    match (versions.is_empty(), providers.is_empty()) {
        (false, _) => Available::Real { versions, barred },
        (true, false) => Available::Virtual(providers),
        (true, true) => Available::Unknown,
    }
}
