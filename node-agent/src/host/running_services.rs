//! The services that have processes on the host, and which of them still use a file that an upgrade has replaced.

use std::collections::{BTreeMap, BTreeSet};

use super::{discovery::process, interface::Host};

/// The name under which systemd itself is listed.
pub const INIT: &str = "systemd";
/// Packages keep their programs and libraries here.
const PACKAGED: [&str; 4] = ["/usr/", "/lib", "/bin/", "/sbin/"];

/// The services that are meant to run all the time, and to start again at boot.
pub async fn permanent(host: &dyn Host) -> BTreeSet<String> {
    let mut all = BTreeSet::new();
    for name in processes(host).into_keys().filter(|name| name != INIT) {
        if let Ok(unit) = host.unit(&name).await
            && unit.is_active()
            && unit.unit_file_state == "enabled"
            // A unit that is enabled only under an alias is started on demand.
            && !(unit.wanted_by.is_empty() && unit.required_by.is_empty())
            && host.details(&unit).await.is_ok_and(|it| it.kind != "oneshot")
        {
            all.insert(name);
        }
    }
    all
}

/// The services with a process that runs code from a deleted file. Jobs that end by themselves are left out.
pub async fn stale(host: &dyn Host) -> BTreeSet<String> {
    let mut all = BTreeSet::new();
    for (name, ids) in processes(host) {
        if !ids.iter().any(|id| process::read(host, *id, "maps").lines().any(is_replaced_code)) {
            continue;
        }
        if name == INIT
            || host
                .unit(&name)
                .await
                .is_ok_and(|it| it.is_active() && it.unit_file_state != "transient")
        {
            all.insert(name);
        }
    }
    all
}

/// The processes of containers and of users' sessions are left out.
fn processes(host: &dyn Host) -> BTreeMap<String, Vec<u32>> {
    let mut all = BTreeMap::<String, Vec<u32>>::new();
    for id in process::ids(host) {
        let cgroups = process::read(host, id, "cgroup");
        let service = if id == 1 { Some(INIT) } else { process::services_in(&cgroups).next() };
        let is_foreign = || {
            ["kubepods", "/user.slice/"].iter().any(|it| cgroups.contains(it))
                || process::is_in_container(host, id)
        };
        if let Some(service) = service.filter(|_| !is_foreign()) {
            all.entry(service.to_owned()).or_default().push(id);
        }
    }
    all
}

/// Takes a line of `/proc/PID/maps`.
fn is_replaced_code(line: &str) -> bool {
    let Some(line) = line.strip_suffix(" (deleted)") else { return false };
    let is_executable = line.split(' ').nth(1).is_some_and(|access| access.contains('x'));
    let path = line.find('/').map_or("", |start| &line[start..]);
    is_executable
        && PACKAGED.iter().any(|it| path.starts_with(it))
        && !path.starts_with("/usr/local/")
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_deleted_code_of_a_package_counts() {
        for (access, path, expected) in [
            ("r-xp", "/usr/lib/libssl.so.3 (deleted)", true),
            ("r-xp", "/lib64/libc.so.6;65f1 (deleted)", true),
            ("r-xp", "/usr/lib/libssl.so.3", false),
            ("r--p", "/usr/lib/locale/locale-archive (deleted)", false),
            ("r-xp", "/memfd:jit (deleted)", false),
            ("r-xp", "/tmp/jna1.so (deleted)", false),
            ("r-xp", "/usr/local/bin/k3s (deleted)", false),
        ] {
            let line = format!("7f00-7f01 {access} 00000000 08:01 42        {path}");
            assert_eq!(super::is_replaced_code(&line), expected, "{line}");
        }
    }
}
