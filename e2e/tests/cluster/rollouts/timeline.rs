//! Every state that the cluster passes through. Polling would miss the short ones.

use std::{
    collections::BTreeMap,
    fs,
    process::{Child, Command, Stdio},
};

use hostconfig_e2e::{Cluster, eventually, repo_path};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::scenario::{is_cordoned, name};
use crate::config::{items, text};

const COLLECTIONS: [&str; 3] = [
    "/api/v1/nodes",
    "/api/v1/namespaces/default/pods",
    "/apis/hostconfig.dev/v1alpha1/hoststates",
];

/// The Nodes, the HostStates and the pods of `default` at one moment, by name.
#[derive(Clone, Default)]
pub struct Moment {
    pub nodes: BTreeMap<String, Value>,
    pub pods: BTreeMap<String, Value>,
    pub states: BTreeMap<String, Value>,
}

pub struct Timeline<'a> {
    cluster: &'a Cluster,
    start: Moment,
    watches: Vec<(Child, NamedTempFile)>,
}

impl<'a> Timeline<'a> {
    pub fn record(cluster: &'a Cluster) -> Self {
        let mut timeline = Self { cluster, start: Moment::default(), watches: Vec::new() };
        for (at, collection) in COLLECTIONS.into_iter().enumerate() {
            let list = list(cluster, collection);
            let objects = items(&list["items"]).iter().map(|it| (name(it).to_owned(), it.clone()));
            timeline.start.collection(at).extend(objects);
            let since = text(&list["metadata"]["resourceVersion"]);
            let log = NamedTempFile::new().unwrap();
            let watch = Command::new(repo_path("e2e/lab"))
                .args(["kubectl", "get", "--raw"])
                .arg(format!("{collection}?watch=true&resourceVersion={since}"))
                .stdin(Stdio::null())
                .stdout(log.reopen().unwrap())
                .spawn()
                .unwrap();
            timeline.watches.push((watch, log));
        }
        timeline
    }

    /// From the start until now, in the order in which etcd took the writes.
    pub fn moments(&self) -> Vec<Moment> {
        let mut events = Vec::new();
        for (at, collection) in COLLECTIONS.into_iter().enumerate() {
            let newest = items(&list(self.cluster, collection)["items"]).iter().map(version).max();
            let known = self.start.clone().collection(at).values().map(version).max();
            let seen = eventually("the watch has caught up", || {
                let seen = self.events(at);
                (seen.last().map(|it| version(&it["object"])).max(known) >= newest).then_some(seen)
            });
            events.extend(seen.into_iter().map(|event| (at, event)));
        }
        events.sort_by_key(|(_, event)| version(&event["object"]));

        let mut moments = vec![self.start.clone()];
        for (at, mut event) in events {
            let (mut next, object) = (moments[moments.len() - 1].clone(), event["object"].take());
            match text(&event["type"]).as_str() {
                "DELETED" => next.collection(at).remove(name(&object)),
                "ERROR" => panic!("the watch broke: {object}"),
                _ => next.collection(at).insert(name(&object).to_owned(), object),
            };
            moments.push(next);
        }
        moments
    }

    /// The nodes in the order in which they were cordoned. Panics if two ever were at once.
    #[track_caller]
    pub fn cordons(&self) -> Vec<String> {
        let cordoned = changes(&self.moments(), |moment| {
            let nodes = moment.nodes.values().filter(|node| is_cordoned(node));
            nodes.map(|node| name(node).to_owned()).collect::<Vec<_>>()
        });
        assert!(cordoned.iter().all(|nodes| nodes.len() <= 1), "cordoned at once: {cordoned:?}");
        cordoned.concat()
    }

    fn events(&self, at: usize) -> Vec<Value> {
        let log = fs::read_to_string(&self.watches[at].1).unwrap();
        let whole = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole.map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

impl Drop for Timeline<'_> {
    fn drop(&mut self) {
        for (watch, _) in &mut self.watches {
            watch.kill().and_then(|()| watch.wait()).ok();
        }
    }
}

impl Moment {
    pub fn pods_on(&self, node: &str) -> impl Iterator<Item = &Value> {
        self.pods.values().filter(move |pod| pod["spec"]["nodeName"] == node)
    }

    fn collection(&mut self, at: usize) -> &mut BTreeMap<String, Value> {
        match at {
            0 => &mut self.nodes,
            1 => &mut self.pods,
            _ => &mut self.states,
        }
    }
}

/// The values that something took, one after another.
pub fn changes<T: PartialEq>(moments: &[Moment], read: impl Fn(&Moment) -> T) -> Vec<T> {
    let mut values: Vec<T> = moments.iter().map(read).collect();
    values.dedup();
    values
}

fn list(cluster: &Cluster, collection: &str) -> Value {
    serde_json::from_str(&cluster.kubectl(&["get", "--raw", collection])).unwrap()
}

fn version(object: &Value) -> u64 {
    text(&object["metadata"]["resourceVersion"]).parse().unwrap_or(u64::MAX)
}
