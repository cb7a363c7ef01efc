//! What kind of host this is, as far as that decides what can work on it.

use std::{
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
    rc::Rc,
};

use hostconfig_crds::host_state::Platform;
use rustix::fs::{StatVfsMountFlags, statfs, statvfs};

use super::{
    facts::{self, first_line},
    mounts, paths, private_socket,
    systemd::{BUS_SOCKET, Systemd},
};
use crate::{host::packages::Detect, model::places::STATE_DIRECTORY};

/// This file exists only if SELinux is enabled.
pub const SELINUX_MODE: &str = "/sys/fs/selinux/enforce";

const TMPFS: u32 = 0x0102_1994;
const RAMFS: u32 = 0x8584_58f6;
const OVERLAY: u32 = 0x794c_7630;

pub fn describe(detect: Detect) -> Platform {
    let facts = facts::read();
    let manager = detect(&facts, Rc::new(Rc::new(Systemd::default()))).manager;
    let listens = |socket: &str| Systemd::is_running() && UnixStream::connect(socket).is_ok();
    let routes = [(BUS_SOCKET, "DBus"), (private_socket::PATH, "PrivateSocket")];
    Platform {
        os: format!("{} {}", facts.os.id, facts.os.version).trim().to_owned(),
        release_locked: manager.as_ref().is_ok_and(|it| it.is_locked_to_release()),
        package_manager: manager.ok().map(|it| it.name().to_owned()),
        systemd: routes.iter().find(|(socket, _)| listens(socket)).map(|(_, it)| (*it).to_owned()),
        security: confinement().map(str::to_owned),
        etc_lasts: lasts(Path::new("/etc")),
        etc_writable: statvfs("/etc")
            .is_ok_and(|it| !it.f_flag.contains(StatVfsMountFlags::RDONLY)),
        state_lasts: lasts(Path::new(STATE_DIRECTORY)),
        container: Path::new("/run/systemd/container").exists(),
        arch: facts.host.arch,
    }
}

/// The security module that confines the host's programs.
pub fn confinement() -> Option<&'static str> {
    match first_line(SELINUX_MODE).as_deref() {
        Some("1") => Some("SELinux"),
        Some(_) => Some("SELinux (permissive)"),
        None => first_line("/sys/module/apparmor/parameters/enabled")
            .and_then(|enabled| (enabled == "Y").then_some("AppArmor")),
    }
}

/// Whether what is written at the path outlasts a boot.
pub fn lasts(path: &Path) -> bool {
    let path = if path.exists() { path } else { paths::existing_parent(path) };
    // The width of `f_type` differs by architecture.
    let kind = |path: &Path| statfs(path).ok().map(|it| it.f_type as u32);
    let written_to = match kind(path) {
        Some(OVERLAY) => upper_directory(path).and_then(|it| kind(&it)),
        other => other,
    };
    !matches!(written_to, Some(TMPFS | RAMFS))
}

/// Finds the directory in which an overlay keeps its writes. The root overlay is skipped, because a container
/// can't see that directory, and it is on a disk.
fn upper_directory(path: &Path) -> Option<PathBuf> {
    let above = mounts::current().into_iter().filter(|it| path.starts_with(&it.point));
    let mount = above.max_by_key(|it| it.point.as_os_str().len())?;
    let upper = mount.options.split(',').find_map(|option| option.strip_prefix("upperdir="))?;
    (upper.starts_with('/') && mount.point != Path::new("/")).then(|| upper.into())
}

/// Returns `None` if the machine ID is new at each start, as it is in kind, and in minikube in a container.
pub fn lasting_machine_id() -> Option<String> {
    let path = "/etc/machine-id";
    if lasts(Path::new(path)) && !Path::new(KIND_UUID).exists() { first_line(path) } else { None }
}

/// kind makes this file once for each node, and mounts it over the firmware's UUID if there is one.
const KIND_UUID: &str = "/kind/product_uuid";

pub fn product_uuid() -> Option<String> {
    first_line(KIND_UUID).or_else(|| first_line("/sys/class/dmi/id/product_uuid"))
}
