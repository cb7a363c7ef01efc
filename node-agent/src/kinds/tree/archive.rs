//! Fetches each of a tree's archives, but only while its listing is unknown or one of its files has to be
//! written. A directory in an image counts as an archive.

use std::{collections::HashMap, path::PathBuf, sync::Arc};

use hostconfig_crds::{
    reason::Reason,
    reference::{Kind, ResourceId},
    resources::{ContentSource, RemoteSource},
};
use hostconfig_text::first_of;

use super::{
    desired::{Source, Tree},
    listings::Listings,
    plan::Plan,
};
use crate::{
    host::{
        Transfer,
        archives::{Listing, MAX_ENTRIES, Shape},
        files::Remote,
    },
    kinds::contract::{Cx, CxMut, FollowUp, InProgress},
    model::{Failure, Problem, Records, Renderer},
};

const NAMES_SHOWN: usize = 3;

/// The archives that are being unpacked or not yet used, by the tree's path and [`Archive::key`].
#[derive(Default)]
struct Unpacked(HashMap<(String, String), Box<dyn Transfer<Arc<Listing>>>>);

struct Archive<'a> {
    remote: &'a Remote,
    strip: usize,
}

impl Archive<'_> {
    fn key(&self) -> String {
        format!("{} {}", self.remote.key(), self.strip)
    }
}

pub fn render(from: &ContentSource, renderer: &mut Renderer<'_>) -> Result<Source, Failure> {
    let mut render = |field: &str, source: &RemoteSource| -> Result<_, Failure> {
        let strip = source.strip_components.unwrap_or_default() as usize;
        Ok((Remote::render_source(field, source, renderer)?, strip))
    };
    let mut all = Vec::new();
    for (at, source) in from.sources.iter().flatten().enumerate() {
        all.push(render(&format!("contentFrom.sources[{at}]"), source)?);
    }
    let (remote, strip) = match all.len() {
        0 => render("contentFrom", &from.remote())?,
        1 => all.remove(0),
        _ => return Ok(Source::Archives(all)),
    };
    Ok(Source::Archive { remote, strip })
}

pub fn keep_unpacked_for(trees: &[&Tree], in_progress: &InProgress) {
    let wanted = Vec::from_iter(trees.iter().flat_map(|it| it.transfer_keys()));
    in_progress.get::<Unpacked>().0.retain(|key, _| wanted.contains(key));
}

impl Tree {
    pub(super) fn claim(&self) -> ResourceId {
        ResourceId::new(Kind::Tree, &self.path)
    }

