//! The traces that the operator leaves on hosts and in the API.

use hostconfig_e2e::{Cluster, Host, consistently, eventually};

use crate::config::{Config, QUIET, text};

/// A command that stays inside until the file `open` is made beside `entered`.
pub const GATE: &str =
    "mkdir -p /srv/@; echo in >>/srv/@/entered; until test -e /srv/@/open; do sleep 0.1; done";

/// The lab's idle unit, with no limit on its starts.
pub fn unit_text(extra: &str) -> String {
    format!("[Unit]\nStartLimitIntervalSec=0\n{}", hostconfig_e2e::unit_text(extra))
}

pub trait Traces {
    /// Starts a service made by [`unit_text`], with the config's name.
    fn run_service(&self, config: &Config<'_>);
    fn starts(&self, config: &Config<'_>) -> usize;
    /// 0 for a missing file.
    fn lines(&self, path: &str) -> usize;
    fn wait_content(&self, path: &str, content: &str);
    fn has_package(&self, name: &str) -> bool;
    fn purge_haproxy(&self);
    /// Differs once anything under `/srv/@` is touched, or the service `@` is.
    fn fingerprint(&self, config: &Config<'_>) -> String;
}

impl Traces for Host {
    fn run_service(&self, config: &Config<'_>) {
        self.write(&format!("/etc/systemd/system/{config}.service"), unit_text(""));
        self.sh(&format!("systemctl start {config}"));
    }

    fn starts(&self, config: &Config<'_>) -> usize {
        self.lines(&format!("/run/{config}.starts"))
    }

    fn lines(&self, path: &str) -> usize {
        let read = self.try_sh(&format!("if test -e {path}; then cat {path}; fi"));
        assert!(read.success(), "{read}");
        read.stdout.lines().count()
    }

    #[track_caller]
    fn wait_content(&self, path: &str, content: &str) {
        eventually(&format!("{path} on {} is {content:?}", self.name()), || {
            self.try_read(path).and_then(|seen| if seen == content { Ok(()) } else { Err(seen) })
        });
    }

    fn has_package(&self, name: &str) -> bool {
        let query = format!("dpkg-query --show --showformat '${{db:Status-Status}}' {name}");
        self.try_sh(&query).stdout == "installed"
    }

    fn purge_haproxy(&self) {
        self.sh("dpkg --purge haproxy; rm -rf /etc/haproxy");
    }

    fn fingerprint(&self, config: &Config<'_>) -> String {
        self.sh(&format!(
            "find /srv/{config} /var/lib/dpkg/status -printf '%p %i %m %U %s %C@\\n' | sort
            systemctl show --property=InvocationID,ActiveState,UnitFileState {config}"
        ))
    }
}

/// Waits for an Event, and returns the messages of all with this object and reason.
#[track_caller]
pub fn wait_event(cluster: &Cluster, object: &str, reason: &str, words: &str) -> Vec<String> {
    let selector = format!("--field-selector=involvedObject.name={object},reason={reason}");
    eventually(&format!("{object} has a {reason} Event with {words:?}"), || {
        let events = cluster.list(&["events", &selector]);
        let mut messages: Vec<_> = events.iter().map(|event| text(&event["message"])).collect();
        messages.retain(|message| message.contains(words));
        (!messages.is_empty()).then_some(messages)
    })
}

/// The version of every object that the operator keeps, and the API server's own count of requests
/// to write its two kinds, which includes those that changed nothing.
pub fn writes(cluster: &Cluster) -> Vec<String> {
    let kinds = "hostconfigs,hoststates,controllerrevisions";
    let columns = "--output=custom-columns=:kind,:metadata.name,:metadata.resourceVersion";
    let versions = cluster.kubectl(&["get", kinds, "--all-namespaces", columns]);
    // The DaemonSet keeps revisions of its own.
    let versions = versions.lines().filter(|line| !line.contains("hostconfig-agent"));
    let metrics = cluster.kubectl(&["get", "--raw=/metrics"]);
    let requests = metrics.lines().filter(|line| {
        let has = |label: &str, value: &str| line.contains(&format!(",{label}=\"{value}\""));
        line.starts_with("apiserver_request_total")
            && has("group", "hostconfig.dev")
            && ["POST", "PUT", "PATCH", "APPLY", "DELETE"].iter().any(|verb| has("verb", verb))
    });
    let requests: Vec<_> = requests.collect();
    assert!(!requests.is_empty(), "the API server counts writes");
    versions.chain(requests).map(str::to_owned).collect()
}

/// Panics if [`writes`] differs from `before`, now or shortly.
#[track_caller]
pub fn assert_no_writes_since(cluster: &Cluster, before: &[String]) {
    consistently(QUIET, "the operator writes nothing", || {
        let mut changed = writes(cluster);
        changed.retain(|line| !before.contains(line));
        if changed.is_empty() { Ok(()) } else { Err(changed.join("\n")) }
    });
}

/// Waits until every agent has answered its latest orders.
#[track_caller]
pub fn wait_until_answered(cluster: &Cluster) {
    eventually("every HostState's status is current", || {
        let states = cluster.list(&["hoststates"]);
        states.iter().all(|it| it["status"]["observedGeneration"] == it["metadata"]["generation"])
    });
}
