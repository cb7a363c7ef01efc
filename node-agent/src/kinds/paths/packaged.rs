//! Finds the entries of a directory that belong to an installed package. A purge and a Revert spare them.

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
};

use hostconfig_crds::{reason::Reason, reference::Kind};

use super::real::{resolve, resolve_entry};
use crate::{
    host::command::{Command, quote},
    kinds::contract::Cx,
    model::Problem,
};

const MAX_LISTING_BYTES: usize = 32 << 20;
const MAX_KNOWN: usize = 20_000;

/// A cache of whether a package owns each resolved path. It is valid until the package database changes.
#[derive(Default)]
struct OwnerCache {
    state: DatabaseState,
    is_owned: HashMap<PathBuf, bool>,
}

/// The inode and size of each file of the database.
type DatabaseState = Vec<((u64, u64), u64)>;

/// Returns those of `names` that a package owns. The names are relative to `directory`. Results are
/// cached, so an unchanged directory starts no process.
pub async fn packaged(
    cx: &Cx<'_>,
    directory: &Path,
    mut names: BTreeSet<String>,
) -> Result<BTreeSet<String>, Problem> {
    let root = resolve(cx.host, directory).path;
    look_up(cx, names.iter().map(|name| root.join(name)).collect()).await?;
    names.retain(|name| is_known_as_owned(cx, &root.join(name)));
    Ok(names)
}

/// Whether a package owns a file that a Revert is about to remove. All the files of that Revert are
/// looked up at once.
pub async fn is_packaged(cx: &Cx<'_>, path: &Path) -> Result<bool, Problem> {
    let real = |path: &Path| resolve_entry(cx.host, path).path;
    let path = real(path);
    if !uncached(cx, vec![path.clone()]).is_empty() {
        let mut all = vec![path.clone()];
        for step in cx.records().ledger.undo.get(cx.config).into_iter().flatten() {
            all.extend((step.id.kind == Kind::File).then(|| real(step.id.key.as_ref())));
        }
        look_up(cx, all).await?;
    }
    Ok(is_known_as_owned(cx, &path))
}

fn is_known_as_owned(cx: &Cx<'_>, path: &Path) -> bool {
    cx.in_progress.get::<OwnerCache>().is_owned.get(path) == Some(&true)
}

fn uncached(cx: &Cx<'_>, mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    let Ok(manager) = cx.host.packages() else { return Vec::new() };
    let files = manager.database_files().iter().filter_map(|it| cx.host.stat(it.as_ref()));
    let state = DatabaseState::from_iter(files.map(|it| (it.inode, it.size)));
    let mut known = cx.in_progress.get::<OwnerCache>();
    if known.state != state {
        *known = OwnerCache { state, is_owned: HashMap::new() };
    }
    paths.retain(|path| !known.is_owned.contains_key(path));
    paths
}

async fn look_up(cx: &Cx<'_>, paths: Vec<PathBuf>) -> Result<(), Problem> {
    let paths = uncached(cx, paths);
    if paths.is_empty() {
        return Ok(());
    }
    let manager = cx.host.packages()?;
    // A package may list the directory through any symbolic link, so search by file name.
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
    let subject = "listing the packages' files";
    let listing = finished.or_problem(Reason::PackageDatabaseBroken, subject, advice)?;

    let mut parents = HashMap::new();
    let real = |line: &str| {
        let (parent, name) = line.rsplit_once('/')?;
        let parent = parents
            .entry(parent.to_owned())
            .or_insert_with(|| resolve(cx.host, parent.as_ref()).path);
        Some(parent.join(name))
    };
    let owned = BTreeSet::from_iter(listing.output.lines().filter_map(real));
    let mut known = cx.in_progress.get::<OwnerCache>();
    // Limit the cache, since a purged directory may keep getting new names.
    if known.is_owned.len() > MAX_KNOWN {
        known.is_owned.retain(|_, is_owned| *is_owned);
    }
    known.is_owned.extend(paths.into_iter().map(|path| (path.clone(), owned.contains(&path))));
    Ok(())
}
