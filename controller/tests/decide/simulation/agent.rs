//! Stand-in agents. A revision's name says whether it fails and whether it needs a reboot. If the name ends in 0,
//! a failure kills a service, and the agent rolls a bad revision back unless it is told to halt.

use std::collections::{BTreeMap, BTreeSet};

use hostconfig_controller::fleet::{Report, State};
use hostconfig_crds::{host_config::Mode, host_state::Phase};

use super::world::World;
use crate::objects::{agent, cause, entries};

#[derive(Default)]
pub struct Machine {
    pub dead: bool,
    /// A fault from outside fails whatever it enforces.
    pub outage: bool,
    /// Steps until it is up again.
    pub rebooting: u8,
    /// The revision in force, by config.
    pub applied: BTreeMap<String, String>,
    /// The ids that it has begun.
    begun: BTreeSet<String>,
    /// It has more to do without being told.
    pub busy: bool,
}

impl Machine {
    fn step(&mut self, state: &State) -> Vec<Report> {
        let spec = &state.spec;
        self.busy = false;
        let mut answer = |(config, id, revision): (&String, &String, Option<&String>)| {
            let assignment = spec.assignments.iter().find(|it| it.id == *id);
            let suspended = assignment.is_some_and(|it| it.suspend)
                || spec.removals.iter().any(|it| it.id == *id && it.suspend);
            let granted = spec.drain.iter().any(|it| it.granted && it.assignments.contains(id));
            let (phase, needs_drain) = if suspended || !spec.paused.is_empty() {
                (Phase::Paused, false)
            } else if assignment.is_some_and(|it| it.mode == Mode::Audit) {
                (Phase::Ready, false)
            } else {
                self.work(config, id, revision, granted)
            };
            let is_bad = phase == Phase::Failed && revision.is_some_and(|it| it.contains("bad"));
            let is_harm = phase == Phase::Failed && revision.is_some_and(|it| it.ends_with('0'));
            let is_restored =
                is_bad && is_harm && assignment.is_some_and(|it| it.confirm_within.is_some());
            let reason = match (is_restored, is_harm) {
                (true, _) => "RolledBack",
                (false, true) => "UnitFailed",
                (false, false) => "PackageNotFound",
            };
            Report {
                config: config.clone(),
                id: id.clone(),
                phase,
                needs_drain: needs_drain && !is_restored,
                is_restored,
                cause: (phase == Phase::Failed).then(|| cause(reason)),
                ..Report::default()
            }
        };
        entries(spec).map(&mut answer).collect()
    }

    fn work(
        &mut self,
        config: &str,
        id: &str,
        revision: Option<&String>,
        granted: bool,
    ) -> (Phase, bool) {
        let applied = self.applied.get(config);
        let reboots = revision.or(applied).is_some_and(|name| name.contains("reboot"));
        if applied == revision {
            return match revision {
                Some(name) if name.contains("bad") => (Phase::Failed, reboots),
                Some(_) if self.outage => (Phase::Failed, false),
                Some(_) => (Phase::Ready, false),
                None => (Phase::Removed, false),
            };
        } else if reboots && !granted {
            return (Phase::Waiting, true);
        }
        self.busy = true;
        if !self.begun.insert(id.to_owned()) || reboots {
            self.applied.remove(config);
            self.applied.extend(revision.map(|name| (config.to_owned(), name.clone())));
            self.rebooting = self.rebooting.max(2 * u8::from(reboots));
        }
        (Phase::Applying, reboots)
    }
}

impl World {
    pub fn run_agents(&mut self, mut acts: impl FnMut() -> bool) {
        let names: Vec<String> = self.machines.keys().filter(|_| acts()).cloned().collect();
        names.iter().for_each(|name| self.run_agent(name));
    }

    pub fn agents_are_idle(&self) -> bool {
        self.machines.values().all(|machine| !machine.busy && machine.rebooting == 0)
    }

    fn run_agent(&mut self, name: &str) {
        let Some(machine) = self.machines.get_mut(name) else { return };
        machine.rebooting = machine.rebooting.saturating_sub(1);
        let (up, now) = (!machine.dead && machine.rebooting == 0, self.now);
        let state = self.states.items.get(name).filter(|_| up);
        if let Some(state) =
            state.filter(|it| machine.busy || it.observed_generation != it.generation)
        {
            let reports = machine.step(state);
            let reports =
                reports.into_iter().map(|report| Report { since: now, ..report }).collect();
            let observed_generation = state.generation;
            let mut state = State { reports, observed_generation, agent: agent(), ..state.clone() };
            state.meta.version = self.next_version();
            for report in &state.reports {
                self.log(format_args!("{name} reports {} {:?}", report.id, report.phase));
            }
            self.oracle.note_reports(&state.reports);
            state.hook = self.run_hook(name, false).map(Box::new);
            self.states.put(name, state);
        }
        if self.nodes.items[name].ready != up {
            self.log(format_args!("{name} is up: {up}"));
            self.oracle.have_been_down.insert(name.to_owned());
            self.edit_node(name, |node| (node.ready, node.ready_changed) = (up, now));
        }
    }
}
