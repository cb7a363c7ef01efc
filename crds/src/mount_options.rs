//! The options that a mount with no `source` can have, and where they would harm a node.

use std::path::Path;

/// The options that exclude each other, in groups. Each group is named after its first option, and the
/// kernel shows nothing for its last.
pub const FLAGS: [&[&str]; 6] = [
    &["ro", "rw"],
    &["nosuid", "suid"],
    &["nodev", "dev"],
    &["noexec", "exec"],
    &["noatime", "relatime", "strictatime"],
    &["nodiratime", "diratime"],
];
/// The names of the values of `hidepid`, with their numbers.
pub const HIDEPID: [(&str, &str); 4] =
    [("off", "0"), ("noaccess", "1"), ("invisible", "2"), ("ptraceable", "4")];

/// Where kubelet, the runtime and etcd keep their data, and the programs of containers.
const NODE_DATA: &str = "/var/lib/containerd /var/lib/containers /var/lib/docker /var/lib/etcd \
    /var/lib/k0s /var/lib/kubelet /var/lib/rancher";
/// For each option, the other paths that must not have it.
const HARMED: [(&str, &str); 5] = [
    (
        "ro",
        "/ /dev /dev/pts /dev/shm /etc /etc/cni /etc/kubernetes /opt/cni/bin /proc /run /run/containerd \
         /run/crio /sys /sys/fs/bpf /sys/fs/cgroup /tmp /usr /var /var/lib /var/lib/cni /var/lib/hostconfig \
         /var/log /var/log/containers /var/log/pods /var/tmp",
    ),
    (
        "noexec",
        "/ /etc /opt/cni/bin /usr /usr/bin /usr/lib /usr/libexec /usr/local/bin /usr/local/sbin /usr/sbin \
         /var /var/lib /var/lib/dpkg",
    ),
    ("nosuid", "/ /usr /usr/bin /usr/lib /usr/libexec /usr/sbin"),
    ("nodev", "/dev /dev/pts"),
    ("size", "/dev /run"),
];

/// Returns the name of what an option sets. Two options of one name exclude each other.
pub fn setting_of(option: &str) -> &str {
    match FLAGS.iter().find(|group| group.contains(&option)) {
        Some(group) => group[0],
        None => key(option),
    }
}

fn key(option: &str) -> &str {
    option.split('=').next().unwrap_or(option)
}

/// Parses the value of `size`. A percentage is of `memory`, which is in bytes.
pub fn size_in_bytes(value: &str, memory: u64) -> Option<u64> {
    let (digits, unit) =
        value.split_at(value.find(|it: char| !it.is_ascii_digit()).unwrap_or(value.len()));
    let number: u64 = digits.parse().ok()?;
    match &*unit.to_lowercase() {
        "%" => Some(number.checked_mul(memory)? / 100),
        "" => Some(number),
        "k" => number.checked_mul(1 << 10),
        "m" => number.checked_mul(1 << 20),
        "g" => number.checked_mul(1 << 30),
        _ => None,
    }
}

/// Checks one option, or several that are separated by commas. Only those are accepted that the agent can
/// change on a live mount, read back, and take back.
pub fn check(text: &str) -> Result<(), String> {
    let is_known = |option: &&str| match option.split_once('=') {
        Some((_, value)) if value.len() > 1 && value.starts_with(['0', '+']) => false,
        Some(("hidepid", value)) => HIDEPID.iter().any(|it| value == it.0 || value == it.1),
        Some(("gid", value)) => value.parse::<u32>().is_ok(),
        Some(("size", value)) => size_in_bytes(value, 100).is_some_and(|it| it > 0),
        _ => FLAGS.iter().any(|group| group.contains(option)),
    };
    let Some(option) = text.split(',').find(|it| !is_known(it)) else { return Ok(()) };
    Err(format!(
        "{option:?} can't be set without `source`; add `source` and `type`, or choose from {}, \
         hidepid=0|1|2|4, gid=NUMBER and size=SIZE",
        FLAGS.concat().join(", ")
    ))
}

/// Whether the option would keep containers from writing or running their files.
pub fn harms_node_data(option: &str) -> bool {
    matches!(option, "ro" | "noexec")
}

/// Returns the paths that a node needs without this option.
pub fn harmed_paths(option: &str) -> impl Iterator<Item = &Path> {
    let own = HARMED.iter().filter(move |it| it.0 == key(option)).map(|it| it.1);
    let data = harms_node_data(option).then_some(NODE_DATA);
    own.chain(data).flat_map(str::split_whitespace).map(Path::new)
}

/// Fails if the option does harm at this mount point on every host.
pub fn check_harmless(option: &str, point: &str) -> Result<(), String> {
    let path = Path::new(point);
    let is_node_data = NODE_DATA.split_whitespace().any(|it| path.starts_with(it));
    if harmed_paths(option).any(|it| it == path) || (is_node_data && harms_node_data(option)) {
        return Err(format!("{option} on {point} would harm the node; remove it"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_option_is_refused_if_it_is_unknown_or_does_harm() {
        assert_eq!(check("nodev,hidepid=invisible,gid=27,size=10%,size=1G"), Ok(()));
        for option in ["", "bind", "remount", "hidepid=3", "gid=adm", "size=0", "size=1x", "ro=1"] {
            assert!(check(option).is_err(), "{option}");
        }
        for (option, point) in [("ro", "/"), ("noexec", "/usr"), ("ro", "/var/lib/kubelet/pods")] {
            assert!(check_harmless(option, point).is_err(), "{option} {point}");
        }
        for (option, point) in [("noatime", "/"), ("noexec", "/tmp"), ("nodev", "/var")] {
            assert_eq!(check_harmless(option, point), Ok(()));
        }
    }
}
