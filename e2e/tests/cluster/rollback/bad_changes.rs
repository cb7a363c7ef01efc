//! Each of these would cost a node.

use hostconfig_e2e::{Cluster, GUARD_TRACES, Host, eventually_eq, unit_text};
use serde_json::{Value, json};

use crate::{
    config::{Config, assert_mentions, find, text},
    node_files::{CONTAINERD, KUBELET, Kept, ONLY_RUNSC},
    plugin::{page_with, plugin},
    rollouts::scenario::{not_the_leaders, wait_drain_marks},
};

/// A config on every node. Its file says which revision a node has.
struct Trial<'a> {
    cluster: &'a Cluster,
    config: Config<'a>,
    /// The node that a bad change meets first.
    node: Host,
    good: Value,
    good_revision: String,
}

impl<'a> Trial<'a> {
    /// `good` may depend on the config's name.
    fn start(cluster: &'a Cluster, prefix: &str, good: impl Fn(&str) -> Value) -> Self {
        let config = Config::everywhere(cluster, prefix);
        let node = not_the_leaders(cluster);
        let good = good(&config.name);
        let mut trial = Self { cluster, config, node, good, good_revision: String::new() };
        // Halt spares the wait for each node's Lease.
        let mut spec = trial.spec("good", &trial.good);
        spec["rollout"] = json!({"maxUnavailable": 3, "onFailure": "Halt"});
        trial.config.roll_out(spec);
        trial.config.wait_ready_on(3);
        trial.good_revision = text(&trial.config.status()["currentRevision"]);
        trial
    }

    fn spec(&self, mark: &str, resources: &Value) -> Value {
        let canary = json!({"matchLabels": {"kubernetes.io/hostname": self.node.name()}});
        let mut spec = resources.clone();
        spec["removalPolicy"] = json!("Revert");
        spec["rollout"] = json!({"onFailure": "RollBack", "confirmWithin": "15s", "maxUnavailable": 3, "canary": canary});
        spec["files"] = json!([{"path": self.config.file, "content": mark}]);
        spec
    }

    /// Gives the cause.
    #[track_caller]
    fn comes_back_from(&self, bad: &Value) -> Value {
        let Self { cluster, config, node, .. } = self;
        let others = || {
            let others = cluster.nodes().into_iter().filter(|it| it.name() != node.name());
            Vec::from_iter(others.map(|it| it.stat(&config.file, "%i %Z")))
        };
        let untouched = others();
        config.roll_out(self.spec("bad", bad));
        let report = config.wait_report(node, "it is rolled back, and healthy", |report| {
            find(&report["conditions"], "type", "Healthy")["status"] == "True"
        });
        assert_eq!(find(&report["conditions"], "type", "Ready")["reason"], "RolledBack");
        assert_eq!(report["enforcing"], self.good_revision);
        assert_eq!(node.sh(GUARD_TRACES), "");
        cluster.wait_node_ready(node, "True");
        wait_drain_marks(cluster, node, &[]);
        let status = config
            .wait_status("the cause is named", |it| it["failures"][0]["reason"] == "RolledBack");
        assert_eq!(find(&status["conditions"], "type", "Stalled")["reason"], "RolloutHalted");
        assert_eq!((config.contents(), others()), (["good"; 3].map(str::to_owned), untouched));
        let [cause] = &report["resources"].as_array().unwrap()[..] else { panic!("{report:#}") };
        assert_mentions(
            text(&status["failures"][0]["message"]),
            &[&self.good_revision, &text(&cause["resource"])],
        );
        cause.clone()
    }

    fn is_healed_by_the_next_commit(&self) {
        self.config.roll_out(self.spec("better", &self.good));
        self.config.wait_ready();
        assert_eq!(self.config.contents(), ["better"; 3]);
        self.cluster.nodes().iter().for_each(|node| assert_eq!(node.sh(GUARD_TRACES), ""));
    }
}

fn edit(path: &str, format: &str, content: &str, unit: &str) -> Value {
    json!({
        "fileEdits": [{"name": "edit", "path": path, "merge": {"format": format, "content": content}, "disruption": "Drain"}],
        "services": [{"name": unit, "restartOn": [{"fileEdit": "edit"}], "disruption": "Drain"}],
    })
}

#[test]
fn a_kubelet_config_that_will_not_parse() {
    let cluster = Cluster::get();
    let kept = Kept::new(&cluster, KUBELET, "kubelet");
    let trial = Trial::start(&cluster, "kubelet", |_| json!({}));
    let cause = trial.comes_back_from(&edit(KUBELET, "YAML", "maxPods: lots", "kubelet"));
    assert_eq!(cause["resource"], "service:kubelet");
    assert_mentions(&cause["output"], &["maxPods"]);
    assert_eq!(kept.changed(), [false; 3]);
    assert_eq!(trial.node.unit_property("kubelet", "ActiveState"), "active");
    // A kubelet that has just started calls the agent's pod not Ready until it has probed it.
    let words = ["RolledBack", "maxPods", "To try the same revision again"];
    page_with(&["status", &trial.config.name], &words);
    let history =
        plugin(&["history", "--node", trial.node.name(), &trial.config.name]).expect_success();
    assert_mentions(history, &["roll back: edit", "roll back: restart", "rolled back"]);
    trial.is_healed_by_the_next_commit();
}

