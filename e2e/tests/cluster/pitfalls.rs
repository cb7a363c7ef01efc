//! Where a node's tool easily goes wrong: mistyped paths, stopping units, finding them, and scripts that linger.

use hostconfig_e2e::{Cluster, RELOADS, consistently, eventually, eventually_eq};
use serde_json::{Value, json};

use crate::{config::*, traces::*};

#[test]
fn a_mode_on_a_mistyped_path_is_explained_once_and_recovers_on_the_file_event() {
    const PATH: &str = "/etc/haproxy/haproxy.conf";
    let cluster = Cluster::get();
    let node = cluster.node(1);
    node.purge_haproxy();
    let app = Config::on(&cluster, "typo", &node);
    app.apply(
        "
        packages: [{name: haproxy}]
        files:
          - {path: /etc/haproxy/haproxy.conf, mode: '0640', requires: [{package: haproxy}]}
        services:
          - {name: haproxy, enabled: true, requires: [{file: /etc/haproxy/haproxy.conf}]}",
    );
    let id = format!("file:{PATH}");
    assert_mentions(&app.wait_resource(&node, &id, "NotFound")["message"], &["haproxy.cfg"]);
    assert_eq!(app.wait_resource(&node, "service:haproxy", "Blocked")["blockedBy"], id);
    assert!(node.has_package("haproxy") && !node.exists(PATH));
    assert_mentions(app.wait_reason("Stalled", "RolloutHalted"), &[PATH, "haproxy.cfg"]);

    let entry = |report: &Value| find(&report["resources"], "resource", &id).clone();
    let backed_off = |report: &Value| entry(report)["attempts"].as_u64() >= Some(4);
    let file = entry(&app.wait_report(&node, "it has backed off", backed_off));
    node.write(PATH, "");
    app.wait_ready();
    assert_eq!(node.stat(PATH, "%a"), "640");
    let seconds = |text: String| text.parse::<u64>().expect("a time");
    let due = seconds(node.sh(&format!("date +%s --date={}", file["nextRetry"])));
    assert!(seconds(node.stat(PATH, "%Z")) < due, "only the retry noticed the file: {file}");

    let logs = cluster.agent_logs(&node);
    let complaints =
        logs.lines().filter(|line| line.contains(&app.name) && line.contains("NotFound"));
    assert_eq!(complaints.count(), 1, "{logs}");
}

#[test]
fn stopped_means_the_unit_alone_never_kubelet_and_order_is_the_same_everywhere() {
    let cluster = Cluster::get();
    let nodes = cluster.nodes();
    let app = Config::everywhere(&cluster, "stop");
    for node in &nodes {
        let unit = format!("[Service]\nExecStart=/usr/local/bin/{app} infinity\n");
        node.write(&format!("/run/systemd/system/{app}.service"), unit);
        node.sh(&format!(
            "cp /bin/sleep /usr/local/bin/{app}; systemctl start {app}
            systemd-run --unit=outside-{app} /usr/local/bin/{app} infinity"
        ));
    }
    app.converge(
        "
        files: [{path: /srv/@, type: Directory}]
        services: [{name: @, state: Stopped}]
        scripts:
          - {name: z, run: echo z >>/srv/@/order}
          - {name: m, run: echo m >>/srv/@/order}
          - {name: a, run: echo a >>/srv/@/order}
          - {name: last, run: echo last >>/srv/@/order, requires: [{service: @}]}
          - {name: q, run: echo q >>/srv/@/order}",
    );
    for node in &nodes {
        assert_eq!(node.unit_property(&app.name, "ActiveState"), "inactive");
        assert_eq!(node.unit_property(&format!("outside-{app}"), "ActiveState"), "active");
        assert_eq!(node.read(&app.path("order")), "z\nm\na\nq\nlast\n", "{}", node.name());
        node.sh(&format!("systemctl stop outside-{app}"));
    }

    let kubelet = || nodes[0].sh("systemctl show --property=ActiveState,InvocationID kubelet");
    let before = kubelet();
    let fatal = Config::on(&cluster, "fatal", &nodes[0]);
    fatal.apply("\n  services: [{name: kubelet, state: Stopped}]");
    let refusal = fatal.wait_resource(&nodes[0], "service:kubelet", "Protected");
    assert_mentions(&refusal["message"], &["kubelet"]);
    assert_mentions(fatal.wait_reason("Stalled", "RolloutHalted"), &[&text(&refusal["message"])]);
    assert_eq!(kubelet(), before);
}

