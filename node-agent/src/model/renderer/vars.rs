//! Works out the values of a config's vars on this node.

use hostconfig_crds::host_config::{Var, VarSource, strings_in};
use hostconfig_manifest::vars_from::{self, SharedVar};
use hostconfig_template::{Shared, lone_expression};
use serde_json::{Value, json};

use super::{Failure, Renderer};

impl Renderer<'_> {
    pub fn evaluate_vars(&mut self) -> Result<(), Failure> {
        let input = self.input;
        let shared = vars_from::read(&input.revision, &input.secrets);
        for (name, SharedVar { value, secret_key }) in
            shared.map_err(|it| Failure::Invalid(it.to_string()))?
        {
            self.enter(String::new());
            if let Some(key) = secret_key {
                self.secret_fed = true;
                self.secret_keys.insert(key);
                // The redactor knows the Secret's text, in which a value may be quoted or folded.
                let strings = strings_in("", &value).into_iter();
                self.derived_secrets.extend(strings.map(|(_, text)| text.to_owned()));
            }
            self.define(&name, Some(value));
        }
        for (index, var) in input.revision.vars.iter().enumerate() {
            self.scope.vars = Shared::new(&self.shared_vars);
            self.enter(format!("spec.vars[{index}]"));
            let value = self.var(var)?.map_err(|why| self.undefined.insert(&var.name, why));
            self.define(&var.name, value.ok());
        }
        self.scope.vars = Shared::new(&self.shared_vars);
        Ok(())
    }

    /// Replaces any earlier var of this name. The var is secret if a Secret has fed the current entry.
    fn define(&mut self, name: &str, mut value: Option<Value>) {
        self.shared_vars.remove(name);
        self.secret_values.remove(name);
        self.secret_vars.remove(name);
        self.keys_by_var.remove(name);
        // The API server sorts the keys, so `apply` must too.
        value.iter_mut().for_each(Value::sort_all_objects);
        self.shared_vars.extend(value.as_ref().map(|it| (name.to_owned(), Shared::new(it))));
        if self.secret_fed {
            self.secret_vars.insert(name.to_owned());
            self.keys_by_var.insert(name.to_owned(), self.secret_keys.clone());
            self.secret_values.extend(value.map(|it| (name.to_owned(), it)));
        }
    }

    /// The inner result is the var's value, or the reason why it has none on this node.
    fn var(&mut self, var: &Var) -> Result<Result<Value, String>, Failure> {
        if let Some(value) = &var.value {
            return self.value("value", value).map(Ok);
        }
        if let Some(from) = &var.value_from {
            let blob = self.source(from.config_map_key_ref.as_ref(), from.secret_key_ref.as_ref());
            let sourced = blob.map(|blob| self.utf8("valueFrom", blob)).transpose()?;
            let of_node = self.input.node_values.get(&var.name).map(String::as_str);
            let nodes = self.input.revision.node_lists.get(&var.name).map(|it| json!(it));
            let value = sourced.or(of_node).map(Value::from).or(nodes).or(from.default.clone());
            return Ok(value.ok_or_else(|| lacking(from)));
        }
        for (index, case) in var.cases.iter().enumerate() {
            if self.holds(&format!("cases[{index}].when"), case.when.as_deref())? {
                return self.value(&format!("cases[{index}].value"), &case.value).map(Ok);
            }
        }
        Ok(Err("none of its cases matches this node; add one".to_owned()))
    }

    /// Renders each string in a value that the spec itself has.
    fn value(&mut self, field: &str, value: &Value) -> Result<Value, Failure> {
        match value {
            Value::String(text) => {
                let rendered = self.template(field, text)?;
                Ok(self.list_or_map(field, text)?.unwrap_or(rendered.into()))
            }
            Value::Array(items) => items
                .iter()
                .enumerate()
                .map(|(at, it)| self.value(&format!("{field}[{at}]"), it))
                .collect(),
            Value::Object(map) => {
                let entry = |(key, it): (&String, _)| {
                    Ok((key.clone(), self.value(&format!("{field}.{key}"), it)?))
                };
                map.iter().map(entry).collect::<Result<_, _>>().map(Value::Object)
            }
            other => Ok(other.clone()),
        }
    }

    /// A template that is one expression keeps a list or a map, which it would otherwise turn into text.
    pub(super) fn list_or_map(&self, field: &str, text: &str) -> Result<Option<Value>, Failure> {
        let Some(expression) = lone_expression(text) else { return Ok(None) };
        let value = self.templates(field)?.evaluate(expression, &self.scope).ok();
        Ok(value.filter(|it| it.is_array() || it.is_object()))
    }

    /// The strings in the vars that Secrets feed.
    pub fn secret_vars(&self) -> impl Iterator<Item = &str> {
        self.secret_values.values().flat_map(|it| strings_in("", it)).map(|(_, text)| text)
    }

    pub(super) fn vars_with_other_secrets(&self) -> Shared {
        let mut vars = self.shared_vars.clone();
        vars.extend(
            self.secret_values
                .iter()
                .map(|(name, it)| (name.clone(), Shared::new(&other_than(it)))),
        );
        Shared::new(&vars)
    }
}

/// Returns a value of the same shape, in which every scalar differs.
fn other_than(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(other_than).collect(),
        Value::Object(map) => map.iter().map(|(key, it)| (key, other_than(it))).collect(),
        Value::Bool(flag) => json!(!flag),
        Value::Number(_) => json!(if *value == 1 { 2 } else { 1 }),
        _ => json!(if value == "1" { "2" } else { "1" }),
    }
}

fn lacking(from: &VarSource) -> String {
    let what = match (&from.node_label, &from.node_annotation) {
        _ if from.nodes.is_some() => {
            return "no Node matches its selector; give it a `default`".to_owned();
        }
        (Some(key), _) => format!("label {key}"),
        (None, Some(key)) => format!("annotation {key}"),
        (None, None) => "such address".to_owned(),
    };
    format!("the node has no {what}; add it, or a `default`")
}
