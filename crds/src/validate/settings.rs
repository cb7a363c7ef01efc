//! Checks the parts of a spec that are not in the revision.

use crate::{
    check::{Checker, names},
    host_config::{HostConfigSpec, Operator, Selector},
};

impl Checker {
    pub(super) fn settings(&mut self, spec: &HostConfigSpec) {
        let one_way = spec.node_selector.is_some() != spec.all_nodes;
        self.require(one_way, "spec", "set exactly one of nodeSelector and allNodes: true");
        self.selector("spec.nodeSelector", spec.node_selector.as_ref());
        self.keyed(
            "spec.dependsOn",
            "name",
            spec.depends_on.iter().map(|dependency| &dependency.name),
            100,
        );
        for (index, dependency) in spec.depends_on.iter().enumerate() {
            self.record(
                format_args!("spec.dependsOn[{index}].name"),
                names::object_name(&dependency.name),
            );
        }
        self.positive("spec.interval", spec.interval);

        let message = "must be a number from 1, or a percentage from 1% to 100%";
        self.require(spec.rollout.budget(1).is_some(), "spec.rollout.maxUnavailable", message);
        self.positive("spec.rollout.progressDeadline", spec.rollout.progress_deadline);
        self.selector("spec.rollout.canary", spec.rollout.canary.as_ref());
        self.positive("spec.rollout.confirmWithin", spec.rollout.confirm_within);
        self.pacing(&spec.rollout);
        if let Some(updates) = &spec.updates {
            self.updates(updates);
        }
        self.require(
            spec.revision_history_limit.is_none_or(|it| it <= HostConfigSpec::MAX_HISTORY_LIMIT),
            "spec.revisionHistoryLimit",
            "must be at most 100",
        );

        self.at_most("spec.maintenanceWindows", spec.maintenance_windows.len(), 50);
        for (index, window) in spec.maintenance_windows.iter().enumerate() {
            self.at_most(
                format_args!("spec.maintenanceWindows[{index}].days"),
                window.days.len(),
                7,
            );
            let field = format!("spec.maintenanceWindows[{index}].timeZone");
            self.require(
                window.zone().is_some(),
                field,
                "is not an IANA time zone such as Europe/Berlin",
            );
        }
        if let Some(key) = &spec.ready_label {
            self.record("spec.readyLabel", names::label_key(key));
            let domain = key.split_once('/').map_or("", |(domain, _)| domain);
            let reserved = ["kubernetes.io", "k8s.io"]
                .iter()
                .any(|own| format!(".{domain}").ends_with(&format!(".{own}")));
            self.require(
                !reserved,
                "spec.readyLabel",
                "belongs to Kubernetes; use a prefix of your own",
            );
            let selected_by = spec.node_selector.as_ref().is_some_and(|selector| {
                selector.match_labels.contains_key(key)
                    || selector.match_expressions.iter().any(|rule| rule.key == *key)
            });
            self.require(
                !selected_by,
                "spec.readyLabel",
                "is also in nodeSelector; use another key",
            );
        }
    }

    pub(super) fn selector(&mut self, field: &str, selector: Option<&Selector>) {
        let Some(selector) = selector else { return };
        self.require(
            !selector.is_empty(),
            field,
            "is empty: give it a label with a value, or an expression",
        );
        for (key, value) in &selector.match_labels {
            self.record(
                format_args!("{field}.matchLabels"),
                names::label_key(key).and(names::label_value(value)),
            );
        }
        self.at_most(
            format_args!("{field}.matchExpressions"),
            selector.match_expressions.len(),
            100,
        );
        for (index, requirement) in selector.match_expressions.iter().enumerate() {
            let field = format!("{field}.matchExpressions[{index}]");
            self.record(format_args!("{field}.key"), names::label_key(&requirement.key));
            self.record(
                format_args!("{field}.values"),
                requirement.values.iter().try_for_each(|v| names::label_value(v)),
            );
            let takes_values = matches!(requirement.operator, Operator::In | Operator::NotIn);
            let message = "In and NotIn need values; Exists and DoesNotExist take none";
            self.require(takes_values != requirement.values.is_empty(), field, message);
        }
    }
}
