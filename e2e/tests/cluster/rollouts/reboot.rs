//! Real reboots.

use std::time::Duration;

use hostconfig_e2e::{Cluster, consistently, eventually, eventually_eq, is_ready};
use serde_json::json;

use super::{
    scenario::{
        AUTOSCALER, KARPENTER, apply_all, deployment, disruption_budget, drain_marks, is_cordoned,
        only, report, wait_drain_marks, wait_pods,
    },
    timeline::{Moment, Timeline, changes},
};
use crate::{
    config::{Config, text},
    held::Gate,
    traces::Traces,
};

const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";

#[test]
fn three_nodes_reboot_in_turn_under_the_controller_while_a_workload_stays_available() {
    let cluster = Cluster::get();
    let (first, second) =
        (Config::everywhere(&cluster, "reboot"), Config::everywhere(&cluster, "shares"));
    let apart = json!({"affinity": {"podAntiAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": [{
            "topologyKey": "kubernetes.io/hostname",
            "labelSelector": {"matchLabels": {"app": "web"}},
        }],
    }}});
    apply_all(&cluster, &[deployment("web", 2, apart), disruption_budget("web", "web", 1)]);
    // It needs no drain, and is the last to be Ready after a boot.
    let bystander = Config::everywhere(&cluster, "bystander");
    let slow_after_a_boot = format!("test ! -e {} || sleep 4", first.file);
    bystander.roll_out(json!({"scripts": [
        {"name": "warm", "run": slow_after_a_boot, "everyBoot": true},
    ]}));
    bystander.wait_ready();
    wait_pods(&cluster, "web", 2);
    let in_operator =
        |args: &[&str]| cluster.kubectl(&[args, &["--namespace=hostconfig"]].concat());
    let leader = cluster.try_leader().unwrap();
    let container = "--output=jsonpath={.status.containerStatuses[0].containerID}";
    let leading_container = in_operator(&["get", "pod", &leader, container]);

    // The budgets would let two nodes go at once; the limit on drains doesn't.
    let checked = format!("{}.checked", first.file);
    let spec = |config: &Config<'_>| {
        json!({
            "rollout": {"maxUnavailable": 3},
            "files": [{"path": config.file, "content": "on", "disruption": "Reboot"}],
            "healthChecks": [{"name": "up", "run": format!("cat {BOOT_ID} >>{checked}")}],
        })
    };
    let timeline = Timeline::record(&cluster);
    apply_all(&cluster, &[first.object(spec(&first)), second.object(spec(&second))]);
    for ready in 1..=3 {
        eventually("another node is done", || {
            first.status()["nodes"]["ready"].as_u64() >= Some(ready)
        });
    }
    first.wait_ready();
    second.wait_ready();

    let mut cordons = timeline.cordons();
    cordons.sort();
    assert_eq!(cordons, ["node-1", "node-2", "node-3"]);
    let moments = timeline.moments();
    assert!(moments.iter().all(|moment| moment.pods.values().any(is_ready)), "web was down");
    for node in cluster.nodes() {
        let name = node.name();
        let boot = |moment: &Moment| moment.nodes[name]["status"]["nodeInfo"]["bootID"].clone();
        assert_eq!(changes(&moments, boot).len(), 2, "{name} reboots once");
        let stages = changes(&moments, |moment| {
            let (object, state) = (&moment.nodes[name], &moment.states[name]);
            let done = [&first, &second, &bystander]
                .iter()
                .all(|it| report(state, it)["phase"] == "Ready");
            let granted = state["spec"]["drain"]["granted"] == true;
            if is_cordoned(object) {
                let annotations = &object["metadata"]["annotations"];
                assert_eq!([&annotations[AUTOSCALER], &annotations[KARPENTER]], ["true"; 2]);
            }
            assert!(!granted || moment.pods_on(name).next().is_none(), "{name} is not empty");
            match (is_cordoned(object), boot(moment) != boot(&moments[0])) {
                (false, false) => "in service",
                (true, false) if !granted => "cordoned",
                (true, false) => "drained",
                (true, true) if !done => "rebooted",
                (true, true) => "healthy",
                (false, true) => "uncordoned",
            }
        });
        let expected = ["in service", "cordoned", "drained", "rebooted", "healthy", "uncordoned"];
        assert_eq!(stages, expected, "{name}");
        assert_eq!(
            node.sh(&format!("tail -n 1 {checked}")),
            node.boot_id(),
            "checked after the boot"
        );
        wait_drain_marks(&cluster, &node, &[]);
    }
    assert_eq!([first.contents(), second.contents()], [["on"; 3]; 2]);
    assert_ne!(in_operator(&["get", "pod", &leader, container]), leading_container);
}

