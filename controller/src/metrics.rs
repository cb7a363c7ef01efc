//! The controller's metrics. The number of series grows with the configs, never with nodes or resources.

use std::time::Duration;

use hostconfig_crds::conditions::{READY, RECONCILING};
use prometheus_client::{
    encoding::prometheus_text::encode,
    metrics::{
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::fleet::{Config, Fleet};

type Gauges = Family<Vec<(&'static str, String)>, Gauge>;

const CONFIG_GAUGES: [(&str, &str); 6] = [
    ("config_ready", "1 while the config is Ready at its latest generation"),
    ("config_state", "1 for the config's true condition and its reason"),
    ("config_nodes", "The config's nodes in each phase"),
    ("config_drifted_nodes", "Nodes where Audit found something to change, or an assertion fails"),
    (
        "config_pending_updates",
        "Package updates that the config's nodes lack, summed over the nodes",
    ),
    ("config_update_nodes", "Nodes that lack updates, that need a reboot, and that can't tell"),
];

pub struct Metrics {
    registry: Registry,
    leader: Gauge,
    passes: Histogram,
    draining: Gauge,
    /// The gauges of `CONFIG_GAUGES`, in that order.
    per_config: [Gauges; 6],
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix("hostconfig");
        let (leader, draining) = (Gauge::default(), Gauge::default());
        let passes = Histogram::new(exponential_buckets(0.001, 4.0, 9));
        registry.register("controller_leader", "1 on the replica that leads", leader.clone());
        let help = "How long one pass took to decide and write";
        registry.register("controller_pass_duration_seconds", help, passes.clone());
        registry.register("draining_nodes", "Nodes that hold a drain", draining.clone());
        let per_config = CONFIG_GAUGES.map(|(name, help)| {
            let gauges = Gauges::default();
            registry.register(name, help, gauges.clone());
            gauges
        });
        Self { registry, leader, passes, draining, per_config }
    }

    /// The gauge is never reset, because a replica exits when it stops leading.
    pub fn lead(&self) {
        self.leader.set(1);
    }

    /// Rebuilds every gauge, so that a deleted config leaves no series. A scrape runs on the same thread, so it
    /// never sees the gauges half filled.
    pub fn record_pass(&self, fleet: &Fleet, draining: usize, took: Duration) {
        self.passes.observe(took.as_secs_f64());
        self.draining.set(draining.try_into().unwrap_or(i64::MAX));
        self.per_config.iter().for_each(Gauges::clear);
        // Plan copies are left out: each has a new name, and none should raise an alert.
        for (name, config) in fleet.configs.items().iter().filter(|(_, it)| it.plan_copy.is_none())
        {
            self.record_config(name, config);
        }
    }

    fn record_config(&self, name: &str, config: &Config) {
        let set = |gauges: &Gauges, more: &[(&'static str, &str)], value: u32| {
            let labels = [("config", name)].into_iter().chain(more.iter().copied());
            let labels = labels.map(|(key, value)| (key, value.to_owned())).collect();
            gauges.get_or_create(&labels).set(value.into());
        };
        let [ready, state, nodes, drifted, pending_updates, update_nodes] = &self.per_config;
        let status = &config.status;
        let current =
            status.main_condition().filter(|it| it.observed_generation == Some(config.generation));
        let (phase, reason) =
            current.map_or((RECONCILING, "Progressing"), |it| (&it.type_, &it.reason));
        set(ready, &[], (phase == READY).into());
        set(state, &[("phase", phase), ("reason", reason)], 1);

        if let Some(updates) = &status.updates {
            set(pending_updates, &[], updates.pending);
            set(update_nodes, &[("state", "Pending")], updates.nodes_pending);
            set(update_nodes, &[("state", "RebootRequired")], updates.nodes_to_reboot);
            set(update_nodes, &[("state", "Unknown")], updates.nodes_unknown);
        }
        let counts = status.nodes.clone().unwrap_or_default();
        set(drifted, &[], counts.drifted);
        for (phase, count) in [
            ("Ready", counts.ready),
            ("Progressing", counts.progressing),
            ("Pending", counts.pending),
            ("Failed", counts.failed),
            ("Conflicted", counts.conflicted),
            ("Paused", counts.paused),
            ("Unreachable", counts.unreachable),
            ("Unknown", counts.unknown),
        ] {
            set(nodes, &[("phase", phase)], count);
        }
    }

    pub fn text(&self) -> Result<String, std::fmt::Error> {
        let mut text = String::new();
        encode(&mut text, &self.registry).map(|()| text)
    }
}
