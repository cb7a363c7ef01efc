//! What a package is to be, and what that takes.

use std::collections::BTreeSet;

use hostconfig_crds::{reason::Reason, resources::Presence};
use hostconfig_text::first_of;
use serde::{Deserialize, Serialize};

use crate::{
    host::{
        Host,
        files::Remote,
        packages::{Available, Database, Mark, PackageStep, version_matches},
    },
    kinds::{
        contract::{Change, Cx, Difference, Verdict, all_true},
        service,
    },
    model::{CriticalUnits, Problem},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Package {
    pub name: String,
    pub state: Presence,
    pub version: Option<String>,
    pub hold: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recommends: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<Remote>,
    /// The state to restore, in a Revert or rollback. Without it, a package is marked manual and held
    /// exactly.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undoing: Option<Bookkeeping>,
}

/// What the package manager had noted about a package, beyond its version and whether it was held.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Bookkeeping {
    pub is_automatic: bool,
    /// The package's version locks, if they allowed other versions than the installed one.
    pub locks: Vec<String>,
    /// We have never removed the package, so Revert does not bring it back if someone else has.
    pub was_kept: bool,
}

impl Bookkeeping {
    pub fn of(name: &str, database: &Database) -> Self {
        let mut locks = Vec::new();
        if database.is_loosely_held(name) {
            let own = database.locks_of(name).iter().filter(|lock| !lock.is_shared());
            locks.extend(own.map(|lock| lock.entry.clone()));
        }
        Self { is_automatic: database.automatic.contains(name), locks, was_kept: false }
    }

    fn is_plain(&self) -> bool {
        *self == Self::default()
    }
}

/// How a package was before our first change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Original {
    pub installed: bool,
    /// Whether the package was held. This is `None` unless we have changed the hold.
    pub held: Option<bool>,
    /// The package that we installed for a virtual name.
    pub provider: Option<String>,
    #[serde(default, skip_serializing_if = "Bookkeeping::is_plain")]
    pub bookkeeping: Bookkeeping,
    /// The version that we first replaced. Revert never changes a version, and only reports this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaced_version: Option<String>,
    /// The other packages that were first installed in the same transaction, as dependencies. Revert leaves them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub dependencies: BTreeSet<String>,
}

impl Original {
    /// Says what a finished Revert has left on the host, if it has left anything.
    pub(super) fn left_by_revert(
        &self,
        name: &str,
        database: &Database,
        running: &[String],
    ) -> Option<String> {
        let stay = self.dependencies.iter().filter(|it| database.installed.contains_key(*it));
        let stay = Vec::from_iter(stay.cloned());
        let has_configs = !self.installed && database.leftover_configs.contains(name);
        let left = [
            self.version_left(name, database),
            has_configs.then(|| "its configuration files stay".to_owned()),
            (!stay.is_empty()).then(|| {
                format!("the dependencies that came with it stay: {}", first_of(&stay, 10))
            }),
            (!running.is_empty()).then(|| {
                let units = first_of(running, 10);
                format!("their units are still running: {units}; to stop one, declare it `Stopped`")
            }),
        ];
        left.into_iter().flatten().reduce(|all, more| format!("{all}; {more}"))
    }

    /// Returns the running units of the dependencies that came with the package.
    pub(super) async fn units_left(&self, host: &dyn Host, database: &Database) -> Vec<String> {
        let (Ok(manager), mut running) = (host.packages(), BTreeSet::new()) else {
            return Vec::new();
        };
        for name in self.dependencies.iter().filter(|it| database.installed.contains_key(*it)) {
            let files = manager.files(name).await.unwrap_or_default();
            running.extend(service::running_units(host, &files).await);
        }
        Vec::from_iter(running)
    }

    /// Says that the package has stayed at another version than it had, if that is so.
    pub(super) fn version_left(&self, name: &str, database: &Database) -> Option<String> {
        let (was, now) = (self.replaced_version.as_ref()?, &database.installed.get(name)?.versions);
        let now = (!now.contains(was)).then(|| now.join(" and "))?;
        Some(format!("it stays at version {now}; to go back, declare `version: {was}`"))
    }
}

impl Package {
    /// Whether the name is a virtual one that an installed package provides.
    pub(super) async fn is_provided(
        &self,
        cx: &Cx<'_>,
        database: &Database,
        is_refreshed: bool,
    ) -> Result<bool, Problem> {
        let needs_real_package =
            self.version.is_some() || self.hold == Some(true) || self.source.is_some();
        if self.state == Presence::Absent
            || database.installed.contains_key(&self.name)
            || !database.provided.contains_key(&self.name)
            || needs_real_package
        {
            return Ok(false);
        }
        if cx.records().journal.packages.virtual_names.contains(&self.name) {
            return Ok(true);
        }
        let available = cx.host.packages()?.look_up(&[&self.name]).await?;
        // A provided name can be a real package too, as curl is beside curl-minimal. Only the index shows
        // that.
        Ok(match available[..] {
            [Available::Real { .. }] => false,
            [Available::Unindexed] => is_refreshed,
            _ => true,
        })
    }

    /// Compares a virtual name that is provided. At least one provider must be manual, and so safe from
    /// autoremove.
    pub(super) fn compare_providers(&self, database: &Database) -> Verdict<PackageStep> {
        let mut providers = database.provided.get(&self.name).into_iter().flatten();
        let are_automatic = providers.clone().all(|it| database.automatic.contains(it));
        let (Some(provider), true, None) = (providers.next(), are_automatic, &self.undoing) else {
            return Verdict::Converged(None);
        };
        let mark = Some(Mark { package: provider.clone(), is_automatic: false });
        let step = PackageStep { name: self.name.clone(), mark, ..PackageStep::default() };
        let difference = Difference::of(format!("{provider} marked automatic"), "marked manual");
        let change = Change::new("mark manual", difference, false, step);
        Verdict::Change(Change { is_quiet: true, ..change })
    }

