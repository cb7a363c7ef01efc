//! Groups the nodes into cohorts of equivalent nodes. A node that is in no cohort is called a single.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    rc::Rc,
};

use jiff::Timestamp;

use super::equivalence::EquivalenceKey;

pub type Name = Rc<str>;

#[derive(Default)]
pub struct Cohorts {
    singles: BTreeSet<Name>,
    cohorts: BTreeMap<Rc<EquivalenceKey>, BTreeSet<Name>>,
    /// For each node in a cohort: the cohort's key, and the time at which that key must be computed again.
    members: HashMap<Name, (Rc<EquivalenceKey>, Option<Timestamp>)>,
    wakes: BTreeSet<(Timestamp, Name)>,
}

impl Cohorts {
    pub fn add_single(&mut self, name: &str) {
        self.singles.insert(name.into());
    }

    pub fn add_member(&mut self, name: &str, key: EquivalenceKey, wake: Option<Timestamp>) {
        let (name, cohort) = (Name::from(name), self.cohorts.entry(Rc::new(key)));
        self.members.insert(name.clone(), (cohort.key().clone(), wake));
        self.wakes.extend(wake.map(|time| (time, name.clone())));
        cohort.or_default().insert(name);
    }

    pub fn remove(&mut self, name: &str) {
        self.singles.remove(name);
        let Some((name, (key, wake))) = self.members.remove_entry(name) else { return };
        let cohort = self.cohorts.get_mut(&key);
        if cohort.is_some_and(|cohort| cohort.remove(&name) && cohort.is_empty()) {
            self.cohorts.remove(&key);
        }
        if let Some(time) = wake {
            self.wakes.remove(&(time, name));
        }
    }

    pub fn singles(&self) -> &BTreeSet<Name> {
        &self.singles
    }

    pub fn cohorts(&self) -> impl Iterator<Item = &BTreeSet<Name>> {
        self.cohorts.values()
    }

    /// The times at which nodes need a new key, earliest first.
    pub fn wakes(&self) -> impl Iterator<Item = &(Timestamp, Name)> {
        self.wakes.iter()
    }
}
