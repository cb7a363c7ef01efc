//! Which entries of a directory belong to an installed package. A purge and a Revert leave those alone.

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
};

use hostconfig_crds::{reason::Reason, reference::Kind};

use super::real::{resolve, resolve_entry};
use crate::{
    host::command::{Command, quote},
    kinds::contract::Cx,
    model::problem::Problem,
};

const MAX_LISTING_BYTES: usize = 32 << 20;
const MAX_KNOWN: usize = 20_000;

/// What the package manager has said since its database last changed: whether a package owns each
/// resolved path.
#[derive(Default)]
struct Known {
    state: DatabaseState,
    is_owned: HashMap<PathBuf, bool>,
}

/// The inode and size of each file of the database.
type DatabaseState = Vec<((u64, u64), u64)>;

/// Picks those of `names`, which are relative to `directory`. The package manager is asked about
/// each name only once, so a directory at rest starts no process.
pub async fn packaged(
    cx: &Cx<'_>,
    directory: &Path,
    mut names: BTreeSet<String>,
) -> Result<BTreeSet<String>, Problem> {
    let root = resolve(cx.host, directory).path;
    learn(cx, names.iter().map(|name| root.join(name)).collect()).await?;
    names.retain(|name| is_known_as_owned(cx, &root.join(name)));
    Ok(names)
}

/// For a file that a Revert is about to remove. One question covers all the files of that Revert.
pub async fn is_packaged(cx: &Cx<'_>, path: &Path) -> Result<bool, Problem> {
    let real = |path: &Path| resolve_entry(cx.host, path).path;
    let path = real(path);
    if !unknown(cx, vec![path.clone()]).is_empty() {
        let mut all = vec![path.clone()];
        for step in cx.records().ledger.undo.get(cx.config).into_iter().flatten() {
            all.extend((step.id.kind == Kind::File).then(|| real(step.id.key.as_ref())));
        }
        learn(cx, all).await?;
    }
    Ok(is_known_as_owned(cx, &path))
}

fn is_known_as_owned(cx: &Cx<'_>, path: &Path) -> bool {
    cx.in_progress.get::<Known>().is_owned.get(path) == Some(&true)
}

fn unknown(cx: &Cx<'_>, mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    let Ok(manager) = cx.host.packages() else { return Vec::new() };
    let files = manager.database_files().iter().filter_map(|it| cx.host.stat(it.as_ref()));
    let state = DatabaseState::from_iter(files.map(|it| (it.inode, it.size)));
    let mut known = cx.in_progress.get::<Known>();
    if known.state != state {
        *known = Known { state, is_owned: HashMap::new() };
    }
    paths.retain(|path| !known.is_owned.contains_key(path));
    paths
}

async fn learn(cx: &Cx<'_>, paths: Vec<PathBuf>) -> Result<(), Problem> {
    let paths = unknown(cx, paths);
    if paths.is_empty() {
        return Ok(());
    }
    let manager = cx.host.packages()?;
    // A package may spell the directory through any link, so the search goes by the entries' names.
    let list = manager.profile().list_all_files;
    let names = paths.iter().filter_map(|it| it.file_name()?.to_str()?.split('\n').next());
    let patterns = quote(&String::from_iter(names.map(|name| format!("/{name}\n"))));
    let script = format!(
        "all=$({list} 2>/dev/null)\nprintf %s {patterns} | {{ printf '%s\\n' \"$all\" | grep -aF -f /dev/fd/3 || [ $? = 1 ]; }} 3<&0"
    );
    let finished =
        cx.host.run(Command { keep: MAX_LISTING_BYTES, ..Command::new(&script) }).await?;
    let advice =
        "Nothing is removed, since a package's files must be spared. Check the package database.";
    let listing = finished.or_problem(
        Reason::PackageDatabaseBroken,
        "listing the packages' files",
        advice,
    )?;

    let mut parents = HashMap::new();
    let real = |line: &str| {
        let (parent, name) = line.rsplit_once('/')?;
        let parent = parents
            .entry(parent.to_owned())
            .or_insert_with(|| resolve(cx.host, parent.as_ref()).path);
        Some(parent.join(name))
    };
    let owned = BTreeSet::from_iter(listing.output.lines().filter_map(real));
    let mut known = cx.in_progress.get::<Known>();
    // A directory that fills with new names is purged again and again.
    if known.is_owned.len() > MAX_KNOWN {
        known.is_owned.retain(|_, is_owned| *is_owned);
    }
    known.is_owned.extend(paths.into_iter().map(|path| (path.clone(), owned.contains(&path))));
    Ok(())
}
