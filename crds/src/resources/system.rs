//! Packages, services and scripts.

use super::*;

resource! {
    /// A package, managed with the host's apt or dnf.
    Package keyed by name, triggers [], rules [{
        "rule": "!has(self.state) || self.state != 'Absent' || !(has(self.version) || (has(self.hold) && self.hold))",
        "message": "an Absent package takes no version or hold",
    }] {
        /// The exact package name. Rendered as a template.
        #[schemars(length(min = 1, max = 255))]
        pub name: String,
        /// `Present` (default) or `Absent`.
        #[serde(default, skip_serializing_if = "is_default")]
        pub state: Presence,
        /// An exact version, or a prefix ending in `*`, in quotes. The epoch may be left out. Rendered as a template.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(min = 1, max = 255))]
        pub version: Option<String>,
        /// Whether the package manager keeps the package from upgrades (apt hold, dnf versionlock).
        #[serde(skip_serializing_if = "Option::is_none")]
        pub hold: Option<bool>,
    }
}

resource! {
    /// A systemd unit.
    Service keyed by name, triggers ["restartOn" => restart_on, "reloadOn" => reload_on], rules [{
        "rule": "!has(self.masked) || !self.masked || !((has(self.state) && self.state == 'Running') || (has(self.enabled) && self.enabled))",
        "message": "a masked unit can't be Running or enabled",
    }] {
        /// The unit's name; `.service` may be left out. Rendered as a template.
        #[schemars(length(min = 1, max = 255))]
        pub name: String,
        /// `Running` or `Stopped`. Left out, triggers restart the unit only if it is active, and a missing unit is skipped.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub state: Option<ServiceState>,
        /// Whether the unit starts at boot.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub enabled: Option<bool>,
        /// Whether the unit is masked, so that nothing can start it.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub masked: Option<bool>,
        /// Restarts the unit, once, after any of these has changed.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(max = 1000))]
        pub restart_on: Vec<Reference>,
        /// Reloads the unit after any of these has changed. A unit that can't reload is restarted.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(max = 1000))]
        pub reload_on: Vec<Reference>,
    }
}

resource! {
    /// A script. With none of `check`, `runOn` and `everyBoot` it runs once per node, and again when its text, `env`, `user` or `workingDir` changes.
    Script keyed by name, triggers ["runOn" => run_on], rules [{
        "rule": "has(self.run) != has(self.runFrom)",
        "message": "set exactly one of run and runFrom",
    }] {
        /// Identifies the script, and its record of having run, within this config. Rendered as a template.
        #[schemars(length(min = 1, max = 255))]
        pub name: String,
        /// The script's text. Without a shebang it runs under `sh -e`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub run: Option<String>,
        /// Takes the script's text from elsewhere.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub run_from: Option<Source>,
        /// Renders this resource's commands as Jinja templates.
        #[serde(default, skip_serializing_if = "is_default")]
        pub template: bool,
        /// A command that changes nothing. The script runs when it exits non-zero, and it must pass afterwards.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub check: Option<String>,
        /// Runs the script after any of these has changed.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(max = 1000))]
        pub run_on: Vec<Reference>,
        /// Runs the script once per boot.
        #[serde(default, skip_serializing_if = "is_default")]
        pub every_boot: bool,
        /// A command that undoes the script, run under `removalPolicy: Revert`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub revert: Option<String>,
        /// Counts the script as done once it has started. At most one instance runs, and its exit is reported.
        #[serde(default, skip_serializing_if = "is_default")]
        pub background: bool,
        /// Ends the script and all its children after this long. Default `10m`; none for a background script.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub timeout: Option<Duration>,
        /// Environment variables for `run`, `check` and `revert`.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(max = 100), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
        pub env: Vec<EnvVar>,
        /// The user to run as. Default root.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(min = 1, max = 255))]
        pub user: Option<String>,
        /// The absolute directory to run in. Default `/`.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(max = 4095), regex(pattern = r"^/[^\x00\n]*$"))]
        pub working_dir: Option<String>,
    }
}

impl Script {
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
}

/// An environment variable.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.value) != has(self.valueFrom)", "message": "set exactly one of value and valueFrom"},
]))]
pub struct EnvVar {
    /// Letters, digits and `_`, not starting with a digit.
    #[schemars(length(max = 255), regex(pattern = "^[A-Za-z_][A-Za-z0-9_]*$"))]
    pub name: String,
    /// The value. Rendered as a template.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    /// Takes the value from elsewhere.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value_from: Option<Source>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ServiceState {
    Running,
    Stopped,
}
