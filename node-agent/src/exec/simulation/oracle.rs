//! What the host must be like. These checks read the fake host and the revisions, and never the agent.

use std::{collections::BTreeMap, path::Path};

use serde_json::{Value, json};

use crate::host::fake::Machine;

/// The arguments that a trial boot adds. They stay on the command line until the next boot.
const TRIAL_ARGUMENTS: [&str; 3] = ["panic=10", "rd.shell=0", "rd.emergency=reboot"];
/// In these files, a line that is removed and put back may come in another place.
const TABLES: [&str; 7] = [
    "/etc/fstab",
    "/etc/group",
    "/etc/gshadow",
    "/etc/passwd",
    "/etc/shadow",
    "/proc/self/mountinfo",
    "/proc/swaps",
];

/// A description of each file, directory, package and unit of the host.
pub type Snapshot = BTreeMap<String, String>;

pub fn list<'a>(revision: &'a Value, name: &str) -> impl Iterator<Item = &'a Value> {
    revision[name].as_array().into_iter().flatten()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// Leaves out the directories of homes, because Revert and rollback keep them.
pub fn snapshot(machine: &Machine) -> Snapshot {
    let mut all = Snapshot::new();
    let directories = machine.directories.iter().filter(|it| !it.starts_with("/home"));
    for path in machine.files.keys().chain(directories) {
        let (name, found) = (path.to_str().unwrap(), machine.find(path).unwrap());
        let mut parts = vec![machine.text(name)];
        if name == "/proc/cmdline" {
            parts =
                parts[0].split_whitespace().filter(|it| !TRIAL_ARGUMENTS.contains(it)).collect();
        } else if TABLES.contains(&name) {
            parts = parts[0].lines().collect();
        }
        parts.sort_unstable();
        let attributes = (found.uid, found.gid, machine.immutable.contains(path));
        all.insert(name.to_owned(), format!("{parts:?} {:o} {attributes:?}", found.mode));
    }
    all.extend(machine.packages.iter().map(|it| (format!("package {}", it.0), it.1.clone())));
    let services = machine.units.iter().filter(|(name, _)| name.ends_with(".service"));
    all.extend(services.map(|(name, unit)| (name.clone(), unit.since.is_some().to_string())));
    all
}

/// Returns a line for each thing that differs.
pub fn differences(found: &Snapshot, wanted: &Snapshot) -> String {
    let names = found.keys().chain(wanted.keys().filter(|it| !found.contains_key(*it)));
    let differing = names.filter(|name| found.get(*name) != wanted.get(*name));
    let show = |all: &Snapshot, name: &str| all.get(name).cloned().unwrap_or("missing".to_owned());
    differing.map(|it| format!("{it} is {}, not {}\n", show(found, it), show(wanted, it))).collect()
}

/// Whether both revisions have a resource of one name, and give one of its fields different values.
pub fn disagree(one: &Value, other: &Value) -> bool {
    let clash = |ours: &Value, theirs: &Value| {
        let key = if ours["name"].is_null() { "path" } else { "name" };
        let is_united = |field: &str| ["restartOn", "sshKeys"].contains(&field);
        let mut fields = ours.as_object().unwrap().iter().filter(|it| !is_united(it.0));
        ours[key] == theirs[key]
            && fields.any(|(field, value)| theirs.get(field).is_some_and(|it| it != value))
    };
    let mut lists = one.as_object().unwrap().keys().filter(|it| *it != "scripts");
    lists.any(|name| list(one, name).any(|ours| list(other, name).any(|it| clash(ours, it))))
}

/// Asserts that the host has all that the revision declares, now and for its next boot.
pub fn assert_holds(machine: &Machine, revision: &Value) {
    for (name, value) in revision.as_object().unwrap() {
        for resource in value.as_array().into_iter().flatten() {
            let holds = holds(machine, name, resource, revision);
            assert!(holds, "Ready, but the host lacks this of {name}: {resource}");
        }
    }
    for set in revision["updates"]["sets"].as_object().into_iter().flat_map(|it| it.values()) {
        assert!(
            machine.packages["kernel"].as_str() >= text(&set["kernel"]),
            "Ready, but not patched"
        );
        assert_eq!(machine.find("/run/reboot-required".as_ref()), None, "Ready, but not rebooted");
    }
}

