//! The package managers. Each is one folder here, and one entry in [`BACKENDS`].

mod apt;
mod backend;
mod dnf;
mod repack;
mod tools;

use std::{rc::Rc, sync::LazyLock};

use hostconfig_crds::reason::Reason;

#[cfg(test)]
pub use self::apt::AptRepositories;
use self::backend::Backend;
use crate::{
    host::{command::Runner, packages::PackageSupport},
    model::{Facts, Problem},
};

const BACKENDS: &[Backend] = &[apt::BACKEND, dnf::BACKEND];

/// Files under these paths tell some package manager where packages come from, and whom to trust.
pub static SOURCE_PATHS: LazyLock<Vec<&str>> =
    LazyLock::new(|| BACKENDS.iter().flat_map(|it| it.source_paths).copied().collect());

/// Finds the package manager of this machine. The manager runs its queries through `runner`.
pub fn detect(facts: &Facts, runner: Rc<dyn Runner>) -> PackageSupport {
    let unsupported = || {
        let names = Vec::from_iter(BACKENDS.iter().map(|it| it.name)).join(" or ");
        let cause = format!("packages need {names}, which this host ({}) doesn't use", facts.os.id);
        Problem::new(Reason::Unsupported, cause).advise("Skip them here with `when`.")
    };
    let manager = BACKENDS.iter().find_map(|it| (it.detect)(&facts.os, runner.clone()));
    let native = BACKENDS.iter().flat_map(|it| (it.native_architectures)(&facts.host.arch));
    PackageSupport {
        manager: manager.ok_or_else(unsupported),
        native_architectures: native.map(str::to_owned).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_in_each_package_managers_own_order() {
        for is_older in [apt::is_older, dnf::is_older] {
            for (older, newer) in [
                ("1.9-1", "1.10-1"),
                ("1.0~rc1-1", "1.0-1"),
                ("9-1", "1:1-1"),
                ("1-20260101120000", "1-20260101120001"),
            ] {
                assert!(is_older(older, newer) && !is_older(newer, older), "{older} {newer}");
            }
            assert!(!is_older("0:1-1", "1-1") && !is_older("1-1", "0:1-1"));
        }
        assert!(apt::is_older("3.0.11-1~deb12u2", "3.0.11-1+deb12u1"));
    }
}
