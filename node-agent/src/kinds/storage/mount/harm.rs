//! Refuses an option on a mount that holds something which the node needs without that option.

use std::path::{Path, PathBuf};

use hostconfig_crds::{
    mount_options::{check_harmless, harmed_paths, harms_node_data},
    reason::Reason,
};

use crate::{
    host::mount_table::Mounted,
    kinds::{
        contract::Cx,
        storage::{fstab::Row, recognition::point_of},
    },
    model::Problem,
};

/// `rows` are all the rows of fstab.
pub fn expect_none(
    cx: &Cx<'_>,
    option: &str,
    point: &Path,
    table: &[Mounted],
    rows: &[Row],
) -> Result<(), Problem> {
    let holder = |path: &Path| {
        let real = point_of(cx.host, table, path);
        let points = table.iter().map(|it| it.point.as_path());
        points.filter(|it| real.starts_with(it)).max_by_key(|it| it.as_os_str().len())
    };
    // At boot, a bind mount takes on the flags of the mount that holds its source.
    let is_affected = |held_by: &Path| {
        let mut binds = rows.iter().filter(|it| it.is_bind() && Path::new(&it.path) == held_by);
        held_by == point || binds.any(|it| holder(it.source.as_ref()) == Some(point))
    };
    let existing = harmed_paths(option).filter(|it| cx.host.stat(it).is_some());
    let mut needed = Vec::from_iter(existing.map(Path::to_owned));
    if harms_node_data(option) {
        needed.extend(table.iter().filter_map(node_data_of));
    }
    if option == "noexec" {
        needed.extend(cx.critical().daemons().flat_map(|it| it.programs.clone()));
    }
    let is_harmful = check_harmless(option, &point.to_string_lossy()).is_err();
    let harmed = needed.iter().map(PathBuf::as_path).find(|it| holder(it).is_some_and(is_affected));
    let Some(harmed) = harmed.or(is_harmful.then_some(point)) else { return Ok(()) };
    let cause = format!(
        "{option} on {} would also apply to {}, and so harm the node",
        point.display(),
        harmed.display()
    );
    Err(Problem::new(Reason::Protected, cause).advise("Take it out of `options`."))
}

/// A container's root and a pod's volume show where the runtime and kubelet really keep their data.
fn node_data_of(mounted: &Mounted) -> Option<PathBuf> {
    let upper = mounted.options.split(',').find_map(|it| it.strip_prefix("upperdir="));
    match mounted.point.to_str()?.split_once("/volumes/kubernetes.io~") {
        Some((pod, _)) => Some(pod.into()),
        None => upper.filter(|_| mounted.point.starts_with("/run")).map(PathBuf::from),
    }
}
