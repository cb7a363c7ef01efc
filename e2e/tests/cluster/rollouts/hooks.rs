//! The hooks around a drain, and a config's own settings for that drain.

use std::fs;

use hostconfig_e2e::{Cluster, Host, consistently, eventually, eventually_eq, objects, repo_path};
use serde_json::{Value, json};

use super::{
    scenario::{KARPENTER, apply_all, deployment, drain_marks, only, wait_drain_marks, wait_pods},
    timeline::Timeline,
};
use crate::{
    config::{Config, IN_NAMESPACE, QUIET, assert_mentions, text},
    delivery::metrics::{ADDRESS, Prometheus},
    patching::{install, patch, versions},
};

const NO_LOAD_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

fn kill_agent(cluster: &Cluster, node: &Host) {
    let on_node = format!("--field-selector=spec.nodeName={}", node.name());
    cluster.kubectl(&[
        "delete",
        "pod",
        IN_NAMESPACE,
        "--selector=app.kubernetes.io/component=agent",
        &on_node,
    ]);
}

#[test]
fn a_failing_hook_stops_its_drain_and_the_later_hook_outlasts_the_agent_the_leader_and_the_config()
{
    let cluster = Cluster::get();
    cluster.deploy(&["--set=drain.retryAfter=2s"]);
    let (config, node) = (Config::everywhere(&cluster, "hooks"), cluster.node(2));
    let (log, may_go) = (format!("/run/{config}.log"), format!("/run/{config}.go"));
    let lines = || node.sh(&format!("cat {log} 2>/dev/null | uniq | tail -n 2 | xargs"));
    let on_node = json!({"kubernetes.io/hostname": node.name()});
    let pod = json!({"nodeSelector": on_node, "volumes": [{"name": "a", "emptyDir": {}}]});
    let mut job = deployment(&config.name, 1, pod);
    job["spec"]["template"]["metadata"]["annotations"] = json!({KARPENTER: "true"});
    apply_all(&cluster, &[job]);
    wait_pods(&cluster, &config.name, 1);
    let timeline = Timeline::record(&cluster);

    config.roll_out(json!({
        "nodeSelector": only(&node),
        "files": [{"path": config.file, "content": "on", "disruption": "Drain"}],
        "rollout": {
            "drain": {"deleteEmptyDirData": true},
            "hooks": {
                "beforeDrain": [{"name": "set", "run": format!("echo set >>{log}; echo not yet; test -e {may_go}")}],
                "afterUncordon": [{"name": "unset", "run": format!("echo $NODE_NAME >>{log}")}],
            },
        },
    }));
    let words = ["the beforeDrain hook set of config", "the script exited 1: not yet"];
    assert_mentions(config.wait_ready_reason("HookFailed"), &words);
    eventually_eq("the later hook has run too", "set node-2", lines);
    assert_eq!(timeline.cordons(), [""; 0]);

    node.write(&may_go, "");
    assert_mentions(config.wait_ready_reason("WaitingForPods"), &[KARPENTER]);
    let label =
        || cluster.object("node", node.name())["metadata"]["labels"][NO_LOAD_BALANCERS].take();
    assert_eq!((lines(), label()), ("node-2 set".to_owned(), json!("true")));
    cluster.kubectl(&[
        "delete",
        "pod",
        IN_NAMESPACE,
        "--wait=false",
        &cluster.try_leader().unwrap(),
    ]);
    config.start_deleting();
    kill_agent(&cluster, &node);
    eventually_eq("the later hook has run", "set node-2", lines);
    assert_eq!(
        (drain_marks(&cluster.object("node", node.name())), label()),
        (Vec::new(), Value::Null)
    );
    assert!(!node.exists(&config.file));

    // Without the annotation, the config's own setting lets the pod with the emptyDir go.
    let own = Config::everywhere(&cluster, "own");
    cluster.kubectl(&[
        "annotate",
        "pod",
        &format!("--selector=app={config}"),
        &format!("{KARPENTER}-"),
    ]);
    let files = json!([{"path": own.file, "content": "on", "disruption": "Drain"}]);
    own.roll_out(json!({"nodeSelector": only(&node), "files": files}));
    assert_mentions(own.wait_ready_reason("DrainBlocked"), &["emptyDir"]);
    own.patch(json!({"rollout": {"drain": {"deleteEmptyDirData": true}}}));
    own.wait_ready();
    wait_drain_marks(&cluster, &node, &[]);
}

