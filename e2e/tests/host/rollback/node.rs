//! Giving the engine one assignment, as the pod would.

use std::hash::{DefaultHasher, Hash, Hasher};

use hostconfig_e2e::{Host, Output};
use serde_json::{Value, json};

pub const GUARD: &str = "hostconfig-guard";

pub struct Node<'a> {
    pub host: &'a Host,
    pub confirm_within: &'a str,
    pub is_drained: bool,
    pub is_soaking: bool,
    /// The node has just joined the cluster.
    pub is_new: bool,
    /// The config has `onFailure: Auto`, and not `RollBack`.
    pub is_default: bool,
}

impl<'a> Node<'a> {
    pub fn new(host: &'a Host, confirm_within: &'a str) -> Self {
        host.write("/var/tmp/stand_in.pl", include_str!("stand_in.pl"));
        Self {
            host,
            confirm_within,
            is_drained: false,
            is_soaking: false,
            is_new: false,
            is_default: false,
        }
    }

    /// The config's report, once the revision is confirmed, is rolled back, or finds no room.
    #[track_caller]
    pub fn assign(&self, revision: &Value) -> Value {
        Self::report(self.run(revision, ""))
    }

    #[track_caller]
    pub fn report(output: Output) -> Value {
        let mut message: Value = serde_json::from_str(&output.expect_success()).unwrap();
        message["Report"]["configs"][0].take()
    }

    /// With `wrapper` before the engine's command.
    pub fn run(&self, revision: &Value, wrapper: &str) -> Output {
        let script = format!("cat >/run/messages; timeout 10m {}", Self::command(wrapper));
        self.host.try_exec(&["sh", "-ec", &script], self.messages(revision).as_bytes())
    }

    /// The config's first report that matches the pattern.
    #[track_caller]
    pub fn assign_until(&self, revision: &Value, pattern: &str) -> Value {
        Self::report(self.exchange(&self.messages(revision), pattern))
    }

    /// Takes the config off the node, with the policy `Revert`.
    #[track_caller]
    pub fn delete(&self) {
        let removal = json!({"config": "a", "id": "removal", "removalPolicy": "Revert"});
        let message = json!({"Spec": {"generation": 1, "spec": {"removals": [removal]}}});
        self.exchange(&format!("{message}\n"), "").expect_success();
    }

    /// The answer to a scan with these fields.
    #[track_caller]
    pub fn scan(&self, mut scan: Value) -> Value {
        (scan["config"], scan["id"]) = ("a".into(), hostconfig_e2e::unique("scan").into());
        let message = json!({"Spec": {"generation": 1, "spec": {"scans": [scan]}}});
        let output =
            self.exchange(&format!("{message}\n"), r#""updates":\[\{.*"is_scanning":false"#);
        serde_json::from_str::<Value>(&output.expect_success()).unwrap()["Report"]["updates"][0]
            .take()
    }

    fn exchange(&self, messages: &str, until: &str) -> Output {
        let script = format!("cat >/run/messages; UNTIL=$1 timeout 3m {}", Self::command(""));
        self.host.try_exec(&["sh", "-ec", &script, "sh", until], messages.as_bytes())
    }

    /// The engine goes on, as the unit `engine`.
    pub fn start(&self, revision: &Value) {
        self.start_under(revision, "");
    }

    pub fn start_under(&self, revision: &Value, wrapper: &str) {
        self.host.write("/run/messages", self.messages(revision));
        self.host
            .sh(&format!("systemd-run --quiet --collect --unit=engine {}", Self::command(wrapper)));
    }

    fn command(wrapper: &str) -> String {
        format!(
            "perl /var/tmp/stand_in.pl /run/messages unshare --mount {wrapper} hostconfig-agent engine node"
        )
    }

    fn messages(&self, revision: &Value) -> String {
        let mut hasher = DefaultHasher::new();
        revision.to_string().hash(&mut hasher);
        let name = format!("a-{:x}", hasher.finish());
        let assignment = json!({
            "config": "a", "id": name, "revision": name, "removalPolicy": "Revert",
            "confirmWithin": self.confirm_within, "soaking": self.is_soaking,
            "admission": if self.is_new { "Joined" } else { "Slot" }, "harmOnly": self.is_default,
        });
        let drain =
            json!({"assignments": [name], "granted": true, "startedAt": "2026-01-01T00:00:00Z"});
        let spec = json!({"assignments": [assignment], "drain": self.is_drained.then_some(drain)});
        let spec = json!({"Spec": {"generation": 1, "spec": spec}});
        format!("{}\n{spec}\n", json!({"Revision": {"name": name, "data": revision}}))
    }
}

pub fn reason(report: &Value) -> &str {
    report["conditions"][0]["reason"].as_str().unwrap_or_default()
}

/// Fails once all else has been applied.
pub fn failing(mut revision: Value) -> Value {
    revision["healthChecks"] = json!([{"name": "never", "run": "echo no; false", "timeout": "1s"}]);
    revision
}

/// Each resource that a rollback has left, with the reason.
pub fn not_undone(report: &Value) -> Vec<String> {
    let resources = report["resources"].as_array().into_iter().flatten();
    let left = resources.filter(|it| it["reason"] == "NotUndone");
    left.map(|it| format!("{} {}", it["resource"].as_str().unwrap(), it["message"])).collect()
}
