//! Asks a host whether it needs a reboot.

use crate::{host::Host, model::Problem};

pub const REBOOT_FILE: &str = "/run/reboot-required";

/// Says why the host needs a reboot, if it does. The text stays the same for as long as the cause does.
pub async fn of(host: &dyn Host) -> Result<Option<String>, Problem> {
    let running = host.facts().host.kernel;
    let images = host.list("/boot".as_ref());
    let release = |image: std::path::PathBuf| {
        Some(image.file_name()?.to_str()?.strip_prefix("vmlinuz-")?.to_owned())
    };
    if let Some(newer) = newer_kernel(&running, &Vec::from_iter(images.filter_map(release))) {
        return Ok(Some(format!("kernel {newer} is installed, and {running} is running")));
    } else if host.is_file(REBOOT_FILE.as_ref()) {
        return Ok(Some(format!("{REBOOT_FILE} exists")));
    }
    match host.packages() {
        Ok(manager) => manager.reboot_cause().await,
        Err(_) => Ok(None),
    }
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
