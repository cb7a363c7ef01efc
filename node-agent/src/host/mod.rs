//! Everything that touches the host. It is plain local code: the engine runs in the host's namespaces.

pub mod accounts;
mod apt;
pub mod atomic;
mod cri;
mod dnf;
pub mod download;
mod dpkg;
pub mod drift;
pub mod facts;
pub mod identity;
pub mod jobs;
pub mod kernel_values;
pub mod lease;
pub mod mounts;
pub mod namespaces;
pub mod packages;
pub mod paths;
pub mod signals;
pub mod systemd;
pub mod vitals;

use std::path::Path;

use self::{accounts::Accounts, facts::Facts, packages::Packages, systemd::Systemd};

pub struct Host {
    pub facts: Facts,
    pub boot_id: String,
    pub systemd: Systemd,
    pub packages: Packages,
    pub accounts: Accounts,
}

impl Host {
    pub fn local() -> Self {
        let facts = Facts::read();
        Self {
            boot_id: facts::first_line("/proc/sys/kernel/random/boot_id").unwrap_or_default(),
            systemd: Systemd::default(),
            packages: Packages::for_os(&facts.os),
            accounts: Accounts::default(),
            facts,
        }
    }

    pub fn identities(&self) -> identity::Identities {
        identity::Identities::new(&self.facts.host.arch)
    }
}

/// Declared paths are clean, so comparing bytes rules most of them out, and far sooner.
pub fn is_within(path: &Path, places: &[&str]) -> bool {
    let bytes = path.as_os_str().as_encoded_bytes();
    places.iter().any(|place| bytes.starts_with(place.as_bytes()) && path.starts_with(place))
}