#[test]
fn a_check_that_never_passes_reboots_once_and_deleting_the_config_frees_the_node() {
    let cluster = Cluster::get();
    let (config, node) = (Config::everywhere(&cluster, "never"), cluster.node(1));
    let timeline = Timeline::record(&cluster);
    config.roll_out(json!({"scripts": [{
        "name": "tune",
        "run": format!("printf ran >>{}", config.file),
        "check": "false",
        "disruption": "Reboot",
        "rebootIf": format!("test -e {}", config.file),
    }]}));
    config.wait_halted(&node, "script:tune", "RebootLimit");

    // Longer than the first retry and the notice of a reboot together.
    let boot_id = node.boot_id();
    consistently(Duration::from_secs(4), "it stays up", || node.boot_id() == boot_id);
    assert_eq!(config.contents(), ["ran", "", ""]);
    assert!(is_cordoned(&cluster.object("node", node.name())), "a failed node stays cordoned");
    let boots = changes(&timeline.moments(), |moment| {
        moment.nodes[node.name()]["status"]["nodeInfo"]["bootID"].clone()
    });
    assert_eq!(boots[1..], [boot_id]);

    config.start_deleting();
    wait_drain_marks(&cluster, &node, &[]);
    assert_eq!(timeline.cordons(), [node.name()]);
}

#[test]
fn a_node_that_is_shutting_down_stays_cordoned_though_its_config_is_deleted() {
    let cluster = Cluster::get();
    let (config, node) = (Config::everywhere(&cluster, "slow"), cluster.node(2));
    let (stopping, old_boot_id) = (format!("/run/{}", config.name), node.boot_id());
    // Holds the shutdown up while the file is there, with kubelet and the agent still running.
    node.sh(&format!(
        "systemd-run --property=After=kubelet.service --property=RemainAfterExit=yes \
           --property=TimeoutStopSec=60 \
           --property='ExecStop=/bin/sh -c \"touch {stopping}; while test -e {stopping}; do sleep 0.1; done\"' true"
    ));
    let timeline = Timeline::record(&cluster);
    config.roll_out(json!({
        "nodeSelector": only(&node),
        "files": [{"path": config.file, "content": "on", "disruption": "Reboot"}],
    }));
    eventually("the host is shutting down", || node.exists(&stopping));

    config.start_deleting();
    eventually_eq("the assignment is gone", json!(null), || {
        cluster.object("hoststate", node.name())["spec"]["assignments"].take()
    });
    let marks = || drain_marks(&cluster.object("node", node.name()));
    let stays_cordoned = || {
        consistently(Duration::from_secs(2), "the cordon stays", || marks().contains(&"cordon"));
    };
    stays_cordoned();
    cluster.delete_agent_pod(&node);
    cluster.agent_pod(&node);
    stays_cordoned();
    node.sh(&format!("rm {stopping}"));
    wait_drain_marks(&cluster, &node, &[]);

    let stages = changes(&timeline.moments(), |moment| {
        let object = &moment.nodes[node.name()];
        (is_cordoned(object), text(&object["status"]["nodeInfo"]["bootID"]) != old_boot_id)
    });
    assert_eq!(stages, [(false, false), (true, false), (true, true), (false, true)]);
}

#[test]
fn a_reboot_waits_for_someone_elses_package_manager_and_says_so() {
    let cluster = Cluster::get();
    let (config, node) = (Config::everywhere(&cluster, "patient"), cluster.node(3));
    let (gate, old_boot_id) = (Gate::new(&node, &config, "postinst"), node.boot_id());
    node.package(&[&config.name, "1", "--no-refresh", "--postinst", &gate.command()]);
    node.sh(&format!("systemd-run dpkg --install /srv/lab/own/{config}_1_all.deb"));
    gate.wait_entered();

    config.roll_out(json!({
        "nodeSelector": only(&node),
        "files": [{"path": config.file, "content": "on", "disruption": "Reboot"}],
    }));
    config.wait_status("it says what it waits for", |status| {
        let wait = &status["waits"][0];
        wait["reason"] == "WaitingForPackageLock" && text(&wait["message"]).contains("dpkg (pid")
    });
    consistently(Duration::from_secs(3), "it stays up", || node.boot_id() == old_boot_id);

    gate.open();
    node.wait_rebooted(&old_boot_id);
    config.wait_ready();
    assert!(node.has_package(&config.name));
    wait_drain_marks(&cluster, &node, &[]);
}
