//! The guard's process. It only watches while an agent has the store, or may yet come back. Then it is
//! the engine, with nothing to do but roll back.

use std::{thread::sleep, time::Duration};

use rustix::process::{Pid, Signal, kill_process};

use super::{
    engine::Output,
    local::{Inbox, LocalEngine, block_on},
    world::understood,
};
use crate::{
    clock,
    host::local::facts,
    model::{
        places::STATE_DIRECTORY,
        problem::{Doing, Problem},
        time::Moment,
        trial::{Stage, Trials},
    },
    plan::{Input, Settings},
    store::{self, Store},
};

const POLL: Duration = Duration::from_secs(1);
/// A working agent has acted on a deadline, or put it off, well within this time.
const AGENT_PATIENCE: Duration = Duration::from_secs(60);

/// systemd starts it again for as long as it is armed.
pub fn run() -> Result<(), Problem> {
    let start = clock::moment();
    wait_for_turn(start)?;
    block_on(roll_back(start))?
}

/// Whether a trial has run out of time.
pub fn is_overdue(trials: &Trials, boot_id: &str, start: Moment, now: Moment) -> bool {
    trials.guarded().any(|trial| trial.deadline(boot_id, start) <= now)
}

/// Whether to take over, where there is no agent. With nothing to guard, that is to clear itself away.
pub fn is_due(trials: &Trials, boot_id: &str, start: Moment, now: Moment) -> bool {
    trials.guarded().next().is_none()
        || trials.guarded().any(|trial| trial.stage == Stage::RollingBack)
        || is_overdue(trials, boot_id, start, now)
}

fn wait_for_turn(start: Moment) -> Result<(), Problem> {
    let boot_id = facts::boot_id();
    let mut idle_holder: Option<(Pid, Moment)> = None;
    loop {
        let (trials, now) = (Store::peek_trials(STATE_DIRECTORY.as_ref())?, clock::moment());
        let holder = store::lock_holder();
        if holder.is_none() && is_due(&trials, &boot_id, start, now) {
            return Ok(());
        }
        let idle = holder.filter(|_| is_overdue(&trials, &boot_id, start, now));
        idle_holder = idle.map(|id| idle_holder.filter(|it| it.0 == id).unwrap_or((id, now)));
        // It has hung, or is of a release that can't roll back. An agent can be ended at any moment.
        if let Some((id, _)) = idle_holder.take_if(|(_, since)| now.since(*since) > AGENT_PATIENCE)
        {
            tracing::warn!(
                process = id.as_raw_pid(),
                "ending the agent, which lets a deadline pass"
            );
            kill_process(id, Signal::KILL).doing("end", "the agent")?;
            sleep(POLL / 10);
        } else {
            sleep(POLL);
        }
    }
}

async fn roll_back(start: Moment) -> Result<(), Problem> {
    let store = understood(Store::open_local()?)?;
    let node_name = store.records.borrow().trials.node_name.clone();
    let settings =
        Settings { in_cluster: true, watch: true, guard_start: Some(start), ..Settings::default() };
    let mut local = LocalEngine::start(node_name, settings, store, Inbox::default()).await?;
    local.engine.feed(Input::Offline);
    loop {
        match local.next().await {
            Output::StandDown(synced) => return synced,
            Output::Report { report, .. } => report.problem.map_or(Ok(()), Err)?,
            _ => {}
        }
    }
}
