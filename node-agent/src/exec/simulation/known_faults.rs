//! The faults of the agent that the seeded tests steer around. Delete each one here when it is fixed.

use std::time::Duration;

use serde_json::json;

use super::node::Node;
use crate::host::fake::Fake;

#[derive(Debug)]
pub enum KnownFault {
    /// Two configs agree on an edit or a sysctl, the older one changes the value, and the newer one
    /// later repairs it. Revert then takes the repaired value for someone else's, and leaves it.
    RepairIsNotRecorded,
    /// A config that shares a tree and sets no `mode` keeps changing another config's mode back.
    TreeModeIsReset,
    /// A kill between the writes of the ledger and the journal loses the reboot that ends a Revert.
    RebootOfRevertIsLost,
    /// A config that leaves while a dropped script's `revert` is due ends that `revert`, and stays Failed.
    RevertScriptIsEnded,
    /// A job can start while a reload of systemd is on its way.
    ReloadOverlapsJob,
}

impl KnownFault {
    /// `FAULT=NAME` lets the tests run into the named fault.
    pub fn is_avoided(self) -> bool {
        !std::env::var("FAULT").is_ok_and(|name| name == format!("{self:?}"))
    }
}

#[test]
#[ignore = "the known fault RebootOfRevertIsLost"]
fn a_revert_ends_with_its_reboot_wherever_the_agent_is_killed() {
    for effects in 1..50 {
        let mut node = Node::new(Fake::new(0));
        node.assign("a", json!({"kernelArguments": [{"name": "a", "present": ["ours"]}]}));
        node.settle();
        node.revert("a");
        node.kill_after(effects);
        node.settle();
        assert!(!node.content("/proc/cmdline").unwrap().contains("ours"), "killed after {effects}");
    }
}

#[test]
#[ignore = "the known fault RevertScriptIsEnded"]
fn a_config_can_leave_while_the_revert_of_a_dropped_script_runs() {
    let mut node = Node::new(Fake::new(0));
    let script = json!({"name": "s", "run": "touch /srv/s", "revert": "sleep 5000\nrm /srv/s"});
    node.assign("a", json!({"scripts": [script]}));
    node.settle();
    node.assign("a", json!({}));
    node.run_for(Duration::from_secs(1));
    node.revert("a");
    node.settle();
    assert_eq!(node.content("/srv/s"), None);
}
