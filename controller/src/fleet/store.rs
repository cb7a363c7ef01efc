//! A cache of one kind of object. The result of our own write is kept until the watch has caught up with it.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::meta::Meta;

pub trait Cached {
    fn meta(&self) -> &Meta;

    /// Copies remembered state from the previous version of the object. Returns whether the two versions differ
    /// in a way that affects decisions.
    fn inherit(&mut self, _previous: &Self, _now: Timestamp) -> bool {
        true
    }
}

#[derive(Clone)]
pub enum Change<T> {
    /// The watch saw the object created or changed.
    Seen(String, T),
    /// The watch saw the object deleted at this resource version.
    Deleted(String, u64),
    /// A full list of the objects, and the time at which it was requested.
    Listed(Timestamp, BTreeMap<String, T>),
    /// The API server's answer to a request of ours, which the watch may not have reached.
    Answered(String, Option<T>),
}

pub struct Outcome<T> {
    /// The items that were added or removed, or that changed in a way that affects decisions.
    pub changed: Vec<String>,
    pub removed: Vec<(String, T)>,
}

impl<T> Outcome<T> {
    pub fn is_news(&self) -> bool {
        !self.changed.is_empty()
    }
}

pub struct Store<T> {
    items: BTreeMap<String, T>,
    /// The items that are newer than the watch, and when we learnt of each.
    ahead: BTreeMap<String, Timestamp>,
}

impl<T> Default for Store<T> {
    fn default() -> Self {
        Self { items: BTreeMap::new(), ahead: BTreeMap::new() }
    }
}

impl<T: Cached> Store<T> {
    pub fn get(&self, name: &str) -> Option<&T> {
        self.items.get(name)
    }

    pub fn items(&self) -> &BTreeMap<String, T> {
        &self.items
    }

    pub fn update(&mut self, change: Change<T>, now: Timestamp) -> Outcome<T> {
        let mut outcome = Outcome { changed: Vec::new(), removed: Vec::new() };
        match change {
            Change::Seen(name, item) if self.is_ahead(&name, item.meta().version) => {}
            Change::Deleted(name, version) if self.is_ahead(&name, version) => {}
            Change::Seen(name, item) => {
                self.ahead.remove(&name);
                outcome.changed.extend(self.insert(name, item, now));
            }
            Change::Deleted(name, _) | Change::Answered(name, None) => {
                self.ahead.remove(&name);
                outcome.removed.extend(self.items.remove_entry(&name));
            }
            Change::Answered(name, Some(item)) => {
                self.ahead.insert(name.clone(), now);
                outcome.changed.extend(self.insert(name, item, now));
            }
            Change::Listed(asked, items) => {
                // The list has every write that was answered before it was asked for.
                self.ahead.retain(|_, answered| *answered >= asked);
                let absent = |name: &String, _: &mut T| {
                    !items.contains_key(name) && !self.ahead.contains_key(name)
                };
                outcome.removed.extend(self.items.extract_if(.., absent));
                for (name, item) in items {
                    outcome.changed.extend(self.update(Change::Seen(name, item), now).changed);
                }
            }
        }
        outcome.changed.extend(outcome.removed.iter().map(|(name, _)| name.clone()));
        outcome
    }

    fn is_ahead(&self, name: &str, version: u64) -> bool {
        self.ahead.contains_key(name)
            && self.items.get(name).is_some_and(|ours| ours.meta().version > version)
    }

    /// Stores the item. Returns its name if it has changed.
    fn insert(&mut self, name: String, mut item: T, now: Timestamp) -> Option<String> {
        let changed = match self.items.get(&name) {
            Some(previous) if previous.meta() == item.meta() => return None,
            Some(previous) if previous.meta().uid == item.meta().uid => item.inherit(previous, now),
            _ => true,
        };
        self.items.insert(name.clone(), item);
        changed.then_some(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Cached for Meta {
        fn meta(&self) -> &Meta {
            self
        }
    }

    fn version_after(changes: impl IntoIterator<Item = Change<Meta>>) -> Option<u64> {
        let mut store = Store::default();
        store.update(Change::Answered("a".into(), Some(version(5))), at(10));
        changes.into_iter().for_each(|change| drop(store.update(change, at(20))));
        store.get("a").map(|meta| meta.version)
    }

    fn version(version: u64) -> Meta {
        Meta { version, ..Meta::default() }
    }

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn a_write_stands_until_the_watch_reaches_it() {
        assert_eq!(version_after([Change::Seen("a".into(), version(4))]), Some(5));
        assert_eq!(version_after([Change::Deleted("a".into(), 4)]), Some(5));
        assert_eq!(version_after([Change::Seen("a".into(), version(6))]), Some(6));
        assert_eq!(version_after([Change::Deleted("a".into(), 6)]), None);
    }

    #[test]
    fn only_a_list_begun_after_a_write_overrules_it() {
        let old = || BTreeMap::from([("a".to_owned(), version(4))]);
        assert_eq!(version_after([Change::Listed(at(9), old())]), Some(5));
        assert_eq!(version_after([Change::Listed(at(9), BTreeMap::new())]), Some(5));
        assert_eq!(version_after([Change::Listed(at(11), old())]), Some(4));
        assert_eq!(version_after([Change::Listed(at(11), BTreeMap::new())]), None);
    }
}
