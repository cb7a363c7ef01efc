//! The planner's lines in the log.

use hostconfig_text::printable;
use tracing::{error, info, warn};

use crate::plan::{Changed, Log};

pub fn write(entry: &Log) {
    match entry {
        Log::Changed { is_news: false, .. } => {}
        Log::Changed { change: Changed { config, resource, action }, repair, .. } => {
            info!(config, resource, repair, "{action}")
        }
        Log::Ready { config, resource } => info!(config, %resource, "ready"),
        Log::Resource { config, resource, reason, message, is_failure } => {
            let (reason, message) = (reason.as_str(), printable(message));
            if *is_failure {
                warn!(config, %resource, reason, "{message}");
            } else {
                info!(config, %resource, reason, "{message}");
            }
        }
        Log::LeftAsItIs { config, resource, why } => {
            warn!(config, %resource, "left as it is: {}", printable(why))
        }
        Log::Unhealthy { config, check, reason, message } => {
            warn!(config, resource = check, reason = reason.as_str(), "{message}")
        }
        Log::Obstacle { config, reason, message } => {
            warn!(config, reason = reason.as_str(), "{}", printable(message))
        }
        Log::EndingScript { config, script } => {
            warn!(config, resource = %format_args!("script:{script}"), "ending it, as its config is taken off the node")
        }
        Log::Stopped { reason, message } => error!(reason = reason.as_str(), "{message}"),
        Log::RollingBack { config, why } => warn!(config, "rolling back: {}", printable(why)),
        Log::Guard { reason, message } => {
            warn!(reason = reason.as_str(), "the guard: {}", printable(message))
        }
        Log::Rebooting => info!("rebooting the host"),
    }
}
