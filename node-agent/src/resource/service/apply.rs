//! Asking systemd for a change. Starts and stops are only queued here; `watch` sees them through.

use hostconfig_crds::reason::Reason;

use super::{Original, Watch, links::Links};
use crate::{
    host::{
        jobs::{self, Command},
        systemd::{Systemd, Unit, unit_name},
    },
    problem::Problem,
    resource::{self, Effects, Outcome, World},
    store::journal::Trigger,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Unmask,
    DaemonReload,
    Enable,
    Disable,
    Start,
    Stop,
    Restart,
    Reload,
    Mask,
}

impl Operation {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Unmask => "unmask",
            Self::DaemonReload => "daemon-reload",
            Self::Enable => "enable",
            Self::Disable => "disable",
            Self::Start => "start",
            Self::Stop => "stop",
            Self::Restart => "restart",
            Self::Reload => "reload",
            Self::Mask => "mask",
        }
    }

    pub fn is_job(self) -> bool {
        matches!(self, Self::Start | Self::Stop | Self::Restart | Self::Reload)
    }
}

pub struct Action {
    pub(super) unit: Box<Unit>,
    pub(super) operations: Vec<Operation>,
    pub(super) original: Option<Original>,
}

impl Action {
    pub fn apply(self, world: &mut World, effects: &Effects) -> Result<Outcome, Problem> {
        let unit = &self.unit;
        let job = self.operations.iter().copied().find(|operation| operation.is_job());
        effects.announce(&mut world.store, self.original.clone().map(resource::Original::Service));
        // One restart pays every config that is owed one.
        let pays = |trigger: Trigger| {
            job.is_some_and(|job| {
                job != Operation::Stop && (job != Operation::Reload || trigger == Trigger::Reload)
            })
        };
        if world
            .store
            .journal
            .configs
            .values()
            .any(|journal| journal.debts.contains_key(&effects.id))
        {
            let debts = world
                .store
                .journal
                .edit()
                .configs
                .values_mut()
                .filter_map(|journal| journal.debts.get_mut(&effects.id));
            debts.filter(|debt| pays(debt.trigger)).for_each(|debt| {
                (debt.paying_from, debt.attempted) = (Some(unit.invocation()), true)
            });
        }
        world.store.sync()?;

        let watch = job.map(|job| Watch::new(job, unit));
        let declared = unit_name(&effects.id.key);
        self.operations
            .iter()
            .try_for_each(|operation| perform(&world.host.systemd, *operation, &declared, unit))?;
        world.activity.units.extend(watch.map(|watch| (effects.id.key.clone(), watch)));
        Ok(Outcome::Started)
    }
}

fn perform(
    systemd: &Systemd,
    operation: Operation,
    declared: &str,
    unit: &Unit,
) -> Result<(), Problem> {
    let name = unit.id.as_str();
    let files = vec![name];
    if operation.is_job() && operation != Operation::Stop && unit.need_daemon_reload {
        systemd.ask("Reload", &())?;
    }
    // Until then, systemd acts on the old links, and shows the old state.
    let reload = |()| systemd.ask("Reload", &());
    match operation {
        Operation::DaemonReload => systemd.ask("Reload", &()),
        Operation::Mask => systemd.ask("MaskUnitFiles", &(files, false, false)).and_then(reload),
        Operation::Unmask => {
            [false, true]
                .into_iter()
                .try_for_each(|runtime| systemd.ask("UnmaskUnitFiles", &(&files, runtime)))?;
            systemd.ask("Reload", &())
        }
        // Only systemctl knows how to hand a SysV script to the distribution's own tool.
        Operation::Enable | Operation::Disable
            if !unit.source_path.is_empty() || unit.load_state == "not-found" =>
        {
            let finished = jobs::run(
                systemd,
                &Command {
                    args: &[operation.as_str(), name],
                    ..Command::new("systemctl \"$1\" -- \"$2\"")
                },
            )?;
            finished
                .or_problem(Reason::CommandFailed, "systemctl", "Its output says why.")
                .map(drop)
        }
        Operation::Enable => {
            systemd.ask("EnableUnitFiles", &(files, false, false)).and_then(reload)
        }
        Operation::Disable => match Links::of(declared, unit) {
            Some(links) => links.remove().and_then(reload),
            None => systemd.ask("DisableUnitFiles", &(files, false)).and_then(reload),
        },
        Operation::Stop => systemd.ask("StopUnit", &(name, "replace")),
        Operation::Reload => systemd.ask("ReloadUnit", &(name, "replace")),
        Operation::Start | Operation::Restart => {
            // Keeps the unit loaded, with its result, even if it finishes at once.
            systemd.ask("RefUnit", &name)?;
            // Also clears the start limit.
            systemd.ask("ResetFailedUnit", &name)?;
            // A start would sit out the unit's own restart delay.
            let method = if operation == Operation::Start && unit.is_down() {
                "StartUnit"
            } else {
                "RestartUnit"
            };
            systemd.ask(method, &(name, "replace"))
        }
    }
}

/// One reload covers every unit file written since the last.
pub fn reload_daemon_if_owed(world: &mut World) -> Result<(), Problem> {
    if world.store.journal.daemon_reload_owed {
        if Systemd::is_running() {
            world.host.systemd.ask("Reload", &())?;
        }
        world.store.journal.edit().daemon_reload_owed = false;
    }
    Ok(())
}
