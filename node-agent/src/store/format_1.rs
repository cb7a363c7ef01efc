//! Converts the documents of format 1 to those of format 2, in memory.
//!
//! The conversion works on plain JSON, so that it stays right when the records' types change.

use std::collections::BTreeMap;

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    disk::Disk,
    envelope::{self, Envelope},
    layout::{
        ASSIGNMENTS, EXT, HANDOVERS, HISTORY, IDENTITY, JOURNAL, LEDGER, MEMOS, NOTES, SECRETS,
        SUPERSEDED, TRIALS,
    },
};
use crate::model::Problem;

/// Format 1 took the records of these kinds out of each document, and kept them in `ext/KIND/`.
const SEPARATE_KINDS: [&str; 11] = [
    "caCertificate",
    "repository",
    "mount",
    "group",
    "user",
    "swap",
    "kernelArgument",
    "tree",
    "setting",
    "updates",
    "reboot",
];

/// Returns the content of each new file, by name. Empty documents are included, so that they replace
/// what an earlier migration has left in a directory that was then restored to format 1.
pub fn convert(disk: &dyn Disk) -> Result<BTreeMap<&'static str, Vec<u8>>, Problem> {
    let required = |name| read(disk, name)?.ok_or_else(|| envelope::missing(&disk.path(name)));
    let optional = |name| read::<Value>(disk, &format!("{EXT}/{name}"));
    let or_empty = |name| optional(name).map(|found| found.unwrap_or_else(|| json!({})));
    let not_understood = |name: &str| envelope::not_understood(&disk.path(name));

    let mut ledger = with_pieces(disk, LEDGER, required(LEDGER)?)?;
    let mut journal = with_pieces(disk, JOURNAL, required(JOURNAL)?)?;
    let mut notes = with_pieces(disk, NOTES, or_empty(NOTES)?)?;
    let mut handovers = with_pieces(disk, HANDOVERS, or_empty(HANDOVERS)?)?;
    let mut superseded = with_pieces(disk, SUPERSEDED, or_empty(SUPERSEDED)?)?;
    let (mut assignments, mut trials) = (required(ASSIGNMENTS)?, or_empty(TRIALS)?);
    // The agent can do without the history and the secrets, so damage to them is no reason to stop.
    let mut history = or_empty(HISTORY).unwrap_or_else(|_| json!({}));
    let secrets = optional(SECRETS).ok().flatten();

    convert_entries(&mut ledger).map_err(|_| not_understood(LEDGER))?;
    select(&mut ledger, "undo/*/*").for_each(convert_undo_step);
    convert_journal(&mut journal);
    convert_assignments(&mut assignments, &trials);
    convert_trials(&mut trials).map_err(|_| not_understood(&format!("{EXT}/{TRIALS}")))?;
    convert_history(&mut history);
    select(&mut notes, "attributes").for_each(convert_id_keys);
    select(&mut handovers, "*/*").for_each(convert_undo_step);
    convert_id_keys(&mut superseded);

    let documents = [
        (IDENTITY, required(IDENTITY)?),
        (LEDGER, ledger),
        (JOURNAL, journal),
        (ASSIGNMENTS, assignments),
        (TRIALS, trials),
        (MEMOS, or_empty(MEMOS)?),
        (HANDOVERS, handovers),
        (SUPERSEDED, superseded),
        (NOTES, notes),
        (HISTORY, history),
    ];
    let documents = documents.into_iter().chain(secrets.map(|sealed| (SECRETS, sealed)));
    documents.map(|(name, data)| Ok((name, Envelope::of(&data, name)?.to_bytes(name)?))).collect()
}

fn read<T: DeserializeOwned>(disk: &dyn Disk, name: &str) -> Result<Option<T>, Problem> {
    Ok(envelope::read_format(disk, name, 1)?.map(|it| it.data))
}

