//! The API server: what is really stored, and what each watch has yet to deliver.

use std::{
    collections::{BTreeMap, VecDeque},
    env,
};

use hostconfig_controller::{
    decide::{DrainLimits, StateWrite},
    fleet::{Cached, Change, Config, Meta, Node, NodePatch, State, StoredRevision},
};
use jiff::Timestamp;

use super::{Guard, agent::Machine, oracle::Oracle};
use crate::objects::{START, patch_node};

pub struct Table<T> {
    pub items: BTreeMap<String, T>,
    pub undelivered: VecDeque<Change<T>>,
}

impl<T: Cached + Clone> Table<T> {
    fn new() -> Self {
        Self { items: BTreeMap::new(), undelivered: VecDeque::new() }
    }

    pub fn put(&mut self, name: &str, item: T) {
        self.undelivered.push_back(Change::Seen(name.to_owned(), item.clone()));
        self.items.insert(name.to_owned(), item);
    }

    pub fn delete(&mut self, name: &str, version: u64) {
        if self.items.remove(name).is_some() {
            self.undelivered.push_back(Change::Deleted(name.to_owned(), version));
        }
    }

    pub fn list(&mut self, now: Timestamp) -> Change<T> {
        self.undelivered.clear();
        Change::Listed(now, self.items.clone())
    }

    pub fn get(&self, name: &str) -> Change<T> {
        Change::Answered(name.to_owned(), self.items.get(name).cloned())
    }
}

/// A write for one node, with the guard that it was sent with.
#[derive(Clone, Debug)]
pub enum Request {
    State { name: String, owner: String, base: Option<(String, i64)>, write: StateWrite },
    Node { name: String, base: u64, patch: NodePatch },
}

pub struct World {
    pub now: Timestamp,
    pub version: u64,
    pub without: Option<Guard>,
    pub limits: DrainLimits,
    pub configs: Table<Config>,
    pub revisions: Table<StoredRevision>,
    pub nodes: Table<Node>,
    pub states: Table<State>,
    pub machines: BTreeMap<String, Machine>,
    pub is_gate_closed: bool,
    pub oracle: Oracle,
    verbose: bool,
}

impl World {
    pub fn new(limits: DrainLimits, without: Option<Guard>) -> Self {
        Self {
            now: START,
            version: 0,
            without,
            limits,
            configs: Table::new(),
            revisions: Table::new(),
            nodes: Table::new(),
            states: Table::new(),
            machines: BTreeMap::new(),
            is_gate_closed: false,
            oracle: Oracle::default(),
            verbose: env::var_os("SEED").is_some(),
        }
    }

    pub fn log(&self, line: std::fmt::Arguments<'_>) {
        if self.verbose {
            println!("{:>4}s {line}", self.now.as_second() - START.as_second());
        }
    }

    pub fn next_version(&mut self) -> u64 {
        self.version += 1;
        self.version
    }

    pub fn new_meta(&mut self, created: Timestamp) -> Meta {
        let version = self.next_version();
        Meta { uid: version.to_string(), version, created }
    }

    pub fn edit_node(&mut self, name: &str, edit: impl FnOnce(&mut Node)) {
        let Some(mut node) = self.nodes.items.get(name).cloned() else { return };
        (node.meta.version, node.relabelled) = (self.next_version(), self.now);
        edit(&mut node);
        self.nodes.put(name, node);
    }

    pub fn edit_config(&mut self, name: &str, edit: impl FnOnce(&mut Config)) {
        let Some(mut config) = self.configs.items.get(name).cloned() else { return };
        config.meta.version = self.next_version();
        edit(&mut config);
        if config.deleting && config.finalizers.is_empty() {
            self.configs.delete(name, self.version);
        } else {
            self.configs.put(name, config);
        }
    }

    pub fn delete_state(&mut self, name: &str) {
        let (version, old) = (self.next_version(), self.states.items.get(name));
        self.oracle.lost.extend(old.map(|it| (name.to_owned(), it.spec.clone())));
        self.states.delete(name, version);
    }

    /// Returns whether its guard held.
    pub fn serve(&mut self, request: &Request) -> bool {
        match request {
            Request::State { name, owner, base, write } => {
                let old = self.states.items.get(name).cloned();
                let unguarded = self.without == Some(Guard::TestGeneration);
                let holds = match (&old, base) {
                    (Some(old), Some((uid, generation))) => {
                        old.meta.uid == *uid && (old.generation == *generation || unguarded)
                    }
                    (old, base) => old.is_none() && base.is_none(),
                };
                if !holds {
                    return false;
                }
                self.log(format_args!("write {name} {write:?}"));
                let StateWrite::Put(spec) = write else {
                    self.delete_state(name);
                    return true;
                };
                let meta = self.new_meta(self.now);
                let mut state =
                    old.unwrap_or(State { meta, owner: owner.clone(), ..State::default() });
                let before = std::mem::replace(&mut state.spec, (**spec).clone());
                (state.meta.version, state.generation) = (self.version, state.generation + 1);
                self.states.put(name, state);
                if self.nodes.items.contains_key(name) {
                    self.check_orders(name, &before);
                } else {
                    self.delete_state(name);
                }
            }
            Request::Node { name, base, patch } => {
                let unguarded = self.without == Some(Guard::TestNodeVersion);
                if !self
                    .nodes
                    .items
                    .get(name)
                    .is_some_and(|it| it.meta.version == *base || unguarded)
                {
                    return false;
                }
                self.log(format_args!("patch {name} {patch:?}"));
                self.edit_node(name, |node| patch_node(node, patch));
                self.check_marks(name);
            }
        }
        true
    }
}
