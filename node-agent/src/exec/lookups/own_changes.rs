//! Tells whether a config has itself changed the answer to a lookup.

use std::{cell::OnceCell, path::Path};

use hostconfig_crds::{
    reference::{Kind, ResourceId},
    revision::Revision,
};
use hostconfig_template::{Lookup, has_markup};
use serde_json::{Value, json};

use crate::{
    exec::world::World,
    model::{PathPattern, places::unit_name},
};

pub struct OwnChanges<'a> {
    world: &'a World,
    config: &'a str,
    revision: &'a Revision,
    /// The revision as JSON, in which all kinds can be read alike.
    entries: OnceCell<Value>,
}

impl<'a> OwnChanges<'a> {
    pub fn new(world: &'a World, config: &'a str, revision: &'a Revision) -> Self {
        Self { world, config, revision, entries: OnceCell::new() }
    }

    /// Whether the config has made the subject, if it `is_there` now, or else has removed it.
    pub async fn explain(&self, lookup: Lookup, subject: &str, is_there: bool) -> bool {
        let real = self.world.host.resolve(subject.as_ref());
        let paths = Vec::from_iter([Path::new(subject)].into_iter().chain(real.as_deref()));
        let changed = self.changed(is_there);
        let is_about = |ResourceId { kind, key }: &ResourceId| match (lookup, kind) {
            // An edit's key is its path and a label.
            (Lookup::Exists, Kind::FileEdit) => is_there && key.starts_with(&format!("{subject} ")),
            (Lookup::Exists, Kind::File | Kind::Tree | Kind::Mount | Kind::Swap) => {
                let has_made_content = matches!(kind, Kind::Tree | Kind::Mount) || !is_there;
                paths.iter().any(|path| {
                    Path::new(key).starts_with(path) || (has_made_content && path.starts_with(key))
                })
            }
            (Lookup::Exists, Kind::Glob) => {
                paths.iter().any(|path| PathPattern(key.into()).matches(path))
            }
            (Lookup::Installed, Kind::Package) => {
                key.split(':').next() == subject.split(':').next()
            }
            (Lookup::Active, Kind::Service) => unit_name(key) == unit_name(subject),
            _ => false,
        };
        if changed.iter().any(is_about) || self.has_script_about(lookup, subject, is_there) {
            return true;
        }

        let (unit, packages) = (unit_name(subject), self.world.host.packages());
        for ResourceId { kind, key } in &changed {
            let explains = match (kind, &packages) {
                (Kind::Package, Ok(manager)) if is_there && lookup != Lookup::Installed => {
                    let is_it = |file: &Path| match lookup {
                        Lookup::Active => file.ends_with(&unit),
                        _ => self.world.host.resolve(file).is_some_and(|it| paths.contains(&&*it)),
                    };
                    manager.files(key).await.is_ok_and(|files| files.iter().any(|it| is_it(it)))
                }
                _ => false,
            };
            if explains || self.asks_in_condition(*kind, key, lookup, subject, is_there) {
                return true;
            }
        }
        false
    }

    /// Lists the resources that the config has changed. If something is gone, a resource that the config still
    /// wants to be there can't be the cause.
    fn changed(&self, is_there: bool) -> Vec<ResourceId> {
        let ledger = &self.world.store.records.borrow().ledger;
        let changed = ledger.entries.iter().filter(|(_, entry)| entry.original.is_some());
        let own = changed.filter(|(id, entry)| {
            let Some(claim) = ledger.claim(self.config, id) else {
                return entry.released.as_ref().is_some_and(|it| it.config == self.config);
            };
            let declared = self.entry(claim.written.as_ref().unwrap_or(id));
            let removes = |it: &Value| {
                it["state"] == "Absent" || it["state"] == "Stopped" || it["masked"] == true
            };
            is_there || id.kind == Kind::Tree || declared.is_none_or(removes)
        });
        own.map(|(id, _)| id.clone()).collect()
    }

    fn list(&self, kind: Kind) -> &[Value] {
        let entries = self.entries.get_or_init(|| json!(self.revision));
        entries[kind.list_field()].as_array().map_or(&[], Vec::as_slice)
    }

    fn entry(&self, id: &ResourceId) -> Option<&Value> {
        self.list(id.kind).iter().find(|it| it["name"] == *id.key || it["path"] == *id.key)
    }

    /// Nothing lists what a removed package has taken with it, or what a user, a module or a repository has
    /// brought. Such an entry counts as the cause if its own `when` makes the lookup.
    fn asks_in_condition(
        &self,
        kind: Kind,
        key: &str,
        lookup: Lookup,
        subject: &str,
        is_there: bool,
    ) -> bool {
        let is_unlisted = match kind {
            Kind::Package => !is_there || lookup == Lookup::Installed,
            Kind::User
            | Kind::KernelModule
            | Kind::Repository
            | Kind::CaCertificate
            | Kind::Service => lookup == Lookup::Exists,
            _ => false,
        };
        let entry = self.entry(&ResourceId::new(kind, key));
        is_unlisted && entry.is_some_and(|it| runs_unless(it, lookup, subject, is_there))
    }

    /// Nothing lists what a script has done either. A script that has run counts as the cause if it names the
    /// subject, or if it runs only until the lookup gives the present answer.
    fn has_script_about(&self, lookup: Lookup, subject: &str, is_there: bool) -> bool {
        let records = self.world.store.records.borrow();
        let runs = &records.journal.of(self.config).scripts;
        self.list(Kind::Script).iter().any(|script| {
            let [name, run] =
                ["name", "run"].map(|field| script[field].as_str().unwrap_or_default());
            let has_run = runs.contains_key(name) || (has_markup(name) && !runs.is_empty());
            has_run && (run.contains(subject) || runs_unless(script, lookup, subject, is_there))
        })
    }
}

/// Whether the entry's `when` may make this lookup, and wants the opposite of the present answer.
fn runs_unless(entry: &Value, lookup: Lookup, subject: &str, is_there: bool) -> bool {
    let when = entry["when"].as_str().unwrap_or_default();
    when.match_indices(&format!("{}(", lookup.name())).any(|(at, call)| {
        let argument = when[at + call.len()..].split(')').next().unwrap_or_default().trim();
        let text = argument.trim_matches(['"', '\'']);
        let is_computed = text == argument || text.contains(['"', '\'']);
        let is_negated = when[..at].trim_end_matches([' ', '(']).ends_with("not");
        (is_computed || text == subject) && is_negated == is_there
    })
}
