//! A trial is a revision that is rolled back unless it is confirmed. This file is its state machine.

use std::{collections::BTreeMap, time::Duration};

use hostconfig_crds::{
    host_config::Rollout,
    host_state::{Assignment, ResourceReport},
    reference::Kind,
    resources::Disruption,
    values,
};
use serde::{Deserialize, Serialize};

use super::{
    baseline::Baseline, checkpoint::Checkpoint, deadline::Deadline, second_chance::SecondChance,
    time::Moment,
};

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Trials {
    /// The guard needs the node's name to render templates as the agent does.
    pub node_name: String,
    pub configs: BTreeMap<String, Trial>,
    /// For each config, the id of the assignment that was last tried again by itself, and how often it was.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    tried_again: BTreeMap<String, (String, u32)>,
}

/// How long a change may leave the node cut off, unless the host has rebooted since.
const CUT_OFF_LIMIT: values::Duration = values::Duration::from_secs(60);

/// The private fields change only through the methods, each of which is a transition.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Trial {
    /// The revision on trial. A newer one that comes before the confirmation takes its place.
    pub assignment: Assignment,
    /// What was in force before the trial. This has no revision if the config is new on the node.
    pub previous: Assignment,
    pub checkpoint: Checkpoint,
    #[serde(flatten)]
    pub deadline: Deadline,
    /// The node was drained for the config when the API server last answered.
    pub is_drained: bool,
    /// The resources that the rollback could not put back, by their ids.
    pub not_undone: BTreeMap<String, NotUndone>,
    /// What worked before the first change. After a rollback, this stays until all of it works again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Baseline>,
    /// The names of the previous revision's health checks, if they were passing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub passed_checks: Vec<String>,
    /// Set while the rollback has yet to see to the network's state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restores_network: Option<NetworkRestore>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub second_chance: Option<SecondChance>,
    /// The host has booted since the changes began.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    has_booted: bool,
    stage: Stage,
    /// At least one change has needed the node drained.
    has_disrupted: bool,
    reboot: RebootBack,
    cause: Option<ResourceReport>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct NotUndone {
    pub why: String,
    /// The output of the step that failed, with secrets masked.
    pub output: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    #[default]
    Unchanged,
    Changed,
    /// The revision can't be applied in full, and its changes so far have done no harm. The guard is off
    /// until the next try.
    Stuck,
    /// The revision is confirmed, but the checkpoint is kept for harm that shows late, as in a canary's soak.
    Soaking,
    RollingBack,
    /// The trial stays in this stage while the failed revision is assigned, so that it is not tried again.
    RolledBack,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event {
    ChangeStarted,
    /// Every change that was started has turned out not to have touched the host.
    ChangesCancelled,
    /// The changes so far have done no harm, but the rest can't be made now.
    FoundHarmless,
    Confirmed,
    Failed,
    Restored,
    /// The spec assigns another revision.
    Replaced,
    Retried,
    /// The spec does not ask for a soak, or not any more.
    SoakOver,
    RollbackTurnedOff,
    Audited,
    Removed,
}

/// When a rollback puts the network's state back. That also undoes what others have done to it, so it needs a reason.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum NetworkRestore {
    Certainly,
    /// The change has failed for another cause, but it may have cut the node off too.
    IfCutOff,
}

/// Whether a rollback needs a reboot of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
enum RebootBack {
    #[default]
    Unneeded,
    /// A change has been made that takes effect at the next boot.
    IfBooted,
    Needed,
    Requested,
    Done,
}

impl NotUndone {
    pub fn because(why: impl Into<String>) -> Self {
        Self { why: why.into(), output: None }
    }
}

impl Stage {
    /// The stage that follows an event, or `None` if the event ends the trial.
    pub fn after(self, event: Event) -> Option<Self> {
        use Event::*;
        use Stage::*;
        match (self, event) {
            (Unchanged | Stuck, ChangeStarted) => Some(Changed),
            (Changed, FoundHarmless) => Some(Stuck),
            (Changed, ChangesCancelled) => Some(Unchanged),
            (Changed | Stuck, Confirmed) => Some(Soaking),
            (Unchanged | Changed | Stuck | Soaking, Failed) => Some(RollingBack),
            (RollingBack, Restored) => Some(RolledBack),
            (Unchanged, Confirmed | RollbackTurnedOff | Audited | Removed)
            // Audit asks that nothing more be changed. A removed config is rolled back first.
            | (Changed, RollbackTurnedOff | Audited)
            | (Stuck, Replaced | RollbackTurnedOff | Audited | Removed)
            | (Soaking, Replaced | SoakOver | RollbackTurnedOff | Audited | Removed)
            | (RolledBack, Replaced | Retried | Audited | Removed) => None,
            _ => Some(self),
        }
    }
}

