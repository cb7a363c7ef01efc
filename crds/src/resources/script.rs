use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    declare::{Rules, resource},
    sources::{Source, SourcedField, TextRules},
};
use crate::{
    check::{Checker, names},
    is_default,
    reference::Reference,
    values::Duration,
};

resource! {
    /// A script. Without `check`, `runOn` and `everyBoot`, the script runs once on each node, and again when
    /// its text, `env`, `user` or `workingDir` changes.
    Script, triggers ["runOn" => run_on], rules [{
        "rule": "has(self.run) != has(self.runFrom)",
        "message": "set exactly one of run and runFrom",
    }] {
        /// The name under which this config records the script's runs. Rendered as a template.
        #[schemars(length(min = 1, max = 255))]
        pub name: String,
        /// The script's text. Without a shebang it runs under `sh -e`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub run: Option<String>,
        /// The ConfigMap or Secret to take the script's text from.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub run_from: Option<Source>,
        /// If true, this resource's commands are rendered as Jinja templates.
        #[serde(default, skip_serializing_if = "is_default")]
        pub template: bool,
        /// A command that must not change the host. The script runs if this command exits non-zero, and the
        /// command must pass afterwards.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub check: Option<String>,
        /// Whether the script runs again when its text, `env`, `user` or `workingDir` changes, even though
        /// `check` passes. A new Secret value is such a change. If this field is left out and a Secret has
        /// changed since the last run, the script fails with `RerunUndecided`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub rerun_on_change: Option<bool>,
        /// Resources whose change makes the script run.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(max = 1000))]
        pub run_on: Vec<Reference>,
        /// If true, the script runs once after each boot.
        #[serde(default, skip_serializing_if = "is_default")]
        pub every_boot: bool,
        /// A command that undoes the script, run when the script is reverted.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub revert: Option<String>,
        /// If true, the script counts as done once it has started. At most one instance runs at a time, and its
        /// exit is reported.
        #[serde(default, skip_serializing_if = "is_default")]
        pub background: bool,
        /// How long the script may run before it is ended, with all its children. Default `10m`, or no limit
        /// for a background script.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub timeout: Option<Duration>,
        /// After this many failed runs in a row, the script waits for `kubectl hostconfig retry` or a new
        /// revision. With 0 or 1, a failed run is not repeated. By default the script is retried for ever.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(range(min = 0, max = 1000))]
        pub retries: Option<u32>,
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

impl Rules for Script {
    fn check(&self, checker: &mut Checker) {
        checker.rendered("name", Some(&self.name), names::label);
        checker.exactly_one(&[self.run.is_some(), self.run_from.is_some()], "run and runFrom");
        for (name, text) in [("run", &self.run), ("check", &self.check), ("revert", &self.revert)] {
            checker.command(name, text.as_deref(), self.template);
        }
        checker.source("runFrom", &self.run_from);
        checker.positive("timeout", self.timeout);
        checker.optional("user", &self.user, names::account);
        if let Some(directory) = &self.working_dir {
            checker.require(directory.starts_with('/'), "workingDir", "must be an absolute path");
            checker.record("workingDir", names::single_line(directory));
        }
        EnvVar::check_all(&self.env, checker);
        let message = "is over the limit of 1,000; leave it out to retry for ever";
        checker.require(self.retries.is_none_or(|it| it <= 1000), "retries", message);
    }

    fn sources(&self) -> Vec<SourcedField<'_>> {
        let command = TextRules { form: names::command, template: self.template };
        let run = self.run_from.iter().map(|from| from.as_text_field("runFrom".into(), command));
        run.chain(EnvVar::sources(&self.env)).collect()
    }

    fn format(&self) -> u32 {
        if self.retries.is_some() { 3 } else { 1 }
    }

    fn drop_defaults(&mut self) {
        self.timeout.take_if(|timeout| !self.background && *timeout == Self::DEFAULT_TIMEOUT);
    }
}

impl Script {
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

    /// Unsets `rerunOnChange: false` where it has no effect, so that it renames no revision. The setting
    /// matters only for a script that may use a Secret, and that has `check`, `runOn` or `everyBoot`.
    pub(crate) fn drop_ineffective_rerun(&mut self, has_secret_var: bool) {
        let is_template = |text: &String| has_secret_var && hostconfig_template::has_markup(text);
        let mut sources = self.env.iter().flat_map(|var| &var.value_from).chain(&self.run_from);
        let may_be_fed = sources.any(|from| from.secret_key_ref.is_some())
            || self.env.iter().flat_map(|var| &var.value).any(is_template)
            || (self.template && has_secret_var);
        let runs_once = self.check.is_none() && self.run_on.is_empty() && !self.every_boot;
        if self.rerun_on_change == Some(false) && (runs_once || !may_be_fed) {
            self.rerun_on_change = None;
        }
    }
}

/// An environment variable.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.value) != has(self.valueFrom)", "message": "set exactly one of value and valueFrom"},
]))]
pub struct EnvVar {
    /// The name of the variable: letters, digits and `_`, not starting with a digit.
    #[schemars(length(max = 255), regex(pattern = "^[A-Za-z_][A-Za-z0-9_]*$"))]
    pub name: String,
    /// The value. Rendered as a template.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    /// The ConfigMap or Secret to take the value from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value_from: Option<Source>,
}

impl EnvVar {
    /// Validates the field `env` of a script or a health check.
    pub(crate) fn check_all(env: &[Self], checker: &mut Checker) {
        checker.keyed("env", "name", env.iter().map(|var| &var.name), 100);
        checker.each("env", env, |checker, EnvVar { name, value, value_from }| {
            checker.record("name", names::identifier(name));
            checker.exactly_one(&[value.is_some(), value_from.is_some()], "value and valueFrom");
            checker.source("valueFrom", value_from);
            if let Some(value) = value {
                checker.record("value", names::no_nul(value));
                checker.template("value", value);
            }
        });
    }

    pub(crate) fn sources(env: &[Self]) -> impl Iterator<Item = SourcedField<'_>> {
        let rules = TextRules { form: names::no_nul, template: false };
        env.iter().enumerate().filter_map(move |(index, var)| {
            Some(var.value_from.as_ref()?.as_text_field(format!("env[{index}].valueFrom"), rules))
        })
    }
}
