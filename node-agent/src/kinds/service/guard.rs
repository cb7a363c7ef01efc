//! Refuses a change that would take the node down through a dependency, and a Revert that would take
//! down someone else's unit.

use hostconfig_crds::{
    reason::Reason,
    reference::{Kind, ResourceId},
    resources::ServiceState,
};

use super::{
    action::Action,
    dependents::{
        Affected, pulled_in, requiring, started_only_by, stopped_by_restart, stopped_by_start,
        stopped_with,
    },
    desired::{Original, Purpose},
    install::{Install, also_units, pulls_in},
};
use crate::{
    host::{
        Host,
        units::{Operation, Unit},
    },
    kinds::contract::Cx,
    model::{
        CriticalUnits, Problem, Records,
        places::{UNIT_DIRECTORIES, short_name},
    },
};

/// How an operation would harm a unit that the node needs.
#[derive(Clone, Copy, PartialEq)]
enum Harm {
    Stopped,
    NotStartedAtBoot,
}

pub async fn check(cx: &Cx<'_>, action: &Action, purpose: Purpose) -> Result<(), Problem> {
    let (host, mut unit) = (cx.host, action.unit.clone());
    if action.operations.contains(&Operation::Disable) {
        // The unit is disabled first, which removes these dependencies. The commit checks a stop again.
        let link = |by: &String| format!("{}/{by}.requires/{}", UNIT_DIRECTORIES[0], unit.id);
        unit.required_by.retain(|by| !host.is_link(link(by).as_ref()));
    }
    for operation in &action.operations {
        protect_node(host, &cx.critical(), &unit, *operation).await?;
    }
    if purpose == Purpose::Revert && action.operations.contains(&Operation::Stop) {
        let dependents = stopped_with(host, &unit).await?;
        protect_others(&unit, &dependents, &cx.records())?;
    }
    Ok(())
}

/// Fails if the operation would stop a unit that the node needs, or keep it from starting at boot.
pub async fn protect_node(
    host: &dyn Host,
    critical: &CriticalUnits,
    unit: &Unit,
    operation: Operation,
) -> Result<(), Problem> {
    use Harm::{NotStartedAtBoot, Stopped};
    let refuse = |all: Vec<Affected>, harm: Harm| {
        let harmed = |it: &&Affected| it.is_vital(critical) && (harm != Stopped || it.is_up());
        let Some(Affected { unit: vital, chain, .. }) = all.iter().find(harmed) else {
            return Ok(());
        };
        let outcome = match harm {
            Stopped => "systemd would stop",
            NotStartedAtBoot => "the next boot would not start",
        };
        let (verb, name, vital) = (operation.as_str(), &unit.id, &vital.id);
        let cause = format!(
            "the agent does not {verb} {name}, because {outcome} {vital}, which the node needs ({chain})"
        );
        let advice = "Remove that dependency first, or drop the entry.";
        Err(Problem::new(Reason::Protected, cause).advise(advice))
    };
    let takes_down = matches!(operation, Operation::Stop | Operation::Mask | Operation::Disable);
    if takes_down && Affected::new(host, unit.clone(), String::new()).await.is_essential(critical) {
        let cause = format!(
            "{} is not stopped, disabled or masked: the agent needs it, and could not undo that",
            unit.id
        );
        return Err(Problem::new(Reason::Protected, cause).advise("Restarting it is allowed."));
    }
    match operation {
        Operation::Stop => refuse(stopped_with(host, unit).await?, Stopped),
        Operation::Start | Operation::Enable => {
            refuse(stopped_by_start(host, unit).await?, Stopped)
        }
        Operation::Restart => {
            refuse(stopped_by_restart(host, unit).await?, Stopped)?;
            refuse(stopped_by_start(host, unit).await?, Stopped)
        }
        Operation::Mask => {
            refuse(requiring(host, unit).await?, NotStartedAtBoot)?;
            refuse(started_only_by(host, unit).await?, NotStartedAtBoot)
        }
        Operation::Disable => {
            for also_unit in also_units(host, unit).await {
                let chain = format!("{} → {}", unit.id, also_unit.id);
                refuse(vec![Affected::new(host, also_unit, chain).await], NotStartedAtBoot)?;
            }
            // A disabled unit is still started by the units that require it, unless they use one of
            // its aliases.
            let (dependents, aliases) =
                (requiring(host, unit).await?, Install::of(host, unit).aliases);
            let uses_alias = dependents
                .iter()
                .any(|it| aliases.iter().any(|name| pulls_in(host, &it.unit, name).is_some()));
            if !uses_alias && (!unit.required_by.is_empty() || !unit.bound_by.is_empty()) {
                return Ok(());
            }
            refuse(dependents, NotStartedAtBoot)?;
            refuse(started_only_by(host, unit).await?, NotStartedAtBoot)
        }
        _ => Ok(()),
    }
}

/// Fails if a Revert that stops `unit` would also stop a running unit that someone else has started.
pub fn protect_others(
    unit: &Unit,
    dependents: &[Affected],
    records: &Records,
) -> Result<(), Problem> {
    let is_reverted_too = |name: &str| {
        let id = ResourceId::new(Kind::Service, short_name(name));
        let original: Option<Original> = records.original(&id);
        original.is_some_and(|it| it.state == Some(ServiceState::Stopped))
            && records.ledger.undo.values().flatten().any(|step| step.id == id && step.restores)
    };
    let started_by_it = [pulled_in(unit), unit.triggers.clone()].concat();
    let is_anothers = |it: &&Affected| {
        it.is_up() && !started_by_it.contains(&it.unit.id) && !is_reverted_too(&it.unit.id)
    };
    let Some(Affected { unit: other, chain, .. }) = dependents.iter().find(is_anothers) else {
        return Ok(());
    };
    let cause = format!("{} is running and depends on {} ({chain})", other.id, unit.id);
    let advice = "If neither is needed, stop and remove them on the host.";
    Err(Problem::new(Reason::InUse, cause).advise(advice))
}
