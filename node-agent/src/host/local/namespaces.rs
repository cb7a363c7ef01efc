//! Leaves the pod for the host.

use std::{
    fs::File,
    os::{fd::AsFd, unix::fs::MetadataExt},
};

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use crate::model::{Doing, Problem};

/// Enters the namespaces of the host's init. The kernel allows that only while this process has one thread.
pub fn enter() -> Result<(), Problem> {
    let advice =
        |problem: Problem| problem.advise("The agent's pod must be privileged, with hostPID.");
    let inode = |path: &str| {
        std::fs::metadata(path).map(|found| found.ino()).doing("read", path).map_err(advice)
    };
    if inode("/proc/1/ns/mnt")? == inode("/proc/self/ns/mnt")? {
        // Without hostPID, process 1 is the pod's own, and the engine would converge the container.
        let message = "process 1 shares this process's mounts, so the host can't be reached.";
        return Err(advice(Problem::new(hostconfig_crds::reason::Reason::Unsupported, message)));
    }
    // The mount namespace goes last, since it replaces /proc.
    for (name, kind) in [
        ("uts", LinkNameSpaceType::HostNameAndNISDomainName),
        ("ipc", LinkNameSpaceType::InterProcessCommunication),
        ("net", LinkNameSpaceType::Network),
        ("mnt", LinkNameSpaceType::Mount),
    ] {
        let path = format!("/proc/1/ns/{name}");
        let namespace = File::open(&path).doing("open", &path).map_err(advice)?;
        let entered = move_into_link_name_space(namespace.as_fd(), Some(kind));
        entered.doing("enter", &path).map_err(advice)?;
    }
    Ok(())
}
