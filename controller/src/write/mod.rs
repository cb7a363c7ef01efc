//! Carries out a plan, and puts the API server's responses into the snapshot before the watches deliver them.

mod configs;
mod events;
mod evict;
mod gates;
mod hook_jobs;
mod hosts;
mod pace;
mod params;
mod patch;
mod prometheus;
mod revisions;
mod rollout_changes;
mod tasks;
mod volumes;
mod writer;

use tokio::time::Instant;

pub use self::{
    configs::set_finalizer,
    events::Events,
    params::{MANAGED_BY, our_labels},
    writer::Writer,
};
use crate::{decide::Plan, fleet::Fleet, sources::Sources};

impl Writer {
    /// Returns the time at which the finished or postponed writes need another pass.
    pub async fn execute(
        &mut self,
        mut plan: Plan,
        fleet: &mut Fleet,
        sources: &Sources,
    ) -> Option<Instant> {
        // Cancel first, so that no pod is evicted from a node that this plan uncordons.
        self.cancel_evictions(&plan.evict, fleet);
        self.cancel_gate_readings(&plan.gates, fleet);
        self.store_revisions(&plan.store, &mut plan.configs, fleet, sources).await;
        self.write_hosts(plan.hosts, fleet).await;
        self.delete_expired(&plan.expired, fleet).await;
        self.write_configs(plan.configs, fleet).await;
        self.start_evictions(&plan.evict, fleet);
        self.follow_hook_jobs(&plan.hook_jobs, fleet);
        self.remove_stranded_agents(&mut fleet.agents).await;
        self.prune_revisions(&plan.prune, fleet).await;
        self.start_gate_readings(&plan.gates, fleet);
        self.pace.end_pass()
    }

    /// Waits for a reading of gates, a round of evictions or a hook's Job to finish, and puts its result into the snapshot.
    /// Cancelling the wait loses nothing.
    pub async fn receive_result(&mut self, fleet: &mut Fleet) {
        tokio::select! {
            (config, reading) = self.gate_readings.finished() => self.record_gates(config, reading, fleet),
            (node, report) = self.hook_jobs.finished() => drop(fleet.hook_jobs.insert(node, report)),
            (node, outcome) = self.eviction_rounds.finished() => self.record_eviction(node, outcome, fleet),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::FutureExt;
    use hostconfig_crds::{eviction::Policy, seal::Key};
    use jiff::Timestamp;
    use kube::{Client, api::DynamicObject};
    use serde_json::json;
    use tokio::{net::TcpListener, task::LocalSet, time::timeout};

    use super::*;
    use crate::fleet::{Change, Config, Eviction};

    #[tokio::test]
    async fn a_pass_waits_for_no_gate_and_no_eviction_and_their_results_come_later() {
        let silent_server = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", silent_server.local_addr().unwrap());
        let client = Client::try_from(kube::Config::new(url.parse().unwrap())).unwrap();
        let events = Events::start(client.clone());
        let mut writer =
            Writer::new(client, Key::generate(), Policy::default(), Vec::new(), events);

        let gate = json!({"name": "ceph", "apiVersion": "v1", "kind": "ConfigMap", "expr": "has(object.data)"});
        let object =
            json!({"metadata": {}, "spec": {"allNodes": true, "rollout": {"gates": [gate]}}});
        let config = Config::from(serde_json::from_value::<DynamicObject>(object).unwrap());
        let (mut fleet, sources) = (Fleet::default(), Sources::new("ns"));
        fleet.configs.update(Change::Seen("web".into(), config), Timestamp::UNIX_EPOCH);
        fleet.evictions.insert("n1".into(), Eviction::Starting);
        let plan = Plan { gates: vec!["web".into()], evict: vec!["n1".into()], ..Plan::default() };

        let test = async {
            assert!(writer.execute(plan, &mut fleet, &sources).now_or_never().is_some());
            let requests = [silent_server.accept().await, silent_server.accept().await];
            assert!(writer.receive_result(&mut fleet).now_or_never().is_none());

            drop((requests, silent_server));
            writer.receive_result(&mut fleet).await;
            writer.receive_result(&mut fleet).await;
            assert!(fleet.gates["web"].closed.is_some());
            assert!(matches!(fleet.evictions["n1"], Eviction::Blocked(_)));
        };
        timeout(Duration::from_secs(60), LocalSet::new().run_until(test)).await.unwrap();
    }
}
