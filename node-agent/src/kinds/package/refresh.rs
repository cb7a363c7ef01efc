//! Whether a refresh of the index has failed for a repository that we manage. Other repositories may have
//! been unreachable for years, so their failures block nothing.

use std::path::{Path, PathBuf};

use hostconfig_crds::{reason::Reason, reference::Kind};

use crate::{
    host::{Host, command::Finished, packages::PackageManager, repositories::Repositories},
    model::{Ledger, Problem, places::is_within},
    packages::SOURCE_PATHS,
};

pub fn failure(host: &dyn Host, ledger: &Ledger, finished: &Finished) -> Option<Problem> {
    let manager = host.packages().ok()?;
    let repositories = manager.repositories();
    let mut failed = repositories.failed_in(finished);
    if failed.is_empty() && finished.succeeded() {
        return None;
    }
    let claimed =
        ledger.entries.keys().filter(|id| id.kind == Kind::Repository && ledger.is_claimed(id));
    let definitions = Vec::from_iter(claimed.map(|id| repositories.definition(&id.key)));
    let mut managed = managed_paths(host, ledger);
    managed.extend(definitions.iter().map(String::as_str));
    // A source also counts as ours if we manage its key.
    let is_ours = |(path, text): &&(PathBuf, String)| {
        managed.iter().any(|ours| path == Path::new(ours) || text.contains(ours))
    };
    let sources = sources(host, repositories);
    let is_unmanaged = |name: &String| {
        let mut naming =
            sources.iter().filter(|(_, text)| repositories.defines(text, name)).peekable();
        naming.peek().is_some() && !naming.any(|source| is_ours(&source))
    };
    if !failed.is_empty() && failed.iter().all(is_unmanaged) {
        return None;
    }
    failed.retain(|name| !is_unmanaged(name));
    let what = format!("{}, so nothing is installed from the old one", describe(&failed));
    Some(refresh_failed(manager, &what, finished))
}

/// `what` completes "can't refresh the index of".
pub fn refresh_failed(manager: &dyn PackageManager, what: &str, finished: &Finished) -> Problem {
    let problem = Problem::new(Reason::RefreshFailed, format!("can't refresh the index of {what}"))
        .advise("Correct the source, or make it reachable.");
    manager.profile().without_progress(problem.with_output(&finished.output))
}

/// Returns a hint to add to the error for a missing package, if the refresh could not read some repository.
pub fn unread(manager: &dyn PackageManager, finished: &Finished) -> Option<Problem> {
    let what = not_refreshed(manager, finished)?;
    let hint = format!("It may be in {what}, which could not be read.");
    let problem = Problem::new(Reason::RefreshFailed, hint).with_output(&finished.output);
    Some(manager.profile().without_progress(problem))
}

/// Names the repositories for which the refresh has failed, whether or not we manage them.
pub fn not_refreshed(manager: &dyn PackageManager, finished: &Finished) -> Option<String> {
    let failed = manager.repositories().failed_in(finished);
    (!failed.is_empty() || !finished.succeeded()).then(|| describe(&failed))
}

fn describe(failed: &[String]) -> String {
    if failed.is_empty() { "the repositories".to_owned() } else { failed.join(", ") }
}

fn managed_paths<'a>(host: &dyn Host, ledger: &'a Ledger) -> Vec<&'a str> {
    let is_file = |kind: Kind| matches!(kind.listed_as(), Kind::File | Kind::FileEdit);
    let files = ledger.entries.keys().filter(|id| is_file(id.kind));
    // An edit's key is the path, a space and more. No package manager reads a file with a space in its name.
    let paths = files.filter(|id| ledger.is_claimed(id)).filter_map(|id| id.key.split(' ').next());
    paths
        .filter(|path| is_within(Path::new(path), &SOURCE_PATHS) && host.is_file(path.as_ref()))
        .collect()
}

fn sources(host: &dyn Host, repositories: &dyn Repositories) -> Vec<(PathBuf, String)> {
    let within = |place: &&str| host.list(place.as_ref()).chain([PathBuf::from(place)]);
    let files =
        repositories.source_lists().iter().flat_map(within).filter(|path| host.is_file(path));
    files.filter_map(|path| host.lossy_text(&path).ok().map(|text| (path, text))).collect()
}
