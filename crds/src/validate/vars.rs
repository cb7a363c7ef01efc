use crate::{
    check::{Checker, exactly_one, names},
    host_config::Var,
};

impl Checker {
    pub(super) fn vars(&mut self, vars: &[Var]) {
        self.keyed("spec.vars", "name", vars.iter().map(|var| &var.name), 200);
        for (index, var) in vars.iter().enumerate() {
            let field = format!("spec.vars[{index}]");
            self.record(format_args!("{field}.name"), names::identifier(&var.name));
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
                self.record(
                    format_args!("{field}.valueFrom"),
                    keys.into_iter().try_for_each(|key| names::label_key(key)),
                );
            }
            if secret {
                self.secret_vars.insert(var.name.clone());
            }
        }
    }
}
