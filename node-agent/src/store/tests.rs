use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use hostconfig_crds::{reason::Reason, reference::Kind, revision::Revision, seal::Key};
use serde_json::{Value, json};

use super::{Machine, Store, directory::Directory, envelope};
use crate::{
    exec::saved_contents,
    kinds::script::Script,
    model::{journal::Trigger, ledger::Claim, problem::Problem},
};

#[path = "../../../e2e/fixtures/released.rs"]
mod released;

fn open(directory: &Path, machine: &Machine) -> Result<Store, Problem> {
    Store::open(Directory::locked(directory)?, machine)
}

fn stored(directory: &Path, name: &str) -> Value {
    envelope::read(&Directory::for_reading(directory), name).unwrap().unwrap().0
}

fn originals(store: &Store, directory: &Path) -> Vec<Vec<u8>> {
    let contents = saved_contents(&store.records.borrow()).unwrap();
    let read = |sha256: &String| fs::read(directory.join("originals").join(sha256)).unwrap();
    let mut originals: Vec<_> = contents.iter().map(read).collect();
    originals.sort();
    originals
}

fn machine(id: &str) -> Machine {
    Machine { machine_id: Some(id.to_owned()), product_uuid: None }
}

/// A store that has a restart pending. Returns its public key.
fn used(directory: &Path) -> String {
    let mut store = open(directory, &machine("a")).unwrap();
    store.records.get_mut().journal.edit().queue(
        "web",
        &"service:web".parse().unwrap(),
        Trigger::Restart,
    );
    store.sync().unwrap();
    store.key.public()
}

fn snapshot(directory: &Path) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    fs::read_dir(directory)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .map(|path| (path.clone(), fs::read(path).ok()))
        .collect()
}

fn refusal(directory: &Path) -> Reason {
    let before = snapshot(directory);
    let reason = open(directory, &machine("a")).err().expect("a refusal").reason;
    assert_eq!(snapshot(directory), before);
    reason
}

#[test]
fn records_and_the_key_survive_reopening() {
    let directory = tempfile::tempdir().unwrap();
    let key = used(directory.path());
    let store = open(directory.path(), &machine("a")).unwrap();
    assert_eq!(
        (store.key.public(), store.records.borrow().journal.of("web").triggers.len()),
        (key, 1)
    );
}

#[test]
fn a_second_writer_is_refused_but_a_reader_is_not() {
    let directory = tempfile::tempdir().unwrap();
    let _writer = open(directory.path(), &machine("a")).unwrap();
    assert_eq!(refusal(directory.path()), Reason::StateLocked);
    assert!(!Store::peek(directory.path(), &machine("a")).unwrap().is_writable());
}

#[test]
fn any_missing_cut_or_altered_document_is_reported_and_left_intact() {
    let damages: [fn(&Path); 4] = [
        |file| fs::remove_file(file).unwrap(),
        |file| fs::write(file, "").unwrap(),
        |file| fs::write(file, &fs::read(file).unwrap()[..40]).unwrap(),
        |file| {
            fs::write(file, fs::read_to_string(file).unwrap().replace("\"data\":{", "\"data\":{ "))
                .unwrap()
        },
    ];
    for name in ["identity.json", "journal.json", "ledger.json", "assignments.json"] {
        for damage in damages {
            let directory = tempfile::tempdir().unwrap();
            used(directory.path());
            damage(&directory.path().join(name));
            assert_eq!(refusal(directory.path()), Reason::StateDamaged, "{name}");
        }
    }
}

#[test]
fn nothing_is_written_until_every_document_is_back() {
    for name in
        ["identity.json", "journal.json", "ledger.json", "assignments.json", "ext/notes.json"]
    {
        let directory = tempfile::tempdir().unwrap();
        let mut store = open(directory.path(), &machine("a")).unwrap();
        store.records.get_mut().notes.edit().blind_writes.insert("web".into(), BTreeMap::new());
        store.sync().unwrap();
        let (file, away) = (directory.path().join(name), directory.path().join("away"));
        fs::rename(&file, &away).unwrap();

        let before = snapshot(directory.path());
        let web = "service:web".parse().unwrap();
        store.records.get_mut().journal.edit().queue("web", &web, Trigger::Restart);
        assert_eq!(store.sync().map_err(|it| it.reason), Err(Reason::StateDamaged), "{name}");
        assert_eq!(snapshot(directory.path()), before);

        fs::rename(&away, &file).unwrap();
        store.sync().unwrap();
        assert!(stored(directory.path(), "journal.json").to_string().contains("service:web"));
    }
}

