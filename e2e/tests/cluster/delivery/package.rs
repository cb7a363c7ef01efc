//! Installing from what a release ships.

use std::fs;

use hostconfig_e2e::{Cluster, Host, eventually, lab, objects, tool, try_lab};
use serde_json::Value;

use crate::{config::*, traces::*};

const CRD: &str = "hostconfigs.hostconfig.dev";
const FIELDS: &str = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties";
/// A field that the older chart's CRD lacks.
const NEW_FIELD: &str = "readyLabel";

/// Packages the chart as `new.tgz`, and an older one as `old.tgz`.
fn package(dir: &str) {
    let pack = |chart: &str, version: &str, name: &str| {
        lab(&["helm", "package", chart, "-d", dir, "--version", version, "--app-version", version]);
        fs::rename(format!("{dir}/hostconfig-{version}.tgz"), format!("{dir}/{name}")).unwrap();
    };
    pack("charts/hostconfig", "0.0.2", "new.tgz");
    lab(&["run", "--", "tar", "-xf", &format!("{dir}/new.tgz"), "-C", dir]);
    let file = format!("{dir}/hostconfig/files/hostconfigs.yaml");
    let mut crd = objects(&fs::read_to_string(&file).unwrap()).remove(0);
    crd.pointer_mut(FIELDS).and_then(Value::as_object_mut).unwrap().remove(NEW_FIELD).unwrap();
    let to_yaml = ["patch", "--local", "-f-", "--type=merge", "--patch={}", "--output=yaml"];
    fs::write(file, tool("kubectl", &to_yaml, &crd.to_string()).expect_success()).unwrap();
    pack(&format!("{dir}/hostconfig"), "0.0.1", "old.tgz");
}

/// Differs once haproxy is reinstalled, reconfigured, reloaded or restarted.
fn fingerprint(node: &Host) -> String {
    node.sh("stat -c '%i %z' /etc/haproxy/haproxy.cfg /var/lib/dpkg/status; pgrep -x haproxy
        systemctl show --property=InvocationID,ExecReload haproxy")
}

#[test]
fn a_packaged_chart_runs_haproxy_and_an_upgrade_updates_the_crds_and_disturbs_no_host() {
    let cluster = Cluster::get();
    let nodes = cluster.nodes();
    let temp = tempfile::tempdir().unwrap();
    let dir = temp.path().to_str().unwrap();
    package(dir);
    let image = cluster.helm(&["get", "values", "hostconfig", IN_NAMESPACE, "--output=json"]);
    fs::write(temp.path().join("image.json"), image).unwrap();
    let helm = |verb: &str, chart: &str| {
        let elsewhere = ["run", "--", "env", "--chdir", dir, "helm", verb, "hostconfig", chart];
        let options = [IN_NAMESPACE, "--values=image.json", "--wait", "--timeout=2m"];
        try_lab(&[&elsewhere[..], &options].concat()).expect_success()
    };
    let has_new_field =
        || cluster.object("crd", CRD).pointer(FIELDS).unwrap()[NEW_FIELD].is_object();

    cluster.helm(&["uninstall", "hostconfig", IN_NAMESPACE, "--no-hooks"]);
    cluster.kubectl(&["delete", "crd", CRD, "hoststates.hostconfig.dev"]);
    nodes.iter().for_each(Traces::purge_haproxy);
    let notes = helm("install", "./old.tgz");
    assert_mentions(notes, &["pod-security.kubernetes.io/enforce=privileged"]);
    assert!(!has_new_field());
    cluster.kubectl(&["apply", "--filename=examples/haproxy.yaml"]);
    cluster.wait_ready("haproxy");
    for node in &nodes {
        assert_mentions(node.sh("curl --silent --fail localhost:8080"), &["hello from"]);
    }

    let before = nodes.each_ref().map(fingerprint);
    let revision = || cluster.object("hc", "haproxy")["status"]["updateRevision"].take();
    let (old_revision, pods) = (revision(), nodes.each_ref().map(|node| cluster.agent_pod(node)));
    helm("upgrade", "./new.tgz");
    assert!(has_new_field());
    for (node, old) in nodes.iter().zip(pods) {
        eventually("the new agent has looked at the host", || {
            let metrics = node.try_sh("curl --silent 127.0.0.1:9732/metrics").stdout;
            cluster.agent_pod(node) != old && metrics.contains(r#"config="haproxy",phase="Ready""#)
        });
    }
    cluster.wait_ready("haproxy");
    assert_eq!(revision(), old_revision);
    assert_eq!(nodes.each_ref().map(fingerprint), before);
}

#[test]
fn a_dry_run_accepts_the_plain_manifest_and_the_kustomize_example() {
    let cluster = Cluster::get();
    let apply = ["apply", "--server-side", "--force-conflicts", "--dry-run=server"];
    for (source, object) in [
        ("--filename=deploy/install.yaml", "daemonset.apps/hostconfig-agent"),
        ("--kustomize=examples/gitops/kustomize", "hostconfig.hostconfig.dev/motd"),
    ] {
        assert_mentions(cluster.kubectl(&[&apply[..], &[source]].concat()), &[object]);
    }
}
