//! Renders each resource of a revision, and resolves the references between them.

use std::collections::{HashMap, HashSet};

use hostconfig_crds::{
    reference::{Kind, ResourceId},
    resources::{Common, Disruption},
    revision::Revision,
    updates::{RebootPolicy, UpdateDisruption},
};

use super::{assertions, checks, fold, keys::Keys, unit_secrets};
use crate::{
    kinds::{
        self, Desired, Rendered, RenderedResource,
        file::{File, Shape},
    },
    model::{
        Failure, Loop, Renderer,
        journal::Trigger,
        places::{UNIT_DIRECTORIES, is_within},
    },
};

const MAX_REFERENCES: usize = 100_000;

pub fn render(revision: &Revision, mut renderer: Renderer<'_>) -> Result<Rendered, Failure> {
    renderer.evaluate_vars()?;
    let (mut resources, mut unit_files) = (Vec::new(), Vec::new());
    let (mut skipped, mut empty_loops, mut keys) = (Vec::new(), Vec::new(), Keys::default());
    for common in revision.resources() {
        let outcome =
            renderer.repeat(&common.field(), common.for_each, common.when, |renderer| {
                let resource = resource(revision, &common, renderer)?;
                keys.add(resource.id.to_string(), renderer)?;
                if let Desired::Service(service) = &resource.desired {
                    let files = service.files(&revision.services[common.index], renderer)?;
                    unit_files.extend(files.into_iter().map(|file| (resources.len(), file)));
                }
                unit_secrets::refuse(&resource, renderer)?;
                resources.push(resource);
                Ok(())
            })?;
        if outcome == Loop::Empty {
            empty_loops.push((common.field(), common.id.clone()));
        }
        skipped.extend((outcome != Loop::Rendered).then_some(common.id));
    }

    follow_references(&mut resources)?;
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
    let (assertions, skipped_assertions) = assertions::render(revision, &mut keys, &mut renderer)?;
    Ok(Rendered {
        assertions,
        skipped_assertions,
        resources: resources.into_iter().map(Into::into).collect(),
        checks: checks::render(revision, &mut renderer)?,
        empty_loops,
        skipped,
        derived_secrets: renderer.into_derived_secrets(),
    })
}

/// Makes each reference name every resource that its target has come to. A skipped target has come to none.
fn follow_references(resources: &mut [RenderedResource]) -> Result<(), Failure> {
    if resources.iter().all(|resource| resource.needs.is_empty()) {
        return Ok(());
    }
    let mut rendered_ids: HashMap<ResourceId, Vec<ResourceId>> = HashMap::new();
    for resource in &*resources {
        rendered_ids.entry(resource.written.clone()).or_default().push(resource.id.clone());
    }
    let targets = |id: &ResourceId| rendered_ids.get(id).map_or(&[][..], Vec::as_slice);
    let edges: usize =
        resources.iter().flat_map(|it| &it.needs).map(|(id, _)| targets(id).len()).sum();
    if edges > MAX_REFERENCES {
        return Err(Failure::Invalid(format!(
            "the loops make {edges} references, and the limit is {MAX_REFERENCES}; a reference to a loop \
             means all of its elements, so remove one between two long loops"
        )));
    }
    for resource in resources {
        let needs = resource.needs.iter();
        let kept =
            needs.flat_map(|(id, trigger)| targets(id).iter().map(|it| (it.clone(), *trigger)));
        resource.needs = kept.collect();
    }
    Ok(())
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
    common: &Common<'_>,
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
        written: common.id.clone(),
    })
}
