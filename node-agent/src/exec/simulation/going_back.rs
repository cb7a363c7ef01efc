//! Under the default policy, revision A, then B, then A again leaves the host as the first A did, apart from
//! what the status lists.

use std::time::Duration;

use fastrand::Rng;
use hostconfig_crds::{host_state::Removal, reference::Kind, resources::RemovalPolicy};
use serde_json::{Value, json};

use super::{
    cases::{Cases, times},
    node::Node,
    oracle::{Snapshot, differences, snapshot},
    samples::{SAMPLES, Sample, join, prepare_host},
};
use crate::host::fake::Fake;

/// The ways in which B differs from A. Each is also played the other way round.
#[derive(Clone, Copy, Debug)]
enum Edit {
    Entry,
    When,
    Value,
    Field(&'static str),
}

/// The optional fields that the samples don't have, by sample.
fn more_fields(sample: &str) -> Value {
    match sample {
        "file" | "tree" => json!({"owner": "7", "group": "8"}),
        "user" => json!({"uid": 3000, "locked": true}),
        _ => json!({}),
    }
}

fn edits(sample: &Sample) -> Vec<Edit> {
    let more: &[&str] = match sample.name {
        "file" | "tree" => &["owner", "group"],
        "user" => &["uid", "locked"],
        "module" => &["options"],
        "service" => &["state"],
        "arguments" => &["absent"],
        _ => &[],
    };
    let fields = sample.optional.iter().chain(more).map(|field| Edit::Field(field));
    [Edit::Entry, Edit::When, Edit::Value].into_iter().chain(fields).collect()
}

fn with_entries(mut part: Value, edit: impl Fn(&mut serde_json::Map<String, Value>)) -> Value {
    let lists = part.as_object_mut().unwrap().values_mut().filter_map(Value::as_array_mut);
    lists.flatten().for_each(|entry| edit(entry.as_object_mut().unwrap()));
    part
}

/// Returns two versions of the sample: one without what the edit is about, and one with it.
fn versions(sample: &Sample, owner: &str, edit: Edit) -> [Value; 2] {
    let whole = (sample.declare)(owner, 1);
    match edit {
        Edit::Entry => [json!({}), whole],
        Edit::When => {
            let skip = |entry: &mut serde_json::Map<_, _>| {
                entry.insert("when".to_owned(), json!("false"));
            };
            [with_entries(whole.clone(), skip), whole]
        }
        Edit::Value => [(sample.declare)(owner, 2), whole],
        Edit::Field(field) => {
            let value = more_fields(sample.name).get(field).cloned();
            let add = |entry: &mut serde_json::Map<_, _>| {
                entry.extend(value.clone().map(|value| (field.to_owned(), value)));
            };
            let remove = |entry: &mut serde_json::Map<_, _>| entry.retain(|name, _| name != field);
            [with_entries(whole.clone(), remove), with_entries(whole, add)]
        }
    }
}

/// Whether the status explains why this thing on the host differs.
fn is_listed(node: &Node, name: &str) -> bool {
    let explains = |resource: &str| match resource.split_once(':').unwrap() {
        ("package", package) => name == format!("package {package}"),
        ("updates", _) => name == "package kernel",
        ("kernelModule", module) => name.starts_with(&format!("/sys/module/{module}/parameters")),
        ("file", path) => path.starts_with("/home/") && name.starts_with(path),
        _ => false,
    };
    let mut retained = node.report.iter().flat_map(|it| &it.retained);
    retained.any(|it| it.message.is_some() && explains(&it.resource))
}

fn host(node: &Node) -> Snapshot {
    snapshot(&node.host.machine())
}

fn play(seed: u64, a: &Value, b: &Value, kills: bool) {
    let (mut node, mut random) = (Node::new(Fake::new(seed)), Rng::with_seed(seed));
    (node.removal_policy, node.tick) = (RemovalPolicy::RevertDropped, Duration::from_secs(1));
    prepare_host(&mut node.host.machine(), seed % 2 == 1);
    node.host.machine().write("/srv/file-a", "theirs");
    node.assign("a", a.clone());
    node.settle();
    let mut first = host(&node);
    for revision in [b, a] {
        node.assign("a", revision.clone());
        if kills {
            node.kill_after(random.u64(1..40));
        }
        node.settle();
    }
    let last = host(&node);
    let mut now = last.clone();
    // Updates only go forwards, also where both revisions have them.
    let is_patched = |name: &str| name == "package kernel" && a.get("updates").is_some();
    for all in [&mut now, &mut first] {
        all.retain(|name, _| !is_listed(&node, name) && !is_patched(name));
    }
    let left = differences(&now, &first);
    assert!(left.is_empty(), "A is {a}\nB is {b}\n{left}{}", node.status());

    // The controller sends a removal only if some resource has the policy Revert.
    let (done, removal_policy) = (node.actions.len(), node.removal_policy);
    let removal =
        Removal { config: "a".into(), id: "gone".into(), removal_policy, ..Default::default() };
    node.edit_spec(|spec| {
        spec.assignments.clear();
        spec.removals.extend(random.bool().then_some(removal));
    });
    node.settle();
    node.run_for(Duration::from_secs(30));
    assert_eq!(node.actions[done..], [], "deleting the config has changed the host");
    assert_eq!(differences(&host(&node), &last), "");
}

#[test]
fn each_edit_of_every_kind_goes_back() {
    for kind in Kind::RECORDED.iter().map(|it| it.as_str()) {
        let has_sample = SAMPLES.iter().flat_map(|it| it.kinds).any(|it| it.0 == kind);
        assert!(has_sample, "no sample has the kind {kind}; add one to samples.rs");
    }
    let mut cases = Cases::default();
    for (sample, edit) in SAMPLES.iter().flat_map(|it| edits(it).into_iter().map(move |e| (it, e)))
    {
        let [without, with] = versions(sample, "a", edit);
        for seed in 0..2 * times() {
            let name = format!("{} {edit:?} {seed}", sample.name);
            cases.play(format!("{name} added"), || play(seed, &without, &with, false));
            cases.play(format!("{name} dropped"), || play(seed, &with, &without, false));
        }
    }
    cases.assert_all_passed();
}

#[test]
fn many_edits_at_once_go_back_wherever_the_agent_is_killed() {
    let mut cases = Cases::default();
    for seed in 0..12 * times() {
        let (mut random, mut a, mut b) = (Rng::with_seed(seed), Vec::new(), Vec::new());
        for (sample, owner) in SAMPLES.iter().flat_map(|it| [(it, "a"), (it, "shared")]) {
            // Only one user can have the uid that `more_fields` gives.
            if random.u8(..3) > 0 || (sample.name, owner) == ("user", "shared") {
                continue;
            }
            let mut both = versions(sample, owner, random.choice(edits(sample)).unwrap());
            random.shuffle(&mut both);
            let [one, other] = both;
            a.push(one);
            b.push(other);
        }
        cases.play(format!("seed {seed}"), || play(seed, &join(a), &join(b), true));
    }
    cases.assert_all_passed();
}
