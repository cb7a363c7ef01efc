//! Validates the pattern and value of a line edit.

use regex::{Regex, RegexBuilder};

use super::Line;
use crate::error::Error;

/// The same limit as in the CRD's schema.
const MAX_PATTERN_CHARS: usize = 4095;
const MAX_PATTERN_DEPTH: u32 = 64;
const MAX_COMPILED_BYTES: usize = 1 << 20;

/// Sample lines with no character in common. A pattern that matches them all probably matches every line.
const SAMPLE_LINES: [&str; 4] = ["q", "#7", "Z=Z Z", "\t~"];

/// Finds a line break with its quantifier. Other escapes and classes match too, so that the search skips them.
const LINE_BREAK: &str = r"(?s)(?<end>\n|\\n|\\x0[aA]|\[(?:\\r)?\\n(?:\\r)?\])(?<optional>[?*]|\{0)?|\\.|\[\^?\]?(?:\\.|[^\]])*\]";

impl Line {
    pub fn regex(pattern: &str) -> Result<Regex, Error> {
        if pattern.chars().count() > MAX_PATTERN_CHARS {
            return Err(Error::Refused(format!(
                "is over the limit of {MAX_PATTERN_CHARS} characters; shorten it"
            )));
        }
        let mut builder = RegexBuilder::new(pattern);
        builder.size_limit(MAX_COMPILED_BYTES).nest_limit(MAX_PATTERN_DEPTH);
        builder.build().map_err(|error| {
            let whole = error.to_string();
            let cause = whole.lines().last().unwrap_or_default().trim_start_matches("error: ");
            Error::Refused(match error {
                regex::Error::CompiledTooBig(_) => format!(
                    "is over the limit of {} MiB once compiled; use fewer or smaller repetitions",
                    MAX_COMPILED_BYTES >> 20
                ),
                _ if cause.contains("nested parentheses") => format!(
                    "is nested deeper than the limit of {MAX_PATTERN_DEPTH} levels; simplify it"
                ),
                _ if pattern.contains("{{") => format!(
                    "is not a regular expression: {cause}; only a `match` beside `forEach` or `replace` is a template"
                ),
                _ => format!("is not a regular expression: {cause}"),
            })
        })
    }

    /// Refuses a `match` that would replace or remove the whole file, or that needs a line break, which no line has.
    pub fn check_match(pattern: &str) -> Result<(), Error> {
        let regex = Self::regex(pattern)?;
        if SAMPLE_LINES.iter().all(|line| regex.is_match(line)) {
            let message = "matches every line; look for a stray `|`, `*` or `?`, and write `\\|` for the character";
            return Err(Error::Refused(message.into()));
        }
        if !["\n", r"\n", r"\x0"].iter().any(|it| pattern.contains(it)) {
            return Ok(());
        }
        let is_layout = |end: &str| end == "\n" && pattern.starts_with("(?x");
        let needs_break = Self::regex(LINE_BREAK)?.captures_iter(pattern).any(|found| {
            found.name("end").is_some_and(|end| !is_layout(end.as_str()))
                && found.name("optional").is_none()
        });
        if needs_break {
            let message = "has a line break, but is matched against one line at a time; write `$` for the end of a line, one edit for each line, and `>-` for `>` in YAML";
            return Err(Error::Refused(message.into()));
        }
        Ok(())
    }

    /// Returns true if the text refers to a group as sed and Python do.
    pub fn has_backreference(text: &str) -> bool {
        // Three digits are an octal escape.
        text.split('\\').skip(1).any(|rest| match rest.as_bytes() {
            [b'0'..=b'3', b'0'..=b'7', b'0'..=b'7', ..] => false,
            [b'1'..=b'9', ..] | [b'g', b'<', ..] => true,
            _ => false,
        })
    }

    /// Refuses a value with a backreference, which would be written literally.
    pub fn check_value(pattern: &str, value: &str) -> Result<(), Error> {
        let Ok(regex) = Self::regex(pattern) else { return Ok(()) };
        let is_group = |rest: &str| {
            let rest = rest.trim_start_matches('{');
            let name = rest.split(|c: char| !c.is_alphanumeric() && c != '_').next();
            let number = rest.chars().next().and_then(|c| c.to_digit(10));
            number.is_some_and(|number| (1..regex.captures_len()).contains(&(number as usize)))
                || regex.capture_names().flatten().any(|group| Some(group) == name)
        };
        let message = if Self::has_backreference(value) {
            "refers to a group of `match` with a backslash, but is written as it is; write the whole line, or use `block` if the backslash is meant"
        } else if value.split('$').skip(1).any(is_group) {
            "refers to a group of `match` with `$`, but is written as it is; write the whole line, or write the group as `(?:...)` if the `$` is meant"
        } else {
            return Ok(());
        };
        Err(Error::Refused(message.into()))
    }
}
