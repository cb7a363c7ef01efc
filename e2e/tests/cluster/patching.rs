//! Rounds of patching, from the request to the last node.

use std::time::Duration;

use hostconfig_e2e::{Cluster, Host, consistently, eventually, eventually_eq};
use serde_json::{Value, json};

use crate::{
    config::{Config, IN_NAMESPACE, QUIET, assert_mentions, find, text},
    plugin::{page_with, plugin, plugin_json},
    rollouts::{
        scenario::{apply_all, deployment, only, wait_drain_marks, wait_pods},
        timeline::{Timeline, changes},
    },
};

/// Each at version 1, on a host with no security update.
pub fn install(node: &Host, names: &[&str]) {
    node.security_update(&[]);
    for name in names {
        node.package(&[name, "1", "--no-refresh"]);
    }
    node.sh(&format!("apt-get update; apt-get install --yes {}", names.join(" ")));
}

fn version(node: &Host, name: &str) -> String {
    node.sh(&format!("dpkg-query --show --showformat '${{Version}}' {name} || true"))
}

pub fn versions(cluster: &Cluster, name: &str) -> [String; 3] {
    cluster.nodes().map(|node| version(&node, name))
}

#[track_caller]
pub fn patch(config: &Config<'_>) {
    assert_mentions(plugin(&["patch", &config.name]).expect_success(), &["has started a round"]);
}

#[test]
fn every_node_gets_the_set_that_the_canary_got_though_the_repository_has_moved_on() {
    let cluster = Cluster::get();
    let (config, pins) =
        (Config::everywhere(&cluster, "ssl"), Config::everywhere(&cluster, "pinned"));
    let (ssl, pinned) = (config.name.as_str(), pins.name.as_str());
    let [idle, canary, last] = cluster.nodes();
    install(&idle, &[pinned]);
    for node in [&canary, &last] {
        install(node, &[ssl, pinned]);
        [ssl, pinned].iter().for_each(|name| node.security_update(&[name, "2"]));
    }
    pins.converge("\n  packages: [{name: '@', version: '1'}]");
    let timeline = Timeline::record(&cluster);

    let spec = |mode: &str, soak: &str| {
        json!({
            "mode": mode,
            "nodeSelector": {"matchExpressions": [{"key": "unborn", "operator": "DoesNotExist"}]},
            "updates": {},
            "rollout": {"canary": only(&canary), "canarySoak": soak},
        })
    };
    config.roll_out(spec("Audit", "1h"));
    let page = page_with(
        &["updates", "--package", ssl],
        &["node-2, node-3 (debian 12 ", "node-1 (debian 12 "],
    );
    assert_mentions(page, &["1 update pending", &format!("no update pending for {ssl}")]);
    let status = config.wait_status("all have answered", |it| {
        it["updates"]["nodesUnknown"] == 0 && it["nodes"]["drifted"] == 2
    });
    assert_eq!([&status["updates"]["pending"], &status["updates"]["nodesPending"]], [2, 2]);
    let lacking = &plugin_json(&["updates"]).1["configs"][0]["groups"][1];
    assert_eq!(find(&lacking["packages"], "name", pinned)["passedOver"], "Pinned", "{lacking:#}");

    config.roll_out(spec("Enforce", "1h"));
    config.wait_ready_reason("Converged");
    assert_eq!(versions(&cluster, ssl), ["", "1", "1"], "nothing is patched before a round");
    patch(&config);
    assert_mentions(config.wait_ready_reason("CanarySoaking"), &["until 20"]);
    assert_eq!(versions(&cluster, ssl), ["", "2", "1"]);
    last.security_update(&[ssl, "3"]);
    last.sh("apt-get update");
    // The set is in the cluster, and not in a leader's memory.
    cluster.kubectl(&["delete", "pod", IN_NAMESPACE, &cluster.try_leader().unwrap()]);
    config.roll_out(spec("Enforce", "1s"));
    config.wait_ready();
    assert_eq!(
        [versions(&cluster, ssl), versions(&cluster, pinned)],
        [["", "2", "2"], ["1", "1", "1"]]
    );
    assert_eq!(timeline.cordons(), ["node-2", "node-3"]);
    page_with(&["updates", "--package", ssl], &["node-3 (debian 12 amd64): 1 update pending"]);
    page_with(&["history", ssl], &["a round of updates"]);

    let new = cluster.add_node("node-4", &["--node-labels=unborn=yes"]);
    install(&new, &[ssl]);
    ["2", "3"].iter().for_each(|version| new.security_update(&[ssl, version]));
    cluster.kubectl(&["label", "node", new.name(), "unborn-"]);
    config.wait_ready_on(4);
    assert_eq!(version(&new, ssl), "2");
    cluster.remove_node(&new);

    let activity = || {
        (
            last.sh("journalctl --quiet --grep 'hostconfig job' | wc -l"),
            cluster.object("hs", last.name()),
        )
    };
    let before = activity();
    consistently(QUIET, "at rest nothing is run or written", || activity() == before);
}

