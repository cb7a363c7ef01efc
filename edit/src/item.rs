//! Merges into the items of a list. An item is extracted as a document with the single key [`ITEM`], merged
//! like any other document, and put back.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    document::Document,
    error::Error,
    format::MergeFormat,
    merge::{self, Key},
    parse::syntax,
    syntax::{ITEM, dotted, get},
};

/// A list item that must exist, and optionally one value to set inside it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Item {
    place: Location,
    /// The smallest document that creates the item, which holds only what identifies it.
    seed: String,
    inner: Option<Box<Merged>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Merged {
    Key(Key),
    Item(Item),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Location {
    format: MergeFormat,
    list: Vec<String>,
    name: Identity,
}

/// What identifies an item in its list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Identity {
    Field(String, Value),
    /// The name of a flag, such as `--v` for `--v=2`.
    Flag(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ItemUndo {
    place: Location,
    inner: Option<Box<InnerUndo>>,
    /// If the edit added the item, its seed value. Revert removes an item that has only this value left.
    made_as: Option<Value>,
    made_list: Option<merge::Undo>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum InnerUndo {
    Key(merge::Undo),
    Item(ItemUndo),
}

/// Splits `text` into keys, and splits each list whose items can be identified into those items.
pub(super) fn merged(
    format: MergeFormat,
    text: &str,
    fields: &[String],
) -> Result<Vec<Merged>, Error> {
    let mut all = Vec::new();
    for key in merge::keys(format, text)? {
        let Some(names) = Identity::of_items(&key.value, fields) else {
            all.push(Merged::Key(key));
            continue;
        };
        for (index, name) in names.iter().enumerate() {
            let place = Location { format, list: key.path.clone(), name: name.clone() };
            if names[..index].contains(name) {
                return Err(Error::Refused(format!("has {} twice; keep one", place.label())));
            }
            let item = syntax(format).item(&text.replace("\r\n", "\n"), &key.path, index)?;
            let mut inside = merged(format, &item, fields)?;
            let seed = match name {
                Identity::Flag(_) => item,
                Identity::Field(field, _) => {
                    let is_name = |it: &mut Merged| matches!(it, Merged::Key(key) if key.path == [ITEM, field]);
                    let mut seed = Vec::new();
                    for naming in inside.extract_if(.., is_name) {
                        naming.apply(&mut seed, b"")?;
                    }
                    String::from_utf8_lossy(&seed).into_owned()
                }
            };
            let bare = inside.is_empty().then_some(None);
            let inners = inside.into_iter().map(|it| Some(Box::new(it))).chain(bare);
            let part =
                |inner| Merged::Item(Item { place: place.clone(), seed: seed.clone(), inner });
            all.extend(inners.map(part));
        }
    }
    Ok(all)
}

impl Identity {
    fn of_items(list: &Value, fields: &[String]) -> Option<Vec<Self>> {
        let items = list.as_array().filter(|it| !it.is_empty() && !fields.is_empty())?;
        let by = |field: &String| {
            let is_scalar = |it: &&Value| it.is_string() || it.is_number();
            let name = |it: &Value| {
                Some(Self::Field(field.clone(), it.get(field).filter(is_scalar)?.clone()))
            };
            items.iter().map(name).collect()
        };
        let flags = || items.iter().map(|it| Some(Self::Flag(flag(it)?.to_owned()))).collect();
        fields.iter().find_map(by).or_else(flags)
    }

    fn identifies(&self, item: &Value) -> bool {
        match self {
            Self::Field(field, value) => item.get(field) == Some(value),
            Self::Flag(name) => flag(item) == Some(name),
        }
    }
}

fn flag(item: &Value) -> Option<&str> {
    item.as_str().filter(|it| it.starts_with('-'))?.split('=').next()
}

impl Location {
    fn label(&self) -> String {
        let name = match &self.name {
            Identity::Field(field, value) => format!("{field}={value}"),
            Identity::Flag(name) => name.clone(),
        };
        format!("{}[{name}]", dotted(&self.list))
    }

    fn items<'a>(&self, file: &'a Document) -> Result<Option<&'a [Value]>, Error> {
        match file.get(&self.list) {
            None | Some(Value::Null) => Ok(None),
            Some(Value::Array(items)) => Ok(Some(items)),
            Some(_) => Err(Error::Refused(format!("{} is not a list", dotted(&self.list)))),
        }
    }

    fn find(&self, file: &Document) -> Result<Option<usize>, Error> {
        let items = self.items(file)?.unwrap_or_default();
        let mut found = (0..items.len()).filter(|at| self.name.identifies(&items[*at]));
        match (found.next(), found.next()) {
            (_, Some(_)) => Err(Error::Refused(format!("has {} twice; keep one", self.label()))),
            (only, None) => Ok(only),
        }
    }

    /// Refuses to append a flag to a list that has `--`, where the flag would be read as an argument.
    fn expect_room_for_flag(&self, file: &Document) -> Result<(), Error> {
        let items = self.items(file)?.unwrap_or_default();
        if matches!(self.name, Identity::Flag(_)) && items.iter().any(|it| it == "--") {
            return Err(Error::Refused(format!(
                "{} would come after `--`, which ends the flags; declare the whole list",
                self.label()
            )));
        }
        Ok(())
    }

    /// Refuses to replace `--flag` if its value is the next item, which would be left behind as an argument.
    fn expect_whole_flag(&self, file: &Document, index: usize) -> Result<(), Error> {
        let items = self.items(file)?.unwrap_or_default();
        let is_bare = matches!(&self.name, Identity::Flag(name) if items[index] == **name);
        if is_bare && items.get(index + 1).is_some_and(|next| flag(next).is_none()) {
            let label = self.label();
            return Err(Error::Refused(format!(
                "{label} has its value in the next item; write the two as one, with `=`"
            )));
        }
        Ok(())
    }
}

impl Merged {
    fn label(&self) -> String {
        match self {
            Self::Key(key) => key.dotted(),
            Self::Item(item) => item.label(),
        }
    }

    fn contradicts(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Key(one), Self::Key(other)) => one.contradicts(other),
            (Self::Item(one), Self::Item(other)) => one.contradicts(other),
            (Self::Item(item), Self::Key(key)) | (Self::Key(key), Self::Item(item)) => {
                item.is_replaced_by(key)
            }
        }
    }

    fn apply(&self, text: &mut Vec<u8>, original: &[u8]) -> Result<Option<InnerUndo>, Error> {
        Ok(match self {
            Self::Key(key) => key.apply_alone(text, original)?.map(InnerUndo::Key),
            Self::Item(item) => item.apply(text, original)?.map(InnerUndo::Item),
        })
    }
}

