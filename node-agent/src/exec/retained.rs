//! Takes resources that are gone from the host out of the status's `retained` list. Their records stay in the
//! ledger, since they may come back, for example on a disk that is mounted late.

use std::{collections::HashMap, path::Path, rc::Rc, time::Duration};

use futures::future::OptionFuture;
use hostconfig_crds::{
    host_state::Retained,
    reference::{Kind, ResourceId},
};
use tokio::{
    task::{JoinHandle, spawn_local},
    time::{Instant, sleep_until, timeout},
};

use super::world::World;
use crate::{
    host::Host,
    kinds::{self, file::File},
    model::{
        UndoStep,
        places::{UNIT_DIRECTORIES, unit_name},
    },
};

const INTERVAL: Duration = Duration::from_secs(20);
const ANCHORS: [&str; 2] = ["/usr/local/share/ca-certificates", "/etc/pki/ca-trust/source/anchors"];
const MOUNT_TABLES: [&str; 3] = ["/etc/fstab", "/proc/self/mounts", "/proc/swaps"];

/// Whether each resource is gone from the host, by its id.
type Findings = HashMap<String, bool>;

pub struct RetainedFilter {
    world: Rc<World>,
    /// How long a report with new entries waits for them to be looked up.
    patience: Duration,
    listed: Vec<Retained>,
    findings: Findings,
    lookup: Option<JoinHandle<Findings>>,
    due: Instant,
}

impl RetainedFilter {
    pub fn new(world: Rc<World>, is_watching: bool) -> Self {
        let patience = if is_watching { Duration::from_millis(300) } else { INTERVAL };
        let (listed, findings, lookup) = Default::default();
        Self { world, patience, listed, findings, lookup, due: Instant::now() }
    }

    pub async fn apply(&mut self, retained: &mut Vec<Retained>) {
        if *retained != self.listed {
            self.listed.clone_from(retained);
            let mut known = std::mem::take(&mut self.findings);
            self.findings.extend(retained.iter().filter_map(|it| known.remove_entry(&it.resource)));
            if let Some(lookup) = self.lookup.take() {
                lookup.abort();
            }
            self.due = Instant::now();
            if self.findings.len() < retained.len() {
                let _ = timeout(self.patience, self.look_up()).await;
            }
        }
        retained.retain(|it| self.findings.get(&it.resource) != Some(&true));
    }

    /// Returns when the next report would have a different list. The future can be cancelled safely.
    pub async fn changed(&mut self) {
        if self.listed.is_empty() {
            return std::future::pending().await;
        }
        loop {
            sleep_until(self.due).await;
            if self.look_up().await {
                return;
            }
        }
    }

    /// Returns true if the findings have changed.
    async fn look_up(&mut self) -> bool {
        if self.lookup.is_none() {
            let (world, listed, known) =
                (self.world.clone(), self.listed.clone(), self.findings.clone());
            self.lookup = Some(spawn_local(async move { find(&world, listed, &known).await }));
        }
        let found = OptionFuture::from(self.lookup.as_mut()).await.and_then(Result::ok);
        (self.lookup, self.due) = (None, Instant::now() + INTERVAL);
        found.is_some_and(|found| std::mem::replace(&mut self.findings, found) != self.findings)
    }
}

async fn find(world: &World, listed: Vec<Retained>, known: &Findings) -> Findings {
    let mut findings = Findings::new();
    for Retained { resource, message, .. } in listed {
        let is_gone = match resource.parse() {
            Ok(id) if message.is_none() || !may_be_lost(world, &id) => {
                is_gone(&*world.host, &id, known.get(&resource).copied()).await
            }
            _ => false,
        };
        findings.insert(resource, is_gone);
    }
    findings
}

/// Whether a Revert may have failed to bring the resource back. Its entry must then stay, to report the loss.
fn may_be_lost(world: &World, id: &ResourceId) -> bool {
    let step = UndoStep::restoring(id);
    match id.kind {
        Kind::File => kinds::of(id.kind)
            .undo(&step, &world.store.records.borrow())
            .is_some_and(|undo| undo.get().is_some_and(File::has_lost_original)),
        Kind::Tree | Kind::FileEdit => false,
        _ => true,
    }
}

/// Returns false if that can't be told. If the resource is `known` to be gone, slow lookups are skipped.
async fn is_gone(host: &dyn Host, id: &ResourceId, known: Option<bool>) -> bool {
    let key = id.key.as_str();
    let is_missing = |path: &Path| host.find(path).is_ok_and(|found| found.is_none());
    let lacks = |file: &Path, wanted: &dyn Fn(&str) -> bool| {
        is_missing(file) || host.lossy_text(file).is_ok_and(|text| !text.lines().any(wanted))
    };
    let is_named =
        |path: &Path| path.file_stem().is_some_and(|it| it.to_string_lossy().ends_with(key));
    match id.kind {
        Kind::File | Kind::Tree => is_missing(key.as_ref()),
        // The key is the file's path, a space, and the place in the file.
        Kind::FileEdit => {
            key.starts_with('/')
                && key.match_indices(' ').all(|(at, _)| is_missing(key[..at].as_ref()))
        }
        Kind::Package => {
            let Ok(packages) = host.packages() else { return false };
            packages.database().await.is_ok_and(|it| {
                !(it.installed.contains_key(key)
                    || it.broken.contains_key(key)
                    || it.provided.contains_key(key))
            })
        }
        Kind::User | Kind::Group => {
            let is_user = id.kind == Kind::User;
            let table = if is_user { "/etc/passwd" } else { "/etc/group" };
            lacks(table.as_ref(), &|line| line.split(':').next() == Some(key))
                && (known == Some(true)
                    || if is_user { host.uid(key) } else { host.gid(key) }.await.is_err())
        }
        Kind::Service => {
            let unit = unit_name(key);
            let is_unknown =
                async || host.unit(&unit).await.is_ok_and(|it| it.load_state == "not-found");
            UNIT_DIRECTORIES.iter().all(|folder| is_missing(&Path::new(folder).join(&unit)))
                && (known == Some(true) || is_unknown().await)
        }
        Kind::Mount | Kind::Swap if key.starts_with('/') => {
            let escaped = key.replace(' ', "\\040");
            let resolved = host.resolve(key.as_ref()).unwrap_or_else(|| key.into());
            let names_it = |line: &str| {
                line.split_whitespace().any(|it| it == escaped || Path::new(it) == resolved)
            };
            MOUNT_TABLES.iter().all(|table| lacks(table.as_ref(), &names_it))
        }
        Kind::Repository => host.packages().is_ok_and(|packages| {
            let repositories = packages.repositories();
            let mut files =
                repositories.source_lists().iter().flat_map(|it| host.list(it.as_ref()));
            files.all(|it| {
                !is_named(&it) && lacks(&it, &|line| repositories.starts_definition(line, key))
            })
        }),
        Kind::CaCertificate => {
            !ANCHORS.iter().flat_map(|it| host.list(it.as_ref())).any(|it| is_named(&it))
        }
        _ => false,
    }
}
