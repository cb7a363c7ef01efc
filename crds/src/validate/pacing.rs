//! Checks the fields that decide when changes go out: a rollout's soak, zones and gates, and `updates`.

use crate::{
    check::{Checker, names},
    gate::Expression,
    host_config::{Gate, Rollout, time_zone},
    updates::{Schedule, Updates},
};

impl Checker {
    pub(super) fn pacing(&mut self, rollout: &Rollout) {
        self.require(
            rollout.canary_soak.is_none() || rollout.canary.is_some(),
            "spec.rollout.canarySoak",
            "needs canaries; select them with spec.rollout.canary",
        );
        self.optional("spec.rollout.topologyKey", &rollout.topology_key, names::label_key);
        self.keyed("spec.rollout.gates", "name", rollout.gates.iter().map(|gate| &gate.name), 20);
        for (index, gate) in rollout.gates.iter().enumerate() {
            self.gate(&format!("spec.rollout.gates[{index}]"), gate);
        }
    }

    fn gate(&mut self, field: &str, gate: &Gate) {
        self.record(format_args!("{field}.name"), names::label(&gate.name));
        let (group, version) = gate.group_and_version();
        let is_valid = (version == gate.api_version || names::object_name(group).is_ok())
            && names::object_name(version).is_ok();
        self.require(
            is_valid,
            format_args!("{field}.apiVersion"),
            "must be such as v1 or ceph.rook.io/v1",
        );
        self.record(format_args!("{field}.kind"), names::identifier(&gate.kind));
        self.require(
            !(group.is_empty() && gate.kind.eq_ignore_ascii_case("Secret")),
            format_args!("{field}.kind"),
            "is Secret, whose values a gate would give away; use another object",
        );
        self.optional(format_args!("{field}.namespace"), &gate.namespace, names::object_name);
        self.optional(format_args!("{field}.objectName"), &gate.object_name, names::object_name);
        self.selector(&format!("{field}.selector"), gate.selector.as_ref());
        self.require(
            gate.object_name.is_none() || gate.selector.is_none(),
            field,
            "set at most one of objectName and selector",
        );
        self.record(format_args!("{field}.expr"), Expression::compile(&gate.expr).map(drop));
    }

    pub(super) fn updates(&mut self, updates: &Updates) {
        for (list, patterns) in [("exclude", &updates.exclude), ("include", &updates.include)] {
            self.at_most(format_args!("spec.updates.{list}"), patterns.len(), 100);
            for (index, pattern) in patterns.iter().enumerate() {
                let is_valid = names::package_name(&pattern.replace(['*', '?'], "a")).is_ok();
                let message = "must be one package's name, in which * and ? are wildcards";
                self.require(is_valid, format_args!("spec.updates.{list}[{index}]"), message);
            }
        }
        if let Some(schedule) = &updates.schedule {
            self.require(
                schedule.len() <= 255,
                "spec.updates.schedule",
                "is longer than 255 bytes",
            );
            self.record("spec.updates.schedule", Schedule::parse(schedule).map(drop));
        }
        self.require(
            time_zone(updates.time_zone.as_deref()).is_some(),
            "spec.updates.timeZone",
            "is not an IANA time zone such as Europe/Berlin",
        );
    }
}
