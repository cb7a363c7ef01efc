//! Filters and tests that take a regular expression, in Python's syntax.

use fancy_regex::{Captures, Regex};
use minijinja::{
    Environment, Error, State, Value,
    value::{Kwargs, Rest, ValueOrKwargs, from_args},
};

use super::types::text_for;
use crate::{data::charged, error::invalid};

/// Compiling a pattern takes about as long as this many steps.
const COMPILE_FUEL: u64 = 50;

pub fn add_to(environment: &mut Environment<'_>) {
    environment.add_filter("regex_replace", replace);
    environment.add_filter("regex_search", search);
    environment.add_filter("regex_findall", find_all);
    environment.add_filter("regex_escape", |text: &Value| {
        text_for("regex_escape", text).map(|it| fancy_regex::escape(&it).into_owned())
    });
    for name in ["match", "search", "regex"] {
        environment.add_test(
            name,
            move |state: &State, text: &Value, pattern: &str, options: Kwargs| {
                let text = text_for(name, text)?;
                let regex = compile(state, pattern, &text, &options)?;
                let found = regex.find(text.as_str()).map_err(failed)?;
                Ok::<_, Error>(found.is_some_and(|it| name != "match" || it.start() == 0))
            },
        );
    }
}

fn failed(error: fancy_regex::Error) -> Error {
    invalid(format!("the regular expression fails: {error}"))
}

/// Jinja reads `'\1'` and `'\b'` as control characters, but Ansible's users write them with one backslash
/// or with two.
fn with_backslashes(text: &str) -> String {
    let restored = |letter: char| match letter {
        '\x01'..='\x07' => format!("\\{}", u32::from(letter)),
        '\x08' => "\\b".to_owned(),
        _ => letter.to_string(),
    };
    text.chars().map(restored).collect()
}

/// Python's `$` also matches before a line break that ends the text, as a value from a ConfigMap often has.
fn with_pythons_end(pattern: &str) -> String {
    let (mut result, mut is_escaped, mut in_class) = (String::new(), false, false);
    for letter in pattern.chars() {
        match letter {
            '$' if !is_escaped && !in_class => result += r"(?:$|(?=\n\z))",
            _ => result.push(letter),
        }
        if !is_escaped && (letter == '[' || letter == ']') {
            in_class = letter == '[';
        }
        is_escaped = !is_escaped && letter == '\\';
    }
    result
}

fn compile(state: &State, pattern: &str, text: &str, options: &Kwargs) -> Result<Regex, Error> {
    state.consume_fuel(COMPILE_FUEL)?;
    let mut flags = String::new();
    for (option, flag) in [("ignorecase", "(?i)"), ("multiline", "(?m)")] {
        if options.get::<Option<bool>>(option)? == Some(true) {
            flags += flag;
        }
    }
    options.assert_all_used()?;
    let pattern = flags + &with_backslashes(pattern);
    let is_needed = text.ends_with('\n') && !pattern.contains("(?m");
    Regex::new(&if is_needed { with_pythons_end(&pattern) } else { pattern }).map_err(failed)
}

enum Piece {
    Letter(char),
    Group(usize),
}

/// Parses a replacement, in which `\1` and `\g<name>` stand for groups.
fn pieces(replacement: &str, regex: &Regex) -> Result<Vec<Piece>, Error> {
    let group = |name: &str| {
        let named = || regex.capture_names().position(|it| it == Some(name));
        let index = name.parse().ok().or_else(named).filter(|it| *it < regex.captures_len());
        index.map(Piece::Group).ok_or_else(|| invalid(format!("the pattern has no group {name}")))
    };
    let replacement = with_backslashes(replacement);
    let (mut letters, mut pieces) = (replacement.chars().peekable(), Vec::new());
    while let Some(letter) = letters.next() {
        let escaped = letters.next_if(|it| letter == '\\' && "123456789gnrt\\".contains(*it));
        pieces.push(match escaped {
            None | Some('\\') => Piece::Letter(letter),
            Some('n') => Piece::Letter('\n'),
            Some('r') => Piece::Letter('\r'),
            Some('t') => Piece::Letter('\t'),
            Some('g') => {
                let name = String::from_iter(letters.by_ref().take_while(|it| *it != '>'));
                group(name.trim_start_matches('<'))?
            }
            Some(digit) => {
                let second = letters.next_if(char::is_ascii_digit);
                group(&String::from_iter([digit].into_iter().chain(second)))?
            }
        });
    }
    Ok(pieces)
}

