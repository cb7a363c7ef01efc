//! Validates health checks and preconditions.

use crate::{
    check::{Checker, names},
    resources::EnvVar,
    revision::Revision,
};

impl Checker {
    pub(super) fn checks(&mut self, revision: &Revision) {
        let preconditions = &revision.preconditions;
        self.keyed("spec.preconditions", "name", preconditions.iter().map(|it| &it.name), 100);
        self.each("spec.preconditions", preconditions, |checker, precondition| {
            checker.record("name", names::label(&precondition.name));
            checker.command("run", Some(&precondition.run), precondition.template);
            // Left as it is, such a command may pass on every node.
            let mut expressions = precondition.run.split("{{").skip(1);
            let reads_var = expressions.any(|it| it.trim_start().starts_with("vars."));
            let message = "reads a var, but is no template; set `template: true`";
            checker.require(precondition.template || !reads_var, "run", message);
            checker.condition("when", precondition.when.as_deref());
            let message = "is over the limit of 1,000 characters; shorten it";
            checker.require(precondition.wanted().chars().count() <= 1000, "description", message);
        });

        let checks = &revision.health_checks;
        self.keyed("spec.healthChecks", "name", checks.iter().map(|it| &it.name), 100);
        self.each("spec.healthChecks", checks, |checker, check| {
            checker.record("name", names::label(&check.name));
            checker.command("run", Some(&check.run), check.template);
            checker.positive("timeout", check.timeout);
            checker.condition("when", check.when.as_deref());
            EnvVar::check_all(&check.env, checker);
        });
    }
}
