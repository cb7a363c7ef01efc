//! Whether a refresh of the index has failed for a repository of ours. One that is none of our
//! business, and may have been dead for years, holds nothing up.

use std::path::{Path, PathBuf};

use hostconfig_crds::reference::Kind;

use crate::{
    host::{
        Host,
        command::Finished,
        packages::{PackageManager, refresh_failed},
    },
    kinds::repository::definition,
    model::{
        ledger::Ledger,
        places::{SOURCE_PATHS, is_within},
        problem::Problem,
    },
};

pub fn failure(host: &dyn Host, ledger: &Ledger, finished: &Finished) -> Option<Problem> {
    let manager = host.packages().ok()?;
    let mut failed = manager.failed_repositories(finished);
    if failed.is_empty() && finished.succeeded() {
        return None;
    }
    let repositories =
        ledger.entries.keys().filter(|id| id.kind == Kind::Repository && ledger.is_claimed(id));
    let definitions = Vec::from_iter(repositories.map(|id| definition(&id.key, manager.format())));
    let mut managed = managed_paths(host, ledger);
    managed.extend(definitions.iter().map(String::as_str));
    // A source whose key we manage is ours too.
    let is_ours = |(path, text): &&(PathBuf, String)| {
        managed.iter().any(|ours| path == Path::new(ours) || text.contains(ours))
    };
    let sources = sources(host, manager);
    let is_anothers = |name: &String| {
        let mut naming = sources.iter().filter(|(_, text)| manager.names(text, name)).peekable();
        naming.peek().is_some() && !naming.any(|source| is_ours(&source))
    };
    if !failed.is_empty() && failed.iter().all(is_anothers) {
        return None;
    }
    failed.retain(|name| !is_anothers(name));
    let what = in_words(&failed);
    let message = format!(
        "can't refresh the index of {what}, so nothing is installed from the old one. Correct the source, or make it reachable."
    );
    Some(refresh_failed(message, finished))
}

/// To add to the news that a package is missing.
pub fn unread(host: &dyn Host, finished: &Finished) -> Option<Problem> {
    let what = not_refreshed(host.packages().ok()?, finished)?;
    let message = format!("It may be in {what}, which could not be read.");
    Some(refresh_failed(message, finished))
}

/// The repositories, whoever's they are, for which the refresh has failed.
pub fn not_refreshed(manager: &dyn PackageManager, finished: &Finished) -> Option<String> {
    let failed = manager.failed_repositories(finished);
    (!failed.is_empty() || !finished.succeeded()).then(|| in_words(&failed))
}

fn in_words(failed: &[String]) -> String {
    if failed.is_empty() { "the repositories".to_owned() } else { failed.join(", ") }
}

fn managed_paths<'a>(host: &dyn Host, ledger: &'a Ledger) -> Vec<&'a str> {
    let files = ledger
        .entries
        .keys()
        .filter(|id| matches!(id.kind.listed_as(), Kind::File | Kind::FileEdit));
    // An edit's key goes on after the path, and neither tool reads a name with a space in it.
    let paths = files.filter(|id| ledger.is_claimed(id)).filter_map(|id| id.key.split(' ').next());
    paths
        .filter(|path| is_within(Path::new(path), &SOURCE_PATHS) && host.is_file(path.as_ref()))
        .collect()
}

fn sources(host: &dyn Host, manager: &dyn PackageManager) -> Vec<(PathBuf, String)> {
    let within = |place: &&str| host.list(place.as_ref()).chain([PathBuf::from(place)]);
    let files = manager.source_lists().iter().flat_map(within).filter(|path| host.is_file(path));
    files.filter_map(|path| host.text(&path).ok().map(|text| (path, text))).collect()
}
