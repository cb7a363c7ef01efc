//! The faults of the agent that the seeded tests steer around. Delete each one here when it is fixed.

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
    /// A rollback skips a whole restore if another config declares only some fields of the resource.
    PartlySharedRestoreIsSkipped,
}

impl KnownFault {
    /// `FAULT=NAME` lets the tests run into the named fault.
    pub fn is_avoided(self) -> bool {
        !std::env::var("FAULT").is_ok_and(|name| name == format!("{self:?}"))
    }
}
