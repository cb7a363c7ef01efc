//! A tree's memo, which holds the listings of its latest archives.

use hostconfig_crds::reference::ResourceId;

use crate::{
    host::archives::Listing,
    model::{Raw, Records},
};

/// The listings of the previous set of archives are kept for a rollback, which may have no network.
const SETS_KEPT: usize = 2;
/// The entry with this key is no listing. It holds the keys of each set of archives, the latest first.
const SETS: &str = "sets";

/// The listings by their archives' keys, the latest first.
pub struct Listings(Vec<(String, Raw)>);

impl Listings {
    pub fn of(tree: &ResourceId, records: &Records) -> Self {
        Self(records.memos.get(tree))
    }

    pub fn store(&self, tree: &ResourceId, records: &mut Records) {
        records.memos.edit().set(tree, Raw::of(&self.0));
    }

    fn entry(&self, key: &str) -> Option<&Raw> {
        self.0.iter().find(|it| it.0 == key).map(|it| &it.1)
    }

    pub fn get(&self, key: &str) -> Option<Listing> {
        let listing: Listing = self.entry(key)?.parse()?;
        // A listing that an earlier release stored may have misread sparse files, and is not used then.
        listing.unexpanded_sparse_file().is_none().then_some(listing)
    }

    /// Adds the listing of one archive. `set` has the keys of all the archives that the tree has now.
    pub fn add(&mut self, key: String, listing: &Listing, set: Vec<String>) {
        // An earlier release stored no sets, as a tree had only one archive.
        let singles = || self.0.iter().map(|it| vec![it.0.clone()]).collect();
        let mut sets: Vec<Vec<String>> =
            self.entry(SETS).and_then(|it| it.parse()).unwrap_or_else(singles);
        sets.retain(|it| *it != set);
        sets.insert(0, set);
        sets.truncate(SETS_KEPT);
        self.0.retain(|it| it.0 != key && sets.iter().any(|set| set.contains(&it.0)));
        self.0.insert(0, (key, Raw::of(listing)));
        self.0.push((SETS.to_owned(), Raw::of(&sets)));
    }
}
