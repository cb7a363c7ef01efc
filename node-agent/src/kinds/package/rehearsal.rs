//! The errors that a plan can predict for packages, without refreshing the index.

use hostconfig_crds::reason::Reason;

use super::{
    desired::Package,
    resolve::{accept, is_missing, resolve, suggest},
};
use crate::{
    host::{Host, packages::PackageStep},
    model::Problem,
};

pub async fn objections(
    changes: &[(&Package, &PackageStep)],
    host: &dyn Host,
    simulates: bool,
) -> Result<Vec<Option<Problem>>, Problem> {
    let manager = host.packages()?;
    let mut objections = vec![None; changes.len()];
    let indexed = Vec::from_iter((0..changes.len()).filter(|at| changes[*at].0.source.is_none()));
    let resolved = resolve(manager, indexed.iter().map(|at| changes[*at].1).collect()).await?;
    let mut candidates = Vec::new();
    for (at, step) in indexed.into_iter().zip(resolved) {
        match step {
            Ok(step) => candidates.push((at, step)),
            Err(problem) => objections[at] = Some(problem),
        }
    }
    if objections.iter().flatten().any(is_missing) {
        let known = manager.names_in_index().await?;
        for ((package, _), objection) in changes.iter().zip(&mut objections) {
            let Some(problem) = objection.take_if(|it| is_missing(it)) else { continue };
            *objection = Some(if known.is_empty() {
                let caveat = "if it can be had: the host has no package index to ask yet";
                Problem::new(Reason::Skipped, caveat)
            } else {
                suggest(problem, &package.name, &known).advise(
                    "A plan doesn't refresh the index, so it misses what was published since.",
                )
            });
        }
    }
    if simulates {
        let mut refusals = vec![None; changes.len()];
        accept(manager, &*manager.database().await?, candidates, &mut refusals).await;
        // Only these errors are certain. A refresh of the index may cure any other.
        let is_sure =
            |it: &Problem| matches!(it.reason, Reason::WouldRemovePackages | Reason::PackageHeld);
        for (objection, refusal) in objections.iter_mut().zip(refusals) {
            *objection = objection.take().or(refusal.filter(is_sure));
        }
    }
    Ok(objections)
}
