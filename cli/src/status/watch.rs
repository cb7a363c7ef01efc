//! `status --watch`: a line for each step of the rollout, then the result.

use std::{collections::BTreeMap, process::ExitCode, time::Duration};

use tokio::time::{Instant, sleep, timeout};

use super::{
    arguments::Arguments,
    render,
    standing::State,
    view::{ConfigView, Verdict, View, look},
};
use crate::{
    cluster::{Cluster, Error},
    page::{Format, Page, Tone},
    snapshot::Snapshot,
};

const POLL: Duration = Duration::from_millis(500);
/// After this long without progress, the nodes and pods are looked at for the cause.
const QUIET: Duration = Duration::from_secs(5);

pub async fn run(cluster: &Cluster, asked: &Arguments, format: Format) -> Result<ExitCode, Error> {
    let first = look(cluster, asked).await?;
    let limit = if asked.timeout.is_zero() { Duration::MAX } else { asked.timeout };
    let verdict = timeout(limit, follow(cluster, asked, first, format)).await.ok().transpose()?;
    let view = match look(cluster, asked).await {
        Err(Error::NoSuch { .. }) if verdict == Some(Verdict::Ready) => {
            return Ok(ExitCode::SUCCESS);
        }
        view => view?,
    };
    if format == Format::Text {
        crate::page::write(std::io::stdout(), "\n");
    }
    format.print(&view, render::page);
    match verdict {
        Some(Verdict::Ready) => Ok(ExitCode::SUCCESS),
        Some(_) => Err(Error::Other("the rollout has stalled".into())),
        None => Err(Error::Other(format!("not Ready after {limit:?}"))),
    }
}

async fn follow(
    cluster: &Cluster,
    asked: &Arguments,
    mut view: View,
    format: Format,
) -> Result<Verdict, Error> {
    let mut log = Log { format, said: BTreeMap::new(), last: Instant::now() };
    let mut whole = true;
    loop {
        log.progress(&view, whole);
        let verdict = verdict(&view);
        if verdict != Verdict::Reconciling {
            return Ok(verdict);
        }
        let deleting = view.configs.iter().all(|config| config.deleting);
        view = loop {
            sleep(POLL).await;
            let quiet = log.last.elapsed();
            whole = asked.node.is_some() || (quiet >= QUIET && quiet < QUIET + POLL * 2);
            let seen = if whole {
                look(cluster, asked).await
            } else {
                Snapshot::of_configs(cluster).await.and_then(|it| View::of(&it, asked))
            };
            match seen {
                Err(Error::NoSuch { kind: "HostConfig", name, .. }) if deleting => {
                    log.say(&name, Verdict::Ready.look(), "deleted");
                    return Ok(Verdict::Ready);
                }
                Err(error) if error.is_passing() => {
                    log.say("retrying", Verdict::Reconciling.look(), &error.to_string());
                }
                seen => break seen?,
            }
        };
    }
}

pub fn verdict(view: &View) -> Verdict {
    let one = |config: &ConfigView| match (&view.node, config.nodes.first().map(|it| it.state)) {
        (None, _) => config.state,
        (_, Some(State::Failed)) => Verdict::Stalled,
        // The node may be Ready at the last good revision, but the latest can't reach it.
        _ if config.state == Verdict::Stalled && config.next_step.is_some() => Verdict::Stalled,
        (_, Some(State::Ready) | None) => Verdict::Ready,
        (_, Some(State::Pending)) if config.state == Verdict::Stalled => Verdict::Stalled,
        _ => Verdict::Reconciling,
    };
    let any = |wanted: &Verdict| view.configs.iter().any(|config| one(config) == *wanted);
    [Verdict::Stalled, Verdict::Reconciling].into_iter().find(any).unwrap_or(Verdict::Ready)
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
                None => self.say(&config.name, config.look(), &config.message),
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
