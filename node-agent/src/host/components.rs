//! Reads how the parts of the node that a change can break are doing.

use futures::future::{join, join_all};
use hostconfig_crds::{host_config::Precondition, reason::Reason};

use super::{
    command::{Command, label},
    interface::Host,
    running_services, static_pods,
};
use crate::model::{
    Component, Components, CriticalUnits, HealthCheck, Instance, Observation, Problem, Reading,
    State, WATCH,
};

pub async fn read(host: &dyn Host, node_name: &str, wanted: Components) -> Reading {
    let Components { node, services, mut undeclared, finds_services, health_checks, starts_pod } =
        wanted;
    if finds_services {
        undeclared.extend(running_services::permanent(host).await);
    }
    // The checks go first, because they may be slow, and the rest would be out of date by their end.
    let checks = health_checks.iter().map(async |(config, check)| {
        let component = Component::HealthCheck { config: config.clone(), name: check.name.clone() };
        (component, Observation::of(run_health_check(host, config, check).await))
    });
    let mut reading = Reading::from_iter(join_all(checks).await);
    if let Some(socket) = node.runtimes.keys().next().filter(|_| starts_pod) {
        let problem = |error| {
            Problem::new(
                Reason::NodeUnhealthy,
                format!("the container runtime can't start a pod: {error}"),
            )
        };
        reading.insert(
            Component::NewPod,
            Observation::of(host.try_new_pod(socket).await.map_err(problem)),
        );
    }
    let of_node = node.units.iter().map(|name| (Component::NodeUnit(name.clone()), name));
    let others = services.union(&undeclared).filter(|it| !node.units.contains(*it));
    let others = others.map(|it| (Component::Service(it.clone()), it));
    let units = of_node.chain(others).map(async |(component, name)| {
        let must_run = services.contains(name) || node.units.contains(name);
        let seen = unit(host, name, must_run).await;
        (component, seen.unwrap_or_else(|problem| Observation::of(Err(problem))))
    });
    let (units, runtimes) = join(join_all(units), runtimes(host, &node)).await;
    reading.extend(units.into_iter().chain(runtimes));
    if let Some((path, socket)) = node.static_pod_path.as_ref().zip(node.runtimes.keys().next()) {
        reading.extend(static_pods::read(host, path, socket, node_name).await);
    }
    reading
}

pub async fn run_health_check(
    host: &dyn Host,
    config: &str,
    check: &HealthCheck,
) -> Result<(), Problem> {
    let timeout = check.timeout;
    let label = &label(&check.id, config);
    let advice =
        &format!("It has not passed in {timeout}. Mend what it probes, or raise its `timeout`.");
    let command =
        Command { timeout: Some(timeout.0), label, env: &check.env, ..Command::new(&check.run) };
    let finished = host.run(command).await?;
    match finished.or_problem(Reason::HealthCheckFailed, "the health check", advice) {
        // The output could hold the secret in a form that masking would not find.
        Err(problem) if check.secret_fed && problem.output.is_some() => {
            let note = "Its output is withheld, as a Secret feeds it.";
            Err(Problem { output: None, ..problem }.advise(note))
        }
        result => result.map(drop),
    }
}

pub async fn run_precondition(
    host: &dyn Host,
    config: &str,
    precondition: &Precondition,
) -> Result<(), Problem> {
    let (reason, label) = (Reason::PreconditionFailed, &label(precondition.id(), config));
    let problem = match host.run(Command { label, ..Command::new(&precondition.run) }).await {
        Ok(finished) if finished.succeeded() => return Ok(()),
        Ok(finished) => finished.problem(reason, "the precondition", ""),
        Err(problem) => Problem { reason, ..problem },
    };
    Err(problem)
}

async fn unit(host: &dyn Host, name: &str, must_run: bool) -> Result<Observation, Problem> {
    let unit = host.unit(name).await?;
    let age = unit.active_for(host.now().moment);
    let problem = |how: &str| Problem::new(Reason::UnitFailed, format!("{name} {how}"));
    let state = match unit.active_state.as_str() {
        _ if unit.is_active() => State::UpFor(age),
        _ if unit.has_crashed() => State::Failed(problem("has failed")),
        _ if unit.has_job() || !unit.is_down() => State::Starting,
        // A socket or a timer starts this unit on demand, so the unit may stop whenever it likes.
        _ if !unit.triggered_by.is_empty() && unit.unit_file_state != "enabled" => {
            return Ok(Observation::of(Ok(())));
        }
        _ if !must_run && host.details(&unit).await?.has_ended_by_itself() => {
            return Ok(Observation::of(Ok(())));
        }
        _ => State::Stopped(problem("has stopped")),
    };
    let is_young = unit.is_active() && age < WATCH;
    let follows_crash = is_young && host.details(&unit).await?.follows_crash();
    Ok(Observation {
        state,
        instance: Instance { id: unit.invocation(), pod: None },
        follows_crash,
    })
}

async fn runtimes(host: &dyn Host, node: &CriticalUnits) -> Reading {
    let mut reading = Reading::new();
    for (socket, conditions) in &node.runtimes {
        let status = host.runtime_status(socket).await;
        for condition in conditions {
            let fault = match &status {
                Ok(all) => all
                    .iter()
                    .find(|it| it.kind == *condition && !it.holds)
                    .map(|it| format!("is not {condition}: {}", it.message)),
                Err(error) => Some(format!("doesn't answer kubelet's CRI calls: {error}")),
            };
            let problem = |fault| {
                let cause = format!("the container runtime at {socket} {fault}");
                Problem::new(Reason::NodeUnhealthy, cause)
            };
            reading.insert(
                Component::Runtime { socket: socket.to_string(), condition: condition.clone() },
                Observation::of(fault.map(problem).map_or(Ok(()), Err)),
            );
        }
    }
    reading
}
