//! Every decision of the engine. The planner does no I/O and reads no clock. It is told what has
//! happened, and answers with what to do.
//!
//! Each folder is one part, and owns its state. Only this file sees all of the parts, and decides their order.

mod configs;
mod context;
mod converge;
mod effect;
mod findings;
mod input;
mod loading;
mod mode;
mod node;
mod ownership;
mod rollback;
mod status;
mod sync;
mod undo;

use hostconfig_crds::host_state::{EVERY_CONFIG, HostStateSpec};
use hostconfig_text::Redactor;

use self::{
    configs::{Config, Configs},
    context::{Context, Scheduler},
    converge::{Converge, Watchers, dry_run, probes},
    loading::{Loader, preconditions},
    node::Node,
    ownership::Conflicts,
    rollback::Rollbacks,
    status::{Reporter, View},
    sync::Syncing,
};
pub use self::{
    effect::{
        Arming, Changed, Check, CheckItem, Effect, Log, Probe, SaveNetwork, Ticket, Triggers, Work,
    },
    input::{Checked, CheckedItem, Done, HostChange, Input, RenderedRevision},
    mode::Mode,
    undo::would_harm_or_never_work,
};
use crate::{
    kinds::Scanned,
    model::{Facts, Now, Records, protocol::Report},
};

pub struct Planner {
    mode: Mode,
    scheduler: Scheduler,
    state: State,
}

#[derive(Default)]
struct State {
    configs: Configs,
    node: Node,
    loader: Loader,
    watchers: Watchers,
    conflicts: Conflicts,
    converge: Converge,
    rollbacks: Rollbacks,
    syncing: Syncing,
    reporter: Reporter,
}

impl Planner {
    pub fn new(mode: Mode, facts: Facts, now: Now) -> Self {
        let state = State { node: Node::new(facts, now.moment), ..State::default() };
        Self { mode, scheduler: Scheduler::default(), state }
    }

    /// Takes one input, and starts whatever can be started.
    pub fn step(
        &mut self,
        input: Input,
        records: &mut Records,
        redactor: &Redactor,
        now: Now,
    ) -> Vec<Effect> {
        let (state, is_synced) = (&mut self.state, matches!(input, Input::Synced(_)));
        let mut cx = Context::new(&self.mode, records, redactor, &mut self.scheduler, now);
        let is_event = matches!(
            input,
            Input::Spec { .. }
                | Input::Offline
                | Input::Freeze
                | Input::HostChanged(_)
                | Input::Timer
        );
        if !state.take(&mut cx, input) {
            return Vec::new();
        }
        if is_event {
            state.node.jobs.request_poll();
        }
        if state.syncing.damage().is_none() {
            // After an event the jobs are polled first. After a poll the configs go first, or a flood of events would starve them.
            if is_event {
                state.poll_jobs(&mut cx);
            }
            if state.node.spec.get().is_some() {
                state.advance(&mut cx);
                state.poll_jobs(&mut cx);
            }
            state.node.jobs.schedule_poll(&mut cx);
        }
        cx.cancel_unwanted_work();
        if is_synced {
            state.report(&mut cx);
        } else {
            let has_staged_changes = !state.converge.batches().is_empty();
            state.syncing.request(&mut cx, state.node.is_reading(), has_staged_changes);
        }
        cx.finish()
    }
}

impl State {
    /// Passes the input to the part that it is for. Returns false if it concerns no part.
    fn take(&mut self, cx: &mut Context, input: Input) -> bool {
        let Self { configs, node, .. } = self;
        match input {
            Input::Spec { generation, spec } => node.receive(Some(generation), spec),
            Input::Offline => {
                node.receive(node.spec.generation(), node.spec.current_or_stored(cx.records))
            }
            Input::Freeze => {
                let (paused, spec) =
                    (vec![EVERY_CONFIG.to_owned()], node.spec.current_or_stored(cx.records));
                node.receive(
                    None,
                    HostStateSpec { paused, drain: None, hooks: Vec::new(), ..spec },
                );
            }
            Input::Grant(grant) => {
                node.grant.update(Some(grant));
                configs.walk_all();
            }
            Input::KubeletRenewed(renewed) => node.units.lease_read(renewed),
            Input::Contact(contact) => self.rollbacks.contact.answered(contact),
            Input::HostChanged(changes) => {
                let taken = changes.iter().filter(|it| self.watchers.take(cx, configs, node, it));
                return taken.count() > 0;
            }
            Input::Timer => {
                cx.timer_fired();
                configs.walk_all();
            }
            Input::Node { paused, names, facts } => {
                if node.host.update(paused, names, facts) {
                    self.conflicts.invalidate();
                }
            }
            Input::PackageLock(holder) => {
                node.package_lock.update(holder, cx.now.moment);
                configs.walk_all();
            }
            Input::Synced(result) => {
                if self.syncing.finished(cx, result) {
                    configs.iter_mut().for_each(|config| config.retry_now(cx.now, |_| true));
                }
            }
            Input::Done(ticket, _) if !cx.is_running(ticket) => return false,
            Input::Done(ticket, done) => self.take_answer(cx, ticket, done),
        }
        true
    }

