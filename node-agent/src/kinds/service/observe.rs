//! Reads the state of a unit.

use std::{collections::HashSet, path::Path};

use hostconfig_crds::resources::ServiceState;

use super::{
    desired::{Service, Startup},
    install::Install,
    links,
    listening::closed_address,
    relink::Relinking,
    watch::is_failed_daemon,
};
use crate::{
    host::{Host, files::Entry, units::Unit},
    kinds::contract::Cx,
    model::{Problem, journal::PendingTrigger, places::UNIT_DIRECTORIES},
};

#[derive(Default)]
pub struct Observed {
    pub startup: Startup,
    /// systemd doesn't know the unit, though there is a file for it.
    pub on_disk: bool,
    /// The unit has declared files, and its files have changed since systemd read them.
    pub is_stale: bool,
    /// An address that an active socket does not listen on.
    pub closed_address: Option<String>,
    pub relinking: Relinking,
    /// A suggestion of similar unit names, if systemd doesn't know this unit.
    pub hint: String,
    pub finished_oneshot: bool,
    /// An active socket that would start the unit again.
    pub socket: Option<String>,
    pub trigger: Option<PendingTrigger>,
    /// The node needs the unit.
    pub is_critical: bool,
    pub is_failed_daemon: bool,
}

/// The units for which we have reloaded systemd, but which it still calls stale. They get no second
/// reload, because a drop-in with a future timestamp keeps its unit stale for ever.
#[derive(Default)]
pub struct Reloaded(pub HashSet<String>);

impl Service {
    /// Takes the unit that `follow_up` has just read, or else asks systemd.
    pub(super) async fn current_unit(&self, cx: &mut Cx<'_>) -> Result<Unit, Problem> {
        match cx.unit.take() {
            Some(unit) => Ok(unit),
            None => cx.host.unit(&self.unit()).await,
        }
    }

    pub(super) async fn read_state(&self, cx: &Cx<'_>, unit: &Unit) -> Result<Observed, Problem> {
        let (host, mut observed) = (cx.host, Observed::default());
        if unit.load_state == "not-found" {
            // systemd needs a reload to find a SysV script, or a unit that it has failed to find before.
            let names = [self.unit(), self.name.clone()];
            // systemd ignores a script that is not executable, such as that of a removed Debian package.
            let is_unit = |path: &Path| {
                let is_executable = || host.stat(path).is_some_and(|it| it.mode & 0o100 != 0);
                host.is_file(path) && (!path.starts_with("/etc/init.d") || is_executable())
            };
            observed.on_disk = UNIT_DIRECTORIES.iter().any(|directory| {
                names.iter().any(|name| is_unit(&Path::new(directory).join(name)))
            });
            if self.state == Some(ServiceState::Running) {
                let known = host.unit_names().await?;
                observed.hint = hostconfig_text::did_you_mean(
                    &self.name,
                    known.iter().map(|name| name.strip_suffix(".service").unwrap_or(name)),
                );
            }
        } else if self.enabled.is_some() || self.masked.is_some() {
            observed.startup = startup(host, unit).await;
            // A linked unit keeps its own link when disabled, so systemd calls it enabled although
            // nothing starts it.
            let is_unlinked =
                || links::enabling(host, &self.unit(), unit).is_some_and(|links| links.is_empty());
            let may_mislead = || self.enabled == Some(false) || has_install_target(host, unit);
            if observed.startup == Startup::Enabled && is_unlinked() && may_mislead() {
                observed.startup = Startup::Disabled;
            }
        }
        if !unit.need_daemon_reload {
            cx.in_progress.get::<Reloaded>().0.remove(&unit.id);
        } else if !self.defined_by.is_empty() {
            observed.is_stale = !cx.in_progress.get::<Reloaded>().0.contains(&unit.id);
        }
        if self.state == Some(ServiceState::Running) || !self.defined_by.is_empty() {
            observed.closed_address = closed_address(host, unit).await?;
        }
        observed.relinking = self.relinking(cx, unit, &observed.startup).await;
        if self.state == Some(ServiceState::Running) && unit.active_state == "inactive" {
            let details = host.details(unit).await?;
            let journal = &cx.records().journal;
            let has_run = details.exec_main_exit_timestamp_monotonic > 0
                || journal.finished_oneshots.contains(&unit.id);
            observed.finished_oneshot = details.is_oneshot()
                && details.result == "success"
                && has_run
                && journal.boot_id == host.boot_id();
        }
        if self.state == Some(ServiceState::Stopped) {
            for name in unit.triggered_by.iter().filter(|name| name.ends_with(".socket")) {
                if host.unit(name).await.is_ok_and(|socket| socket.is_active()) {
                    observed.socket.get_or_insert_with(|| name.clone());
                }
            }
        }
        observed.is_critical = cx.records().critical.needs_unit(&unit.id);
        observed.is_failed_daemon = is_failed_daemon(cx, unit);
        Ok(Observed { trigger: cx.trigger.clone(), ..observed })
    }
}

/// Finds out whether the unit starts at boot. systemd caches `UnitFileState` until the next reload,
/// so that property alone never decides.
async fn startup(host: &dyn Host, unit: &Unit) -> Startup {
    if let Some(script) = unit.source_path.strip_prefix("/etc/init.d/") {
        let links = (2..=5).flat_map(|level| host.list(format!("/etc/rc{level}.d").as_ref()));
        let mut names =
            links.map(|link| link.file_name().unwrap_or_default().to_string_lossy().into_owned());
        let is_enabled = names.any(|name| name.starts_with('S') && name.get(3..) == Some(script));
        return if is_enabled { Startup::Enabled } else { Startup::Disabled };
    }
    if is_still_enabled(host, unit) {
        return Startup::Enabled;
    }
    // A unit with no file, such as a transient one, has no state.
    match host.unit_file_state(unit).await.unwrap_or_else(|_| "fileless".to_owned()).as_str() {
        "enabled" => Startup::Enabled,
        "disabled" | "linked" | "linked-runtime" | "enabled-runtime" => Startup::Disabled,
        // An alias made by hand makes systemd call a disabled unit `indirect`.
        "indirect" if has_install_target(host, unit) => Startup::Disabled,
        "masked" => Startup::Masked,
        "masked-runtime" => Startup::MaskedUntilBoot,
        other => Startup::Fixed(other.to_owned()),
    }
}

/// Whether a link that systemd knew of still exists, and nothing masks the unit. This saves systemd a
/// search of every unit directory.
fn is_still_enabled(host: &dyn Host, unit: &Unit) -> bool {
    let (id, [persistent, runtime, ..]) = (&unit.id, UNIT_DIRECTORIES.map(Path::new));
    let is_linked = |by: &String| host.is_file(&persistent.join(format!("{by}.wants/{id}")));
    let is_overridden = |directory: &Path| {
        let found = host.find(&directory.join(id)).ok().flatten();
        found.is_some_and(|found| found.entry != Entry::File || found.size == 0)
    };
    unit.unit_file_state == "enabled"
        && unit.wanted_by.iter().any(is_linked)
        && ![persistent, runtime].into_iter().any(is_overridden)
}

fn has_install_target(host: &dyn Host, unit: &Unit) -> bool {
    !Install::of(host, unit).starters.is_empty()
}
