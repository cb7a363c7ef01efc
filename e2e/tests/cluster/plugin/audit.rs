//! `audit`: which nodes fail which rule.

use hostconfig_e2e::{Cluster, eventually};
use serde_json::{Value, json};

use super::{page_with, plugin, plugin_json};
use crate::{
    config::{Config, assert_mentions, condition, items, text},
    traces::{Traces, assert_no_writes_since, wait_event, writes},
};

const RULES: &str = r#"
  mode: Audit
  interval: 2s
  packages: [{name: @, state: Absent}]
  users: [{name: daemon, shell: /usr/sbin/nologin}]
  files:
    - {path: /srv/@/key, maxMode: "0600", owner: root}
    - {path: /srv/@/optional, ifExists: true, maxMode: "0640"}
    - {path: /srv/@/banned, state: Absent}
  fileEdits: [{name: root, path: /srv/@/sshd, line: {match: ^PermitRootLogin, value: PermitRootLogin no}}]
  services: [{name: @, state: Running}]
  assertions:
    - {name: no-strays, description: no stray files, run: "! cat /srv/@/stray 2>/dev/null"}
    - {name: counted, run: echo >>/srv/@/runs}
    - {name: only-third, run: "false", when: node.name == "node-3"}"#;
/// Rule, node, found and wanted, in the order of the rules.
const FINDINGS: [[&str; 4]; 9] = [
    ["package:@", "node-3", "version 1.0", "not installed"],
    ["file:/srv/@/key", "node-1", "mode 0644", "mode 0600 or stricter"],
    ["file:/srv/@/key", "node-2", "mode 0644", "mode 0600 or stricter"],
    ["file:/srv/@/key", "node-3", "owner daemon", "owner root"],
    ["fileEdit:root", "node-1", "PermitRootLogin yes", "PermitRootLogin no"],
    ["fileEdit:root", "node-2", "PermitRootLogin yes", "PermitRootLogin no"],
    ["service:@", "node-3", "inactive", "running"],
    ["assertion:no-strays", "node-3", "a command that exited 1", "no stray files"],
    ["assertion:only-third", "node-3", "a command that exited 1", "a command that exits 0"],
];

/// Each finding on each node, however the JSON groups them.
fn rows(groups: &Value) -> Vec<[String; 4]> {
    let mut rows = Vec::new();
    for (group, it) in items(groups)
        .iter()
        .flat_map(|group| items(&group["findings"]).iter().map(move |it| (group, it)))
    {
        assert!(it["since"].is_string(), "{it}");
        for node in items(&group["nodes"]).iter().chain(items(&it["nodes"])) {
            rows.push([&it["rule"], node, &it["found"], &it["wanted"]].map(text));
        }
    }
    rows
}

