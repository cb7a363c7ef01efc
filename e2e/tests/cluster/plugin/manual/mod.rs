//! Runs every command that the README and the manual show. `stand-ins.sh` says where each goes.

mod pages;
mod reader;
mod set_up;

use hostconfig_e2e::Cluster;
use serde_json::json;

use self::reader::Reader;
use crate::traces::Traces;

const TUTORIAL: &str = "docs/tutorial.md";

#[test]
fn the_tutorial_prints_what_it_shows_and_leaves_nothing_behind() {
    let (cluster, reader) = (Cluster::get(), Reader::with_plugin());
    let blocks = Vec::from_iter(pages::blocks().into_iter().filter(|it| it.page == TUTORIAL));
    assert!(blocks.len() > 5);
    for block in &blocks {
        reader.follow(block);
    }
    for node in cluster.nodes() {
        assert_eq!(
            node.sh("find /etc -name 'hello.*'; systemctl is-active hello || :"),
            "inactive"
        );
    }
}

#[test]
fn every_command_for_a_running_cluster_works() {
    let (cluster, reader) = (Cluster::get(), Reader::with_plugin());
    cluster.nodes().iter().for_each(Traces::purge_haproxy);
    // Other tests leave updates behind that only some of the nodes can get.
    let patching = json!({
        "apiVersion": "hostconfig.dev/v1alpha1", "kind": "HostConfig", "metadata": {"name": "patching"},
        "spec": {"allNodes": true, "updates": {"exclude": ["*"]}},
    });
    let mut blocks = pages::blocks();
    blocks.retain(|block| !block.sets_up() && block.page != TUTORIAL);
    assert!(blocks.len() > 10);
    for block in &blocks {
        if block.has("hostconfig updates") {
            cluster.apply(&patching.to_string());
        }
        reader.follow(block);
    }
    // Many are only a command's name, so its words and flags are all that can be tried.
    for mention in pages::mentions() {
        let lacks_value = [" -f", " --node"].iter().any(|flag| mention.ends_with(flag));
        let value = if lacks_value { "value" } else { "" };
        let command = format!("{} {value} --help", mention.replace("CONFIG", "haproxy"));
        let (code, output) = reader.shell(&command);
        assert_eq!(code, Some(0), "{mention}: {output}");
    }
    cluster.kubectl(&["delete", "hostconfigs", "--all", "--timeout=90s"]);
    cluster.nodes().iter().for_each(Traces::purge_haproxy);
}
