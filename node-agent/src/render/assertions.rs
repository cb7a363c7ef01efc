//! Renders a revision's assertions.

use hostconfig_crds::{host_config::Assertion, revision::Revision, validate};

use super::keys::Keys;
use crate::{
    kinds::RenderedAssertion,
    model::{Failure, Loop, Renderer},
};

/// Returns the assertions to run, and the names of those that are skipped.
pub fn render(
    revision: &Revision,
    keys: &mut Keys,
    renderer: &mut Renderer<'_>,
) -> Result<(Vec<RenderedAssertion>, Vec<String>), Failure> {
    let (mut all, mut skipped) = (Vec::new(), Vec::new());
    for (index, spec) in revision.assertions.iter().enumerate() {
        let (place, for_each) = (format!("spec.assertions[{index}]"), spec.for_each.as_deref());
        let outcome = renderer.repeat(&place, for_each, spec.when.as_deref(), |renderer| {
            let assertion = one(spec, renderer)?;
            keys.add(assertion.id(), renderer)?;
            all.push(RenderedAssertion { written: spec.id(), assertion });
            Ok(())
        })?;
        skipped.extend((outcome != Loop::Rendered).then(|| spec.id()));
    }
    Ok((all, skipped))
}

fn one(spec: &Assertion, renderer: &mut Renderer<'_>) -> Result<Assertion, Failure> {
    let mut assertion = spec.clone();
    if spec.for_each.is_some() {
        assertion.name = renderer.field("name", &spec.name, validate::label)?;
        assertion.description =
            renderer.optional("description", spec.description.as_deref(), |_| Ok(()))?;
    }
    if spec.template {
        assertion.run = renderer.field("run", &spec.run, validate::command)?;
    }
    Ok(assertion)
}
