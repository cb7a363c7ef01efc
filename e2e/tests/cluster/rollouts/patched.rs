//! The chaos run's config with `updates`, whose package gets a security update for each round.

use hostconfig_e2e::{Cluster, eventually_within};
use serde_json::json;

use super::faults::RECOVERY;
use crate::{
    config::{Config, condition},
    patching::{install, patch, versions},
};

pub struct Patched<'a> {
    cluster: &'a Cluster,
    config: Config<'a>,
    version: usize,
}

impl<'a> Patched<'a> {
    pub fn start(cluster: &'a Cluster) -> Self {
        let config = Config::everywhere(cluster, "patched");
        cluster.nodes().iter().for_each(|node| install(node, &[&config.name]));
        config.roll_out(json!({"updates": {}}));
        config.wait_ready();
        Self { cluster, config, version: 1 }
    }

    /// The update is slow to install, so that faults can catch it.
    pub fn begin_round(&mut self) {
        self.version += 1;
        let update = [&self.config.name, &self.version.to_string(), "--postinst", "sleep 2"];
        self.cluster.nodes().iter().for_each(|node| node.security_update(&update));
        patch(&self.config);
    }

    pub fn assert_round_ends(&self) {
        let name = &self.config.name;
        eventually_within(RECOVERY, "the round ends", || {
            let object = self.cluster.try_object("hostconfig", name)?;
            let (ready, status) = (condition(&object, "Ready"), &object["status"]);
            let is_over = ready["status"] == "True"
                && status["summary"] == "3/3"
                && status["updates"]["collecting"] != true;
            if is_over { Ok(()) } else { Err(status.to_string()) }
        });
        assert_eq!(versions(self.cluster, name), [0; 3].map(|_| self.version.to_string()));
        for node in self.cluster.nodes() {
            assert_eq!(node.sh("dpkg --audit"), "", "on {}", node.name());
        }
    }

    pub fn end(&self) {
        self.config.delete();
        self.cluster.nodes().iter().for_each(|node| node.security_update(&[]));
    }
}
