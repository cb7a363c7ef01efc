//! A var that lists the nodes, while a node joins and leaves.

use hostconfig_e2e::{Cluster, Host, eventually, eventually_eq};
use serde_json::{Value, json};

use super::{scenario::report, timeline::Timeline};
use crate::{
    config::{Config, assert_mentions, find, items, text},
    plugin::plugin,
};

/// The rules are in a chain that no packet enters.
fn spec(chain: &str, mark: &str) -> Value {
    let hosts =
        "{% for peer in vars.peers %}{{ peer.internalIP }} {{ peer.name }}.MARK\n{% endfor %}";
    let rules = "{% for peer in vars.peers %}iptables --append CHAIN --source {{ peer.internalIP }} --jump ACCEPT\n{% endfor %}";
    let flush = "iptables --new-chain CHAIN || iptables --flush CHAIN";
    let revert = "iptables --flush CHAIN; iptables --delete-chain CHAIN";
    json!({
        "rollout": {"maxUnavailable": 1, "onFailure": "Halt"},
        "removalPolicy": "Revert",
        "vars": [{"name": "peers", "valueFrom": {"nodes": {}}}],
        "fileEdits": [{"name": "peers", "path": "/etc/hosts", "template": true, "block": hosts.replace("MARK", mark)}],
        "scripts": [{
            "name": "firewall",
            "template": true,
            "run": format!("{flush}\n{rules}").replace("CHAIN", chain),
            "revert": revert.replace("CHAIN", chain),
        }],
    })
}

#[test]
fn the_hosts_file_and_the_firewall_follow_a_node_that_joins_and_an_undo_outlasts_its_leaving() {
    let cluster = Cluster::get();
    let (config, chain) = (Config::everywhere(&cluster, "peers"), "LISTED-PEERS");
    config.roll_out(spec(chain, "first"));
    config.wait_ready_on(3);

    let timeline = Timeline::record(&cluster);
    let joiner = cluster.add_node("listed", &[]);
    let address = eventually("the Node has an address", || {
        let node = cluster.object("node", joiner.name());
        let address = text(&find(&node["status"]["addresses"], "type", "InternalIP")["address"]);
        (!address.is_empty()).then_some(address)
    });
    let knows_joiner = |node: &Host| {
        let rules = node.sh(&format!("iptables --list-rules {chain} || true"));
        let line = format!("{address} {}.first", joiner.name());
        [node.read("/etc/hosts").contains(&line), rules.contains(&format!("{address}/32"))]
    };
    for node in cluster.nodes().iter().chain([&joiner]) {
        eventually_eq("the node knows the new node", [true; 2], || knows_joiner(node));
    }
    config.wait_ready_on(4);
    for moment in timeline.moments() {
        let is_changing = |state: &&Value| {
            let (given, report) = (&items(&state["spec"]["assignments"]), report(state, &config));
            let given = given.iter().find(|it| it["config"] == config.name.as_str());
            given.is_some_and(|it| it["id"] != report["id"] || report["phase"] != "Ready")
        };
        let old = moment.states.iter().filter(|it| it.0 != joiner.name()).map(|it| it.1);
        assert!(old.filter(is_changing).count() <= 1, "the budget is exceeded");
    }

    let file = tempfile::Builder::new().suffix(".yaml").tempfile().unwrap();
    let second = config.object(spec(chain, "second")).to_string();
    std::fs::write(&file, &second).unwrap();
    let plan = plugin(&["plan", "--diff", "--filename", file.path().to_str().unwrap()]);
    assert_mentions(plan.stdout, &[&format!("{address} {}.second", joiner.name())]);

    cluster.apply(&second);
    cluster.wait_ready(&config.name);
    plugin(&["undo", &config.name]).expect_success();
    cluster.remove_node(&joiner);
    for node in cluster.nodes() {
        eventually("the node has the first spec without the node that left", || {
            let hosts = node.read("/etc/hosts");
            (hosts.contains(".first") && knows_joiner(&node) == [false; 2]).then_some(())
        });
    }
    config.wait_reason("Stalled", "Undone");
    config.delete();
}
