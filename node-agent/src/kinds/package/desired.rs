//! What a package is to be, and what that takes.

use hostconfig_crds::{reason::Reason, resources::Presence};
use serde::{Deserialize, Serialize};

use crate::{
    host::{
        files::Remote,
        packages::{Available, Database, Step, version_matches},
    },
    kinds::{
        context::Cx,
        verdict::{Change, Difference, Verdict, all_true},
    },
    model::{critical::is_critical_package, problem::Problem},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Package {
    pub name: String,
    pub state: Presence,
    pub version: Option<String>,
    pub hold: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<Remote>,
}

/// A version is not kept: Revert never downgrades.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Original {
    pub installed: bool,
    /// Only if we have changed it.
    pub held: Option<bool>,
    /// What we installed for a virtual name.
    pub provider: Option<String>,
}

impl Package {
    /// Whether this is a virtual name that an installed package stands in for.
    pub(super) async fn is_provided(
        &self,
        cx: &Cx<'_>,
        database: &Database,
        is_refreshed: bool,
    ) -> Result<bool, Problem> {
        if self.state == Presence::Absent
            || database.installed.contains_key(&self.name)
            || !database.provided.contains(&self.name)
        {
            return Ok(false);
        }
        if self.version.is_some() || self.hold == Some(true) || self.source.is_some() {
            return Ok(false);
        }
        if cx.records().journal.packages.virtual_names.contains(&self.name) {
            return Ok(true);
        }
        let available = cx.host.packages()?.look_up(&[&self.name]).await?;
        // curl-minimal provides curl, which only the index shows to be a package of its own.
        Ok(match available[..] {
            [Available::Real { .. }] => false,
            [Available::Unindexed] => is_refreshed,
            _ => true,
        })
    }

    pub(super) fn compare(&self, database: &Database) -> Result<Verdict<Step>, Problem> {
        let name = &self.name;
        let installed = database.installed.get(name);
        let held = database.held.contains(name);
        let right_version = |versions: &[String]| {
            self.version.as_ref().map_or(self.source.is_none(), |wanted| {
                versions.iter().any(|version| version_matches(wanted, version))
            })
        };
        let install = self.state == Presence::Present
            && !installed.is_some_and(|installed| right_version(&installed.versions));
        let remove = self.state == Presence::Absent
            && (installed.is_some() || database.broken.contains_key(name));
        if remove && is_critical_package(database.listed_name(name)) {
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
        let mut difference = Difference::default();
        if install || remove {
            let found = installed.map_or("not installed".to_owned(), |it| {
                format!("version {}", it.versions.join(" and "))
            });
            let wanted =
                self.version.as_ref().map_or("installed".to_owned(), |it| format!("version {it}"));
            difference.add(
                database.broken.get(name).unwrap_or(&found),
                if remove { "not installed" } else { &wanted },
            );
        }
        if self.hold == Some(!held) {
            difference.turn("held", !held);
        }
        let step = Step {
            name: name.clone(),
            install,
            version: self.version.clone(),
            file: None,
            remove,
            release: held,
            hold: self.hold == Some(true),
            removed_at: None,
            is_preference: false,
        };
        let is_unknown = install && installed.is_some() && self.version.is_none();
        let caveat = is_unknown.then(|| "unless its file, which has not been fetched yet, is of the version that is installed".to_owned());
        Ok(Verdict::Change(Change {
            caveat,
            ..Change::new(summary, difference, install || remove, step)
        }))
    }
}
