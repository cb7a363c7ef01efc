//! Fetches a tree's archive, but only while its listing is unknown or one of its files has to be written.

use std::{collections::HashMap, path::PathBuf, sync::Arc};

use hostconfig_crds::reference::{Kind, ResourceId};

use super::desired::{Source, Tree};
use crate::{
    host::{Transfer, archives::Listing},
    kinds::contract::{Cx, CxMut, FollowUp, InProgress},
    model::{Raw, Records},
};

/// The previous archive's listing is kept for a rollback, which may have no network.
const LISTINGS_KEPT: usize = 2;

/// A tree's memo, which holds the listings of its latest archives by [`Tree::archive_key`].
type Listings = Vec<(String, Raw)>;

/// The archives that are being unpacked or not yet used, by the tree's path and [`Tree::archive_key`].
#[derive(Default)]
struct Unpacked(HashMap<(String, String), Box<dyn Transfer<Arc<Listing>>>>);

pub fn keep_unpacked_for(trees: &[&Tree], in_progress: &InProgress) {
    let mut unpacked = in_progress.get::<Unpacked>();
    unpacked.0.retain(|key, _| trees.iter().any(|it| it.transfer_key() == *key));
}

impl Tree {
    pub(super) fn claim(&self) -> ResourceId {
        ResourceId::new(Kind::Tree, &self.path)
    }

    fn archive_key(&self) -> String {
        let Source::Archive { remote, strip } = &self.source else { return String::new() };
        format!("{} {strip}", remote.sha256)
    }

    fn transfer_key(&self) -> (String, String) {
        (self.path.clone(), self.archive_key())
    }

    pub(super) fn known_listing(&self, records: &Records) -> Option<Listing> {
        let all: Listings = records.memos.get(&self.claim());
        let listing: Listing =
            all.into_iter().find(|(key, _)| *key == self.archive_key())?.1.parse()?;
        // A listing that an earlier release stored may have misread sparse files, and is not used then.
        listing.unexpanded_sparse_file().is_none().then_some(listing)
    }

    /// Returns the folder with the archive's unpacked files, each named by its SHA-256.
    pub(super) fn unpacked(&self, in_progress: &InProgress) -> Option<PathBuf> {
        Some(in_progress.get::<Unpacked>().0.get(&self.transfer_key())?.path().to_owned())
    }

    pub(super) fn forget_unpacked(&self, in_progress: &InProgress) {
        in_progress.get::<Unpacked>().0.remove(&self.transfer_key());
    }

    pub(super) async fn follow_download(&self, cx: &mut Cx<'_>, work: &CxMut<'_>) -> FollowUp {
        let Source::Archive { remote, strip } = &self.source else { return Ok(None) };
        let transfers = || work.in_progress.get::<Unpacked>();
        let polled = transfers().0.get_mut(&self.transfer_key()).map(|it| it.poll());
        match &polled {
            Some(None) => return Ok(Some(remote.under_way())),
            Some(Some(Err(problem))) => {
                self.forget_unpacked(work.in_progress);
                return Err(problem.clone());
            }
            Some(Some(Ok(listing))) => self.remember(listing, &mut work.records.borrow_mut()),
            None => {}
        }
        let is_needed =
            self.compare(cx).await.is_ok_and(|plan| plan.is_none_or(|it| it.needs_archive()));
        cx.watches.clear();
        if !is_needed {
            self.forget_unpacked(work.in_progress);
        } else if polled.is_none() {
            transfers().0.insert(self.transfer_key(), work.host.unpack(remote, *strip));
            return Ok(Some(remote.under_way()));
        }
        Ok(None)
    }

    fn remember(&self, listing: &Listing, records: &mut Records) {
        let mut all: Listings = records.memos.get(&self.claim());
        if self.known_listing(records).as_ref() != Some(listing) {
            all.retain(|(key, _)| *key != self.archive_key());
            all.insert(0, (self.archive_key(), Raw::of(listing)));
            all.truncate(LISTINGS_KEPT);
            records.memos.edit().set(&self.claim(), Raw::of(&all));
        }
    }
}
