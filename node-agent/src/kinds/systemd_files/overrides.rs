//! Finds the settings of a unit file or drop-in that a later drop-in overrides.

use std::{collections::BTreeMap, fmt::Display};

use hostconfig_crds::reason::Reason;

use super::syntax::{Setting, words};
use crate::model::Problem;

/// A key with one of these prefixes adds to a list, and only an empty value clears that list.
const LISTS: [&str; 41] = [
    "AmbientCapabilities",
    "Assert",
    "BPFProgram",
    "BindPaths",
    "BindReadOnlyPaths",
    "BlockIO",
    "CPUAffinity",
    "CapabilityBoundingSet",
    "Condition",
    "Delegate",
    "DeviceAllow",
    "Directory",
    "DisableControllers",
    "Documentation",
    "Environment",
    "Exec",
    "Extension",
    "IODevice",
    "IORead",
    "IOWrite",
    "IPAddress",
    "ImportCredential",
    "Inaccessible",
    "Listen",
    "LoadCredential",
    "LogExtraFields",
    "LogFilterPatterns",
    "MountImages",
    "NoExecPaths",
    "On",
    "OpenFile",
    "PassEnvironment",
    "Path",
    "Read",
    "Restrict",
    "SetCredential",
    "SocketBind",
    "Supplementary",
    "SystemCall",
    "TemporaryFileSystem",
    "UnsetEnvironment",
];
const OTHER_LISTS: [&str; 12] = [
    "CacheDirectory",
    "ConfigurationDirectory",
    "LogsDirectory",
    "RuntimeDirectory",
    "StateDirectory",
    "RestartForceExitStatus",
    "RestartPreventExitStatus",
    "SuccessExitStatus",
    "SecureBits",
    "Sockets",
    "StandardInputText",
    "Symlinks",
];
/// A drop-in can add to these lists, but can't clear them.
const DEPENDENCIES: [&str; 18] = [
    "After",
    "Before",
    "BindsTo",
    "Conflicts",
    "JoinsNamespaceOf",
    "OnFailure",
    "OnSuccess",
    "PartOf",
    "PropagatesReloadTo",
    "PropagatesStopTo",
    "ReloadPropagatedFrom",
    "Requires",
    "RequiresMountsFor",
    "Requisite",
    "StopPropagatedFrom",
    "Upholds",
    "Wants",
    "WantsMountsFor",
];

/// Returns each overridden setting of `ours`, with the position in `later` of the file that wins.
pub fn overridden(ours: &[Setting], later: &[Vec<Setting>]) -> Vec<(String, usize)> {
    // If our own file assigns the same thing twice, only the last assignment counts.
    let mut wanted = BTreeMap::new();
    for setting in ours.iter().filter(|it| it.section != "Install" && !it.section.starts_with("X-"))
    {
        if setting.value.is_empty() {
            wanted.retain(|(section, key, _), _| {
                (*section, *key) != (&setting.section, &setting.key)
            });
        }
        for (part, value) in parts(setting) {
            wanted.insert((&setting.section, &setting.key, part), value);
        }
    }
    let mut lost = Vec::new();
    for ((section, key, part), value) in wanted {
        let mut winner = None;
        for (at, all) in later.iter().enumerate() {
            for other in all.iter().filter(|it| it.section == *section && it.key == *key) {
                if other.value.is_empty() && !value.is_empty() {
                    winner = Some(at);
                }
                for (_, theirs) in parts(other).into_iter().filter(|(it, _)| *it == part) {
                    winner = (!is_same(&theirs, &value)).then_some(at);
                }
            }
        }
        let variable = if key == "Environment" { part.as_str() } else { "" };
        lost.extend(winner.map(|at| (format!("{key}={variable}"), at)));
    }
    lost
}

/// The message names no value, because the value may come from a Secret.
pub fn override_problem(winner: impl Display, key: &str, ours: impl Display) -> Problem {
    let cause = format!("{winner} overrides {key} of {ours}, because systemd reads it later");
    let advice = "Remove the setting from that file, or declare it in a drop-in whose name sorts after that one.";
    Problem::new(Reason::Overridden, cause).advise(advice)
}

/// Splits an assignment into the things that it sets, each with its value.
fn parts(Setting { key, value, .. }: &Setting) -> Vec<(String, String)> {
    let is_list = OTHER_LISTS.contains(&key.as_str()) || LISTS.iter().any(|it| key.starts_with(it));
    if key == "Environment" {
        let variable =
            |word: &String| word.split_once('=').map(|(a, b)| (a.into(), format!("={b}")));
        words(value).iter().filter_map(variable).collect()
    } else if DEPENDENCIES.contains(&key.as_str()) || key == "Description" || key.starts_with("X-")
    {
        Vec::new()
    } else if is_list && boolean(value).is_none() {
        Vec::from_iter((!value.is_empty()).then(|| (value.clone(), value.clone())))
    } else {
        vec![(String::new(), value.clone())]
    }
}

fn is_same(one: &str, other: &str) -> bool {
    one == other || boolean(one).is_some_and(|it| boolean(other) == Some(it))
}

fn boolean(value: &str) -> Option<bool> {
    match value {
        "1" | "yes" | "true" | "on" => Some(true),
        "0" | "no" | "false" | "off" => Some(false),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::{super::syntax::settings, overridden};

    #[test]
    fn another_value_or_a_reset_overrides_and_an_addition_does_not() {
        let read = |text: &str| settings(&format!("[Service]\n{text}"));
        let ours =
            read("Nice=1\nPrivateTmp=yes\nEnvironment=A=1 B=2\nExecStart=\nExecStart=/a\nAfter=a");
        for (theirs, lost) in [
            ("Nice=1\nPrivateTmp=true\nEnvironment=C=3\nExecStart=/b\nAfter=", ""),
            ("ExecStart=\nExecStart=/a", ""),
            ("Nice=2", "Nice="),
            ("Environment='B=3 4'", "Environment=B"),
            ("ExecStart=\nExecStart=/b", "ExecStart="),
        ] {
            let found = overridden(&ours, &[read(theirs)]);
            assert_eq!(String::from_iter(found.into_iter().map(|it| it.0)), lost, "{theirs}");
        }
    }
}
