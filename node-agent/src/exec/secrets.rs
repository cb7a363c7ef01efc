//! The secrets that this node has been given, which the redactor masks. They outlast a restart, as
//! a file or a process on the host may still hold the value from before a rotation.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use hostconfig_crds::{
    host_state::{Assignment, HostStateSpec},
    revision::Blob,
};
use hostconfig_text::Redactor;
use serde::{Deserialize, Serialize};

use crate::{model::Records, store::Store};

/// How many versions of each config's secrets are kept. That always covers those in force and those before them.
const VERSIONS_KEPT: usize = 4;

#[derive(Default)]
pub struct KnownSecrets {
    /// The versions of each config's secrets, oldest first.
    versions: BTreeMap<String, Vec<Version>>,
    /// The configs of the latest spec.
    assigned: BTreeSet<String>,
    redactor: Option<Rc<Redactor>>,
    is_edited: bool,
}

/// The secrets of one or more revisions of a config.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Version {
    revisions: BTreeSet<String>,
    values: Vec<Blob>,
}

impl KnownSecrets {
    pub fn load(store: &Store) -> Self {
        Self { versions: store.load_secrets().unwrap_or_default(), ..Self::default() }
    }

    pub fn redactor(&mut self) -> Rc<Redactor> {
        let values = self.versions.values().flatten().flat_map(|it| &it.values);
        self.redactor.get_or_insert_with(|| Redactor::new(values.map(Blob::bytes)).into()).clone()
    }

    pub fn follow(&mut self, spec: &HostStateSpec) {
        self.assigned = spec.entries().map(|(_, config)| config.clone()).collect();
    }

    /// Adds the secrets of the assignment's revision.
    pub fn learn(&mut self, assignment: &Assignment, values: &[Blob], records: &Records) {
        if values.is_empty() {
            return;
        }
        let in_force = records.assignments.in_force.get(&assignment.config).map(|it| &it.revision);
        let versions = self.versions.entry(assignment.config.clone()).or_default();
        let before = versions.clone();

        let mut latest = match versions.iter().rposition(|it| includes(&it.values, values)) {
            Some(at) => versions.remove(at),
            None => Version { values: values.to_vec(), ..Version::default() },
        };
        for covered in versions.extract_if(.., |it| includes(&latest.values, &it.values)) {
            latest.revisions.extend(covered.revisions);
        }
        latest.revisions.retain(|name| Some(name) == in_force);
        latest.revisions.insert(assignment.revision.clone());
        versions.sort_by_key(|it| in_force.is_some_and(|name| it.revisions.contains(name)));
        versions.push(latest);
        versions.drain(..versions.len().saturating_sub(VERSIONS_KEPT));

        if *versions != before {
            (self.redactor, self.is_edited) = (None, true);
        }
    }

    /// Forgets the secrets of each config that is gone, and has left nothing on the host.
    pub fn forget_unused(&mut self, records: &Records) {
        let mut gone = BTreeSet::from_iter(self.versions.keys().cloned());
        gone.retain(|config| !self.assigned.contains(config));
        if gone.is_empty() {
            return;
        }
        let stored = records.assignments.node_spec.entries().map(|(_, config)| config);
        let (claimants, retained) = (records.ledger.configs(), records.ledger.retained());
        for config in stored.chain(claimants).chain(retained.iter().map(|it| &it.config)) {
            gone.remove(config);
        }
        if !gone.is_empty() {
            self.versions.retain(|config, _| !gone.contains(config));
            (self.redactor, self.is_edited) = (None, true);
        }
    }

    /// A full disk must not block a repair, so a write that fails is left for the next sync.
    pub fn save(&mut self, store: &Store) {
        if self.is_edited && store.is_writable() {
            self.is_edited = store.save_secrets(&self.versions).is_err();
        }
    }
}

fn includes(all: &[Blob], some: &[Blob]) -> bool {
    let all = BTreeSet::from_iter(all.iter().map(Blob::bytes));
    some.iter().all(|value| all.contains(value.bytes()))
}

#[cfg(test)]
mod tests {
    use hostconfig_crds::seal::Key;

    use super::*;

    #[test]
    fn the_secret_in_force_outlasts_any_number_of_revisions_that_never_were() {
        let (mut known, mut records) = (KnownSecrets::default(), Records::new(&Key::generate()));
        let assignment = |number: usize| Assignment {
            config: "web".to_owned(),
            revision: format!("web-{number}"),
            ..Assignment::default()
        };
        records.assignments.edit().in_force.insert("web".to_owned(), assignment(0));
        for number in 0..10 {
            let value = Blob::from(format!("value{number}").into_bytes());
            known.learn(&assignment(number), &[value], &records);
        }
        assert_eq!(known.redactor().redact("value0 value1 value9"), "[secret] value1 [secret]");
        known.forget_unused(&records);
        assert_eq!(known.redactor().redact("value9"), "value9");
    }
}
