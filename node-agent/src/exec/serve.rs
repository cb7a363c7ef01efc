//! The engine as the pod's second process. It talks to the first process over a socket, and ends when that does.

use std::{
    convert::Infallible,
    io::{BufRead, BufReader, Write},
    os::{fd::AsFd, unix::net::UnixStream},
    time::Duration,
};

use hostconfig_crds::host_state::Platform;
use tokio::{
    sync::mpsc::Sender,
    time::{Instant, timeout_at},
};

use super::{
    engine::Output,
    local::{Inbox, LocalEngine, block_on},
    watching::Event,
    world::understood,
};
use crate::{
    host::local::{namespaces, platform},
    model::{
        Doing, Problem,
        protocol::{FromEngine, Report, ToEngine},
    },
    plan::{Input, Mode},
    store::Store,
};

const REOPEN_DELAY: Duration = Duration::from_secs(2);

pub fn serve(node_name: String) -> Result<Infallible, Problem> {
    namespaces::enter()?;
    let socket =
        UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned().doing("use", "the socket")?);
    let inbox = Inbox::default();
    listen(socket.try_clone().doing("use", "the socket")?, inbox.sender.clone());
    let platform = platform::describe(crate::packages::detect);
    block_on(run(node_name, Link { socket, last: None, platform }, inbox))?
}

async fn run(node_name: String, mut link: Link, mut inbox: Inbox) -> Result<Infallible, Problem> {
    let (store, held_back) = open_store(&mut link, &mut inbox).await?;
    let public_key = Some(store.key.public());
    let mut local = LocalEngine::start(node_name, Mode::Agent, store, inbox).await?;
    // The first report makes the pod Ready, whether or not the API server answers.
    local.engine.feed(Input::Timer);
    held_back.into_iter().for_each(|message| local.engine.receive(message));
    loop {
        match local.next().await {
            Output::Report { report, .. } => {
                link.report(Report { public_key: public_key.clone(), ..*report })?
            }
            Output::Ask(question) => link.send(&FromEngine::Question(question))?,
            Output::Pong => link.send(&FromEngine::Pong)?,
            Output::Changed(_) | Output::Watch(_) | Output::RenewWatches | Output::StandDown(_) => {
            }
        }
    }
}

/// Retries until the store opens, and reports the problem meanwhile. Also returns the messages that have come in.
async fn open_store(link: &mut Link, inbox: &mut Inbox) -> Result<(Store, Vec<ToEngine>), Problem> {
    let (mut held_back, mut generation) = (Vec::new(), None);
    loop {
        let problem = match Store::open_local().and_then(understood) {
            Ok(store) => return Ok((store, held_back)),
            Err(problem) => problem,
        };
        if link.last.as_ref().is_none_or(|last| last.problem.as_ref() != Some(&problem)) {
            tracing::error!(reason = problem.reason.as_str(), "{problem}");
        }
        link.report(Report { generation, problem: Some(problem), ..Report::default() })?;
        let deadline = Instant::now() + REOPEN_DELAY;
        while let Ok(Some(Event::Driver(message))) =
            timeout_at(deadline, inbox.receiver.recv()).await
        {
            match &message {
                ToEngine::Ping => {
                    link.send(&FromEngine::Pong)?;
                    continue;
                }
                ToEngine::Spec { generation: latest, .. } => {
                    generation = Some(*latest);
                    held_back.retain(|held| matches!(held, ToEngine::Revision { .. }));
                }
                _ => {}
            }
            held_back.push(message);
        }
    }
}

/// Exits the process when the socket closes. That is safe at any moment, as every change is recorded before it is made.
fn listen(socket: UnixStream, sender: Sender<Event>) {
    std::thread::spawn(move || {
        for line in BufReader::new(socket).lines().map_while(Result::ok) {
            let Ok(message) = serde_json::from_str(&line) else { break };
            if sender.blocking_send(Event::Driver(message)).is_err() {
                break;
            }
        }
        std::process::exit(0);
    });
}

struct Link {
    socket: UnixStream,
    last: Option<Report>,
    platform: Platform,
}

impl Link {
    fn report(&mut self, report: Report) -> Result<(), Problem> {
        let report = Report { platform: Some(self.platform.clone()), ..report };
        if self.last.as_ref() != Some(&report) {
            self.send(&FromEngine::Report(Box::new(report.clone())))?;
            self.last = Some(report);
        }
        Ok(())
    }

    fn send(&mut self, message: &FromEngine) -> Result<(), Problem> {
        let mut line = serde_json::to_vec(message).doing("encode", "a report")?;
        line.push(b'\n');
        self.socket.write_all(&line).doing("write to", "the socket")
    }
}
