//! The paths that a host or its Kubernetes can't do without.
//!
//! Validation looks them up by their spelling. The agent looks them up again by what they resolve
//! to on its host, before every change.

use std::path::{Path, PathBuf};

use crate::node_units::NODE_UNITS;

/// What a path is needed for. A config never removes, replaces or purges a path of any class.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Class {
    /// A directory that stays root's, stays open to every user, and is never hidden or unmounted.
    Essential,
    /// Like `Essential`, but the directory may be closed to other users.
    Private,
    /// A directory that stays root's and open to every user, and that may be a mount of its own.
    Shared,
    /// A directory that may have any owner and mode, and may be a mount of its own.
    Data,
    /// Like `Data`, but the directory holds the node's own data, so it is never unmounted.
    NodeData,
    /// A file that stays root's and is never emptied. A program stays executable.
    File,
    /// Like `File`, and every user must be able to read the file.
    PublicFile,
    /// A directory below which nothing is purged.
    Unpurged,
    /// Like `Unpurged`, and no file below the directory is removed or emptied.
    Credentials,
    /// A file or directory that only its own program may write.
    Sealed,
}

/// The paths of each class, separated by whitespace.
const TABLE: [(Class, &str); 10] = [
    (
        Class::Essential,
        "/ /bin /dev /etc /lib /lib32 /lib64 /proc /run /sbin /sys /sys/fs/cgroup /usr /usr/bin
         /usr/lib /usr/lib64 /usr/libexec /usr/sbin /usr/share /var /var/lib /var/lock /var/run
         /usr/lib/x86_64-linux-gnu /usr/lib/aarch64-linux-gnu /usr/lib/systemd /etc/alternatives
         /etc/ld.so.conf.d /etc/pam.d /etc/ssl /etc/ssl/certs /etc/pki /etc/systemd",
    ),
    (
        Class::Private,
        "/boot /boot/efi /efi /etc/apt /etc/default /etc/dnf /etc/grub.d /etc/kubernetes
         /etc/security /etc/selinux /etc/ssh /etc/sysconfig /etc/systemd/system /run/systemd",
    ),
    (
        Class::Shared,
        "/home /opt /tmp /usr/local /usr/local/bin /usr/local/lib /usr/local/sbin /var/cache
         /var/log /var/spool /var/tmp",
    ),
    (
        Class::Data,
        "/media /mnt /root /srv /etc/cni /etc/cni/net.d /etc/containerd /etc/crio /etc/rancher/k3s
         /etc/rancher/rke2 /etc/kubernetes/manifests /opt/cni/bin",
    ),
    (
        Class::NodeData,
        "/var/lib/containerd /var/lib/containers /var/lib/docker /var/lib/etcd /var/lib/k0s
         /var/lib/kubelet /var/lib/rancher",
    ),
    (
        Class::File,
        "/etc/fstab /etc/gshadow /etc/shadow /etc/ssh/sshd_config /etc/kubernetes/kubelet.conf
         /etc/kubernetes/manifests/etcd.yaml /etc/kubernetes/manifests/kube-apiserver.yaml
         /var/lib/kubelet/config.yaml /var/lib/kubelet/kubeconfig /sbin/init /usr/bin/mount
         /usr/lib/systemd/systemd /usr/bin/systemctl /usr/bin/dpkg /usr/bin/rpm /usr/bin/kubelet
         /usr/local/bin/kubelet /usr/local/bin/k3s /usr/local/bin/rke2 /usr/bin/containerd
         /usr/local/bin/containerd /usr/bin/runc /usr/sbin/runc /usr/local/sbin/runc",
    ),
    (
        Class::PublicFile,
        "/etc/group /etc/nsswitch.conf /etc/os-release /etc/passwd /bin/bash /bin/sh /usr/bin/env",
    ),
    (
        Class::Unpurged,
        "/boot /dev /proc /sys /usr/bin /usr/sbin /usr/lib64 /usr/lib/x86_64-linux-gnu
         /usr/lib/aarch64-linux-gnu /usr/lib/firmware /usr/lib/modules /usr/lib/systemd
         /usr/lib/udev /etc/selinux /run/containerd /run/crio /run/dbus /run/k3s /run/systemd
         /run/udev /var/lib/apt /var/lib/cni /var/lib/containerd /var/lib/containers /var/lib/dnf
         /var/lib/docker /var/lib/etcd /var/lib/kubelet/device-plugins /var/lib/kubelet/plugins
         /var/lib/kubelet/plugins_registry /var/lib/kubelet/pods /var/lib/longhorn /var/lib/rook
         /var/lib/systemd /var/log/containers /var/log/journal /var/log/pods",
    ),
    (
        Class::Credentials,
        "/etc/kubernetes/pki /etc/kubernetes/ssl /var/lib/k0s/pki /var/lib/kubelet/pki
         /var/lib/rancher/k3s/server/tls /var/lib/rancher/rke2/server/tls",
    ),
    (
        Class::Sealed,
        "/var/lib/hostconfig /var/lib/dpkg /var/lib/rpm /usr/lib/sysimage /var/lib/etcd/member
         /var/lib/k0s/etcd /var/lib/rancher/k3s/server/db /var/lib/rancher/rke2/server/db
         /lib64/ld-linux-x86-64.so.2 /lib/ld-linux-aarch64.so.1 /usr/lib64/libc.so.6
         /usr/lib/x86_64-linux-gnu/libc.so.6 /usr/lib/aarch64-linux-gnu/libc.so.6",
    ),
];