fn group<'a>(captures: &Captures<'a, str>, index: usize) -> &'a str {
    captures.get(index).map_or("", |it| it.as_str())
}

fn expand(pieces: &[Piece], captures: &Captures<'_, str>) -> String {
    let mut text = String::new();
    for piece in pieces {
        match piece {
            Piece::Letter(letter) => text.push(*letter),
            Piece::Group(index) => text += group(captures, *index),
        }
    }
    text
}

fn replace(
    state: &State,
    text: &Value,
    pattern: &str,
    rest: Rest<ValueOrKwargs>,
) -> Result<String, Error> {
    let rest = rest.into_values();
    let (given, options): (&[Value], Kwargs) = from_args(&rest)?;
    let replacement = match given {
        [] => String::new(),
        [only] => text_for("regex_replace", only)?,
        _ => return Err(invalid("name the options of `regex_replace`, as in `multiline=true`")),
    };
    let count = options.get::<Option<usize>>("count")?.filter(|it| *it > 0);
    let text = text_for("regex_replace", text)?;
    let regex = compile(state, pattern, &text, &options)?;
    let (pieces, mut result, mut copied) = (pieces(&replacement, &regex)?, String::new(), 0);
    for captures in regex.captures_iter(text.as_str()).take(count.unwrap_or(usize::MAX)) {
        let captures = captures.map_err(failed)?;
        let Some(whole) = captures.get(0) else { continue };
        result += text.get(copied..whole.start()).unwrap_or_default();
        result += &charged(state, expand(&pieces, &captures))?;
        copied = whole.end();
    }
    Ok(result + &text[copied..])
}

/// Returns the first match, or a list of the groups that are asked for. The result is none without a match.
fn search(
    state: &State,
    text: &Value,
    pattern: &str,
    rest: Rest<ValueOrKwargs>,
) -> Result<Value, Error> {
    let rest = rest.into_values();
    let (groups, options): (&[Value], Kwargs) = from_args(&rest)?;
    let text = text_for("regex_search", text)?;
    let regex = compile(state, pattern, &text, &options)?;
    let parse = |it: &Value| match pieces(&text_for("regex_search", it)?, &regex)?[..] {
        [Piece::Group(index)] => Ok(index),
        _ => Err(invalid(r"`regex_search` takes groups such as '\1' or '\g<name>'")),
    };
    let groups = groups.iter().map(parse).collect::<Result<Vec<usize>, Error>>()?;
    Ok(match regex.captures(text.as_str()).map_err(failed)? {
        None => Value::from(()),
        Some(captures) if groups.is_empty() => group(&captures, 0).into(),
        Some(captures) => groups.into_iter().map(|index| group(&captures, index)).collect(),
    })
}

fn find_all(state: &State, text: &Value, pattern: &str, options: Kwargs) -> Result<Value, Error> {
    let text = text_for("regex_findall", text)?;
    let regex = compile(state, pattern, &text, &options)?;
    let mut all = Vec::<Value>::new();
    for captures in regex.captures_iter(text.as_str()) {
        let captures = captures.map_err(failed)?;
        state.consume_fuel(1)?;
        all.push(match regex.captures_len() {
            count @ (1 | 2) => group(&captures, count - 1).into(),
            count => (1..count).map(|index| group(&captures, index)).collect(),
        });
    }
    Ok(all.into())
}
