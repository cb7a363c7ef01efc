//! Runs each kind's own checks, and the checks that all kinds share.

use crate::{
    check::Checker,
    for_each::ForEach,
    kinds::Kind,
    resources::{Common, Disruption},
    revision::{Resolved, Revision},
};

/// The names that every template can read.
pub const TEMPLATE_ROOTS: [&str; 6] = ["vars", "node", "os", "host", "runtime", "kubernetes"];
const MAX_ITEMS: usize = 1000;

impl Checker {
    pub(super) fn resources(&mut self, revision: &Revision) {
        for &kind in Kind::ALL {
            let (list, entries) = (format!("spec.{}", kind.list_field()), revision.list(kind));
            self.keyed(&list, kind.key_field(), entries.iter().map(|entry| entry.key()), MAX_ITEMS);
            self.each(&list, &entries, |checker, entry| entry.check(checker));
        }
        for resource in revision.resources() {
            self.within(resource.field(), |checker| checker.common_fields(&resource));
        }
    }

    fn common_fields(&mut self, resource: &Common<'_>) {
        self.condition("when", resource.when);
        self.for_each(resource.for_each);
        self.command("rebootIf", resource.reboot_if, false);
        let reboots = resource.disruption == Some(Disruption::Reboot);
        self.rule(resource.reboot_if.is_none() || reboots, "rebootIf needs disruption: Reboot");
        for (list, references) in [("requires", resource.requires)].iter().chain(&resource.triggers)
        {
            self.at_most(list, references.len(), MAX_ITEMS);
        }
    }

    pub(super) fn for_each(&mut self, text: Option<&str>) {
        let Some(ForEach { name, expression }) = text.map(ForEach::parse) else { return };
        let message = format!("templates already have a `{name}`; give the element another name");
        self.require(!TEMPLATE_ROOTS.contains(&name), "forEach", &message);
        let is_secret = self.condition("forEach", Some(expression));
        self.require(!is_secret, "forEach", "uses a Secret, but its elements show in status");
    }

    /// Checks the values that come from ConfigMaps and Secrets. An error never quotes a Secret.
    pub(super) fn sourced_text(&mut self, resolved: &Resolved) {
        for (field, source) in resolved.revision.sourced_fields() {
            let blob = match (source.config_map, source.secret) {
                (Some(key), _) => resolved.revision.config_maps.get(&key.source_key()),
                (_, key) => key.and_then(|key| resolved.secrets.get(&key.source_key())),
            };
            if let Some((form, blob)) = source.bytes.zip(blob) {
                self.record(&field, form(blob.bytes()));
            }
            if let Some((form, whole)) = source.bytes.zip(source.secret).filter(|_| source.is_whole)
            {
                for (key, blob) in &resolved.secrets {
                    if let Some(key) = key.strip_prefix(&whole.source_key()) {
                        self.record(format_args!("{field}[{key}]"), form(blob.bytes()));
                    }
                }
            }
            let Some(rules) = source.text else { continue };
            match blob.map(|blob| str::from_utf8(blob.bytes())) {
                Some(Ok(text)) => {
                    self.record(&field, (rules.form)(text));
                    if rules.template {
                        self.sourced_template(field, text, source.secret.is_none());
                    }
                }
                Some(Err(_)) => self.refuse(field, "is not UTF-8 text; save it as UTF-8"),
                None => {}
            }
        }
    }
}
