//! The facts about kubelet and the runtime. They are remembered while those are down.

use hostconfig_crds::reason::Reason;

use crate::{
    exec::world::World,
    host::discovery,
    model::{CriticalUnits, Facts, Problem, Question},
};

/// Brings the remembered facts up to date. The result says whether kubelet's version could be checked.
pub async fn refresh(world: &World) -> (CriticalUnits, Result<(), Problem>) {
    let mut known = world.store.records.borrow().critical.clone();
    discovery::update(&*world.host, &mut known).await;
    let checked = discovery::update_kubelet(&*world.host, &mut known).await;
    let mut records = world.store.records.borrow_mut();
    if records.critical.software != known.software {
        records.critical.edit().software.clone_from(&known.software);
    }
    (known, checked)
}

/// Returns `None` on a host on which no kubelet has run.
pub async fn fact(world: &World, question: &Question) -> Result<Option<String>, Problem> {
    let (CriticalUnits { kubelet, software, .. }, checked) = refresh(world).await;
    world.software_in_use.borrow_mut().get_or_insert_with(|| software.clone());
    if kubelet.is_none() {
        return Ok(None);
    }
    let (value, owner) = match question {
        Question::RuntimeName => (software.runtime.map(|it| it.name), "the container runtime"),
        Question::RuntimeVersion => {
            (software.runtime.map(|it| it.version), "the container runtime")
        }
        Question::Distribution => (software.distribution, "kubelet"),
        _ => (checked.map(|()| software.kubelet)?.map(|it| it.version), "kubelet"),
    };
    let cause = format!("{owner} has not answered since the agent came to this host; start it");
    value.map(Some).ok_or_else(|| Problem::new(Reason::HostError, cause))
}

/// Reads the host's facts. They differ from the last reading if the software that templates have read has
/// changed, so the configs are rendered again.
pub fn facts(world: &World) -> Facts {
    let records = world.store.records.borrow();
    if world.software_in_use.borrow_mut().take_if(|it| *it != records.critical.software).is_some() {
        world.software_changes.update(|count| count + 1);
    }
    Facts { software_changes: world.software_changes.get(), ..world.host.facts() }
}
