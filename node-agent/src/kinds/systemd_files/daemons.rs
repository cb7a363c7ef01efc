//! Checks that no later drop-in overrides what we have set for one of systemd's daemons, such as journald.

use std::path::{Path, PathBuf};

use hostconfig_crds::{
    reason::Reason,
    reference::{Kind, ResourceId},
};

use super::{
    overrides::{overridden, override_problem},
    syntax::{read_settings, settings},
};
use crate::{
    host::drop_ins,
    kinds::contract::{Cx, Watch},
    model::Problem,
};

const DIRECTORIES: [&str; 4] =
    ["/etc/systemd", "/run/systemd", "/usr/local/lib/systemd", "/usr/lib/systemd"];

/// Each assignment of one of these keys adds to the earlier ones.
const LISTS: [&str; 11] = [
    "DNS",
    "DNSStubListenerExtra",
    "DefaultEnvironment",
    "Domains",
    "FallbackDNS",
    "FallbackNTP",
    "KillExcludeUsers",
    "KillOnlyUsers",
    "ManagerEnvironment",
    "NTP",
    "SuspendState",
];

/// Returns the main file's name, such as `journald.conf`, for that file and for each of its drop-ins.
fn main_file_name(path: &Path) -> Option<&str> {
    let first = path.strip_prefix(DIRECTORIES[0]).ok()?.iter().next()?.to_str()?;
    Some(first.strip_suffix(".d").unwrap_or(first)).filter(|name| name.ends_with(".conf"))
}

pub fn is_daemon_file(path: &Path) -> bool {
    main_file_name(path).is_some()
}

fn has_comment(value: &str) -> bool {
    !value.contains(['"', '\'']) && value.split_whitespace().any(|it| it.starts_with(['#', ';']))
}

/// Fails unless the daemon uses every setting in `text`, which is all or part of the file at `path`.
/// A config may override its own settings.
pub fn expect_in_effect(cx: &mut Cx<'_>, path: &Path, text: &str) -> Result<(), Problem> {
    let Some(name) = main_file_name(path) else { return Ok(()) };
    let directories = DIRECTORIES.map(|it| PathBuf::from(format!("{it}/{name}.d")));
    cx.watches.push(Watch::Directory(directories[0].clone()));
    let mut later = drop_ins::in_order(cx.host, &directories);
    if path.starts_with(&directories[0]) {
        later.retain(|it| it.file_name() > path.file_name());
    }
    let read = |path: &Path| read_settings(cx.host, path);
    let (declared, mut ours) = (settings(text), read(path));
    if let Some(setting) = declared.iter().find(|it| has_comment(&it.value)) {
        let cause = format!(
            "systemd takes the comment after {}= in {} for part of the value",
            setting.key,
            path.display()
        );
        let advice = "Put the comment on a line of its own.";
        return Err(Problem::new(Reason::NotInEffect, cause).advise(advice));
    }
    ours.retain(|it| {
        !LISTS.contains(&it.key.as_str()) && declared.iter().any(|other| other.key == it.key)
    });
    let is_foreign = |path: &Path| {
        let id = ResourceId::new(Kind::File, path.to_string_lossy());
        cx.records().ledger.claim(cx.config, &id).is_none()
    };
    let mut lost = overridden(&ours, &Vec::from_iter(later.iter().map(|it| read(it)))).into_iter();
    let Some((key, at)) = lost.find(|(_, at)| is_foreign(&later[*at])) else { return Ok(()) };
    Err(override_problem(later[at].display(), &key, path.display()))
}
