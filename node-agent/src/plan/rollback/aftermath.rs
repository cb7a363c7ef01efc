//! What follows a rollback. The node is healthy once all that worked before works again. If the rollback has
//! not ended the trouble, the change was not its cause, and is tried again when the trouble is over.

use std::time::Duration;

use hostconfig_crds::reason::Reason;

use super::{contact::Contact, watch::Watch};
use crate::{
    model::{Moment, SecondChance, Stage},
    plan::{
        configs::{Configs, record_history},
        context::Context,
        node::Node,
    },
};

/// The pause between questions while the API server is away. A whole fleet may be asking.
const ASK_AGAIN: Duration = Duration::from_secs(3);

pub fn advance(
    cx: &mut Context,
    configs: &mut Configs,
    node: &Node,
    (watch, contact): (&mut Watch, &mut Contact),
    name: &str,
) {
    let Some(trial) = cx.records.trials.get(name) else { return };
    let (chance, mut is_recovering) = (trial.second_chance, trial.baseline.is_some());
    let is_same_boot = trial.deadline.is_of_boot(&cx.records.journal.boot_id);
    if is_recovering && watch.is_sound_since(Moment::default()) {
        is_recovering = false;
        cx.records.trials.edit().get_mut(name).into_iter().for_each(|it| it.baseline = None);
    } else if is_recovering {
        watch.advance(cx, configs, node, name, Moment::default());
    }
    let Some(SecondChance { rolled_back_at: Some(ended), was_away, wait }) = chance else { return };
    let next = match contact.after(ended, None) {
        // A reboot may be what has ended the trouble.
        _ if !is_same_boot => None,
        Some(answer) if answer.lease.is_ok() => {
            let is_innocent = was_away && answer.opened_at >= ended + wait;
            if is_innocent && (is_recovering || cx.records.trials.guarded().next().is_some()) {
                return;
            } else if is_innocent {
                return try_again(cx, configs, name);
            }
            None
        }
        answer => {
            let was_away = was_away || answer.is_some();
            contact.ask(cx, ended, None, ASK_AGAIN);
            Some(SecondChance { rolled_back_at: Some(ended), was_away, wait })
        }
    };
    if next != chance {
        cx.records.trials.edit().get_mut(name).into_iter().for_each(|it| it.second_chance = next);
    }
}

fn try_again(cx: &mut Context, configs: &mut Configs, name: &str) {
    cx.records.trials.edit().try_again(name);
    let action = "trying the change again, because the problem lasted after the rollback";
    record_history(cx, &configs[name], "", action, false);
    configs[name].unload();
    cx.wake_in(Duration::ZERO);
}

/// Call this when a rollback begins. It clears the trials that were rolled back for the same harm, in vain.
/// `ended_since` tells whether a config's rollback has ended since this trial's last change.
/// `is_cut_off` says that the node is still out of touch with the cluster.
pub fn clear_others(cx: &mut Context, is_cut_off: bool, ended_since: impl Fn(&str) -> bool) {
    let (now, trials) = (cx.now.moment, &cx.records.trials);
    let in_vain = trials.configs.iter().filter(|(name, trial)| {
        let is_troubled = trial.baseline.is_some()
            || (is_cut_off
                && trial.cause().is_some_and(|it| it.reason == Reason::Unconfirmed.as_str()));
        trial.stage() == Stage::RolledBack && is_troubled && ended_since(name)
    });
    for name in Vec::from_iter(in_vain.map(|(name, _)| name.clone())) {
        let trials = cx.records.trials.edit();
        let chance = SecondChance::after(trials.times_tried_again(&name)).map(|_| SecondChance {
            rolled_back_at: Some(now),
            was_away: true,
            wait: Duration::ZERO,
        });
        trials.get_mut(&name).into_iter().for_each(|it| it.second_chance = chance);
    }
}
