//! The kernels in /boot: whether a newer one waits, which can go, and whether another one fits.

use hostconfig_crds::reason::Reason;

use super::rules::Rules;
use crate::{
    host::{
        Host,
        packages::{PackageManager, PackageStep},
    },
    kinds::{contract::Cx, kernel_arguments::KernelMenu, package::check_simulation},
    model::Problem,
};

const BOOT: &str = "/boot";

fn installed(host: &dyn Host) -> Vec<String> {
    let release = |image: std::path::PathBuf| {
        Some(image.file_name()?.to_str()?.strip_prefix("vmlinuz-")?.to_owned())
    };
    host.list(BOOT.as_ref()).filter_map(release).collect()
}

/// Returns the newer kernel that a reboot would start. Without a menu, that is taken to be the newest in /boot.
pub fn waiting(host: &dyn Host, menu: Option<&KernelMenu>) -> Option<String> {
    let (running, mut all) = (host.facts().host.kernel, installed(host));
    all.retain(|it| menu.is_none_or(|menu| menu.default == *it) || *it == running);
    newer_kernel(&running, &all).cloned()
}

/// Returns the steps that remove the kernels which nobody needs: those that came as dependencies, and are not
/// the running kernel, the newest, the default or the fallback.
pub async fn removals(
    cx: &mut Cx<'_>,
    manager: &dyn PackageManager,
    rules: &Rules<'_>,
) -> Vec<PackageStep> {
    let (running, all, database) =
        (cx.host.facts().host.kernel, installed(cx.host), rules.database);
    let mut kept = Vec::from_iter(newer_kernel(&running, &all).cloned());
    if let Some(menu) = KernelMenu::read(cx) {
        kept.extend(menu.fallback().into_iter().chain([menu.default]));
    }
    if !all.contains(&running) {
        return Vec::new();
    }
    kept.push(running);
    let needed =
        Vec::from_iter(kept.iter().flat_map(|it| manager.packages_of_kernel(it, database)));
    let mut steps = Vec::new();
    for release in all.iter().filter(|it| !kept.contains(it)) {
        let mut names = manager.packages_of_kernel(release, database);
        names.retain(|name| {
            !needed.contains(name) && !steps.iter().any(|it: &PackageStep| it.name == *name)
        });
        let is_free = |name: &String| {
            database.automatic.contains(name) && rules.passed_over(name, "").is_none()
        };
        if names.is_empty() || !names.iter().all(is_free) {
            continue;
        }
        let removal = |name| PackageStep { name, remove: true, ..PackageStep::default() };
        let with_it = Vec::from_iter(steps.iter().cloned().chain(names.into_iter().map(removal)));
        if check_simulation(manager.simulate(&with_it).await, &with_it, database)
            .is_ok_and(|it| it.installs.is_empty())
        {
            steps = with_it;
        }
    }
    steps
}

/// Fails unless /boot has room for a kernel like the running one, and for a second copy of its largest file,
/// which is there while the initramfs is made again.
pub fn expect_room(host: &dyn Host) -> Result<(), Problem> {
    let running = host.facts().host.kernel;
    let files = host.list(BOOT.as_ref()).filter(|it| it.to_string_lossy().contains(&running));
    let sizes = Vec::from_iter(files.filter_map(|it| host.stat(&it)).map(|it| it.size));
    let needed: u64 = sizes.iter().chain(sizes.iter().max()).sum();
    let Some(free) = host.free_bytes(BOOT.as_ref()).filter(|free| *free < needed) else {
        return Ok(());
    };
    let (free, needed, mut all) = (free >> 20, needed.div_ceil(1 << 20), installed(host));
    all.sort();
    let cause = format!("{BOOT} has {free} MiB free, and the new kernel needs {needed} MiB");
    let advice = format!(
        "It has the kernels {}. Declare the package of one that you don't need `Absent`, or make room.",
        all.join(", ")
    );
    Err(Problem::new(Reason::DiskFull, cause).advise(advice))
}

/// If the running kernel is not in /boot, something else picks the kernel, and a reboot would not help.
fn newer_kernel<'a>(running: &String, installed: &'a [String]) -> Option<&'a String> {
    let is_older = |one: &str, other: &str| {
        rpm_version::rpm_evr_compare(&one.replace('-', "."), &other.replace('-', ".")).is_lt()
    };
    let alike = installed
        .iter()
        .filter(|it| installed.contains(running) && flavour(it) == flavour(running));
    alike
        .reduce(|one, other| if is_older(one, other) { other } else { one })
        .filter(|it| is_older(running, it))
}

/// Returns the words of a kernel release that name its flavour, such as `cloud` and `amd64`, or `debug`.
fn flavour(release: &str) -> Vec<&str> {
    let variant = release.rsplit('-').next().and_then(|last| last.split_once('+')).map(|it| it.1);
    release.split('-').filter(|part| part.starts_with(char::is_alphabetic)).chain(variant).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_later_kernel_of_the_running_flavour_counts() {
        for (running, others, expected) in [
            ("6.1.0-9-amd64", "6.1.0-10-amd64 6.1.0-11-cloud-amd64", Some("6.1.0-10-amd64")),
            ("6.12.38-amd64", "6.12.43+deb13-amd64", Some("6.12.43+deb13-amd64")),
            ("6.8.0-100-generic", "6.8.0-99-generic 6.8.0-1021-aws", None),
            ("5.14.0-70.13.1.el9_0.x86_64", "5.14.0-427.el9.x86_64", Some("5.14.0-427.el9.x86_64")),
            ("5.14.0-70.el9.x86_64", "5.14.0-427.el9.x86_64+debug 0-rescue-9f", None),
        ] {
            let installed = Vec::from_iter(others.split(' ').chain([running]).map(str::to_owned));
            assert_eq!(
                super::newer_kernel(&running.into(), &installed).map(String::as_str),
                expected
            );
        }
        assert_eq!(super::newer_kernel(&"6.1.0-9-amd64".into(), &["6.1.0-10-amd64".into()]), None);
    }
}
