//! Packages.

mod refresh;
mod transaction;

use hostconfig_crds::{
    reason::Reason,
    resources::{self as spec, Presence},
    validate,
};
use serde::{Deserialize, Serialize};

pub use self::transaction::{Attempt, apply, reap};
use super::{Action, Change, Look, Verdict, all_true, both_set_differently, first_true};
use crate::{
    host::{
        Host,
        packages::{Available, Database, Step, version_matches},
        vitals,
    },
    problem::Problem,
    render::{Failure, Renderer},
    store::Store,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Package {
    pub name: String,
    pub state: Presence,
    pub version: Option<String>,
    pub hold: Option<bool>,
}

/// A version is not kept: Revert never downgrades.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Original {
    installed: bool,
    /// Only if we have changed it.
    held: Option<bool>,
    /// What we installed for a virtual name.
    provider: Option<String>,
}

impl Original {
    pub fn and(self, later: Self) -> Self {
        Self { held: self.held.or(later.held), ..self }
    }

    pub fn restore(&self, name: &str) -> Package {
        let state = if self.installed { Presence::Present } else { Presence::Absent };
        Package {
            name: self.provider.as_deref().unwrap_or(name).to_owned(),
            state,
            version: None,
            hold: self.held.map(|held| held && self.installed),
        }
    }
}

impl Package {
    pub fn render(spec: &spec::Package, renderer: &mut Renderer<'_>) -> Result<Self, Failure> {
        Ok(Self {
            name: renderer.field("name", &spec.name, validate::package_name)?,
            state: spec.state,
            version: renderer.optional(
                "version",
                spec.version.as_deref(),
                validate::package_version,
            )?,
            hold: spec.hold,
        })
    }

    pub(super) fn assess(&self, look: &mut Look<'_>) -> Result<Verdict, Problem> {
        let database = look.host.packages.database(&look.host.systemd)?;
        if self.is_provided(look.host, look.store, &database)? {
            return Ok(Verdict::Converged(None));
        }
        self.plan(&database)
    }

    /// Whether this is a virtual name that an installed package stands in for.
    fn is_provided(
        &self,
        host: &Host,
        store: &Store,
        database: &Database,
    ) -> Result<bool, Problem> {
        if self.state == Presence::Absent
            || database.installed.contains_key(&self.name)
            || !database.provided.contains(&self.name)
        {
            return Ok(false);
        }
        if self.version.is_some() || self.hold == Some(true) {
            return Ok(false);
        }
        if store.journal.packages.virtual_names.contains(&self.name) {
            return Ok(true);
        }
        let available = host.packages.backend()?.look_up(&host.systemd, &[&self.name])?;
        Ok(!matches!(available[..], [Available::Real(_)]))
    }

    fn plan(&self, database: &Database) -> Result<Verdict, Problem> {
        let name = &self.name;
        let installed = database.installed.get(name);
        let held = database.held.contains(name);
        let right_version = |versions: &[String]| {
            self.version.as_ref().is_none_or(|wanted| {
                versions.iter().any(|version| version_matches(wanted, version))
            })
        };
        let install = self.state == Presence::Present
            && !installed.is_some_and(|installed| right_version(&installed.versions));
        let remove = self.state == Presence::Absent
            && (installed.is_some() || database.broken.contains_key(name));
        if remove && vitals::is_vital_package(database.listed_name(name)) {
            return Err(Problem::new(
                Reason::Protected,
                format!("{name} is not removed: the agent needs it, and could not undo that."),
            ));
        }
        if held && (install || remove) && self.hold.is_none() {
            let message = format!(
                "someone has put a hold on {name}. Lift it on the host, or set `hold` to take it over."
            );
            return Err(Problem::new(Reason::PackageHeld, message));
        }
        let installing = self
            .version
            .as_ref()
            .map_or("install".to_owned(), |version| format!("install {version}"));
        let summary = all_true([
            (&installing, install),
            ("remove", remove),
            ("hold", !held && self.hold == Some(true)),
            ("unhold", held && self.hold == Some(false)),
        ]);
        if summary.is_empty() {
            return Ok(Verdict::Converged(None));
        }
        let step = Step {
            name: name.clone(),
            install,
            version: self.version.clone(),
            remove,
            release: held,
            hold: self.hold == Some(true),
            removed_at: None,
        };
        Ok(Verdict::Change(Change {
            summary,
            fires: install || remove,
            routine: false,
            action: Action::Package(step),
        }))
    }

    pub(super) fn disagreement(&self, other: &Self) -> Option<&'static str> {
        first_true([
            ("state", self.state != other.state),
            ("version", both_set_differently(&self.version, &other.version)),
            ("hold", both_set_differently(&self.hold, &other.hold)),
        ])
    }
}
