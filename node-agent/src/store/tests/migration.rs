//! The state directories that releases have left on lab nodes. Their keys open nothing else.

use std::{
    collections::BTreeSet,
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use hostconfig_crds::{
    reason::Reason,
    reference::{Kind, ResourceId},
    revision::Revision,
};
use hostconfig_template::Templates;
use serde_json::{Value, from_value, json};
use tempfile::TempDir;

use super::{machine, open, snapshot, stored};
use crate::{
    exec::{saved_contents, understood},
    kinds::script::Script,
    model::{Facts, Input, Renderer},
    render::render_in_process,
    store::{
        Machine, Store,
        directory::Directory,
        envelope::{self, Envelope},
        migrate::{self, Operation},
    },
};

#[path = "../../../../e2e/fixtures/released.rs"]
mod released;

const ANY_MACHINE: Machine = Machine { machine_id: None, product_uuid: None };
/// The recorded release that has `ext/`, every kind, and trials.
const WITH_EXT: &str = "98cca96";

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src/store/fixtures").join(name)
}

fn fixtures() -> Vec<PathBuf> {
    let names = released::releases().into_iter();
    let recorded = names.map(|it| fixture(it.file_name().unwrap().to_str().unwrap()));
    recorded.chain([fixture("format-1")]).collect()
}

