//! Carries a rollback out. The checkpoint is put back, the previous revision is applied, and the host
//! reboots if it has to.

use std::time::Duration;

use hostconfig_crds::{
    host_state::ResourceReport,
    reason::Reason,
    reference::{Kind, ResourceId},
};

use super::{blame::Cause, contact::Contact, harm::Record, network, observe::NODE};
use crate::{
    kinds::{Service, UndoOrder},
    model::{
        Component, Event, How, Instance, NetworkRestore, NotUndone, Records, Restore, SecondChance,
        journal::{PendingTrigger, RebootStage},
        places::unit_name,
    },
    plan::{
        configs::{
            At, Config, Configs, Origin, ResourceSet, ResourceState, Role, Status, record_history,
        },
        context::Context,
        effect::Log,
        node::Node,
        undo::{self, checkpoint, from_checkpoint},
    },
};

/// `record` says which units the change has left down. They are started again, whichever config declares them.
pub fn begin(cx: &mut Context, config: &mut Config, cause: Cause, record: &Record) {
    let Cause { report: cause, is_network, may_be_outage, .. } = cause;
    let Records { trials, journal, .. } = &mut *cx.records;
    let chance =
        SecondChance::after(trials.times_tried_again(&config.name)).filter(|_| may_be_outage);
    let trial = trials.edit().get_mut(&config.name);
    let Some(trial) = trial.filter(|trial| trial.cause().is_none()) else { return };
    let why = format!("{}: {}", cause.resource, cause.message);
    let may_be_network = is_network || cause.reason == Reason::HealthCheckFailed.as_str();
    trial.fail(ResourceReport { attempts: 0, next_retry: None, blocked_by: None, ..cause });
    trial.second_chance =
        chance.map(|it| if cx.mode.is_guard() { SecondChance::AFTER_GUARD } else { it });
    if let Some(baseline) = &mut trial.baseline {
        // What the change itself has started need not work after the rollback.
        baseline.working.retain(|it, before| it.unit().is_none() || *before != Instance::default());
        let when =
            if may_be_network { NetworkRestore::Certainly } else { NetworkRestore::IfCutOff };
        trial.restores_network = baseline.may_affect_network.then_some(when);
        // The guard has no record, so it makes sure of the node's own units.
        let of_node = baseline
            .working
            .keys()
            .filter(|it| cx.mode.is_guard() && matches!(it, Component::NodeUnit(_)));
        let down = record.unready().filter(|it| baseline.working.contains_key(it));
        for id in down.chain(of_node).filter_map(Component::service_id) {
            let restore = Restore::answer(id.clone(), &Service::running_again(&id.key));
            checkpoint::add(&mut trial.checkpoint, &restore, &[]);
        }
    }
    for restore in &trial.checkpoint.restores {
        let why = match &restore.how {
            How::Impossible(why) => why,
            _ if from_checkpoint::desired_of(restore).is_some() => continue,
            _ => "this agent can't read its checkpoint",
        };
        trial.not_undone.insert(restore.id.to_string(), NotUndone::because(why));
    }
    let journal = journal.edit().of_mut(&config.name);
    journal.reboot_for.retain(|id, _| !trial.checkpoint.changed.contains(id));
    journal.reboot = RebootStage::Unused;
    // Forget the attempts to answer triggers. The checkpoint, not a failed start, says which units must be up.
    journal.triggers.values_mut().for_each(|it| *it = PendingTrigger::new(it.trigger));
    record_history(cx, config, "", &format!("rolling back: {why}"), false);
    cx.log(Log::RollingBack { config: config.name.to_string(), why });
    reload(cx, config);
}

fn reload(cx: &mut Context, config: &mut Config) {
    config.unload();
    cx.wake_in(Duration::ZERO);
}

/// Loads the steps that put the config's checkpoint back. Returns true while any are left, and no
/// revision may be loaded.
pub fn load_steps(cx: &mut Context, config: &mut Config) -> bool {
    if !cx.records.trials.has_begun_rollback(&config.name) {
        return false;
    }
    if config.in_force.is_none() && config.rendering.is_none() {
        checkpoint::restore_records(cx.records, &config.name);
        let trial = cx.records.trials.rolling_back(&config.name);
        let steps = trial.map(|it| from_checkpoint::restoring(cx.records, it)).unwrap_or_default();
        if !steps.is_empty() {
            config.in_force = Some(ResourceSet::new(cx, steps, None));
        }
    }
    is_restoring(config)
}

