//! What is read from the host before any resource: its facts, its pause file, and what its names resolve to.

use crate::{
    kinds,
    model::{Facts, NameQuery, Names, Records},
    plan::{configs::Configs, context::Context, effect::Effect},
};

#[derive(Default)]
pub struct Host {
    facts: Facts,
    names: Names,
    paused: Vec<String>,
    /// Counts the changes to the facts and the pause file.
    version: u64,
    is_stale: bool,
    /// The next reading is to include the facts, and everything else that no event announces.
    are_facts_stale: bool,
    is_being_read: bool,
}

impl Host {
    pub fn new(facts: Facts) -> Self {
        Self { facts, ..Self::default() }
    }

    pub fn facts(&self) -> &Facts {
        &self.facts
    }

    pub fn names(&self) -> &Names {
        &self.names
    }

    pub fn paused(&self) -> &[String] {
        &self.paused
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn is_being_read(&self) -> bool {
        self.is_being_read
    }

    pub fn is_current(&self) -> bool {
        !self.is_stale && !self.is_being_read
    }

    pub fn invalidate(&mut self) {
        self.is_stale = true;
    }

    pub fn invalidate_facts(&mut self) {
        (self.is_stale, self.are_facts_stale) = (true, true);
    }

    pub fn read_if_stale(&mut self, cx: &mut Context, configs: &Configs) {
        if !self.is_being_read && std::mem::take(&mut self.is_stale) {
            self.is_being_read = true;
            let recheck = std::mem::take(&mut self.are_facts_stale);
            cx.emit(Effect::ReadNode { names: name_query(cx.records, configs), recheck });
        }
    }

    /// Takes a new reading. Returns true if any name resolves differently now.
    pub fn update(&mut self, paused: Vec<String>, names: Names, facts: Option<Facts>) -> bool {
        // Facts that could not be read are ignored. They could turn a `when` false, and so revert something.
        if let Some(facts) = facts.filter(|facts| !facts.os.id.is_empty() && *facts != self.facts) {
            (self.facts, self.version) = (facts, self.version + 1);
        }
        if paused != self.paused {
            (self.paused, self.version) = (paused, self.version + 1);
        }
        self.is_being_read = false;
        std::mem::replace(&mut self.names, names) != self.names
    }
}

/// Asks for the names in the ledger, which has all that is in force, and in the revisions that are coming.
fn name_query(records: &Records, configs: &Configs) -> NameQuery {
    let mut query = NameQuery::default();
    for id in records.ledger.entries.keys() {
        query.add(kinds::of(id.kind).traits().naming, &id.key);
    }
    for config in configs.iter() {
        let rendered = config.rendering.as_ref().and_then(|it| it.result.as_ref()?.as_ref().ok());
        let sources = config.candidate().map(|it| &it.revision.source).into_iter().chain(rendered);
        for resource in sources.flat_map(|source| &source.rendered.resources) {
            query.add(kinds::of(resource.id.kind).traits().naming, resource.spelling());
        }
    }
    query
}
