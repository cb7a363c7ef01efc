//! systemd units. Their state comes from systemd alone, never from process names or folders.

mod apply;
mod links;
mod plan;
mod watch;

use std::{fs, path::Path};

use hostconfig_crds::{
    resources::{self as spec, ServiceState},
    text, validate,
};
use serde::{Deserialize, Serialize};

pub use self::{
    apply::{Action, reload_daemon_if_owed},
    watch::{SETTLE, Watch},
};
use self::{
    links::Links,
    plan::{Observed, Startup},
};
use super::{Look, Verdict, both_set_differently, first_true};
use crate::{
    host::systemd::{Systemd, UNIT_DIRECTORIES, Unit, short_name, template_of, unit_name},
    problem::Problem,
    render::{Failure, Renderer},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Service {
    /// Without `.service`, so that both spellings are one resource.
    pub name: String,
    pub state: Option<ServiceState>,
    pub enabled: Option<bool>,
    pub masked: Option<bool>,
}

/// Only what we have changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Original {
    state: Option<ServiceState>,
    enabled: Option<bool>,
    masked: Option<bool>,
}

impl Original {
    pub fn and(self, later: Self) -> Self {
        Self {
            state: self.state.or(later.state),
            enabled: self.enabled.or(later.enabled),
            masked: self.masked.or(later.masked),
        }
    }

    pub fn restore(&self, name: &str) -> Service {
        Service {
            name: name.to_owned(),
            state: self.state,
            enabled: self.enabled,
            masked: self.masked,
        }
    }
}

impl Service {
    pub fn render(spec: &spec::Service, renderer: &mut Renderer<'_>) -> Result<Self, Failure> {
        let name = renderer.field("name", &spec.name, validate::unit_name)?;
        let name = short_name(&name).to_owned();
        Ok(Self { name, state: spec.state, enabled: spec.enabled, masked: spec.masked })
    }

    pub fn unit(&self) -> String {
        unit_name(&self.name)
    }

    /// Whether `path` is this unit's file, its template's, or a drop-in of either.
    pub fn is_defined_by(&self, path: &Path) -> bool {
        let Some(inside) = UNIT_DIRECTORIES
            .iter()
            .find_map(|directory| path.strip_prefix(directory).ok()?.iter().next()?.to_str())
        else {
            return false;
        };
        let (file, unit) = (inside.strip_suffix(".d").unwrap_or(inside), self.unit());
        let template = template_of(&unit);
        file == unit || file == self.name || Some(file) == template.as_deref()
    }

    pub(super) fn assess(&self, look: &mut Look<'_>) -> Result<Verdict, Problem> {
        let systemd = &look.host.systemd;
        let unit = look.unit.take().map_or_else(|| systemd.unit(&self.unit()), Ok)?;
        let mut observed = Observed::default();
        if unit.load_state == "not-found" {
            // systemd knows a SysV script, or a unit that it once missed, only after a reload.
            let names = [self.unit(), self.name.clone()];
            observed.on_disk = UNIT_DIRECTORIES.iter().any(|directory| {
                names.iter().any(|name| Path::new(directory).join(name).is_file())
            });
            if self.state == Some(ServiceState::Running) {
                let known = systemd.unit_names()?;
                observed.hint = text::did_you_mean(
                    &self.name,
                    known.iter().map(|name| name.strip_suffix(".service").unwrap_or(name)),
                );
            }
        } else if self.enabled.is_some() || self.masked.is_some() {
            observed.startup = startup(systemd, &unit);
            // The link that stays makes systemd call it enabled, though nothing starts it.
            let is_unlinked =
                || Links::of(&self.unit(), &unit).is_some_and(|links| links.are_none());
            let may_mislead = || self.enabled == Some(false) || has_install_target(&unit);
            if observed.startup == Startup::Enabled && is_unlinked() && may_mislead() {
                observed.startup = Startup::Disabled;
            }
        }
        if self.state == Some(ServiceState::Running) && unit.active_state == "inactive" {
            let details = systemd.details(&unit)?;
            let has_run = details.exec_main_exit_timestamp_monotonic > 0
                || look.store.journal.finished_oneshots.contains(&unit.id);
            observed.finished_oneshot = details.is_oneshot()
                && details.result == "success"
                && has_run
                && look.store.journal.boot_id == look.host.boot_id;
        }
        if self.state == Some(ServiceState::Stopped) {
            let listening = |name: &&String| {
                name.ends_with(".socket")
                    && systemd.unit(name).is_ok_and(|socket| socket.is_active())
            };
            observed.socket = unit.triggered_by.iter().find(listening).cloned();
        }
        self.plan(&unit, &observed, look.debt.as_ref())
    }

    pub(super) fn disagreement(&self, other: &Self) -> Option<&'static str> {
        let masks_wanted = |one: &Self, other: &Self| {
            one.masked == Some(true)
                && (other.state == Some(ServiceState::Running) || other.enabled == Some(true))
        };
        first_true([
            ("state", both_set_differently(&self.state, &other.state)),
            ("enabled", both_set_differently(&self.enabled, &other.enabled)),
            (
                "masked",
                both_set_differently(&self.masked, &other.masked)
                    || masks_wanted(self, other)
                    || masks_wanted(other, self),
            ),
        ])
    }
}

/// The unit's own property is cached until the next reload, so it never decides alone.
fn startup(systemd: &Systemd, unit: &Unit) -> Startup {
    if let Some(script) = unit.source_path.strip_prefix("/etc/init.d/") {
        let links = (2..=5).flat_map(|level| {
            fs::read_dir(format!("/etc/rc{level}.d")).into_iter().flatten().flatten()
        });
        let mut names = links.map(|link| link.file_name().to_string_lossy().into_owned());
        return if names.any(|name| name.starts_with('S') && name.get(3..) == Some(script)) {
            Startup::Enabled
        } else {
            Startup::Disabled
        };
    }
    if is_still_enabled(unit) {
        return Startup::Enabled;
    }
    // A unit with no file, such as a transient one, has no state.
    match systemd
        .query::<String>("GetUnitFileState", &unit.id)
        .unwrap_or_else(|_| "fileless".to_owned())
        .as_str()
    {
        "enabled" => Startup::Enabled,
        "disabled" | "linked" | "linked-runtime" | "enabled-runtime" => Startup::Disabled,
        // An alias made by hand has that effect on a unit that is merely not enabled.
        "indirect" if has_install_target(unit) => Startup::Disabled,
        "masked" | "masked-runtime" => Startup::Masked,
        other => Startup::Fixed(other.to_owned()),
    }
}

/// Spares systemd a search of every unit folder: a link that it knew of is there, and no mask has come.
fn is_still_enabled(unit: &Unit) -> bool {
    let [persistent, runtime, ..] = UNIT_DIRECTORIES.map(Path::new);
    let is_linked = |by: &String| persistent.join(format!("{by}.wants/{}", unit.id)).is_file();
    let is_overridden = |directory: &Path| {
        let path = directory.join(&unit.id);
        fs::symlink_metadata(path).is_ok_and(|found| !found.is_file() || found.len() == 0)
    };
    unit.unit_file_state == "enabled"
        && unit.wanted_by.iter().any(is_linked)
        && ![persistent, runtime].into_iter().any(is_overridden)
}

fn has_install_target(unit: &Unit) -> bool {
    let text = fs::read_to_string(&unit.fragment_path).unwrap_or_default();
    text.lines().filter_map(|line| line.split_once('=')).any(|(key, targets)| {
        matches!(key.trim(), "WantedBy" | "RequiredBy" | "UpheldBy") && !targets.trim().is_empty()
    })
}
