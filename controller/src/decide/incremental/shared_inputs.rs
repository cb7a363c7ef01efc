//! The inputs that the evaluation of every node depends on. When one changes, all cohorts are formed again.

use std::collections::BTreeMap;

use crate::decide::target::has_lost_all_nodes;
use crate::fleet::{Config, Deletion, Fleet, Meta, Problem, Resolution};

pub struct SharedInputs {
    /// Each config without its counts, and the version of the config that was last compared.
    configs: BTreeMap<String, (Meta, Config)>,
    resolutions: BTreeMap<String, Resolution>,
    listings: BTreeMap<String, Result<String, Problem>>,
    revisions: BTreeMap<String, Meta>,
    deletion: Deletion,
    without_nodes: Vec<String>,
}

impl SharedInputs {
    pub fn of(fleet: &Fleet) -> Self {
        let summarize = |config: &Config| (config.meta.clone(), without_counts(config));
        let (configs, revisions) = (fleet.configs.items().iter(), fleet.revisions.items().iter());
        Self {
            configs: configs.map(|(name, it)| (name.clone(), summarize(it))).collect(),
            resolutions: fleet.resolutions.clone(),
            listings: listed_revisions(fleet),
            revisions: revisions.map(|(name, it)| (name.clone(), it.meta.clone())).collect(),
            deletion: fleet.deletion,
            without_nodes: without_nodes(fleet),
        }
    }

    pub fn are_unchanged(&mut self, fleet: &Fleet) -> bool {
        let revisions = fleet.revisions.items().iter().map(|(name, it)| (name, &it.meta));
        let is_same = |((seen, known), config): (&mut (Meta, Config), &Config)| {
            std::mem::replace(seen, config.meta.clone()) == config.meta
                || *known == without_counts(config)
        };
        self.deletion == fleet.deletion
            && self.without_nodes == without_nodes(fleet)
            && self.resolutions == fleet.resolutions
            && self.listings == listed_revisions(fleet)
            && self.revisions.iter().eq(revisions)
            && self.configs.keys().eq(fleet.configs.items().keys())
            && self.configs.values_mut().zip(fleet.configs.items().values()).all(is_same)
    }
}

fn listed_revisions(fleet: &Fleet) -> BTreeMap<String, Result<String, Problem>> {
    let listings = fleet.listings.iter();
    listings
        .map(|(name, it)| (name.clone(), it.revision().cloned().map_err(Clone::clone)))
        .collect()
}

fn without_nodes(fleet: &Fleet) -> Vec<String> {
    fleet.configs.items().keys().filter(|name| has_lost_all_nodes(fleet, name)).cloned().collect()
}

/// Clears the parts of the status that only summarise the nodes, because most writes change nothing else.
fn without_counts(config: &Config) -> Config {
    let mut config = config.clone();
    let status = &mut config.status;
    config.meta.version = 0;
    (status.conditions, status.summary, status.nodes) = Default::default();
    (status.headline, status.failures, status.waits) = Default::default();
    if let Some(it) = &mut status.updates {
        (it.pending, it.nodes_pending, it.nodes_to_reboot, it.nodes_unknown) = Default::default();
    }
    config
}
