//! Filters that encode, decode and hash text, and that take paths apart.

use std::io;

use base64::{Engine, prelude::BASE64_STANDARD};
use minijinja::{
    Environment, Error, State, Value,
    value::{Kwargs, Serde},
};
use serde::Serialize;
use serde_json::ser::{Formatter, PrettyFormatter, Serializer};
use sha2::Digest;

use super::{types::text_for, yaml};
use crate::{
    compare::require_defined,
    data::{self, charged},
    error::invalid,
};

const MAX_INDENT: usize = 9;

pub fn add_to(environment: &mut Environment<'_>) {
    environment.add_filter("b64encode", |state: &State, text: &Value| {
        charged(state, BASE64_STANDARD.encode(text_for("b64encode", text)?))
    });
    environment.add_filter("b64decode", b64decode);
    environment.add_filter("hash", hash);
    environment.add_filter("from_json", from_json);
    environment.add_filter("from_yaml", from_yaml);
    for (name, indent) in [("to_json", None), ("to_nice_json", Some(4))] {
        environment.add_filter(name, move |state: &State, value: &Value, options: Kwargs| {
            charged(state, to_json(value, indent_in(&options)?.or(indent))?)
        });
    }
    for (name, indent, inlines_leaves) in [("to_yaml", 2, true), ("to_nice_yaml", 4, false)] {
        environment.add_filter(name, move |state: &State, value: &Value, options: Kwargs| {
            // Lines are never folded.
            options.get::<Option<Value>>("width")?;
            let is_flow = options.get::<Option<bool>>("default_flow_style")?;
            let indent = indent_in(&options)?.unwrap_or(indent).max(2);
            let style = yaml::Style { indent, inlines_leaves: is_flow.unwrap_or(inlines_leaves) };
            charged(state, style.document(&data::to_json(value)?))
        });
    }
    environment.add_filter("basename", |path: &Value| {
        text_for("basename", path).map(|it| it.rsplit('/').next().unwrap_or_default().to_owned())
    });
    environment.add_filter("dirname", dirname);
}

/// Reads the options that every format has, and refuses any that are left.
fn indent_in(options: &Kwargs) -> Result<Option<usize>, Error> {
    // Maps don't keep their order, so keys are always sorted.
    options.get::<Option<bool>>("sort_keys")?;
    let indent = options.get::<Option<usize>>("indent")?;
    options.assert_all_used()?;
    if indent.is_some_and(|it| it > MAX_INDENT) {
        return Err(invalid(format!("`indent` may be at most {MAX_INDENT}")));
    }
    Ok(indent)
}

fn b64decode(text: &Value) -> Result<String, Error> {
    let text = String::from_iter(text_for("b64decode", text)?.split_ascii_whitespace());
    let bytes = BASE64_STANDARD.decode(text).map_err(|_| invalid("this text is not base64"))?;
    String::from_utf8(bytes).map_err(|_| {
        invalid("`b64decode` gives bytes that are not UTF-8 text; use `contentFrom` for those")
    })
}

fn hash(state: &State, text: &Value, algorithm: Option<&str>) -> Result<String, Error> {
    let text = charged(state, text_for("hash", text)?)?;
    Ok(match algorithm.unwrap_or("sha1") {
        "md5" => hex::encode(md5::Md5::digest(text)),
        "sha1" => hex::encode(sha1::Sha1::digest(text)),
        "sha224" => hex::encode(sha2::Sha224::digest(text)),
        "sha256" => hex::encode(sha2::Sha256::digest(text)),
        "sha384" => hex::encode(sha2::Sha384::digest(text)),
        "sha512" => hex::encode(sha2::Sha512::digest(text)),
        other => {
            return Err(invalid(format!(
                "there is no hash {other:?}; use md5, sha1, sha224, sha256, sha384 or sha512"
            )));
        }
    })
}

fn from_json(state: &State, text: &Value) -> Result<Value, Error> {
    let text = charged(state, text_for("from_json", text)?)?;
    let parsed = serde_json::from_str::<serde_json::Value>(&text);
    Ok(Value::from(Serde(parsed.map_err(|it| invalid(format!("this text is not JSON: {it}")))?)))
}

/// A value that is not text has been parsed already.
fn from_yaml(state: &State, value: &Value) -> Result<Value, Error> {
    require_defined(value)?;
    let Some(text) = value.as_str() else { return Ok(value.clone()) };
    let parsed = serde_yaml::from_str::<serde_yaml::Value>(&charged(state, text.to_owned())?)
        .and_then(|mut it| it.apply_merge().map(|()| it));
    Ok(Value::from(Serde(parsed.map_err(|it| invalid(format!("this text is not YAML: {it}")))?)))
}

fn to_json(value: &Value, indent: Option<usize>) -> Result<String, Error> {
    let (value, mut bytes) = (data::to_json(value)?, Vec::new());
    let written = match indent.map(|it| " ".repeat(it)) {
        Some(indent) => {
            let formatter = PrettyFormatter::with_indent(indent.as_bytes());
            value.serialize(&mut Serializer::with_formatter(&mut bytes, formatter))
        }
        None => value.serialize(&mut Serializer::with_formatter(&mut bytes, Spaced)),
    };
    written.map_err(|it| invalid(it.to_string()))?;
    // Python escapes all but ASCII.
    let escaped = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    Ok(String::from_utf8_lossy(&bytes).encode_utf16().map(escaped).collect())
}

/// Writes one line, with a space after each comma and colon, as Python does.
struct Spaced;

impl Formatter for Spaced {
    fn begin_array_value<W: ?Sized + io::Write>(
        &mut self,
        to: &mut W,
        first: bool,
    ) -> io::Result<()> {
        if first { Ok(()) } else { to.write_all(b", ") }
    }

    fn begin_object_key<W: ?Sized + io::Write>(
        &mut self,
        to: &mut W,
        first: bool,
    ) -> io::Result<()> {
        self.begin_array_value(to, first)
    }

    fn begin_object_value<W: ?Sized + io::Write>(&mut self, to: &mut W) -> io::Result<()> {
        to.write_all(b": ")
    }
}

fn dirname(path: &Value) -> Result<String, Error> {
    let path = text_for("dirname", path)?;
    let head = path.rfind('/').map_or("", |at| &path[..=at]);
    Ok(Some(head.trim_end_matches('/')).filter(|it| !it.is_empty()).unwrap_or(head).to_owned())
}