    fn take_answer(&mut self, cx: &mut Context, ticket: Ticket, mut done: Done) {
        let Self { configs, node, converge, rollbacks, .. } = self;
        // A batch keeps its ticket from its staging to its commit.
        if !matches!(done, Done::Staged(_)) {
            cx.work_ended(ticket);
        }
        findings::mask_answer(cx.redactor, &mut done);
        match done {
            Done::JobsPolled { any_job_ended, is_stopping } => {
                let was_exclusive = node.jobs.polled(cx.records, cx.now.moment);
                node.reboot.shutdown_polled(cx, is_stopping);
                if any_job_ended {
                    node.host.invalidate();
                    converge::job_ended(cx, configs, was_exclusive);
                }
            }
            Done::FoundCriticalUnits(critical) => {
                node.units.found(cx, *critical);
                configs.walk_all();
            }
            Done::Rendered(result) => {
                loading::rendered(configs, ticket, result);
                node.host.invalidate();
            }
            Done::Checked(checked) => converge.pass(cx, configs, node).checked(ticket, checked),
            Done::Staged(results) => converge.pass(cx, configs, node).staged(ticket, results),
            Done::Committed(outcomes) => {
                converge.pass(cx, configs, node).committed(ticket, outcomes)
            }
            Done::Health(result) => probes::health_checked(cx, configs, ticket, result),
            Done::Asserted(result) => {
                preconditions::finished(cx, configs, node, ticket, &result);
                // A job that has started meanwhile may have been half way through a change, so the result is dropped.
                let is_valid = !node.jobs.has_exclusive(cx.records);
                probes::asserted(configs, ticket, is_valid.then_some(result));
            }
            Done::DaemonReloaded(result) => {
                node.daemon_reload.finished(result.is_ok(), cx.now.moment)
            }
            Done::Rebooted(result) => node.reboot.requested(result, cx.now.moment),
            Done::Scanned(Scanned { mut report, failure, refreshed }) => {
                let describe = |problem| findings::scan_failure(cx.redactor, &problem);
                report.problem = report.problem.or(failure.map(describe));
                let refreshed = refreshed.map(|result| result.map_err(describe));
                node.scans.finished(cx, report, refreshed);
            }
            Done::HookRan(result) => {
                node.hooks.finished(result.err().map(|it| findings::hook_failure(cx.redactor, &it)))
            }
            Done::ComponentsRead(reading) => {
                rollbacks.components_read(cx, configs, ticket, reading)
            }
            Done::NetworkSaved => {}
            Done::NetworkRestored(tables) => {
                rollbacks.network_restored(cx, configs, ticket, &tables)
            }
            Done::Armed(result, units) => {
                if let Some((config, problem)) = rollbacks.guard.armed(cx, configs, result, units) {
                    converge.pass(cx, configs, node).fail_gathered(&config, &problem);
                }
            }
            Done::Disarmed(result) => rollbacks.guard.disarmed(cx, result),
            Done::Diagnosed(down) => rollbacks.diagnosed(cx, configs, ticket, &down),
        }
    }

    fn poll_jobs(&mut self, cx: &mut Context) {
        // A job that is still being started would be taken for one that never started.
        if !self.converge.batches().is_starting_job() {
            let ask_shutdown = cx.mode.in_cluster() && !self.node.reboot.is_shutdown_known();
            self.node.jobs.poll_if_wanted(cx, ask_shutdown);
        }
    }

