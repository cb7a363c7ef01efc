use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::declare::{Entry, Rules, resource};
use crate::{
    check::{Checker, names},
    is_default,
    reference::Reference,
};

resource! {
    /// A systemd unit.
    Service, triggers ["restartOn" => restart_on, "reloadOn" => reload_on], rules [{
        "rule": "!has(self.masked) || !self.masked || !((has(self.state) && self.state == 'Running') || (has(self.enabled) && self.enabled))",
        "message": "a masked unit can't be Running or enabled",
    }, {
        "rule": "!has(self.masked) || !self.masked || !has(self.unit)",
        "message": "a masked unit takes no unit text",
    }] {
        /// The unit's name; `.service` may be left out. Rendered as a template.
        #[schemars(length(min = 1, max = 255))]
        pub name: String,
        /// `Running` or `Stopped`. If this is left out, triggers restart the unit only if it is active, and a
        /// missing unit is skipped.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub state: Option<ServiceState>,
        /// Whether the unit starts at boot.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub enabled: Option<bool>,
        /// Whether the unit is masked, so that nothing can start it.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub masked: Option<bool>,
        /// The unit file, written to /etc/systemd/system. A change restarts the unit if it is active.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub unit: Option<String>,
        /// Drop-ins, written to /etc/systemd/system/UNIT.d. A change restarts the unit if it is active.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(max = 100), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
        pub drop_ins: Vec<DropIn>,
        /// If true, `unit`, the drop-ins and `rebootIf` are rendered as Jinja templates.
        #[serde(default, skip_serializing_if = "is_default")]
        pub template: bool,
        /// Resources whose change restarts the unit. Several changes cause one restart. kubelet and the
        /// container runtime also restart when a file that they read at start changes, unless this is an empty list.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(max = 1000))]
        pub restart_on: Option<Vec<Reference>>,
        /// Resources whose change reloads the unit. A unit that can't reload is restarted.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(max = 1000))]
        pub reload_on: Vec<Reference>,
    }
}

/// A drop-in file, which adds settings to a unit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DropIn {
    /// The file's name, such as `10-limits`; `.conf` may be left out.
    #[schemars(length(min = 1, max = 200))]
    pub name: String,
    /// The text of the file.
    pub content: String,
}

impl DropIn {
    pub fn file_name(&self) -> String {
        format!("{}.conf", self.name.strip_suffix(".conf").unwrap_or(&self.name))
    }
}

impl Service {
    /// Returns the keys of the services that have `restartOn: []`.
    pub fn unrestarted(all: &[Self]) -> Vec<String> {
        let declining = all.iter().filter(|it| it.restart_on.as_ref().is_some_and(Vec::is_empty));
        declining.map(|it| it.id().key).collect()
    }
}

impl Rules for Service {
    /// An empty `restartOn` reaches the node in its assignment.
    fn drop_defaults(&mut self) {
        self.restart_on.take_if(|references| references.is_empty());
    }

    fn check(&self, checker: &mut Checker) {
        checker.rendered("name", Some(&self.name), names::unit_name);
        if let Some(unit) = &self.unit {
            checker.text("unit", unit, self.template, names::unit_text);
            let message = "is empty, which masks the unit; for that, set masked";
            checker.require(!unit.trim().is_empty(), "unit", message);
            checker.rule(self.masked != Some(true), "a masked unit takes no unit text");
        }
        let files = Vec::from_iter(self.drop_ins.iter().map(DropIn::file_name));
        checker.keyed("dropIns", "name", files.iter(), 100);
        checker.each("dropIns", &self.drop_ins, |checker, DropIn { name, content }| {
            checker.record("name", names::file_name(name));
            checker.text("content", content, self.template, names::unit_text);
        });
        let wanted = self.state == Some(ServiceState::Running) || self.enabled == Some(true);
        let is_masked = self.masked == Some(true);
        checker.rule(!is_masked || !wanted, "a masked unit can't be Running or enabled");
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ServiceState {
    Running,
    Stopped,
}
