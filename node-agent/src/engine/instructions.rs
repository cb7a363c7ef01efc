//! Following the driver's orders: which configs there are, which are paused, and which are to retry.

use std::{
    collections::{BTreeMap, HashSet},
    fs,
};

use hostconfig_crds::{
    host_config::Mode,
    host_state::{Assignment, EVERY_CONFIG, HostStateSpec, Removal, pauses},
};

use super::{
    Engine, aliases,
    events::PAUSE_FILE,
    retry,
    run::{Config, Next},
    slot::Slot,
};
use crate::store::journal::{Outcome, RebootStage};

impl Engine {
    pub(super) fn follow_orders(&mut self) {
        let Some(orders) = self.orders.clone() else { return };
        let mut wanted: BTreeMap<String, Assignment> = orders
            .removals
            .iter()
            .map(|removal| (removal.config.clone(), as_assignment(removal)))
            .collect();
        wanted.extend(
            orders
                .assignments
                .iter()
                .map(|assignment| (assignment.config.clone(), assignment.clone())),
        );
        let paused: Vec<String> = orders.paused.iter().cloned().chain(paused_by_file()).collect();
        self.store_orders(orders);

        let mut known: BTreeMap<String, Config> =
            self.configs.drain(..).map(|config| (config.name().to_owned(), config)).collect();
        let claimants = self
            .world
            .store
            .ledger
            .configs()
            .into_iter()
            .chain(self.world.store.assignments.in_force.keys());
        let gone: HashSet<String> = claimants
            .filter(|name| wanted.get(*name).is_none_or(|order| order.mode == Mode::Audit))
            .cloned()
            .collect();
        gone.iter().for_each(|name| self.retain(name));
        for (name, order) in wanted {
            let mut config = known.remove(&name).unwrap_or_else(|| Config::new(order.clone()));
            let was_paused = config.paused;
            config.paused = order.suspend || pauses(&paused, &name);
            if config.order.interval != order.interval {
                config.recheck_at = retry::next_recheck(&order);
            }
            if was_paused && !config.paused {
                config.recheck();
            }
            config.order = order;
            self.take_retry(&mut config);
            self.stage(&mut config);
            self.configs.push(config);
        }
    }

    fn store_orders(&mut self, orders: HostStateSpec) {
        if self.settings.in_cluster {
            // One that can't be stored, as on a full disk, stays in memory.
            let store = &self.world.store;
            // One that these orders don't name has come ahead of the next.
            let named = |name: &String| {
                orders.assignments.iter().any(|assignment| assignment.revision == *name)
            };
            self.revisions
                .retain(|name, data| !named(name) || store.save_revision(name, data).is_err());
            self.world.store.assignments.edit().orders = HostStateSpec { drain: None, ..orders };
        }
    }

    /// Lets go of all that a config claims, and changes nothing.
    fn retain(&mut self, config: &str) {
        if self.world.store.is_writable() {
            aliases::pass_on(&mut self.world, config, &HashSet::new());
            let store = &mut self.world.store;
            store.ledger.edit().set_undo(config, Vec::new());
            store.ledger.edit().set_claims(config, Vec::new(), |_, _| false);
            store.assignments.edit().in_force.remove(config);
            store.journal.edit().of_mut(config).disrupting = None;
        }
    }

    fn take_retry(&mut self, config: &mut Config) {
        let store = &mut self.world.store;
        if config.order.retry.is_none()
            || config.order.retry == store.journal.of(config.name()).retry
        {
            return;
        }
        let journal = store.journal.edit().of_mut(config.name());
        journal.retry = config.order.retry.clone();
        if journal.reboot == RebootStage::Spent {
            journal.reboot = RebootStage::Unused;
        }
        for record in journal
            .scripts
            .values_mut()
            .filter(|record| matches!(record.outcome, Outcome::Stuck(_)))
        {
            record.outcome = Outcome::Failed;
        }
        config.next.take_if(|next| matches!(next, Next::Obstacle(_)));
        config.recheck();
        config.slots_mut().iter_mut().for_each(Slot::retry_now);
    }
}

fn as_assignment(removal: &Removal) -> Assignment {
    Assignment {
        config: removal.config.clone(),
        id: removal.id.clone(),
        removal_policy: removal.removal_policy,
        handover: removal.handover.clone(),
        suspend: removal.suspend,
        retry: removal.retry.clone(),
        ..Assignment::default()
    }
}

/// A file that names no config, or can't be read, pauses them all.
fn paused_by_file() -> Vec<String> {
    if fs::symlink_metadata(PAUSE_FILE).is_err() {
        return Vec::new();
    }
    let text = String::from_utf8_lossy(&fs::read(PAUSE_FILE).unwrap_or_default()).into_owned();
    let lines =
        text.trim_start_matches('\u{feff}').lines().filter_map(|line| line.split('#').next());
    let names: Vec<String> = lines
        .flat_map(|line| line.split([',', ' ', '\t']))
        .filter(|name| !name.is_empty())
        .map(str::to_owned)
        .collect();
    if names.is_empty() { vec![EVERY_CONFIG.to_owned()] } else { names }
}
