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
        Reached, is_essential, pulled_in, started_only_by, stopped_by_restart, stopped_for,
        stopped_with, unable_without,
    },
    desired::{Original, Purpose},
    install::{Install, companions, pulls_in},
};
use crate::{
    host::{
        Host,
        units::{Operation, Unit},
    },
    kinds::contract::Cx,
    model::{
        places::{UNIT_DIRECTORIES, short_name},
        problem::Problem,
        records::Records,
    },
};

pub async fn check(cx: &Cx<'_>, action: &Action, purpose: Purpose) -> Result<(), Problem> {
    let (host, mut unit) = (cx.host, action.unit.clone());
    if action.operations.contains(&Operation::Disable) {
        // Disabling comes first, and removes these dependencies. The commit checks a stop once more.
        let link = |by: &String| format!("{}/{by}.requires/{}", UNIT_DIRECTORIES[0], unit.id);
        unit.required_by.retain(|by| !host.is_link(link(by).as_ref()));
    }
    for operation in &action.operations {
        spare_node(host, &unit, *operation).await?;
    }
    if purpose == Purpose::Revert && action.operations.contains(&Operation::Stop) {
        let dependents = stopped_with(host, &unit).await?;
        spare_others(&unit, &dependents, &cx.records())?;
    }
    Ok(())
}

pub async fn spare_node(host: &dyn Host, unit: &Unit, operation: Operation) -> Result<(), Problem> {
    const STOPS: &str = "systemd would stop";
    const AT_BOOT: &str = "the next boot would not start";
    let refuse = |all: Vec<Reached>, outcome: &str| {
        let harmed = |it: &&Reached| it.is_vital() && (outcome != STOPS || it.is_up());
        let Some(Reached { unit: vital, chain, .. }) = all.iter().find(harmed) else {
            return Ok(());
        };
        let (verb, name, vital) = (operation.as_str(), &unit.id, &vital.id);
        let message = format!(
            "the agent does not {verb} {name}, because {outcome} {vital}, which the node needs ({chain}). Remove that dependency first, or drop the entry."
        );
        Err(Problem::new(Reason::Protected, message))
    };
    let takes_down = matches!(operation, Operation::Stop | Operation::Mask | Operation::Disable);
    if takes_down && is_essential(host, unit).await {
        let message = format!(
            "{} is not stopped, disabled or masked: the agent needs it, and could not undo that. Restarting it is allowed.",
            unit.id
        );
        return Err(Problem::new(Reason::Protected, message));
    }
    match operation {
        Operation::Stop => refuse(stopped_with(host, unit).await?, STOPS),
        Operation::Start | Operation::Enable => refuse(stopped_for(host, unit).await?, STOPS),
        Operation::Restart => {
            refuse(stopped_by_restart(host, unit).await?, STOPS)?;
            refuse(stopped_for(host, unit).await?, STOPS)
        }
        Operation::Mask => {
            refuse(unable_without(host, unit).await?, AT_BOOT)?;
            refuse(started_only_by(host, unit).await?, AT_BOOT)
        }
        Operation::Disable => {
            for companion in companions(host, unit).await {
                let chain = format!("{} → {}", unit.id, companion.id);
                refuse(vec![Reached::new(host, companion, chain).await], AT_BOOT)?;
            }
            // A unit that another one requires is still started by that one, unless by an alias.
            let (dependents, aliases) =
                (unable_without(host, unit).await?, Install::of(host, unit).aliases);
            let uses_alias = dependents
                .iter()
                .any(|it| aliases.iter().any(|name| pulls_in(host, &it.unit, name).is_some()));
            if !uses_alias && (!unit.required_by.is_empty() || !unit.bound_by.is_empty()) {
                return Ok(());
            }
            refuse(dependents, AT_BOOT)?;
            refuse(started_only_by(host, unit).await?, AT_BOOT)
        }
        _ => Ok(()),
    }
}

pub fn spare_others(unit: &Unit, dependents: &[Reached], records: &Records) -> Result<(), Problem> {
    let is_reverted_too = |name: &str| {
        let id = ResourceId::new(Kind::Service, short_name(name));
        let original: Option<Original> = records.original(&id);
        original.is_some_and(|it| it.state == Some(ServiceState::Stopped))
            && records.ledger.undo.values().flatten().any(|step| step.id == id && step.restores)
    };
    let started_by_it = [pulled_in(unit), unit.triggers.clone()].concat();
    let is_anothers = |it: &&Reached| {
        it.is_up() && !started_by_it.contains(&it.unit.id) && !is_reverted_too(&it.unit.id)
    };
    let Some(Reached { unit: other, chain, .. }) = dependents.iter().find(is_anothers) else {
        return Ok(());
    };
    let message = format!(
        "{} is running and depends on {} ({chain}). If neither is needed, stop and remove them on the host.",
        other.id, unit.id
    );
    Err(Problem::new(Reason::InUse, message))
}
