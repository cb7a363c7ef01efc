//! Finds an entry's matches on the host. The search follows no link, and enters no mount.

use std::{
    collections::{BTreeMap, HashSet, VecDeque},
    future::poll_fn,
    path::{Path, PathBuf},
    task::Poll,
};

use hostconfig_crds::{reason::Reason, resources::FileType};

use super::{
    found::{MAX_MATCHES, State, shown},
    rule::{Name, Rule},
};
use crate::{
    host::{
        Host,
        files::{Entry, Found},
        mount_table,
    },
    kinds::contract::Watch,
    model::{Doing, Problem},
};

const MAX_VISITED: usize = 100_000;
/// Each event repeats the whole search, so a search that is larger than these limits is not watched.
const MAX_WATCHES: usize = 500;
const MAX_VISITED_IF_WATCHED: usize = 5_000;

#[derive(Default)]
pub struct Search {
    pub matches: BTreeMap<PathBuf, Found>,
    /// The mount points at which the search has stopped.
    pub mounts: Vec<PathBuf>,
    /// The links that stand where the pattern expects a directory.
    pub links: Vec<PathBuf>,
    pub watches: Vec<Watch>,
}

pub fn is_directory(found: &Found) -> bool {
    matches!(found.entry, Entry::Directory { .. })
}

/// Lets the engine's other work run once in every 256 rounds of a loop.
pub async fn pause(round: usize) {
    let mut is_due = round % 256 == 255;
    poll_fn(|context| {
        if !std::mem::take(&mut is_due) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

impl Rule {
    pub async fn search(&self, host: &dyn Host) -> Result<Search, Problem> {
        // Looking the path up as it is written refuses any link in it that is not root's.
        let written = PathBuf::from(&self.glob.path);
        let start = self.names.first().map_or(written, |it| self.fixed.join(&it.text));
        host.find(&start).doing("read", &self.fixed)?;
        let points: HashSet<_> = mount_table::read(host)?.into_iter().map(|it| it.point).collect();
        let top = host.find(&self.root).doing("read", &self.root)?;
        let mut queue = VecDeque::from_iter(top.map(|it| (self.root.clone(), it, 0)));
        let (mut search, mut visited, mut looked_up) = (Search::default(), 0, 0);
        while let Some((path, found, depth)) = queue.pop_front() {
            let name = self.names.get(depth);
            let children = match name {
                _ if !is_directory(&found) => Vec::new(),
                None if !self.glob.recursive => Vec::new(),
                Some(name) if name.is_plain() => {
                    search.watches.push(Watch::Path(path.join(&name.text)));
                    vec![path.join(&name.text)]
                }
                _ => {
                    search.watches.push(Watch::Directory(path.clone()));
                    list(host, &path, MAX_VISITED + 1 - visited)?
                }
            };
            visited += children.len();
            if visited > MAX_VISITED {
                return Err(self.too_large("has to look at", MAX_VISITED));
            }
            for child in children.into_iter().filter(|it| fits(name, it)) {
                pause(looked_up).await;
                looked_up += 1;
                // A mount is not even looked at, because its server may be away.
                if points.contains(&child) {
                    search.mounts.push(child);
                    continue;
                }
                match host.find(&child).doing("read", shown(&child))? {
                    // A btrfs subvolume is a file system of its own that no mount table lists.
                    Some(it) if is_directory(&it) && it.inode.0 != found.inode.0 => {
                        search.mounts.push(child);
                    }
                    Some(Found { entry: Entry::Symlink(_), .. })
                        if self.expects_directory(host, &child, depth) =>
                    {
                        search.links.push(child);
                    }
                    Some(it) => queue.push_back((child, it, depth + 1)),
                    None => {}
                }
            }
            if State::of(&found).is_some_and(|it| self.selects(&path, it.file_type)) {
                search.matches.insert(path, found);
            }
            if search.matches.len() > MAX_MATCHES {
                return Err(self.too_large("matches", MAX_MATCHES));
            }
        }
        if visited > MAX_VISITED_IF_WATCHED || search.watches.len() > MAX_WATCHES {
            search.watches.clear();
        }
        Ok(search)
    }

    /// Whether the pattern would enter or match the link at this depth, if it were the directory that it leads to.
    fn expects_directory(&self, host: &dyn Host, link: &Path, depth: usize) -> bool {
        let is_last = depth + 1 == self.names.len();
        (depth + 1 < self.names.len() || (is_last && self.glob.file_type == FileType::Directory))
            && host.stat(link).is_some_and(|it| is_directory(&it))
    }

    fn too_large(&self, verb: &str, limit: usize) -> Problem {
        let path = &self.glob.path;
        let cause = format!("{path} {verb} more than {limit} paths, so nothing is changed");
        Problem::new(Reason::Unsupported, cause).advise("Narrow the path, or use a script.")
    }
}

fn fits(name: Option<&Name>, path: &Path) -> bool {
    name.is_none_or(|name| path.file_name().is_some_and(|it| name.matches(it)))
}

/// Returns up to `limit` entries in order. A directory that can't be read is an error, and never counts as empty.
fn list(host: &dyn Host, directory: &Path, limit: usize) -> Result<Vec<PathBuf>, Problem> {
    // The first entry may be added between the listing and the check, so the listing gets a second try.
    for _ in 0..2 {
        let mut all = Vec::from_iter(host.list(directory).take(limit));
        let is_hiding = |it: Found| it.entry == Entry::Directory { empty: false };
        if !all.is_empty()
            || !host.find(directory).doing("read", shown(directory))?.is_some_and(is_hiding)
        {
            all.sort();
            return Ok(all);
        }
    }
    let cause = format!("can't list {}, so nothing is changed", shown(directory));
    Err(Problem::new(Reason::HostError, cause).advise("Check it on the host."))
}
