//! From a revision to this node's resources: sources filled in, templates rendered, `when` decided.

mod fold;
mod renderer;
pub mod sandbox;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    rc::Rc,
};

use hostconfig_crds::{
    host_config::HealthCheck,
    reference::ResourceId,
    resources::{Common, Disruption, RemovalPolicy},
    revision::Revision,
    seal::Secrets,
};
use serde::{Deserialize, Serialize};

pub use self::renderer::{Failure, Renderer};
use crate::{
    host::facts::Facts,
    resource::{
        Body, edit::Edit, file::File, kernel_module::KernelModule, package::Package,
        script::Script, service::Service, sysctl::Sysctl,
    },
    store::journal::Trigger,
};

#[derive(Serialize, Deserialize)]
pub struct Input {
    pub revision: Rc<Revision>,
    pub secrets: Secrets,
    pub node_name: String,
    pub node_values: BTreeMap<String, String>,
    pub facts: Facts,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Rendered {
    /// In the order that applies where no edge decides.
    pub items: Vec<Rc<Item>>,
    pub health_checks: Vec<HealthCheck>,
    /// Those whose `when` is false, as written.
    pub skipped: Vec<ResourceId>,
}

/// A resource that applies to this node.
#[derive(Debug, Serialize, Deserialize)]
pub struct Item {
    pub id: ResourceId,
    /// The key before rendering.
    pub written: ResourceId,
    pub body: Body,
    /// What must succeed first, and what its change makes due here.
    pub needs: Vec<(ResourceId, Option<Trigger>)>,
    pub disruption: Option<Disruption>,
    pub reboot_if: Option<String>,
    pub policy: Option<RemovalPolicy>,
    pub secret_fed: bool,
}

fn render(input: &Input, mut renderer: Renderer<'_>) -> Result<Rendered, Failure> {
    let revision = &input.revision;
    renderer.evaluate_vars()?;
    let mut items = Vec::new();
    for (index, spec) in revision.packages.iter().enumerate() {
        items.extend(item(&mut renderer, spec.common(index), false, |renderer| {
            Package::render(spec, renderer).map(Body::Package)
        })?);
    }
    for (index, spec) in revision.kernel_modules.iter().enumerate() {
        items.extend(item(&mut renderer, spec.common(index), false, |renderer| {
            KernelModule::render(spec, renderer).map(Body::KernelModule)
        })?);
    }
    for (index, spec) in revision.files.iter().enumerate() {
        items.extend(item(&mut renderer, spec.common(index), spec.template, |renderer| {
            File::render(spec, renderer).map(Body::File)
        })?);
    }
    for (index, spec) in revision.file_edits.iter().enumerate() {
        items.extend(item(&mut renderer, spec.common(index), spec.template, |renderer| {
            Edit::render(spec, renderer).map(Body::FileEdit)
        })?);
    }
    for (index, spec) in revision.sysctls.iter().enumerate() {
        items.extend(item(&mut renderer, spec.common(index), false, |renderer| {
            Sysctl::render(spec, renderer).map(Body::Sysctl)
        })?);
    }
    for (index, spec) in revision.scripts.iter().enumerate() {
        items.extend(item(&mut renderer, spec.common(index), spec.template, |renderer| {
            Script::render(spec, renderer).map(Body::Script)
        })?);
    }
    for (index, spec) in revision.services.iter().enumerate() {
        items.extend(item(&mut renderer, spec.common(index), false, |renderer| {
            Service::render(spec, renderer).map(Body::Service)
        })?);
    }

    let mut seen = HashSet::new();
    if let Some(twin) = items.iter().find(|item| !seen.insert(&item.id)) {
        return Err(Failure::Invalid(format!(
            "two entries come to {} on this node; merge them, or tell them apart with `when`",
            twin.id
        )));
    }
    // References name the written key. One to a skipped resource is satisfied.
    let rendered_ids: HashMap<ResourceId, ResourceId> =
        items.iter().map(|item| (item.written.clone(), item.id.clone())).collect();
    for item in &mut items {
        item.needs = item
            .needs
            .iter()
            .filter_map(|(written, trigger)| Some((rendered_ids.get(written)?.clone(), *trigger)))
            .collect();
    }
    fold::edits(&mut items)?;
    let written = revision.resources().into_iter().map(|common| common.id);
    Ok(Rendered {
        skipped: written.filter(|id| !rendered_ids.contains_key(id)).collect(),
        items: items.into_iter().map(Into::into).collect(),
        health_checks: revision.health_checks.clone(),
    })
}

fn item(
    renderer: &mut Renderer<'_>,
    common: Common<'_>,
    template: bool,
    body: impl FnOnce(&mut Renderer<'_>) -> Result<Body, Failure>,
) -> Result<Option<Item>, Failure> {
    renderer.enter(common.field());
    if !renderer.holds("when", common.when)? {
        return Ok(None);
    }
    let body = body(renderer)?;
    let trigger = |field: &str| match field {
        "restartOn" => Some(Trigger::Restart),
        "reloadOn" => Some(Trigger::Reload),
        "runOn" => Some(Trigger::Run),
        _ => None,
    };
    Ok(Some(Item {
        id: body.id(),
        body,
        needs: common.edges().map(|(field, _, id)| (id.clone(), trigger(field))).collect(),
        disruption: common.disruption,
        reboot_if: renderer.command("rebootIf", common.reboot_if, template)?,
        policy: common.removal_policy,
        secret_fed: renderer.is_secret_fed(),
        written: common.id,
    }))
}
