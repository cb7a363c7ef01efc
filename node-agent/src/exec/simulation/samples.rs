//! A sample resource of every kind, from which the seeded tests build their revisions.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::{host::fake::Machine, model::Facts, packages::AptRepositories};

/// The owner in the names of the resources that several configs declare.
pub const SHARED: &str = "shared";
const OWNERS: [&str; 6] = ["a", "b", "c", "old", "new", SHARED];
const EDITED: &str = "/etc/edited.conf";
const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";
const CERTIFICATES: [&str; 2] = [
    "-----BEGIN CERTIFICATE-----
MIHAMHQCAQEwBQYDK2VwMAwxCjAIBgNVBAMMATEwIBcNMjcwMTA0MTMwMTU1WhgP
MjEyNjEyMTExMzAxNTVaMAwxCjAIBgNVBAMMATEwKjAFBgMrZXADIQBUaiDABi5/
6gr6zMeomp1Q32/mcmLg8JoajFgenPz9NzAFBgMrZXADQQALI8oIZWWNPKLyClJ4
WrWTxLYAymwa1ZqRSqOCLRb3/PIz7QTr+A4f6axQDwfbpySCcYMy5lSOq9Wr7AgB
yhcF
-----END CERTIFICATE-----
",
    "-----BEGIN CERTIFICATE-----
MIHAMHQCAQIwBQYDK2VwMAwxCjAIBgNVBAMMATIwIBcNMjcwMTA0MTMwMTU1WhgP
MjEyNjEyMTExMzAxNTVaMAwxCjAIBgNVBAMMATIwKjAFBgMrZXADIQAO22f29QXN
qByeh1SgIuuEJIJGmQFSFAvu0C5OzV7zpjAFBgMrZXADQQBC/5TSvVKb4ko3ck/7
dJ56ffakeP2iG4joMZUs2PYIPl5r3CZTmqWLGMHBllZh5ZNvTPSbdWHUY582ngDg
ARoB
-----END CERTIFICATE-----
",
];

pub struct Sample {
    pub name: &'static str,
    /// Each kind that the sample is made of, with a phrase from an action that only that kind takes.
    pub kinds: &'static [(&'static str, &'static str)],
    /// The fields that a config may leave to another config.
    pub optional: &'static [&'static str],
    /// Returns a part of a revision. The owner is in the resource's name, and the version in its value.
    pub declare: fn(owner: &str, version: u32) -> Value,
}

