//! Which entries of a directory belong to an installed package. A purge leaves those alone.

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
};

use hostconfig_crds::reason::Reason;

use crate::{
    host::{
        command::{Command, quote},
        packages::Format,
    },
    kinds::{context::Cx, paths::resolve},
    model::problem::Problem,
};

const MAX_LISTING_BYTES: usize = 32 << 20;

/// By directory: the state of the package database, and the entries that packages had in it.
#[derive(Default)]
struct Known(HashMap<PathBuf, (DatabaseState, BTreeSet<String>)>);

/// The inode and size of each file of the database.
type DatabaseState = Vec<((u64, u64), u64)>;

/// Picks those of `names`, which are relative to `directory`. The package manager is asked only
/// about names that are not known to be packaged, so a directory at rest starts no process.
pub async fn packaged(
    cx: &Cx<'_>,
    directory: &Path,
    names: BTreeSet<String>,
) -> Result<BTreeSet<String>, Problem> {
    let Ok(manager) = cx.host.packages() else { return Ok(BTreeSet::new()) };
    let files = manager.database_files().iter().filter_map(|it| cx.host.stat(it.as_ref()));
    let state = DatabaseState::from_iter(files.map(|it| (it.inode, it.size)));
    let is_known = |(then, known): &(DatabaseState, BTreeSet<String>)| {
        *then == state && names.is_subset(known)
    };
    if names.is_empty() || cx.in_progress.get::<Known>().0.get(directory).is_some_and(is_known) {
        return Ok(names);
    }

    // A package may spell the directory through any link, so the search goes by the entries' names.
    let list = match manager.format() {
        Format::Deb => {
            "find /var/lib/dpkg/info /var/lib/dpkg/diversions '(' -name '*.list' -o -name diversions ')' -exec cat {} +"
        }
        Format::Rpm => "rpm --query --all --queryformat '[%{FILENAMES}\\n]'",
    };
    let tops = BTreeSet::from_iter(names.iter().filter_map(|it| it.split(['/', '\n']).next()));
    let patterns = quote(&tops.iter().map(|top| format!("/{top}\n")).collect::<String>());
    let script = format!(
        "all=$({list} 2>/dev/null)\nprintf %s {patterns} | {{ printf '%s\\n' \"$all\" | grep -aF -f /dev/fd/3 || [ $? = 1 ]; }} 3<&0"
    );
    let finished =
        cx.host.run(Command { keep: MAX_LISTING_BYTES, ..Command::new(&script) }).await?;
    let advice =
        "Nothing is purged, since a package's files must be spared. Check the package database.";
    let listing = finished.or_problem(
        Reason::PackageDatabaseBroken,
        "listing the packages' files",
        advice,
    )?;

    let (root, mut parents) = (resolve(cx.host, directory).path, HashMap::new());
    let mut name_of = |line: &str| {
        let (parent, name) = line.rsplit_once('/')?;
        let real = parents
            .entry(parent.to_owned())
            .or_insert_with(|| resolve(cx.host, parent.as_ref()).path);
        Some(real.strip_prefix(&root).ok()?.join(name).to_str()?.to_owned())
    };
    let lines = listing.output.lines().filter_map(&mut name_of);
    let found = BTreeSet::from_iter(lines.filter(|name| names.contains(name)));
    cx.in_progress.get::<Known>().0.insert(directory.to_owned(), (state, found.clone()));
    Ok(found)
}
