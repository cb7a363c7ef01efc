use crate::{
    check::{Checker, names},
    host_config::{Var, strings_in},
    revision::Revision,
};

impl Checker {
    pub(super) fn vars(&mut self, Revision { vars, vars_from, .. }: &Revision) {
        self.at_most("spec.varsFrom", vars_from.len(), 20);
        self.each("spec.varsFrom", vars_from, |checker, from| {
            let sources = [from.config_map_key_ref.is_some(), from.secret_key_ref.is_some()];
            checker.exactly_one(&sources, "configMapKeyRef and secretKeyRef");
        });
        self.keyed("spec.vars", "name", vars.iter().map(|var| &var.name), 200);
        self.each("spec.vars", vars, Self::var);
    }

    fn var(&mut self, var: &Var) {
        self.record("name", names::identifier(&var.name));
        let ways = [var.value.is_some(), var.value_from.is_some(), !var.cases.is_empty()];
        self.exactly_one(&ways, "value, valueFrom and cases");
        self.at_most("cases", var.cases.len(), 100);

        let mut secret = var.value.as_ref().is_some_and(|value| self.var_value(value));
        self.each("cases", &var.cases, |checker, case| {
            checker.condition("when", case.when.as_deref());
            secret |= checker.var_value(&case.value);
        });
        if let Some(from) = &var.value_from {
            secret |= from.secret_key_ref.is_some();
            let sources = [
                from.config_map_key_ref.is_some(),
                from.secret_key_ref.is_some(),
                from.node_label.is_some(),
                from.node_annotation.is_some(),
                from.node_address.is_some(),
                from.nodes.is_some(),
            ];
            let fields =
                "configMapKeyRef, secretKeyRef, nodeLabel, nodeAnnotation, nodeAddress and nodes";
            self.within("valueFrom", |checker| checker.exactly_one(&sources, fields));
            let mut keys = from.node_label.iter().chain(&from.node_annotation);
            self.record("valueFrom", keys.try_for_each(|key| names::label_key(key)));
            self.selector("valueFrom.nodes", from.nodes.as_ref().filter(|it| !it.is_empty()));
        }
        if secret {
            self.secret_vars.insert(var.name.clone());
        }
    }

    /// Checks the templates in a value, and returns true if any of them uses a Secret.
    fn var_value(&mut self, value: &serde_json::Value) -> bool {
        let strings = strings_in("value", value).into_iter();
        strings.fold(false, |secret, (field, text)| self.template(field, text) | secret)
    }
}