pub const SAMPLES: &[Sample] = &[
    Sample {
        name: "certificate",
        kinds: &[("caCertificate", "update-ca-certificates")],
        optional: &[],
        declare: |owner, version| json!({"caCertificates": [{"name": owner, "content": CERTIFICATES[version as usize % 2]}]}),
    },
    Sample {
        name: "repository",
        kinds: &[("repository", "/etc/apt/sources.list.d/")],
        optional: &[],
        declare: |owner, version| {
            let url = format!("http://repo.test/{owner}/{version}");
            json!({"repositories": [{"name": owner, "url": url}]})
        },
    },
    Sample {
        name: "package",
        kinds: &[("package", "install app-")],
        optional: &["version"],
        declare: |owner, version| json!({"packages": [{"name": format!("app-{owner}"), "version": version.to_string()}]}),
    },
    Sample {
        name: "module",
        kinds: &[("kernelModule", "\"modprobe\"")],
        optional: &[],
        declare: |owner, version| {
            let (name, options) = (format!("mod_{owner}"), format!("size={version}"));
            json!({"kernelModules": [{"name": name, "options": options}]})
        },
    },
    Sample {
        name: "mount",
        kinds: &[("mount", "\"mount\"")],
        optional: &[],
        declare: |owner, version| {
            let (path, size) = (format!("/mnt/{owner}"), format!("size={version}m"));
            json!({"mounts": [{"path": path, "source": "tmpfs", "type": "tmpfs", "options": [size]}]})
        },
    },
    Sample {
        name: "group",
        kinds: &[("group", "groupadd")],
        optional: &["gid"],
        declare: |owner, version| {
            let gid = 2000 + 10 * u32::from(owner.as_bytes()[0]) + version;
            json!({"groups": [{"name": format!("group-{owner}"), "gid": gid}]})
        },
    },
    Sample {
        name: "user",
        kinds: &[("user", "useradd"), ("user", "write-keys")],
        optional: &["shell", "groups", "sshKeys"],
        declare: |owner, version| {
            let (name, key) = (format!("user-{owner}"), format!("{KEY}{version}"));
            let shell = ["/bin/sh", "/bin/bash"][version as usize % 2];
            json!({"users": [{"name": name, "shell": shell, "groups": ["adm"], "sshKeys": [key]}]})
        },
    },
    Sample {
        name: "file",
        kinds: &[("file", "/srv/file-")],
        optional: &["content", "mode"],
        declare: |owner, version| {
            let (path, mode) = (format!("/srv/file-{owner}"), format!("06{version}0"));
            json!({"files": [{"path": path, "content": version.to_string(), "mode": mode}]})
        },
    },
    Sample {
        name: "tree",
        kinds: &[("tree", "/srv/tree-")],
        optional: &["mode"],
        declare: |owner, version| {
            let (path, map) = (format!("/srv/tree-{owner}"), format!("{owner}-{version}"));
            let from = json!({"configMapRef": {"name": map}});
            json!({
                "files": [{"path": path, "type": "Directory", "contentFrom": from, "mode": "0750"}],
                "configMaps": {format!("{map}/all"): map, format!("{map}/only-{version}"): "x"},
            })
        },
    },
    Sample {
        name: "glob",
        kinds: &[("glob", "/srv/glob-")],
        optional: &["owner"],
        declare: |owner, version| {
            let (all, old) =
                (format!("/srv/glob-{owner}/*.conf"), format!("/srv/glob-{owner}/*.{version}"));
            json!({"files": [
                {"path": all, "glob": true, "mode": format!("06{version}0"), "owner": "7"},
                {"path": old, "glob": true, "state": "Absent"},
            ]})
        },
    },
    Sample {
        name: "line",
        kinds: &[("fileEdit", EDITED)],
        optional: &[],
        declare: |owner, version| {
            let line =
                json!({"match": format!("^{owner}="), "value": format!("{owner}={version}")});
            json!({"fileEdits": [{"name": format!("line-{owner}"), "path": EDITED, "line": line}]})
        },
    },
    Sample {
        name: "block",
        kinds: &[],
        optional: &[],
        declare: |owner, version| {
            let (name, block) = (format!("block-{owner}"), format!("block {owner} {version}"));
            json!({"fileEdits": [{"name": name, "path": EDITED, "block": block}]})
        },
    },
    Sample {
        name: "merge",
        kinds: &[("fileEdit", "/etc/edited.json")],
        optional: &[],
        declare: |owner, version| {
            let merge = json!({"format": "JSON", "content": json!({owner: version}).to_string()});
            let name = format!("merge-{owner}");
            json!({"fileEdits": [{"name": name, "path": "/etc/edited.json", "merge": merge}]})
        },
    },
    Sample {
        name: "setting",
        kinds: &[("fileEdit", "/etc/edited.ini")],
        optional: &[],
        declare: |owner, version| {
            let merge = json!({"format": "INI", "content": format!("[main]\n{owner}={version}")});
            let name = format!("setting-{owner}");
            json!({"fileEdits": [{"name": name, "path": "/etc/edited.ini", "merge": merge}]})
        },
    },
    Sample {
        name: "sysctl",
        kinds: &[("sysctl", "/proc/sys/vm/")],
        optional: &[],
        declare: |owner, version| json!({"sysctls": [{"name": format!("vm.{owner}"), "value": version.to_string()}]}),
    },
    Sample {
        name: "swap",
        kinds: &[("swap", "swapon")],
        optional: &[],
        declare: |owner, version| json!({"swap": [{"path": format!("/swap-{owner}"), "size": format!("{version}Mi")}]}),
    },
    Sample {
        name: "arguments",
        kinds: &[("kernelArgument", "update-grub")],
        optional: &[],
        declare: |owner, version| {
            let absent = if owner == "a" { json!(["quiet"]) } else { json!([]) };
            let present = [format!("{owner}.level={version}")];
            json!({"kernelArguments": [{"name": owner, "present": present, "absent": absent}]})
        },
    },
    Sample {
        name: "script",
        kinds: &[("script", "touch /srv/script-")],
        optional: &[],
        declare: |owner, version| {
            // A script belongs to its config, so two configs can't share one.
            if owner == SHARED {
                return json!({});
            }
            let [check, run, revert] =
                ["test", "touch", "rm"].map(|verb| format!("{verb} /srv/script-{owner}"));
            let run = format!("{run}\nsay {version}");
            json!({"scripts": [{"name": owner, "check": check, "run": run, "revert": revert}]})
        },
    },
    Sample {
        name: "service",
        kinds: &[("service", "unit-")],
        optional: &[],
        declare: |owner, version| {
            let state = ["Running", "Stopped"][version as usize % 2];
            json!({"services": [{"name": format!("unit-{owner}"), "state": state}]})
        },
    },
    Sample {
        name: "updates",
        kinds: &[("updates", "install kernel="), ("reboot", "/run/reboot-required")],
        optional: &[],
        declare: |owner, version| {
            // Only one config patches the host.
            if owner != "a" {
                return json!({});
            }
            let sets = json!({Facts::default().platform(): {"kernel": (version + 1).to_string()}});
            json!({"updates": {"disruption": "Drain", "reboot": "IfNeeded", "sets": sets}})
        },
    },
];

