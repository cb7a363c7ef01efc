//! Finds the plugin's temporary configs that have expired, so that a killed plugin leaves none behind.

use std::time::Duration;

use hostconfig_crds::plan_copy::PlanCopy;

use super::state::Rollout;
use crate::decide::{host::Host, pass::Pass};

/// How long a finished one-off is kept, so that the plugin can read the results.
const LINGER: Duration = Duration::from_secs(60);

pub fn expired_configs(
    pass: &Pass<'_>,
    rollouts: &[Rollout<'_>],
    hosts: &[Host<'_>],
) -> Vec<String> {
    let copies = pass.fleet.configs.items().iter().filter(|(_, config)| {
        let is_old = |copy: &PlanCopy| pass.clock.has_passed(config.meta.created, copy.lifetime.0);
        !config.deleting && config.plan_copy.as_ref().is_some_and(is_old)
    });
    let one_offs =
        rollouts.iter().filter(|it| is_expired_one_off(pass, it, hosts)).map(|it| it.target.name);
    copies.map(|(name, _)| name.as_str()).chain(one_offs).map(str::to_owned).collect()
}

/// A one-off that has left a node drained does not expire, because deleting it would uncordon that node.
fn is_expired_one_off(pass: &Pass<'_>, rollout: &Rollout<'_>, hosts: &[Host<'_>]) -> bool {
    let target = rollout.target;
    if target.config.one_off.is_none() || target.config.deleting || target.spec.suspend {
        return false;
    }
    let mut latest = target.config.meta.created;
    for member in &rollout.members {
        let host = &hosts[member.host];
        let is_stopped = rollout.halted && (member.has_failed() || !member.holds_slot);
        let has_ended = member.is_done() || member.is_skipped() || is_stopped;
        if host.is_drained_for(target.name) || !has_ended {
            return false;
        }
        latest = host.report(target.name).map_or(latest, |report| report.since.max(latest));
    }
    pass.clock.has_passed(latest, LINGER)
}