#[test]
fn units_are_found_by_asking_systemd_and_a_change_reloads_those_that_can() {
    let cluster = Cluster::get();
    let node = cluster.node(2);
    let app = Config::on(&cluster, "unit", &node);
    let packaged = format!("{app}-packaged.service={}", unit_text(RELOADS));
    node.package(&[&app.name, "1.0", "--unit", &packaged]);
    node.write(&format!("/opt/{app}-linked.service"), unit_text(RELOADS));
    node.write(&format!("/etc/systemd/system/{app}-real.service"), unit_text(""));
    node.write(
        &format!("/etc/init.d/{app}-sysv"),
        format!(
            "#!/bin/sh\n### BEGIN INIT INFO\n# Provides: {app}-sysv\n# Default-Start: 2 3 4 5\n\
             # Default-Stop: 0 1 6\n### END INIT INFO\necho $1 >>/run/{app}-sysv.log\n"
        ),
    );
    node.sh(&format!(
        "chmod +x /etc/init.d/{app}-sysv
        ln -s {app}-real.service /etc/systemd/system/{app}-alias.service
        systemctl link /opt/{app}-linked.service"
    ));
    let spec = |content: &str, names: &[&str]| {
        let service = |name| {
            format!(
                "{{name: @-{name}, state: Running, enabled: true, reloadOn: [{{file: /srv/@/a}}]}}"
            )
        };
        let services = names.iter().map(service).collect::<Vec<_>>().join(", ");
        format!(
            "
            packages: [{{name: @}}]
            files: [{{path: /srv/@/a, content: {content}}}]
            services: [{services}]"
        )
    };
    let property = |unit: &str, name| node.unit_property(&format!("{app}-{unit}"), name);
    let log = |unit: &str, what: &str| node.lines(&format!("/run/{app}-{unit}.{what}"));

    app.converge(&spec("one", &["packaged", "linked", "alias", "sysv"]));
    for unit in ["packaged", "linked", "real", "sysv"] {
        assert_eq!(property(unit, "ActiveState"), "active", "{unit}");
        assert_eq!(node.sh(&format!("systemctl is-enabled {app}-{unit}")), "enabled", "{unit}");
    }

    let processes = || ["packaged", "linked"].map(|unit| property(unit, "MainPID"));
    let before = processes();
    app.apply(&spec("two", &["packaged", "linked", "alias", "sysv", "linkde"]));
    let miss = app.wait_resource(&node, "service:@-linkde", "UnitNotFound");
    assert_mentions(&miss["message"], &[&format!("{app}-linked")]);
    app.converge(&spec("two", &["packaged", "linked", "alias", "sysv"]));
    assert_eq!(processes(), before);
    assert_eq!([log("packaged", "reloads"), log("linked", "reloads")], [1, 1]);
    assert_eq!(log("real", "starts"), 2);
    assert_eq!(node.read(&format!("/run/{app}-sysv.log")), "start\nstop\nstart\n");
}

#[test]
fn a_hundred_background_scripts_run_once_outlive_the_pod_and_keep_their_files() {
    let cluster = Cluster::get();
    let node = cluster.node(3);
    let app = Config::on(&cluster, "background", &node);
    // The scripts wait on a lock, which costs no CPU.
    let (gate, started, ended) = (app.path("gate"), app.path("started"), app.path("ended"));
    node.write(&gate, "");
    node.sh(&format!("systemd-run --unit={app} flock {gate} sleep infinity"));
    eventually("the gate is shut", || !node.try_sh(&format!("flock -n {gate} true")).success());
    let run = format!(
        "echo \"$0\" >>{started}\nflock --shared {gate} true\ngrep -q flock \"$0\"\n\
         echo $NUMBER >>{ended}\ntest $NUMBER != 99 || exit 3\n"
    );
    app.source("ConfigMap", json!({"data": {"run": run}}));
    let script = |number: usize| {
        let env = json!([{"name": "NUMBER", "value": number.to_string()}]);
        let mut script = json!({"name": format!("s{number}"), "background": true, "env": env});
        match number % 2 {
            0 => script["run"] = json!(run),
            _ => script["runFrom"] = json!({"configMapKeyRef": {"name": app.name, "key": "run"}}),
        }
        script
    };
    app.converge(&format!("\n  scripts: {}", (0..100).map(script).collect::<Value>()));
    eventually_eq("all have started", 100, || node.lines(&started));

    cluster.delete_agent_pod(&node);
    cluster.agent_pod(&node);
    let files = || node.sh(&format!("xargs ls <{started} 2>/dev/null | sort -u")).lines().count();
    consistently(QUIET, "each has one instance, and its file", || {
        node.lines(&started) == 100 && files() == 100
    });

    node.sh(&format!("systemctl stop {app}"));
    assert_mentions(&app.wait_resource(&node, "script:s99", "ScriptFailed")["message"], &["3"]);
    app.wait_report(&node, "every other exit is reported", |report| {
        items(&report["resources"]).iter().filter(|it| it["reason"] == "BackgroundExited").count()
            == 99
    });
    eventually_eq("their files are removed", 0, files);
    let numbers: Vec<_> = (0..100).map(|number| number.to_string()).collect();
    assert_eq!(node.sh(&format!("sort -n {ended}")), numbers.join("\n"));
    assert_eq!(node.lines(&started), 100);
}
