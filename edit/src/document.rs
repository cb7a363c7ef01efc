//! A structured file that is being changed. Each format edits the text in place. Every result is parsed again
//! and compared with the intended value, so that a bug in an editor can't reach a host.

use serde_json::{Map, Value};

use super::{
    bytes::line_end,
    error::Error,
    format::MergeFormat,
    parse::{parse, syntax},
    syntax::{ITEM, Put, RawValues, dotted, get},
};

#[derive(Clone, Copy)]
pub enum Change<'a> {
    /// Sets a value, which is given both parsed and as raw text.
    Set(&'a Value, &'a str),
    Remove,
    /// Replaces our key with a raw value, or removes it. The key may then get a value that YAML inherits.
    Release(Option<&'a str>),
}

impl<'a> Change<'a> {
    fn raw(self) -> Option<&'a str> {
        match self {
            Self::Set(_, raw) => Some(raw),
            Self::Remove => None,
            Self::Release(raw) => raw,
        }
    }
}

pub struct Document {
    format: MergeFormat,
    text: String,
    line_end: &'static str,
    root: Value,
}

impl Document {
    pub fn open(format: MergeFormat, bytes: &[u8]) -> Result<Self, Error> {
        let text = str::from_utf8(bytes).map_err(|error| {
            let lines = bytes[..error.valid_up_to()].split(|byte| *byte == b'\n');
            let (line, column) = lines.fold((0, 1), |(line, _), last| (line + 1, last.len() + 1));
            Error::at(line, column, "this byte is not UTF-8, which a merge needs")
        })?;
        let line_end = line_end(bytes);
        let text = text.replace(line_end, "\n");
        Ok(Self { format, root: parse(format, &text)?, text, line_end })
    }

    pub fn get(&self, path: &[String]) -> Option<&Value> {
        get(&self.root, path)
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn root(&self) -> &Value {
        &self.root
    }

    pub fn spelling(&self) -> Result<Box<dyn RawValues + '_>, Error> {
        syntax(self.format).spelling(&self.text)
    }

    /// Makes all the changes in one pass over the text. No path may be a prefix of another. After an error, the
    /// document must not be used.
    pub fn change(&mut self, changes: &[(&[String], Change<'_>)]) -> Result<(), Error> {
        if changes.is_empty() {
            return Ok(());
        }
        match self.change_at_once(changes) {
            // Retry in halves, to find the failing change and to separate changes to the same lines.
            Err(_) if changes.len() > 1 => {
                self.root = Value::Null;
                self.root = parse(self.format, &self.text)?;
                changes.chunks(changes.len().div_ceil(2)).try_for_each(|half| self.change(half))
            }
            result => result,
        }
    }

    /// An error names the first change, even if another change caused it.
    fn change_at_once(&mut self, changes: &[(&[String], Change<'_>)]) -> Result<(), Error> {
        for (path, change) in changes {
            let value =
                if let Change::Set(value, _) = change { Some((*value).clone()) } else { None };
            put(&mut self.root, path, value)
                .map_err(|error| self.explain_failure(path, change.raw()).unwrap_or(error))?;
        }
        let puts = Vec::from_iter(changes.iter().map(|(path, change)| (*path, change.raw())));
        let (text, root) = self.written(&puts)?;
        let is_released = |it: &&(_, Change<'_>)| matches!(it.1, Change::Release(_));
        let may_inherit = self.may_inherit() && changes.iter().any(|it| is_released(&it));
        let spelling = may_inherit.then(|| syntax(self.format).spelling(&text)).transpose()?;
        for (path, change) in changes.iter().filter(is_released) {
            if change.raw().is_some()
                || spelling.as_ref().is_some_and(|it| it.borrowed(path).is_some())
            {
                put(&mut self.root, path, get(&root, path).cloned())?;
            }
        }
        drop(spelling);
        self.accept(text, &root, puts[0].0, puts[0].1)
    }

    fn may_inherit(&self) -> bool {
        self.format == MergeFormat::Yaml && self.text.contains("<<")
    }

    pub fn item(&self, path: &[String], index: usize) -> Result<String, Error> {
        syntax(self.format).item(&self.text, path, index)
    }

    /// Replaces an item of the list at `path`. With no `index` this appends, and with no `item` it removes.
    pub fn put_item(
        &mut self,
        path: &[String],
        index: Option<usize>,
        item: Option<&[u8]>,
    ) -> Result<(), Error> {
        let item = item.map(|item| Self::open(self.format, item)).transpose()?;
        let mut items = self.get(path).and_then(Value::as_array).cloned().unwrap_or_default();
        let range = index.map_or(items.len()..items.len(), |index| index..index + 1);
        items.splice(range, item.as_ref().map(|item| item.root[ITEM].clone()));
        put(&mut self.root, path, Some(Value::Array(items)))?;
        let item = item.as_ref().map(|item| item.text.as_str());
        let text = syntax(self.format).put_item(&self.text, (path, index, item))?;
        let root = parse(self.format, &text).unwrap_or_default();
        self.accept(text, &root, path, Some(""))
    }

    /// Returns the value that the key would get through YAML's aliases or `<<` if it were released.
    pub fn underlying(&self, path: &[String], raw: Option<&str>) -> Option<Value> {
        if !self.may_inherit() && !raw.is_some_and(|raw| raw.contains('*')) {
            return None;
        }
        get(&self.written(&[(path, raw)]).ok()?.1, path).cloned()
    }

    pub fn finish(self) -> Vec<u8> {
        match self.line_end {
            "\n" => self.text.into_bytes(),
            end => self.text.replace("\r\n", "\n").replace('\n', end).into_bytes(),
        }
    }

    fn written(&self, puts: &[Put<'_>]) -> Result<(String, Value), Error> {
        let (text, (path, raw)) = (syntax(self.format).put(&self.text, puts)?, puts[0]);
        match parse(self.format, &text) {
            Ok(root) => Ok((text, root)),
            Err(error) => Err(self.explain_failure(path, raw).unwrap_or_else(|| {
                // Leave out the position, which refers to a text that the user never sees.
                let cause = match error {
                    Error::Syntax { message, .. } => message,
                    other => other.to_string(),
                };
                let path = dotted(path);
                Error::Refused(format!("with {path} changed it couldn't be read again ({cause})"))
            })),
        }
    }

    fn accept(
        &mut self,
        text: String,
        root: &Value,
        path: &[String],
        raw: Option<&str>,
    ) -> Result<(), Error> {
        if *root == self.root {
            self.text = text;
            return Ok(());
        }
        let outcome = match get(root, path) == self.get(path) {
            true => "another value would change too",
            false => "it wouldn't read back as the value asked for",
        };
        Err(self.explain_failure(path, raw).unwrap_or_else(|| {
            let path = dotted(path);
            Error::Refused(format!("{path} can't be changed as the file is written: {outcome}"))
        }))
    }

    fn explain_failure(&self, path: &[String], raw: Option<&str>) -> Option<Error> {
        syntax(self.format).explain_failure(&self.text, path, raw.is_none()).map(Error::Refused)
    }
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