    /// Returns the mark to set, if the package has a different one or is about to be installed.
    fn mark(&self, database: &Database, install: bool) -> Option<Mark> {
        let is_automatic = database.automatic.contains(&self.name);
        let wanted = match &self.undoing {
            _ if self.state == Presence::Absent => None,
            None => is_automatic.then_some(false),
            Some(before) => (before.is_automatic && (install || !is_automatic)).then_some(true),
        };
        wanted.map(|is_automatic| Mark { package: self.name.clone(), is_automatic })
    }

    /// Whether the package is held, but by other locks than the wanted ones.
    fn has_wrong_locks(&self, database: &Database) -> bool {
        let is_among =
            |entry: &String| database.locks_of(&self.name).iter().any(|it| it.entry == *entry);
        self.hold == Some(true)
            && database.held.contains(&self.name)
            && match &self.undoing {
                None => database.is_loosely_held(&self.name),
                Some(before) => !before.locks.iter().all(is_among),
            }
    }

    pub(super) fn compare(
        &self,
        database: &Database,
        critical: &CriticalUnits,
    ) -> Result<Verdict<PackageStep>, Problem> {
        let name = &self.name;
        let installed = database.installed.get(name);
        if installed.is_none() && self.undoing.as_ref().is_some_and(|it| it.was_kept) {
            return Ok(Verdict::Converged(None));
        }
        let held = database.held.contains(name);
        let right_version = |versions: &[String]| {
            self.version.as_ref().map_or(self.source.is_none(), |wanted| {
                versions.iter().any(|version| version_matches(wanted, version))
            })
        };
        let install = self.state == Presence::Present
            && !installed.is_some_and(|installed| right_version(&installed.versions));
        // Only a rollback removes a single version, which was installed beside the others.
        let is_there =
            installed.is_some_and(|it| self.version.is_none() || right_version(&it.versions));
        let remove =
            self.state == Presence::Absent && (is_there || database.broken.contains_key(name));
        if remove && critical.needs_package(database.listed_name(name)) {
            let cause =
                format!("{name} is not removed: the agent needs it, and could not undo that.");
            return Err(Problem::new(Reason::Protected, cause));
        }
        // Our own locks are exact, so a loose one is someone else's, and Revert leaves it.
        let is_foreign_lock = self.undoing.is_some() && !install && database.is_loosely_held(name);
        let hold = if is_foreign_lock && self.hold == Some(false) { None } else { self.hold };
        if held && (install || remove) && hold.is_none() {
            let message = format!("{name} has a hold, which this entry does not declare");
            return Err(Problem::new(Reason::PackageHeld, message)
                .advise("Set `hold` to `true` or `false`, or lift the hold on the host."));
        }
        let relocks = self.has_wrong_locks(database);
        let unholds = held && hold == Some(false);
        if let Some(lock) = database.locks_of(name).iter().find(|lock| lock.is_shared())
            && (install || remove || relocks || unholds)
        {
            let message = format!(
                "the versionlock `{}` covers {name} and can cover other packages, so the agent does not lift it",
                lock.entry
            );
            return Err(Problem::new(Reason::PackageHeld, message)
                .advise("Replace it on the host with a lock for each package."));
        }
        let mark = self.mark(database, install);
        let new_mark = if install { None } else { mark.as_ref().map(|it| it.is_automatic) };
        let version = self.version.as_ref();
        let installing = version.map_or("install".to_owned(), |it| format!("install {it}"));
        let summary = all_true([
            (&installing, install),
            ("remove", remove),
            ("hold", relocks || (!held && self.hold == Some(true))),
            ("unhold", unholds),
            ("mark manual", new_mark == Some(false)),
            ("mark automatic", new_mark == Some(true)),
        ]);
        if summary.is_empty() {
            return Ok(Verdict::Converged(None));
        }
        let mut difference = Difference::default();
        if install || remove {
            let found = installed.map_or("not installed".to_owned(), |it| {
                format!("version {}", it.versions.join(" and "))
            });
            let wanted = version.map_or("installed".to_owned(), |it| format!("version {it}"));
            let wanted = if remove { "not installed" } else { &wanted };
            difference.add(database.broken.get(name).map_or(&found, |it| &it.state), wanted);
        }
        if hold == Some(!held) {
            difference.turn("held", !held);
        }
        if relocks {
            let entries =
                Vec::from_iter(database.locks_of(name).iter().map(|it| it.entry.as_str()));
            let wanted =
                if self.undoing.is_some() { "held as before" } else { "held at its version" };
            difference.add(format!("locked to {}", entries.join(", ")), wanted);
        }
        if let Some(is_automatic) = new_mark {
            difference.turn("marked manual", !is_automatic);
        }
        let only_marks = !install && !remove && !relocks && hold != Some(!held);
        let step = PackageStep {
            name: name.clone(),
            install,
            version: self.version.clone(),
            recommends: self.recommends,
            remove,
            release: held && !only_marks,
            hold: self.hold == Some(true) && !only_marks,
            locks: self.undoing.as_ref().map(|it| it.locks.clone()).unwrap_or_default(),
            mark,
            ..PackageStep::default()
        };
        let is_unknown = install && installed.is_some() && self.version.is_none();
        let caveat = is_unknown.then(|| "unless its file, which has not been fetched yet, is of the version that is installed".to_owned());
        let change = Change::new(summary, difference, install || remove, step);
        Ok(Verdict::Change(Change { caveat, is_quiet: only_marks, ..change }))
    }
}
