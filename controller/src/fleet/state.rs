//! A HostState without its bulk: no sealed keys, output, plans or history.

use std::time::Duration;

use hostconfig_crds::{
    conditions::{self, DRIFTED, HEALTHY, READY},
    host_state::{ConfigReport, HookReport, HostState, HostStateSpec, Phase},
    node_state::AgentReport,
    reason::Reason,
    reference::{Kind, ResourceId},
    seal,
};
use hostconfig_text as text;
use jiff::Timestamp;
use kube::{Resource, core::DeserializeGuard};

use super::{meta::Meta, pending::Pending, store::Cached};

#[derive(Clone, Debug, Default)]
pub struct State {
    pub meta: Meta,
    /// The UID of the Node that owns the HostState.
    pub owner: String,
    pub generation: i64,
    pub unreadable: bool,
    /// The spec, with the ciphertext of each sealed key left empty.
    pub spec: HostStateSpec,
    pub observed_generation: i64,
    pub agent: Option<AgentInfo>,
    pub reports: Vec<Report>,
    pub pending: Vec<Pending>,
    pub hook: Option<Box<HookReport>>,
}

#[derive(Clone, Debug, Default)]
pub struct AgentInfo {
    pub format: u32,
    pub public_key: String,
    /// The id of `public_key`, if there is one.
    pub recipient: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Report {
    pub config: String,
    pub id: String,
    pub phase: Phase,
    pub needs_drain: bool,
    /// The work on the node that the drain is to wait for.
    pub drain_waits_for: Option<Box<str>>,
    pub drifted: bool,
    /// Whether the agent has reported a `Drifted` condition.
    pub is_audited: bool,
    /// Whether the config was rolled back, and the node is healthy on the previous revision.
    pub is_restored: bool,
    pub enforcing: Option<String>,
    /// When the Ready condition changed, by the node's clock.
    pub transition: Timestamp,
    /// When the config last became done, held up or busy: by our clock if we saw that change happen.
    pub since: Timestamp,
    /// When an earlier report with this id was first seen done. Finishing work in a drain resets this.
    pub done_before: Option<Timestamp>,
    /// Whether an earlier report with this id asked for a drain.
    pub has_needed_drain: bool,
    /// When we first saw the failure that the report still shows.
    pub failed_at: Option<Timestamp>,
    pub cause: Option<Box<Cause>>,
}

/// The agent's explanation of why a config is not Ready.
#[derive(Clone, Debug, Default)]
pub struct Cause {
    pub resource: Option<String>,
    pub reason: String,
    pub message: String,
    /// Whether `message` already names `resource`.
    pub names_resource: bool,
}

impl State {
    /// The UID and generation that a write of the spec tests. The agent's status writes change neither.
    pub(crate) fn precondition(&self) -> (String, i64) {
        (self.meta.uid.clone(), self.generation)
    }

    pub fn summarize(object: DeserializeGuard<HostState>, now: Timestamp) -> Self {
        let metadata = object.meta();
        let owner = metadata.owner_references.iter().flatten().find(|owner| owner.kind == "Node");
        let identity = Self {
            meta: Meta::of(metadata),
            owner: owner.map(|owner| owner.uid.clone()).unwrap_or_default(),
            generation: metadata.generation.unwrap_or_default(),
            ..Self::default()
        };
        let Ok(HostState { mut spec, status, .. }) = object.0 else {
            return Self { unreadable: true, ..identity };
        };
        spec.assignments.shrink_to_fit();
        for key in spec.assignments.iter_mut().filter_map(|entry| entry.sealed_key.as_mut()) {
            key.ciphertext.0 = Vec::new();
        }
        let status = status.unwrap_or_default();
        Self {
            spec,
            observed_generation: status.observed_generation,
            agent: status.agent.map(|agent| AgentInfo {
                format: agent.format,
                recipient: agent.public_key.as_deref().map(seal::recipient_id),
                public_key: agent.public_key.unwrap_or_default(),
            }),
            reports: status.configs.iter().map(|report| Report::summarize(report, now)).collect(),
            pending: status.updates.into_iter().map(Pending::from).collect(),
            hook: status.hook.map(|HookReport { id, failure }| {
                Box::new(HookReport { id, failure: failure.map(|it| shown(&it, 768)) })
            }),
            ..identity
        }
    }
}

/// Makes an agent's text fit for a status.
fn shown(words: &str, limit: usize) -> String {
    text::head(&text::printable(words), limit)
}

impl Report {
    fn summarize(report: &ConfigReport, now: Timestamp) -> Self {
        let ready = report.condition(READY);
        let transition = ready.map(|ready| ready.last_transition_time.0);
        // The API rounds times down to a second, so the transition may have been up to a second later.
        let latest = transition.and_then(|time| time.checked_add(Duration::from_secs(1)).ok());
        let at_fault = report.resources.iter().find(|resource| !resource.ready);
        Self {
            config: report.name.clone(),
            id: report.id.clone(),
            phase: report.phase,
            needs_drain: report.needs_drain(),
            drain_waits_for: report.drain_waits_for.as_ref().map(|it| shown(it, 256).into()),
            drifted: report.has_drifted(),
            is_audited: report.condition(DRIFTED).is_some(),
            is_restored: conditions::is_true(&report.conditions, HEALTHY) && report.needs.is_none(),
            enforcing: report.enforcing.clone(),
            transition: transition.unwrap_or_default(),
            since: latest.map_or(now, |latest| latest.min(now)),
            done_before: None,
            has_needed_drain: false,
            failed_at: None,
            cause: ready.filter(|ready| ready.status != "True").map(|ready| {
                Box::new(Cause {
                    resource: at_fault.map(|resource| shown(&resource.resource, 256)),
                    reason: shown(&ready.reason, 64),
                    message: shown(&ready.message, 768),
                    // The agent quotes a resource that caused a rollback, or whose reason is the config's.
                    names_resource: is_rollback(&ready.reason)
                        || at_fault.is_some_and(|it| it.reason == ready.reason),
                })
            }),
        }
    }

