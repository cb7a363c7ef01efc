//! The engine as the pod's second process. It talks to the first over a socket, and ends with it.

use std::{
    convert::Infallible,
    io::{BufRead, BufReader, Write},
    os::{fd::AsFd, unix::net::UnixStream},
    sync::mpsc::{Receiver, SyncSender},
    time::{Duration, Instant},
};

use super::{Engine, Event, Settings};
use crate::{
    host::namespaces,
    problem::{Doing, Problem},
    protocol::{FromEngine, Report, ToEngine},
    store::Store,
};

const REOPEN_DELAY: Duration = Duration::from_secs(2);

pub fn serve(node_name: String) -> Result<Infallible, Problem> {
    namespaces::enter()?;
    let socket =
        UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned().doing("use", "the socket")?);
    let (sender, inbox) = super::channel();
    listen(socket.try_clone().doing("use", "the socket")?, sender.clone());
    let mut link = Link { socket, last: None };

    let (store, held_back) = open_store(&mut link, &inbox)?;
    let public_key = Some(store.key.public());
    let socket = link.socket.try_clone().doing("use", "the socket")?;
    // If the socket is broken, the next report ends the process.
    let ask = Box::new(move |question| drop(send(&socket, &FromEngine::Question(question))));
    let settings =
        Settings { node_name, in_cluster: true, watch: true, depends_on: Default::default(), ask };
    let mut engine = Engine::new(settings, store, (sender, inbox))?;
    held_back.into_iter().for_each(|message| engine.receive(message));
    loop {
        engine.tick();
        link.report(Report { public_key: public_key.clone(), ..engine.report() })?;

        engine.wait();
    }
}

/// Says why the store can't be opened for as long as that lasts, and keeps the orders meanwhile.
fn open_store(link: &mut Link, inbox: &Receiver<Event>) -> Result<(Store, Vec<ToEngine>), Problem> {
    let (mut held_back, mut generation) = (Vec::new(), None);
    loop {
        let problem = match Store::open_local() {
            Ok(store) => return Ok((store, held_back)),
            Err(problem) => problem,
        };
        if link.last.as_ref().is_none_or(|last| last.problem.as_ref() != Some(&problem)) {
            tracing::error!(reason = problem.reason.as_str(), "{problem}");
        }
        link.report(Report { generation, problem: Some(problem), ..Report::default() })?;
        let deadline = Instant::now() + REOPEN_DELAY;
        while let Ok(Event::Driver(message)) =
            inbox.recv_timeout(deadline.saturating_duration_since(Instant::now()))
        {
            if let ToEngine::Orders { generation: latest, .. } = &message {
                generation = Some(*latest);
                held_back.retain(|held| matches!(held, ToEngine::Revision { .. }));
            }
            held_back.push(message);
        }
    }
}

/// Every change is recorded before it is made, so ending at any moment is safe.
fn listen(socket: UnixStream, sender: SyncSender<Event>) {
    std::thread::spawn(move || {
        for line in BufReader::new(socket).lines().map_while(Result::ok) {
            let Ok(message) = serde_json::from_str(&line) else { break };
            if sender.send(Event::Driver(message)).is_err() {
                break;
            }
        }
        std::process::exit(0);
    });
}

struct Link {
    socket: UnixStream,
    last: Option<Report>,
}

impl Link {
    fn report(&mut self, report: Report) -> Result<(), Problem> {
        if self.last.as_ref() != Some(&report) {
            send(&self.socket, &FromEngine::Report(Box::new(report.clone())))?;
            self.last = Some(report);
        }
        Ok(())
    }
}

fn send(mut socket: &UnixStream, message: &FromEngine) -> Result<(), Problem> {
    let mut line = serde_json::to_vec(message).doing("encode", "a report")?;
    line.push(b'\n');
    socket.write_all(&line).doing("write to", "the socket")
}