impl Item {
    pub(super) fn label(&self) -> String {
        let inner = self.inner.as_ref().map(|it| it.label()).unwrap_or_default();
        self.place.label() + inner.strip_prefix(ITEM).unwrap_or_default()
    }

    pub(super) fn contradicts(&self, other: &Self) -> bool {
        let inners = self.inner.as_ref().zip(other.inner.as_ref());
        self.place == other.place && inners.is_some_and(|(one, other)| one.contradicts(other))
    }

    pub(super) fn is_replaced_by(&self, key: &Key) -> bool {
        self.place.list.starts_with(&key.path) && key.value != json!({})
    }

    pub(super) fn removes_key(&self) -> bool {
        self.inner.as_deref().is_some_and(|inner| match inner {
            Merged::Key(key) => key.value.is_null(),
            Merged::Item(item) => item.removes_key(),
        })
    }

    pub(super) fn has_in_value(&self, text: &str) -> bool {
        match self.inner.as_deref() {
            Some(Merged::Key(key)) => merge::has_text(&key.value, text),
            Some(Merged::Item(item)) => item.has_in_value(text),
            None => self.seed.contains(text),
        }
    }

    pub(super) fn format(&self) -> MergeFormat {
        self.place.format
    }

    /// Returns true if the parsed file already has the item. False may also mean that the text must be checked.
    pub(super) fn holds(&self, root: &Value) -> bool {
        let items = get(root, &self.place.list).and_then(Value::as_array).into_iter().flatten();
        let [item] = Vec::from_iter(items.filter(|it| self.place.name.identifies(it)))[..] else {
            return false;
        };
        match self.inner.as_deref() {
            None => true,
            Some(Merged::Key(key)) => key.holds(&json!({ITEM: item})),
            Some(Merged::Item(inner)) => inner.holds(&json!({ITEM: item})),
        }
    }

