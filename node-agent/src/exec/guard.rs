//! The guard's process. While an agent holds the state directory, or may still come back in time, the guard
//! only watches. After that it runs the engine, with nothing to do but roll back.

use std::{process::Command, thread::sleep, time::Duration};

use rustix::process::{Pid, Signal, kill_process};

use super::{
    engine::Output,
    local::{Inbox, LocalEngine, block_on},
    world::understood,
};
use crate::{
    clock,
    host::local::facts,
    model::{Component, Doing, Moment, Problem, Stage, Trial, Trials, places::STATE_DIRECTORY},
    plan::{Input, Mode},
    store::{self, Store},
};

const POLL: Duration = Duration::from_secs(1);
/// A working agent acts on a deadline, or extends it, well within this time.
const AGENT_PATIENCE: Duration = Duration::from_secs(60);

/// systemd restarts this process for as long as the guard is armed.
pub fn run() -> Result<(), Problem> {
    let start = clock::moment();
    wait_for_turn(start)?;
    block_on(roll_back(start))?
}

/// Whether any trial has run out of time. `start` is when the guard started.
fn is_overdue(trials: &Trials, boot_id: &str, start: Moment, now: Moment) -> bool {
    trials
        .guarded()
        .any(|trial| trial.deadline.end(trial.confirm_within().0, boot_id, start) <= now)
}

/// Whether the guard should take over if no agent is running. With no trial left, it takes over to remove itself.
/// No agent can come back while a unit of the node `is_down`, so the guard doesn't wait as long then.
pub fn is_due(
    trials: &Trials,
    boot_id: &str,
    (start, now): (Moment, Moment),
    is_down: impl Fn(&str) -> bool,
) -> bool {
    let is_stranded = |trial: &Trial| {
        let mut worked = trial.baseline.iter().flat_map(|it| it.working.keys());
        trial.deadline.is_of_boot(boot_id)
            && trial.deadline.end(trial.cut_off_limit().0, boot_id, start) <= now
            && worked.any(|it| matches!(it, Component::NodeUnit(unit) if is_down(unit)))
    };
    trials.guarded().next().is_none()
        || trials.guarded().any(is_stranded)
        || trials.guarded().any(|trial| trial.stage() == Stage::RollingBack)
        || is_overdue(trials, boot_id, start, now)
}

fn is_down(unit: &str) -> bool {
    let asked = Command::new("systemctl").args(["is-active", "--quiet", "--", unit]).status();
    asked.is_ok_and(|status| !status.success())
}

fn wait_for_turn(start: Moment) -> Result<(), Problem> {
    let boot_id = facts::boot_id();
    let mut idle_holder: Option<(Pid, Moment)> = None;
    loop {
        let (trials, now) = (Store::peek_trials(STATE_DIRECTORY.as_ref())?, clock::moment());
        let holder = store::lock_holder();
        if holder.is_none() && is_due(&trials, &boot_id, (start, now), is_down) {
            return Ok(());
        }
        let idle = holder.filter(|_| is_overdue(&trials, &boot_id, start, now));
        idle_holder = idle.map(|id| idle_holder.filter(|it| it.0 == id).unwrap_or((id, now)));
        // An agent that ignores a deadline has hung. Killing it is safe, as every change is recorded before it is made.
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
    let mode = Mode::Guard { started: start };
    let mut local = LocalEngine::start(node_name, mode, store, Inbox::default()).await?;
    local.engine.feed(Input::Offline);
    loop {
        match local.next().await {
            Output::StandDown(synced) => return synced,
            Output::Report { report, .. } => report.problem.map_or(Ok(()), Err)?,
            _ => {}
        }
    }
}