#[test]
fn a_bad_update_stops_at_the_canary_and_is_rolled_back_even_in_the_soak() {
    let cluster = Cluster::get();
    let (config, canary) = (Config::everywhere(&cluster, "bad"), cluster.node(3));
    let (name, later) = (config.name.as_str(), format!("/run/{config}"));
    for node in cluster.nodes() {
        install(&node, &[name]);
        node.security_update(&[name, "2", "--file", &format!("{}=", config.file)]);
    }
    let spec = |on_failure: &str| {
        json!({
            "updates": {},
            "interval": "1s",
            "healthChecks": [{"name": "up", "run": format!("! test -e {} -a -e {later}", config.file), "timeout": "1s"}],
            "rollout": {"canary": only(&canary), "canarySoak": "1h", "onFailure": on_failure},
        })
    };
    config.roll_out(spec("RollBack"));
    config.wait_ready();
    let timeline = Timeline::record(&cluster);

    patch(&config);
    config.wait_ready_reason("CanarySoaking");
    assert_eq!(versions(&cluster, name), ["1", "1", "2"]);
    canary.write(&later, "");
    let is_rolled_back = |status: &Value| status["failures"][0]["reason"] == "RolledBack";
    config.wait_status("the canary is rolled back", is_rolled_back);
    config.wait_halted(&canary, "healthCheck:up", "RolledBack");
    wait_drain_marks(&cluster, &canary, &[]);
    assert_eq!(versions(&cluster, name), ["1"; 3]);
    assert_eq!(timeline.cordons(), [canary.name(); 2], "the way back has a drain of its own");

    // Now it breaks at once, and is left so.
    config.roll_out(spec("Halt"));
    plugin(&["retry", name]).expect_success();
    config.wait_status("it has failed again", |it| {
        it["failures"][0]["reason"] == "HealthCheckFailed"
    });
    assert_eq!(versions(&cluster, name), ["1", "1", "2"]);

    for node in cluster.nodes() {
        node.security_update(&[name, "3"]);
    }
    config.patch(json!({"rollout": {"canarySoak": "1s"}}));
    patch(&config);
    config.wait_ready();
    assert_eq!(versions(&cluster, name), ["3"; 3]);
}

#[test]
fn reboots_that_others_ask_for_are_served_within_the_budget_and_never_loop() {
    let cluster = Cluster::get();
    cluster.deploy(&["--set=drain.maxConcurrent=3"]);
    let config = Config::everywhere(&cluster, "kured");
    cluster.nodes().iter().for_each(|node| node.security_update(&[]));
    config.roll_out(json!({"updates": {"reboot": "Never"}, "rollout": {"maxUnavailable": 1}}));
    config.wait_ready();
    let [_, plain, looping] = cluster.nodes();
    let rule = format!("/etc/tmpfiles.d/{config}.conf");
    looping.write(&rule, "f /run/reboot-required\n");
    [&plain, &looping].iter().for_each(|node| node.write("/run/reboot-required", ""));
    config.wait_status("both are reported", |status| status["updates"]["nodesToReboot"] == 2);
    page_with(&["updates"], &["node-2, node-3 (", "needs a reboot: /run/reboot-required exists"]);
    looping.sh("rm /run/reboot-required");
    plain.sh("rm /run/reboot-required");
    config.patch(json!({"updates": {"reboot": "IfNeeded"}}));
    config.wait_ready();

    let timeline = Timeline::record(&cluster);
    [&plain, &looping].iter().for_each(|node| node.write("/run/reboot-required", ""));
    config.wait_halted(&looping, "reboot:required", "RebootLimit");
    looping.sh(&format!("rm {rule} /run/reboot-required"));
    config.wait_ready();
    config.wait_status("none is left", |status| status["updates"]["nodesToReboot"] == 0);
    assert_eq!(timeline.cordons(), ["node-2", "node-3"]);
    let moments = timeline.moments();
    let boots = |node: Host| {
        changes(&moments, |it| it.nodes[node.name()]["status"]["nodeInfo"]["bootID"].clone()).len()
    };
    assert_eq!(cluster.nodes().map(boots), [1, 2, 2]);
}

#[test]
fn a_tick_that_passes_with_no_controller_starts_one_round() {
    let cluster = Cluster::get();
    let config = Config::everywhere(&cluster, "tick");
    let node = cluster.node(1);
    install(&node, &[&config.name]);
    node.security_update(&[&config.name, "2"]);
    let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let minute = (now() + 15) / 60 + 1;
    let updates = json!({"schedule": format!("{} * * * *", minute % 60), "timeZone": "Europe/Berlin", "disruption": "None"});
    config.roll_out(json!({"nodeSelector": only(&node), "updates": updates}));
    config.wait_ready();
    let first = config.status()["updates"].take();

    let scale = |replicas: &str| {
        cluster.kubectl(&["scale", IN_NAMESPACE, "deployment/hostconfig-controller", replicas])
    };
    scale("--replicas=0");
    eventually("the tick has passed", || now() > minute * 60);
    assert_eq!(version(&node, &config.name), "1");
    scale("--replicas=2");
    eventually_eq("the node is patched", "2", || version(&node, &config.name));
    config.wait_ready();
    let round = |updates: &Value| [text(&updates["scannedAt"]), text(&updates["nextRound"])];
    let fired = round(&config.status()["updates"]);
    assert!(fired[0] > round(&first)[0] && fired[1] > round(&first)[1], "{fired:?} after {first}");

    let leader = cluster.try_leader().unwrap();
    cluster.kubectl(&["delete", "pod", IN_NAMESPACE, &leader]);
    config.patch(json!({"interval": "9m"}));
    config.wait_ready();
    consistently(Duration::from_secs(3), "it doesn't fire again", || {
        round(&config.status()["updates"]) == fired
    });
}

