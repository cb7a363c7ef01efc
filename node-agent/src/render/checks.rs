//! Renders the commands that test a node.

use hostconfig_crds::{
    host_config::{self as spec, Precondition},
    revision::Revision,
};

use crate::{
    kinds::script::render_env,
    model::{Checks, Failure, HealthCheck, Renderer},
};

pub fn render(revision: &Revision, renderer: &mut Renderer<'_>) -> Result<Checks, Failure> {
    let mut checks = Checks::default();
    for (index, precondition) in revision.preconditions.iter().enumerate() {
        renderer.enter(format!("spec.preconditions[{index}]"));
        if renderer.holds("when", precondition.when.as_deref())? {
            let run = match precondition.template {
                true => renderer.field("run", &precondition.run, |_| Ok(()))?,
                false => precondition.run.clone(),
            };
            checks.preconditions.push(Precondition { run, when: None, ..precondition.clone() });
        } else {
            checks.skipped.push(precondition.id());
        }
    }
    for (index, check) in revision.health_checks.iter().enumerate() {
        renderer.enter(format!("spec.healthChecks[{index}]"));
        if renderer.holds("when", check.when.as_deref())? {
            checks.health.push(health_check(check, renderer)?);
        } else {
            checks.skipped.push(check.id());
        }
    }
    Ok(checks)
}

fn health_check(
    check: &spec::HealthCheck,
    renderer: &mut Renderer<'_>,
) -> Result<HealthCheck, Failure> {
    Ok(HealthCheck {
        name: check.name.clone(),
        id: check.id(),
        run: renderer.command("run", Some(&check.run), check.template)?.unwrap_or_default(),
        timeout: check.timeout.unwrap_or(spec::HealthCheck::DEFAULT_TIMEOUT),
        env: render_env(&check.env, renderer)?,
        secret_fed: renderer.is_secret_fed(),
    })
}
