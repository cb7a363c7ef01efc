//! The plugin's temporary configs, which must not outlast a plugin that is killed.

use std::time::Duration;

use super::{host::Host, pass::Pass, rollout::Rollout};

/// For a plugin that is still there to read the results.
const LINGER: Duration = Duration::from_secs(60);

pub fn expired(pass: &Pass<'_>, rollouts: &[Rollout<'_>], hosts: &[Host<'_>]) -> Vec<String> {
    let copies = pass.fleet.configs.items().iter().filter(|(_, config)| {
        let copy = config.plan_copy.as_ref().filter(|_| !config.deleting);
        copy.is_some_and(|copy| pass.clock.has_passed(config.meta.created, copy.lifetime.0))
    });
    let one_offs = rollouts.iter().filter(|it| is_spent(pass, it, hosts)).map(|it| it.target.name);
    copies.map(|(name, _)| name.as_str()).chain(one_offs).map(str::to_owned).collect()
}

/// One that has left a node drained stays, since its deletion would uncordon that node.
fn is_spent(pass: &Pass<'_>, rollout: &Rollout<'_>, hosts: &[Host<'_>]) -> bool {
    let target = rollout.target;
    if target.config.one_off.is_none() || target.config.deleting || target.spec.suspend {
        return false;
    }
    let mut latest = target.config.meta.created;
    for place in &rollout.places {
        let host = &hosts[place.host];
        let is_stopped = rollout.halted && (place.has_failed() || !place.holds_slot);
        let is_drained = host.entry(target.name).is_some_and(|entry| host.is_granted(entry.id));
        if is_drained || !(place.is_done() || place.is_passed_over() || is_stopped) {
            return false;
        }
        latest = host.report(target.name).map_or(latest, |report| report.since.max(latest));
    }
    pass.clock.has_passed(latest, LINGER)
}