#[test]
fn a_newer_format_is_told_from_damage() {
    let directory = tempfile::tempdir().unwrap();
    used(directory.path());
    fs::write(directory.path().join("journal.json"), r#"{"format":99,"other":"shape"}"#).unwrap();
    assert_eq!(refusal(directory.path()), Reason::StateTooNew);
}

#[test]
fn a_clone_inherits_neither_key_nor_records() {
    let directory = tempfile::tempdir().unwrap();
    let key = used(directory.path());
    let clone = open(directory.path(), &machine("b")).unwrap();
    assert_ne!(clone.key.public(), key);
    assert!(clone.records.borrow().journal.configs.is_empty());
}

#[test]
fn a_first_start_that_was_cut_short_is_not_damage() {
    let directory = tempfile::tempdir().unwrap();
    drop(open(directory.path(), &machine("a")).unwrap());
    fs::remove_file(directory.path().join("identity.json")).unwrap();
    assert!(open(directory.path(), &machine("a")).is_ok());
}

/// The state directory of a lab node, as the first release left it. Its key opens nothing else.
#[test]
fn format_1_opens_whole() {
    let released = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/store/fixtures/format-1");
    let store = Store::peek(&released, &Machine { machine_id: None, product_uuid: None }).unwrap();
    let (records, stored) = (store.records.borrow(), |name: &str| stored(&released, name));
    assert_eq!(json!(*records.ledger), stored("ledger.json"));
    assert_eq!(json!(*records.journal), stored("journal.json"));
    assert_eq!(json!(*records.assignments), stored("assignments.json"));

    let assignment = &records.assignments.in_force["everything"];
    let revision = store.load_revision(&assignment.revision).unwrap();
    let revision: Revision = serde_json::from_str(revision.get()).unwrap();
    let secrets =
        revision.secrets.unwrap().open(assignment.sealed_key.as_ref().unwrap(), &store.key);
    assert_eq!(secrets.unwrap()["everything/token"].bytes(), b"fixture");
    assert_eq!(originals(&store, &released), [b"original\n"]);
    // Another digest of the same script would run it again.
    let script = Script { text: "echo once".into(), ..Script::default() };
    assert_eq!(
        records.journal.of("everything").scripts["once"].digest,
        script.run_digest(&records)
    );
}

/// These have a failing script with its trigger, a Revert under way, and a revision that awaits a drain.
#[test]
fn the_state_that_each_release_left_opens_whole() {
    for release in released::releases() {
        let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/store/fixtures");
        let state = fixtures.join(release.file_name().unwrap());
        let store = Store::peek(&state, &Machine { machine_id: None, product_uuid: None }).unwrap();
        let (records, stored) = (store.records.borrow(), |name: &str| stored(&state, name));
        released::assert_only_adds(&stored("ledger.json"), &json!(*records.ledger));
        released::assert_only_adds(&stored("journal.json"), &json!(*records.journal));
        released::assert_only_adds(&stored("assignments.json"), &json!(*records.assignments));

        let assignments = &records.assignments;
        // A Revert is in force with no revision.
        let in_force = assignments.in_force.values().filter(|it| !it.revision.is_empty());
        for assignment in assignments.node_spec.assignments.iter().chain(in_force) {
            let revision = store.load_revision(&assignment.revision).unwrap();
            let revision: Revision = serde_json::from_str(revision.get()).unwrap();
            if let Some(secrets) = revision.secrets {
                let secrets = secrets.open(assignment.sealed_key.as_ref().unwrap(), &store.key);
                assert_eq!(secrets.unwrap()["everything/token"].bytes(), b"fixture");
            }
        }
        assert_eq!(originals(&store, &state), [&b"doomed\n"[..], b"original\n"]);
    }
}

/// The ledger, the journal and the handovers, with `kind` in every place that can name a resource.
fn records_that_mention(kind: &str) -> [(&'static str, Value); 3] {
    let id = format!("{kind}:x");
    let notifies = json!([["script:a", "Run"], [id, "Restart"], ["script:b", "Run"]]);
    let claim = json!({"config": "web", "since": 0, "position": 0, "notifies": notifies});
    let step = |id: &str| json!({"id": id, "restores": true, "claim": claim});
    let steps = json!({"web": [step("file:/a"), step(&id), step("file:/b")]});
    let entries = json!({"file:/a": {"claims": [claim]}, &id: {"claims": [claim]}});
    let pending = json!({"trigger": "Restart", "payingFrom": null, "attempted": false});
    let config = json!({"debts": {&id: pending}, "rebootFor": {&id: true}});
    [
        ("ledger.json", json!({"entries": entries, "undo": steps})),
        ("journal.json", json!({"configs": {"web": config}})),
        ("ext/handovers.json", steps),
    ]
}

fn plant(directory: &Path, documents: &[(&str, Value)]) {
    used(directory);
    for (name, value) in documents {
        let json = serde_json::value::to_raw_value(value).unwrap();
        envelope::write(&Directory::for_reading(directory), name, &json, &envelope::sha256(&json))
            .unwrap();
    }
}

fn rewrite(store: &mut Store) {
    let records = store.records.get_mut();
    records.ledger.edit().set_claims(
        "other",
        vec![("file:/new".parse().unwrap(), Claim { config: "other".into(), ..Claim::default() })],
        |_, _| false,
    );
    records.journal.edit().queue("other", &"script:new".parse().unwrap(), Trigger::Run);
    records.handovers.edit().insert("other".into(), Vec::new());
    store.sync().unwrap();
}

#[test]
fn records_of_an_unknown_kind_outlive_a_rewrite_in_their_places() {
    let (directory, documents) = (tempfile::tempdir().unwrap(), records_that_mention("firewall"));
    plant(directory.path(), &documents);
    let mut store = open(directory.path(), &machine("a")).unwrap();
    assert!(!json!(*store.records.borrow().ledger).to_string().contains("firewall:"));
    rewrite(&mut store);
    for (name, planted) in &documents {
        let now = stored(directory.path(), name);
        assert_ne!(now, *planted);
        released::assert_only_adds(planted, &now);
    }
}

/// Services stand in for a kind that the first release lacks.
#[test]
fn a_later_kind_is_saved_where_an_earlier_release_does_not_look_and_comes_back_whole() {
    let (directory, documents) = (tempfile::tempdir().unwrap(), records_that_mention("service"));
    plant(directory.path(), &documents);
    let load = |kinds: &[Kind]| {
        let disk = Box::new(Directory::for_reading(directory.path()));
        Store::keeping_apart(kinds, disk, Key::generate()).load().unwrap()
    };
    let whole = |store: &Store| {
        let records = store.records.borrow();
        json!([*records.ledger, *records.journal, *records.handovers])
    };
    let mut later = load(&[Kind::Service]);
    rewrite(&mut later);
    for (name, _) in &documents {
        assert!(!stored(directory.path(), name).to_string().contains("service:"), "{name}");
    }

    let apart = snapshot(&directory.path().join("ext/service"));
    let mut earlier = load(&[]);
    assert!(!whole(&earlier).to_string().contains("service:"));
    rewrite(&mut earlier);
    earlier.records.get_mut().journal.edit().members.insert("key".into(), "sum".into());
    earlier.sync().unwrap();
    assert_eq!((apart.len(), &snapshot(&directory.path().join("ext/service"))), (3, &apart));

    later.records.get_mut().journal.edit().members.insert("key".into(), "sum".into());
    released::assert_only_adds(&whole(&later), &whole(&load(&[Kind::Service])));
}
