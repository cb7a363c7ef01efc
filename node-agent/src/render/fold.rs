//! Makes one config's files, edits and kernel arguments agree, so that none undoes another.

use std::collections::BTreeMap;

use crate::{
    kinds::{self, Desired, RenderedResource, file::Shape},
    model::Failure,
};

/// Refuses edits that contradict each other, and folds each into any content declared for its file.
pub fn edits(resources: &mut [RenderedResource]) -> Result<(), Failure> {
    let mut by_path: BTreeMap<String, Vec<usize>> = BTreeMap::new();
    for (at, resource) in resources.iter().enumerate() {
        if let Desired::FileEdit(edit) = &resource.desired {
            by_path.entry(edit.path.clone()).or_default().push(at);
        }
    }
    for edits in by_path.values() {
        expect_agreement(edits.iter().map(|at| &resources[*at].desired).collect())?;
    }
    for file in 0..resources.len() {
        let Desired::File(declared) = &resources[file].desired else { continue };
        let edits = by_path.get(&declared.path);
        edits.into_iter().flatten().try_for_each(|edit| fold(resources, *edit, file))?;
    }
    Ok(())
}

pub fn kernel_arguments(resources: &[RenderedResource]) -> Result<(), Failure> {
    let all = resources.iter().map(|it| &it.desired);
    expect_agreement(all.filter(|it| matches!(it, Desired::KernelArgument(_))).collect())
}

fn expect_agreement(all: Vec<&Desired>) -> Result<(), Failure> {
    let Some((earlier, later, clash)) = kinds::clashes(&all).into_iter().min_by_key(|it| it.1)
    else {
        return Ok(());
    };
    let [earlier, later] = [earlier, later].map(|at| all[at].id());
    Err(Failure::Invalid(format!(
        "{later}: it contradicts {earlier} over {}; make the two agree",
        clash.field
    )))
}

fn fold(resources: &mut [RenderedResource], edit: usize, file: usize) -> Result<(), Failure> {
    let Ok([edit, file]) = resources.get_disjoint_mut([edit, file]) else { return Ok(()) };
    let (Desired::FileEdit(parts), Desired::File(content)) = (&edit.desired, &mut file.desired)
    else {
        return Ok(());
    };
    if content.shape == Shape::File(None) {
        return Ok(());
    }
    parts.fold_into(content).map_err(|why| Failure::Invalid(format!("{}: {why}", edit.id)))?;
    file.secret_fed |= edit.secret_fed;
    file.disruption = file.disruption.max(edit.disruption);
    // The file now makes the change, so it must fire the edit's triggers.
    let (edit, file) = (edit.id.clone(), file.id.clone());
    for resource in resources {
        let of_edit = resource.needs.iter().filter(|(needed, _)| *needed == edit);
        let of_file: Vec<_> = of_edit.map(|(_, trigger)| (file.clone(), *trigger)).collect();
        resource.needs.extend(of_file);
    }
    Ok(())
}
