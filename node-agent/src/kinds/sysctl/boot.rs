//! Works out the value that systemd-sysctl gives a key at boot, by the rules of sysctl.d(5).

use std::path::{Path, PathBuf};

use hostconfig_crds::reason::Reason;
use wildmatch::WildMatch;

use super::spelling::{dotted, normal_value};
use crate::{
    host::{Host, drop_ins},
    model::Problem,
};

/// /run is left out, because a boot empties it.
pub const DIRECTORIES: [&str; 4] =
    ["/etc/sysctl.d", "/usr/local/lib/sysctl.d", "/usr/lib/sysctl.d", "/lib/sysctl.d"];
const MODULE_LISTS: [&str; 3] =
    ["/etc/modules-load.d", "/usr/lib/modules-load.d", "/lib/modules-load.d"];
pub const OUR_PREFIX: &str = "zz-hostconfig-";
/// These two keys are the same value in the kernel.
const SYNONYMS: [&str; 2] = ["net.ipv4.ip_forward", "net.ipv4.conf.all.forwarding"];
/// Keys that exist only once a module is loaded, which is usually after systemd-sysctl has run.
const MODULES: [(&str, &str); 7] = [
    ("net.bridge.", "br_netfilter"),
    ("net.netfilter.nf_conntrack_", "nf_conntrack"),
    ("net.nf_conntrack_max", "nf_conntrack"),
    ("net.ipv4.vs.", "ip_vs"),
    ("net.sctp.", "sctp"),
    ("net.mpls.", "mpls_router"),
    ("sunrpc.", "sunrpc"),
];

/// A line in someone else's file that sets the key.
pub struct Assignment {
    pub file: PathBuf,
    pub value: String,
    /// The line wins even if our own file exists.
    pub beats_ours: bool,
}

/// Returns the line that decides the key if our own file, `ours`, is ignored. Each file that is read
/// is added to `read`.
pub fn assignment(
    host: &dyn Host,
    name: &str,
    ours: &Path,
    read: &mut Vec<PathBuf>,
) -> Option<Assignment> {
    let is_same = |key: &str| key == name || (SYNONYMS.contains(&key) && SYNONYMS.contains(&name));
    let (mut named, mut matched, mut is_excluded) = (None, None, false);
    for file in drop_ins::in_order(host, &DIRECTORIES) {
        // Each of our files has only the key that it is named after.
        if file.file_name().is_some_and(|it| it.to_string_lossy().starts_with(OUR_PREFIX)) {
            continue;
        }
        let is_later = file.file_name() > ours.file_name();
        for line in host.lossy_text(&file).unwrap_or_default().lines().map(str::trim) {
            let (key, value) = line.split_once('=').map_or((line, None), |it| (it.0, Some(it.1)));
            let key = dotted(key.trim().trim_start_matches('-'));
            let found = |value, beats_ours| {
                Some(Assignment { file: file.clone(), value: normal_value(value), beats_ours })
            };
            match value {
                _ if line.starts_with(['#', ';']) => {}
                Some(value) if is_same(&key) => named = found(value, is_later),
                Some(value) if is_glob_for(&key, name) => matched = found(value, false),
                // `-key` excludes the key from every glob, and cancels the earlier lines that set it.
                None if line.starts_with('-') && key == name => (named, is_excluded) = (None, true),
                _ => {}
            }
        }
        read.push(file);
    }
    if is_excluded { named } else { named.or(matched) }
}

fn is_glob_for(glob: &str, name: &str) -> bool {
    glob.contains(['*', '?'])
        && glob.split('.').count() == name.split('.').count()
        && glob.split('.').zip(name.split('.')).all(|(glob, it)| WildMatch::new(glob).matches(it))
}

/// Returns the module that provides the key, if that module may have to be loaded.
pub fn module_of(name: &str) -> Option<&'static str> {
    MODULES.iter().find(|(start, _)| name.starts_with(start)).map(|(_, module)| *module)
}

/// Whether the module is loaded now, and no list apart from `ours` loads it at boot.
pub fn is_loaded_late(host: &dyn Host, module: &str, ours: &Path) -> bool {
    let lists_it = |file: &PathBuf| {
        let text = host.lossy_text(file).unwrap_or_default();
        text.lines().any(|it| it.trim().replace('-', "_") == module)
    };
    // The list that we wrote for another key doesn't count, because it is removed with that key.
    let is_others = |file: &&PathBuf| {
        *file != ours && !file.to_string_lossy().contains(&format!("/{OUR_PREFIX}"))
    };
    host.stat(format!("/sys/module/{module}/initstate").as_ref()).is_some()
        && !drop_ins::in_order(host, &MODULE_LISTS).iter().filter(is_others).any(lists_it)
}

/// Returns the reason why the next boot would not set the key. `rival` is a line that sets another value.
pub fn obstacle(host: &dyn Host, name: &str, rival: Option<&Assignment>) -> Option<Problem> {
    if drop_ins::is_unit_masked(host, "systemd-sysctl.service") {
        let cause = format!("systemd-sysctl.service is masked, so nothing sets {name} at boot");
        let advice = "Run `systemctl unmask systemd-sysctl`.";
        return Some(Problem::new(Reason::NotInEffect, cause).advise(advice));
    }
    let Assignment { file, value, .. } = rival.filter(|it| it.beats_ours)?;
    let cause = format!(
        "{} sets {name} to {value:?} at boot, and wins over our file by name order",
        file.display()
    );
    let advice = "Remove that line, as with a fileEdit.";
    Some(Problem::new(Reason::Overridden, cause).advise(advice))
}