/// Converts the entries of the ledger, or those that a checkpoint has copied from it.
fn convert_entries(ledger: &mut Value) -> serde_json::Result<()> {
    select(ledger, "entries").for_each(convert_id_keys);
    for entry in select(ledger, "entries/*") {
        rename(entry, "left", "released");
        rename(entry, "former_place", "formerPlace");
        rename(entry, "was_unmanaged", "wasUnmanaged");
        for path in ["claims/*", "released/suspended"] {
            select(entry, path).for_each(|claim| rename(claim, "script", "kept"));
        }
        // A tree's original was a string with JSON in it.
        for path in ["original/Tree", "formerPlace/*/Tree"] {
            for original in select(entry, path) {
                *original = serde_json::from_str(original.as_str().unwrap_or_default())?;
            }
        }
    }
    Ok(())
}

fn convert_undo_step(step: &mut Value) {
    select(step, "id").for_each(convert_id);
    select(step, "claim").for_each(|claim| rename(claim, "script", "kept"));
}

fn convert_journal(journal: &mut Value) {
    rename(journal, "daemonReloadOwed", "daemonReloadPending");
    select(journal, "packages").for_each(|it| rename(it, "refreshOwed", "refreshPending"));
    for config in select(journal, "configs/*") {
        rename(config, "debts", "triggers");
        select(config, "triggers/*").for_each(|it| rename(it, "payingFrom", "runningFrom"));
        select(config, "rebootFor").for_each(convert_id_keys);
        select(config, "scripts/*/outcome/Stuck").for_each(convert_problem);
    }
}

/// Format 1 had the advice, and a one-off's exit code, only in the text of the message.
fn convert_problem(problem: &mut Value) {
    rename(problem, "message", "cause");
    rename(problem, "hopeless", "permanent");
    rename(problem, "exit_code", "exitCode");
    let Some(message) = problem["cause"].as_str().map(str::to_owned) else { return };
    if let Some(code) = message.strip_prefix("exited ").and_then(|it| it.parse::<i32>().ok()) {
        problem["exitCode"] = json!(code);
    } else if let (Some((cause, advice)), None) = (message.split_once(". "), problem.get("advice"))
    {
        (problem["cause"], problem["advice"]) = (json!(cause), json!(advice));
    }
}

/// Format 1 kept two fields of each assignment in the document of the trials.
fn convert_assignments(assignments: &mut Value, trials: &Value) {
    rename(assignments, "orders", "nodeSpec");
    let ids = Vec::from_iter(select(assignments, "nodeSpec/assignments/*/id").map(|it| it.clone()));
    for path in ["nodeSpec/assignments/*", "inForce/*"] {
        // The fields of an assignment that the spec no longer has are not known.
        for assignment in select(assignments, path).filter(|it| ids.contains(&it["id"])) {
            let Some(config) = assignment["config"].as_str().map(str::to_owned) else { continue };
            if let Some(duration) = trials["confirmWithin"].get(&config) {
                assignment["confirmWithin"] = duration.clone();
            }
            if trials["soaking"].as_array().is_some_and(|all| all.contains(&json!(config))) {
                assignment["soaking"] = json!(true);
            }
        }
    }
}

fn convert_trials(trials: &mut Value) -> serde_json::Result<()> {
    if let Some(fields) = trials.as_object_mut() {
        fields.remove("confirmWithin");
        fields.remove("soaking");
    }
    for trial in select(trials, "configs/*") {
        select(trial, "checkpoint").try_for_each(convert_entries)?;
        select(trial, "checkpoint/undo/*").for_each(convert_undo_step);
        select(trial, "notUndone").for_each(convert_id_keys);
        for path in ["checkpoint/restores/*/id", "checkpoint/changed/*", "cause/resource"] {
            select(trial, path).for_each(convert_id);
        }
        // A message may name the file that holds withheld output, and that file moves.
        for path in ["cause/message", "notUndone/*/why"] {
            for message in select(trial, path) {
                if let Value::String(text) = message {
                    *text = text.replace("/hostconfig/ext/output/", "/hostconfig/output/");
                }
            }
        }
    }
    Ok(())
}

/// Format 1 marked the steps of a rollback only in the text of the action.
fn convert_history(history: &mut Value) {
    for change in select(history, "changes/*") {
        select(change, "resource").for_each(convert_id);
        let action = change["action"].as_str().unwrap_or_default();
        if ["rolling back: ", "roll back: ", "rolled back"].iter().any(|it| action.starts_with(it))
        {
            change["rollback"] = json!(true);
        }
    }
}

