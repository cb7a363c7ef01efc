//! Matches many line edits against many lines, without trying every pair.

use std::{borrow::Cow, collections::HashMap};

use regex::RegexSetBuilder;

use super::{line::Line, words::canonical};

/// Up to this many patterns are matched one by one, because a `RegexSet` would be slower.
const FEW_PATTERNS: usize = 8;
/// The time to build a `RegexSet` is quadratic in its patterns, so several small sets beat one large set.
const MAX_SET_PATTERNS: usize = 64;
/// The memory limit for one `RegexSet`, and also for its cache. Only one set exists at a time.
const MAX_SET_BYTES: usize = 8 << 20;

/// Calls `found(edit, line)` for each line that an edit would replace or remove, possibly twice. The lines must
/// be distinct and have no line ends. Returns, for each edit, whether its pattern is valid.
pub fn changes(edits: &[&Line], lines: &[&[u8]], mut found: impl FnMut(usize, usize)) -> Vec<bool> {
    let mut matched = |edit: usize, line: usize| {
        if !edits[edit].wants(lines[line]) {
            found(edit, line);
        }
    };
    let mut users: HashMap<&str, Vec<usize>> = HashMap::new();
    for (at, edit) in edits.iter().enumerate() {
        if let Some(pattern) = &edit.pattern {
            users.entry(pattern).or_default().push(at);
        }
    }
    let mut valid = vec![true; edits.len()];
    let mut by_pattern = |pattern: &str, line: usize| {
        users[pattern].iter().for_each(|edit| matched(*edit, line));
    };
    let texts = Vec::from_iter(lines.iter().map(|line| String::from_utf8_lossy(line)));
    let mut patterns = Vec::from_iter(users.keys().copied());
    patterns.sort_unstable();
    for invalid in scan(&patterns, &texts, &mut by_pattern) {
        users[invalid].iter().for_each(|edit| valid[*edit] = false);
    }

    let mut places: HashMap<_, Vec<usize>> = HashMap::new();
    (0..lines.len()).for_each(|at| places.entry(canonical(lines[at])).or_default().push(at));
    for (at, edit) in edits.iter().enumerate().filter(|(at, _)| valid[*at]) {
        let alike = edit.value.as_ref().and_then(|value| places.get(&canonical(value.as_bytes())));
        alike.into_iter().flatten().for_each(|line| matched(at, *line));
    }
    valid
}

/// Calls `found` for each pattern and each text that it matches. Returns the invalid patterns.
fn scan<'a>(
    patterns: &[&'a str],
    texts: &[Cow<'_, str>],
    found: &mut impl FnMut(&str, usize),
) -> Vec<&'a str> {
    let (mut invalid, mut deferred) = (Vec::new(), Vec::new());
    for pattern in patterns.iter().copied() {
        // Compile each pattern alone, because a set would accept a pattern that is too large for `apply_to`.
        match Line::regex(pattern) {
            Err(_) => invalid.push(pattern),
            Ok(_) if patterns.len() > FEW_PATTERNS => deferred.push(pattern),
            Ok(regex) => {
                let matching = (0..texts.len()).filter(|at| regex.is_match(&texts[*at]));
                matching.for_each(|at| found(pattern, at));
            }
        }
    }
    deferred.chunks(MAX_SET_PATTERNS).for_each(|patterns| scan_together(patterns, texts, found));
    invalid
}

/// Matches the patterns as one set, which is split if it is too large. The patterns must be valid.
fn scan_together(patterns: &[&str], texts: &[Cow<'_, str>], found: &mut impl FnMut(&str, usize)) {
    let mut builder = RegexSetBuilder::new(patterns);
    let Ok(set) = builder.size_limit(MAX_SET_BYTES).dfa_size_limit(MAX_SET_BYTES).build() else {
        for half in patterns.chunks(patterns.len().div_ceil(2)) {
            match half.len() > FEW_PATTERNS {
                true => scan_together(half, texts, found),
                false => {
                    scan(half, texts, found);
                }
            }
        }
        return;
    };
    // Filter with `is_match` first, because `matches` is slow even when no pattern matches.
    for (at, text) in texts.iter().enumerate().filter(|(_, text)| set.is_match(text)) {
        set.matches(text).iter().for_each(|pattern| found(patterns[pattern], at));
    }
}