    fn advance(&mut self, cx: &mut Context) {
        if self.node.jobs.is_poll_awaited(cx) || self.node.reboot.is_going_down(cx) {
            return;
        }
        converge::recheck_if_due(cx, &mut self.configs, &mut self.node);
        let is_loaded = self.loader.advance(cx, &mut self.configs, &mut self.node);
        self.update_indexes(cx);
        if !is_loaded {
            return;
        }
        self.loader.stop_deleted_script(cx, &self.configs, &self.node);
        // A trial that has failed is rolled back before a newer revision can join it.
        self.rollbacks.review(cx, &mut self.configs, &mut self.node, self.converge.batches());
        self.start_candidates(cx);
        // The end of one config's walk can be what another config's candidate is waiting for.
        loop {
            self.update_indexes(cx);
            self.converge.pass(cx, &mut self.configs, &mut self.node).advance();
            if !self.start_candidates(cx) {
                break;
            }
        }
        let Self { configs, node, converge, rollbacks, .. } = self;
        rollbacks.review(cx, configs, node, converge.batches());
        if let Some((config, problem)) = rollbacks.advance(cx, configs, node, converge.batches()) {
            converge.pass(cx, configs, node).fail_gathered(&config, &problem);
            cx.wake_in(std::time::Duration::ZERO);
        }
        node.advance(cx, configs, converge.batches().activity());
        probes::start_assertions(cx, configs, node);
        ownership::removal::note_finished(cx.records, configs);
        self.update_indexes(cx);
    }

    /// Puts candidates in force, and runs the audits. Returns true if any candidate was put in force.
    fn start_candidates(&mut self, cx: &mut Context) -> bool {
        let Self { configs, node, converge, rollbacks, .. } = self;
        // A check must know which files kubelet and the runtime read.
        if node.units.is_searching() {
            return false;
        }
        // A single run finishes its walks first, so that its audits see the changes whatever the timing.
        if !cx.mode.watches() && configs.is_walking() {
            return false;
        }
        let is_busy = |it: &Config| {
            converge.batches().is_committing_for(it) || rollbacks.is_diagnosing(&it.name)
        };
        if loading::activate_all(cx, configs, node, &is_busy) {
            return true;
        }
        for name in configs.names_where(|config| config.is_audit() && !config.paused) {
            preconditions::advance(cx, &mut configs[&*name], node);
            dry_run::advance(cx, configs, node.host.names(), &name);
        }
        loading::activate_all(cx, configs, node, &is_busy)
    }

    fn update_indexes(&mut self, cx: &mut Context) {
        if self.watchers.refresh(cx, &mut self.configs, &self.node) {
            self.conflicts.invalidate();
        }
        if self.node.host.is_current() {
            self.conflicts.mark_if_stale(cx, &mut self.configs, self.node.host.names());
        }
    }

    /// A single run reports only once it has no work left.
    fn report(&mut self, cx: &mut Context) {
        let is_working = self.is_working(cx);
        if is_working && !cx.mode.watches() {
            return;
        }
        let Self { configs, node, converge, rollbacks, .. } = self;
        let queue_head =
            node.jobs.exclusive(cx.records).or_else(|| converge.batches().describe_first(configs));
        let report = self.reporter.report(&View { cx, configs, node, rollbacks, queue_head });
        let problem = self.syncing.damage().cloned();
        // A spec that arrives during a shutdown is not followed, and must not be answered, or the node would be uncordoned.
        let is_answered = self.loader.has_followed(configs, node) || problem.is_some();
        let generation = if is_answered { node.spec.generation() } else { None };
        let report =
            Box::new(Report { generation, problem, repairs: converge.repairs(), ..report });
        cx.emit(Effect::Report { report, is_working });
    }

    /// Whether the engine would get further if it were only given time. Failures and background scripts don't count.
    fn is_working(&self, cx: &Context) -> bool {
        let has_job = !cx.mode.is_read_only() && self.node.jobs.has_exclusive(cx.records);
        let is_waiting = cx.running_since().next().is_some() || self.node.is_reading() || has_job;
        self.syncing.damage().is_none()
            && (is_waiting || self.configs.iter().any(Config::is_working))
    }
}
