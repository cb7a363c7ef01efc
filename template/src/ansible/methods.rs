//! Python's methods. Most come from minijinja-contrib, and the common ones that it lacks are here.

use minijinja::{Error, State, Value, value::from_args};
use minijinja_contrib::pycompat::unknown_method_callback;

use crate::{error::invalid, limits::MAX_OUTPUT_BYTES, operators};

pub fn call(
    state: &mut State,
    value: &Value,
    method: &str,
    arguments: &[Value],
) -> Result<Value, Error> {
    let Some(text) = value.as_str() else {
        return unknown_method_callback(state, value, method, arguments);
    };
    let part = || from_args::<(&str,)>(arguments).map(|it| it.0);
    Ok(match method {
        "removeprefix" => text.strip_prefix(part()?).unwrap_or(text).into(),
        "removesuffix" => text.strip_suffix(part()?).unwrap_or(text).into(),
        "partition" => match text.split_once(part()?) {
            Some((before, after)) => Value::from_iter([before, part()?, after]),
            None => Value::from_iter([text, "", ""]),
        },
        "rpartition" => match text.rsplit_once(part()?) {
            Some((before, after)) => Value::from_iter([before, part()?, after]),
            None => Value::from_iter(["", "", text]),
        },
        "rsplit" => {
            let (separator, limit): (&str, Option<usize>) = from_args(arguments)?;
            let count = limit.map_or(usize::MAX, |it| it.saturating_add(1));
            Vec::from_iter(text.rsplitn(count, separator)).into_iter().rev().collect()
        }
        "index" => {
            let at = text.find(part()?).ok_or_else(|| invalid("`index` doesn't find that text"))?;
            text[..at].chars().count().into()
        }
        "ljust" | "rjust" | "zfill" => {
            let (width, fill): (usize, Option<char>) = from_args(arguments)?;
            let count = width.min(MAX_OUTPUT_BYTES).saturating_sub(text.chars().count());
            state.consume_fuel(count as u64 / 64)?;
            let padding = |default: char| fill.unwrap_or(default).to_string().repeat(count);
            let (sign, digits) = text.split_at(usize::from(text.starts_with(['-', '+'])));
            Value::from(match method {
                "ljust" => format!("{text}{}", padding(' ')),
                "rjust" => format!("{}{text}", padding(' ')),
                _ => format!("{sign}{}{digits}", padding('0')),
            })
        }
        _ => {
            if let ("join", [all]) = (method, arguments) {
                operators::items(all.clone())?;
            }
            unknown_method_callback(state, value, method, arguments)?
        }
    })
}
