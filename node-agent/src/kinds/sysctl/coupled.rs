//! The keys that the kernel overwrites when another key changes.

use std::collections::BTreeMap;

use super::spelling::{dotted, live_path, normal_value};
use crate::host::Host;

pub const IP_FORWARD: &str = "net.ipv4.ip_forward";
/// The kernel turns this key off when forwarding is turned on, and the other way round.
const REDIRECTS: &str = "net.ipv4.conf.all.accept_redirects";
/// Each row has a key, a directory and a setting. Changing the key overwrites that setting for every
/// interface in the directory.
const FOR_ALL_INTERFACES: [(&str, &str, &str); 4] = [
    (IP_FORWARD, "net.ipv4.conf", "forwarding"),
    ("net.ipv4.conf.all.forwarding", "net.ipv4.conf", "forwarding"),
    ("net.ipv6.conf.all.forwarding", "net.ipv6.conf", "forwarding"),
    ("net.ipv6.conf.all.disable_ipv6", "net.ipv6.conf", "disable_ipv6"),
];

/// Returns the keys whose change overwrites the key `name`.
pub fn overwriters(name: &str) -> impl Iterator<Item = &'static str> {
    let overwrites = move |(_, directory, setting): &(&str, &str, &str)| {
        let interface = name.strip_prefix(directory).and_then(|it| it.strip_suffix(setting));
        interface.is_some_and(|it| it != ".all.")
            || (name == REDIRECTS && REDIRECTS.starts_with(directory))
    };
    FOR_ALL_INTERFACES.into_iter().filter(overwrites).map(|(key, ..)| key)
}

/// Returns the live values that would be lost if the key `name` were changed and then set back to `value`.
pub fn at_risk(host: &dyn Host, name: &str, value: &str) -> BTreeMap<String, String> {
    let Some((_, directory, setting)) = FOR_ALL_INTERFACES.iter().find(|it| it.0 == name) else {
        return BTreeMap::new();
    };
    let read =
        |key: String| host.lossy_text(&live_path(&key)).ok().map(|it| (key, normal_value(&it)));
    let keys = host.list(&live_path(directory)).filter_map(|interface| {
        Some(dotted(interface.join(setting).to_str()?.strip_prefix("/proc/sys/")?))
    });
    let redirects = REDIRECTS.starts_with(directory).then(|| REDIRECTS.to_owned());
    keys.filter_map(read)
        .filter(|(_, live)| live != value)
        .chain(redirects.and_then(read))
        .collect()
}

/// Whether a file that is named after this key sorts before that of `ip_forward`, which would then
/// overwrite the key at boot.
pub fn is_set_too_early(name: &str) -> bool {
    name != REDIRECTS && overwriters(name).any(|key| key == IP_FORWARD)
}
