//! Picks the kubelet that belongs to this node.

use super::{kubelet, unit::Running};
use crate::{
    host::Host,
    model::{CriticalUnits, Daemon},
};

pub async fn find_kubelet(host: &dyn Host, known: &CriticalUnits) -> Option<Running> {
    // kubelet is usually the main process of the unit that it had last time, which saves reading all of /proc.
    if let Some(Daemon { unit, .. }) = &known.kubelet
        && let Some(running) = Running::main_of(host, unit).await
        && kubelet::is_kubelet(host, running.process.id)
    {
        return Some(running);
    }
    let mut all = Vec::new();
    for process in kubelet::processes(host) {
        all.extend(Running::of(host, process, known).await);
    }
    all.into_iter().min_by_key(|it| !known.is_daemon(&it.unit.id))
}