impl Sample {
    /// Declares the shared resource, with all its fields or without one of the optional ones.
    pub fn share(&self, version: u32, random: &mut Rng) -> Value {
        let optional = self.optional;
        self.share_without(version, optional.get(random.usize(..=optional.len())).copied())
    }

    pub fn share_without(&self, version: u32, field: Option<&str>) -> Value {
        let mut part = (self.declare)(SHARED, version);
        let lists = part.as_object_mut().unwrap().values_mut().filter_map(Value::as_array_mut);
        for resource in lists.flatten() {
            resource.as_object_mut().unwrap().retain(|name, _| Some(name.as_str()) != field);
        }
        part
    }
}

/// Joins the parts into one revision.
pub fn join(parts: impl IntoIterator<Item = Value>) -> Value {
    let mut revision = json!({});
    for (field, value) in parts.into_iter().flat_map(|it| it.as_object().unwrap().clone()) {
        match (&mut revision[field], value) {
            (Value::Array(all), Value::Array(more)) => all.extend(more),
            (Value::Object(all), Value::Object(more)) => all.extend(more),
            (missing, value) => *missing = value,
        }
    }
    revision
}

/// Gives the host what the samples need. A host that `is_used` has some of the resources already.
pub fn prepare_host(machine: &mut Machine, is_used: bool) {
    machine.repositories = Some(&AptRepositories);
    machine.write(EDITED, "a=0\nother=1\n");
    machine.write("/etc/edited.json", "{\n  \"a\": 0\n}\n");
    machine.write("/etc/edited.ini", "[main]\na=0\n");
    machine.write("/srv/file-shared", "theirs");
    for owner in OWNERS {
        for name in ["a.conf", "b.conf", "old.1", "old.2"] {
            machine.write(format!("/srv/glob-{owner}/{name}"), name);
        }
        machine.install_module(&format!("mod_{owner}"));
        machine.write(format!("/proc/sys/vm/{owner}"), "0\n");
        machine.set_running(&format!("unit-{owner}.service"), true);
    }
    if is_used {
        for owner in ["a", SHARED] {
            machine.install_package(&format!("app-{owner}"));
            machine.useradd(&format!("user-{owner}"), &["--user-group", "--create-home"]);
            machine.write(format!("/srv/tree-{owner}/all"), "theirs");
            machine.make_directory(format!("/mnt/{owner}"));
        }
    }
}
