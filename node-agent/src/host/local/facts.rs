//! Reads the host's facts.

use std::fs;

use crate::model::{Facts, Machine, Os};

pub fn read() -> Facts {
    let release = fs::read_to_string("/etc/os-release")
        .or_else(|_| fs::read_to_string("/usr/lib/os-release"));
    let uname = rustix::system::uname();
    let arch = match &*uname.machine().to_string_lossy() {
        "x86_64" => "amd64".to_owned(),
        "aarch64" => "arm64".to_owned(),
        other => other.to_owned(),
    };
    let memory = rustix::system::sysinfo();
    let host = Machine {
        arch,
        kernel: uname.release().to_string_lossy().into_owned(),
        // The pod's own CPU limit must not show here.
        cpus: first_line("/sys/devices/system/cpu/online").map_or(1, |ranges| count_cpus(&ranges)),
        memory_bytes: memory.totalram * u64::from(memory.mem_unit),
    };
    Facts { os: Os::parse(&release.unwrap_or_default()), host, ..Facts::default() }
}

impl Os {
    fn parse(release: &str) -> Self {
        let field = |name: &str| {
            let value =
                release.lines().find_map(|line| line.trim().strip_prefix(name)?.strip_prefix('='));
            value.unwrap_or_default().trim_matches(['"', '\'']).to_owned()
        };
        let (id, like) = (field("ID"), field("ID_LIKE"));
        let family =
            id.split_whitespace().chain(like.split_whitespace()).find_map(|name| match name {
                "debian" | "ubuntu" => Some("debian"),
                "rhel" | "fedora" | "centos" => Some("rhel"),
                _ => None,
            });
        let family = family.unwrap_or(&id).to_owned();
        Self { id, family, version: field("VERSION_ID"), codename: field("VERSION_CODENAME") }
    }
}

pub fn boot_id() -> String {
    first_line("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

pub fn first_line(path: &str) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.lines().next()?.trim().to_owned())
        .filter(|line| !line.is_empty())
}

fn count_cpus(ranges: &str) -> usize {
    let size = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(last.parse::<usize>().ok()?.checked_sub(first.parse().ok()?)? + 1)
    };
    ranges.split(',').filter_map(size).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn derivatives_belong_to_their_family() {
        let rocky = Os::parse("ID_LIKE=\"rhel centos fedora\"\nID=\"rocky\"\nVERSION_ID=\"9.4\"\n");
        assert_eq!(
            (&*rocky.id, &*rocky.family, &*rocky.version, &*rocky.codename),
            ("rocky", "rhel", "9.4", "")
        );
        assert_eq!(Os::parse("ID=ubuntu\nID_LIKE=debian\n").family, "debian");
        assert_eq!(Os::parse("ID=alpine\n").family, "alpine");
    }

    #[test]
    fn cpus_are_counted_across_ranges() {
        assert_eq!(count_cpus("0-3,8,10-11"), 7);
    }
}
