//! A config that is taken off the node takes its foreground script along, since that holds up every
//! other config. A package transaction is never ended: that would do harm.

use std::time::Duration;

use hostconfig_crds::reference::{Kind, ResourceId};

use super::{
    effect::{Effect, Log},
    state::Step,
};

const ASK_AGAIN: Duration = Duration::from_secs(2);

pub struct Doomed {
    pub config: String,
    script: String,
    job: String,
}

pub fn end_script(step: &mut Step<'_>) {
    let Some(Doomed { config, script, job }) = script_to_end(step) else {
        step.state.script_stopped_at = None;
        return;
    };
    let asked = step.state.script_stopped_at;
    match asked {
        Some(asked) if step.is_before(asked + ASK_AGAIN) => return,
        Some(_) => {}
        None => step.effects.push(Effect::Log(Log::EndingScript { config, script })),
    }
    step.state.script_stopped_at = Some(step.now.moment);
    step.effects.push(Effect::StopJob(job));
}

/// Without a cluster, a config that isn't among the files has not been deleted.
pub fn script_to_end(step: &Step<'_>) -> Option<Doomed> {
    let (state, records) = (&*step.state, &*step.records);
    let mut scripts = records.journal.running_scripts().filter(|_| state.settings.in_cluster);
    let (name, script, _, job) = scripts.find(|(_, _, record, _)| !record.background)?;
    let id = ResourceId::new(Kind::Script, script);
    let is_deleted = match state.configs.iter().find(|config| config.name() == name) {
        None => !state.is_paused(name),
        Some(config) if config.trial.is_withdrawn => {
            !config.paused && records.trials.is_unconfirmed(name)
        }
        // Once the removal is in force, any script is one of its own.
        Some(config) => {
            config.is_removal()
                && !config.paused
                && records.assignments.in_force.get(name).is_some_and(|it| !it.revision.is_empty())
                && !config.assignment.handover.contains(&id.to_string())
        }
    };
    let mut others = state.configs.iter().filter(|config| config.name() != name);
    let mut has_moved = || {
        others.any(|config| {
            let mut same =
                config.revisions().flat_map(|it| &it.resources).filter(|it| *it.id() == id);
            same.any(|it| it.desired().awaited_job(records, config.name()).as_ref() == Some(job))
        })
    };
    (is_deleted && !has_moved()).then(|| Doomed {
        config: name.clone(),
        script: script.clone(),
        job: job.clone(),
    })
}