impl Trials {
    pub fn get(&self, config: &str) -> Option<&Trial> {
        self.configs.get(config)
    }

    pub fn has_begun_rollback(&self, config: &str) -> bool {
        matches!(self.stage(config), Some(Stage::RollingBack | Stage::RolledBack))
    }

    pub fn get_mut(&mut self, config: &str) -> Option<&mut Trial> {
        self.configs.get_mut(config)
    }

    pub fn stage(&self, config: &str) -> Option<Stage> {
        self.get(config).map(Trial::stage)
    }

    pub fn is_unconfirmed(&self, config: &str) -> bool {
        self.awaits_verdict(config) || self.stage(config) == Some(Stage::Stuck)
    }

    /// Whether the config is on trial, and its changes have yet to be found harmless.
    pub fn awaits_verdict(&self, config: &str) -> bool {
        matches!(self.stage(config), Some(Stage::Unchanged | Stage::Changed))
    }

    pub fn rolling_back(&self, config: &str) -> Option<&Trial> {
        self.get(config).filter(|trial| trial.stage == Stage::RollingBack)
    }

    pub fn is_rolling_back(&self, config: &str) -> bool {
        self.rolling_back(config).is_some()
    }

    /// Whether no trial can need a rollback any more.
    pub fn are_all_over(&self) -> bool {
        self.configs.values().all(|trial| trial.stage == Stage::RolledBack)
    }

    pub fn any_has_checkpoint(&self) -> bool {
        self.guarded().next().is_some()
            || self.configs.values().any(|it| matches!(it.stage, Stage::Stuck | Stage::Soaking))
    }

    /// Whether the network may be in a state that is not known to be good.
    pub fn any_may_affect_network(&self) -> bool {
        self.guarded().flat_map(|it| &it.baseline).any(|it| it.may_affect_network)
    }

    /// The trials that need the guard on the host.
    pub fn guarded(&self) -> impl Iterator<Item = &Trial> {
        self.configs.values().filter(|it| matches!(it.stage, Stage::Changed | Stage::RollingBack))
    }

    pub fn times_tried_again(&self, config: &str) -> u32 {
        let both = self.tried_again.get(config).zip(self.get(config));
        both.filter(|((id, _), trial)| *id == trial.assignment.id)
            .map_or(0, |((_, count), _)| *count)
    }

    pub fn try_again(&mut self, config: &str) {
        let count = self.times_tried_again(config) + 1;
        let id = self.get(config).map(|trial| trial.assignment.id.clone()).unwrap_or_default();
        self.tried_again.insert(config.to_owned(), (id, count));
        self.handle(config, Event::Retried);
    }

    /// Moves the config's trial to its next stage, or ends it.
    pub fn handle(&mut self, config: &str, event: Event) {
        let Some(trial) = self.configs.get_mut(config) else { return };
        if !trial.advance(event) {
            self.configs.remove(config);
            if event != Event::Retried {
                self.tried_again.remove(config);
            }
        }
    }
}

impl Trial {
    pub fn new(assignment: Assignment, previous: Assignment, deadline: Deadline) -> Self {
        Self { assignment, previous, deadline, ..Self::default() }
    }

    /// Returns false if the event ends the trial.
    fn advance(&mut self, event: Event) -> bool {
        let Some(next) = self.stage.after(event) else { return false };
        match (std::mem::replace(&mut self.stage, next), next) {
            (Stage::Changed, Stage::Unchanged) => self.reboot = RebootBack::Unneeded,
            (Stage::Changed, Stage::Stuck) => self.has_booted = false,
            (Stage::RollingBack, Stage::RolledBack) => self.checkpoint = Checkpoint::default(),
            _ => {}
        }
        true
    }

    pub fn start_change(&mut self, disruption: Option<Disruption>, now: Moment) {
        self.advance(Event::ChangeStarted);
        self.deadline.restart(now);
        self.has_disrupted |= disruption.is_some();
        if disruption == Some(Disruption::Reboot) && self.reboot == RebootBack::Unneeded {
            self.reboot = RebootBack::IfBooted;
        }
    }

    pub fn fail(&mut self, cause: ResourceReport) {
        self.advance(Event::Failed);
        self.cause = Some(cause);
    }

    pub fn request_reboot(&mut self) {
        self.reboot = RebootBack::Requested;
    }

