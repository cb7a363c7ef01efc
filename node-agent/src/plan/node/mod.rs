//! What concerns the node as a whole, and no single config. Each field keeps its own state.

mod daemon_reload;
mod drain_order;
mod grant;
mod hooks;
mod host;
mod jobs;
mod package_lock;
mod reboot;
mod scans;
mod spec;
mod units;

use hostconfig_crds::host_state::{HostStateSpec, pauses};

pub use self::package_lock::Lock;
use self::{
    daemon_reload::DaemonReload, drain_order::DrainOrder, grant::Grant, hooks::Hooks, host::Host,
    jobs::Jobs, package_lock::PackageLock, reboot::Reboot, scans::Scans, spec::Spec, units::Units,
};
use super::{
    configs::{Config, Configs},
    context::Context,
};
use crate::model::{Facts, Moment};

#[derive(Default)]
pub struct Node {
    pub spec: Spec,
    pub host: Host,
    pub units: Units,
    pub jobs: Jobs,
    pub package_lock: PackageLock,
    pub grant: Grant,
    pub drain_order: DrainOrder,
    pub reboot: Reboot,
    pub daemon_reload: DaemonReload,
    pub scans: Scans,
    pub hooks: Hooks,
    pub agent_start: Moment,
}

impl Node {
    pub fn new(facts: Facts, agent_start: Moment) -> Self {
        Self { host: Host::new(facts), agent_start, ..Self::default() }
    }

    /// Takes a new spec. The host is read again before the spec is followed.
    pub fn receive(&mut self, generation: Option<i64>, spec: HostStateSpec) {
        self.spec.replace(generation, spec);
        self.host.invalidate();
    }

    /// Counts the changes to the spec, the facts and the pause file, which decide what is loaded.
    pub fn version(&self) -> u64 {
        self.spec.version() + self.host.version()
    }

    /// Whether the Node's annotation or the host's pause file pauses the config.
    pub fn pauses(&self, config: &str) -> bool {
        self.spec.get().is_some_and(|spec| pauses(&spec.paused, config))
            || pauses(self.host.paused(), config)
    }

    pub fn is_reading(&self) -> bool {
        self.host.is_being_read() || self.package_lock.is_being_read()
    }

    /// Whether the API server has said moments ago that the node is drained for the config.
    /// If only that confirmation is missing, it is asked for.
    pub fn is_drained_for(&mut self, cx: &mut Context, config: &Config) -> bool {
        self.grant.is_confirmed(cx, &self.spec, config)
    }

    /// Like [`Self::is_drained_for`], but an older confirmation will do. That is enough to stage a change,
    /// which is confirmed again before its commit. A check that outlasts a confirmation could never pass otherwise.
    pub fn was_drained_for(&mut self, cx: &mut Context, config: &Config) -> bool {
        self.is_drained_for(cx, config) || (self.spec.grants(config) && self.grant.lists(config))
    }

    /// Starts the node's own work that is due. The flags say what the configs' batches are doing.
    pub fn advance(&mut self, cx: &mut Context, configs: &Configs, batches: BatchActivity) {
        let job = self.jobs.exclusive(cx.records);
        self.daemon_reload.advance(cx, job.is_some(), configs.is_walking());
        let lock = &mut self.package_lock;
        if job.is_none() && reboot::is_due(cx, configs, &self.spec) {
            self.reboot.advance(
                cx,
                configs,
                &self.spec,
                &mut self.grant,
                lock,
                batches.is_committing,
            );
        } else {
            self.reboot.call_off();
        }
        self.hooks.advance(cx, &self.spec);
        let paused = Vec::from_iter(self.scans.configs().map(|name| {
            self.pauses(name) || configs.get(name).is_some_and(|config| config.paused)
        }));
        self.scans.set_paused(paused);
        if job.is_none() && !batches.has_transaction {
            self.scans.start_if_due(cx, &mut self.package_lock);
        }
        self.drain_order.update(cx, configs, &self.spec, job, &mut self.package_lock);
    }
}

#[derive(Clone, Copy)]
pub struct BatchActivity {
    pub is_committing: bool,
    /// A batch of package changes is being staged or committed.
    pub has_transaction: bool,
}
