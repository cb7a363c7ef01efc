//! `status --watch`: a line for each step of the rollout, then the result.

use std::{collections::BTreeMap, process::ExitCode, time::Duration};

use tokio::time::{Instant, sleep, timeout};

use super::{
    arguments::Arguments,
    node_status::{NodeStatus, State},
    outcome, render,
    view::{ConfigState, View, fetch},
};
use crate::{
    cluster::{Cluster, Error},
    page::{Format, Page, Tone},
    snapshot::Snapshot,
};

const POLL: Duration = Duration::from_millis(500);
/// After this long without progress, the watch reads the nodes and pods to find the cause.
const QUIET: Duration = Duration::from_secs(5);
/// How long the controller gets to see a change to a source that the user may not read.
const SOURCE_GRACE: Duration = Duration::from_secs(2);

pub async fn run(cluster: &Cluster, asked: &Arguments, format: Format) -> Result<ExitCode, Error> {
    let first = fetch(cluster, asked).await?;
    let limit = if asked.timeout.is_zero() { Duration::MAX } else { asked.timeout };
    let (state, view) =
        match timeout(limit, follow(cluster, asked, first, format)).await.ok().transpose()? {
            Some(None) => return Ok(ExitCode::SUCCESS),
            Some(Some(settled)) => settled,
            None => (ConfigState::Reconciling, fetch(cluster, asked).await?),
        };
    if format == Format::Text {
        crate::page::write(std::io::stdout(), "\n");
    }
    format.print(&view, render::page);
    match state {
        ConfigState::Ready => Ok(ExitCode::SUCCESS),
        ConfigState::Stalled => Err(Error::Other("the rollout has stalled".into())),
        ConfigState::Reconciling => Err(Error::Other(format!("not Ready after {limit:?}"))),
    }
}

/// Returns the final state and the view that it came from, or `None` if the config has been deleted.
async fn follow(
    cluster: &Cluster,
    asked: &Arguments,
    mut view: View,
    format: Format,
) -> Result<Option<(ConfigState, View)>, Error> {
    let started = Instant::now();
    let mut log = Log { format, said: BTreeMap::new(), last: started };
    let (mut has_nodes, mut previous, mut pause) = (true, ConfigState::Reconciling, POLL);
    loop {
        log.progress(&view, has_nodes);
        let state = outcome::of(&view);
        let is_final = match state {
            _ if view.has_hidden_sources && started.elapsed() < SOURCE_GRACE => false,
            ConfigState::Ready => true,
            // A stall must be seen twice, because its cause may just have been removed.
            ConfigState::Stalled => previous == ConfigState::Stalled,
            ConfigState::Reconciling => false,
        };
        if is_final {
            return Ok(Some((state, view)));
        }
        previous = state;
        let deleting = view.configs.iter().all(|config| config.deleting);
        (view, has_nodes) = loop {
            sleep(pause).await;
            let (began, quiet) = (Instant::now(), log.last.elapsed());
            let wants_nodes = asked.node.is_some() || (quiet >= QUIET && quiet < QUIET + POLL * 2);
            let seen = poll(cluster, asked, wants_nodes).await;
            // A large fleet takes long to list, and is listed less often.
            pause = if seen.is_ok() { POLL.max(began.elapsed()) } else { POLL };
            match seen {
                Err(Error::NoSuch { kind, name, .. }) if kind == "HostConfig" && deleting => {
                    log.say(&name, ConfigState::Ready.style(), "deleted");
                    return Ok(None);
                }
                Err(error) if error.is_transient() => {
                    log.say("retrying", ConfigState::Reconciling.style(), &error.to_string());
                }
                seen => break seen?,
            }
        };
    }
}

/// Returns a view, and whether it includes the nodes. Listing only the configs is cheap, but a watch ends only
/// on a view with the nodes.
async fn poll(
    cluster: &Cluster,
    asked: &Arguments,
    wants_nodes: bool,
) -> Result<(View, bool), Error> {
    if !wants_nodes {
        let view = View::of(&Snapshot::of_configs(cluster).await?, asked)?;
        if outcome::of(&view) == ConfigState::Reconciling {
            return Ok((view, false));
        }
    }
    Ok((fetch(cluster, asked).await?, true))
}

struct Log {
    format: Format,
    /// The last message that was printed about each subject.
    said: BTreeMap<String, String>,
    last: Instant,
}

impl Log {
    fn progress(&mut self, view: &View, has_nodes: bool) {
        if has_nodes && let Some(warning) = view.warnings.first() {
            self.say("warning", ConfigState::Reconciling.style(), warning);
        }
        for config in &view.configs {
            let (style, message) = match config.nodes.first() {
                Some(here) if view.node.is_some() => (here.style(), &here.message),
                _ if config.rollout != config.state => (config.rollout.style(), &config.message),
                _ => (config.style(), &config.message),
            };
            self.say(&config.name, style, message);
            for node in config.nodes.iter().filter(|it| it.awaits_retry).take(3) {
                self.say(&node.node, ConfigState::Reconciling.style(), "is trying again");
            }
            let is_unknown = |it: &&NodeStatus| view.node.is_none() && it.state == State::Unknown;
            for node in config.nodes.iter().filter(is_unknown).take(3) {
                self.say(&node.node, node.style(), &node.message);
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
