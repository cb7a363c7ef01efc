//! Changes that reach other units through systemd's dependencies.

use hostconfig_e2e::Host;
use serde_json::json;

use crate::{agent::*, fixtures::*};

const IDLE: &str = "[Service]\nExecStart=/bin/sleep infinity\n";

#[test]
fn no_change_takes_kubelet_down_through_a_dependency() {
    let host = Host::debian();
    host.package(&["storage", "1.0-1", "--unit", &format!("packaged.service={IDLE}")]);
    host.install("storage");
    for (name, settings) in [
        ("docker", "Requires=base.service"),
        ("base", ""),
        ("whole", ""),
        ("wanted", ""),
        ("teller", "PropagatesStopTo=kubelet.service"),
        ("bundle", "[Install]\nAlso=kubelet.service"),
        ("aliased", "[Install]\nAlias=runtime.service"),
        ("rival", "Conflicts=docker.service"),
        (
            "kubelet",
            "Requires=docker.service packaged.service runtime.service\nPartOf=whole.service\nWants=wanted.service",
        ),
    ] {
        host.write(
            &format!("/etc/systemd/system/{name}.service"),
            unit_text(&format!("[Unit]\n{settings}")),
        );
    }
    host.sh("cp /bin/sleep /usr/local/bin/kubelet; systemd-run --unit vendor-node /usr/local/bin/kubelet infinity
        systemctl enable bundle aliased; systemctl start kubelet whole teller");

    for (resource, entry, cause) in [
        ("service:base", "state: Stopped", "base.service → docker.service → kubelet.service"),
        ("service:docker", "masked: true", "next boot"),
        ("service:bundle", "enabled: false", "kubelet.service"),
        ("service:aliased", "enabled: false", "kubelet.service"),
        ("service:whole", "state: Stopped", "kubelet.service"),
        ("service:teller", "state: Stopped", "kubelet.service"),
        ("service:rival", "state: Running", "kubelet.service"),
        ("service:vendor-node", "state: Stopped", "the agent needs it"),
        ("package:storage", "state: Absent", "packaged.service"),
    ] {
        let (kind, name) = resource.split_once(':').unwrap();
        host.fail(&config(&format!("{kind}s: [{{name: {name}, {entry}}}]"))).assert_reason(
            resource,
            "Protected",
            &[cause],
        );
    }
    for (path, entry) in [
        ("/etc/systemd/system/docker.service", "state: Absent"),
        ("/run/systemd/system/packaged.service", "type: Symlink, linkTarget: /dev/null"),
    ] {
        host.fail(&config(&format!("files: [{{path: {path}, {entry}}}]"))).assert_reason(
            &format!("file:{path}"),
            "Protected",
            &["kubelet.service"],
        );
    }
    host.converge(&config("services: [{name: wanted, state: Stopped}]"));
    assert!(host.is_active("kubelet") && host.starts("kubelet") == 1);
}

#[test]
fn revert_spares_a_unit_that_has_come_to_depend_on_ours_and_a_link_made_by_hand() {
    let host = Host::debian();
    host.unit_file("plain.service", &unit_text(""));
    host.unit_file("companion.service", &unit_text(""));
    host.unit_file("leader.service", &unit_text("[Install]\nAlso=companion.service"));
    host.sh("systemctl enable companion");
    let services = json!([
        {"name": "leader", "enabled": true},
        {"name": "base", "state": "Running", "unit": IDLE},
        {"name": "plain", "enabled": true},
    ]);
    host.converge(&reverting("test", &format!("services: {services}")));
    host.running("theirs", "[Unit]\nRequires=base.service");
    host.sh("systemctl add-wants timers.target plain");

    let report = host.run(&[], &reverting("test", "services: []"), 0);
    assert!(report.retained().contains(&"service:base"), "{report}");
    assert!(host.is_active("theirs") && host.exists("/etc/systemd/system/base.service"));
    assert_eq!(host.unit_property("plain", "WantedBy"), "timers.target");
    assert_eq!(host.sh("systemctl is-enabled leader companion | xargs"), "disabled enabled");
}
