//! Reads scalars as kubectl does: by YAML 1.1, except that times and dates stay text.

use std::borrow::Cow;

use k8s_openapi::ByteString;
use serde::{
    Deserialize,
    de::value::{Error, StrDeserializer},
};

use super::node::Value;

/// Reads a scalar that has no quotes and no tag.
pub fn plain(text: Cow<'_, str>) -> Value {
    match &*text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            Value::Bool(true)
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            Value::Bool(false)
        }
        ".nan" | ".NaN" | ".NAN" => Value::Float(f64::NAN),
        _ => number(&text).unwrap_or_else(|| Value::Text(text.into_owned())),
    }
}

/// Returns the text if [`plain`] reads it as a value that is printed in another way.
pub fn lost_spelling(text: &str) -> Option<Box<str>> {
    let is_kept = match text.len() > 40
        || text.eq_ignore_ascii_case("true")
        || text.eq_ignore_ascii_case("false")
    {
        true => true,
        false => match plain(text.into()) {
            Value::Bool(_) => false,
            Value::Integer(value) => value.to_string() == text,
            Value::Float(value) => value.to_string() == text,
            _ => true,
        },
    };
    (!is_kept).then(|| text.into())
}

/// Reads a scalar that has a standard tag, such as `!!str`.
pub fn tagged(tag: &str, text: Cow<'_, str>) -> Result<Value, String> {
    let value = match tag {
        "binary" => {
            let bytes = base64(&text).ok_or("is tagged !!binary, but is not base64")?;
            let message = "is !!binary, which kubectl damages unless it is UTF-8; use a ConfigMap's binaryData";
            return String::from_utf8(bytes).map(Value::Text).map_err(|_| message.to_owned());
        }
        "null" | "bool" | "int" | "float" => plain(text),
        _ => return Ok(Value::Text(text.into_owned())),
    };
    match (tag, &value) {
        ("null", Value::Null)
        | ("bool", Value::Bool(_))
        | ("int" | "float", Value::Integer(_))
        | ("float", Value::Float(_)) => Ok(value),
        _ => Err(format!("the value doesn't fit its tag !!{tag}; remove the tag")),
    }
}

/// Decodes base64 and ignores line breaks, as the API server does.
pub fn base64(text: &str) -> Option<Vec<u8>> {
    let joined = text.replace(['\r', '\n'], "");
    ByteString::deserialize(StrDeserializer::<Error>::new(&joined)).ok().map(|bytes| bytes.0)
}

fn number(text: &str) -> Option<Value> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || matches!(c, '+' | '-' | '.')) {
        return None;
    }
    let joined = text.replace('_', "");
    let unsigned = joined.strip_prefix(['+', '-']).unwrap_or(&joined);
    if matches!(unsigned, ".inf" | ".Inf" | ".INF") {
        return Some(Value::Float(f64::INFINITY));
    }
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    if let Ok(magnitude) = u64::from_str_radix(digits, radix)
        && !digits.starts_with('+')
    {
        let sign = if joined.starts_with('-') { -1 } else { 1 };
        let exact = i64::try_from(i128::from(magnitude) * sign);
        return Some(exact.map_or(Value::Float(magnitude as f64), Value::Integer));
    }
    let float = joined.parse::<f64>().ok().filter(|float| float.is_finite())?;
    // kubectl converts to JSON, where 1.0 becomes 1.
    let whole = float.fract() == 0.0 && float.abs() < 1e18;
    Some(if whole { Value::Integer(float as i64) } else { Value::Float(float) })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The right-hand sides are what kubectl 1.34 prints.
    #[test]
    fn bare_scalars_mean_what_they_do_to_kubectl() {
        let read = |text: &str| match plain(text.into()) {
            Value::Null => "null".to_owned(),
            Value::Bool(value) => value.to_string(),
            Value::Integer(value) => value.to_string(),
            Value::Float(value) => value.to_string(),
            _ => "text".to_owned(),
        };
        let changed = "0644=420 0o644=420 0648=648 08=8 0x1F=31 0X1f=31 0b11=3 -0b11=-3 1_000=1000 \
            1.10=1.1 1.0=1 1e3=1000 .5=0.5 5.=5 +1=1 1_=1 0_7=7 .5_0=0.5 y=true Y=true n=false \
            YES=true Off=false ~=null Null=null 99999999999999999999=100000000000000000000";
        for (written, meant) in changed.split(' ').filter_map(|pair| pair.split_once('=')) {
            assert_eq!(read(written), meant, "{written}");
        }
        let kept = "22:00 1:20.5 2020-01-01 2020-01-01T00:00:00Z yEs nULL 1e 0x _1 1e999 = << \
            1.2.3 0x1p2 inf";
        for written in kept.split(' ') {
            assert_eq!(read(written), "text", "{written}");
        }
    }
}
