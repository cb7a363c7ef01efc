//! What every kind of resource promises, checked on each in the same way.

mod cases;
mod terms;
mod used_cases;
mod used_host;

use hostconfig_crds::reference::Kind;
use hostconfig_e2e::Host;

/// Each case is a test on each of these hosts.
macro_rules! contract {
    ($($place:ident: $host:ident => [$($case:ident),*],)*) => {
        $(mod $place {
            $(#[test]
            fn $case() {
                let host = super::Host::$host();
                let case = super::cases::$case(&host);
                super::terms::check(&host, &case, &super::used_cases::$case(&host));
            })*
        })*

        const CASES: &[&str] = &[$($(stringify!($case),)*)*];
    };
}

contract! {
    debian: debian => [
        ca_certificate, repository, package, package_file, mount, group, user, file, tree,
        tree_of_a_config_map, glob, glob_that_removes, file_edit, file_edit_of_settings, file_edit_of_a_list, sysctl, script,
        service, service_with_its_unit
    ],
    rhel: rhel => [ca_certificate, repository, package, package_file, kernel_argument],
    rhel_alike: rhel => [
        mount, group, user, file, tree, file_edit, file_edit_of_settings, sysctl, script, service,
        service_with_its_unit
    ],
    in_a_virtual_machine: vm => [kernel_module, swap, swap_off, mount_of_a_blank_disk],
}

#[test]
fn every_kind_has_a_case() {
    for kind in Kind::ALL {
        let name = kind.as_str().to_lowercase();
        assert!(CASES.iter().any(|case| case.replace('_', "") == name), "{name}");
    }
}
