//! Decodes a tree into a type, as the API server does. Unknown fields are errors, values are never converted,
//! and nulls are dropped.

use std::{cell::RefCell, fmt, iter::Enumerate, slice};

use hostconfig_text as text;
use serde::de::{
    self, DeserializeOwned, DeserializeSeed, Deserializer, Visitor, value::StrDeserializer,
};

use super::{
    diagnostic::Note,
    node::{Node, Value},
};

#[derive(Default)]
pub struct Findings {
    pub errors: Vec<Note>,
    pub warnings: Vec<Note>,
}

/// Returns `None` if there is an error, which is added to `findings`.
pub fn decode<T: DeserializeOwned>(node: &Node, findings: &mut Findings) -> Option<T> {
    let found = RefCell::default();
    let decoded =
        Decoder { node, path: &Path::Root, findings: &found }.run(std::marker::PhantomData);
    let Findings { mut errors, warnings } = found.into_inner();
    let value = decoded.map_err(|Error(note)| errors.push(*note)).ok();
    let is_valid = errors.is_empty();
    findings.errors.extend(errors);
    findings.warnings.extend(warnings);
    if is_valid { value } else { None }
}

enum Path<'a> {
    Root,
    Key(&'a Path<'a>, &'a str),
    Index(&'a Path<'a>, usize),
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Root => Ok(()),
            Self::Key(Self::Root, key) => f.write_str(&text::head(key, 320)),
            Self::Key(parent, key) => write!(f, "{parent}.{}", text::head(key, 320)),
            Self::Index(parent, index) => write!(f, "{parent}[{index}]"),
        }
    }
}

/// A decoding error, whose line is 0 until the decoder of the innermost node sets it.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.message)]
struct Error(Box<Note>);

impl de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self(Box::new(Note::new(0, "", message.to_string())))
    }

    fn missing_field(field: &'static str) -> Self {
        Self::custom(format!("has no {field}; add it"))
    }

    fn unknown_variant(found: &str, known: &'static [&'static str]) -> Self {
        let (found, all) = (text::head(found, 80), known.join(", "));
        Self::custom(format!("{found:?} is not one of {all}.{}", suggest(&found, known)))
    }
}

fn suggest(found: &str, known: &[&str]) -> String {
    match known.iter().find(|name| name.eq_ignore_ascii_case(&found.replace(['_', '-'], ""))) {
        Some(name) => format!(" Did you mean {name}?"),
        None => text::did_you_mean(found, known),
    }
}

#[derive(Clone, Copy)]
struct Decoder<'a> {
    node: &'a Node,
    path: &'a Path<'a>,
    findings: &'a RefCell<Findings>,
}

impl Decoder<'_> {
    fn note(&self, message: impl Into<String>) -> Note {
        Note::new(self.node.line, self.path.to_string(), message)
    }

    fn warn(&self, message: impl Into<String>) {
        self.findings.borrow_mut().warnings.push(self.note(message));
    }

    fn warn_of_dropped_text(&self) {
        if self.node.lost_tag {
            self.warn("YAML takes the leading ! (and any word joined to it) for a tag, and drops it; put the whole value in quotes");
        }
        if let Some(line) = self.node.replaces {
            self.warn(format!("is also set at line {line}, which is ignored; remove one"));
        }
    }

    /// kubectl converts a var's value before the cluster sees it, so only this check can notice the loss.
    fn check_spelling_of_var(&self) {
        let Some(written) = &self.node.spelling else { return };
        if !self.path.to_string().starts_with("spec.vars[") {
            return;
        }
        let message = |read: &dyn fmt::Display| {
            format!("YAML reads {written} as {read}; put it in quotes, or write {read}")
        };
        match self.node.value {
            Value::Bool(value) => self.warn(message(&value)),
            Value::Integer(value) => {
                self.findings.borrow_mut().errors.push(self.note(message(&value)))
            }
            Value::Float(value) => {
                self.findings.borrow_mut().errors.push(self.note(message(&value)))
            }
            _ => {}
        }
    }

    fn place(&self, error: Error) -> Error {
        if error.0.line == 0 { Error(Box::new(self.note(error.0.message))) } else { error }
    }

    fn run<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        self.warn_of_dropped_text();
        seed.deserialize(self).map_err(|error| self.place(error))
    }

    fn mismatch(&self, wanted: &str, fix: &str) -> Error {
        let found = self.node.value.description();
        let fix = if self.node.is_null() { "give it a value, or remove it" } else { fix };
        de::Error::custom(format!("must be {wanted}, but YAML reads it as {found}; {fix}"))
    }

    fn text(&self) -> Result<&str, Error> {
        self.node.text().ok_or_else(|| self.mismatch("text", "put it in quotes"))
    }

    fn entries<'de, V: Visitor<'de>>(
        self,
        fields: Option<&'static [&'static str]>,
        visitor: V,
    ) -> Result<V::Value, Error> {
        let Value::Map(entries) = &self.node.value else {
            let key = fields.and_then(<[_]>::first).unwrap_or(&"key");
            return Err(self.mismatch("a map", &format!("write it as in {{{key}: ...}}")));
        };
        visitor.visit_map(Entries { map: self, fields, rest: entries.iter(), current: None })
    }
}

