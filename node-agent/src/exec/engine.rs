//! The planner, joined to a host and a store. The engine neither sleeps nor listens by itself, so that a test
//! can drive it just as the agent does.

use std::{
    collections::VecDeque,
    rc::Rc,
    task::{Context, Poll},
};

use hostconfig_crds::{reference::Kind, revision::Revision};

use super::{log, lookups::software, work, world::World};
use crate::{
    host::Later,
    kinds::{self, Describe, Watch},
    model::{
        Facts, Moment, Problem,
        protocol::{Question, Report, ToEngine},
    },
    plan::{Changed, Effect, Input, Log, Mode, Planner, Ticket},
};

pub struct Engine {
    planner: Planner,
    pub(super) world: Rc<World>,
    /// The slow work that is running, oldest first.
    tasks: Vec<(Option<Ticket>, Later<'static, Option<Input>>)>,
    /// When the driver is to feed the engine [`Input::Timer`].
    pub wake: Option<Moment>,
    /// The driver must take these before it calls [`Self::poll`] again.
    pub outputs: VecDeque<Output>,
}

/// What the engine asks of whoever drives it.
pub enum Output {
    /// `is_working` is true while the engine would get further if it were only given time.
    Report {
        report: Box<Report>,
        is_working: bool,
    },
    Changed(Changed),
    Ask(Question),
    Pong,
    /// Replace all watches with these.
    Watch(Vec<Watch>),
    /// Set the watches up again, since a path may lead elsewhere now without any event having said so.
    RenewWatches,
    /// The guard's process is to end. The result is that of its last sync.
    StandDown(Result<(), Problem>),
}

impl Engine {
    pub fn new(mode: Mode, facts: Facts, world: World) -> Self {
        Self {
            planner: Planner::new(mode, facts, world.host.now()),
            world: Rc::new(world),
            tasks: Vec::new(),
            wake: None,
            outputs: VecDeque::new(),
        }
    }

    pub fn give_revision(&mut self, name: String, revision: Revision) {
        self.world.revisions.borrow_mut().given.insert(name, revision.into());
    }

    pub fn receive(&mut self, message: ToEngine) {
        let input = match message {
            ToEngine::Ping => return self.outputs.push_back(Output::Pong),
            ToEngine::Revision { name, data } => {
                self.world.revisions.borrow_mut().received.insert(name, data);
                return;
            }
            ToEngine::Spec { generation, spec } => {
                let spec = *spec;
                self.world.revisions.borrow_mut().keep_only(&spec);
                self.world.secrets.borrow_mut().follow(&spec);
                Input::Spec { generation, spec }
            }
            ToEngine::Offline => Input::Offline,
            ToEngine::Freeze => Input::Freeze,
            ToEngine::Grant(grant) => Input::Grant(grant),
            ToEngine::Contact(contact) => Input::Contact(contact),
            ToEngine::KubeletRenewed(renewed) => Input::KubeletRenewed(renewed),
        };
        self.feed(input);
    }

    /// Does all that follows from the input at once. Slow work is only begun by [`Self::poll`].
    pub fn feed(&mut self, input: Input) {
        let mut inputs = VecDeque::from([input]);
        while let Some(input) = inputs.pop_front() {
            let World { host, store, secrets, .. } = &*self.world;
            let redactor = secrets.borrow_mut().redactor();
            let effects =
                self.planner.step(input, &mut store.records.borrow_mut(), &redactor, host.now());
            inputs.extend(effects.into_iter().filter_map(|effect| self.execute(effect)));
        }
    }

    /// Returns `Ready` when one piece of slow work has ended. The planner gets its result before any other work goes on.
    pub fn poll(&mut self, context: &mut Context<'_>) -> Poll<()> {
        for at in 0..self.tasks.len() {
            if let Poll::Ready(input) = self.tasks[at].1.as_mut().poll(context) {
                drop(self.tasks.remove(at));
                if let Some(input) = input {
                    self.feed(input);
                }
                return Poll::Ready(());
            }
        }
        Poll::Pending
    }

    /// Returns the input that answers the effect, if the answer is there at once.
    fn execute(&mut self, effect: Effect) -> Option<Input> {
        let world = self.world.clone();
        match effect {
            Effect::Start(ticket, work) => {
                let task = async move {
                    Some(Input::Done(ticket, work::perform(&world, ticket, work).await))
                };
                self.tasks.push((Some(ticket), Box::pin(task)));
            }
            Effect::Cancel(ticket) => {
                self.tasks.retain(|(it, _)| *it != Some(ticket));
                world.stagings.borrow_mut().remove(&ticket);
            }
            Effect::StopJob(job) => {
                let task = async move {
                    world.host.stop_job(&job).await;
                    None
                };
                self.tasks.push((None, Box::pin(task)));
            }
            Effect::ReadNode { names, recheck } => {
                if recheck {
                    world.host.forget_accounts(true);
                    self.outputs.push_back(Output::RenewWatches);
                }
                // The next recheck takes up what this finds, so that no reading waits for the runtime.
                if recheck && world.software_in_use.borrow().is_some() {
                    let world = world.clone();
                    let task = async move {
                        let _ = software::refresh(&world).await;
                        None
                    };
                    self.tasks.push((None, Box::pin(task)));
                }
                let (paused, names) = (world.paused_by_file(), world.host.names(&names));
                return Some(Input::Node {
                    paused,
                    names,
                    facts: recheck.then(|| software::facts(&world)),
                });
            }
            Effect::ReadPackageLock => {
                return Some(Input::PackageLock(world.host.package_lock_holder()));
            }
            Effect::Sync { collect_garbage } => {
                return Some(Input::Synced(world.sync(collect_garbage)));
            }
            Effect::Track { watches, declarations, in_force } => {
                *world.in_progress.get() = declarations;
                let in_force: Vec<&dyn Describe> = in_force.iter().map(|it| &*it.desired).collect();
                Kind::RECORDED
                    .iter()
                    .for_each(|it| kinds::of(*it).keep_only(&in_force, &world.in_progress));
                self.outputs.push_back(Output::Watch(watches));
            }
            Effect::Ask(question) => self.outputs.push_back(Output::Ask(question)),
            Effect::Report { mut report, is_working } => {
                world.callers.borrow_mut().seal_outputs(&mut report);
                self.outputs.push_back(Output::Report { report, is_working })
            }
            Effect::Log(entry) => {
                log::write(&entry);
                if let Log::Changed { change, .. } = entry {
                    self.outputs.push_back(Output::Changed(change));
                }
            }
            Effect::Journal(change) => world.host.log_change(&change),
            Effect::KeepOutput { path, output } => {
                let kept = world
                    .store
                    .make_folders()
                    .and_then(|()| world.host.keep_output(path.as_ref(), &output));
                kept.unwrap_or_else(|problem| tracing::warn!("the output is lost: {problem}"));
            }
            Effect::ReleaseReserve => world.host.release_reserve(),
            Effect::StandDown => self.outputs.push_back(Output::StandDown(world.sync(true))),
            Effect::WakeAt(time) => self.wake = time,
        }
        None
    }
}
