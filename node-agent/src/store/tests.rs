use std::{fs, path::Path};

use hostconfig_crds::{reason::Reason, revision::Revision};
use serde_json::{Value, json};

use super::{journal::Trigger, *};
use crate::resource::script::Script;

#[path = "../../../e2e/fixtures/released.rs"]
mod released;

fn machine(id: &str) -> Machine {
    Machine { machine_id: Some(id.to_owned()), product_uuid: None }
}

/// A store that owes a restart. Returns its public key.
fn used(directory: &Path) -> String {
    let mut store = Store::open(directory, &machine("a")).unwrap();
    store.journal.edit().owe("web", &"service:web".parse().unwrap(), Trigger::Restart);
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
    let reason = Store::open(directory, &machine("a")).err().expect("a refusal").reason;
    assert_eq!(snapshot(directory), before);
    reason
}

#[test]
fn records_and_the_key_survive_reopening() {
    let directory = tempfile::tempdir().unwrap();
    let key = used(directory.path());
    let store = Store::open(directory.path(), &machine("a")).unwrap();
    assert_eq!((store.key.public(), store.journal.of("web").debts.len()), (key, 1));
}

#[test]
fn a_second_writer_is_refused_but_a_reader_is_not() {
    let directory = tempfile::tempdir().unwrap();
    let _writer = Store::open(directory.path(), &machine("a")).unwrap();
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
    let clone = Store::open(directory.path(), &machine("b")).unwrap();
    assert_ne!(clone.key.public(), key);
    assert!(clone.journal.configs.is_empty());
}

#[test]
fn a_first_start_that_was_cut_short_is_not_damage() {
    let directory = tempfile::tempdir().unwrap();
    drop(Store::open(directory.path(), &machine("a")).unwrap());
    fs::remove_file(directory.path().join("identity.json")).unwrap();
    assert!(Store::open(directory.path(), &machine("a")).is_ok());
}

/// Each is the state directory of a lab node, as a release left it. Its key opens nothing else.
#[test]
fn every_released_format_opens_whole() {
    let released = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/store/fixtures/format-1");
    let store = Store::peek(&released, &Machine { machine_id: None, product_uuid: None }).unwrap();
    let stored = |name: &str| -> Value { document::read(&released.join(name)).unwrap().unwrap().0 };
    assert_eq!(json!(*store.ledger), stored("ledger.json"));
    assert_eq!(json!(*store.journal), stored("journal.json"));
    assert_eq!(json!(*store.assignments), stored("assignments.json"));

    let assignment = &store.assignments.in_force["everything"];
    let revision = store.load_revision(&assignment.revision).unwrap();
    let revision: Revision = serde_json::from_str(revision.get()).unwrap();
    let secrets =
        revision.secrets.unwrap().open(assignment.sealed_key.as_ref().unwrap(), &store.key);
    assert_eq!(secrets.unwrap()["everything/token"].bytes(), b"fixture");
    let originals = store.ledger.saved_contents().map(|sha256| fs::read(store.original(sha256)));
    assert_eq!(originals.map(Result::unwrap).collect::<Vec<_>>(), [b"original\n"]);
    // Another digest of the same script would run it again.
    let script = Script { text: "echo once".into(), ..Script::default() };
    assert_eq!(store.journal.of("everything").scripts["once"].digest, script.digest(&store));
}

/// These have a failing script with its debt, a Revert under way, and a revision that awaits a drain.
#[test]
fn the_state_that_each_release_left_opens_whole() {
    for release in released::releases() {
        let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/store/fixtures");
        let state = fixtures.join(release.file_name().unwrap());
        let store = Store::peek(&state, &Machine { machine_id: None, product_uuid: None }).unwrap();
        let stored =
            |name: &str| -> Value { document::read(&state.join(name)).unwrap().unwrap().0 };
        released::assert_only_adds(&stored("ledger.json"), &json!(*store.ledger));
        released::assert_only_adds(&stored("journal.json"), &json!(*store.journal));
        released::assert_only_adds(&stored("assignments.json"), &json!(*store.assignments));

        let assignments = &store.assignments;
        // A Revert is in force with no revision.
        let in_force = assignments.in_force.values().filter(|it| !it.revision.is_empty());
        for assignment in assignments.orders.assignments.iter().chain(in_force) {
            let revision = store.load_revision(&assignment.revision).unwrap();
            let revision: Revision = serde_json::from_str(revision.get()).unwrap();
            if let Some(secrets) = revision.secrets {
                let secrets = secrets.open(assignment.sealed_key.as_ref().unwrap(), &store.key);
                assert_eq!(secrets.unwrap()["everything/token"].bytes(), b"fixture");
            }
        }
        let originals = store.ledger.saved_contents().map(|it| fs::read(store.original(it)));
        let mut originals: Vec<_> = originals.map(Result::unwrap).collect();
        originals.sort();
        assert_eq!(originals, [&b"doomed\n"[..], b"original\n"]);
    }
}