#[test]
fn ten_rules_on_three_nodes_read_by_rule_and_by_node_in_every_form_and_cost_no_write() {
    let cluster = Cluster::get();
    let (config, nodes) = (Config::everywhere(&cluster, "baseline"), cluster.nodes());
    let name = config.name.as_str();
    for node in &nodes {
        node.run_service(&config);
        node.sh(&format!(
            "mkdir /srv/{name}; cd /srv/{name}; touch key; echo PermitRootLogin yes >sshd"
        ));
    }
    nodes[2].package(&[name, "1.0"]);
    nodes[2].sh(&format!(
        "apt-get install -qq {name}; systemctl stop {name}; cd /srv/{name}; chmod 400 key; chown daemon key
        echo PermitRootLogin no >sshd; echo '=HYPERLINK(\"a\",1)' >stray; install -m 600 /dev/null optional"
    ));
    let before = nodes.each_ref().map(|node| node.stat(&config.path("key"), "%a %U %z"));
    config.apply(RULES);

    let expected = FINDINGS.map(|row| row.map(|it| it.replace('@', name)));
    let (code, by_rule) = plugin_json(&["audit"]);
    let audit = &by_rule["configs"][0];
    assert_eq!((code, rows(&audit["rules"])), (2, expected.to_vec()), "{by_rule:#}");
    assert_eq!(
        audit["counts"],
        json!({"rules": 10, "failingRules": 6, "nodes": 3, "failingNodes": 3})
    );
    let (_, by_node) = plugin_json(&["audit", name, "--by=node"]);
    let (groups, mut sorted) = (&by_node["configs"][0]["groups"], expected.to_vec());
    assert_eq!(
        [&groups[0]["nodes"], &groups[1]["nodes"]],
        [&json!(["node-3"]), &json!(["node-1", "node-2"])]
    );
    let mut found = rows(groups);
    found.sort();
    sorted.sort();
    assert_eq!(found, sorted);

    let table = plugin(&["audit", name, "-o", "csv"]);
    let cells = Vec::from_iter(
        table.stdout.lines().skip(1).map(|line| Vec::from_iter(line.splitn(9, ','))),
    );
    assert_eq!(Vec::from_iter(cells.iter().map(|it| [it[1], it[2], it[5], it[6]])), expected);
    assert_eq!((table.code, cells[7][8]), (Some(2), r#""'=HYPERLINK(""a"",1)""#));
    assert_mentions(
        plugin(&["audit", name]),
        &[
            "findings for 6 of 10 rules, on 3 of 3 nodes",
            "✗ fileEdit:root  fails on 2, holds on 1\n    node-1, node-2  (first seen ",
            "found:  PermitRootLogin yes\n      wanted: PermitRootLogin no",
            "✔ user:daemon  holds on 3",
            "✗ assertion:only-third  fails on 1, skipped on 2",
            "| =HYPERLINK",
        ],
    );
    assert_mentions(
        plugin(&["audit", name, "--by=node"]),
        &["✗ node-1, node-2  2 findings", "✗ node-3  5 findings"],
    );

    config.wait_ready();
    let listed = cluster.kubectl(&["get", "hc", name]);
    let columns = Vec::from_iter(listed.lines().map(|line| line.split_whitespace().nth(4)));
    assert_eq!(columns, [Some("DRIFTED"), Some("3")], "{listed}");
    assert!(!page_with(&["status", name], &["Drifted", "! node-3  DriftFound"]).contains('✔'));

    let (written, runs) = (writes(&cluster), nodes[0].lines(&config.path("runs")));
    eventually("the rules have been run again", || nodes[0].lines(&config.path("runs")) > runs + 1);
    assert_no_writes_since(&cluster, &written);
    assert_eq!(nodes.each_ref().map(|node| node.stat(&config.path("key"), "%a %U %z")), before);

    // A finding keeps its date through a new agent and a new revision, until it is mended.
    cluster.delete_agent_pod(&nodes[2]);
    cluster.agent_pod(&nodes[2]);
    config.apply(&RULES.replace("echo >>", "echo again >>"));
    assert_eq!(plugin_json(&["audit"]), (2, by_rule));
    nodes[2].sh(&format!("rm /srv/{name}/stray"));
    eventually("the finding has gone", || {
        plugin(&["audit"]).stdout.contains("✔ assertion:no-strays")
    });
}

#[test]
fn a_failing_assertion_holds_up_no_rollout_whose_event_says_what_it_did() {
    let cluster = Cluster::get();
    let config = Config::everywhere(&cluster, "asserted");
    cluster.nodes().iter().for_each(|node| node.run_service(&config));
    config.converge(
        r#"
  removalPolicy: Revert
  files: [{path: /srv/@/a, content: a}]
  scripts: [{name: held, run: "true", revert: "until test -e /run/@.open; do sleep 0.1; done"}]
  services: [{name: @, restartOn: [{file: /srv/@/a}]}]
  assertions: [{name: rule, run: "false", when: node.name != "node-1"}]"#,
    );
    let words = format!(
        "Restarted service:{config} on 3 nodes. Changed file:/srv/{config}/a (create) on 3 nodes"
    );
    wait_event(&cluster, &config.name, "RolloutFinished", &words);
    let (code, audit) = plugin_json(&["audit", &config.name]);
    assert_eq!((code, rows(&audit["configs"][0]["rules"]).len()), (2, 2), "{audit:#}");
    config.wait_status("two have drifted", |status| status["nodes"]["drifted"] == 2);
    let object = cluster.object("hc", &config.name);
    assert_eq!(
        [&condition(&object, "Ready")["reason"], &condition(&object, "Drifted")["status"]],
        ["Converged", "True"]
    );
    page_with(&["status", &config.name], &["✔ node-1  Converged", "! node-2, node-3  DriftFound"]);

    config.start_deleting();
    config.wait_status("the nodes are counted", |status| status["summary"] == "3 to revert");
    page_with(&["status"], &["3 to revert"]);
    cluster.nodes().iter().for_each(|node| node.write(&format!("/run/{config}.open"), ""));
    config.delete();
}
