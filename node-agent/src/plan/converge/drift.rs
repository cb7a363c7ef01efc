//! Finds the resources that may have drifted. An event only marks a resource to be checked again.

use std::{collections::HashMap, time::Duration};

use hostconfig_crds::reason::Reason;

use crate::{
    kinds::{AfterJob, REBOOT_FILE, Watch},
    model::Moment,
    plan::{
        configs::{Config, Configs, Layout, ResourceKey, ResourceState, Status, next_recheck},
        context::Context,
        effect::Effect,
        input::HostChange,
        node::Node,
        ownership::declarations,
    },
};

/// A dry run may run users' commands, so it waits this long for a burst of events to end.
const DRY_RUN_DELAY: Duration = Duration::from_millis(200);

/// The resources that each watch is for.
#[derive(Default)]
pub struct Watchers {
    by_watch: HashMap<Watch, Vec<ResourceKey>>,
    layout: Layout,
}

impl Watchers {
    /// Sets the watches up again if the loaded resources have changed. Returns true if they have.
    pub fn refresh(&mut self, cx: &mut Context, configs: &mut Configs, node: &Node) -> bool {
        if std::mem::replace(&mut self.layout, configs.layout()) == self.layout {
            return false;
        }
        let mut watches = if cx.mode.watches() { self.index(configs) } else { Vec::new() };
        watches.extend((!node.scans.is_empty()).then(|| Watch::Path(REBOOT_FILE.into())));
        // The mount that a resource waits for may have left its config.
        for resource in configs.iter_mut().flat_map(Config::resources_mut) {
            resource.dirty |= resource.waits_for(Reason::WaitingForDependency);
        }
        let in_force = configs.iter().flat_map(Config::resources).map(|it| it.rendered.clone());
        let declarations = declarations(cx.records, configs);
        cx.emit(Effect::Track { watches, declarations, in_force: in_force.collect() });
        true
    }

    /// Returns each watch once, in the order of the resources.
    fn index(&mut self, configs: &Configs) -> Vec<Watch> {
        let mut watches = Vec::new();
        self.by_watch = HashMap::new();
        for config in configs.iter() {
            for set in config.in_force.iter().chain(config.candidate().map(|it| &it.set)) {
                for (position, resource) in set.resources.iter().enumerate() {
                    let key = ResourceKey { config: config.name.clone(), set: set.id, position };
                    let declared = resource.desired().watches().into_iter();
                    for watch in declared.chain(resource.found_watches.clone()) {
                        let keys = self.by_watch.entry(watch).or_insert_with_key(|new| {
                            watches.push(new.clone());
                            Vec::with_capacity(1)
                        });
                        keys.push(key.clone());
                    }
                }
            }
        }
        watches
    }

    /// Marks what an event may have changed. Returns false if the event concerns nothing of ours.
    pub fn take(
        &self,
        cx: &Context,
        configs: &mut Configs,
        node: &mut Node,
        change: &HostChange,
    ) -> bool {
        let changes_updates = match change {
            HostChange::Path(path) => path == REBOOT_FILE,
            other => matches!(other, HostChange::Packages),
        };
        if changes_updates {
            node.scans.invalidate();
        }
        let matching = |is_covered: &dyn Fn(&Watch) -> bool| {
            Vec::from_iter(self.by_watch.keys().filter(|it| is_covered(it)).cloned())
        };
        let watches = match change {
            HostChange::Path(path) => {
                let directory = path.parent().unwrap_or(path).to_owned();
                vec![Watch::Path(path.clone()), Watch::Directory(directory)]
            }
            HostChange::Swaps => vec![Watch::Swaps],
            HostChange::Unit(name) => vec![Watch::Unit(name.clone())],
            HostChange::Packages => vec![Watch::Packages],
            HostChange::Tree(root) => matching(&|watch| match watch {
                Watch::Path(path) => path.starts_with(root),
                Watch::Directory(path) => path.starts_with(root) || root.parent() == Some(path),
                _ => false,
            }),
            HostChange::AnyUnit => matching(&|watch| matches!(watch, Watch::Unit(_))),
            HostChange::Accounts => {
                let lacks_user = |it: &ResourceState| it.has_failed_with(Reason::UnknownUser);
                configs.iter_mut().for_each(|config| config.retry_now(cx.now, lacks_user));
                return true;
            }
            HostChange::PauseFile => Vec::new(),
            HostChange::Ours => return true,
        };
        // After a change to a tree or to all units, two names may mean one thing, or may no longer do so.
        let changes_host =
            matches!(change, HostChange::Tree(_) | HostChange::AnyUnit | HostChange::PauseFile);
        if changes_host {
            node.host.invalidate();
        }
        let keys = watches.iter().filter_map(|watch| self.by_watch.get(watch)).flatten();
        let is_watched = keys.filter(|key| mark(configs, key, cx.now.moment)).count() > 0;
        is_watched || changes_host || (changes_updates && !node.scans.is_empty())
    }
}

/// Returns false if the key is of a set that has been replaced since it was indexed.
fn mark(configs: &mut Configs, key: &ResourceKey, now: Moment) -> bool {
    let at = configs.locate(key);
    let Some(config) = configs.get_mut(&key.config) else { return false };
    match (at, config.candidate_mut()) {
        (Some(at), _) => config.resources_mut()[at.position].dirty = true,
        (None, Some(candidate)) if candidate.set.id == key.set => {
            candidate.next_dry_run_at.get_or_insert(now + DRY_RUN_DELAY);
        }
        _ => return false,
    }
    config.wants_walk = true;
    true
}

/// Marks what a job may have changed, since a job can change things that no watch covers.
pub fn job_ended(cx: &Context, configs: &mut Configs, was_exclusive: bool) {
    let is_concerned = |resource: &ResourceState| match resource.desired().after_job() {
        _ if matches!(resource.status, Status::Waiting(_)) => true,
        AfterJob::Look => true,
        AfterJob::TrustWatches => !cx.mode.watches() || resource.failure.is_some(),
        AfterJob::Leave => false,
    };
    for config in configs.iter_mut() {
        config.wants_walk = true;
        if let Some(candidate) = config.candidate_mut()
            && candidate.set.resources.iter().any(is_concerned)
        {
            candidate.next_dry_run_at.get_or_insert(cx.now.moment + DRY_RUN_DELAY);
        }
        for resource in config.resources_mut() {
            resource.dirty |= is_concerned(resource);
            resource.deferred_since = None;
        }
        // A walk has passed over what was queued behind the job. It starts again, to keep the order.
        if was_exclusive && let Some(set) = &mut config.in_force {
            set.outdate(|_| true);
            if let Some(walk) = &mut set.walk {
                walk.position = 0;
            }
        }
    }
}

/// Checks everything again at each config's interval, for the changes that no event announces.
pub fn recheck_if_due(cx: &mut Context, configs: &mut Configs, node: &mut Node) {
    if !cx.mode.watches() {
        return;
    }
    for config in configs.iter_mut() {
        if config.recheck_at <= cx.now.moment {
            config.recheck_at = next_recheck(&config.assignment, cx.now);
            config.recheck();
            node.host.invalidate_facts();
        }
        cx.is_before(config.recheck_at);
    }
}
