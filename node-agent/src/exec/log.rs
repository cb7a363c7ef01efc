//! The planner's lines in the log.

use hostconfig_text::printable;
use tracing::{error, info, warn};

use crate::{
    model::Problem,
    plan::{Changed, Log},
};

pub fn write(entry: &Log) {
    let text = |problem: &Problem| printable(&problem.to_string());
    match entry {
        Log::Changed { is_retry: true, .. } => {}
        Log::Changed { change: Changed { config, resource, action }, repair, .. } => {
            info!(config, resource, repair, "{action}")
        }
        Log::Ready { config, resource } => info!(config, %resource, "ready"),
        Log::Resource { config, resource, problem, is_failure: true } => {
            warn!(config, %resource, reason = problem.reason.as_str(), "{}", text(problem))
        }
        Log::Resource { config, resource, problem, .. } => {
            info!(config, %resource, reason = problem.reason.as_str(), "{}", text(problem))
        }
        Log::NotReverted { config, resource, problem } => {
            warn!(config, %resource, "left as it is: {}", text(problem))
        }
        Log::Unhealthy { config, check, problem } => {
            warn!(config, resource = check, reason = problem.reason.as_str(), "{}", text(problem))
        }
        Log::NotLoaded { config, problem } => {
            warn!(config, reason = problem.reason.as_str(), "{}", text(problem))
        }
        Log::EndingScript { config, script } => {
            warn!(config, resource = %format_args!("script:{script}"), "ending it, as its config is taken off the node")
        }
        Log::Stopped(problem) => error!(reason = problem.reason.as_str(), "{problem}"),
        Log::RollingBack { config, why } => warn!(config, "rolling back: {}", printable(why)),
        Log::GuardFailed(problem) => {
            warn!(reason = problem.reason.as_str(), "the guard: {}", text(problem))
        }
        Log::Rebooting => info!("rebooting the host"),
    }
}