fn holds(machine: &Machine, list_name: &str, resource: &Value, revision: &Value) -> bool {
    let [name, path] = ["name", "path"].map(|it| resource[it].as_str().unwrap_or_default());
    // A field that the resource leaves out may have any value.
    let is = |field: &str, found: Value| resource.get(field).is_none_or(|it| *it == found);
    let has_words = |file: &str, words: &[&str]| {
        machine
            .rows(file)
            .iter()
            .any(|row| words.iter().all(|word| row.iter().any(|it| it == word)))
    };
    let has_text = |file: &str, field: &str| machine.text(file).contains(text(&resource[field]));
    match list_name {
        "caCertificates" => has_text("/etc/ssl/certs/ca-certificates.crt", "content"),
        "repositories" => has_text(&format!("/etc/apt/sources.list.d/{name}.sources"), "url"),
        "packages" => machine.packages.get(name).is_some_and(|it| is("version", json!(it))),
        "kernelModules" => {
            let size = machine.text(&format!("/sys/module/{name}/parameters/size"));
            is("options", json!(format!("size={size}")))
                && has_text(&format!("/etc/modprobe.d/hostconfig-{name}.conf"), "options")
                && has_words(&format!("/etc/modules-load.d/hostconfig-{name}.conf"), &[name])
        }
        "mounts" => ["/proc/self/mountinfo", "/etc/fstab"].iter().all(|file| {
            let line = machine.text(file).lines().find(|it| it.contains(&format!(" {path} ")));
            line.is_some_and(|it| it.contains(text(&resource["options"][0])))
        }),
        "groups" => {
            machine.account("group", name).is_some_and(|it| is("gid", it[2].parse().unwrap()))
        }
        "users" => {
            let keys = machine.text(&format!("/home/{name}/.ssh/authorized_keys"));
            let members = |group| machine.account("group", text(group)).unwrap().remove(3);
            machine.account("passwd", name).is_some_and(|it| is("shell", json!(it[6])))
                && list(resource, "groups").all(|it| members(it).split(',').any(|it| it == name))
                && list(resource, "sshKeys").all(|key| keys.lines().any(|it| it == key))
        }
        "files" if let Some((directory, ending)) = path.split_once("/*") => {
            let all = machine.entries(directory.as_ref());
            let matches = all.filter(|it| it.to_string_lossy().ends_with(ending));
            matches.filter_map(|it| machine.find(it)).all(|found| {
                is("state", json!("Present"))
                    && is("mode", json!(format!("{:04o}", found.mode)))
                    && is("owner", json!(found.uid.to_string()))
            })
        }
        "files" => {
            let map = resource["contentFrom"]["configMapRef"]["name"].as_str();
            let sources = revision["configMaps"].as_object().into_iter().flatten();
            let mut entries = sources.filter_map(|(key, it)| Some((key.strip_prefix(map?)?, it)));
            let uid = resource["owner"].as_str().map(|it| machine.account("passwd", it).unwrap());
            machine.find(Path::new(path)).is_some_and(|found| {
                is("mode", json!(format!("{:04o}", found.mode)))
                    && uid.is_none_or(|it| it[2] == found.uid.to_string())
            }) && is("content", json!(machine.text(path)))
                && entries
                    .all(|(entry, content)| machine.text(&format!("{path}{entry}")) == content)
        }
        "fileEdits" if resource["merge"]["format"] == "JSON" => {
            let [found, wanted] = [machine.text(path), text(&resource["merge"]["content"])]
                .map(|it| serde_json::from_str::<Value>(it).unwrap());
            wanted.as_object().unwrap().iter().all(|(key, value)| found[key] == *value)
        }
        "fileEdits" => {
            let all =
                [&resource["line"]["value"], &resource["block"], &resource["merge"]["content"]];
            let mut wanted = all.into_iter().find_map(Value::as_str).unwrap().lines();
            wanted.all(|line| machine.text(path).lines().any(|it| it == line))
        }
        "sysctls" => {
            let live = machine.text(&format!("/proc/sys/{}", name.replace('.', "/"))).trim();
            let at_boot = machine.joined_texts("/etc/sysctl.d").replace(' ', "");
            is("value", json!(live)) && at_boot.contains(&format!("{name}={live}\n"))
        }
        "swap" => {
            let size = machine.find(Path::new(path)).map_or(0, |it| it.size >> 20);
            is("size", json!(format!("{size}Mi")))
                && has_words("/proc/swaps", &[path])
                && has_words("/etc/fstab", &[path, "swap"])
        }
        "kernelArguments" => ["/proc/cmdline", "/boot/grub/grub.cfg"].iter().all(|file| {
            list(resource, "present").all(|it| has_words(file, &[text(it)]))
                && !list(resource, "absent").any(|it| has_words(file, &[text(it)]))
        }),
        "scripts" => resource["check"].as_str().is_none_or(|check| {
            machine.find(check.strip_prefix("test ").unwrap().as_ref()).is_some()
        }),
        "services" => {
            let unit = &machine.units[&format!("{name}.service")];
            let has_read = |trigger: &Value| {
                let file = Path::new(text(&trigger["file"]));
                unit.read.get(file) == machine.files.get(file)
            };
            is("state", json!(if unit.since.is_some() { "Running" } else { "Stopped" }))
                && list(resource, "restartOn").all(has_read)
        }
        "healthChecks" => true,
        _ => panic!("the oracle knows no {list_name}"),
    }
}
