//! Validates a config. The checks repeat the schema's rules, for files that never meet an API server. They also
//! cover what a schema can't check: references, cycles, templates and size.

mod checks;
mod loops;
mod pacing;
mod resources;
mod settings;
mod vars;

use std::collections::HashMap;

use hostconfig_text as text;

pub use self::resources::TEMPLATE_ROOTS;
pub use crate::check::{
    Issue, TemplateField,
    names::{
        account, account_name, account_path, command, file_name, file_path, identifier, image,
        image_path, label, label_key, label_value, link_target, literal_path, module_name,
        mount_option, mount_path, mount_source, mount_type, object_name, one_line, package_name,
        package_version, path, purged_path, repository_url, repository_word, sha256, swap_path,
        swap_size, sysctl_name, unit_name, unit_text, url,
    },
};
use crate::{
    check::{Checker, names},
    graph::Graph,
    host_config::{Assertion, HostConfigSpec},
    revision::{MAX_BYTES, Resolved, Revision, SourceKind},
    seal::CONTROLLER_SECRET,
};

/// Checks a spec without its ConfigMaps and Secrets.
pub fn spec(spec: &HostConfigSpec) -> Vec<Issue> {
    let revision = Revision::of(spec);
    let mut checker = Checker::default();
    checker.within("spec", |checker| checker.settings(spec));
    checker.revision(&revision);
    checker.size(&Resolved { revision, secrets: Default::default() });
    checker.issues
}

/// Checks the text of a revision's ConfigMaps and Secrets, and the total size.
pub fn resolved(resolved: &Resolved) -> Vec<Issue> {
    let mut checker = Checker::default();
    checker.vars(&resolved.revision);
    checker.sourced_text(resolved);
    checker.size(resolved);
    checker.issues
}

/// Returns every field that holds a template or an expression.
pub fn templates(resolved: &Resolved) -> Vec<TemplateField> {
    let mut checker = Checker::default();
    checker.revision(&resolved.revision);
    checker.sourced_text(resolved);
    checker.template_fields
}

impl Checker {
    fn revision(&mut self, revision: &Revision) {
        self.vars(revision);
        self.resources(revision);
        self.references(revision);
        self.checks(revision);
        self.assertions(&revision.assertions);
        self.unrendered_items(revision);
        for source in revision.sources() {
            let fits = |part: &str| (1..=253).contains(&part.len());
            let named = fits(&source.key.name) && (source.is_whole || fits(&source.key.key));
            let own = source.kind == SourceKind::Secret && source.key.name == CONTROLLER_SECRET;
            self.require(!own, &source.field, "is the controller's own key; use another Secret");
            self.require(named, source.field, "needs a name and a key, of at most 253 characters");
        }
    }

    fn assertions(&mut self, assertions: &[Assertion]) {
        self.keyed("spec.assertions", "name", assertions.iter().map(|it| &it.name), 1000);
        self.each("spec.assertions", assertions, |checker, assertion| {
            if assertion.for_each.is_some() {
                checker.rendered("name", Some(&assertion.name), names::label);
                checker.rendered("description", assertion.description.as_deref(), |_| Ok(()));
            } else {
                checker.record("name", names::label(&assertion.name));
            }
            checker.command("run", Some(&assertion.run), false);
            if assertion.template {
                let message = "uses a Secret, but an assertion's output shows in status; use a script's `check`";
                let is_secret = checker.template("run", &assertion.run);
                checker.require(!is_secret, "run", message);
            }
            checker.for_each(assertion.for_each.as_deref());
            checker.condition("when", assertion.when.as_deref());
            let fits = assertion.description.as_ref().is_none_or(|it| it.chars().count() <= 1000);
            let message = "is over the limit of 1,000 characters; shorten it";
            checker.require(fits, "description", message);
        });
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
                    "{target} is not declared in this config; add it to spec.{}.{hint}",
                    target.kind.list_field()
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
