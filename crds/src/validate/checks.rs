//! Validates health checks and preconditions.

use crate::{
    check::{
        Checker,
        names::{self, command},
    },
    revision::Revision,
};

impl Checker {
    pub(super) fn checks(&mut self, revision: &Revision) {
        let checks = &revision.health_checks;
        self.keyed("spec.healthChecks", "name", checks.iter().map(|it| &it.name), 100);
        self.each("spec.healthChecks", checks, |checker, check| {
            checker.record("name", names::label(&check.name));
            checker.record("run", command(&check.run));
            checker.positive("timeout", check.timeout);
        });
    }
}
