//! Reads the maps that `varsFrom` names.

use std::collections::BTreeMap;

use hostconfig_crds::{
    revision::{Blob, Resolved, Revision},
    seal::Secrets,
    validate::{self, Issue},
};
use serde_json::Value as Json;

use crate::{
    diagnostic::Note,
    encoding,
    node::{Node, Value},
    parse,
};

const MAX_VARS: usize = 1000;

/// A var from one of the maps.
pub struct SharedVar {
    pub value: Json,
    /// The key in the revision's secrets, if the map is in a Secret.
    pub secret_key: Option<String>,
}

/// Merges the maps by var, and a later map wins. A source that is not at hand is left out. No error quotes a value.
pub fn read(revision: &Revision, secrets: &Secrets) -> Result<BTreeMap<String, SharedVar>, Issue> {
    let mut all = BTreeMap::new();
    for (index, from) in revision.vars_from.iter().enumerate() {
        let secret_key = from.secret_key_ref.as_ref().map(|it| it.source_key());
        let of_config_map =
            || revision.config_maps.get(&from.config_map_key_ref.as_ref()?.source_key());
        let Some(blob) =
            secret_key.as_ref().and_then(|key| secrets.get(key)).or_else(of_config_map)
        else {
            continue;
        };
        let explain = |note: Note| {
            let cause = match secret_key {
                Some(_) => "is not a YAML map of vars; the details are withheld, as it is a Secret",
                None => &note.message,
            };
            Issue::new(
                format!("spec.varsFrom[{index}]"),
                format!("line {}: {cause}", note.line.max(1)),
            )
        };
        for (name, value) in map(blob).map_err(explain)? {
            all.insert(name, SharedVar { value, secret_key: secret_key.clone() });
        }
    }
    Ok(all)
}

pub fn check(resolved: &Resolved) -> Option<Issue> {
    read(&resolved.revision, &resolved.secrets).err()
}

fn map(blob: &Blob) -> Result<Vec<(String, Json)>, Note> {
    let mut documents = Vec::new();
    parse::documents(&encoding::text(blob.bytes())?, parse::Keys::AsWritten, &mut |document| {
        documents.push(document)
    })?;
    documents.retain(|it| !it.is_null());
    let entries = match &documents[..] {
        [Node { value: Value::Map(entries), .. }] => entries,
        [] => return Err(Note::new(1, "", "is empty; write its vars, or {} for none")),
        [only] => {
            let found = only.value.description();
            return Err(Note::new(
                only.line,
                "",
                format!("is {found}; write a map, as in `name: value`"),
            ));
        }
        [_, second, ..] => {
            return Err(Note::new(second.line, "", "starts a second document; merge the two"));
        }
    };
    if entries.len() > MAX_VARS {
        let message =
            format!("has {} vars, and the limit is {MAX_VARS}; put some into a map", entries.len());
        return Err(Note::new(1, "", message));
    }
    let var = |(name, node): &(String, Node)| {
        validate::identifier(name).map_err(|why| Note::new(node.line, "", why))?;
        if node.is_null() {
            return Err(Note::new(
                node.line,
                "",
                format!("{name} has no value; give it one, or \"\" or []"),
            ));
        }
        Ok((name.clone(), to_json(node)?))
    };
    entries.iter().map(var).collect()
}

/// A scalar such as `1.30`, `0644` or `no` stays text, as it was written.
fn to_json(node: &Node) -> Result<Json, Note> {
    if let Some(line) = node.replaces {
        return Err(Note::new(
            node.line,
            "",
            format!("this key is also set at line {line}; remove one"),
        ));
    }
    if node.lost_tag {
        let message = "YAML takes the leading ! for a tag; put the value in quotes. In place of !vault, use a Secret";
        return Err(Note::new(node.line, "", message));
    }
    Ok(match (&node.spelling, &node.value) {
        (Some(written), _) => Json::from(&**written),
        (_, Value::Null) => Json::Null,
        (_, Value::Bool(value)) => Json::from(*value),
        (_, Value::Integer(value)) => Json::from(*value),
        (_, Value::Float(value)) => Json::from(*value),
        (_, Value::Text(text)) => Json::from(text.as_str()),
        (_, Value::List(items)) => items.iter().map(to_json).collect::<Result<_, _>>()?,
        (_, Value::Map(entries)) => {
            let entry = |(key, node): &(String, Node)| Ok((key.clone(), to_json(node)?));
            Json::Object(entries.iter().map(entry).collect::<Result<_, Note>>()?)
        }
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parsed(text: &str) -> Result<Json, String> {
        let vars = map(&Blob::from(text.as_bytes().to_vec()));
        vars.map(Json::from_iter).map_err(|it| format!("{}: {}", it.line, it.message))
    }

    #[test]
    fn a_value_is_never_changed_by_being_read() {
        let text = "\u{feff}---\r\na: [1.30, 0644, no, 1e3, 7, 0.5, true, '{{ x }}']\r\nb: &b {no: d}\r\ne: {<<: *b}\r\n";
        let expected = json!({
            "a": ["1.30", "0644", "no", "1e3", 7, 0.5, true, "{{ x }}"], "b": {"no": "d"}, "e": {"no": "d"},
        });
        assert_eq!(parsed(text), Ok(expected));
    }

    #[test]
    fn what_could_lose_a_var_is_refused_with_its_line() {
        for (text, start) in [
            ("# none\n", "1: is empty"),
            ("- a\n", "1: is a list"),
            ("a: 1\nb:\n", "2: b has no value"),
            ("a: 1\na: 2\n", "2: this key is also set at line 1"),
            ("a: 1\n---\nb: 2\n", "3: starts a second"),
            ("a-b: 1\n", "1: \"a-b\" must be letters"),
            ("a: !vault x\n", "1: YAML takes"),
        ] {
            let error = parsed(text).unwrap_err();
            assert!(error.starts_with(start), "{text:?}: {error}");
        }
    }
}