/// Directories whose direct subdirectories belong to the system, or to many programs.
const SHARED_PARENTS: [&str; 5] = ["/", "/usr", "/usr/local", "/var", "/home"];
const UNIT_DIRECTORY: &str = "/etc/systemd/system";

/// A location on the host of a path from the table.
pub struct SystemPath {
    /// The path before its links were followed, for messages.
    pub name: String,
    pub class: Class,
    pub place: PathBuf,
}

pub struct SystemPaths(pub Vec<SystemPath>);

impl Class {
    /// Returns true if the class also protects everything below the path.
    pub fn is_recursive(self) -> bool {
        matches!(self, Self::Unpurged | Self::Credentials | Self::Sealed)
    }
}

impl SystemPaths {
    /// Builds the table for a host, with the paths that were `found` on it. `locate` returns the real location of
    /// a path, and each link on the way.
    pub fn located(
        found: Vec<(Class, PathBuf)>,
        mut locate: impl FnMut(&Path) -> Vec<PathBuf>,
    ) -> Self {
        let listed = TABLE.iter().flat_map(|(class, names)| {
            names.split_whitespace().map(|name| (*class, PathBuf::from(name)))
        });
        let mut all = Vec::new();
        for (class, path) in listed.chain(found) {
            for place in locate(&path) {
                all.push(SystemPath { name: path.display().to_string(), class, place });
            }
        }
        Self(all)
    }

    /// Builds the table as if the host had no links.
    pub fn as_spelled() -> Self {
        Self::located(Vec::new(), |path| vec![path.to_owned()])
    }

    /// Returns the system paths that equal `path`, and the recursive system paths above it.
    pub fn covering<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = &'a SystemPath> {
        // Comparing the bytes first is far quicker than comparing the components.
        let bytes = path.as_os_str().as_encoded_bytes();
        self.0.iter().filter(move |it| {
            bytes.starts_with(it.place.as_os_str().as_encoded_bytes())
                && if it.class.is_recursive() {
                    path.starts_with(&it.place)
                } else {
                    path == it.place
                }
        })
    }

    /// Returns the system paths that are at or below `directory`.
    pub fn within<'a>(&'a self, directory: &'a Path) -> impl Iterator<Item = &'a SystemPath> {
        self.0.iter().filter(move |it| it.place.starts_with(directory))
    }

    /// Returns true if mounting and unmounting at `point` are refused on every host.
    pub fn forbids_mounts_at(&self, point: &Path) -> bool {
        let is_fixed =
            |it: &SystemPath| matches!(it.class, Class::Essential | Class::Private | Class::Sealed);
        self.covering(point).any(is_fixed)
    }

    /// Returns a system path that a purge of `directory` would harm.
    pub fn harmed_by_purge(&self, directory: &Path) -> Option<String> {
        if let Some(harmed) = self.covering(directory).chain(self.within(directory)).next() {
            return Some(harmed.name.clone());
        }
        let (parent, name) = (directory.parent()?, directory.file_name()?.to_str()?);
        let unit = name.strip_suffix(".service.d");
        let starts_units = name.ends_with(".wants")
            || name.ends_with(".requires")
            || unit.is_some_and(|unit| NODE_UNITS.contains(&unit));
        let is_shared = |it: &&SystemPath| {
            SHARED_PARENTS.contains(&it.name.as_str())
                || (it.name == UNIT_DIRECTORY && starts_units)
        };
        let parent = self.covering(parent).find(is_shared)?;
        Some(Path::new(&parent.name).join(name).to_string_lossy().into_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn harmed(paths: &SystemPaths, directory: &str) -> Option<String> {
        paths.harmed_by_purge(directory.as_ref())
    }

    #[test]
    fn a_purge_is_refused_at_above_and_inside_the_systems_directories() {
        let paths = SystemPaths::as_spelled();
        for directory in [
            "/data",
            "/home/ann",
            "/opt/cni",
            "/var/lib/etcd/member/wal",
            "/etc/kubernetes/pki/etcd",
            "/etc/systemd/system/multi-user.target.wants",
            "/etc/systemd/system/kubelet.service.d",
        ] {
            assert!(harmed(&paths, directory).is_some(), "{directory}");
        }
        for directory in [
            "/etc/sysctl.d",
            "/etc/containerd/certs.d",
            "/etc/systemd/system/app.service.d",
            "/opt/tool",
            "/var/lib/etcd-backups",
            "/var/lib/kubelet/seccomp/profiles",
        ] {
            assert_eq!(harmed(&paths, directory), None, "{directory}");
        }
    }

    #[test]
    fn a_system_path_is_protected_where_it_really_is() {
        let paths =
            SystemPaths::located(Vec::new(), |path| match path.strip_prefix("/var/lib/etcd") {
                Ok(rest) => vec![Path::new("/srv/disk/etcd").join(rest)],
                Err(_) => vec![path.to_owned()],
            });
        for directory in ["/srv/disk", "/srv/disk/etcd", "/srv/disk/etcd/member"] {
            assert_eq!(harmed(&paths, directory).as_deref(), Some("/var/lib/etcd"), "{directory}");
        }
    }
}