fn ceph_cluster(health: &str) -> Value {
    let metadata = json!({"name": "ceph", "namespace": "rook-ceph"});
    json!({"apiVersion": "ceph.rook.io/v1", "kind": "CephCluster", "metadata": metadata, "status": {"ceph": {"health": health}}})
}

/// The lab has no Ceph, so a resource of the same name stands in for it, and the Jobs only print their arguments.
#[test]
fn the_ceph_example_patches_behind_a_real_prometheus_with_its_jobs_around_each_drain() {
    let cluster = Cluster::get();
    let url = format!("http://{ADDRESS}");
    let rules =
        r#"--set-json=gates.rules=[{"apiGroups":["ceph.rook.io"],"resources":["cephclusters"]}]"#;
    cluster.deploy(&[rules, &format!("--set=gates.prometheusUrls={{{url}}}")]);
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    apply_all(
        &cluster,
        &[
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "rook-ceph"}}),
            json!({
                "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
                "metadata": {"name": "cephclusters.ceph.rook.io"},
                "spec": {
                    "group": "ceph.rook.io", "scope": "Namespaced", "names": {"kind": "CephCluster", "plural": "cephclusters"},
                    "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
                },
            }),
        ],
    );
    eventually("the stand-in exists", || {
        cluster.try_apply(&ceph_cluster("HEALTH_OK").to_string()).result()
    });
    let config = Config::everywhere(&cluster, "ceph");
    for node in cluster.nodes() {
        install(&node, &[&config.name]);
        node.security_update(&[&config.name, "2"]);
    }
    cluster.kubectl(&["label", "node", "node-1", "node-2", "pool=storage"]);

    let mut others =
        objects(&fs::read_to_string(repo_path("examples/ceph-patching.yaml")).unwrap());
    let mut spec = others.remove(0)["spec"].take();
    for object in others.iter_mut().filter(|it| it["kind"] == "CronJob") {
        let container =
            &mut object["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"][0];
        (container["image"], container["command"]) =
            (json!("lab.invalid/busybox:1"), json!(["echo"]));
    }
    apply_all(&cluster, &others);
    (spec["maintenanceWindows"], spec["freezes"]) = (json!([]), json!([]));
    spec["rollout"]["gates"][1]["prometheus"] = json!({"url": url, "query": "up == 0"});
    let healthy = Prometheus::start(&[ADDRESS.to_owned()]);
    config.roll_out(spec);
    config.wait_ready();
    drop(healthy);

    let alarmed = Prometheus::start(&[ADDRESS.replace("19090", "19091")]);
    alarmed.wait_value("up", "0");
    patch(&config);
    assert_mentions(
        config.wait_ready_reason("WaitingForGate"),
        &["gate alerts is closed: up == 0 returns up{"],
    );
    drop(alarmed);
    config.wait_status("a server that is down closes the gate too", |it| {
        it.to_string().contains("can't ask")
    });
    consistently(QUIET, "no node is patched", || versions(&cluster, &config.name) == ["1"; 3]);

    let _healthy = Prometheus::start(&[ADDRESS.to_owned()]);
    config.wait_ready();
    assert_eq!(versions(&cluster, &config.name), ["2", "2", "1"]);
    let mut jobs = cluster.list(&["jobs", IN_NAMESPACE, "--sort-by=.metadata.resourceVersion"]);
    jobs.retain(|it| {
        text(&it["metadata"]["annotations"]["hostconfig.dev/hook"]).ends_with(&config.name)
    });
    let printed = |job: &Value| {
        let output = cluster.kubectl(&[
            "logs",
            IN_NAMESPACE,
            &format!("job/{}", text(&job["metadata"]["name"])),
        ]);
        output.rsplit_once(" osd ").map(|it| it.1.trim().to_owned())
    };
    // The drain of a node takes the pods of the finished Jobs along, so only the last Job is sure to have its logs.
    assert_eq!(jobs.last().and_then(printed).as_deref(), Some("unset-group noout node-2"));
    let step = |job: &Value| {
        let annotations = &job["metadata"]["annotations"];
        let stage = text(&annotations["hostconfig.dev/hook"]).split(' ').nth(1).unwrap().to_owned();
        format!("{stage} {}", text(&annotations["hostconfig.dev/node"]))
    };
    let expected = [
        "beforeDrain node-1",
        "afterUncordon node-1",
        "beforeDrain node-2",
        "afterUncordon node-2",
    ];
    assert_eq!(Vec::from_iter(jobs.iter().map(step)), expected);
    cluster.kubectl(&["delete", "jobs,cronjobs", IN_NAMESPACE, "--all"]);
}
