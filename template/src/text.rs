//! Parses text as a flag, a number, a quantity or a version.

use std::cmp::Ordering;

use minijinja::Value;

const PRE_RELEASES: [&str; 5] = ["alpha", "beta", "dev", "pre", "rc"];

pub fn flag(text: &str) -> Option<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

/// Parses only plain decimals, such as `-12` and `0.5`.
pub fn number(text: &str) -> Option<Value> {
    let text = text.trim();
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|it| it.is_ascii_digit());
    if !text.strip_prefix('-').unwrap_or(text).splitn(2, '.').all(is_digits) {
        return None;
    }
    text.parse::<i128>().map(Value::from).or_else(|_| text.parse::<f64>().map(Value::from)).ok()
}

/// Splits a text such as `512Mi` into its number and its unit.
pub fn quantity(text: &str) -> Option<(Value, &str)> {
    let text = text.trim();
    let digits = text.trim_end_matches(|it: char| it.is_ascii_alphabetic() || it == '%');
    Some((number(digits)?, &text[digits.len()..])).filter(|(_, unit)| !unit.is_empty())
}

/// Returns true if the text starts like a version, such as `12`, `9.4` or `v1.30.2`.
pub fn is_version(text: &str) -> bool {
    let text = without_v(text);
    let rest = text.trim_start_matches(|it: char| it.is_ascii_digit());
    rest.len() < text.len() && (rest.is_empty() || rest.starts_with('.'))
}

fn without_v(text: &str) -> &str {
    let text = text.trim();
    let rest = text.strip_prefix('v');
    rest.filter(|it| it.starts_with(|first: char| first.is_ascii_digit())).unwrap_or(text)
}

/// A run of digits or letters in a version. The variants are declared in their sort order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Part<'a> {
    PreRelease(&'a str),
    Number(u128),
    Word(&'a str),
}

pub fn parts(text: &str) -> Vec<Part<'_>> {
    let (mut rest, mut parts) = (without_v(text), Vec::new());
    loop {
        rest = rest.trim_start_matches(|it: char| !it.is_alphanumeric());
        let Some(first) = rest.chars().next() else { return parts };
        let differs =
            |it: char| !it.is_alphanumeric() || it.is_ascii_digit() != first.is_ascii_digit();
        let run;
        (run, rest) = rest.split_at(rest.find(differs).unwrap_or(rest.len()));
        parts.push(match run {
            _ if first.is_ascii_digit() => Part::Number(run.parse().unwrap_or(u128::MAX)),
            _ if PRE_RELEASES.contains(&run) && !parts.is_empty() => Part::PreRelease(run),
            _ => Part::Word(run),
        });
    }
}

/// Compares two versions part by part. A missing part counts as 0.
pub fn order_of_parts(left: &[Part<'_>], right: &[Part<'_>]) -> Ordering {
    let zero = Part::Number(0);
    (0..left.len().max(right.len()))
        .map(|at| left.get(at).unwrap_or(&zero).cmp(right.get(at).unwrap_or(&zero)))
        .find(|order| order.is_ne())
        .unwrap_or(Ordering::Equal)
}

pub fn order_of_versions(left: &str, right: &str) -> Ordering {
    order_of_parts(&parts(left), &parts(right))
}
