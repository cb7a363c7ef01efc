//! Vars, and the templates that use them.

use std::fmt::Display;

use super::{Checker, names};
use crate::{
    host_config::Var,
    resources::{ContentSource, Source},
    revision::Resolved,
    template::{self, VarUse, has_markup},
};

impl Checker {
    pub(super) fn vars(&mut self, vars: &[Var]) {
        self.keyed("spec.vars", "name", vars.iter().map(|var| &var.name), 200);
        for (index, var) in vars.iter().enumerate() {
            let field = format!("spec.vars[{index}]");
            self.accept(format_args!("{field}.name"), names::identifier(&var.name));
            let ways = [var.value.is_some(), var.value_from.is_some(), !var.cases.is_empty()];
            self.require(
                exactly_one(&ways),
                &field,
                "set exactly one of value, valueFrom and cases",
            );
            self.at_most(format_args!("{field}.cases"), var.cases.len(), 100);

            let mut secret = var
                .value
                .as_ref()
                .is_some_and(|value| self.template(format_args!("{field}.value"), value));
            for (position, case) in var.cases.iter().enumerate() {
                self.condition(
                    format_args!("{field}.cases[{position}].when"),
                    case.when.as_deref(),
                );
                secret |=
                    self.template(format_args!("{field}.cases[{position}].value"), &case.value);
            }
            if let Some(from) = &var.value_from {
                secret |= from.secret_key_ref.is_some();
                let sources = [
                    from.config_map_key_ref.is_some(),
                    from.secret_key_ref.is_some(),
                    from.node_label.is_some(),
                    from.node_annotation.is_some(),
                    from.node_address.is_some(),
                ];
                let message = "set exactly one of configMapKeyRef, secretKeyRef, nodeLabel, nodeAnnotation and nodeAddress";
                self.require(exactly_one(&sources), format_args!("{field}.valueFrom"), message);
                let keys = from.node_label.iter().chain(&from.node_annotation);
                self.accept(
                    format_args!("{field}.valueFrom"),
                    keys.into_iter().try_for_each(|key| names::label_key(key)),
                );
            }
            if secret {
                self.secret_vars.insert(var.name.clone());
            }
        }
    }

    /// Checks a template's syntax, and says whether a Secret feeds it.
    pub(super) fn template(&mut self, field: impl Display, source: &str) -> bool {
        let inspected = self.templates.inspect(source);
        self.inspected(field, inspected, true)
    }

    pub(super) fn condition(&mut self, field: impl Display, when: Option<&str>) {
        match when {
            Some(when) if when.trim_start().starts_with("{{") => {
                self.refuse(field, "is an expression; leave out the {{ }}")
            }
            Some(when) => {
                let inspected = self.templates.inspect_expression(when);
                self.inspected(field, inspected, true);
            }
            None => {}
        }
    }

    /// A field that is always rendered, and that shows in status.
    pub(super) fn rendered(
        &mut self,
        field: impl Display,
        value: Option<&str>,
        form: fn(&str) -> Result<(), String>,
    ) {
        match value {
            Some(value) if has_markup(value) => {
                let secret = self.template(&field, value);
                self.require(
                    !secret,
                    field,
                    "uses a Secret, but shows in status; keep Secrets to content, commands and env",
                );
            }
            Some(value) => self.accept(field, form(value)),
            None => {}
        }
    }

    pub(super) fn command(&mut self, field: impl Display, text: Option<&str>, template: bool) {
        let Some(text) = text else { return };
        self.accept(&field, names::command(text));
        if template {
            self.template(field, text);
        }
    }

    /// Text that comes from ConfigMaps and Secrets. A message never quotes a Secret.
    pub(super) fn sourced_text(&mut self, resolved: &Resolved) {
        let revision = &resolved.revision;
        let mut check = |field: String,
                         source: &Option<Source>,
                         template: bool,
                         form: fn(&str) -> Result<(), String>| {
            let Some(source) = source else { return };
            let blob = match (&source.config_map_key_ref, &source.secret_key_ref) {
                (Some(key), _) => revision.config_maps.get(&key.slot()),
                (_, key) => key.as_ref().and_then(|key| resolved.secrets.get(&key.slot())),
            };
            match blob.map(|blob| str::from_utf8(blob.bytes())) {
                Some(Ok(text)) => {
                    self.accept(&field, form(text));
                    if template {
                        let inspected = self.templates.inspect(text);
                        self.inspected(field, inspected, source.secret_key_ref.is_none());
                    }
                }
                Some(Err(_)) => self.refuse(field, "is not UTF-8 text; save it as UTF-8"),
                None => {}
            }
        };
        for (index, file) in revision.files.iter().enumerate().filter(|(_, file)| file.template) {
            check(
                format!("spec.files[{index}].contentFrom"),
                &file.content_from.as_ref().and_then(ContentSource::in_cluster),
                true,
                |_| Ok(()),
            );
        }
        for (index, script) in revision.scripts.iter().enumerate() {
            check(
                format!("spec.scripts[{index}].runFrom"),
                &script.run_from,
                script.template,
                names::command,
            );
            for (position, var) in script.env.iter().enumerate() {
                check(
                    format!("spec.scripts[{index}].env[{position}].valueFrom"),
                    &var.value_from,
                    false,
                    names::no_nul,
                );
            }
        }
    }

    fn inspected(
        &mut self,
        field: impl Display,
        inspected: Result<VarUse, template::Error>,
        quotable: bool,
    ) -> bool {
        match inspected {
            Ok(used) => used.touches(&self.secret_vars),
            Err(error) => {
                self.refuse(field, format!("template error at {}", error.describe(quotable)));
                false
            }
        }
    }
}

pub(super) fn exactly_one(set: &[bool]) -> bool {
    set.iter().filter(|set| **set).count() == 1
}
