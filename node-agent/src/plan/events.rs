//! Which resources an event is about. It only marks them to be looked at again.

use std::{collections::HashMap, rc::Rc, time::Duration};

use hostconfig_crds::reason::Reason;

use super::{
    config::Config,
    effect::Effect,
    input::HostChange,
    resource::{ResourceState, Role, Status},
    retry, scans,
    state::Step,
};
use crate::{
    kinds::{
        AfterJob, REBOOT_FILE, Watch,
        paths::{Declarations, Declared},
    },
    model::time::Moment,
};

/// Lets a burst of events end before a plan, which may run checks, is made again.
const REPLAN_DELAY: Duration = Duration::from_millis(200);

/// After any change to which configs or revisions there are.
pub fn track(step: &mut Step<'_>) {
    let mut watchers: HashMap<Watch, Vec<_>> = HashMap::new();
    let mut watches = Vec::new();
    for (at, config) in step.state.configs.iter().enumerate().filter(|_| step.state.settings.watch)
    {
        let in_force =
            config.resources().iter().enumerate().map(|(position, it)| (Some(position), it));
        let planned = config.candidate().into_iter().flat_map(|it| &it.revision.resources);
        for (position, resource) in in_force.chain(planned.map(|it| (None, it))) {
            for watch in
                resource.desired().watches().into_iter().chain(resource.found_watches.clone())
            {
                watchers
                    .entry(watch)
                    .or_insert_with_key(|new| {
                        watches.push(new.clone());
                        Vec::new()
                    })
                    .push((at, position));
            }
        }
    }
    watches.extend((!step.state.scans.is_empty()).then(|| Watch::Path(REBOOT_FILE.into())));
    step.state.watchers = watchers;
    // The mount that a resource waits for may have left its config.
    for config in &mut step.state.configs {
        let waiting = config.resources_mut().iter_mut();
        waiting.for_each(|it| it.dirty |= it.waits_for(Reason::WaitingForDependency));
    }
    let declarations = declarations(step);
    let in_force = step.state.configs.iter().flat_map(Config::resources);
    step.effects.push(Effect::Track {
        watches,
        declarations,
        in_force: in_force.map(|it| it.rendered.clone()).collect(),
    });
}

fn declarations(step: &Step<'_>) -> Declarations {
    let (mut all, mut unloaded) = (Vec::new(), Vec::new());
    for config in &step.state.configs {
        let name: Rc<str> = config.name().into();
        let planned = config.candidate().into_iter().flat_map(|it| &it.revision.resources);
        let resources =
            config.resources().iter().map(|it| (it, true)).chain(planned.map(|it| (it, false)));
        all.extend(resources.filter(|(it, _)| it.role == Role::Declared).map(
            |(it, is_in_force)| Declared {
                config: name.clone(),
                resource: it.rendered.clone(),
                is_in_force,
            },
        ));
        let is_loaded = config.in_force.is_some() || config.candidate().is_some();
        if !is_loaded && step.records.ledger.census().claims(&name) > 0 {
            unloaded.push(config.name().to_owned());
        }
    }
    Declarations::new(all, unloaded)
}

/// Says whether any of them concerns us.
pub fn take(step: &mut Step<'_>, changes: &[HostChange]) -> bool {
    changes.iter().filter(|change| take_one(step, change)).count() > 0
}

fn take_one(step: &mut Step<'_>, change: &HostChange) -> bool {
    match change {
        HostChange::Path(path) => {
            let around = Watch::Directory(path.parent().unwrap_or(path).to_owned());
            let is_scanned = path == REBOOT_FILE && scans::outdate(step.state);
            return mark_watchers(step, &[Watch::Path(path.clone()), around]) || is_scanned;
        }
        HostChange::Swaps => return mark_watchers(step, &[Watch::Swaps]),
        HostChange::Unit(name) => return mark_watchers(step, &[Watch::Unit(name.clone())]),
        HostChange::Packages => {
            return scans::outdate(step.state) | mark_watchers(step, &[Watch::Packages]);
        }
        HostChange::Tree(root) => mark_renamed(step, |it| match it {
            Watch::Path(path) => path.starts_with(root),
            Watch::Directory(path) => path.starts_with(root) || root.parent() == Some(path),
            _ => false,
        }),
        HostChange::AnyUnit => mark_renamed(step, |it| matches!(it, Watch::Unit(_))),
        HostChange::Accounts => {
            let lacks_one = |it: &ResourceState| {
                it.failure.as_ref().is_some_and(|it| it.problem.reason == Reason::UnknownUser)
            };
            step.state.configs.iter_mut().for_each(|config| config.retry_now(step.now, lacks_one));
        }
        HostChange::PauseFile => step.state.stale.node = true,
        HostChange::Ours => {}
    }
    true
}

/// Two names may also have come to mean one thing, or ceased to.
fn mark_renamed(step: &mut Step<'_>, is_covered: impl Fn(&Watch) -> bool) {
    (step.state.stale.node, step.state.stale.conflicts) = (true, true);
    let covered: Vec<Watch> =
        step.state.watchers.keys().filter(|it| is_covered(it)).cloned().collect();
    mark_watchers(step, &covered);
}

fn mark_watchers(step: &mut Step<'_>, watches: &[Watch]) -> bool {
    let (state, mut any) = (&mut *step.state, false);
    for (at, position) in watches.iter().filter_map(|watch| state.watchers.get(watch)).flatten() {
        let config = &mut state.configs[*at];
        match position {
            Some(position) => config.resources_mut()[*position].dirty = true,
            None => replan_soon(config, step.now.moment + REPLAN_DELAY),
        }
        (config.wants_walk, any) = (true, true);
    }
    any
}

fn replan_soon(config: &mut Config, time: Moment) {
    if let Some(candidate) = config.candidate_mut() {
        candidate.stale_at.get_or_insert(time);
    }
}

/// A job can change anything, and where nothing is watched, no event will say what.
pub fn job_ended(step: &mut Step<'_>, was_writer: bool) {
    let is_watched = step.state.settings.watch;
    let is_concerned = |resource: &ResourceState| match resource.desired().after_job() {
        _ if matches!(resource.status, Status::Waiting(_)) => true,
        AfterJob::Look => true,
        AfterJob::TrustWatches => !is_watched || resource.failure.is_some(),
        AfterJob::Leave => false,
    };
    (step.state.stale.node, step.state.stale.conflicts) = (true, true);
    for config in &mut step.state.configs {
        config.wants_walk = true;
        if config.candidate().is_some_and(|it| it.revision.resources.iter().any(is_concerned)) {
            replan_soon(config, step.now.moment + REPLAN_DELAY);
        }
        for resource in config.resources_mut() {
            resource.dirty |= is_concerned(resource);
            resource.deferred_since = None;
        }
        // What was queued behind it has been passed over, and must not be overtaken.
        if let Some(revision) = config.in_force.as_mut().filter(|_| was_writer) {
            revision.outdate(|_| true);
            revision.walk.iter_mut().for_each(|walk| walk.position = 0);
        }
    }
}

/// The full recheck, for what no event announces.
pub fn recheck_due(step: &mut Step<'_>) {
    if !step.state.settings.watch {
        return;
    }
    for config in step.state.configs.iter_mut().filter(|it| it.recheck_at <= step.now.moment) {
        config.recheck_at = retry::next_recheck(&config.assignment, step.now);
        config.recheck();
        (step.state.stale.node, step.state.stale.facts) = (true, true);
    }
    if let Some(time) = step.state.configs.iter().map(|config| config.recheck_at).min() {
        step.is_before(time);
    }
}