#[test]
fn after_a_bad_round_exclude_and_patch_go_on_and_the_finished_set_can_be_taken_elsewhere() {
    let cluster = Cluster::get();
    let config = Config::everywhere(&cluster, "round");
    let (good, bad) = (&format!("{config}-good"), &format!("{config}-bad"));
    for node in cluster.nodes() {
        install(&node, &[good, bad]);
        node.security_update(&[good, "2"]);
        node.security_update(&[bad, "2", "--file", &format!("{}=", config.file)]);
        node.sh(&format!(
            "rm /srv/lab/own/{bad}_* /var/cache/apt/archives/{bad}_*; apt-get update"
        ));
    }
    let checks =
        json!([{"name": "up", "run": format!("! test -e {}", config.file), "timeout": "1s"}]);
    let two_nodes = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "NotIn", "values": ["node-3"]}]});
    let spec = json!({"nodeSelector": two_nodes, "updates": {}, "healthChecks": checks});

    let pod = json!({"nodeName": "node-1", "volumes": [{"name": "a", "emptyDir": {}}]});
    apply_all(&cluster, &[deployment(&config.name, 1, pod)]);
    wait_pods(&cluster, &config.name, 1);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config.object(spec.clone()).to_string()).unwrap();
    let plan = plugin(&["plan", "-f", file.path().to_str().unwrap()]).to_string();
    assert_mentions(
        plan,
        &[
            "node-1, node-2 (debian 12 amd64): 2 updates pending",
            good,
            "the drain of node-1 would stall",
        ],
    );
    cluster.kubectl(&["delete", "deployment", &config.name]);

    config.roll_out(spec);
    config.wait_ready();
    patch(&config);
    config.wait_status("the first node is rolled back", |it| {
        it["failures"][0]["reason"] == "RolledBack"
    });
    wait_drain_marks(&cluster, &cluster.node(1), &[]);
    assert_eq!([versions(&cluster, good), versions(&cluster, bad)], [["1"; 3]; 2]);
    assert_mentions(plugin(&["updates", &config.name, "--export"]), &["no set of", "has finished"]);

    config.patch(json!({"updates": {"exclude": [bad]}}));
    config.wait_ready();
    assert_eq!([versions(&cluster, good), versions(&cluster, bad)], [["2", "2", "1"], ["1"; 3]]);
    cluster.nodes().iter().for_each(|node| node.security_update(&[bad, "3"]));
    config.patch(json!({"updates": {"exclude": []}}));
    config.wait_status("the bad version halts it again", |it| {
        it["failures"][0]["reason"] == "RolledBack"
    });
    patch(&config);
    config.wait_ready();
    assert_eq!(versions(&cluster, bad), ["3", "3", "1"]);

    let (elsewhere, last) = (Config::everywhere(&cluster, "elsewhere"), cluster.node(3));
    last.security_update(&[good, "4"]);
    elsewhere.source(
        "ConfigMap",
        json!({"data": {"set": plugin(&["updates", &config.name, "--export"]).expect_success()}}),
    );
    let from = json!({"configMapKeyRef": {"name": elsewhere.name, "key": "set"}});
    elsewhere.roll_out(json!({"nodeSelector": only(&last), "updates": {"setFrom": from}}));
    elsewhere.wait_ready();
    assert_eq!([versions(&cluster, good), versions(&cluster, bad)], [["2"; 3], ["3"; 3]]);
}

#[test]
fn a_dnf_node_is_unknown_without_advisories_and_is_patched_with_them() {
    let cluster = Cluster::get();
    let (config, node) =
        (Config::everywhere(&cluster, "dnf"), cluster.add_node("node-4", &["--rhel"]));
    node.package(&["app", "1-1"]);
    node.sh("dnf install -y app");
    config.roll_out(json!({"nodeSelector": only(&node), "updates": {}}));
    assert_mentions(
        config.wait_ready_reason("UpdatesUnknown"),
        &["1 node may lack updates; node-4: no enabled repository"],
    );

    node.security_update(&["app", "2-1"]);
    let timeline = Timeline::record(&cluster);
    patch(&config);
    config.wait_ready();
    assert_eq!(
        (node.sh("rpm -q --qf %{VERSION} app"), timeline.cordons()),
        ("2".to_owned(), vec!["node-4".to_owned()])
    );
    cluster.remove_node(&node);
}
