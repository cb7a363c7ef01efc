//! Bad configs, and an agent's limits.

use hostconfig_e2e::Cluster;
use serde_json::{Value, json};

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
    let probe = |number| {
        let pod = cluster.agent_pod(&cluster.node(number));
        let path = format!("/api/v1/namespaces/hostconfig/pods/{pod}:10250/proxy/");
        agent.kubectl(&["get", "--raw", &path]).expect_failure()
    };
    assert_mentions(probe(1), &["BadRequest"]);
    assert_mentions(probe(2), &["only the ports of its own pod"]);
    for kind in ["secrets", "configmaps", "hostconfigs", "nodes"] {
        assert_mentions(
            agent.kubectl(&["get", kind, IN_NAMESPACE]).expect_failure(),
            &["Forbidden"],
        );
    }
}

#[test]
fn a_bad_zone_time_or_budget_is_refused_with_the_field_named() {
    let cluster = Cluster::get();
    let config = Config::everywhere(&cluster, "refused");
    let spec = |key: &str, value: Value| json!({key: value, "files": [{"path": config.file, "content": "x"}]});
    let window = |field: &str, value: Value| {
        let mut window = json!({"start": "22:00", "end": "02:00"});
        window[field] = value;
        (spec("maintenanceWindows", json!([window])), format!("spec.maintenanceWindows[0].{field}"))
    };
    let rollout = |field: &str, value: Value| {
        (spec("rollout", json!({field: value})), format!("spec.rollout.{field}"))
    };
    for (spec, field) in [
        window("start", json!("25:00")),
        window("start", json!(1320)),
        window("end", json!("2am")),
        window("days", json!(["Caturday"])),
        rollout("maxUnavailable", json!(0)),
        rollout("maxUnavailable", json!("0%")),
        rollout("maxUnavailable", json!("101%")),
        rollout("maxUnavailable", json!("two")),
        rollout("maxFailures", json!(-1)),
        rollout("minReady", json!("soon")),
        rollout("progressDeadline", json!(30)),
        rollout("canary", json!({})),
    ] {
        let refusal = cluster.try_apply(&config.object(spec).to_string()).expect_failure();
        assert_mentions(&refusal, &[&field]);
    }

    // The API server has no zone database, so this one is the controller's to refuse.
    let (spec, field) = window("timeZone", json!("Europe/Berlim"));
    config.roll_out(spec);
    assert_mentions(config.wait_ready_reason("InvalidSpec"), &[&field]);
    assert_eq!(condition(&cluster.object("hostconfig", &config.name), "Stalled")["status"], "True");
    for state in cluster.list(&["hoststates"]) {
        assert_eq!(items(&state["spec"]["assignments"]).len(), 0, "{state}");
    }
}