fn copy_of(fixture: &Path) -> TempDir {
    let copy = tempfile::tempdir().unwrap();
    for (name, bytes) in snapshot(fixture) {
        let path = copy.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    copy
}

fn migrated(fixture: &Path) -> (TempDir, Store) {
    let copy = copy_of(fixture);
    let store = understood(open(copy.path(), &ANY_MACHINE).unwrap()).unwrap();
    (copy, store)
}

fn records(store: &Store) -> Value {
    let it = store.records.borrow();
    json!({
        "key": store.key.public(), "ledger": *it.ledger, "journal": *it.journal, "notes": *it.notes,
        "assignments": *it.assignments, "trials": *it.trials, "memos": *it.memos,
        "handovers": *it.handovers, "superseded": *it.superseded, "history": *it.history,
    })
}

fn write_format_1(directory: &Path, name: &str, data: &Value) {
    let envelope = Envelope { format: 1, ..Envelope::of(data, name).unwrap() };
    let write = Operation::Write(directory.join(name), envelope.to_bytes(name).unwrap());
    migrate::perform(&[write]).unwrap();
}

fn format_of(directory: &Path, name: &str) -> u32 {
    envelope::read::<Value>(&Directory::for_reading(directory), name).unwrap().unwrap().format
}

/// Gives an old document the new names, by another method than the migration's.
fn renamed(old: &Value) -> Value {
    let names = [
        (r#""debts":"#, r#""triggers":"#),
        (r#""payingFrom":"#, r#""runningFrom":"#),
        (r#""daemonReloadOwed":"#, r#""daemonReloadPending":"#),
        (r#""refreshOwed":"#, r#""refreshPending":"#),
        (r#""orders":"#, r#""nodeSpec":"#),
        (r#""left":"#, r#""released":"#),
        (r#""script":"#, r#""kept":"#),
        (r#""hopeless":false,"message":"#, r#""permanent":false,"cause":"#),
        (r#""setting:"#, r#""fileEdit:"#),
    ];
    names.iter().fold(old.to_string(), |text, (old, new)| text.replace(old, new)).parse().unwrap()
}

#[test]
fn every_record_of_each_release_survives() {
    for fixture in fixtures() {
        let (_directory, store) = migrated(&fixture);
        let new = records(&store);
        for file in snapshot(&fixture).into_keys() {
            let name = file.to_str().unwrap();
            let Some(document) = name.strip_suffix(".json") else { continue };
            let mut old = renamed(&stored(&fixture, name));
            match Vec::from_iter(document.split('/'))[..] {
                ["identity"] => assert_eq!(old["key"], store.key.expose()),
                ["revisions", revision] => {
                    assert_eq!(json!(store.load_revision(revision)), stored(&fixture, name));
                }
                ["ext", "trials"] => {
                    // The set of changed ids is sorted by kind, and some ids have changed their kind.
                    for trial in old["configs"].as_object_mut().unwrap().values_mut() {
                        let changed = &mut trial["checkpoint"]["changed"];
                        let sorted: BTreeSet<ResourceId> = from_value(changed.take()).unwrap();
                        *changed = json!(sorted);
                    }
                    released::assert_only_adds(&old["configs"], &new["trials"]["configs"]);
                    assert_eq!(old["nodeName"], new["trials"]["nodeName"]);
                }
                [document] | ["ext", document] => released::assert_only_adds(&old, &new[document]),
                ["ext", _, document] => {
                    for piece in old.as_array_mut().unwrap() {
                        if let Some(tree) = piece.pointer_mut("/value/original/Tree") {
                            *tree = tree.as_str().unwrap().parse().unwrap();
                        }
                        assert_eq!(piece["within"], json!(["entries"]));
                        let entry = &new[document]["entries"][piece["id"].as_str().unwrap()];
                        assert_eq!(*entry, piece["value"]);
                    }
                }
                _ => panic!("{name} is not compared"),
            }
        }
    }
}

#[test]
fn every_original_that_a_record_needs_is_in_the_one_folder() {
    for (name, expected) in [
        ("format-1", &["original\n"][..]),
        ("0b53192", &["doomed\n", "original\n"]),
        (WITH_EXT, &["confirmed\n", "doomed\n", "original\n", "their entry\n", "their notes\n"]),
    ] {
        let (directory, store) = migrated(&fixture(name));
        store.sync_and_collect_garbage(saved_contents).unwrap();
        let needed = saved_contents(&store.records.borrow()).unwrap();
        let read = |sha256| fs::read_to_string(directory.path().join("originals").join(sha256));
        let mut originals = Vec::from_iter(needed.iter().map(|it| read(it).unwrap()));
        originals.sort();
        assert_eq!(originals, expected);
    }
}

/// If a digest changed, a script would run again, or a repair would count as a new change.
#[test]
fn the_revisions_in_force_open_their_secrets_and_render_to_the_stored_digests() {
    let mut facts = Facts::default();
    (facts.os.id, facts.os.version, facts.host.arch) =
        ("debian".into(), "12".into(), "amd64".into());
    for fixture in fixtures() {
        let (_directory, store) = migrated(&fixture);
        let (records, mut compared, mut changed) = (store.records.borrow(), 0, Vec::new());
        // A Revert is in force with no revision.
        let in_force = records.assignments.in_force.values().filter(|it| !it.revision.is_empty());
        for assignment in in_force {
            let revision = store.load_revision(&assignment.revision).unwrap();
            let revision: Revision = serde_json::from_str(revision.get()).unwrap();
            let secrets = revision.secrets.as_ref().map(|sealed| {
                sealed.open(assignment.sealed_key.as_ref().unwrap(), &store.key).unwrap()
            });
            if assignment.config == "everything" {
                assert_eq!(secrets.as_ref().unwrap()["everything/token"].bytes(), b"fixture");
            }
            let input = Input {
                revision: revision.into(),
                secrets: secrets.unwrap_or_default(),
                node_name: "node-1".into(),
                node_values: assignment.node_values.clone(),
                facts: facts.clone(),
            };
            let renderer = Renderer::new(&input, Some(Templates::default()), |_| {});
            for resource in render_in_process(&input.revision, renderer).unwrap().resources {
                for id in resource.desired.claims() {
                    let claim = records.ledger.claim(&assignment.config, &id).expect("a claim");
                    let Some(reached) = &claim.reached else { continue };
                    if *reached != resource.desired.digest(&records) {
                        changed.push(id.to_string());
                    }
                    compared += 1;
                }
            }
        }
        // In that release, a tree's digest included a field that is gone, and an upgrade's lacked its
        // `disruption`. The first check that finds each as declared stores the new digest.
        let expected: &[&str] =
            if fixture.ends_with(WITH_EXT) { &["tree:/srv/tree", "updates:packages"] } else { &[] };
        assert_eq!(changed, expected, "{fixture:?}");
        assert!(compared > 5, "{fixture:?}");
        let once = Script { text: "echo once".into(), ..Script::default() };
        assert_eq!(
            records.journal.of("everything").scripts["once"].digest,
            once.run_digest(&records)
        );
    }
}

#[test]
fn what_format_1_kept_apart_or_only_in_text_becomes_fields() {
    let (directory, store) = migrated(&fixture(WITH_EXT));
    let new = records(&store);
    // No release that wrote format 1 had patterns.
    for kind in Kind::RECORDED.iter().filter(|it| **it != Kind::Glob) {
        assert!(store.records.borrow().ledger.of_kind(*kind).next().is_some(), "{kind:?}");
    }
    let assignments = new["assignments"]["nodeSpec"]["assignments"].as_array().unwrap();
    for (config, fields) in [
        ("patching", json!(["5m", true])),
        ("tried", json!(["1h", null])),
        ("kinds", json!([null, null])),
    ] {
        let assigned = assignments.iter().find(|it| it["config"] == config).unwrap();
        for it in [assigned, &new["assignments"]["inForce"][config]] {
            assert_eq!(json!([it["confirmWithin"], it["soaking"]]), fields, "{config}");
        }
    }
    let trials = stored(directory.path(), "trials.json");
    assert!(trials["confirmWithin"].is_null() && trials["soaking"].is_null());

    let one_off = "run-20270104-125912-02ec5b";
    assert_eq!(
        new["journal"]["configs"][one_off]["scripts"][one_off]["outcome"]["Stuck"]["exitCode"],
        7
    );
    let history = &store.records.borrow().history.changes;
    let of_rollback = history.iter().filter(|it| it.rollback);
    let actions = Vec::from_iter(of_rollback.map(|it| it.action.split(':').next().unwrap()));
    assert_eq!(actions, ["rolling back", "roll back", "rolled back"]);
}

/// The last release of format 1 stored these too, and no recorded directory has them.
#[test]
fn secrets_output_and_rare_records_are_converted() {
    let (_first, store) = migrated(&fixture(WITH_EXT));
    store.save_secrets(&["masked"]).unwrap();
    let directory = copy_of(&fixture(WITH_EXT));
    let path = directory.path();
    write_format_1(path, "ext/secrets.json", &stored(&store.disk.path(""), "secrets.json"));
    migrate::perform(&[Operation::Write(path.join("ext/output/a"), b"withheld".into())]).unwrap();

    let claim = json!({"config": "web", "script": 1});
    let step = |id: &str| json!({"id": id, "restores": true, "claim": claim});
    let piece = |id: &str, within: Value, position: Value, value: Value| json!([{"id": id, "within": within, "position": position, "value": value}]);
    write_format_1(path, "ext/handovers.json", &json!({"web": [step("file:/a"), step("file:/b")]}));
    let between = piece("setting:/c", json!(["web"]), json!(1), step("setting:/c"));
    write_format_1(path, "ext/setting/handovers.json", &between);
    let within = json!(["web", ["web-step", null, null], "claim", "notifies"]);
    let orphan = piece("user:ann", within, json!(0), json!(["user:ann", "Run"]));
    write_format_1(path, "ext/user/handovers.json", &orphan);
    let earlier = piece("setting:/c", json!([]), Value::Null, json!([{"FileEdit": 1}]));
    write_format_1(path, "ext/setting/superseded.json", &earlier);

    let mut ledger = stored(path, "ledger.json");
    let packed = json!({"Tree": r#"{"entries":{},"madeParents":1,"settled":[]}"#});
    let released =
        json!({"config": "web", "transferable": false, "release": 0, "suspended": claim});
    ledger["entries"]["tree:/old"] =
        json!({"left": released, "former_place": ["place", packed], "was_unmanaged": true});
    write_format_1(path, "ledger.json", &ledger);
    let mut journal = stored(path, "journal.json");
    let stuck = |it: Value| json!({"digest": "", "bootId": "", "background": false, "outcome": {"Stuck": it}});
    journal["configs"]["web"] = json!({"scripts": {
        "old": stuck(json!({"reason": "Interrupted", "message": "it ended. Check. Retry.", "hopeless": true})),
        "new": stuck(json!({"reason": "ScriptFailed", "message": "exited 3", "exit_code": 3, "hopeless": false})),
    }});
    write_format_1(path, "journal.json", &journal);

    let store = understood(open(path, &ANY_MACHINE).unwrap()).unwrap();
    let new = records(&store);
    assert_eq!(store.load_secrets(), Some(["masked".to_owned()]));
    assert_eq!(fs::read(path.join("output/a")).unwrap(), b"withheld");
    let steps = new["handovers"]["web"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(steps.iter().map(|it| &it["id"])),
        ["file:/a", "fileEdit:/c", "file:/b"]
    );
    assert!(steps.iter().all(|it| it["claim"]["kept"] == 1));
    assert_eq!(new["superseded"], json!({"fileEdit:/c": [{"FileEdit": 1}]}));
    let entry = json!({
        "released": {"suspended": {"kept": 1}},
        "formerPlace": ["place", {"Tree": {"madeParents": 1}}],
        "wasUnmanaged": true,
    });
    released::assert_only_adds(&entry, &new["ledger"]["entries"]["tree:/old"]);
    let scripts = json!({
        "old": {"outcome": {"Stuck": {"cause": "it ended", "advice": "Check. Retry.", "permanent": true}}},
        "new": {"outcome": {"Stuck": {"exitCode": 3}}},
    });
    released::assert_only_adds(&scripts, &new["journal"]["configs"]["web"]["scripts"]);
}

#[test]
fn the_old_directory_is_kept_whole_and_private() {
    for fixture in fixtures() {
        let (directory, store) = migrated(&fixture);
        store.records.borrow_mut().ledger.edit().entries.clear();
        store.sync_and_collect_garbage(saved_contents).unwrap();
        let copy = directory.path().join("format-1");
        assert_eq!(snapshot(&copy), snapshot(&fixture));
        assert_eq!(fs::metadata(copy).unwrap().permissions().mode() & 0o777, 0o700);
        assert!(["ext", "migrating"].iter().all(|it| !directory.path().join(it).exists()));
    }
}

#[test]
fn a_reader_gets_the_migrated_records_and_writes_nothing() {
    for fixture in fixtures() {
        let (expected, copy) = (records(&migrated(&fixture).1), copy_of(&fixture));
        let store = Store::peek(copy.path(), &ANY_MACHINE).unwrap();
        store.sync().unwrap();
        assert_eq!(records(&store), expected);
        assert_eq!(json!(*Store::peek_trials(copy.path()).unwrap()), expected["trials"]);
        assert_eq!(snapshot(copy.path()), snapshot(&fixture));
    }
}

/// Performs the first `count` operations of the migration. Returns whether that was all of them.
fn migrate_until_killed(path: &Path, mut count: usize) -> bool {
    let directory = Directory::for_reading(path);
    let mut perform = |operations: &[Operation]| {
        let allowed = count.min(operations.len());
        migrate::perform(&operations[..allowed]).unwrap();
        count -= allowed;
        allowed == operations.len()
    };
    perform(&migrate::preparation(&directory, &[]).unwrap())
        && perform(&migrate::commit(&directory))
        && perform(&migrate::completion(&directory).unwrap())
}

#[test]
fn a_kill_at_any_step_loses_nothing_and_leaves_earlier_releases_all_or_nothing() {
    for fixture in fixtures() {
        let (whole, store) = migrated(&fixture);
        let (expected, old_files) = (records(&store), snapshot(&fixture));
        let new_files = snapshot(whole.path());
        for count in 0.. {
            let copy = copy_of(&fixture);
            let (path, is_done) = (copy.path(), migrate_until_killed(copy.path(), count));
            if format_of(path, "identity.json") == 1 {
                let files = snapshot(path);
                assert!(
                    old_files.iter().all(|(name, old)| files.get(name) == Some(old)),
                    "{count}"
                );
            }
            assert_eq!(records(&Store::peek(path, &ANY_MACHINE).unwrap()), expected, "{count}");
            assert_eq!(json!(*Store::peek_trials(path).unwrap()), expected["trials"], "{count}");
            assert_eq!(records(&open(path, &ANY_MACHINE).unwrap()), expected, "{count}");
            let mut files = snapshot(path);
            // The copy may also have the second names that the first attempt gave to originals.
            files.retain(|name, _| {
                new_files.contains_key(name) || !name.starts_with("format-1/originals")
            });
            assert!(files == new_files, "{fixture:?} after {count}");
            if is_done {
                break;
            }
        }
    }
}

#[test]
fn what_an_earlier_release_writes_after_an_interrupted_migration_counts() {
    let copy = copy_of(&fixture(WITH_EXT));
    let preparation = migrate::preparation(&Directory::for_reading(copy.path()), &[]).unwrap();
    migrate::perform(&preparation).unwrap();
    write_format_1(copy.path(), "journal.json", &json!({"bootId": "later"}));
    assert_eq!(open(copy.path(), &ANY_MACHINE).unwrap().records.borrow().journal.boot_id, "later");
    assert_eq!(stored(copy.path(), "format-1/journal.json")["bootId"], "later");
}

#[test]
fn an_armed_guard_gets_this_program_before_the_commit_and_is_made_to_restart() {
    let (copy, home) = (copy_of(&fixture(WITH_EXT)), tempfile::tempdir().unwrap());
    let (path, programs) = (copy.path(), [home.path().join("guard")]);
    let open_guarded = || Store::open(Directory::locked(path).unwrap(), &ANY_MACHINE, &programs);

    // The program can't be replaced while it is missing, and that stands for any failure to write.
    assert!(open_guarded().err().unwrap().advice.contains("nothing is lost"));
    let mut files = snapshot(path);
    // The trees' originals have gained a second name, which an earlier release deletes.
    files.retain(|name, bytes| !(name.starts_with("originals") && bytes == b"their entry\n"));
    assert_eq!(files, snapshot(&fixture(WITH_EXT)));

    fs::write(&programs[0], "an earlier release").unwrap();
    drop(open_guarded().unwrap());
    let size = |path: &Path| fs::metadata(path).unwrap().len();
    assert_eq!(size(&programs[0]), size("/proc/self/exe".as_ref()));
    assert_eq!(Vec::from_iter(snapshot(&path.join("ext")).into_keys()), [Path::new("trials.json")]);
    assert_eq!(format_of(path, "ext/trials.json"), 2);
    assert_eq!(Store::peek_trials(path).unwrap().guarded().count(), 1);

    open(path, &ANY_MACHINE).unwrap();
    assert!(!path.join("ext").exists());
}

#[test]
fn a_damaged_directory_is_not_migrated() {
    let damages: [fn(&Path); 6] = [
        |path| fs::remove_file(path.join("journal.json")).unwrap(),
        |path| fs::write(path.join("ext/user/ledger.json"), "junk").unwrap(),
        |path| fs::write(path.join("ext/trials.json"), "").unwrap(),
        |path| write_format_1(path, "journal.json", &json!({"unknown": 1})),
        |path| envelope::write(&Directory::for_reading(path), "ledger.json", &json!({})).unwrap(),
        |path| {
            let mut pieces = stored(path, "ext/tree/ledger.json");
            pieces[0]["value"]["original"]["Tree"] = json!("{");
            write_format_1(path, "ext/tree/ledger.json", &pieces);
        },
    ];
    for damage in damages {
        let copy = copy_of(&fixture(WITH_EXT));
        damage(copy.path());
        let before = snapshot(copy.path());
        assert_eq!(open(copy.path(), &ANY_MACHINE).err().unwrap().reason, Reason::StateDamaged);
        assert_eq!(snapshot(copy.path()), before);
    }
}

#[test]
fn a_trees_record_that_is_not_understood_is_damage() {
    let (directory, store) = migrated(&fixture(WITH_EXT));
    let mut ledger = stored(directory.path(), "ledger.json");
    ledger["entries"]["tree:/srv/tree"]["original"]["Tree"]["entries"] = json!(1);
    envelope::write(&*store.disk, "ledger.json", &ledger).unwrap();
    let reopened = Store::peek(directory.path(), &ANY_MACHINE).and_then(understood);
    assert_eq!(reopened.err().unwrap().reason, Reason::StateDamaged);
}

#[test]
fn a_clone_keeps_no_copy_of_the_key_however_far_the_migration_got() {
    for count in (0..).step_by(7) {
        let copy = copy_of(&fixture(WITH_EXT));
        let is_done = migrate_until_killed(copy.path(), count);
        let key = stored(copy.path(), "identity.json")["key"].as_str().unwrap().to_owned();
        let clone = open(copy.path(), &machine("another")).unwrap();
        assert!(clone.records.borrow().ledger.entries.is_empty());
        drop(clone);
        assert!(
            open(copy.path(), &machine("another"))
                .unwrap()
                .records
                .borrow()
                .trials
                .configs
                .is_empty()
        );
        let mut files = snapshot(copy.path()).into_values();
        assert!(files.all(|it| !String::from_utf8_lossy(&it).contains(&key)), "{count}");
        if is_done {
            break;
        }
    }
}

#[test]
fn a_first_start_of_an_earlier_release_that_was_cut_short_is_not_damage() {
    let directory = tempfile::tempdir().unwrap();
    let journal = json!({"bootId": "", "configs": {}, "daemonReloadOwed": false});
    write_format_1(directory.path(), "journal.json", &journal);
    write_format_1(
        directory.path(),
        "ledger.json",
        &json!({"entries": {}, "undo": {}, "clock": 0}),
    );
    drop(open(directory.path(), &machine("a")).unwrap());
    assert!(open(directory.path(), &machine("a")).is_ok());
}
