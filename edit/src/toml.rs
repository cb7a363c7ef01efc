//! Edits TOML, and keeps its comments and layout.

use serde_json::{Value, json};
use toml_edit::{DocumentMut, InlineTable, Item, Table, TableLike};
use toml_parser::{Source, lexer::TokenKind};

use super::{
    error::Error,
    syntax::{
        Content, ITEM, ItemPut, MAX_DEPTH, MAX_VALUES, Put, RawValues, Syntax, not_in_text,
        too_deep, too_many_values,
    },
};

/// A raw value is a document with only this key, because TOML can't write a table without a name.
const RAW_KEY: &str = "value";

pub struct Toml;

impl Syntax for Toml {
    fn parse(&self, text: &str) -> Result<Value, Error> {
        check_limits(text)?;
        Ok(to_json(document(text)?.as_item()))
    }

    fn content<'a>(&self, text: &'a str) -> Result<Box<dyn Content + 'a>, Error> {
        Ok(Box::new(document(text)?))
    }

    fn spelling<'a>(&self, text: &'a str) -> Result<Box<dyn RawValues + 'a>, Error> {
        Ok(Box::new(document(text)?))
    }

    fn put(&self, text: &str, puts: &[Put<'_>]) -> Result<String, Error> {
        let mut file = document(text)?;
        puts.iter().try_for_each(|(path, raw)| put(&mut file, path, *raw))?;
        Ok(file.to_string())
    }

    fn item(&self, text: &str, path: &[String], index: usize) -> Result<String, Error> {
        let file = document(text)?;
        let item = match find(&file, path)? {
            Item::ArrayOfTables(tables) => tables.get(index).cloned().map(Item::Table),
            list => list.as_array().and_then(|list| list.get(index)).cloned().map(Item::Value),
        };
        Ok(alone(ITEM, item.ok_or_else(|| not_in_text(path))?))
    }

    fn put_item(&self, text: &str, (path, index, item): ItemPut<'_>) -> Result<String, Error> {
        let mut file = document(text)?;
        let list = path.iter().try_fold(file.as_item_mut(), |item, key| item.get_mut(key));
        let item = item.map(document).transpose()?.and_then(|mut holder| holder.remove(ITEM));
        list.and_then(|list| put_item(list, index, item)).ok_or_else(|| not_in_text(path))?;
        Ok(file.to_string())
    }
}

fn put(file: &mut DocumentMut, path: &[String], raw: Option<&str>) -> Result<(), Error> {
    let (key, parents) = path.split_last().ok_or_else(|| not_in_text(path))?;
    let mut here = file.as_item_mut();
    for parent in parents {
        let mut implicit = Table::new();
        implicit.set_implicit(true);
        implicit.set_dotted(here.as_table().is_some_and(Table::is_dotted));
        let new = if here.is_value() {
            toml_edit::value(InlineTable::new())
        } else {
            Item::Table(implicit)
        };
        here =
            here.as_table_like_mut().ok_or_else(|| not_in_text(path))?.entry(parent).or_insert(new);
    }
    let inline = here.is_value();
    let table = here.as_table_like_mut().ok_or_else(|| not_in_text(path))?;
    let item = |raw| document(raw)?.remove(RAW_KEY).ok_or_else(|| not_in_text(path));
    let mut orphan = None;
    match raw {
        Some(raw) => set(table, key, item(raw)?, inline),
        None => orphan = remove(table, key),
    }
    // Give an empty table a header, because it would vanish without one.
    match here {
        Item::Table(table) if table.is_empty() => {
            table.set_implicit(false);
            table.set_dotted(false);
        }
        Item::Value(toml_edit::Value::InlineTable(table)) if table.is_empty() => {
            table.set_dotted(false)
        }
        _ => {}
    }
    if let Some(comment) = orphan {
        file.set_trailing(comment + file.trailing().as_str().unwrap_or_default());
    }
    Ok(())
}

/// Removes a key, and moves the comment above it to the next key. Returns the comment if no key follows.
fn remove(table: &mut dyn TableLike, key: &str) -> Option<String> {
    let prefix = |decor: &toml_edit::Decor| Some(decor.prefix()?.as_str()?.to_owned());
    let header = table.get(key).and_then(Item::as_table).map(Table::decor);
    let decor = header.or(table.key(key).map(|key| key.leaf_decor()));
    let (above, is_table) =
        (decor.and_then(prefix).filter(|it| it.contains('#')), header.is_some());
    let later = table.iter().skip_while(|(name, _)| *name != key).skip(1);
    let next = later
        .filter(|(_, item)| item.is_value() && !is_table)
        .map(|(name, _)| name.to_owned())
        .next();
    table.remove(key);
    let above = above?.trim_end_matches([' ', '\t']).to_owned();
    let Some(mut next) = next.and_then(|name| table.key_mut(&name)) else { return Some(above) };
    let own = prefix(next.leaf_decor()).unwrap_or_default();
    next.leaf_decor_mut().set_prefix(above + &own);
    None
}

