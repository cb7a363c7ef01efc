//! `plan` predicts, changes no host, and leaves nothing behind.

use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

use hostconfig_e2e::{Cluster, Host, eventually, repo_path};
use serde_json::{Value, json};

use super::{built, plugin, plugin_json, save, through_kubectl};
use crate::{
    config::{Config, IN_NAMESPACE, assert_mentions, items, text},
    traces::Traces,
};

const MARKER: &str = "marker-7f3a";

fn sources(config: &Config<'_>, public: &str, secret: &str) -> String {
    let metadata = format!("metadata: {{name: {config}, namespace: hostconfig}}");
    format!(
        "---\napiVersion: v1\nkind: ConfigMap\n{metadata}\ndata: {{key: \"{public}\\n\"}}\n\
         ---\napiVersion: v1\nkind: Secret\n{metadata}\nstringData: {{key: {secret}}}\n"
    )
}

fn leftovers(cluster: &Cluster) -> String {
    let kinds = "hostconfigs,configmaps,secrets";
    cluster.kubectl(&["get", kinds, IN_NAMESPACE, "--selector=hostconfig.dev/plan", "-o=name"])
}

/// Each resource of the config, with a value that any change to it moves.
fn fingerprints(config: &Config<'_>, node: &Host) -> Vec<(String, String)> {
    let script = format!(
        "find /srv/{config} -type f -printf 'file:%p %i-%C@-%m\\n'
         echo service:{config} $(systemctl show --value -p InvocationID {config})
         echo script:once $(cat /run/{config}.once)
         echo package:{config} $(dpkg-query -W -f '${{Version}}' {config} 2>/dev/null)"
    );
    let split = |line: &str| {
        let (resource, value) = line.split_once(' ').unwrap_or((line, ""));
        (resource.to_owned(), value.to_owned())
    };
    node.sh(&script).lines().map(split).collect()
}

/// The resources that the plan would change on a node, sorted.
fn predicted(plan: &Value, node: &Host) -> Vec<String> {
    let groups = items(&plan["configs"][0]["groups"]).iter();
    let own = groups.filter(|group| items(&group["nodes"]).contains(&json!(node.name())));
    let changes = own.flat_map(|group| items(&group["changes"]));
    let mut resources = Vec::from_iter(changes.map(|change| text(&change["resource"])));
    resources.sort();
    resources
}

#[test]
fn a_plan_predicts_what_applying_does_on_nodes_that_differ_and_changes_no_host() {
    let cluster = Cluster::get();
    let nodes = cluster.nodes();
    let config = Config::everywhere(&cluster, "planned");
    let spec = |packages: &str, file: &str| {
        config.manifest(&format!(
            r#"
  removalPolicy: Revert
  vars: [{{name: zone, valueFrom: {{nodeLabel: zone, default: none}}}}]
  packages: [{packages}]
  files:
    - {{path: /etc/systemd/system/@.service, content: "[Service]\nExecStart=/bin/sleep infinity\n"}}
    - {{path: /srv/@/public, contentFrom: {{configMapKeyRef: {{name: @, key: key}}}}}}
    - {{path: /srv/@/secret, mode: "0644", contentFrom: {{secretKeyRef: {{name: @, key: key}}}}}}
    - {{path: /srv/@/zone, template: true, content: "{file}"}}
    {}
  scripts: [{{name: once, run: date +%N >/run/@.once}}]
  services: [{{name: @, state: Running, restartOn: [{{file: /srv/@/zone}}]}}]"#,
            if packages.is_empty() { "- {path: /srv/@/dropped, content: a}" } else { "" },
        ))
    };
    cluster.kubectl(&["label", "node", "node-1", "zone=east"]);
    for node in &nodes {
        node.package(&[&config.name, "1.0"]);
    }
    nodes[2].sh(&format!("apt-get update -qq; apt-get install -qq {config}"));
    cluster.apply(&(sources(&config, "old", "old") + &spec("", "none")));
    config.wait_ready();

    let folder = tempfile::tempdir().unwrap();
    let next = sources(&config, "new", MARKER) + &spec("{name: @}", "{{ vars.zone }}");
    let file = save(folder.path(), "next.yaml", &next);
    let before = nodes.each_ref().map(|node| fingerprints(&config, node));
    let (code, plan) = plugin_json(&["plan", "-f", &file]);
    let page = plugin(&["plan", "-f", &file, "--diff"]).stdout;
    assert_eq!((code, items(&plan["configs"][0]["groups"]).len()), (2, 3), "{page}");
    assert_mentions(
        &page,
        &["-old\n", "+new\n", "+east", "restart", "revert: remove", "3 of 3 nodes"],
    );
    assert!(!page.contains(MARKER) && !plan.to_string().contains("\"diff\""), "{page}{plan}");
    assert_eq!(nodes.each_ref().map(|node| fingerprints(&config, node)), before);
    assert_eq!(leftovers(&cluster), "");

    cluster.apply(&next);
    plugin(&["status", &config.name, "--watch", "--timeout=90s"]).expect_success();
    for (node, before) in nodes.iter().zip(before) {
        let after = fingerprints(&config, node);
        let moved =
            before.iter().chain(&after).filter(|it| !(before.contains(it) && after.contains(it)));
        let mut changed = Vec::from_iter(moved.map(|(resource, _)| resource.clone()));
        changed.sort();
        changed.dedup();
        assert_eq!(predicted(&plan, node), changed, "on {}:\n{page}", node.name());
    }
    let again = plugin(&["plan", "-f", &file]).expect_success();
    assert_mentions(again, &["node-1, node-2, node-3  no change"]);
    // Spares the next test the wait for a revert.
    config.patch(json!({"removalPolicy": "Retain"}));
}