    /// `original` is the file before this edit. Items that are not in it count as added by the edit.
    pub(super) fn apply(
        &self,
        text: &mut Vec<u8>,
        original: &[u8],
    ) -> Result<Option<ItemUndo>, Error> {
        let (place, format) = (&self.place, self.place.format);
        let (empty_list, mut changed) = (Key::empty_list(format, &place.list), text.clone());
        if place.items(&Document::open(format, text)?)?.is_none() {
            empty_list.apply_alone(&mut changed, original)?;
        }
        let (mut file, before) =
            (Document::open(format, &changed)?, Document::open(format, original)?);
        let extracted =
            |file: &Document| place.find(file)?.map(|at| file.item(&place.list, at)).transpose();
        let (index, found, first) = (place.find(&file)?, extracted(&file)?, extracted(&before)?);
        let mut item = found.unwrap_or_else(|| self.seed.clone()).into_bytes();
        let item_before = first.as_ref().unwrap_or(&self.seed).as_bytes();
        let inner = self.inner.as_ref().map(|it| it.apply(&mut item, item_before)).transpose()?;
        match (index, inner.as_ref().and_then(Option::as_ref)) {
            (Some(_), None) => return Ok(None),
            (Some(index), Some(_)) => place.expect_whole_flag(&file, index)?,
            (None, _) => place.expect_room_for_flag(&file)?,
        }
        file.put_item(&place.list, index, Some(&item))?;
        let made_list = match place.items(&before)? {
            None => empty_list.apply_alone(&mut original.to_owned(), original)?,
            Some(_) => None,
        };
        let made_as =
            first.is_none().then(|| item_value(format, self.seed.as_bytes())).transpose()?;
        *text = file.finish();
        let inner = inner.flatten().map(Box::new);
        Ok(Some(ItemUndo { place: place.clone(), inner, made_as, made_list }))
    }
}

fn item_value(format: MergeFormat, item: &[u8]) -> Result<Value, Error> {
    Ok(Document::open(format, item)?.get(&[ITEM.to_owned()]).cloned().unwrap_or_default())
}

impl ItemUndo {
    pub(super) fn revert(&self, text: &[u8]) -> Result<Vec<u8>, Error> {
        let (place, format) = (&self.place, self.place.format);
        let mut file = Document::open(format, text)?;
        let Some(index) = place.find(&file)? else { return Ok(text.to_owned()) };
        let found = file.item(&place.list, index)?.into_bytes();
        let item = match self.inner.as_deref() {
            Some(InnerUndo::Key(undo)) => undo.revert(&found)?,
            Some(InnerUndo::Item(undo)) => undo.revert(&found)?,
            None => found.clone(),
        };
        let stays = Some(item_value(format, &item)?) != self.made_as;
        if stays && item == found {
            return Ok(text.to_owned());
        }
        file.put_item(&place.list, Some(index), stays.then_some(&item))?;
        let is_empty = place.items(&file)?.is_some_and(<[Value]>::is_empty);
        match &self.made_list {
            Some(list) if is_empty => list.revert(&file.finish()),
            _ => Ok(file.finish()),
        }
    }

    pub(super) fn and(self, later: Self) -> Self {
        let inner = match (self.inner.map(|it| *it), later.inner.map(|it| *it)) {
            (Some(InnerUndo::Key(first)), Some(InnerUndo::Key(later))) => {
                Some(InnerUndo::Key(first.and(later)))
            }
            (Some(InnerUndo::Item(first)), Some(InnerUndo::Item(later))) => {
                Some(InnerUndo::Item(first.and(later)))
            }
            (first, later) => later.or(first),
        };
        Self { inner: inner.map(Box::new), ..self }
    }
}
