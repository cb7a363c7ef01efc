//! Merges the nodes' pending updates into one set of versions for each OS release and architecture.

use std::collections::{BTreeMap, HashMap};

use hostconfig_crds::{
    node_state::AgentReport, reason::Reason, reference::Kind, updates::PackageSets,
};

use crate::decide::{host::Host, target::Target};
use crate::fleet::Fleet;

/// Above this many entries, the sets of unused platforms are dropped, because a revision is limited to 1 MiB.
const MAX_ENTRIES: usize = 10_000;

/// The new sets, or `None` if the latest revision has them already. This reads every node, not only a sample.
pub fn sets(fleet: &Fleet, target: &Target<'_>) -> Option<PackageSets> {
    let hosts = fleet.nodes.items().iter().map(|(name, node)| Host::new(fleet, name, node));
    let mut votes = BTreeMap::<&str, HashMap<&(String, String), usize>>::new();
    let mut version_is_gone = false;
    for host in hosts.filter(|host| target.selects(host)) {
        let report = host.last_report(target.name);
        version_is_gone |= report.is_some_and(|it| {
            it.has_reason(Reason::VersionNotFound) && it.is_caused_by(Kind::Updates)
        });
        let Some(result) = target.scan_result(&host) else { continue };
        let of_platform = votes.entry(&result.platform).or_default();
        result.releases.iter().for_each(|release| *of_platform.entry(release).or_default() += 1);
    }

    // Start from the last sets that were rolled out, because a new node needs the updates that the others have.
    // But start from empty sets if a version has left the repositories, or every new node would fail.
    let finished = if version_is_gone { None } else { target.proven };
    let mut sets = finished.map(|it| (*it.stored.sets).clone()).unwrap_or_default();
    for (platform, counted) in &votes {
        // If mirrors disagree, the version that most nodes report is inserted last, and so replaces the others.
        let mut releases = Vec::from_iter(counted.iter().map(|(release, count)| (count, *release)));
        releases.sort();
        let set = sets.entry((*platform).to_owned()).or_default();
        set.extend(releases.into_iter().map(|(_, release)| release.clone()));
    }
    let has_room = sets.values().map(BTreeMap::len).sum::<usize>() <= MAX_ENTRIES;
    sets.retain(|platform, set| {
        !set.is_empty() && (has_room || votes.contains_key(platform.as_str()))
    });
    target.update.is_some_and(|latest| *latest.stored.sets != sets).then_some(sets)
}