#[test]
fn a_containerd_config_that_will_not_start_and_one_that_starts_with_cri_in_error() {
    let cluster = Cluster::get();
    let kept = Kept::new(&cluster, CONTAINERD, "containerd");
    let trial = Trial::start(&cluster, "containerd", |_| json!({}));
    for (content, words) in [(r#"oom_score = "low""#, "containerd.service"), (ONLY_RUNSC, "CRI")] {
        let cause = trial.comes_back_from(&edit(CONTAINERD, "TOML", content, "containerd"));
        assert_mentions(&cause["message"], &[words]);
        assert_eq!(kept.changed(), [false; 3]);
        trial.node.sh("ctr plugins ls | grep -E 'grpc.v1 +cri .* ok'");
        trial.config.roll_out(trial.spec("good", &trial.good));
        trial.config.wait_ready_on(3);
    }
}

#[test]
fn a_script_that_cuts_the_node_off_from_the_api_server_or_only_its_new_connections() {
    let cluster = Cluster::get();
    let trial = Trial::start(&cluster, "cut", |_| json!({}));
    let rules = trial.node.sh("iptables --list-rules OUTPUT");
    for only in ["", "--syn"] {
        let rule = format!("OUTPUT ! --out-interface lo --protocol tcp {only} --jump DROP");
        let script = json!({"name": "cut", "run": format!("iptables --insert {rule}"), "revert": format!("iptables --delete {rule}")});
        let cause = trial.comes_back_from(&json!({"scripts": [script]}));
        assert_mentions(
            &cause["message"],
            &["not healthy again within 15s", "a new connection to the API server"],
        );
        assert_eq!(trial.node.sh("iptables --list-rules OUTPUT"), rules);
        trial.config.roll_out(trial.spec("good", &trial.good));
        trial.config.wait_ready_on(3);
    }
}

#[test]
fn a_failing_health_check_which_a_retry_tries_again() {
    let cluster = Cluster::get();
    let trial = Trial::start(&cluster, "health", |_| json!({}));
    let needed = format!("/run/{}", trial.config);
    let check = json!({"name": "there", "run": format!("ls {needed}"), "timeout": "1s"});
    let cause = trial.comes_back_from(&json!({"healthChecks": [check]}));
    assert_eq!(cause["reason"], "HealthCheckFailed");
    assert_mentions(&cause["output"], &["No such file"]);
    trial.node.write(&trial.config.file, "drift");
    eventually_eq("the old revision is enforced", "good", || trial.node.read(&trial.config.file));
    cluster.nodes().iter().for_each(|node| node.write(&needed, ""));
    plugin(&["retry", &trial.config.name]).expect_success();
    trial.config.wait_ready_on(3);
    assert_eq!(trial.config.contents(), ["bad"; 3]);
}

#[test]
fn a_package_upgrade_that_breaks_its_service() {
    let cluster = Cluster::get();
    let spec = |name: &str, version: Value| {
        json!({
            "packages": [{"name": name, "version": version}],
            "services": [{"name": name, "state": "Running", "restartOn": [{"package": name}]}],
        })
    };
    let publish = |node: &Host, name: &str, version: &str, check: &str| {
        let unit = format!("{name}.service={}", unit_text(&format!("ExecStartPre=/bin/{check}")));
        node.package(&[name, version, "--unit", &unit, "--postinst", "systemctl daemon-reload"]);
    };
    let trial = Trial::start(&cluster, "upgrade", |name| {
        cluster.nodes().iter().for_each(|node| publish(node, name, "1.0-1", "true"));
        spec(name, Value::Null)
    });
    let name = &trial.config.name;
    publish(&trial.node, name, "2.0-1", "false");
    let cause = trial.comes_back_from(&spec(name, json!("2.0-1")));
    assert_eq!(cause["reason"], "UnitFailed");
    assert_eq!(
        trial.node.sh(&format!("dpkg-query --show {name}; systemctl is-active {name}")),
        format!("{name}\t1.0-1\nactive")
    );
}

#[test]
fn a_kubelet_that_fails_only_after_its_reboot_is_mended_by_the_guard() {
    let cluster = Cluster::get();
    let kept = Kept::new(&cluster, KUBELET, "kubelet");
    let trial = Trial::start(&cluster, "reboot", |_| json!({}));
    let boots =
        || trial.node.sh("journalctl --quiet --list-boots | wc -l").parse::<usize>().unwrap();
    let before = boots();
    let merge = json!({"format": "YAML", "content": "maxPods: lots"});
    let bad = json!({"fileEdits": [{"name": "edit", "path": KUBELET, "merge": merge, "disruption": "Reboot"}]});
    let cause = trial.comes_back_from(&bad);
    assert_mentions(
        &cause["message"],
        &["the guard on the host", "kubelet.service was not staying up"],
    );
    assert_mentions(&cause["output"], &["maxPods"]);
    assert_eq!((kept.changed(), boots() - before), ([false; 3], 2));
}
