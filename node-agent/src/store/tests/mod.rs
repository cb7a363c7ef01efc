mod migration;

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use hostconfig_crds::reason::Reason;
use serde_json::Value;

use super::{Machine, Store, directory::Directory, envelope, migrate::files_within};
use crate::model::{Problem, Raw, journal::Trigger};

fn open(directory: &Path, machine: &Machine) -> Result<Store, Problem> {
    Store::open(Directory::locked(directory)?, machine, &[])
}

fn stored(directory: &Path, name: &str) -> Value {
    envelope::read(&Directory::for_reading(directory), name).unwrap().unwrap().data
}

fn machine(id: &str) -> Machine {
    Machine { machine_id: Some(id.to_owned()), product_uuid: None }
}

/// Makes a store that has a restart pending, and returns its public key.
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

fn snapshot(directory: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let files = files_within(directory, Path::new("")).unwrap().into_iter();
    files.map(|name| (name.clone(), fs::read(directory.join(name)).unwrap())).collect()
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
    for name in ["identity.json", "journal.json", "ledger.json", "assignments.json", "notes.json"] {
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

#[test]
fn a_memo_that_is_not_understood_stops_every_sync_and_is_not_overwritten() {
    let directory = tempfile::tempdir().unwrap();
    let (mut store, id) =
        (open(directory.path(), &machine("a")).unwrap(), "tree:/a".parse().unwrap());
    store.records.get_mut().memos.edit().set(&id, Raw::of(&"text"));
    assert_eq!(store.records.get_mut().memos.get_if_type::<u32>(&id), None);
    store.sync().unwrap();

    let before = snapshot(directory.path());
    let count: u32 = store.records.get_mut().memos.get(&id);
    store.records.get_mut().memos.edit().set(&id, Raw::of(&(count + 1)));
    assert_eq!(store.sync().map_err(|it| it.reason), Err(Reason::StateDamaged));
    assert_eq!(snapshot(directory.path()), before);
}
