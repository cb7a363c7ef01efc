//! The faults of the chaos run, and how each is put right.

use std::{collections::VecDeque, time::Duration};

use hostconfig_e2e::{Cluster, Host, eventually, lab};
use serde_json::{Value, json};

use crate::config::text;

/// On the node with the small disk, which holds its state directory too.
const FILLER: &str = "/srv/small/filler";
const SMALL_NODE: usize = 3;

/// How long a config may take to end its work once the faults are over.
pub const RECOVERY: Duration = Duration::from_secs(240);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    KillAgent,
    KillLeader,
    KillApi,
    KillEtcd,
    CompactEtcd,
    CutOff,
    Reboot,
    FillDisk,
}

impl Fault {
    /// Every kind, in any order.
    pub fn round(random: &mut fastrand::Rng) -> [Self; 10] {
        let mut faults = [
            Self::KillAgent,
            Self::KillAgent,
            Self::KillAgent,
            Self::KillLeader,
            Self::KillApi,
            Self::KillEtcd,
            Self::CompactEtcd,
            Self::CutOff,
            Self::Reboot,
            Self::FillDisk,
        ];
        random.shuffle(&mut faults);
        faults
    }
}

/// A fault that lasts until it is healed. The nodes are counted from 1.
enum Open {
    Stopped(&'static str),
    Cut(usize),
    Rebooting { node: usize, boot_id: String },
    Full,
}

pub struct Havoc<'a> {
    cluster: &'a Cluster,
    open: VecDeque<Open>,
}

impl<'a> Havoc<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, open: VecDeque::new() }
    }

    pub fn api_is_up(&self) -> bool {
        !self.open.iter().any(|open| matches!(open, Open::Stopped(_)))
    }

    /// First heals any open fault without which this one can't be injected.
    pub fn inject(&mut self, fault: Fault, number: usize) {
        println!("{fault:?}, node {number}");
        let needs_api = !matches!(fault, Fault::CutOff | Fault::Reboot | Fault::FillDisk);
        let target = if fault == Fault::FillDisk { SMALL_NODE } else { number };
        self.heal(|open| match open {
            Open::Stopped(_) => needs_api,
            Open::Rebooting { node, .. } => *node == target || fault == Fault::KillLeader,
            Open::Cut(_) => matches!(fault, Fault::KillAgent | Fault::KillLeader),
            Open::Full => false,
        });
        let node = self.cluster.node(target);
        match fault {
            Fault::KillAgent => {
                eventually("an agent is killed", || kill(&node, "agen[t] .*engine"))
            }
            Fault::KillLeader => eventually("the leader is killed", || self.kill_leader()),
            Fault::KillApi => self.stop("api"),
            Fault::KillEtcd => self.stop("etcd"),
            Fault::CompactEtcd => {
                let revision = etcd("maintenance/status", json!({}))["header"]["revision"].take();
                etcd("kv/compaction", json!({"revision": revision, "physical": true}));
            }
            Fault::CutOff => {
                node.cut();
                self.open.push_back(Open::Cut(target));
            }
            Fault::Reboot => {
                self.open.push_back(Open::Rebooting { node: target, boot_id: node.boot_id() });
                // The shutdown may end systemctl before it answers.
                node.try_sh("systemctl reboot");
            }
            Fault::FillDisk => {
                let refusal = node.try_sh(&format!("head -c 20M /dev/zero >{FILLER}"));
                assert!(refusal.expect_failure().contains("No space left"));
                self.open.push_back(Open::Full);
            }
        }
    }

    /// Heals the oldest first.
    pub fn heal_all_but(&mut self, newest: usize) {
        while self.open.len() > newest {
            self.open.pop_front().into_iter().for_each(|open| self.close(open));
        }
    }

    fn heal(&mut self, chosen: impl Fn(&Open) -> bool) {
        let (healed, kept): (VecDeque<_>, _) = self.open.drain(..).partition(chosen);
        self.open = kept;
        healed.into_iter().for_each(|open| self.close(open));
    }

    fn close(&self, open: Open) {
        match open {
            Open::Stopped(component) => drop(lab(&["start", component])),
            Open::Cut(node) => self.cluster.node(node).heal(),
            Open::Rebooting { node, boot_id } => self.cluster.node(node).wait_rebooted(&boot_id),
            Open::Full => drop(eventually("the disk has room", || {
                self.cluster.node(SMALL_NODE).try_sh(&format!("rm {FILLER}")).result()
            })),
        }
    }

    fn stop(&mut self, component: &'static str) {
        lab(&["stop", component]);
        self.open.push_back(Open::Stopped(component));
    }

    fn kill_leader(&self) -> Result<(), String> {
        let name = self.cluster.try_node_of(&self.cluster.try_leader()?)?;
        let node = self.cluster.nodes().into_iter().find(|node| node.name() == name);
        kill(&node.ok_or("the leader has no node")?, "controlle[r]")
    }
}

/// The brackets in `pattern` keep it from matching the shell that holds it.
fn kill(node: &Host, pattern: &str) -> Result<(), String> {
    node.try_sh(&format!("kill -KILL $(pgrep -f 'hostconfig-{pattern}')")).result().map(drop)
}

fn etcd(call: &str, request: Value) -> Value {
    let (url, body) = (format!("http://127.0.0.1:2379/v3/{call}"), request.to_string());
    let curl = ["run", "--", "curl", "--silent", "--show-error", "--data", &body, &url];
    let answer: Value = serde_json::from_str(&lab(&curl)).unwrap();
    assert!(!text(&answer["header"]["revision"]).is_empty(), "{answer}");
    answer
}