    /// Notes that the host has booted again. The time for the confirmation starts over at `booted`.
    pub fn rebooted(&mut self, boot_id: &str, booted: Moment) {
        self.deadline = Deadline::new(boot_id, booted);
        self.has_booted |= matches!(self.stage, Stage::Changed | Stage::RollingBack);
        if self.reboot == RebootBack::Requested {
            // The packages of the kernel that was running could not be taken back before this boot.
            for restore in
                self.checkpoint.restores.iter_mut().filter(|it| it.id.kind == Kind::Package)
            {
                if std::mem::take(&mut restore.is_done) {
                    self.not_undone.remove(&restore.id.to_string());
                }
            }
        }
        self.reboot = match self.reboot {
            RebootBack::IfBooted => RebootBack::Needed,
            RebootBack::Requested => RebootBack::Done,
            other => other,
        };
    }

    pub fn stage(&self) -> Stage {
        self.stage
    }

    pub fn cause(&self) -> Option<&ResourceReport> {
        self.cause.as_ref()
    }

    pub fn has_booted(&self) -> bool {
        self.has_booted
    }

    /// How long the node may be cut off after its last change. After a reboot, only `confirmWithin` applies.
    pub fn cut_off_limit(&self) -> values::Duration {
        let within = self.confirm_within();
        if self.has_booted || within.0 < CUT_OFF_LIMIT.0 { within } else { CUT_OFF_LIMIT }
    }

    pub fn has_disrupted(&self) -> bool {
        self.has_disrupted
    }

    /// Whether the host runs with a change that only another boot takes back.
    pub fn awaits_reboot(&self) -> bool {
        matches!(self.reboot, RebootBack::Needed | RebootBack::Requested)
    }

    pub fn has_requested_reboot(&self) -> bool {
        self.reboot == RebootBack::Requested
    }

    pub fn confirm_within(&self) -> values::Duration {
        self.assignment.confirm_within.unwrap_or(Rollout::DEFAULT_CONFIRM_WITHIN)
    }

    /// While the deadline is being extended, it is stored this often, so that the guard sees that.
    pub fn heartbeat(&self) -> Duration {
        self.confirm_within().0 / 4
    }
}

#[cfg(test)]
mod tests {
    use super::{Event::*, Stage::*, *};

    #[test]
    fn every_event_in_every_stage() {
        let stages = [Unchanged, Changed, Stuck, Soaking, RollingBack, RolledBack];
        let [u, c, k, s, r, b] = stages.map(Some);
        let end = None;
        #[rustfmt::skip]
        let table = [
            (ChangeStarted,     [c,   c,   c,   s,   r, b]),
            (ChangesCancelled,  [u,   u,   k,   s,   r, b]),
            (FoundHarmless,     [u,   k,   k,   s,   r, b]),
            (Confirmed,         [end, s,   s,   s,   r, b]),
            (Failed,            [r,   r,   r,   r,   r, b]),
            (Restored,          [u,   c,   k,   s,   b, b]),
            (Replaced,          [u,   c,   end, end, r, end]),
            (Retried,           [u,   c,   k,   s,   r, end]),
            (SoakOver,          [u,   c,   k,   end, r, b]),
            (RollbackTurnedOff, [end, end, end, end, r, b]),
            (Audited,           [end, end, end, end, r, end]),
            (Removed,           [end, c,   end, end, r, end]),
        ];
        for (event, expected) in table {
            assert_eq!(stages.map(|stage| stage.after(event)), expected, "{event:?}");
        }
    }

    #[test]
    fn only_a_change_that_the_host_has_booted_with_needs_a_reboot_back() {
        type Action = fn(&mut Trial);
        let change: Action = |it| it.start_change(Some(Disruption::Reboot), Moment::default());
        let drain: Action = |it| it.start_change(Some(Disruption::Drain), Moment::default());
        let cancel: Action = |it| assert!(it.advance(ChangesCancelled));
        let boot: Action = |it| it.rebooted("next", Moment::default());
        let request: Action = Trial::request_reboot;
        let table: [(&[Action], bool); 6] = [
            (&[change], false),
            (&[drain, boot], false),
            (&[change, cancel, boot], false),
            (&[change, boot], true),
            (&[change, boot, request], true),
            (&[change, boot, request, boot, boot], false),
        ];
        for (row, (actions, expected)) in table.into_iter().enumerate() {
            let mut trial = Trial::default();
            actions.iter().for_each(|action| action(&mut trial));
            assert_eq!(trial.awaits_reboot(), expected, "row {row}");
        }
    }
}
