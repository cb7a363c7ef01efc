//! Everything that makes a config invalid. It repeats the schema's rules, for input that never meets
//! an API server, and adds what a schema can't see: references, cycles, templates and size.

mod edits;
mod names;
mod resources;
mod settings;
mod templates;

use std::{
    collections::{BTreeSet, HashMap},
    fmt,
};

pub use names::object_name;
pub use names::{
    account, command, label, link_target, module_name, one_line, package_name, package_version,
    path, sha256, sysctl_name, unit_name, url,
};
pub(crate) use names::{label_key, label_value};

use crate::{
    graph::Graph,
    host_config::HostConfigSpec,
    revision::{MAX_BYTES, Resolved, Revision, SourceKind},
    seal::CONTROLLER_SECRET,
    template::Templates,
    text,
    values::Duration,
};

/// What is wrong with one field.
#[derive(Clone, Debug, PartialEq)]
pub struct Issue {
    /// Such as `spec.files[0].path`.
    pub field: String,
    pub message: String,
}

impl Issue {
    pub fn new(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self { field: field.into(), message: message.into() }
    }
}

impl fmt::Display for Issue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.field, self.message)
    }
}

/// Checks a spec on its own.
pub fn spec(spec: &HostConfigSpec) -> Vec<Issue> {
    let revision = Revision::of(spec);
    let mut checker = Checker::default();
    checker.settings(spec);
    checker.revision(&revision);
    checker.size(&Resolved { revision, secrets: Default::default() });
    checker.issues
}

/// Checks what shows only once ConfigMaps and Secrets are in: their text, and the total size.
pub fn resolved(resolved: &Resolved) -> Vec<Issue> {
    let mut checker = Checker::default();
    checker.vars(&resolved.revision.vars);
    checker.sourced_text(resolved);
    checker.size(resolved);
    checker.issues
}

#[derive(Default)]
struct Checker {
    issues: Vec<Issue>,
    templates: Templates,
    secret_vars: BTreeSet<String>,
}

impl Checker {
    fn refuse(&mut self, field: impl fmt::Display, message: impl Into<String>) {
        self.issues.push(Issue::new(field.to_string(), message));
    }

    fn require(&mut self, holds: bool, field: impl fmt::Display, message: &str) {
        if !holds {
            self.refuse(field, message);
        }
    }

    fn accept(&mut self, field: impl fmt::Display, verdict: Result<(), String>) {
        if let Err(message) = verdict {
            self.refuse(field, message);
        }
    }

    fn at_most(&mut self, field: impl fmt::Display, length: usize, limit: usize) {
        if length > limit {
            self.refuse(
                field,
                format!("has {length} items, and the limit is {limit}; split the config"),
            );
        }
    }

    fn positive(&mut self, field: impl fmt::Display, duration: Option<Duration>) {
        self.require(
            duration.is_none_or(|duration| !duration.0.is_zero()),
            field,
            "must be at least 1s",
        );
    }

    /// A list whose `key` field identifies its items.
    fn keyed<'a>(
        &mut self,
        list: &str,
        key: &str,
        keys: impl ExactSizeIterator<Item = &'a String>,
        limit: usize,
    ) {
        self.at_most(list, keys.len(), limit);
        let mut seen = HashMap::new();
        for (index, value) in keys.enumerate() {
            self.require(!value.is_empty(), format_args!("{list}[{index}].{key}"), "is empty");
            if let Some(first) = seen.insert(value, index) {
                self.refuse(
                    format!("{list}[{index}].{key}"),
                    format!("{value:?} duplicates {list}[{first}]; merge the two"),
                );
            }
        }
    }

    fn revision(&mut self, revision: &Revision) {
        self.vars(&revision.vars);
        self.resources(revision);
        self.references(revision);
        self.keyed(
            "spec.healthChecks",
            "name",
            revision.health_checks.iter().map(|check| &check.name),
            100,
        );
        for (index, check) in revision.health_checks.iter().enumerate() {
            self.accept(format_args!("spec.healthChecks[{index}].name"), names::label(&check.name));
            self.accept(format_args!("spec.healthChecks[{index}].run"), command(&check.run));
            self.positive(format_args!("spec.healthChecks[{index}].timeout"), check.timeout);
        }
        for source in revision.sources() {
            let named = [&source.key.name, &source.key.key]
                .iter()
                .all(|part| (1..=253).contains(&part.len()));
            let own = source.kind == SourceKind::Secret && source.key.name == CONTROLLER_SECRET;
            self.require(!own, &source.field, "is the controller's own key; use another Secret");
            self.require(named, source.field, "needs a name and a key, of at most 253 characters");
        }
    }

    fn references(&mut self, revision: &Revision) {
        let resources = revision.resources();
        let positions: HashMap<_, _> =
            resources.iter().enumerate().map(|(at, resource)| (&resource.id, at)).collect();
        let mut graph = Graph::new(resources.len());
        for (at, resource) in resources.iter().enumerate() {
            for (list, index, target) in resource.edges() {
                if let Some(&needed) = positions.get(target) {
                    graph.add(at, needed);
                    continue;
                }
                // Suggestions are slow, and only the first few issues are ever shown.
                let suggests = self.issues.len() < 20;
                let peers = resources.iter().filter(|peer| suggests && peer.id.kind == target.kind);
                let hint = text::did_you_mean(&target.key, peers.map(|peer| &peer.id.key));
                let message = format!(
                    "{target} is not declared in this config; add it to spec.{}s.{hint}",
                    target.kind.as_str()
                );
                self.refuse(format!("{}.{list}[{index}]", resource.field()), message);
            }
        }
        if let Err(cycle) = graph.order() {
            let names: Vec<String> = cycle.iter().map(|&at| resources[at].id.to_string()).collect();
            let message =
                format!("dependency cycle: {}; remove one of these references", names.join(" -> "));
            self.refuse(resources[cycle[0]].field(), message);
        }
    }

    fn size(&mut self, resolved: &Resolved) {
        let bytes = resolved.stored_bytes();
        if bytes > MAX_BYTES {
            let message = format!(
                "is {bytes} bytes with its sources, and the limit is {MAX_BYTES} (1 MiB); split the config"
            );
            self.refuse("spec", message);
        }
    }
}
