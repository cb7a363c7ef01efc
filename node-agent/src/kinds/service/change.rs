//! Commits a change to a unit. Starts and stops are only queued here, and `watch` follows them to the end.

use hostconfig_crds::{
    reason::Reason,
    reference::{Kind, ResourceId},
};

use super::{
    action::Action,
    guard, links,
    observe::Reloaded,
    relink,
    watch::{JobWatch, JobWatches},
};
use crate::{
    host::{
        HostMut,
        command::Command,
        units::{Operation, Unit},
    },
    kinds::contract::CxMut,
    model::{
        Problem, Records,
        journal::Trigger,
        places::{short_name, unit_name},
    },
};

impl Action {
    /// Marks the pending triggers that this job satisfies. One restart satisfies those of every config.
    pub fn record(&self, id: &ResourceId, records: &mut Records) {
        let Some(job) = self.job().filter(|job| *job != Operation::Stop) else { return };
        let id_of = |unit: &Unit| ResourceId::new(Kind::Service, short_name(&unit.id));
        let served = self.served.units().map(|unit| (id_of(unit), unit));
        for (id, unit) in served.chain([(id.clone(), &self.unit)]) {
            let journals = records.journal.edit().configs.values_mut();
            for pending in journals.filter_map(|journal| journal.triggers.get_mut(&id)) {
                if job != Operation::Reload || pending.trigger == Trigger::Reload {
                    (pending.running_from, pending.attempted) = (Some(unit.invocation()), true);
                }
            }
        }
    }

    pub async fn commit(self, id: ResourceId, cx: &CxMut<'_>) -> Result<(), Problem> {
        let watch = self.job().map(|job| JobWatch::new(job, &self.unit, cx.host.now().moment));
        for (at, operation) in self.operations.iter().enumerate() {
            // An earlier operation has reloaded systemd, which may have revealed new dependencies.
            if at > 0 && *operation == Operation::Stop {
                let critical = cx.records.borrow().critical.clone();
                guard::protect_node(
                    cx.host,
                    &critical,
                    &cx.host.unit(&self.unit.id).await?,
                    *operation,
                )
                .await?;
            }
            perform(cx.host, *operation, &unit_name(&id.key), &self).await?;
            if matches!(operation, Operation::Enable | Operation::Relink)
                && relink::apply(cx.host, &self.links).await?
            {
                cx.host.daemon_reload().await?;
            }
        }
        if self.operations.iter().any(|it| *it == Operation::DaemonReload || it.is_job()) {
            cx.in_progress.get::<Reloaded>().0.insert(self.unit.id.clone());
        }
        cx.in_progress.get::<JobWatches>().0.extend(watch.map(|watch| (id.key, watch)));
        Ok(())
    }
}

async fn perform(
    host: &dyn HostMut,
    operation: Operation,
    declared: &str,
    Action { unit, served, .. }: &Action,
) -> Result<(), Problem> {
    let name = unit.id.as_str();
    if operation.is_job() && operation != Operation::Stop && unit.need_daemon_reload {
        host.daemon_reload().await?;
    }
    match operation {
        // Only systemctl can pass a SysV script on to the distribution's own tool.
        Operation::Enable | Operation::Disable
            if !unit.source_path.is_empty() || unit.load_state == "not-found" =>
        {
            let args = [operation.as_str(), name];
            let command = Command { args: &args, ..Command::new("systemctl \"$1\" -- \"$2\"") };
            let finished = host.run(command).await?;
            finished.or_problem(Reason::CommandFailed, "systemctl", "Its output says why.")?;
            Ok(())
        }
        Operation::Disable if let Some(links) = links::enabling(host, declared, unit) => {
            links.iter().try_for_each(|link| host.remove_link(link))?;
            host.daemon_reload().await
        }
        Operation::Relink => Ok(()),
        Operation::Start | Operation::Restart if served.units().next().is_some() => {
            served.restart_with(host, name).await
        }
        // Restart instead, because a start would wait for the unit's own restart delay.
        Operation::Start if !unit.is_down() => host.operate(Operation::Restart, name).await,
        _ => host.operate(operation, name).await,
    }
}
