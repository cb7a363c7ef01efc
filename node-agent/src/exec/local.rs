//! The engine's loop on this machine.

use std::{future::poll_fn, rc::Rc, time::Duration};

use futures::future::OptionFuture;
use tokio::{
    sync::mpsc::{Receiver, Sender, channel},
    task::{LocalSet, coop, spawn_local},
};

use super::{
    engine::{Engine, Output},
    retained::RetainedFilter,
    watching::{Event, Watching},
    world::World,
};
use crate::{
    clock,
    host::local::{Local, heap, jobs},
    model::{Doing, Problem},
    plan::{Input, Mode},
    store::Store,
};

/// How many events are taken before slow work gets its turn.
const EVENTS_AT_ONCE: usize = 256;
/// After being idle for this long, the engine gives its freed memory back to the system.
const REST: Duration = Duration::from_millis(500);

/// The engine's queue of events. It is bounded, so that a flood of events waits at its source.
pub struct Inbox {
    pub sender: Sender<Event>,
    pub receiver: Receiver<Event>,
}

pub struct LocalEngine {
    pub engine: Engine,
    inbox: Inbox,
    watching: Option<Watching>,
    retained: RetainedFilter,
    /// A revision has been loaded since memory was last given back. Loading takes far more memory than keeping it.
    has_loaded: bool,
}

pub fn block_on<T>(future: impl Future<Output = T>) -> Result<T, Problem> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    Ok(LocalSet::new().block_on(&runtime.doing("start", "the event loop")?, future))
}

impl Default for Inbox {
    fn default() -> Self {
        let (sender, receiver) = channel(64);
        Self { sender, receiver }
    }
}

impl LocalEngine {
    pub async fn start(
        node_name: String,
        mode: Mode,
        store: Store,
        inbox: Inbox,
    ) -> Result<Self, Problem> {
        let host = Rc::new(Local::open(crate::packages::detect));
        let world = World::new(node_name, host.clone(), store);
        if world.store.is_writable() {
            let is_wanted =
                |job: &str| world.store.records.borrow().journal.jobs().any(|(it, _)| it == job);
            let sweep = jobs::sweep(&host.systemd, is_wanted);
            if mode.watches() {
                spawn_local(sweep);
            } else {
                sweep.await;
            }
        }
        let start = || Watching::start(host.clone(), world.store.identity_file(), &inbox.sender);
        let watching = mode.watches().then(start).transpose()?;
        let engine = Engine::new(mode, host.first_facts.clone(), world);
        Ok(Self {
            retained: RetainedFilter::new(engine.world.clone(), watching.is_some()),
            engine,
            inbox,
            watching,
            has_loaded: false,
        })
    }

    /// Runs the engine until it has an output for its driver.
    pub async fn next(&mut self) -> Output {
        loop {
            match (self.engine.outputs.pop_front(), &mut self.watching) {
                (Some(Output::Watch(watches)), Some(watching)) => {
                    watching.watch(&watches);
                    self.has_loaded = true;
                }
                (Some(Output::RenewWatches), Some(watching)) => watching.renew(),
                (Some(Output::Report { mut report, is_working }), _) => {
                    self.retained.apply(&mut report.retained).await;
                    return Output::Report { report, is_working };
                }
                (Some(output), _) => return output,
                (None, _) => self.turn().await,
            }
        }
    }

    async fn turn(&mut self) {
        // Yield to tokio now and then, or work that never waits would keep timers and sockets from being polled.
        coop::consume_budget().await;
        let left = self.engine.wake.map_or(Duration::MAX, |wake| wake.since(clock::moment()));
        let rest = async {
            tokio::time::sleep(REST).await;
            heap::trim();
        };
        // The branches are tried in random order, so that none starves the others.
        let mut events = Vec::new();
        tokio::select! {
            () = poll_fn(|context| self.engine.poll(context)) => {}
            Some(changes) = OptionFuture::from(self.watching.as_mut().map(Watching::file_changes)) => {
                self.engine.feed(Input::HostChanged(changes));
            }
            _ = self.inbox.receiver.recv_many(&mut events, EVENTS_AT_ONCE) => self.take(events),
            () = async { if !left.is_zero() { tokio::time::sleep(left).await } } => self.engine.feed(Input::Timer),
            () = self.retained.changed() => self.engine.feed(Input::Timer),
            () = rest, if self.has_loaded => self.has_loaded = false,
        }
    }

    fn take(&mut self, events: Vec<Event>) {
        let (mut messages, mut changes) = (Vec::new(), Vec::new());
        for event in events {
            match (event, &mut self.watching) {
                (Event::Driver(message), _) => messages.push(message),
                (event, Some(watching)) => changes.extend(watching.interpret(event)),
                (_, None) => {}
            }
        }
        messages.into_iter().for_each(|message| self.engine.receive(message));
        if !changes.is_empty() {
            self.engine.feed(Input::HostChanged(changes));
        }
    }
}
