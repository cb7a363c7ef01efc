//! Arms and disarms the guard. It is on the host from just before a trial's first change until no trial needs it.

use std::time::Duration;

use crate::{
    model::{Moment, Problem, Restore, Stage, Trials},
    plan::{
        configs::{Config, Configs, Name, ResourceSet, SetId},
        context::{Context, WorkHandle},
        effect::{Arming, Log, Work},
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
    rearm_at: Moment,
    disarm_at: Moment,
}

fn unguarded<'a>(trials: &Trials, config: &'a Config) -> Option<&'a ResourceSet> {
    let is_on_trial = trials.is_unconfirmed(&config.name) && !config.paused;
    config.in_force.as_ref().filter(|set| is_on_trial && !set.is_guarded)
}

impl Guard {
    /// Arms or disarms the guard if that is due. Returns true if no such work is under way.
    pub fn advance(&mut self, cx: &mut Context, configs: &Configs) -> bool {
        if self.running.is_some() {
            return false;
        }
        let (may_rearm, may_disarm) = (!cx.is_before(self.rearm_at), !cx.is_before(self.disarm_at));
        let trials = &cx.records.trials;
        let unguarded =
            configs.iter().filter_map(|config| Some((config, unguarded(trials, config)?)));
        let about_to_change =
            unguarded.clone().find(|(_, set)| set.gathered().any(|it| !it.is_repair()));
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
            self.arm(cx, &config.name, set);
        } else if !is_wanted && !self.is_gone && may_disarm {
            self.running = Some(cx.start(Work::Disarm));
        }
        self.running.is_none()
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
        result: Result<Vec<Restore>, Problem>,
    ) -> Option<(Name, Problem)> {
        self.running = None;
        let (name, id) = self.arming_for.take()?;
        unguarded(&cx.records.trials, configs.get(&name)?).filter(|set| set.id == id)?;
        let baselines = match result {
            Ok(baselines) => baselines,
            Err(problem) => {
                self.rearm_at = cx.now.moment + RETRY_DELAY;
                cx.log(Log::GuardFailed(problem.clone()));
                return Some((name, problem));
            }
        };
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