    pub fn is_rolled_back(&self) -> bool {
        self.cause.as_ref().is_some_and(|cause| is_rollback(&cause.reason))
    }

    /// Whether the agent has begun the entry again after a rollback, as it does after an outage of the API server.
    fn starts_over(&self, previous: &Self) -> bool {
        previous.is_rolled_back() && !self.is_rolled_back()
    }

    pub fn is_done(&self) -> bool {
        matches!(self.phase, Phase::Ready | Phase::Removed) && !self.needs_drain
    }

    pub(crate) fn is_failing(&self) -> bool {
        matches!(self.phase, Phase::Retrying | Phase::Failed)
    }

    /// Whether something that should run on the node does not. A resource that can't be applied is no harm.
    pub(crate) fn shows_harm(&self) -> bool {
        let resource = self.cause.as_ref().and_then(|cause| cause.resource.as_ref());
        let is_harm = self.is_rolled_back()
            || self.has_reason(Reason::NodeUnhealthy)
            || self.is_caused_by(Kind::Service)
            || resource.is_some_and(|it| it.starts_with("healthCheck:"));
        self.is_failing() && !self.is_restored && is_harm
    }

    /// Whether the config is in order, except that updates or the host's own reboot wait for a drain.
    pub(crate) fn awaits_patching(&self) -> bool {
        self.phase == Phase::Waiting
            && self.has_reason(Reason::WaitingForDrain)
            && (self.is_caused_by(Kind::Updates) || self.is_caused_by(Kind::Reboot))
    }

    /// When the work for this id first ended, even if the config has failed since.
    pub(crate) fn first_done(&self) -> Option<Timestamp> {
        self.done_before.or(self.is_done().then_some(self.since))
    }

    pub(crate) fn is_caused_by(&self, kind: Kind) -> bool {
        let resource = self.cause.as_ref().and_then(|cause| cause.resource.as_ref());
        resource.is_some_and(|it| it.parse().is_ok_and(|id: ResourceId| id.kind == kind))
    }

    fn continues(&self, previous: &Self) -> bool {
        let held_up = |report: &Self| matches!(report.phase, Phase::Paused | Phase::Conflict);
        self.id == previous.id
            && self.is_done() == previous.is_done()
            && !self.starts_over(previous)
            && held_up(self) == held_up(previous)
            && (!self.is_done() || self.transition == previous.transition)
    }
}

fn is_rollback(reason: &str) -> bool {
    [Reason::RollingBack, Reason::RolledBack].map(Reason::as_str).contains(&reason)
}

impl AgentReport for Report {
    fn config(&self) -> &str {
        &self.config
    }

    fn id(&self) -> &str {
        &self.id
    }

    fn needs_drain(&self) -> bool {
        self.needs_drain
    }

    fn has_drifted(&self) -> bool {
        self.drifted
    }

    fn has_reason(&self, reason: Reason) -> bool {
        self.cause.as_ref().is_some_and(|cause| cause.reason == reason.as_str())
    }
}

impl Cached for State {
    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn inherit(&mut self, previous: &Self, now: Timestamp) -> bool {
        for report in &mut self.reports {
            let earlier = previous.reports.iter().find(|earlier| report.continues(earlier));
            report.since = earlier.map_or(now, |earlier| earlier.since);
            let same_id = previous.reports.iter().find(|earlier| earlier.id == report.id);
            let failed_at = same_id.and_then(|earlier| earlier.failed_at).unwrap_or(now);
            report.failed_at = report.is_failing().then_some(failed_at);
            if let Some(earlier) = same_id {
                let was_drained = earlier.needs_drain && report.is_done();
                let is_new_work = was_drained || report.starts_over(earlier);
                report.done_before = if is_new_work { None } else { earlier.first_done() };
                report.has_needed_drain = earlier.has_needed_drain || earlier.needs_drain;
            }
        }
        true
    }
}