/// Returns the steps that answer a rollback's triggers, for when the previous revision can't be loaded.
pub fn steps_without_previous(cx: &mut Context, config: &str) -> Option<ResourceSet> {
    let mut steps = Vec::new();
    from_checkpoint::add_to_previous(cx.records.trials.rolling_back(config)?, &mut steps);
    Some(ResourceSet::new(cx, steps, None))
}

fn is_restoring(config: &Config) -> bool {
    config.resources().first().is_some_and(|it| it.role == Role::Undo(Origin::Checkpoint))
}

/// Whether the rollback is still stopping units. One of them may be what fills the disk.
pub fn is_stopping_units(records: &Records, config: &Config) -> bool {
    let is_stop = |it: &ResourceState| {
        it.role.is_undo() && it.desired().undo_order(records) == UndoOrder::First
    };
    let next = config.resources().iter().find(|it| !it.is_ready());
    config.in_force.is_none() || next.is_some_and(|it| is_stop(it) && it.failure.is_none())
}

/// Moves the config's rollback on after a walk. Returns true if the rollback has ended.
pub fn advance(
    cx: &mut Context,
    configs: &mut Configs,
    node: &mut Node,
    name: &str,
    may_reboot: bool,
    (network, contact): (&mut network::Restoring, &mut Contact),
) -> bool {
    let config = &mut configs[name];
    if config.paused || !config.in_force.as_ref().is_some_and(ResourceSet::is_between_walks) {
        return false;
    }
    if is_restoring(config) {
        if config.is_applied() {
            reload(cx, config);
        }
        return false;
    }
    let Some(trial) = cx.records.trials.get(name) else { return false };
    if !config.resources().iter().all(|resource| is_settled(cx, resource)) {
        return false;
    }
    // The network comes after the scripts' `revert`, which may fail if its rules are gone already.
    if trial.restores_network.is_some() {
        network.advance(cx, contact, name);
        return false;
    }
    let reboot_obstacle = match node.reboot.problem() {
        _ if !trial.awaits_reboot() => None,
        Some(problem) if trial.has_requested_reboot() => Some(problem.to_string()),
        _ if !trial.is_drained => Some("the node is not drained".to_owned()),
        _ => {
            if may_reboot
                && node.reboot.start_now(cx, &mut node.package_lock)
                && let Some(trial) = cx.records.trials.edit().get_mut(name)
            {
                trial.request_reboot();
                record_history(cx, config, "", "roll back: reboot", false);
            }
            return false;
        }
    };
    end(cx, configs, name, reboot_obstacle);
    true
}

/// Whether the resource has had all its tries. A rollback can end even if the previous revision is not Ready.
fn is_settled(cx: &Context, resource: &ResourceState) -> bool {
    match &resource.failure {
        _ if resource.yields() || matches!(resource.status, Status::Blocked(_)) => true,
        Some(failure) => failure.is_final(cx.mode),
        None => !resource.is_working() && resource.status != Status::Pending,
    }
}

/// Notes the services that the rollback of a round of patching could not start.
fn note_left_down(records: &mut Records, config: &str) {
    let left = records.trials.get(config).into_iter().flat_map(|it| it.not_undone.keys());
    let ids = left.filter_map(|it| it.parse::<ResourceId>().ok());
    for id in Vec::from_iter(ids.filter(|it| it.kind == Kind::Service)) {
        records
            .notes
            .edit()
            .left_down
            .entry(config.to_owned())
            .or_default()
            .insert(unit_name(&id.key));
    }
}

fn end(cx: &mut Context, configs: &mut Configs, config: &str, reboot_obstacle: Option<String>) {
    let mut not_undone = Vec::new();
    for (position, resource) in configs[config].resources().iter().enumerate() {
        if resource.role == Role::AnswerTriggers(Origin::Checkpoint) {
            let why = undo::not_undone(cx, configs, At { config, position });
            not_undone.extend(why.map(|why| (resource.id().to_string(), why)));
        }
    }
    if let Some(obstacle) = reboot_obstacle {
        let why = format!("the node needs a reboot by hand to finish the rollback: {obstacle}");
        not_undone.push((NODE.to_owned(), NotUndone::because(why)));
    }
    record_history(cx, &configs[config], "", "rolled back", false);
    let trials = cx.records.trials.edit();
    if let Some(trial) = trials.get_mut(config) {
        trial.not_undone.extend(not_undone);
        trial.second_chance.iter_mut().for_each(|it| it.rolled_back_at = Some(cx.now.moment));
    }
    trials.handle(config, Event::Restored);
    if trials.get(config).and_then(|it| it.baseline.as_ref()).is_some_and(|it| it.has_all_services)
    {
        note_left_down(cx.records, config);
    }
    reload(cx, &mut configs[config]);
}
