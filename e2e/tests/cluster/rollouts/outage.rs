//! Health checks that fail for a cause outside the config.

use hostconfig_e2e::{Cluster, consistently, eventually, eventually_eq};
use serde_json::json;

use super::{
    scenario::only,
    timeline::{Timeline, changes},
};
use crate::config::{Config, QUIET};

#[test]
fn after_every_node_has_failed_a_bad_revision_stops_at_the_canary_and_a_good_one_ships() {
    let cluster = Cluster::get();
    let (config, canary) = (Config::everywhere(&cluster, "outage"), cluster.node(2));
    let outage = format!("/run/{config}");
    // The fix does without what is out.
    let check =
        format!("grep fixed {0} || {{ grep good {0} && test ! -e {outage}; }}", config.file);
    let spec = |content: &str| {
        json!({
            "interval": "2s",
            "rollout": {"maxUnavailable": 1, "canary": only(&canary)},
            "files": [{"path": config.file, "content": content}],
            "healthChecks": [{"name": "sound", "run": check, "timeout": "1s"}],
        })
    };
    config.roll_out(spec("good"));
    config.wait_ready();
    cluster.nodes().iter().for_each(|node| node.write(&outage, ""));
    config.wait_status("every node has failed", |status| status["nodes"]["failed"] == 3);

    config.roll_out(spec("bad"));
    config.wait_ready_reason("RolloutHalted");
    consistently(QUIET, "only the canary has it", || config.contents() == ["good", "bad", "good"]);

    config.roll_out(spec("fixed"));
    config.wait_ready();
    assert_eq!(config.contents(), ["fixed"; 3]);
}

#[test]
fn the_ready_label_stays_while_a_health_check_has_time_left_to_pass() {
    const LABEL: &str = "example.com/steady";
    let cluster = Cluster::get();
    let (config, node) = (Config::everywhere(&cluster, "blip"), cluster.node(3));
    let blip = format!("/run/{config}");
    config.roll_out(json!({
        "nodeSelector": only(&node),
        "interval": "2s",
        "readyLabel": LABEL,
        "healthChecks": [{"name": "sound", "run": format!("test ! -e {blip}"), "timeout": "2m"}],
    }));
    eventually_eq("the node has the label", "true", || {
        cluster.object("node", node.name())["metadata"]["labels"][LABEL].take()
    });

    let timeline = Timeline::record(&cluster);
    node.write(&blip, "");
    eventually("the controller has seen it", || config.status()["nodes"]["progressing"] == 1);
    node.sh(&format!("rm {blip}"));
    config.wait_ready();
    let labels = changes(&timeline.moments(), |moment| {
        moment.nodes[node.name()]["metadata"]["labels"][LABEL].clone()
    });
    assert_eq!(labels, ["true"]);
}