/// Format 1 recorded some parts of a file edit as the kind `setting`.
fn converted_id(id: &str) -> Option<String> {
    id.strip_prefix("setting:").map(|key| format!("fileEdit:{key}"))
}

fn convert_id(id: &mut Value) {
    if let Some(new) = id.as_str().and_then(converted_id) {
        *id = json!(new);
    }
}

/// Converts the keys of a table whose keys are resource ids.
fn convert_id_keys(table: &mut Value) {
    let Some(table) = table.as_object_mut() else { return };
    let renames =
        Vec::from_iter(table.keys().filter_map(|it| Some((it.clone(), converted_id(it)?))));
    for (old, new) in renames {
        // Both ids exist if one key of a file was merged in two formats. A claimed entry is kept then.
        let is_claimed = table.get(&new).is_some_and(|entry| !entry["claims"][0].is_null());
        if let (Some(value), false) = (table.remove(&old), is_claimed) {
            table.insert(new, value);
        }
    }
}

fn rename(object: &mut Value, old: &str, new: &str) {
    if let Some(value) = object.as_object_mut().and_then(|fields| fields.remove(old)) {
        object[new] = value;
    }
}

/// Finds the values at a path such as `configs/*/scripts`, in which `*` is any key or list item.
fn select<'a>(root: &'a mut Value, path: &str) -> std::vec::IntoIter<&'a mut Value> {
    let mut found = vec![root];
    for key in path.split('/') {
        let children = |value: &'a mut Value| match (value, key) {
            (Value::Object(table), "*") => Vec::from_iter(table.values_mut()),
            (Value::Array(list), "*") => Vec::from_iter(list),
            (value, key) => Vec::from_iter(value.get_mut(key)),
        };
        found = found.into_iter().flat_map(children).collect();
    }
    found.into_iter()
}

/// A record that was taken out of a document, and where it belongs.
#[derive(Deserialize)]
struct Piece {
    id: String,
    /// The way from the document's root to the table or list that held the record.
    within: Vec<PathElement>,
    /// The record's position in a list. In a table, the record's key is its id.
    position: Option<usize>,
    value: Value,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum PathElement {
    Key(String),
    /// A claim or an undo step in a list, which is known by its `config`, `id` and `restores`.
    Item(Value),
}

/// Puts the records from `ext/KIND/` back into a document. A piece is dropped if it belongs to a claim
/// or an undo step that is gone.
fn with_pieces(disk: &dyn Disk, name: &str, mut document: Value) -> Result<Value, Problem> {
    let mut pieces: Vec<Piece> = Vec::new();
    for kind in SEPARATE_KINDS {
        pieces.extend(read::<Vec<_>>(disk, &format!("{EXT}/{kind}/{name}"))?.unwrap_or_default());
    }
    pieces.sort_by_key(|piece| (piece.within.len(), piece.position));
    for Piece { id, within, position, value } in pieces {
        match (holder(&mut document, &within), position) {
            (Some(list @ Value::Null), Some(_)) => *list = json!([value]),
            (Some(Value::Array(list)), Some(at)) => list.insert(at.min(list.len()), value),
            (Some(table @ (Value::Null | Value::Object(_))), None) => table[id] = value,
            _ => {}
        }
    }
    Ok(document)
}

/// Follows the path, and creates the missing tables that come after its last list item.
fn holder<'a>(value: &'a mut Value, path: &[PathElement]) -> Option<&'a mut Value> {
    let [first, rest @ ..] = path else { return Some(value) };
    let may_create = rest.iter().all(|it| matches!(it, PathElement::Key(_)))
        && (value.is_object() || value.is_null());
    let label = |item: &Value| json!([item["config"], item["id"], item["restores"]]);
    let child = match first {
        PathElement::Key(key) if may_create => &mut value[key],
        PathElement::Key(key) => value.get_mut(key)?,
        PathElement::Item(wanted) => {
            value.as_array_mut()?.iter_mut().find(|item| label(item) == *wanted)?
        }
    };
    holder(child, rest)
}
