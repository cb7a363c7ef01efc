//! Finds the updates that a host lacks. A scan changes nothing but the package index and the downloaded files.

use hostconfig_crds::{
    reason::Reason,
    reference::{Kind, ResourceId},
    updates::{PackageSet, PassedOver, Scan, ScanPurpose, Scope, Update, UpdateReport},
};

use super::{memo, prepare::refresh, reboot_cause, rules::Rules, solve::Solver, supply};
use crate::{
    host::running_services,
    kinds::{contract::CxMut, kernel_arguments::KernelMenu},
    model::Problem,
};

/// This limit keeps a HostState far below etcd's size limit.
const MAX_PACKAGES: usize = 3000;
const MAX_SERVICES: usize = 100;

pub struct Scanned {
    pub report: UpdateReport,
    /// Why the list is incomplete. The planner masks secrets in this, and then adds it to the report.
    pub failure: Option<Problem>,
    /// The result of the refresh, or `None` if no refresh was asked for.
    pub refreshed: Option<Result<(), Problem>>,
}

pub async fn scan(cx: &CxMut<'_>, scan: &Scan, refreshes: bool) -> Scanned {
    let refreshed = if refreshes { Some(refresh(cx.host).await) } else { None };
    let mut report = UpdateReport {
        config: scan.config.clone(),
        id: scan.id.clone(),
        platform: cx.host.facts().platform(),
        ..UpdateReport::default()
    };
    let listed = list(cx, scan, refreshes, &mut report.packages).await;
    report.stale = running_services::stale(cx.host).await.into_iter().take(MAX_SERVICES).collect();
    let id = ResourceId::new(Kind::Updates, memo::KEY);
    let mut looking = cx.looking_at(&scan.config, "", &id);
    let menu = KernelMenu::read(&mut looking);
    let reboot = reboot_cause::of(&looking, menu.as_ref()).await.map(|cause| report.reboot = cause);
    if report.packages.len() > MAX_PACKAGES {
        report.packages.truncate(MAX_PACKAGES);
        report.problem = Some(format!(
            "only the first {MAX_PACKAGES} updates are listed; a later round takes the rest"
        ));
    }
    Scanned { report, failure: listed.and(reboot).err(), refreshed }
}

/// Even after an error, `all` holds the updates that could be found.
async fn list(
    cx: &CxMut<'_>,
    scan: &Scan,
    is_fresh: bool,
    all: &mut Vec<Update>,
) -> Result<(), Problem> {
    let manager = cx.host.packages()?;
    let database = manager.database().await?;
    let mut newer = manager.upgrades(scan.scope == Scope::Security).await?;
    // An upgrade that has failed half way is still lacking.
    let replaced =
        memo::all(&cx.records.borrow()).remove(&scan.config).unwrap_or_default().replaced;
    for (name, half_done) in database.broken.iter().filter(|it| replaced.contains_key(it.0)) {
        newer.entry(name.clone()).or_insert_with(|| half_done.version.clone());
    }
    let bare = manager.profile().without_architecture;
    let rules = Rules::new(&scan.exclude, &scan.include, &database, &cx.records.borrow(), bare);
    let allowed = newer.iter().filter(|(name, version)| rules.passed_over(name, version).is_none());
    let wanted: PackageSet =
        allowed.map(|(name, version)| (name.clone(), version.clone())).collect();
    let solution = Solver::new(cx.host, manager, &rules, None).solve(&wanted).await?;
    // The upgrade downloads what is missing, and reports why if it can't.
    if is_fresh
        && scan.purpose == ScanPurpose::Round
        && let Err(problem) = supply::keep(cx.host, scan, &solution).await
    {
        cx.host.log(&problem.cause);
    }

    let mut versions = newer;
    versions.extend(solution.simulation.versions);
    for (name, available) in versions {
        let installed = database
            .newest(&name, manager)
            .or(replaced.get(&name).and_then(Option::as_ref))
            .cloned();
        let blocked = solution.blocked.contains_key(&name).then_some(PassedOver::Blocked);
        let passed_over = rules.passed_over(&name, &available).or(blocked);
        all.push(Update { name, installed, available, passed_over });
    }
    let unsolved =
        solution.blocked.into_iter().find(|(_, why)| why.reason == Reason::PackageFailed);
    if let Some((name, why)) = unsolved {
        return Err(Problem { cause: format!("{name} can't be upgraded: {}", why.cause), ..why });
    }
    manager.blind_spot(scan.scope == Scope::Security).await?.map_or(Ok(()), Err)
}