impl<'de> Deserializer<'de> for Decoder<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.check_spelling_of_var();
        match &self.node.value {
            Value::Null => visitor.visit_unit(),
            Value::Bool(value) => visitor.visit_bool(*value),
            Value::Integer(value) => visitor.visit_i64(*value),
            Value::Float(value) => visitor.visit_f64(*value),
            Value::Text(text) => visitor.visit_str(text),
            Value::List(_) => self.deserialize_seq(visitor),
            Value::Map(_) => self.entries(None, visitor),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.node.value {
            Value::Bool(value) => visitor.visit_bool(value),
            _ => Err(self.mismatch("true or false", "write one of those, without quotes")),
        }
    }

    fn deserialize_u32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.node.value {
            Value::Integer(value) => u32::try_from(value)
                .map_err(|_| de::Error::custom(format!("must be from 0 to {}", u32::MAX)))
                .and_then(|value| visitor.visit_u32(value)),
            Value::Float(_) => Err(de::Error::custom("must be a whole number")),
            _ => Err(self.mismatch("a whole number", "write one, without quotes")),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str(self.text()?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.node.value {
            Value::List(items) => {
                visitor.visit_seq(Items { list: self, rest: items.iter().enumerate() })
            }
            _ => Err(self.mismatch("a list", "start each item with \"- \"")),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.entries(None, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.entries(Some(fields), visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let name = self.node.text().ok_or_else(|| {
            self.mismatch("a word", &format!("write one of {}", variants.join(", ")))
        })?;
        visitor.visit_enum(StrDeserializer::new(name))
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u64 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct
        identifier
    }
}

struct Items<'a> {
    list: Decoder<'a>,
    rest: Enumerate<slice::Iter<'a, Node>>,
}

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let Some((at, node)) = self.rest.next() else { return Ok(None) };
        Decoder { node, path: &Path::Index(self.list.path, at), ..self.list }.run(seed).map(Some)
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.rest.len())
    }
}

struct Entries<'a> {
    map: Decoder<'a>,
    /// The known fields, or `None` if any key is allowed.
    fields: Option<&'static [&'static str]>,
    rest: slice::Iter<'a, (String, Node)>,
    current: Option<&'a (String, Node)>,
}

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        for entry @ (key, node) in self.rest.by_ref() {
            let field = Decoder { node, path: &Path::Key(self.map.path, key), ..self.map };
            if let Some(fields) = self.fields.filter(|fields| !fields.contains(&key.as_str())) {
                let mut hint = suggest(key, fields);
                if hint.is_empty() {
                    hint = format!(" The fields here are {}.", fields.join(", "));
                }
                let error = field.note(format!("unknown field.{hint}"));
                field.findings.borrow_mut().errors.push(error);
            } else if !node.is_null() {
                self.current = Some(entry);
                let key = seed.deserialize(StrDeserializer::new(key));
                return key.map(Some).map_err(|error| field.place(error));
            } else if matches!(self.map.path, Path::Key(Path::Root, "data" | "stringData")) {
                // Don't quote the key. If the space after the colon is missing, the key includes the secret.
                let entry = Decoder { node, ..self.map };
                entry.warn("a key has no value, so it counts as left out; write `key: value`, with a space after the colon");
            } else if key != "creationTimestamp" {
                // kubectl itself writes a null creationTimestamp.
                field.warn_of_dropped_text();
                field.warn("has no value, so it counts as left out, and server-side apply refuses it; give it one (\"\" is empty text), or remove it");
            }
        }
        Ok(None)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let (key, node) = self.current.take().ok_or_else(|| de::Error::custom("has no key"))?;
        Decoder { node, path: &Path::Key(self.map.path, key), ..self.map }.run(seed)
    }
}