#[test]
fn a_plan_tells_of_reboots_conflicts_missing_sources_and_nodes_left_behind() {
    let cluster = Cluster::get();
    let (config, other) =
        (Config::everywhere(&cluster, "narrowed"), Config::everywhere(&cluster, "other"));
    config.apply("\n  files: [{path: /srv/@/a, content: a}]");
    other.converge("\n  files: [{path: /srv/@/a, content: a}]");
    config.wait_ready();
    let folder = tempfile::tempdir().unwrap();
    let plan = |spec: &str| {
        let one_node = "nodeSelector: {matchLabels: {kubernetes.io/hostname: node-1}}";
        let manifest = config.manifest(spec).replace("allNodes: true", one_node);
        plugin(&["plan", "-f", &save(folder.path(), "next.yaml", &manifest)])
    };

    let reboots = plan("\n  files: [{path: /srv/@/a, content: b, disruption: Reboot}]");
    let words =
        ["update content [drain, reboot]", "node-2, node-3  no longer selected", "1 to reboot"];
    assert_mentions(&reboots, &words);
    assert_eq!(reboots.code, Some(2));
    assert!(cluster.object("node", "node-1")["spec"]["unschedulable"].is_null());

    let conflicts = plan(&format!("\n  files: [{{path: /srv/{other}/a, content: b}}]"));
    assert_mentions(conflicts.expect_failure(), &["node-1  would fail", "Conflict"]);
    let stalls =
        plan("\n  files: [{path: /srv/@/a, contentFrom: {secretKeyRef: {name: gone, key: k}}}]");
    assert_mentions(stalls.expect_failure(), &["would stall", "there is no Secret gone"]);
}

#[test]
fn the_copies_of_a_killed_plan_are_hidden_and_expire() {
    let cluster = Cluster::get();
    let config = Config::everywhere(&cluster, "killed");
    let spec = "\n  files: [{path: /srv/@/a, contentFrom: {secretKeyRef: {name: @, key: key}}}]";
    let folder = tempfile::tempdir().unwrap();
    let file =
        save(folder.path(), "a.yaml", &(sources(&config, "a", "a") + &config.manifest(spec)));
    // It has every mark of a copy that expired long ago, but it enforces.
    let marks = "labels: {hostconfig.dev/plan: 'true'}, annotations: \
                 {hostconfig.dev/plan-of: a, hostconfig.dev/plan-expires-after: 1s}, name:";
    let lookalike = Config::everywhere(&cluster, "lookalike");
    cluster.apply(&lookalike.manifest("\n  mode: Enforce").replacen("name:", marks, 1));

    let end_early = |signal: &str| {
        let mut child = Command::new(repo_path("e2e/lab"))
            .args(through_kubectl(&built(), &["plan", "-f", &file, "--timeout=3s"]))
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let first = BufReader::new(child.stderr.as_mut().unwrap()).lines().next();
        Command::new("sh")
            .args(["-c", &format!("kill -{signal} {}", child.id())])
            .status()
            .unwrap();
        let rest = child.wait_with_output().unwrap().stderr;
        assert_mentions(first.unwrap().unwrap(), &["asking the nodes"]);
        String::from_utf8(rest).unwrap()
    };
    assert_mentions(end_early("TERM"), &["interrupted"]);
    assert!(!leftovers(&cluster).contains(&config.name));
    end_early("KILL");
    let copies = [format!("hostconfig.dev/{config}-plan-"), format!("secret/{config}-plan-")];
    assert_mentions(leftovers(&cluster), &[&copies[0], &copies[1]]);
    assert!(!plugin(&["status"]).expect_success().contains(&config.name));

    eventually("the copies are gone", || match leftovers(&cluster) {
        left if left.contains(&config.name) => Err(left),
        _ => Ok(()),
    });
    lookalike.wait_ready();
    assert!(cluster.nodes().iter().all(|node| !node.exists(&config.path("a"))));
}

