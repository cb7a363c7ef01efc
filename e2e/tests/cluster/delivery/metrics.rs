//! Metrics as a real Prometheus sees them, and JSON logs.

use std::{
    fs,
    process::{Child, Command},
};

use hostconfig_e2e::{
    Cluster, eventually, eventually_eq, lab, objects, render_chart, repo_path, tool,
};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::curl;
use crate::{config::*, traces::*};

/// On the bridge of the lab's network, where pods can reach it.
pub const ADDRESS: &str = "10.77.0.1:19090";

pub struct Prometheus {
    process: Child,
    _data: TempDir,
}

impl Prometheus {
    pub fn start(targets: &[String]) -> Self {
        let data = tempfile::tempdir().unwrap();
        let config = json!({
            "global": {"scrape_interval": "2s"},
            "scrape_configs": [{"job_name": "hostconfig", "static_configs": [{"targets": targets}]}],
        });
        fs::write(data.path().join("prometheus.yml"), config.to_string()).unwrap();
        let process = Command::new(repo_path("e2e/lab"))
            .args(["run", "--", &lab(&["which", "prometheus"]), "--log.level=error"])
            .args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"])
            .args(["--web.listen-address", ADDRESS])
            .current_dir(data.path())
            .spawn()
            .unwrap();
        Self { process, _data: data }
    }

    /// The values of an instant query.
    fn query(&self, query: &str) -> Result<Vec<String>, String> {
        let (url, query) = (format!("http://{ADDRESS}/api/v1/query"), format!("query={query}"));
        let answer: Value =
            serde_json::from_str(&curl(&[&url, "--data-urlencode", &query]).result()?).unwrap();
        Ok(items(&answer["data"]["result"]).iter().map(|it| text(&it["value"][1])).collect())
    }

    #[track_caller]
    pub fn wait_value(&self, query: &str, value: &str) {
        eventually_eq(query, Ok(vec![value.to_owned()]), || self.query(query));
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}

/// The addresses that the chart's PodMonitor selects.
fn targets(cluster: &Cluster) -> Vec<String> {
    let set = "--set=metrics.enabled=true,metrics.podMonitor.enabled=true";
    let yaml = render_chart(&[set, "--show-only=templates/metrics.yaml"]).expect_success();
    let monitor = objects(&yaml).remove(0)["spec"].take();
    let labels = monitor["selector"]["matchLabels"].as_object().unwrap();
    let mut targets = Vec::new();
    for pod in cluster.list(&["pods", IN_NAMESPACE]) {
        let selected = labels.iter().all(|(key, value)| pod["metadata"]["labels"][key] == *value);
        if !selected || !pod["metadata"]["deletionTimestamp"].is_null() {
            continue;
        }
        for port in items(&pod["spec"]["containers"][0]["ports"]) {
            if items(&monitor["podMetricsEndpoints"]).iter().any(|it| it["port"] == port["name"]) {
                targets.push(format!(
                    "{}:{}",
                    text(&pod["status"]["podIP"]),
                    port["containerPort"]
                ));
            }
        }
    }
    targets
}

#[test]
fn by_default_an_agents_metrics_stay_on_its_loopback() {
    let cluster = Cluster::get();
    let local = cluster.node(1).sh("curl --silent --fail 127.0.0.1:9732/metrics");
    assert_mentions(local, &["hostconfig_agent_working 1"]);
    let node = cluster.object("node", "node-1");
    let address = text(&find(&node["status"]["addresses"], "type", "InternalIP")["address"]);
    let outside = curl(&[&format!("http://{address}:9732/metrics")]);
    assert_eq!(outside.code, Some(7), "the connection is refused: {outside}");
}

#[test]
fn prometheus_has_data_for_every_dashboard_query_and_json_logs_parse() {
    let cluster = Cluster::get();
    cluster.deploy(&["--set=metrics.enabled=true,logFormat=json"]);
    let targets = targets(&cluster);
    assert_eq!(targets.len(), 5, "two controllers and three agents: {targets:?}");
    let prometheus = Prometheus::start(&targets);

    let node = cluster.node(1);
    let (good, bad) = (Config::everywhere(&cluster, "good"), Config::on(&cluster, "bad", &node));
    bad.apply("\n  scripts: [{name: broken, run: 'echo \"a\\b\"; echo c; exit 1'}]");
    cluster.nodes().iter().for_each(|node| node.security_update(&[]));
    node.package(&[&good.name, "1"]);
    node.sh(&format!("apt-get install {good}; touch /run/reboot-required"));
    node.security_update(&[&good.name, "2"]);
    good.converge("\n  files: [{path: /srv/@/a, content: a}]\n  updates: {reboot: Never}");
    node.sh(&format!("rm {}", good.path("a")));
    node.wait_content(&good.path("a"), "a");
    for (series, value) in [
        ("sum(up)".to_owned(), "5"),
        ("hostconfig_config_pending_updates".to_owned(), "1"),
        ("hostconfig_config_update_nodes{state='RebootRequired'}".to_owned(), "1"),
        (
            "sum(hostconfig_agent_pending_updates + hostconfig_agent_reboot_required)".to_owned(),
            "2",
        ),
        ("sum(hostconfig_controller_leader)".to_owned(), "1"),
        (format!("hostconfig_config_nodes{{config='{good}',phase='Ready'}}"), "3"),
        (format!("hostconfig_config_ready{{config='{good}'}}"), "1"),
        (format!("sum(hostconfig_agent_repairs_total{{config='{good}'}})"), "1"),
        (format!("hostconfig_config_state{{config='{bad}',phase='Stalled'}}"), "1"),
        ("hostconfig_agent_unready_resources{kind='script',reason='ScriptFailed'}".to_owned(), "1"),
    ] {
        prometheus.wait_value(&series, value);
    }

    node.sh("rm /run/reboot-required");
    let dashboard = fs::read(repo_path("charts/hostconfig/files/dashboard.json")).unwrap();
    let dashboard: Value = serde_json::from_slice(&dashboard).unwrap();
    let queries: Vec<_> =
        items(&dashboard["panels"]).iter().flat_map(|panel| items(&panel["targets"])).collect();
    assert!(queries.len() >= 10);
    for query in queries {
        let query = text(&query["expr"]).replace("$config", ".*").replace("$__rate_interval", "5m");
        eventually(&query, || match prometheus.query(&query)? {
            values if values.iter().any(|value| value != "NaN") => Ok(()),
            values => Err(format!("{values:?}")),
        });
    }

    let scrape =
        |target: &String| curl(&[&format!("http://{target}/metrics")]).expect_success() + "\n";
    for page in targets.iter().map(scrape) {
        tool("promtool", &["check", "metrics"], &page).expect_success();
        for unbounded in ["node-1", "/srv/", "broken"] {
            assert!(!page.contains(unbounded), "{page}");
        }
    }

    for logs in [cluster.controller_logs(), cluster.agent_logs(&node)] {
        assert_mentions(&logs, &[&bad.name]);
        for line in logs.lines() {
            let entry: Value = serde_json::from_str(line).unwrap_or_else(|_| panic!("{line}"));
            assert!(
                ["timestamp", "level", "message"].iter().all(|it| entry[it].is_string()),
                "{line}"
            );
        }
    }

    good.delete();
    let left = format!("{{config='{good}'}}");
    eventually_eq("its series are gone", Ok(Vec::new()), || prometheus.query(&left));
}
