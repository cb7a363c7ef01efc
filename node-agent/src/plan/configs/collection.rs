//! All configs of the node, and the two ways to refer to one of their resources.

use std::{
    collections::BTreeMap,
    ops::{Index, IndexMut},
};

use super::{
    config::{Config, Name},
    resource::ResourceState,
    resource_set::{ResourceSet, SetId},
};

#[derive(Default)]
pub struct Configs {
    by_name: BTreeMap<Name, Config>,
    /// Counts the times that a spec has been followed.
    version: u64,
}

/// Refers to a resource in force, within one step. The borrowed name keeps it out of any stored state.
#[derive(Clone, Copy)]
pub struct At<'a> {
    pub config: &'a str,
    pub position: usize,
}

/// Refers to a resource across steps. A set of resources never changes its order, so the key either
/// finds the same resource again, or finds none because the set has been replaced.
#[derive(Clone)]
pub struct ResourceKey {
    pub config: Name,
    pub set: SetId,
    pub position: usize,
}

/// A value that differs whenever the loaded resources, or what they watch, may have changed.
#[derive(Default, PartialEq)]
pub struct Layout(u64, Vec<Option<(SetId, u32)>>);

impl Configs {
    /// Iterates in the order of the names.
    pub fn iter(&self) -> impl Iterator<Item = &Config> + Clone {
        self.by_name.values()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Config> {
        self.by_name.values_mut()
    }

    pub fn get(&self, name: &str) -> Option<&Config> {
        self.by_name.get(name)
    }

    pub fn get_mut(&mut self, name: &str) -> Option<&mut Config> {
        self.by_name.get_mut(name)
    }

    pub fn names_where(&self, is_wanted: impl Fn(&Config) -> bool) -> Vec<Name> {
        self.iter().filter(|config| is_wanted(config)).map(|config| config.name.clone()).collect()
    }

    pub fn replace_all(&mut self, configs: Vec<Config>) {
        self.by_name = configs.into_iter().map(|config| (config.name.clone(), config)).collect();
        self.version += 1;
    }

    pub fn remove(&mut self, name: &str) -> Option<Config> {
        self.by_name.remove(name)
    }

    /// Finds the resource, unless its set is no longer in force.
    pub fn locate<'a>(&self, key: &'a ResourceKey) -> Option<At<'a>> {
        let set = self.get(&key.config)?.in_force.as_ref()?;
        (set.id == key.set).then_some(At { config: &key.config, position: key.position })
    }

    pub fn layout(&self) -> Layout {
        let mark = |set: &ResourceSet| (set.id, set.watch_version);
        let sets = self.iter().flat_map(|config| {
            [config.in_force.as_ref().map(mark), config.candidate().map(|it| mark(&it.set))]
        });
        Layout(self.version, sets.collect())
    }

    pub fn is_walking(&self) -> bool {
        self.iter().any(Config::is_walking)
    }

    pub fn walk_all(&mut self) {
        self.iter_mut().for_each(|config| config.wants_walk = true);
    }
}

impl Index<&str> for Configs {
    type Output = Config;

    fn index(&self, name: &str) -> &Config {
        &self.by_name[name]
    }
}

impl IndexMut<&str> for Configs {
    fn index_mut(&mut self, name: &str) -> &mut Config {
        self.get_mut(name).expect("a name that is indexed comes from the same step")
    }
}

impl Index<At<'_>> for Configs {
    type Output = ResourceState;

    fn index(&self, at: At) -> &ResourceState {
        &self[at.config].resources()[at.position]
    }
}

impl IndexMut<At<'_>> for Configs {
    fn index_mut(&mut self, at: At) -> &mut ResourceState {
        &mut self[at.config].resources_mut()[at.position]
    }
}