#[test]
fn whole_sources_accounts_and_mounts_are_planned_applied_and_reverted() {
    let cluster = Cluster::get();
    let node = cluster.node(1);
    let config = Config::on(&cluster, "whole", &node);
    let manifest = sources(&config, "public", MARKER)
        + &config.manifest(
            "
  removalPolicy: Revert
  mounts: [{path: /srv/@, source: tmpfs, type: tmpfs}]
  users: [{name: @, system: true}]
  files:
    - {path: /srv/@/map, type: Directory, owner: @, contentFrom: {configMapRef: {name: @}}}
    - {path: /srv/@/secret, type: Directory, contentFrom: {secretRef: {name: @}}}",
        );
    let folder = tempfile::tempdir().unwrap();
    let file = save(folder.path(), "whole.yaml", &manifest);
    let (code, plan) = plugin_json(&["plan", "-f", &file]);
    let resources = ["file:/srv/@/map", "file:/srv/@/secret", "mount:/srv/@", "user:@"];
    let resources = Vec::from(resources.map(|it| it.replace('@', &config.name)));
    assert_eq!((code, predicted(&plan, &node)), (2, resources), "{plan}");
    assert!(!node.exists(&format!("/srv/{config}")));

    cluster.apply(&manifest);
    config.wait_ready();
    let files =
        || node.sh(&format!("cd /srv/{config}; find . -type f -printf '%P %m %u\\n' | sort"));
    assert_eq!(files(), format!("map/key 644 {config}\nsecret/key 600 root"));
    assert_eq!(node.read(&config.path("secret/key")), MARKER);
    let stored = cluster.kubectl(&["get", "controllerrevisions,hs,hc", IN_NAMESPACE, "-o=json"]);
    assert!(!stored.contains(MARKER));

    config.source("ConfigMap", json!({"data": {"other": "new"}}));
    let expected = format!("map/other 644 {config}\nsecret/key 600 root");
    eventually("the key has been replaced", || files() == expected);
    config.delete();
    node.sh(&format!("test ! -e /srv/{config}; ! id {config}"));
}

#[test]
fn a_plan_names_what_cannot_be_had_or_is_refused_and_a_selector_that_matches_nothing() {
    let cluster = Cluster::get();
    let (node, folder) = (cluster.node(1), tempfile::tempdir().unwrap());
    let config = Config::on(&cluster, "refused", &node);
    node.sh(&format!("mkdir /srv/{config}; touch /srv/{config}/a"));
    let plan = |manifest: &str, options: &[&str]| {
        plugin(&[&["plan", "-f", &save(folder.path(), "a.yaml", manifest)], options].concat())
    };
    let before = node.fingerprint(&config);

    let packages =
        config.manifest("\n  packages: [{name: haprxoy}, {name: needrestart, version: '99'}]");
    assert_mentions(
        plan(&packages, &[]).expect_failure(),
        &["would fail", "no package haprxoy", "Did you mean haproxy?", "no needrestart 99"],
    );
    let files = config.manifest(
        r#"
  files:
    - {path: /srv/@/a, content: bad, mode: "0600", validate: 'echo line 1 is bad; grep good "$1"'}
    - {path: /srv/@/b, content: b, when: os.family == "rhel"}"#,
    );
    let hopeful = plan(&files, &[]);
    assert_mentions(
        &hopeful,
        &[
            "other content, mode 0644 → the declared content, mode 0600",
            &format!("skipped by `when`: file:/srv/{config}/b"),
        ],
    );
    let validated = plan(&files, &["--validate"]);
    assert_mentions(&validated, &["ValidationFailed", "| line 1 is bad"]);
    assert_eq!([hopeful.code, validated.code], [Some(2), Some(1)]);
    assert_eq!(node.fingerprint(&config), before);

    let astray = files.replace("node-1", "node-11");
    let warning =
        ["warning: ", "nodeSelector matches no node", "never node-11. Did you mean node-1"];
    assert_mentions(plan(&astray, &[]).expect_success(), &warning);
    cluster.apply(&astray);
    assert_mentions(plugin(&["status"]).expect_success(), &warning);
}
