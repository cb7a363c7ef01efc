//! `status --watch`: a line for each step of the rollout, then the result.

use std::{collections::BTreeMap, process::ExitCode, time::Duration};

use tokio::time::{Instant, sleep, timeout};

use super::{
    arguments::Arguments,
    outcome, render,
    standing::State,
    view::{Verdict, View, look},
};
use crate::{
    cluster::{Cluster, Error},
    page::{Format, Page, Tone},
    snapshot::Snapshot,
};

const POLL: Duration = Duration::from_millis(500);
/// After this long without progress, the nodes and pods are looked at for the cause.
const QUIET: Duration = Duration::from_secs(5);
/// How long the controller gets to see a change to a source that the user may not read.
const SOURCE_GRACE: Duration = Duration::from_secs(2);

enum Ending {
    /// With the view that the verdict came from.
    Settled(Verdict, Box<View>),
    Deleted,
}

pub async fn run(cluster: &Cluster, asked: &Arguments, format: Format) -> Result<ExitCode, Error> {
    let first = look(cluster, asked).await?;
    let limit = if asked.timeout.is_zero() { Duration::MAX } else { asked.timeout };
    let (verdict, view) =
        match timeout(limit, follow(cluster, asked, first, format)).await.ok().transpose()? {
            Some(Ending::Deleted) => return Ok(ExitCode::SUCCESS),
            Some(Ending::Settled(verdict, view)) => (verdict, *view),
            None => (Verdict::Reconciling, look(cluster, asked).await?),
        };
    if format == Format::Text {
        crate::page::write(std::io::stdout(), "\n");
    }
    format.print(&view, render::page);
    match verdict {
        Verdict::Ready => Ok(ExitCode::SUCCESS),
        Verdict::Stalled => Err(Error::Other("the rollout has stalled".into())),
        Verdict::Reconciling => Err(Error::Other(format!("not Ready after {limit:?}"))),
    }
}

async fn follow(
    cluster: &Cluster,
    asked: &Arguments,
    mut view: View,
    format: Format,
) -> Result<Ending, Error> {
    let started = Instant::now();
    let mut log = Log { format, said: BTreeMap::new(), last: started };
    let (mut whole, mut previous, mut pause) = (true, Verdict::Reconciling, POLL);
    loop {
        log.progress(&view, whole);
        let verdict = outcome::of(&view);
        let is_final = match verdict {
            _ if view.has_hidden_sources && started.elapsed() < SOURCE_GRACE => false,
            Verdict::Ready => true,
            // The cause may just have been removed, as when the other config of a conflict was deleted.
            Verdict::Stalled => previous == Verdict::Stalled,
            Verdict::Reconciling => false,
        };
        if is_final {
            return Ok(Ending::Settled(verdict, Box::new(view)));
        }
        previous = verdict;
        let deleting = view.configs.iter().all(|config| config.deleting);
        (view, whole) = loop {
            sleep(pause).await;
            let (began, quiet) = (Instant::now(), log.last.elapsed());
            let wants_whole = asked.node.is_some() || (quiet >= QUIET && quiet < QUIET + POLL * 2);
            let seen = poll(cluster, asked, wants_whole).await;
            // A large fleet takes long to list, and is listed less often.
            pause = if seen.is_ok() { POLL.max(began.elapsed()) } else { POLL };
            match seen {
                Err(Error::NoSuch { kind: "HostConfig", name, .. }) if deleting => {
                    log.say(&name, Verdict::Ready.look(), "deleted");
                    return Ok(Ending::Deleted);
                }
                Err(error) if error.is_passing() => {
                    log.say("retrying", Verdict::Reconciling.look(), &error.to_string());
                }
                seen => break seen?,
            }
        };
    }
}

/// Returns a view, and whether it has the nodes. The configs alone are cheap to list, but never end a watch.
async fn poll(
    cluster: &Cluster,
    asked: &Arguments,
    wants_whole: bool,
) -> Result<(View, bool), Error> {
    if !wants_whole {
        let view = View::of(&Snapshot::of_configs(cluster).await?, asked)?;
        if outcome::of(&view) == Verdict::Reconciling {
            return Ok((view, false));
        }
    }
    Ok((look(cluster, asked).await?, true))
}

struct Log {
    format: Format,
    /// The last words about each subject.
    said: BTreeMap<String, String>,
    last: Instant,
}

impl Log {
    fn progress(&mut self, view: &View, whole: bool) {
        for warning in view.warnings.iter().filter(|_| whole).take(1) {
            self.say("warning", Verdict::Reconciling.look(), warning);
        }
        for config in &view.configs {
            match config.nodes.first().filter(|_| view.node.is_some()) {
                Some(here) => self.say(&config.name, here.look(), &here.message),
                None if config.rollout != config.state => {
                    self.say(&config.name, config.rollout.look(), &config.message)
                }
                None => self.say(&config.name, config.look(), &config.message),
            }
            for node in config.nodes.iter().filter(|it| it.awaits_retry).take(3) {
                self.say(&node.node, Verdict::Reconciling.look(), "is trying again");
            }
            let silent = config.nodes.iter().filter(|it| it.state == State::Unknown);
            for node in silent.filter(|_| view.node.is_none()).take(3) {
                self.say(&node.node, node.state.look(), &node.message);
            }
        }
    }

    fn say(&mut self, subject: &str, (tone, mark): (Tone, &str), words: &str) {
        if self.said.insert(subject.to_owned(), words.to_owned()).is_some_and(|old| old == words) {
            return;
        }
        self.last = Instant::now();
        let mut page = Page::default();
        page.line([tone.of(mark), format!("{subject}: {words}").into()]);
        if self.format == Format::Text { page.print() } else { page.eprint() }
    }
}
