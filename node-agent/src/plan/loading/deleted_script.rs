//! Stops the foreground script of a config that is taken off the node, since that script holds up every
//! other config. A package transaction is never stopped, because that would do harm.

use std::time::Duration;

use hostconfig_crds::reference::{Kind, ResourceId};

use crate::{
    model::Moment,
    plan::{
        configs::Configs,
        context::Context,
        effect::{Effect, Log},
        node::Node,
    },
};

const ASK_AGAIN: Duration = Duration::from_secs(2);

pub struct DeletedScript {
    pub config: String,
    script: String,
    job: String,
}

/// `asked_at` holds when systemd was last asked to stop the script.
pub fn stop(cx: &mut Context, configs: &Configs, node: &Node, asked_at: &mut Option<Moment>) {
    let Some(DeletedScript { config, script, job }) = find(cx, configs, node) else {
        *asked_at = None;
        return;
    };
    match *asked_at {
        Some(asked) if cx.is_before(asked + ASK_AGAIN) => return,
        Some(_) => {}
        None => cx.log(Log::EndingScript { config, script }),
    }
    *asked_at = Some(cx.now.moment);
    cx.emit(Effect::StopJob(job));
}

pub fn find(cx: &Context, configs: &Configs, node: &Node) -> Option<DeletedScript> {
    // Without a cluster, a config that isn't among the files given has not been deleted.
    if !cx.mode.in_cluster() {
        return None;
    }
    let records = &*cx.records;
    let (name, script, _, job) = records.journal.running_scripts().find(|it| !it.2.background)?;
    let id = ResourceId::new(Kind::Script, script);
    let is_reverting =
        || records.ledger.undo.get(name).is_some_and(|steps| steps.iter().any(|it| it.id == id));
    let is_deleted = match configs.get(name) {
        None => !node.pauses(name),
        Some(config) if config.paused => false,
        Some(config) if config.is_withdrawn => records.trials.is_unconfirmed(name),
        // The removal needs a `revert` that is already running, so that script is left to finish.
        Some(_) if is_reverting() => false,
        // Once the removal itself is in force, any running script is a step of its Revert.
        Some(config) => {
            config.is_removal()
                && records.assignments.in_force.get(name).is_some_and(|it| !it.revision.is_empty())
                && !config.assignment.handover.contains(&id.to_string())
        }
    };
    let has_moved = || {
        configs.iter().filter(|config| *config.name != **name).any(|config| {
            let mut same = config.loaded_resources().filter(|it| *it.id() == id);
            same.any(|it| it.desired().awaited_job(records, &config.name).as_ref() == Some(job))
        })
    };
    let found = || DeletedScript { config: name.clone(), script: script.clone(), job: job.clone() };
    (is_deleted && !has_moved()).then(found)
}
