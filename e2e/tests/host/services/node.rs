//! kubelet and the runtime are found from their processes. The runtime is the real containerd, and kubelet is a stand-in.

use hostconfig_e2e::{Host, eventually};
use serde_json::json;

use crate::{agent::*, fixtures::*};

const KUBELET: &str = "snap.kubelet-eks.daemon";
const SETTINGS: &str = "/opt/node/kubelet.json";

fn node() -> Host {
    let host = Host::debian();
    host.sh("mkdir -p /opt/node/bin /srv/real; ln -s /srv/real /opt/node/conf.d");
    host.write("/opt/node/bin/kubelet", "#!/bin/sh\nsleep infinity\n");
    host.write(SETTINGS, r#"{"containerRuntimeEndpoint": "unix:///run/boxes/boxes.sock"}"#);
    host.write(
        "/opt/node/boxes.toml",
        "version = 2\nimports = ['boxes.d/*.toml']\ngrpc.address = '/run/boxes/boxes.sock'\n",
    );
    let kubelet =
        format!("/opt/node/bin/kubelet --config {SETTINGS} --config-dir=/opt/node/conf.d");
    for (name, command) in
        [(KUBELET, kubelet.as_str()), ("boxes", "/usr/bin/containerd -c /opt/node/boxes.toml")]
    {
        let unit = format!(
            "[Service]\nEnvironmentFile=-/opt/node/{name}.env\n\
             ExecStartPre=/bin/sh -c 'echo >>/run/{name}.starts'\nExecStart={command}\n"
        );
        host.unit_file(&format!("{name}.service"), &unit);
    }
    host.sh(&format!("chmod +x /opt/node/bin/kubelet; systemctl start boxes {KUBELET}"));
    eventually("containerd listens", || host.exists("/run/boxes/boxes.sock"));
    host
}

fn starts(host: &Host) -> [usize; 2] {
    [KUBELET, "boxes"].map(|unit| host.starts(unit))
}

#[test]
fn a_daemon_with_an_unusual_unit_is_restarted_for_the_files_that_it_reads() {
    let host = node();
    let files = |paths: &[&str]| {
        let files = paths.iter().map(|path| json!({"path": path, "content": "# a\n"}));
        json!({"removalPolicy": "Revert", "files": Vec::from_iter(files)})
    };
    let manifest = from_json("node", &files(&["/srv/real/a.conf", "/opt/node/boxes.d/a.toml"]));
    host.run(&["--audit"], &manifest, 2).assert_planned(
        &format!("service:{KUBELET}"),
        "restart",
        &[],
    );
    host.converge(&manifest);
    assert_eq!(starts(&host), [2, 2]);

    // The import stays, kubelet's file is reverted, and nothing reads the new file.
    host.converge(&from_json("node", &files(&["/opt/node/boxes.d/a.toml", "/srv/real/a.txt"])));
    assert_eq!(starts(&host), [3, 2]);

    let mut spared = files(&["/opt/node/boxes.env", &format!("/opt/node/{KUBELET}.env")]);
    spared["services"] = json!([{"name": KUBELET, "restartOn": []}]);
    host.converge(&from_json("spared", &spared));
    assert_eq!(starts(&host), [3, 3]);

    let tree = |keys: serde_json::Value| {
        let from = json!({"configMapRef": {"name": "keys"}});
        let tree = json!({"path": "/srv/real/tree", "type": "Directory", "contentFrom": from});
        from_json("tree", &json!({"files": [tree]})) + &source("ConfigMap", "keys", "data", keys)
    };
    host.converge(&tree(json!({"a.conf": "a: 1", "b.conf": "b: 1"})));
    host.converge(&tree(json!({"a.conf": "a: 1"})));
    assert_eq!(starts(&host), [5, 3]);
}

#[test]
fn a_daemon_with_an_unusual_unit_is_protected_and_takes_its_fix_while_it_is_down() {
    let host = node();
    for (resource, entry) in [
        ("service:boxes".to_owned(), "services: [{name: boxes, state: Stopped}]".to_owned()),
        (format!("file:{SETTINGS}"), format!("files: [{{path: {SETTINGS}, state: Absent}}]")),
        (
            "package:containerd".to_owned(),
            "packages: [{name: containerd, state: Absent}]".to_owned(),
        ),
    ] {
        host.fail(&config(&entry)).assert_reason(&resource, "Protected", &[]);
    }

    host.sh(&format!("systemctl kill --signal=KILL {KUBELET}"));
    eventually("kubelet has failed", || host.unit_property(KUBELET, "ActiveState") == "failed");
    host.fail(&config(&format!("services: [{{name: {KUBELET}, masked: true}}]"))).assert_reason(
        &format!("service:{KUBELET}"),
        "Protected",
        &[],
    );
    host.converge(&config("files: [{path: /opt/node/conf.d/fix.conf, content: 'a: 1'}]"));
    assert!(host.is_active(KUBELET));
}
