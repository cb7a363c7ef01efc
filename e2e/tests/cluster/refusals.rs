//! Bad configs, and an agent's limits.

use hostconfig_e2e::Cluster;
use serde_json::json;

use crate::{config::*, token::AgentToken};

#[test]
fn bad_input_is_refused_or_stalled_by_name_changes_no_host_and_stops_no_other_config() {
    let cluster = Cluster::get();
    let bad = Config::everywhere(&cluster, "bad");
    let with_file =
        |file: &str| bad.manifest(&format!("\n  files: [{{path: /srv/@/a, content: a}}, {file}]"));
    let selecting = |selection| with_file("{path: /srv/@/b}").replace("allNodes: true", selection);
    for (manifest, field) in [
        (with_file("{path: /srv/@/b, contnet: a}"), "spec.files[1].contnet"),
        (with_file("{path: /srv/@/b, mode: 0644}"), "spec.files[1].mode"),
        (with_file("{path: /srv/@/b, mode: 644}"), "spec.files[1].mode"),
        (with_file("{path: srv/@/b, content: a}"), "spec.files[1].path"),
        (with_file("{path: /srv/@/../@/b, content: a}"), "spec.files[1].path"),
        (with_file("{path: /srv/@/a, content: b}"), "spec.files[1]: Duplicate"),
        (selecting("nodeSelector: {}"), "spec.nodeSelector"),
        (selecting("nodeSelector: {matchLabels: {role: }}"), "spec.nodeSelector"),
        (selecting("allNodes: false"), "nodeSelector and allNodes"),
    ] {
        assert_mentions(cluster.try_apply(&manifest).expect_failure(), &[field]);
    }
    assert_eq!(cluster.kubectl(&["get", "hc", "--output=name"]), "");

    let [dangling, cycle, oversize, hen, egg, good] =
        ["dangling", "cycle", "oversize", "hen", "egg", "good"]
            .map(|prefix| Config::everywhere(&cluster, prefix));
    let depending_on = |other: &Config<'_>| {
        format!("\n  dependsOn: [{{name: {other}}}]\n  files: [{{path: /srv/@/a, content: a}}]")
    };
    let manifests = [
        dangling.manifest("\n  files: [{path: /srv/@/a, content: a, requires: [{package: lost}]}]"),
        cycle.manifest(
            "
            files: [{path: /srv/@/a, content: a}]
            scripts:
              - {name: x, run: 'true', requires: [{script: z}]}
              - {name: w, run: 'true', requires: [{script: x}]}
              - {name: z, run: 'true', runOn: [{script: w}]}",
        ),
        oversize.manifest(&format!(
            "\n  files: [{{path: /srv/@/a, content: {half}}}, {{path: /srv/@/b, content: b{half}}}]",
            half = "a".repeat(550 << 10)
        )),
        hen.manifest(&depending_on(&egg)),
        egg.manifest(&depending_on(&hen)),
        good.manifest("\n  files: [{path: /srv/@/a, content: a}]"),
    ];
    cluster
        .try_kubectl_with_input(&["apply", "--server-side", "--filename=-"], &manifests.concat())
        .expect_success();
    good.wait_ready();
    for (config, reason, words) in [
        (&dangling, "InvalidSpec", ["spec.files[0].requires[0]", "package:lost"].as_slice()),
        (&cycle, "InvalidSpec", &["cycle", "script:x", "script:w", "script:z"]),
        (&oversize, "InvalidSpec", &["1 MiB", "split"]),
        (&hen, "DependencyCycle", &[&hen.name, &egg.name]),
        (&egg, "DependencyCycle", &[&hen.name, &egg.name]),
    ] {
        assert_mentions(config.wait_reason("Stalled", reason), words);
        assert!(cluster.nodes().iter().all(|node| !node.exists(&config.path(""))), "{config}");
    }
    assert!(cluster.nodes().iter().all(|node| node.exists(&good.path("a"))));
}

#[test]
fn an_agent_may_write_its_own_status_and_nothing_else() {
    let cluster = Cluster::get();
    let agent = AgentToken::of(&cluster, &cluster.node(1));
    let status = json!({"status": {"summary": "9/9"}});
    assert_mentions(agent.patch("node-1/status", &status).expect_success(), &["9/9"]);
    let refusal = agent.patch("node-2/status", &status).expect_failure();
    assert_mentions(refusal, &["only the status of its own node"]);
    let refusal = agent.patch("node-1", &json!({"spec": {"paused": ["*"]}})).expect_failure();
    assert_mentions(refusal, &["Forbidden"]);
    for kind in ["secrets", "configmaps", "hostconfigs", "nodes"] {
        assert_mentions(
            agent.kubectl(&["get", kind, IN_NAMESPACE]).expect_failure(),
            &["Forbidden"],
        );
    }
}
