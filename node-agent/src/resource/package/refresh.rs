//! Whether a refresh of the index has failed for a repository of ours. One that is none of our
//! business, and may have been dead for years, holds nothing up.

use std::{
    fs,
    path::{Path, PathBuf},
};

use hostconfig_crds::{reason::Reason, reference::Kind};

use crate::{
    host::{
        is_within,
        jobs::Finished,
        packages::{Backend, SOURCE_PATHS},
    },
    problem::Problem,
    store::ledger::Ledger,
};

pub fn failure(backend: &dyn Backend, ledger: &Ledger, finished: &Finished) -> Option<Problem> {
    let mut failed = backend.failed_repositories(finished);
    if failed.is_empty() && finished.succeeded() {
        return None;
    }
    let managed = managed_paths(ledger);
    // A source whose key we manage is ours too.
    let is_ours = |(path, text): &&(PathBuf, String)| {
        managed.iter().any(|ours| path == Path::new(ours) || text.contains(ours))
    };
    let sources = sources(backend);
    let is_anothers = |name: &String| {
        let mut naming = sources.iter().filter(|(_, text)| backend.names(text, name)).peekable();
        naming.peek().is_some() && !naming.any(|source| is_ours(&source))
    };
    if !failed.is_empty() && failed.iter().all(is_anothers) {
        return None;
    }
    failed.retain(|name| !is_anothers(name));
    let what = if failed.is_empty() { "the repositories".to_owned() } else { failed.join(", ") };
    let message = format!(
        "can't refresh the index of {what}, so nothing is installed from the old one. Correct the source, or make it reachable."
    );
    Some(Problem::new(Reason::RefreshFailed, message).with_output(&finished.output))
}

fn managed_paths(ledger: &Ledger) -> Vec<&str> {
    let files = ledger.entries.keys().filter(|id| matches!(id.kind, Kind::File | Kind::FileEdit));
    // An edit's key goes on after the path, and neither tool reads a name with a space in it.
    let paths = files.filter(|id| ledger.is_claimed(id)).filter_map(|id| id.key.split(' ').next());
    paths
        .filter(|path| is_within(Path::new(path), &SOURCE_PATHS) && Path::new(path).is_file())
        .collect()
}

fn sources(backend: &dyn Backend) -> Vec<(PathBuf, String)> {
    let within = |place: &&str| {
        let entries = fs::read_dir(place).into_iter().flatten().flatten();
        entries.map(|entry| entry.path()).chain([PathBuf::from(place)])
    };
    let files = backend.source_lists().iter().flat_map(within).filter(|path| path.is_file());
    files
        .filter_map(|path| {
            Some((path.clone(), String::from_utf8_lossy(&fs::read(path).ok()?).into_owned()))
        })
        .collect()
}
