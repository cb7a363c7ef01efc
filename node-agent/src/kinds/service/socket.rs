//! systemd refuses to start a socket while the socket's service runs, so the service restarts with it.

use hostconfig_crds::reason::Reason;

use super::dependents::stopped_with;
use crate::{
    host::{
        Host, HostMut,
        units::{Operation, Unit},
    },
    model::{CriticalUnits, Problem},
};

/// The running units that must restart so that a socket can start.
#[derive(Default)]
pub struct SocketServices {
    /// The units that require the socket. systemd restarts them by itself.
    bound: Vec<Unit>,
    /// The units that the agent must stop and start, including those that stop together with them.
    loose: Vec<Unit>,
}

impl SocketServices {
    pub async fn find(
        host: &dyn Host,
        critical: &CriticalUnits,
        socket: &Unit,
        job: Option<Operation>,
    ) -> Result<Self, Problem> {
        let mut served = Self::default();
        let starts = matches!(job, Some(Operation::Start | Operation::Restart));
        // A socket with `Accept=yes` has one service for each connection, and those may keep running.
        if !starts
            || !socket.id.ends_with(".socket")
            || host.details(socket).await?.accept == Some(true)
        {
            return Ok(served);
        }
        for name in &socket.triggers {
            let service = host.unit(name).await?;
            if service.is_down() {
                continue;
            }
            let followers = [&socket.required_by, &socket.bound_by, &socket.consists_of];
            if followers.iter().any(|names| names.contains(&service.id)) {
                served.bound.push(service);
                continue;
            }
            let dependents = stopped_with(host, &service).await?.into_iter().map(|it| it.unit);
            served.loose.push(service);
            served.loose.extend(dependents.filter(|it| !it.is_down() && it.id != socket.id));
        }
        // If the agent died between the stop and the start, a critical unit would stay down.
        let is_barred = |it: &&Unit| {
            critical.needs_unit(&it.id) || it.refuse_manual_stop || it.refuse_manual_start
        };
        if let Some(barred) = served.loose.iter().find(is_barred) {
            let (name, service) = (&socket.id, socket.triggers.join(", "));
            let cause = format!(
                "{name} can only start while {service} is down, and the agent does not stop {} for that",
                barred.id
            );
            let advice = format!(
                "Give {service} a drop-in with `Requires={name}`, so that systemd restarts them together."
            );
            return Err(Problem::new(Reason::Protected, cause).advise(advice));
        }
        Ok(served)
    }

    pub fn units(&self) -> impl Iterator<Item = &Unit> {
        self.bound.iter().chain(&self.loose)
    }

    /// Queues the jobs. systemd orders a socket before its service, so each job waits for its turn.
    pub async fn restart_with(&self, host: &dyn HostMut, socket: &str) -> Result<(), Problem> {
        let mut result = Ok(());
        for unit in &self.loose {
            result = result.and(host.operate(Operation::Stop, &unit.id).await);
        }
        result = result.and(host.operate(Operation::Restart, socket).await);
        // Start the units again even if systemd has refused one of the jobs above.
        for unit in &self.loose {
            result = result.and(host.operate(Operation::Restart, &unit.id).await);
            host.release_unit(&unit.id).await;
        }
        result
    }
}