fn put_item(list: &mut Item, index: Option<usize>, item: Option<Item>) -> Option<()> {
    match (&mut *list, index, item) {
        // An array of tables can't be empty, so write `[]` instead.
        (Item::ArrayOfTables(tables), _, None) if tables.len() == 1 => {
            *list = toml_edit::value(toml_edit::Array::new());
        }
        (Item::ArrayOfTables(tables), _, None) => {
            tables.remove(index?);
        }
        (Item::ArrayOfTables(tables), index, Some(mut item)) => {
            forget_positions(&mut item);
            let mut table = item.into_table().ok()?;
            match index.and_then(|index| tables.get_mut(index)) {
                Some(old) => {
                    table.set_position(old.position());
                    *old = table;
                }
                None => {
                    table.decor_mut().clear();
                    tables.push(table);
                }
            }
        }
        (list, index, None) => {
            list.as_array_mut()?.remove(index?);
        }
        (list, index, Some(item)) => {
            let (list, mut value) = (list.as_array_mut()?, item.into_value().ok()?);
            value.decor_mut().clear();
            match index {
                Some(index) => {
                    list.replace(index, value);
                }
                None => list.push(value),
            }
        }
    }
    Some(())
}

impl Content for DocumentMut {
    fn keys(&self, path: &[String]) -> Result<Vec<String>, Error> {
        let table = find(self, path)?.as_table_like().ok_or_else(|| not_in_text(path))?;
        Ok(table.iter().map(|(key, _)| key.to_owned()).collect())
    }

    fn raw(&self, path: &[String]) -> Result<String, Error> {
        Ok(alone(RAW_KEY, find(self, path)?.clone()))
    }
}

/// Returns a document that has only this key and item.
fn alone(key: &str, item: Item) -> String {
    let mut holder = DocumentMut::new();
    holder.insert(key, undecorated(item));
    holder.to_string()
}

/// Removes the spaces and comments around a value.
fn undecorated(mut item: Item) -> Item {
    if let Some(value) = item.as_value_mut() {
        value.decor_mut().clear();
    }
    item
}

impl RawValues for DocumentMut {
    fn raw(&self, path: &[String]) -> Result<String, Error> {
        Content::raw(self, path)
    }
}

/// Checks size and depth before parsing. The parser limits brackets and dotted keys separately, and the two
/// limits multiply.
fn check_limits(text: &str) -> Result<(), Error> {
    let (mut open, mut depth, mut values) = (Vec::new(), 0, 0);
    for (count, token) in Source::new(text).lex().enumerate() {
        match token.kind() {
            TokenKind::Dot => depth += 1,
            TokenKind::LeftSquareBracket | TokenKind::LeftCurlyBracket => {
                depth += 1;
                open.push(depth);
            }
            TokenKind::RightSquareBracket | TokenKind::RightCurlyBracket => {
                open.pop();
            }
            TokenKind::Comma | TokenKind::Newline => depth = open.last().copied().unwrap_or(0),
            _ => {}
        }
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        values += match token.kind() {
            TokenKind::Equals | TokenKind::Dot | TokenKind::LeftSquareBracket => 2,
            TokenKind::Comma | TokenKind::LeftCurlyBracket => 1,
            _ => 0,
        };
        // Count the tokens too. Text that is not TOML has no values, but each token still takes memory.
        if values > MAX_VALUES || count > 10 * MAX_VALUES {
            return Err(too_many_values());
        }
    }
    Ok(())
}

fn set(table: &mut dyn TableLike, key: &str, mut item: Item, inline: bool) {
    forget_positions(&mut item);
    if inline {
        item.make_value();
    }
    match (table.get_mut(key), item) {
        // Keep the comment that follows the old value.
        (Some(Item::Value(old)), Item::Value(mut new)) => {
            *new.decor_mut() = old.decor().clone();
            *old = new;
        }
        (_, item) => {
            table.remove(key);
            table.insert(key, undecorated(item));
        }
    }
}

/// Clears the positions that tables had in another document, which would misplace them in this one.
fn forget_positions(item: &mut Item) {
    let tables: Vec<&mut Table> = match item {
        Item::Table(table) => vec![table],
        Item::ArrayOfTables(tables) => tables.iter_mut().collect(),
        _ => Vec::new(),
    };
    for table in tables {
        table.set_position(None);
        table.iter_mut().for_each(|(_, child)| forget_positions(child));
    }
}

fn document(text: &str) -> Result<DocumentMut, Error> {
    text.parse().map_err(|error: toml_edit::TomlError| {
        let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or(text);
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
        Error::at(before.matches('\n').count() + 1, column, error.message().replace('\n', "; "))
    })
}

fn find<'a>(document: &'a DocumentMut, path: &[String]) -> Result<&'a Item, Error> {
    path.iter()
        .try_fold(document.as_item(), |item, key| item.get(key))
        .ok_or_else(|| not_in_text(path))
}

fn to_json(item: &Item) -> Value {
    match item {
        Item::None => Value::Null,
        Item::Value(value) => value_to_json(value),
        Item::Table(table) => table_to_json(table),
        Item::ArrayOfTables(tables) => tables.iter().map(|table| table_to_json(table)).collect(),
    }
}

fn table_to_json(table: &dyn TableLike) -> Value {
    Value::Object(table.iter().map(|(key, item)| (key.to_owned(), to_json(item))).collect())
}

fn value_to_json(value: &toml_edit::Value) -> Value {
    use toml_edit::Value::*;
    match value {
        String(text) => json!(text.value()),
        Integer(number) => json!(number.value()),
        Float(number) if number.value().is_finite() => json!(number.value()),
        Boolean(flag) => json!(flag.value()),
        // JSON has no infinity or date. A pair with a null can't collide with any real TOML value.
        Float(number) => json!([null, number.value().to_string()]),
        Datetime(time) => json!([null, time.value().to_string()]),
        Array(values) => values.iter().map(value_to_json).collect(),
        InlineTable(table) => table_to_json(table),
    }
}
