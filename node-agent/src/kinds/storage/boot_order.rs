//! Adds the fstab options that order a mount during the boot. With them, the boot waits for the
//! mount, continues if it fails, and has no ordering cycle.

use std::path::{Path, PathBuf};

use super::{
    device,
    fstab::{Row, has},
    recognition::point_of,
};
use crate::host::{Host, mount_table::Mounted};

/// The network file systems. systemd mounts them after the network is up, also with a `fuse.` prefix.
/// `9p` and `beegfs` are not in systemd's own list.
const NETWORK_TYPES: &str = "9p,afs,beegfs,ceph,cifs,davfs,gfs,gfs2,glusterfs,lustre,ncp,ncpfs,nfs,\
    nfs4,ocfs2,orangefs,pvfs2,smb3,smbfs,sshfs";
/// These types need the network too, but systemd doesn't know that.
const UNKNOWN_NETWORK_TYPES: [&str; 1] = ["efs"];
const NETWORK_DEVICES: [&str; 2] = ["/dev/nbd", "/dev/rbd"];
const DEPENDENCIES: [&str; 3] = ["x-systemd.requires", "x-systemd.wants", "x-systemd.after"];

/// The earliest stage of the boot at which a mount can be made.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Local,
    /// The mount waits for a unit, which may itself start after the local file systems.
    AfterUnit,
    Remote,
}

pub fn is_remote_type(file_system: &str) -> bool {
    has(NETWORK_TYPES, file_system) || file_system.starts_with("fuse")
}

/// Whether the line looks like one that [`for_boot`] has made.
pub fn is_ours(row: &Row) -> bool {
    row.has("nofail") && row.values("x-systemd.before").any(|it| it.ends_with("-fs.target"))
}

/// Adds our options to the row. `device` is its source without links, if that is a block device.
pub fn for_boot(
    host: &dyn Host,
    row: &Row,
    device: Option<&Path>,
    listed: &[(PathBuf, Row)],
    table: &[Mounted],
) -> Row {
    let is_attached_remotely = device.is_some_and(|it| is_network_device(host, it));
    let stage = if is_attached_remotely { Stage::Remote } else { stage(host, row, listed, table) };
    let is_known_remote = row.has("_netdev") || is_remote_type(&row.file_system);
    let added = [
        (stage == Stage::Remote && !is_known_remote).then_some("_netdev"),
        Some("nofail"),
        // With `nofail` alone, the boot would not wait for the mount at all.
        match stage {
            Stage::Local => Some("x-systemd.before=local-fs.target"),
            Stage::AfterUnit => None,
            Stage::Remote => Some("x-systemd.before=remote-fs.target"),
        },
        // The timeout starts before udev does, so a short one would miss a disk that is there.
        row.is_of_device().then_some("x-systemd.device-timeout=60s"),
    ];
    let is_new = |option: &&str| {
        !row.options.split(',').any(|it| it.split('=').next() == option.split('=').next())
    };
    let added = added.into_iter().flatten().filter(is_new);
    let options = Vec::from_iter(row.options.split_terminator(',').chain(added)).join(",");
    Row { options, ..row.clone() }
}

/// Returns the latest stage among the row and all the mounts that it needs, directly or through others.
fn stage(host: &dyn Host, row: &Row, listed: &[(PathBuf, Row)], table: &[Mounted]) -> Stage {
    let own_point = point_of(host, table, row.path.as_ref());
    let (mut latest, mut pending, mut seen) = (Stage::Local, vec![row], vec![&own_point]);
    while let Some(row) = pending.pop() {
        latest = latest.max(own_stage(row));
        for path in row.needed_paths().chain([row.path.as_ref()]) {
            let path = point_of(host, table, path);
            let mounted = table.iter().filter(|it| it.point != own_point);
            let mut above = mounted.filter(|it| path.starts_with(&it.point));
            // Check the mount table too, because a mount unit may have made a mount that fstab doesn't list.
            if above.any(|it| is_remote_type(&it.file_system)) {
                return Stage::Remote;
            }
            for (point, other) in listed {
                if path.starts_with(point) && !seen.contains(&point) {
                    seen.push(point);
                    pending.push(other);
                }
            }
        }
    }
    latest
}

fn own_stage(row: &Row) -> Stage {
    let is_unit = |it: &str| !it.starts_with('/') && !it.ends_with(".device");
    if row.has("_netdev")
        || is_remote_type(&row.file_system)
        || UNKNOWN_NETWORK_TYPES.contains(&&*row.file_system)
    {
        Stage::Remote
    } else if DEPENDENCIES.iter().any(|key| row.values(key).any(is_unit)) {
        Stage::AfterUnit
    } else {
        Stage::Local
    }
}

/// An iSCSI disk lies below its session in sysfs, and NVMe over a network below `nvme-fabrics`.
fn is_network_device(host: &dyn Host, device: &Path) -> bool {
    let place = host.resolve(&device::details(device)).unwrap_or_default();
    NETWORK_DEVICES.iter().any(|it| device.to_string_lossy().starts_with(it))
        || ["/session", "/nvme-fabrics/"].iter().any(|it| place.to_string_lossy().contains(it))
}
