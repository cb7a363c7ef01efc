//! Arms and disarms the guard. It is on the host from just before a trial's first change until no trial needs it.

use std::time::Duration;

use super::{baseline::Taking, contact::Contact, restarting};
use crate::{
    model::{Moment, Problem, Reading, Restore, Stage, Trials},
    plan::{
        configs::{Config, Configs, Name, ResourceSet, SetId, record_history},
        context::{Context, WorkHandle},
        effect::{Arming, Log, Ticket, Work},
        node::Node,
        undo::checkpoint,
    },
};

const RETRY_DELAY: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Guard {
    /// The guard is known not to be on the host.
    is_gone: bool,
    running: Option<WorkHandle>,
    /// The set of resources that the running work arms the guard for.
    arming_for: Option<(Name, SetId)>,
    taking: Option<Taking>,
    rearm_at: Moment,
    disarm_at: Moment,
}

fn unguarded<'a>(trials: &Trials, config: &'a Config) -> Option<&'a ResourceSet> {
    let is_on_trial = trials.is_unconfirmed(&config.name) && !config.paused;
    config.in_force.as_ref().filter(|set| is_on_trial && !set.is_guarded)
}

impl Guard {
    /// Arms or disarms the guard if that is due. Returns true if no such work is under way.
    /// The error names a config whose changes must not be tried now.
    pub fn advance(
        &mut self,
        cx: &mut Context,
        configs: &Configs,
        node: &Node,
        contact: &mut Contact,
    ) -> Result<bool, Box<(Name, Problem)>> {
        if self.running.is_some() {
            return Ok(false);
        }
        let (may_rearm, may_disarm) = (!cx.is_before(self.rearm_at), !cx.is_before(self.disarm_at));
        let trials = &cx.records.trials;
        let unguarded =
            configs.iter().filter_map(|config| Some((config, unguarded(trials, config)?)));
        let about_to_change = unguarded.clone().filter(|(config, set)| {
            !config.is_withdrawn && set.gathered().any(|it| !it.is_repair())
        });
        let is_begun = |set: &ResourceSet| self.taking.as_ref().is_some_and(|it| it.set == set.id);
        let about_to_change = about_to_change.min_by_key(|(_, set)| !is_begun(set));
        // After a restart the guard is armed again, which also gives it the program of the new agent.
        let mut changed =
            unguarded.filter(|(it, _)| trials.stage(&it.name) == Some(Stage::Changed));
        let is_armed_for = |config: &Config| {
            trials.is_unconfirmed(&config.name)
                && config.in_force.as_ref().is_some_and(|set| set.is_guarded)
        };
        let is_wanted = trials.guarded().next().is_some() || configs.iter().any(is_armed_for);
        if let Some((config, set)) =
            about_to_change.or(if may_rearm { changed.next() } else { None })
        {
            let has_baseline = trials.get(&config.name).is_some_and(|it| it.baseline.is_some());
            if about_to_change.is_some() || !has_baseline {
                self.taking.take_if(|it| it.set != set.id);
                let taking = self.taking.get_or_insert_with(|| Taking::new(cx, &config.name, set));
                if let Err(problem) = taking.advance(cx, configs, node, contact) {
                    self.taking = None;
                    return Err(Box::new((config.name.clone(), problem)));
                } else if !taking.is_done {
                    return Ok(false);
                }
            }
            self.arm(cx, &config.name, set);
        } else if !is_wanted && !self.is_gone && may_disarm {
            self.running = Some(cx.start(Work::Disarm));
        }
        self.taking = None;
        Ok(self.running.is_none())
    }

    pub fn components_read(
        &mut self,
        cx: &mut Context,
        configs: &Configs,
        ticket: Ticket,
        mut reading: Reading,
    ) {
        if let Some(taking) = self.taking.as_mut().filter(|it| it.awaits(ticket)) {
            restarting::count_as_up(cx.records, &mut reading);
            taking.finish(cx, configs, reading);
        }
    }

    fn arm(&mut self, cx: &mut Context, config: &Name, set: &ResourceSet) {
        let new = set.resources.iter().filter(|it| !it.has_been_reached(cx.records, config));
        let answering = set.resources.iter().filter(|it| it.traits().answers_triggers);
        let arming = Arming {
            paths: new.filter_map(|it| Some(it.desired().path()?.to_owned())).collect(),
            answering: answering.map(|it| it.rendered.clone()).collect(),
        };
        (self.is_gone, self.arming_for) = (false, Some((config.clone(), set.id)));
        self.running = Some(cx.start(Work::Arm(arming)));
    }

    /// If arming has failed, this returns the config whose changes must fail too, and the problem.
    pub fn armed(
        &mut self,
        cx: &mut Context,
        configs: &mut Configs,
        result: Result<(), Problem>,
        baselines: Vec<Restore>,
    ) -> Option<(Name, Problem)> {
        self.running = None;
        let (name, id) = self.arming_for.take()?;
        unguarded(&cx.records.trials, configs.get(&name)?).filter(|set| set.id == id)?;
        if let Err(problem) = result {
            cx.log(Log::GuardFailed(problem.clone()));
            // By default a change goes ahead without the guard, since it may be the fix for a full disk.
            // The agent itself can still roll it back.
            if !configs[&*name].assignment.harm_only {
                self.rearm_at = cx.now.moment + RETRY_DELAY;
                return Some((name, problem));
            }
            record_history(
                cx,
                &configs[&*name],
                "",
                &format!("going on without the guard: {}", problem.cause),
                false,
            );
        }
        let (set, trial) =
            (configs[&*name].in_force.as_mut()?, cx.records.trials.edit().get_mut(&name)?);
        (set.is_guarded, self.rearm_at) = (true, cx.now.moment);
        for baseline in &baselines {
            if let Some(resource) = set.resources.iter().find(|it| *it.id() == baseline.id) {
                checkpoint::add(&mut trial.checkpoint, baseline, &resource.notifies);
            }
        }
        None
    }

    pub fn disarmed(&mut self, cx: &mut Context, result: Result<(), Problem>) {
        (self.running, self.is_gone) = (None, result.is_ok());
        if let Err(problem) = result {
            self.disarm_at = cx.now.moment + RETRY_DELAY;
            cx.log(Log::GuardFailed(problem));
        }
    }
}
