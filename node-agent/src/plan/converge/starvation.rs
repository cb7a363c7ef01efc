//! Starting a job cancels every check and validator that is running, so frequent jobs could keep a slow
//! one from ever finishing. Once that has gone on for five minutes, jobs wait for the slow work.

use std::time::Duration;

use super::{batches::Batch, pass::Pass};
use crate::plan::configs::{Config, ResourceState};

const PATIENCE: Duration = Duration::from_secs(300);

/// Call this when a job starts, before the work that it interrupts is dropped.
pub fn note_interruptions(pass: &mut Pass) {
    for config in pass.configs.iter_mut() {
        for position in Vec::from_iter(under_way(config)) {
            config.resources_mut()[position].interrupted_since.get_or_insert(pass.cx.now.moment);
        }
    }
}

/// Whether a batch that would start a job must wait for starved work. A batch that has starved itself goes ahead.
pub fn delays(pass: &Pass, batch: &Batch) -> bool {
    let has_starved = |resource: &ResourceState| {
        resource.interrupted_since.is_some_and(|since| pass.cx.now.moment.since(since) >= PATIENCE)
    };
    let mut members = batch.members.iter().filter_map(|member| pass.configs.locate(&member.key));
    // A single run starts only so many jobs, and delaying one there could deadlock the configs' turns.
    pass.cx.mode.watches()
        && pass.configs.iter().any(|it| under_way(it).any(|at| has_starved(&it.resources()[at])))
        && !members.any(|at| has_starved(&pass.configs[at]))
}

/// The positions of the resources that are being checked, or whose change is not committed yet.
/// Packages are left out. They wait for the batch before them, so that batch must not wait for them.
fn under_way(config: &Config) -> impl Iterator<Item = usize> {
    let check = config.walk().and_then(|walk| walk.awaited.as_ref()?.check.as_ref());
    let checked = check.into_iter().flat_map(|check| check.positions.iter().copied());
    let decided = (0..config.resources().len()).filter(|at| config.resources()[*at].is_decided());
    checked.chain(decided).filter(|at| !config.resources()[*at].traits().transacts)
}
