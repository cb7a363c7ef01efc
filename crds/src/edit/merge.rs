//! Merging keys into a structured file. Each format edits the text in place, and every result is
//! parsed again and compared with what was meant, so a fault in an editor can't reach a host.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Error, json::Json, line_end, toml::Toml, yaml::Yaml};
use crate::resources::MergeFormat;

/// Texts have LF line ends here. A `raw` value is a value's text, in a form of the format's choosing.
pub(super) trait Syntax {
    /// The meaning. An empty text is an empty table.
    fn parse(&self, text: &str) -> Result<Value, Error>;
    /// The keys of the table at `path`, as they are ordered in the text.
    fn keys(&self, text: &str, path: &[String]) -> Result<Vec<String>, Error>;
    fn raw(&self, text: &str, path: &[String]) -> Result<String, Error>;
    /// Sets a value, making the tables on the way, or with `None` removes it.
    fn put(&self, text: &str, path: &[String], raw: Option<&str>) -> Result<String, Error>;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Key {
    format: MergeFormat,
    path: Vec<String>,
    /// Null removes the key, and an empty table only asks that there be a table.
    value: Value,
    raw: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Undo {
    format: MergeFormat,
    path: Vec<String>,
    was: Option<Was>,
    ours: Value,
    /// How many of the tables around it were there before.
    existing_depth: usize,
    /// The first that was not there was a null.
    displaced_null: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Was {
    value: Value,
    raw: String,
}

fn syntax(format: MergeFormat) -> &'static dyn Syntax {
    match format {
        MergeFormat::Toml => &Toml,
        MergeFormat::Yaml => &Yaml,
        MergeFormat::Json => &Json,
    }
}

pub(super) fn keys(format: MergeFormat, content: &str) -> Result<Vec<Key>, Error> {
    let content = content.replace("\r\n", "\n");
    let root = parse(format, &content)?;
    let (mut keys, mut pending) = (Vec::new(), vec![Vec::new()]);
    while let Some(path) = pending.pop() {
        match get(&root, &path) {
            Some(Value::Object(table)) if !table.is_empty() || path.is_empty() => {
                pending.extend(
                    syntax(format)
                        .keys(&content, &path)?
                        .into_iter()
                        .rev()
                        .map(|key| [path.clone(), vec![key]].concat()),
                );
            }
            Some(value) => keys.push(Key {
                format,
                raw: syntax(format).raw(&content, &path)?,
                value: value.clone(),
                path,
            }),
            None => {}
        }
    }
    if keys.is_empty() { Err(Error::Refused("has no key to merge".into())) } else { Ok(keys) }
}

impl Key {
    pub(super) fn dotted(&self) -> String {
        dotted(&self.path)
    }

    pub(super) fn contradicts(&self, other: &Self) -> bool {
        let (outer, inner) =
            if self.path.len() <= other.path.len() { (self, other) } else { (other, self) };
        let compatible = match outer.path.len() == inner.path.len() {
            true => outer.value == inner.value,
            false => {
                is_empty_table(&outer.value) || (outer.value.is_null() && inner.value.is_null())
            }
        };
        self.format != other.format || (inner.path.starts_with(&outer.path) && !compatible)
    }

    /// `original` is the file before any key of the same edit, which decides what tables are ours.
    pub(super) fn apply(&self, text: &mut String, original: &str) -> Result<Option<Undo>, Error> {
        let mut file = File::open(self.format, text)?;
        let found = get(&file.root, &self.path);
        let holds = match found {
            Some(found) => {
                *found == self.value || (is_empty_table(&self.value) && found.is_object())
            }
            None => self.value.is_null(),
        };
        if holds {
            return Ok(None);
        }
        let was = found
            .map(|value| {
                Ok(Was {
                    value: value.clone(),
                    raw: syntax(self.format).raw(&file.text, &self.path)?,
                })
            })
            .transpose()?;
        let original = File::open(self.format, original)?;
        let existing_depth = (1..self.path.len())
            .take_while(|depth| {
                get(&original.root, &self.path[..*depth]).is_some_and(Value::is_object)
            })
            .count();
        let first_made = Some(&self.path[..=existing_depth])
            .filter(|path| path.len() < self.path.len() && get(&original.root, path).is_some());
        let displaced_null =
            first_made.map(|path| syntax(self.format).raw(&original.text, path)).transpose()?;

        file.put(
            &self.path,
            Some((&self.value, self.raw.as_str())).filter(|_| !self.value.is_null()),
        )?;
        *text = file.finish();
        Ok(Some(Undo {
            format: self.format,
            path: self.path.clone(),
            was,
            ours: self.value.clone(),
            existing_depth,
            displaced_null,
        }))
    }
}

impl Undo {
    pub(super) fn revert(&self, text: &str) -> Result<String, Error> {
        let mut file = File::open(self.format, text)?;
        let found = get(&file.root, &self.path);
        if found == self.was.as_ref().map(|was| &was.value) {
            return Ok(text.to_owned());
        }
        if found.unwrap_or(&Value::Null) != &self.ours {
            return Err(Error::ChangedSince);
        }
        file.put(&self.path, self.was.as_ref().map(|was| (&was.value, was.raw.as_str())))?;
        for depth in (self.existing_depth + 1..self.path.len()).rev() {
            if get(&file.root, &self.path[..depth]).is_some_and(is_empty_table) {
                let null =
                    self.displaced_null.as_deref().filter(|_| depth == self.existing_depth + 1);
                file.put(&self.path[..depth], null.map(|raw| (&Value::Null, raw)))?;
            }
        }
        Ok(file.finish())
    }

    pub(super) fn and(self, later: Self) -> Self {
        Self { ours: later.ours, ..self }
    }
}

struct File {
    format: MergeFormat,
    text: String,
    line_end: &'static str,
    root: Value,
}

impl File {
    fn open(format: MergeFormat, text: &str) -> Result<Self, Error> {
        let line_end = line_end(text);
        let text = text.replace(line_end, "\n");
        Ok(Self { format, root: parse(format, &text)?, text, line_end })
    }

    fn put(&mut self, path: &[String], value: Option<(&Value, &str)>) -> Result<(), Error> {
        put(&mut self.root, path, value.map(|(value, _)| value.clone()))?;
        self.text = syntax(self.format).put(&self.text, path, value.map(|(_, raw)| raw))?;
        if parse(self.format, &self.text).as_ref() != Ok(&self.root) {
            return Err(Error::Refused(format!(
                "{} can't be changed on its own, as the file is written (an anchor or alias, perhaps)",
                dotted(path)
            )));
        }
        Ok(())
    }

    fn finish(self) -> String {
        if self.line_end == "\n" {
            self.text
        } else {
            self.text.replace("\r\n", "\n").replace('\n', self.line_end)
        }
    }
}

fn parse(format: MergeFormat, text: &str) -> Result<Value, Error> {
    let root = syntax(format).parse(text)?;
    if root.is_object() {
        Ok(root)
    } else {
        Err(Error::Refused("is not a table of keys at its top level".into()))
    }
}

pub(super) fn get<'a>(root: &'a Value, path: &[String]) -> Option<&'a Value> {
    path.iter().try_fold(root, |value, key| value.get(key))
}

fn put(root: &mut Value, path: &[String], value: Option<Value>) -> Result<(), Error> {
    let mut here = root;
    for (depth, key) in path.iter().enumerate() {
        if here.is_null() {
            *here = Value::Object(Map::new());
        }
        let table = here.as_object_mut().ok_or_else(|| {
            Error::Refused(format!(
                "{} is not a table, so it can't hold {key}",
                dotted(&path[..depth])
            ))
        })?;
        if depth + 1 == path.len() {
            match value {
                Some(value) => table.insert(key.clone(), value),
                None => table.remove(key),
            };
            break;
        }
        here = table.entry(key).or_insert(Value::Null);
    }
    Ok(())
}

fn is_empty_table(value: &Value) -> bool {
    value.as_object().is_some_and(Map::is_empty)
}

fn dotted(path: &[String]) -> String {
    let plain = |key: &String| {
        !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
    };
    path.iter()
        .map(|key| if plain(key) { key.clone() } else { format!("{key:?}") })
        .collect::<Vec<_>>()
        .join(".")
}

/// For a path that the parsed meaning has, and the text's own structure doesn't.
pub(super) fn lost(path: &[String]) -> Error {
    Error::Refused(format!("{} can't be found in the text", dotted(path)))
}
