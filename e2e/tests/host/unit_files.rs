//! A service's own unit and drop-ins.

use hostconfig_e2e::{Host, unit_text};
use serde_json::{Value, json};

use crate::{agent::*, fixtures::*};

fn services(all: Value) -> String {
    from_json("test", &json!({"services": all}))
}

#[test]
fn a_change_restarts_only_an_active_unit_once_and_a_dropped_drop_in_goes() {
    let host = Host::debian();
    host.running("theirs", "");
    let setting = |name: &str, value: &str| json!({"name": name, "content": format!("[Service]\r\nEnvironment={value}\r\n")});
    let manifest = |version: &str, drop_ins: Value| {
        let unit = unit_text(&format!("Environment=V={version}"));
        services(json!([
            {"name": "theirs", "dropIns": drop_ins, "template": true},
            {"name": "idle", "unit": unit},
            {"name": "app@one", "unit": unit, "state": "Running"},
        ]))
    };
    host.converge(&manifest(
        "1",
        json!([setting("10-a", "A={{ os.id }}"), setting("20-b.conf", "B=1")]),
    ));
    assert_eq!(host.unit_property("theirs", "Environment"), "A=debian B=1");
    assert_eq!(["theirs", "idle", "app@one"].map(|it| host.starts(it)), [2, 0, 1]);

    let report = host.converge(&manifest("2", json!([setting("20-b", "B=1")])));
    assert_eq!(report.retained(), [""; 0]);
    assert_eq!(host.sh("ls /etc/systemd/system/theirs.service.d"), "20-b.conf");
    assert_eq!(
        [host.unit_property("theirs", "Environment"), host.unit_property("idle", "Environment")],
        ["B=1", "V=2"]
    );
    assert_eq!(["theirs", "idle", "app@one"].map(|it| host.starts(it)), [3, 0, 2]);

    // The service itself is left under Retain, and so are its files.
    host.unchanged(&config("removalPolicy: Retain"));
    assert!(host.exists("/etc/systemd/system/theirs.service.d/20-b.conf"));
}

#[test]
fn text_that_systemd_would_ignore_is_refused() {
    let host = Host::debian();
    for (service, cause) in [
        (
            json!({"name": "a", "dropIns": [{"name": "x", "content": "LimitNOFILE=1"}]}),
            "dropIns[0].content: must start with a section",
        ),
        (json!({"name": "a", "dropIns": [{"name": "../x", "content": ""}]}), "dropIns[0].name"),
        (json!({"name": "a", "unit": ""}), "masks the unit"),
    ] {
        host.refuse(&services(json!([service])), &[cause]);
    }
    host.fail(&services(json!([{"name": "a", "unit": "[Service]\n", "state": "Running"}])))
        .assert_reason("service:a", "UnitInvalid", &[]);
}
