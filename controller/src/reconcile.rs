//! The main loop: record what the watches saw, decide, write, and record the results of the writes. Gates are
//! read and pods are evicted in background tasks.

use std::{sync::Arc, time::Duration};

use hostconfig_crds::seal::{self, Key};
use jiff::Timestamp;
use kube::Client;
use tokio::{
    sync::watch::Receiver,
    time::{Instant, sleep_until},
};
use tracing::info;

use crate::{
    decide::{Decider, DrainLimits},
    fleet::Fleet,
    metrics::Metrics,
    options::Options,
    sources::Sources,
    watch::{self, Update, Updates},
    write::{Events, Writer},
};

/// Passes start at least this many times the decision time apart, so a large fleet's changes are batched.
const REST_FACTOR: u32 = 10;
/// A pass runs at least this often, which limits the delay that a jump of the wall clock can cause.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

pub struct Reconciler {
    fleet: Fleet,
    decider: Decider,
    sources: Sources,
    updates: Updates,
    synced: bool,
    watches_agents: bool,
    /// Whether a pod or a Node has changed since the agents were last reviewed.
    agents_are_stale: bool,
    key: Key,
    limits: DrainLimits,
    writer: Writer,
    events: Events,
    metrics: Arc<Metrics>,
}

impl Reconciler {
    pub fn new(client: Client, key: Key, options: &Options, metrics: Arc<Metrics>) -> Self {
        let events = Events::start(client.clone());
        let recipient = seal::recipient_id(&key.public());
        let mut fleet = Fleet::default();
        client.default_namespace().clone_into(&mut fleet.agents.namespace);
        fleet.waits_known_from = Timestamp::now();
        Self {
            fleet,
            decider: Decider::default(),
            sources: Sources::new(client.default_namespace()),
            updates: watch::start(&client, recipient, options, events.clone()),
            synced: false,
            watches_agents: options.agent_pods.is_some(),
            agents_are_stale: true,
            limits: options.drain_limits(),
            writer: Writer::new(
                client,
                key.clone(),
                options.eviction_policy(),
                options.prometheus_urls.clone(),
                events.clone(),
            ),
            events,
            key,
            metrics,
        }
    }

    /// Runs until it is told to stop, and never stops during a pass. Returns whether every write is confirmed.
    pub async fn run(mut self, mut stop: Receiver<()>) -> bool {
        let (mut due, mut not_before) = (Instant::now(), Instant::now());
        loop {
            tokio::select! {
                biased;
                _ = stop.changed() => return self.fleet.is_settled(),
                Some(update) = self.updates.recv() => {
                    if self.record(update) {
                        due = due.min(Instant::now());
                    }
                }
                () = self.writer.receive_result(&mut self.fleet) => due = due.min(Instant::now()),
                () = until(due.max(not_before)), if self.synced => (due, not_before) = self.pass().await,
            }
        }
    }

    /// Applies the update to the snapshot. Returns whether a pass is needed.
    fn record(&mut self, update: Update) -> bool {
        let (fleet, now) = (&mut self.fleet, Timestamp::now());
        self.agents_are_stale |= matches!(update, Update::Agent(_));
        match update {
            Update::Config(change) => fleet.configs.update(*change, now).is_news(),
            Update::Revision(change) => fleet.revisions.update(change, now).is_news(),
            Update::Node(change) => {
                let is_news = fleet.update_nodes(change, now);
                self.agents_are_stale |= is_news;
                is_news
            }
            Update::State(change) => fleet.update_states(*change, now),
            Update::Agent(change) => fleet.agents.pods.update(change, now).is_news(),
            Update::Source(kind, change) => self.sources.update(kind, change, now),
            Update::Synced => {
                let (nodes, configs) = (fleet.nodes.items().len(), fleet.configs.items().len());
                info!(nodes, configs, "listed the cluster");
                self.synced = true;
                true
            }
        }
    }

    /// Runs one pass. Returns when the next pass is due, and the earliest time at which it may start.
    async fn pass(&mut self) -> (Instant, Instant) {
        self.sources.refresh(&mut self.fleet, &self.key, Timestamp::now());
        self.writer.check_crd_deletion(&mut self.fleet).await;

        let gone = self.fleet.changed_nodes.iter().filter(|it| self.fleet.nodes.get(it).is_none());
        gone.for_each(|node| self.events.forget(node));

        let (started, now) = (Instant::now(), Timestamp::now());
        let is_stale = std::mem::take(&mut self.agents_are_stale);
        if self.watches_agents && (is_stale || self.fleet.agents.any_is_returning()) {
            self.fleet.agents.review(&self.fleet.nodes, &self.fleet.configs, now);
        }
        let plan = self.decider.decide(&mut self.fleet, &self.limits, now);
        let not_before = started + started.elapsed() * REST_FACTOR;
        let wait = plan.wake.and_then(|wake| wake.duration_since(now).try_into().ok());
        let due = started + wait.map_or(LONGEST_SLEEP, |wait| LONGEST_SLEEP.min(wait));

        let again = self.writer.execute(plan, &mut self.fleet, &self.sources).await;
        let draining = self.decider.draining_nodes(&self.fleet);
        self.metrics.record_pass(&self.fleet, draining, started.elapsed());
        (again.map_or(due, |again| again.min(due)), not_before)
    }
}

/// Sleeps only if the moment is in the future, because a timer rounds up to the next millisecond.
async fn until(moment: Instant) {
    if moment > Instant::now() {
        sleep_until(moment).await;
    }
}
