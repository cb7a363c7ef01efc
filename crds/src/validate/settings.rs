//! Checks the parts of a spec that are not in the revision.

use crate::{
    check::{Checker, names},
    host_config::{HostConfigSpec, Operator, Requirement, Selector},
};

impl Checker {
    pub(super) fn settings(&mut self, spec: &HostConfigSpec) {
        let ways = [spec.node_selector.is_some(), spec.all_nodes];
        self.exactly_one(&ways, "nodeSelector and allNodes: true");
        self.selector("nodeSelector", spec.node_selector.as_ref());
        self.keyed("dependsOn", "name", spec.depends_on.iter().map(|it| &it.name), 100);
        self.each("dependsOn", &spec.depends_on, |checker, dependency| {
            checker.record("name", names::object_name(&dependency.name));
        });
        self.positive("interval", spec.interval);

        let message = "must be a number from 1, or a percentage from 1% to 100%";
        self.require(spec.rollout.budget(1).is_some(), "rollout.maxUnavailable", message);
        self.positive("rollout.progressDeadline", spec.rollout.progress_deadline);
        self.selector("rollout.canary", spec.rollout.canary.as_ref());
        self.positive("rollout.confirmWithin", spec.rollout.confirm_within);
        self.within("rollout", |checker| checker.pacing(&spec.rollout));
        if let Some(updates) = &spec.updates {
            self.within("updates", |checker| checker.updates(updates));
        }
        let fits = spec.revision_history_limit <= Some(HostConfigSpec::MAX_HISTORY_LIMIT);
        self.require(fits, "revisionHistoryLimit", "must be at most 100");

        self.at_most("maintenanceWindows", spec.maintenance_windows.len(), 50);
        self.each("maintenanceWindows", &spec.maintenance_windows, |checker, window| {
            checker.at_most("days", window.days.len(), 7);
            checker.time_zone(window.time_zone.as_deref());
        });
        self.at_most("freezes", spec.freezes.len(), 50);
        self.each("freezes", &spec.freezes, |checker, freeze| {
            let message = "is before `from`; give the last frozen day, which may be the same day";
            checker.require(freeze.from <= freeze.until, "until", message);
            checker.time_zone(freeze.time_zone.as_deref());
        });
        let Some(key) = &spec.ready_label else { return };
        self.record("readyLabel", names::label_key(key));
        let domain = format!(".{}", key.split_once('/').map_or("", |(domain, _)| domain));
        let reserved = domain.ends_with(".kubernetes.io") || domain.ends_with(".k8s.io");
        self.require(!reserved, "readyLabel", "belongs to Kubernetes; use a prefix of your own");
        let selected_by = spec.node_selector.as_ref().is_some_and(|selector| {
            selector.match_labels.contains_key(key)
                || selector.match_expressions.iter().any(|rule| rule.key == *key)
        });
        self.require(!selected_by, "readyLabel", "is also in nodeSelector; use another key");
    }

    pub(super) fn selector(&mut self, field: &str, selector: Option<&Selector>) {
        let Some(selector) = selector else { return };
        let message = "is empty: give it a label with a value, or an expression";
        self.require(!selector.is_empty(), field, message);
        for (key, value) in &selector.match_labels {
            let result = names::label_key(key).and(names::label_value(value));
            self.record(format_args!("{field}.matchLabels"), result);
        }
        let list = format!("{field}.matchExpressions");
        self.at_most(&list, selector.match_expressions.len(), 100);
        self.each(&list, &selector.match_expressions, Self::requirement);
    }

    fn requirement(&mut self, Requirement { key, operator, values }: &Requirement) {
        self.record("key", names::label_key(key));
        self.record("values", values.iter().try_for_each(|it| names::label_value(it)));
        let takes_values = matches!(operator, Operator::In | Operator::NotIn);
        let message = "In and NotIn need values; Exists and DoesNotExist take none";
        self.rule(takes_values != values.is_empty(), message);
    }
}