    fn archives(&self) -> Vec<Archive<'_>> {
        match &self.source {
            Source::Archive { remote, strip } => vec![Archive { remote, strip: *strip }],
            Source::Archives(all) => {
                all.iter().map(|(remote, strip)| Archive { remote, strip: *strip }).collect()
            }
            Source::Files { .. } | Source::Undo { .. } => Vec::new(),
        }
    }

    fn transfer_key(&self, archive: &Archive<'_>) -> (String, String) {
        (self.path.clone(), archive.key())
    }

    fn transfer_keys(&self) -> Vec<(String, String)> {
        self.archives().iter().map(|it| self.transfer_key(it)).collect()
    }

    /// Returns the listing of each archive, or `None` for one that has never been fetched.
    fn listings(&self, records: &Records) -> Vec<Option<Listing>> {
        let known = Listings::of(&self.claim(), records);
        self.archives().iter().map(|it| known.get(&it.key())).collect()
    }

    /// Returns the entries of all the archives together, or `None` if one of them has never been fetched.
    pub(super) fn known_listing(&self, records: &Records) -> Result<Option<Listing>, Problem> {
        let Some(mut listings) = Option::<Vec<Listing>>::from_iter(self.listings(records)) else {
            return Ok(None);
        };
        self.expect_agreement(&listings)?;
        let mut merged = listings.pop().unwrap_or_default();
        merged.0.extend(listings.into_iter().flat_map(|it| it.0));
        if merged.0.len() > MAX_ENTRIES {
            let cause =
                format!("the sources have more than the limit of {MAX_ENTRIES} entries together");
            let advice = "Give some of them a directory of their own.";
            return Err(Problem::new(Reason::ArchiveRefused, cause).advise(advice).permanent());
        }
        Ok(Some(merged))
    }

    /// Fails if two archives have an entry of the same name, but with another type, content or mode.
    fn expect_agreement(&self, listings: &[Listing]) -> Result<(), Problem> {
        let pairs = (0..listings.len()).flat_map(|later| (0..later).map(move |it| (it, later)));
        for (first, later) in pairs {
            let differing = listings[later].0.iter().filter(|(name, entry)| {
                listings[first].0.get(*name).is_some_and(|other| other != *entry)
            });
            let names = Vec::from_iter(differing.map(|(name, _)| name));
            if !names.is_empty() {
                let names = hostconfig_text::printable(&first_of(&names, NAMES_SHOWN));
                let [first, later] = [first, later]
                    .map(|at| format!("sources[{at}] ({})", self.archives()[at].remote.shown()));
                let cause = format!(
                    "{first} and {later} both have {names}, with different content or modes"
                );
                let advice = "Give one of them another directory, or take single files from it.";
                return Err(Problem::new(Reason::Conflict, cause).advise(advice));
            }
        }
        Ok(())
    }

    /// Returns the folders with the archives' unpacked files, each of which is named by its SHA-256.
    pub(super) fn unpacked(&self, in_progress: &InProgress) -> Vec<PathBuf> {
        let transfers = in_progress.get::<Unpacked>();
        let keys = self.transfer_keys();
        keys.iter().filter_map(|key| Some(transfers.0.get(key)?.path().to_owned())).collect()
    }

    pub(super) fn forget_unpacked(&self, in_progress: &InProgress) {
        for key in self.transfer_keys() {
            in_progress.get::<Unpacked>().0.remove(&key);
        }
    }

    pub(super) async fn follow_download(&self, cx: &mut Cx<'_>, work: &CxMut<'_>) -> FollowUp {
        let (archives, transfers) = (self.archives(), || work.in_progress.get::<Unpacked>());
        if archives.is_empty() {
            return Ok(None);
        }
        for archive in &archives {
            let key = self.transfer_key(archive);
            let polled = transfers().0.get_mut(&key).map(|it| it.poll());
            match polled {
                Some(None) => return Ok(Some(archive.remote.under_way())),
                Some(Some(Err(problem))) => {
                    transfers().0.remove(&key);
                    return Err(problem);
                }
                Some(Some(Ok(listing))) => {
                    self.remember(archive, &listing, &mut work.records.borrow_mut());
                }
                None => {}
            }
        }
        let compared = self.compare(cx).await;
        cx.watches.clear();
        let needed = compared.map(|plan| self.needed(plan, &cx.records())).unwrap_or_default();
        if needed.is_empty() {
            self.forget_unpacked(work.in_progress);
        }
        // The archives are fetched one after the other, since unpacking takes much of the pod's memory.
        let is_new = |it: &Archive<'_>| !transfers().0.contains_key(&self.transfer_key(it));
        let Some(next) = needed.into_iter().find(is_new) else { return Ok(None) };
        let remote = next.remote.through(&cx.records().critical);
        transfers().0.insert(self.transfer_key(&next), work.host.unpack(&remote, next.strip));
        Ok(Some(remote.under_way()))
    }

    /// Returns the archives whose listing is unknown, or else those that have the files to be written.
    fn needed(&self, plan: Option<Plan>, records: &Records) -> Vec<Archive<'_>> {
        let mut missing = plan.as_ref().map(Plan::contents_to_fetch).unwrap_or_default();
        if plan.is_some() && missing.is_empty() {
            return Vec::new();
        }
        let mut needed = Vec::new();
        for (archive, listing) in self.archives().into_iter().zip(self.listings(records)) {
            let count = missing.len();
            for (shape, _) in listing.iter().flat_map(|it| it.0.values()) {
                if let Shape::File(sha256) = shape {
                    missing.remove(sha256);
                }
            }
            if listing.is_none() || missing.len() < count {
                needed.push(archive);
            }
        }
        needed
    }

    fn remember(&self, archive: &Archive<'_>, listing: &Listing, records: &mut Records) {
        let mut known = Listings::of(&self.claim(), records);
        if known.get(&archive.key()).as_ref() != Some(listing) {
            known.add(archive.key(), listing, self.archives().iter().map(Archive::key).collect());
            known.store(&self.claim(), records);
        }
    }
}
