//! Renders each resource of a revision, and resolves the references between them.

use std::collections::{HashMap, HashSet};

use hostconfig_crds::{
    reference::{Kind, ResourceId},
    resources::{Common, Disruption},
    revision::Revision,
    updates::{RebootPolicy, UpdateDisruption},
};

use super::{fold, unit_secrets};
use crate::{
    kinds::{
        self, Desired, Rendered, RenderedResource,
        file::{File, Shape},
    },
    model::{
        Failure, Renderer,
        journal::Trigger,
        places::{UNIT_DIRECTORIES, is_within},
    },
};

pub fn render(revision: &Revision, mut renderer: Renderer<'_>) -> Result<Rendered, Failure> {
    renderer.evaluate_vars()?;
    let (mut resources, mut skipped, mut unit_files) = (Vec::new(), Vec::new(), Vec::new());
    for common in revision.resources() {
        renderer.enter(common.field());
        if !renderer.holds("when", common.when)? {
            skipped.push(common.id);
            continue;
        }
        let index = common.index;
        let resource = resource(revision, common, &mut renderer)?;
        if let Desired::Service(service) = &resource.desired {
            let files = service.files(&revision.services[index], &mut renderer)?;
            unit_files.extend(files.into_iter().map(|file| (resources.len(), file)));
        }
        unit_secrets::refuse(&resource, &renderer)?;
        resources.push(resource);
    }

    follow_references(&mut resources);
    add_unit_files(&mut resources, unit_files);
    note_unit_files(&mut resources);
    let mut seen = HashSet::new();
    if let Some(second) = resources.iter().find(|resource| !seen.insert(&resource.id)) {
        return Err(Failure::Invalid(format!(
            "two entries come to {} on this node; merge them, or tell them apart with `when`",
            second.id
        )));
    }
    fold::edits(&mut resources)?;
    fold::kernel_arguments(&resources)?;
    spare_declared_swap(&mut resources);
    resources.extend(updates(revision, &mut renderer)?);
    let (mut assertions, mut skipped_assertions) = (Vec::new(), Vec::new());
    for (index, assertion) in revision.assertions.iter().enumerate() {
        renderer.enter(format!("spec.assertions[{index}]"));
        match renderer.holds("when", assertion.when.as_deref())? {
            true => assertions.push(assertion.clone()),
            false => skipped_assertions.push(assertion.id()),
        }
    }
    Ok(Rendered {
        assertions,
        skipped_assertions,
        resources: resources.into_iter().map(Into::into).collect(),
        health_checks: revision.health_checks.clone(),
        skipped,
        derived_secrets: renderer.into_derived_secrets(),
    })
}

/// Makes each reference name the rendered key of its target. A reference to a skipped resource is dropped.
fn follow_references(resources: &mut [RenderedResource]) {
    if resources.iter().all(|resource| resource.needs.is_empty()) {
        return;
    }
    let rendered_ids: HashMap<ResourceId, ResourceId> =
        resources.iter().map(|resource| (resource.written.clone(), resource.id.clone())).collect();
    for resource in resources {
        let needs = resource.needs.iter();
        let kept =
            needs.filter_map(|(id, trigger)| Some((rendered_ids.get(id)?.clone(), *trigger)));
        resource.needs = kept.collect();
    }
}

/// Makes the resources for `spec.updates`. They apply last, so that the config's repositories are in place.
fn updates(
    revision: &Revision,
    renderer: &mut Renderer<'_>,
) -> Result<Vec<RenderedResource>, Failure> {
    let Some(frozen) = &revision.updates else { return Ok(Vec::new()) };
    let mut resource = |kind: Kind, disruption: Option<Disruption>| {
        let desired = kinds::of(kind).render(revision, 0, renderer)?;
        Ok(RenderedResource { disruption, ..RenderedResource::undoing(desired.id(), desired) })
    };
    let drains = frozen.disruption == UpdateDisruption::Drain;
    let mut all = vec![resource(Kind::Updates, drains.then_some(Disruption::Drain))?];
    if frozen.reboot == RebootPolicy::IfNeeded {
        let needs = vec![(all[0].id.clone(), None)];
        all.push(RenderedResource { needs, ..resource(Kind::Reboot, Some(Disruption::Reboot))? });
    }
    Ok(all)
}

/// Inserts the services' unit files before the first service, so that systemd reloads once for all of them.
fn add_unit_files(resources: &mut Vec<RenderedResource>, files: Vec<(usize, File)>) {
    let mut added = Vec::new();
    for (service, file) in files {
        let (service, secret_fed, desired) =
            (&mut resources[service], file.private, Desired::File(file));
        service.needs.push((desired.id(), Some(Trigger::Restart)));
        let (written, policy) = (service.written.clone(), service.policy);
        let plain = RenderedResource::undoing(desired.id(), desired);
        added.push(RenderedResource { written, policy, secret_fed, ..plain });
    }
    let first_service = resources.partition_point(|it| it.id.kind < Kind::Service);
    resources.splice(first_service..first_service, added);
}

/// Tells each service which of its unit files have their content declared in the config.
fn note_unit_files(resources: &mut [RenderedResource]) {
    let unit_file = |it: &RenderedResource| match &it.desired {
        Desired::File(File { path, shape: Shape::File(Some(_)), .. })
            if is_within(path.as_ref(), &UNIT_DIRECTORIES) =>
        {
            Some((it.id.clone(), path.clone()))
        }
        _ => None,
    };
    let files = Vec::from_iter(resources.iter().filter_map(unit_file));
    for resource in resources {
        let Desired::Service(service) = &mut resource.desired else { continue };
        for (id, path) in &files {
            let restart = (id.clone(), Some(Trigger::Restart));
            if service.note_file(path.as_ref())
                && service.must_restart_on_its_files()
                && !resource.needs.contains(&restart)
            {
                resource.needs.push(restart);
            }
        }
    }
}

/// A swap entry with the path `*` must not turn off the swap that the same config declares.
fn spare_declared_swap(resources: &mut [RenderedResource]) {
    let swaps = resources.iter().filter(|it| it.id.kind == Kind::Swap);
    let paths = Vec::from_iter(swaps.map(|it| it.id.key.clone()));
    for resource in resources {
        if let Desired::Swap(swap) = &mut resource.desired {
            swap.spare(&paths);
        }
    }
}

fn resource(
    revision: &Revision,
    common: Common<'_>,
    renderer: &mut Renderer<'_>,
) -> Result<RenderedResource, Failure> {
    let kind = kinds::of(kinds::implementing(revision, common.id.kind, common.index));
    let (desired, template) =
        (kind.render(revision, common.index, renderer)?, kind.is_template(revision, common.index));
    let trigger = |field: &str| match field {
        "restartOn" => Some(Trigger::Restart),
        "reloadOn" => Some(Trigger::Reload),
        "runOn" => Some(Trigger::Run),
        _ => None,
    };
    Ok(RenderedResource {
        id: desired.id(),
        desired,
        needs: common.edges().map(|(field, _, id)| (id.clone(), trigger(field))).collect(),
        disruption: common.disruption,
        reboot_if: renderer.command("rebootIf", common.reboot_if, template)?,
        policy: common.removal_policy,
        secret_fed: renderer.is_secret_fed(),
        written: common.id,
    })
}
