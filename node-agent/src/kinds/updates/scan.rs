//! Finds the updates that a host lacks. A scan changes nothing but the package index.

use hostconfig_crds::{
    reason::Reason,
    updates::{PackageSet, PassedOver, Scan, Scope, Update, UpdateReport},
};

use super::{prepare::refresh, reboot_cause, rules::Rules, solve::Solver};
use crate::{kinds::contract::CxMut, model::Problem};

/// This limit keeps a HostState far below etcd's size limit.
const MAX_PACKAGES: usize = 3000;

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
    let listed = list(cx, scan, &mut report.packages).await;
    let reboot = reboot_cause::of(cx.host).await.map(|cause| report.reboot = cause);
    if report.packages.len() > MAX_PACKAGES {
        report.packages.truncate(MAX_PACKAGES);
        report.problem = Some(format!(
            "only the first {MAX_PACKAGES} updates are listed; a later round takes the rest"
        ));
    }
    Scanned { report, failure: listed.and(reboot).err(), refreshed }
}

/// Even after an error, `all` holds the updates that could be found.
async fn list(cx: &CxMut<'_>, scan: &Scan, all: &mut Vec<Update>) -> Result<(), Problem> {
    let manager = cx.host.packages()?;
    let database = manager.database().await?;
    let newer = manager.upgrades(scan.scope == Scope::Security).await?;
    let bare = manager.profile().without_architecture;
    let rules = Rules::new(&scan.exclude, &scan.include, &database, &cx.records.borrow(), bare);
    let allowed = newer.iter().filter(|(name, version)| rules.passed_over(name, version).is_none());
    let wanted: PackageSet =
        allowed.map(|(name, version)| (name.clone(), version.clone())).collect();
    let solution =
        Solver { host: cx.host, manager, rules: &rules, frozen: None }.solve(&wanted).await?;

    let mut versions = newer;
    versions.extend(solution.simulation.versions);
    for (name, available) in versions {
        let installed = database.newest(&name, manager).cloned();
        let blocked = solution.blocked.contains_key(&name).then_some(PassedOver::Blocked);
        let passed_over = rules.passed_over(&name, &available).or(blocked);
        all.push(Update { name, installed, available, passed_over });
    }
    let unsolved =
        solution.blocked.into_iter().find(|(_, why)| why.reason == Reason::PackageFailed);
    unsolved.map_or(Ok(()), |(name, why)| {
        Err(Problem { cause: format!("{name} can't be upgraded: {}", why.cause), ..why })
    })
}
