//! The chaos run's config with bad commits. It has the default settings, and its service has been running before each.

use hostconfig_e2e::{Cluster, Host, eventually_within};
use serde_json::json;

use super::faults::RECOVERY;
use crate::{
    config::{Config, find},
    node_files::KUBELET,
};

#[derive(Clone, Copy, PartialEq)]
enum Harm {
    Service,
    Kubelet,
    Firewall,
}

/// The bad commits take turns at these.
const HARMS: [Harm; 3] = [Harm::Service, Harm::Kubelet, Harm::Firewall];

pub struct Guarded<'a> {
    config: Config<'a>,
    /// The third has no room for the guard, so only its agent can roll back.
    nodes: [Host; 3],
    generation: usize,
    bad_commits: usize,
    is_good: bool,
}

impl<'a> Guarded<'a> {
    pub fn start(cluster: &'a Cluster) -> Self {
        let (config, nodes) = (Config::everywhere(cluster, "guarded"), cluster.nodes());
        let mut guarded = Self { config, nodes, generation: 0, bad_commits: 0, is_good: true };
        guarded.edit(true);
        guarded.config.wait_ready_on(3);
        guarded
    }

    pub fn edit(&mut self, is_good: bool) {
        (self.generation, self.is_good) = (self.generation + 1, is_good);
        let (name, [one, two]) = (&self.config.name, ["one", "two"].map(|it| self.config.path(it)));
        self.bad_commits += usize::from(!is_good);
        let harm = (!is_good).then(|| HARMS[self.bad_commits % HARMS.len()]);
        let word = if harm == Some(Harm::Service) { "bad" } else { "good" };
        let content = format!("{word} {}\n", self.generation);
        let unit = format!(
            "[Install]\nWantedBy=multi-user.target\n[Service]\nExecStart=/bin/sleep infinity\n\
             ExecStartPre=/bin/sh -c 'grep good {two} >/run/{name}'\n"
        );
        let mut spec = json!({
            "files": [
                {"path": one, "content": content},
                {"path": two, "content": content, "validate": "true"},
                {"path": format!("/etc/systemd/system/{name}.service"), "content": unit},
            ],
            "services": [{"name": name, "state": "Running", "enabled": true, "restartOn": [{"file": two}]}],
        });
        match harm {
            Some(Harm::Kubelet) => {
                let merge = json!({"format": "YAML", "content": "maxPods: lots"});
                spec["fileEdits"] = json!([{"name": "typo", "path": KUBELET, "merge": merge}]);
            }
            Some(Harm::Firewall) => {
                let run = format!("iptables --policy INPUT DROP # {}", self.generation);
                spec["scripts"] = json!([{"name": "firewall", "run": run}]);
            }
            _ => {}
        }
        self.config.roll_out(spec);
    }

    /// What both files hold and the service has read, if that is one good revision.
    fn held_by(&self, node: &Host) -> Result<String, String> {
        let name = &self.config.name;
        let seen = node
            .try_sh(&format!("systemctl -q is-active {name}; cat /srv/{name}/* /run/{name} | uniq"))
            .result()?;
        if seen.starts_with("good") && seen.lines().count() == 1 { Ok(seen) } else { Err(seen) }
    }

    pub fn assert_it_rolls_back_and_heals(&mut self) {
        if self.is_good {
            self.edit(false);
        }
        eventually_within(
            RECOVERY,
            "the bad revision is rolled back, and leaves no mixture",
            || {
                let latest = self.config.status()["updateRevision"].take();
                let is_back = |node: &Host| {
                    let report = self.config.report(node);
                    report["revision"] == latest
                        && find(&report["conditions"], "type", "Healthy")["status"] == "True"
                };
                self.nodes.iter().any(is_back).then_some(()).ok_or("no node says so")?;
                self.nodes.iter().try_for_each(|node| self.held_by(node).map(drop))
            },
        );
        self.edit(true);
        eventually_within(RECOVERY, "every node has the good revision", || {
            let expected = Ok(format!("good {}", self.generation));
            self.nodes.iter().all(|node| self.held_by(node) == expected)
        });
        self.config.wait_ready();
        for node in &self.nodes {
            node.sh(&format!("systemctl is-active kubelet; iptables --list-rules | grep -x -- '-P INPUT ACCEPT'; ! grep lots {KUBELET}"));
            assert_eq!(self.held_by(node), Ok(format!("good {}", self.generation)));
        }
    }

    /// By the hosts' journals.
    pub fn rollbacks(&self) -> usize {
        let query = format!(
            "journalctl -q -o cat HOSTCONFIG_CONFIG={} 'HOSTCONFIG_ACTION=rolled back'",
            self.config
        );
        self.nodes.iter().map(|node| node.sh(&query).lines().count()).sum()
    }
}
